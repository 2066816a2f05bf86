"""How a study's tasks and settings differ from those of the project before a change."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.secrets import holds_a_handle
from skillrc.base.text import one_line
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.report.labels import Row
from skillrc.store.plan import Notice, Plan
from skillrc.store.records import JUDGE
from skillrc.study.design import Design
from skillrc.study.planning import episode_key
from skillrc.study.splits import playing_order

TESTS_CHANGED = "tests_changed"
_QUESTION_LENGTH = 80
_OF_A_STUDY = {"analysis", "seed", "repeats", "placebo_seeds", "actions", "irrelevant"}
_OF_A_CELL = {"env", "presentation", "budget", "demo_pair"}
# These say where something lies or how fast it runs. Any other key may change a result.
_HARMLESS = re.compile(
    r"env\.(path|data|root|private\..*|download_\w+|jvms|workers|has_judge)"
    r"|.*\.(api_key(_env)?|needs_key|user_files|check_offer|host|start_minutes|slurm\..*)"
)
_HASHED = re.compile(r"@[\da-f]{16}$")


class _Graded(NamedTuple):
    task: Task
    grading: str


def changed_tests(found: Row, *, same_skill: bool) -> Iterator[Notice]:
    """The mark of changes behind which a worse skill could pass, in this change or the next."""
    if not same_skill and any(it for kind, it in found.items() if kind != "added"):
        why = "The tests changed, and the skill is not shown to be the previous version"
    elif len(found.get("removed", ())) > len(found.get("added", ())):
        why = "There are fewer tasks than the base has"
    else:
        return
    yield Notice(kind=TESTS_CHANGED, message=f"{why}, so a worse skill could pass unseen.")


def changes(base: Design, design: Design, plan: Plan) -> Row:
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
        "settings": [*_settings(base, design, plan)],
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


def _settings(base: Design, design: Design, plan: Plan) -> Iterator[str]:
    """The settings that differ, and can change an episode or how it is judged."""
    planned = plan.executors | ({JUDGE: plan.judge} if plan.judge else {})
    # What a server forced on the study, it would force on the base.
    adjusted = {
        name: it.adjusted(planned[name].adjustments) if name in planned else it
        for name, it in base.called.items()
    }
    was, now = _values(base.with_executors(adjusted)), _values(design)
    # Without its skill, the base has another's presentation and budget.
    has_skill = any(it.skill for it in base.cells) == any(it.skill for it in design.cells)
    differing = [
        key
        for key in sorted(was | now)
        if was[key] != now[key] and (has_skill or not key.startswith(("presentation", "budget")))
    ]
    for key in differing:
        before, after = (one_line(",".join(sorted(it[key])) or "unset", 100) for it in (was, now))
        yield f"{key} was {before}, and is {after}"
    for name in sorted(base.executors.keys() & plan.executors.keys()):
        if not any(key.startswith("executor") for key in differing):
            with suppress(InputError):
                ours, theirs = plan.executors[name].identity, base.executors[name].identity()
                if _has_other_files(ours, theirs):
                    yield f"the executor {name} has another script, or inherits other files"
    played = {it.levels["content"] for it in plan.cells}
    for arm in sorted({it.content for it in base.cells} - played):
        yield f"content={arm} is no longer played"


def _has_other_files(ours: Mapping[str, Any], base: Mapping[str, Any]) -> bool:
    now, was = ({**it.get("sealed", {})} for it in (ours, base))
    # A fresh checkout lacks what git ignores, and has no hash for that.
    hashed = filter(_HASHED.search, was.pop("readable", ()))
    if Counter(hashed) - Counter(now.pop("readable", ())):
        return True
    return now != was or any(ours.get(key) != base.get(key) for key in ("command", "source"))


def _values(design: Design) -> defaultdict[str, set[str]]:
    """The values of each dotted key. One that is swept has several."""
    groups: list[dict[str, Any]] = [design.model_dump(mode="json", include=_OF_A_STUDY)]
    cells = [it for it in design.cells if it.content == "true"]
    groups += [it.model_dump(mode="json", include=_OF_A_CELL) for it in cells]
    for name, it in design.called.items():
        own = it.config | it.model_dump(mode="json", include={"server", "more_room"})
        groups.append({"executor" if name in design.executors else name: own})
    found = defaultdict(set)
    waiting = [it for group in groups for it in group.items()]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(f"{key}.{name}", it) for name, it in value.items()]
        elif value is not None and not (_HARMLESS.fullmatch(key) or holds_a_handle(value)):
            found[key].add(value if isinstance(value, str) else json.dumps(value))
    return found
