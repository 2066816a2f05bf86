"""How a study's tasks differ from those of the project before a change."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from skillrc.base.text import one_line
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.report.labels import Row
from skillrc.store.plan import Plan
from skillrc.study.design import Design
from skillrc.study.planning import episode_key
from skillrc.study.splits import playing_order

_QUESTION_LENGTH = 80


class _Graded(NamedTuple):
    task: Task
    grading: str


def changes(base: Design, plan: Plan) -> Row:
    """The base's tasks that the study lacks, edits or grades otherwise, and those that it adds."""
    cell = base.cells[0]
    env, player = base.environment(cell), base.player(cell)
    played = set(playing_order(env.tasks(), base.seed)[: base.tasks])
    before = [
        _Graded(it, _grading(episode_key({}, player, it, (), plan.judge)))
        for it in env.tasks()
        if it in played
    ]
    now = [*map(_Graded, plan.tasks, map(_grading, plan.cells[0].keys))]
    # By content first, since a row's number changes when one above it is removed.
    ways = {
        "same": lambda it: (it.task.content_hash, it.grading),
        "regraded": lambda it: it.task.content_hash,
        "edited": lambda it: it.task.id,
    }
    found = {}
    for kind, key in ways.items():
        keys = [*map(key, before)], [*map(key, now)]
        found[kind], before = _divided(before, *keys)
        now = _divided(now, *keys[::-1])[1]

    def named(task: Task) -> Row:
        # A game would have to be started for its opening, and its id says more.
        text = env.opening(task) if isinstance(env, OwnTasks) else ""
        return {"task": task.id, "question": _end_of(text)}

    of_the_base = {"removed": before, "edited": found["edited"], "regraded": found["regraded"]}
    return {
        **{kind: [named(it.task) for it in tasks] for kind, tasks in of_the_base.items()},
        "added": [{"task": it.task.id} for it in now],
        "settings": [*_settings(base, plan)],
    }


def _grading(key: str) -> str:
    return key.partition(".")[2]


def _divided(
    tasks: list[_Graded], keys: list[object], others: list[object]
) -> tuple[list[_Graded], list[_Graded]]:
    """The tasks whose key has a partner among the others, and the rest."""
    left = Counter(others)
    paired: list[_Graded] = []
    alone: list[_Graded] = []
    for task, key in zip(tasks, keys, strict=True):
        (paired if left[key] > 0 else alone).append(task)
        left[key] -= 1
    return paired, alone


def _end_of(prompt: str) -> str:
    """Prompts often open alike, with instructions or a passage."""
    text = one_line(prompt, len(prompt) + 100)
    return text if len(text) <= _QUESTION_LENGTH else f"...{text[3 - _QUESTION_LENGTH :]}"


def _settings(base: Design, plan: Plan) -> Iterator[str]:
    """The changes that make a bar easier or harder to clear, besides those of the tasks."""
    for name, was in base.analysis:
        if (now := getattr(plan.analysis, name)) != was:
            yield f"analysis.{name} was {was}, and is {now}"
    if (base.seed, base.repeats) != (plan.seed, plan.repeats):
        yield (
            f"seed and repeats were {base.seed} and {base.repeats}, and are {plan.seed} and "
            f"{plan.repeats}"
        )
    played = {it.levels["content"] for it in plan.cells}
    for arm in sorted({it.content for it in base.cells} - played):
        yield f"content={arm} is no longer played"
