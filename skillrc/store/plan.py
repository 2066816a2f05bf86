"""A study's frozen plan, and the work order of one launch."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from pydantic import Field, JsonValue, field_validator

from skillrc.base.hashing import digest
from skillrc.base.settings import Settings, sorted_names
from skillrc.envs.protocol import Task
from skillrc.store.attribution import AttributionPlan
from skillrc.store.evolution import EvolveSettings
from skillrc.store.records import Doubt, Frozen, JudgeRole, Record

AUDIT = "audit"
MOST_LOOKS = 20
Reason = Literal["decided", "out_of_reach"]


class Stopping(Frozen):
    """The rule of a study that may stop early. `docs/stopping.md` explains it."""

    verdicts: tuple[str, ...]
    """The effects whose verdicts are awaited."""
    looks: tuple[int, ...]
    """The number of steps at each. The last has them all."""
    early: bool = True
    """False once the study is to be played to its end, whatever the looks say."""
    pairs: tuple[str, ...] = Field((), exclude_if=lambda it: not it)
    """Those that take turns, where a step is one run of a task. Without any, it is all its runs."""
    repeats: int = Field(1, exclude_if=lambda it: it == 1)

    @property
    def runs(self) -> int:
        """How many steps each task has."""
        return len(self.pairs) * self.repeats or 1

    @property
    def tasks(self) -> int:
        return self.looks[-1] // self.runs

    def step(self, task: int, pair: str, repeat: int) -> int:
        """Every task is played once before any twice, and each round has all the pairs in turn."""
        if not self.pairs:
            return task
        turn = (self.pairs.index(pair) - task) % len(self.pairs)
        return (repeat * len(self.pairs) + turn) * self.tasks + task


class Size(Frozen):
    tasks: int
    repeats: int


class Awaited(Frozen):
    effect: str
    executor: str
    where: dict[str, str]
    verdict: str
    chance: float | None
    """Of a verdict at the last look, for one that is undecided."""


class Look(Record):
    """One interim analysis of a study that may stop early."""

    number: int
    tasks: int
    reason: Reason | None = None
    """Why the study stops here. None if it goes on."""
    awaited: tuple[Awaited, ...] = ()
    stopped_cells: tuple[int, ...] = Field((), exclude_if=lambda it: not it)
    """Those that have stopped by now, while the study goes on."""


class Standing(Frozen):
    """How far a study that may stop early has come, beyond the rows that are analysed."""

    stop: Look | None
    episodes: int
    """Had it run to its end."""
    episodes_saved: int
    episodes_unused: int
    """Finished, but past the look that is analysed."""


class AnalysisPlan(Settings):
    """How the outcomes will be judged. `docs/statistics.md` explains each choice."""

    margin: float = Field(0.05, gt=0, lt=1)
    interval: Literal["adjusted_t", "bootstrap"] = "adjusted_t"
    resample: Literal["auto", "task", "family", "cluster"] = "auto"
    weights: Literal["task", "family"] = "task"
    rule: Literal["default", "paper", "paper_webshop"] = "default"
    resamples: int = Field(20_000, ge=1_000, le=1_000_000)
    trust: tuple[Doubt, ...] = ()
    """The causes of doubt that count as part of the task."""

    @field_validator("trust", mode="before")
    @classmethod
    def _in_one_order(cls, given: object) -> list[str]:
        return sorted_names(given)


class Notice(Frozen):
    kind: str
    message: str


class PlannedExecutor(Frozen):
    identity: dict[str, JsonValue]
    tokenizer: str
    adjustments: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings that the server forced. `identity` has them applied, and `notes` explains them."""
    notes: tuple[str, ...] = ()

    @property
    def is_greedy(self) -> bool | None:
        """Whether it always takes the likeliest word, as a local model does. None if unknown."""
        if "choose" in self.identity:
            return True
        if (temperature := self.identity.get("temperature")) is not None:
            return temperature == 0
        return False if self.identity.get("simulated") else None


