"""What is stored about an evolving skill. `docs/reference.md` describes each field."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, get_args

from pydantic import Field, field_validator

from skillrc.base.hashing import digest
from skillrc.base.settings import Count, Settings
from skillrc.envs.protocol import Split, Task
from skillrc.skills.folder import without_front_matter
from skillrc.store.records import Frozen, Record

SPLITS: tuple[Split, ...] = get_args(Split)


def split_of(task: Task) -> Split:
    """A task's split. In a study with splits, its id is the split, a slash, and its own id."""
    return next(split for split in SPLITS if task.id.startswith(f"{split}/"))


def own_id(task: Task) -> str:
    return task.id.partition("/")[2]


class EvolveSettings(Settings):
    """The protocol, which is the same for all methods. `docs/evolution.md` explains each key."""

    train: Count = 60
    validation: Count = 60
    held_out: Count = 200
    skill_tokens: Count = 4096
    trace_characters: int = Field(4000, ge=200)
    max_rollouts: Count | None = None
    max_total_tokens: Count | None = None
    gate: bool = False
    gate_alpha: float = Field(0.05, gt=0, lt=0.5)


class Draft(Frozen):
    """A skill in the making: the body of a SKILL.md, and side files by their relative paths."""

    body: str = ""
    files: dict[str, str] = Field(default_factory=dict)

    @field_validator("body")
    @classmethod
    def _without_front_matter(cls, body: str) -> str:
        return without_front_matter(body.replace("\r\n", "\n"))[0].strip()

    @cached_property
    def hash(self) -> str:
        return digest(self.body, self.files)

    def with_body(self, body: str) -> "Draft":
        return Draft(body=body, files=self.files)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Draft) and (self.body, self.files) == (other.body, other.files)

    def __hash__(self) -> int:
        return hash(self.body)

    def __bool__(self) -> bool:
        return bool(self.body or self.files)

    def __str__(self) -> str:
        """All of its Markdown, which is all that an executor reads."""
        sides = [f"File {name}:\n{it}" for name, it in self.files.items() if name.endswith(".md")]
        return "\n\n".join([self.body, *sides])


class Decision(Frozen):
    """What became of one proposal."""

    accepted: bool
    reason: str
    diff: str = ""
    """Empty where nothing usable was proposed."""
    compared: int = 0
    """On so many tasks, of which some were repaired and some regressed."""
    repairs: int = 0
    regressions: int = 0
    gate: Literal["passed", "stopped"] | None = None
    """Only where the method accepted, and the extra gate is on."""


class Effort(Frozen):
    """What a method has used to learn. The protocol's own scoring is not in it."""

    rollouts: int = 0
    executor_tokens: int = 0
    refiner_calls: int = 0
    refiner_tokens: int = 0
    unusable_replies: int = 0
    without_usage: int = 0
    """Rollouts and calls whose tokens were not reported."""
    cost: float | None = 0.0

    @property
    def tokens(self) -> int:
        return self.executor_tokens + self.refiner_tokens


class Round(Record):
    """A checkpoint and its scores. Round 0 is No Skill."""

    method: str
    number: int
    ended: str
    skill: Draft
    skill_tokens: int
    """As sent. The mean over tasks, where each gets a skill of its own."""
    episodes: tuple[str, ...]
    """For each of the plan's tasks, the key without its repeat."""
    scores: tuple[float | None, ...]
    """For each of the plan's tasks, the mean over repeats. None if an episode was set aside."""
    decisions: tuple[Decision, ...] = ()
    effort: Effort = Effort()
    """In all rounds so far."""
    stopped: str | None = None
    """Why the method did nothing in this round, and will do nothing more."""


def unscored(scores: Iterable[Iterable[float | None]]) -> set[int]:
    """The places of the tasks that lack a score under any of these skills."""
    return {place for own in scores for place, score in enumerate(own) if score is None}


class Embedding(Record):
    """A text's vector. It is stored, since a resume must get the very same numbers."""

    text_hash: str
    vector: tuple[float, ...]
