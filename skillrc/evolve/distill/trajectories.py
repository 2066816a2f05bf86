"""The episodes that a skill may be distilled from, and their division among replicate pools.

Only episodes of training tasks, played without a skill, qualify.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from skillrc.agent.player import first_line, history_entry
from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import uniform
from skillrc.engine.settings import ExecutorDesign
from skillrc.envs.protocol import Suite, Task
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import Transcript
from skillrc.study.design import Design

# Where the games lie and what runs them changes no trajectory.
_INCIDENTAL = ("data", "engine", "download_url", "download_sha256", "private")


@dataclass(frozen=True)
class Trajectory:
    task: Task
    text: str
    score: float = 1.0


@dataclass(frozen=True)
class Source:
    """The trajectories of one executor in one study, and where they came from."""

    study: str
    player: ExecutorDesign
    identity: dict[str, JsonValue]
    setup: dict[str, JsonValue]
    trajectories: tuple[Trajectory, ...]
    """One for each task that was won or, with `best_runs_tag`, that scored at all."""
    best_runs_tag: str | None
    families: tuple[str, ...]
    tasks_played: int
    episodes_left: int
    cost: float | None
    """The cost of all that was played, won or not."""

    @property
    def summary(self) -> str:
        outcome = "scored above 0" if self.best_runs_tag else "were won"
        return f"{len(self.trajectories)} of {self.tasks_played} tasks {outcome}"


Sample = dict[str, list[Trajectory]]
"""The trajectories for one pool, by family, in alphabetical order."""


def read_source(folder: StudyFolder, executor: str | None, plan: Plan | None = None) -> Source:
    """Reads a study's trajectories. `plan` may be a part of its plan."""
    plan = plan or folder.require_plan()
    name = _choose_executor(plan, executor)
    design = _newest_design(folder, name)
    env = design.environment(design.cells[0])
    confirm_training(env, plan.tasks)
    cells = tuple(
        cell
        for cell in plan.cells
        if (cell.levels["executor"], cell.levels["content"]) == (name, "none")
    )
    if not cells:
        raise InputError(
            f"{folder.path} has no episodes of {name} without a skill. Add none to its content."
        )
    slots = list(plan.model_copy(update={"cells": cells}).slots())
    finished = {key: it for key, it in folder.episodes().items() if it.finished}
    played = [slot for slot in slots if slot.key in finished]
    chosen = {it.task: it.key for it in reversed(played) if finished[it.key].end == "won"}
    scores = {it.key: finished[it.key].score or 0.0 for it in played}
    if env.best_runs_tag:
        best_first = sorted(played, key=lambda it: -scores[it.key])
        chosen = {it.task: it.key for it in reversed(best_first) if scores[it.key] > 0}
    wanted = set(chosen.values())
    texts = {
        it.episode: _outline(it, scores[it.episode]) if env.best_runs_tag else _render(it)
        for it in folder.reader(Transcript)
        if it.episode in wanted
    }
    if missing := wanted - texts.keys():
        raise InputError(
            f"{folder.path} has lost the transcripts of {len(missing)} won episode(s). "
            "Restore its transcripts folder."
        )
    costs = [finished[slot.key].cost for slot in played]
    return Source(
        study=plan.study,
        player=design.executors[name],
        identity=plan.executors[name].identity,
        setup={
            **{key: it for key, it in design.cells[0].env.items() if key not in _INCIDENTAL},
            "demo_pair": ",".join(sorted({cell.levels["demo_pair"] for cell in cells})),
        },
        trajectories=tuple(
            Trajectory(plan.tasks[task], texts[key], scores[key])
            for task, key in sorted(chosen.items())
        ),
        best_runs_tag=env.best_runs_tag,
        families=tuple(sorted({task.family for task in plan.tasks})),
        tasks_played=len({slot.task for slot in played}),
        episodes_left=len(slots) - len(played),
        cost=None if None in costs else sum(filter(None, costs)),
    )


def confirm_training(env: Suite, tasks: Sequence[Task]) -> None:
    for task in tasks:
        allowed = env.is_for_training(task)
        if allowed is None:
            raise InputError(
                f"{type(env).__name__} cannot say whether {task.id} is for training, so a skill "
                "from it might be audited on its own source. Use a training split, or give the "
                "environment an is_for_training method."
            )
        if not allowed:
            way = " ".join(f"env.{key}={value}" for key, value in env.training_settings().items())
            raise InputError(
                f"{task.id} is an evaluation task, and no skill is distilled from those. "
                f"Collect on training tasks{f', as with {way}' if way else ''}."
            )


def draw_samples(
    trajectories: Iterable[Trajectory], pools: int, examples: int, seed: int
) -> list[Sample]:
    """Draws a sample for each pool, all of one shape, with up to `examples` of each family.

    They share no task, since pools that did would understate how much a method varies.
    """
    families = defaultdict(list)
    # The order in which a study plays, so that collecting more leaves full samples as they were.
    for trajectory in sorted(trajectories, key=lambda it: uniform(seed, it.task.id)):
        families[trajectory.task.family].append(trajectory)
    sizes = {family: min(examples, len(wins) // pools) for family, wins in sorted(families.items())}
    return [
        {
            family: families[family][pool * size : (pool + 1) * size]
            for family, size in sizes.items()
            if size
        }
        for pool in range(pools)
    ]


def _render(transcript: Transcript) -> str:
    """The episode as the agent saw it, but with commands as the game got them, and no gaps."""
    turns = (
        history_entry(turn.command or first_line(turn.reply), turn.observation)
        for turn in transcript.turns
    )
    lines = "".join([transcript.opening, *turns]).split("\n")
    return "\n".join(line for line in lines if line.strip())


def _outline(transcript: Transcript, score: float) -> str:
    """The goal, the reward and the actions, without what the agent saw on the way."""
    actions = (f"> {turn.command}" for turn in transcript.turns if turn.command)
    goal = " ".join(transcript.opening.split())
    return "\n".join([f"Goal: {goal}", f"Reward: {score:.3g}", *actions])


def _choose_executor(plan: Plan, asked: str | None) -> str:
    if asked is None and len(plan.executors) > 1:
        raise InputError(
            f"The study {plan.study} has several executors. Say whose trajectories to use, "
            f"with executor=NAME. Choose from: {', '.join(plan.executors)}."
        )
    if asked is not None and asked not in plan.executors:
        raise InputError(
            f"{asked} did not play in {plan.study}. {suggest(asked, plan.executors)} "
            f"To have it write the skill, use distiller={asked}."
        )
    return asked or next(iter(plan.executors))


def _newest_design(folder: StudyFolder, executor: str) -> Design:
    for number in range(folder.newest_launch(), 0, -1):
        design = Design.model_validate(folder.launch(number).design)
        if executor in design.executors:
            return design
    raise InputError(f"{folder.path} has no launch of {executor}. Restore its launches folder.")