class EvolutionPlan(Frozen):
    """The methods and their protocol. The plan's own cells are No Skill and the starting skill."""

    benchmark: str
    rounds: int
    settings: EvolveSettings
    refiner: PlannedExecutor
    methods: dict[str, dict[str, JsonValue]]


class AddedKind(Frozen):
    """What a design or a plan holds of a kind of study that has no field of its own there."""

    name: str
    settings: dict[str, JsonValue]


class Cell(Frozen):
    """A cell's episodes. Each tuple has one entry for each of the plan's tasks."""

    levels: dict[str, str]
    keys: tuple[str, ...]
    setups: tuple[str, ...]
    """A hash of all but executor and skill, to tell whether two studies can be compared."""
    selected: tuple[int, ...]
    """The block of true items that was chosen for the task."""
    sent: tuple[int, ...]
    """The block that stands in the prompt: the same, its control, or the empty one."""
    skill_tokens: tuple[int, ...]
    unsent: dict[str, str] | None = Field(None, exclude_if=lambda it: it is None)
    """For the true skill: hashes of its parts that the executor never gets, such as scripts."""
    recipe: str = ""
    """A hash of the skill, presentation and budget that `selected` came from."""
    pool_method: str | None = None
    """Shared by skills that are replicate pools of one method."""
    pool: str | None = None
    """A hash of how the skill is presented, a slash, and a hash of its items."""
    skill_version: str | None = Field(None, exclude_if=lambda it: it is None)
    """A hash of the user's whole skill: every file, its mode and the front matter, sent or not."""
    stopped_at: int | None = Field(None, exclude_if=lambda it: it is None)
    """The first step that a look has spared it. In a frozen plan, that was an earlier plan's."""


class Slot(NamedTuple):
    """An episode to play, with the first of the cells that share it."""

    key: str
    cell: int
    task: int
    repeat: int
    step: int
    """Its place in the playing order, which all arms share. Mostly that is its task's."""


