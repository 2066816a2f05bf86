from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from pydantic import JsonValue

from skillrc._base.errors import InputError
from skillrc._base.settings import Count, Settings

Split = Literal["train", "validation", "held_out"]


@dataclass(frozen=True)
class Task:
    id: str
    content_hash: str
    family: str
    cluster: str
    """Shared by tasks that are near-duplicates. Otherwise the id."""


@dataclass(frozen=True)
class Step:
    observation: str
    admissible: list[str]
    done: bool
    score: float
    understood: bool | None = None
    """Of the command that led here, where not all that are understood can be listed."""


class Game(Protocol):
    def reset(self) -> Step: ...

    def step(self, command: str) -> Step: ...

    def close(self) -> None: ...


class Suite(Settings):
    """Tasks, however they are played. A subclass's fields are the keys of its YAML file."""

    has_demonstrations: ClassVar[bool] = False
    sends_documents_whole: ClassVar[bool] = False
    """Whether a skill that is sent as written has no budget, unless one is set."""
    caveat: ClassVar[str | None] = None
    """Shown with every result."""
    best_runs_tag: ClassVar[str | None] = None
    """If set, skills are distilled from the best runs of any family, won or not, under this tag."""

    @abstractmethod
    def tasks(self) -> list[Task]: ...

    @abstractmethod
    def opening(self, task: Task) -> str:
        """What the executor is first told of the task."""

    @property
    def reply_tokens(self) -> int:
        """The limit of a reply, for an executor that sets none of its own."""
        return 256

    @property
    def needs_judge(self) -> bool:
        return False

    @property
    def blocks(self) -> bool:
        """Whether games wait on something else, and so must be stepped in threads."""
        return False

    @property
    def scoring(self) -> str | None:
        """A sentence for a paper's methods, where that is a choice of the user's."""
        return None

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `InputError` unless all of these can be played."""

    def notes(self) -> list[str]:
        """What the reader of a result should know about these tasks."""
        return [self.caveat] if self.caveat else []

    def default_skill(self, representation: str) -> Path:
        raise InputError("This environment has no skill of its own. Name one with skill=PATH.")

    def reword_default(self, task: Task, item: str) -> str:
        """An item of a default skill, in the words that this task's game expects."""
        return item

    def is_for_training(self, task: Task) -> bool | None:
        """Whether a skill may be distilled from this task, or None if the suite cannot say."""
        return None

    def training_settings(self) -> Mapping[str, str]:
        """The settings to change so that all the tasks are for training."""
        return {}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]] | None:
        """The settings that give each split. None to have the tasks dealt out by seed."""
        return None


class Environment(Suite):
    """A suite of games."""

    max_steps: Count = 30
    max_calls: Count = 60

    lists_admissible: ClassVar[bool] = True
    """Whether the prompt shows the admissible commands."""
    thinks_before_acting: ClassVar[bool] = False
    """Whether a reply is a `Thought:` and then an `Action:`, and not one line of either."""
    single_step: ClassVar[bool] = False
    fewest_steps: ClassVar[int] = 1
    """With `single_step`, only for forecasts of cost."""

    @abstractmethod
    def open(self, task: Task) -> Game: ...

    @abstractmethod
    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        """The system message up to the skill block."""

    def opening(self, task: Task) -> str:
        with closing(self.open(task)) as game:
            return game.reset().observation

    def seat(self) -> AbstractAsyncContextManager[object]:
        """Held for a whole episode, where only so many games should be open at once."""
        return nullcontext()

    def grading(self) -> JsonValue:
        """The settings that change only the score of given moves."""
        return None

    def official(self) -> "Environment":
        """The same tasks on the benchmark's own engine."""
        return self

    def command(self, task: Task, line: str) -> str:
        """The executor's line in the words that this task's game expects."""
        return line