class Plan(Record):
    """Every task, skill block and episode key of a study, fixed before the first call."""

    study: str
    created: str
    skillrc: str
    seed: int
    repeats: int
    placebo_seeds: int = 1
    placebo_draws: tuple[int, ...] = ()
    """Each task's shuffle. Format 1 has none, and gives position p the one p modulo the seeds."""
    former_ids: dict[str, str] = Field(default_factory=dict)
    """For each row that was renumbered, the id under which its episodes are keyed."""
    subset: tuple[str, ...] = ()
    """Tasks that are also analysed by themselves."""
    should_not_trigger: tuple[str, ...] = Field((), exclude_if=lambda it: not it)
    """Tasks for which an agent ought to leave the skill closed. No episode's key depends on it."""
    irrelevant: str | None = None
    """A hash of the user's text for that control. Empty for ours, and None if it is not run."""
    analysis: AnalysisPlan
    stopping: Stopping | None = None
    top_ups: tuple[Size, ...] = Field((), exclude_if=lambda it: not it)
    """The study's size before each time that it was given more tasks or repeats."""
    tasks: tuple[Task, ...]
    executors: dict[str, PlannedExecutor]
    scoring: str | None = None
    """In a sentence, where a grader does it."""
    judge: PlannedExecutor | None = None
    judge_role: JudgeRole | None = Field(None, exclude_if=lambda it: it is None)
    """None where the judge is asked by a user's own code, and in format 1."""
    evolution: EvolutionPlan | None = None
    attribution: AttributionPlan | None = None
    added_kind: AddedKind | None = Field(None, exclude_if=lambda it: it is None)
    cells: tuple[Cell, ...]
    items: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]
    warnings: tuple[Notice, ...] = ()
    hash: str = ""

    @property
    def kind(self) -> str:
        return kind_name(self.evolution, self.attribution, self.added_kind)

    @property
    def methods(self) -> list[str]:
        """The methods that learn in rounds, if there are any."""
        return [*self.evolution.methods] if self.evolution else []

    @property
    def rounds(self) -> int:
        return self.evolution.rounds if self.evolution else 0

    @property
    def refiner(self) -> PlannedExecutor | None:
        return self.evolution.refiner if self.evolution else None

    def expected_hash(self) -> str:
        return digest(self.model_dump(mode="json", exclude={"hash"}, exclude_unset=True))

    def sealed(self) -> "Plan":
        # Every field counts as set from here on, so a later default cannot change the hash.
        whole = Plan.model_validate(self.model_dump())
        return whole.model_copy(update={"hash": whole.expected_hash()})

    def first(self, tasks: int) -> "Plan":
        by_task = ("keys", "setups", "selected", "sent", "skill_tokens")
        cells = tuple(
            cell.model_copy(update={name: getattr(cell, name)[:tasks] for name in by_task})
            for cell in self.cells
        )
        own = {"tasks": self.tasks[:tasks], "placebo_draws": self.placebo_draws[:tasks]}
        return self.model_copy(update={**own, "cells": cells})

    def placebo_draw(self, position: int) -> int:
        """Which of the placebo's shuffles the task at this position gets."""
        return self.placebo_draws[position] if self.placebo_draws else position % self.placebo_seeds

    def block(self, index: int) -> tuple[str, ...]:
        return tuple(self.items[item] for item in self.blocks[index])

    @property
    def size(self) -> Size:
        return Size(tasks=len(self.tasks), repeats=self.repeats)

    @property
    def steps(self) -> int:
        return self.stopping.looks[-1] if self.stopping and self.stopping.pairs else len(self.tasks)

    def slots(self, executor: str | None = None) -> Iterator[Slot]:
        """Each episode once, in playing order: all arms of a step come together."""
        slots = self._by_task(executor)
        in_rounds = self.stopping and self.stopping.pairs
        return iter(sorted(slots, key=attrgetter("step"))) if in_rounds else slots

    def _by_task(self, executor: str | None) -> Iterator[Slot]:
        cells = [it for it in enumerate(self.cells) if executor in (None, it[1].levels["executor"])]
        for task in range(len(self.tasks)):
            for repeat in range(self.repeats):
                keys = set()
                for index, cell in cells:
                    step, key = task, cell.keys[task]
                    if self.stopping:
                        step = self.stopping.step(task, cell.levels["demo_pair"], repeat)
                    if key not in keys and (cell.stopped_at is None or step < cell.stopped_at):
                        keys.add(key)
                        yield Slot(f"{key}-{repeat}", index, task, repeat, step)


class Job(Frozen):
    """One process's work: an executor on a shard of the tasks, or one method."""

    executor: str
    shard: int
    shards: int
    concurrency: int
    method: str | None = None


class Defaults(Record):
    """What a command meant by leaving out a key that chooses its study, or how much of it."""

    experiment: str | None = None
    levels: dict[str, str | None] = Field(default_factory=dict)
    sweeps: tuple[dict[str, str], ...] | None = None
    """The experiment's own, and then its further ones. None if the user set them."""
    values: dict[str, JsonValue] = Field(default_factory=dict)
    sources: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    """By environment, the keys that choose its tasks."""


class Launch(Record):
    """What one command asked for. That may be less than the study's plan."""

    plan: Plan
    design: dict[str, JsonValue]
    jobs: tuple[Job, ...]
    spent_before: float = 0.0
    """Counted only under a `max_cost`."""
    repriced: float = 0.0
    """The part of that which was bought before its executor had a price."""


def kind_name(evolution: object, attribution: object, added: AddedKind | None) -> str:
    """The kind of a stored design or plan, told by which of these fields it has."""
    if added:
        return added.name
    return "evolution" if evolution else "attribution" if attribution else AUDIT


def described(kind: str) -> str:
    """A kind of study as messages name it, such as "an audit"."""
    article = "an" if kind[0] in "aeiou" else "a"
    return f"{article} {kind}" + " study" * (kind not in (AUDIT, "attribution"))
