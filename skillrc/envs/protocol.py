"""The `Environment` class, with its tasks, games and steps."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Protocol, Self

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.base.settings import Count, Settings

Split = Literal["train", "validation", "held_out"]


@dataclass(frozen=True)
class Task:
    id: str
    content_hash: str
    """A hash of all that decides how the task plays and scores. Episodes are reused by it."""
    family: str
    """Samples are balanced by it, and results are broken down by it."""
    cluster: str = ""
    """Shared by tasks that are near-duplicates. By default the id."""

    def __post_init__(self) -> None:
        if not all(isinstance(it, str) for it in vars(self).values()):
            raise InputError(f"The fields of {self} must all be strings. Mend the environment.")
        if not self.cluster:
            object.__setattr__(self, "cluster", self.id)


@dataclass(frozen=True)
class Step:
    observation: str
    admissible: list[str]
    """The commands that may come next."""
    done: bool
    score: float
    """The score so far, from 0 to 1, which is a win. The last step's is the episode's."""
    understood: bool | None = None
    """Whether the last command was understood, for games that cannot list all that are."""

    def __post_init__(self) -> None:
        if not 0 <= self.score <= 1:
            raise ValueError(f"A step's score is from 0 to 1, and not {self.score}. Rescale it.")


class Game(Protocol):
    """One play of one task. The same commands must give the same steps, or a resume pays again."""

    def reset(self) -> Step: ...

    def step(self, command: str) -> Step:
        """The command may be any text. An exception leaves the episode unfinished and unscored."""

    def close(self) -> None: ...


class _OurSuite(Settings):
    """Private: hooks for skillrc's own environments."""

    sends_documents_whole: ClassVar[bool] = False
    """Whether a skill that is sent as written has no budget, unless one is set."""
    caveat: ClassVar[str | None] = None
    """Shown with every result."""
    best_runs_tag: ClassVar[str | None] = None
    """If set, skills are distilled from the best runs of any family, won or not, under this tag."""

    @abstractmethod
    def opening(self, task: Task) -> str:
        """What the executor is first told of the task."""

    @property
    def needs_judge(self) -> bool:
        return False

    @property
    def scoring(self) -> str | None:
        """A sentence on the scoring for a paper's methods, where the user can choose it."""
        return None

    def reword_default(self, task: Task, item: str) -> str:
        """An item of a default skill, in the words that this task's game expects."""
        return item


class Suite(_OurSuite):
    """A set of tasks, however they are played."""

    has_demonstrations: ClassVar[bool] = False
    """Whether `demo_pair` applies: `briefing` then gets two of the numbers 0, 1 and 2."""

    @abstractmethod
    def tasks(self) -> list[Task]:
        """All the tasks, the same in every process. Their order does not matter."""

    @property
    def reply_tokens(self) -> int:
        """The limit of a reply, for an executor that sets none of its own."""
        return 256

    @property
    def blocks(self) -> bool:
        """Whether games wait on something else, and so must be stepped in threads."""
        return False

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `InputError` unless all of these can be played."""

    def notes(self) -> list[str]:
        """What the reader of a result should know about these tasks."""
        return [self.caveat] if self.caveat else []

    def default_skill(self, representation: str) -> Path:
        """The skill that is audited unless `skill=` names one."""
        raise InputError("This environment has no skill of its own. Name one with skill=PATH.")

    def is_for_training(self, task: Task) -> bool | None:
        """Whether a skill may be distilled from this task, or None if the suite cannot say."""
        return None

    def training_settings(self) -> Mapping[str, str]:
        """The settings to change so that all the tasks are for training."""
        return {}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]] | None:
        """The settings that give each split. None to have the tasks dealt out by seed."""
        return None


class _OurGames(Settings):
    """Private: hooks for skillrc's own games."""

    fewest_steps: ClassVar[int] = 1
    """The steps of a short episode. Only for forecasts of cost."""
    turn_tokens: ClassVar[int] = 38
    """What a typical command and its observation add to the prompt. Only for forecasts of cost."""

    def seat(self) -> AbstractAsyncContextManager[object]:
        """A context that is held for a whole episode, to limit the games that are open at once."""
        return nullcontext()

    def grading(self) -> JsonValue:
        """The settings that change only the score of given moves."""
        return None

    def official(self) -> Self:
        """The same tasks on the benchmark's own engine."""
        return self


class Environment(Suite, _OurGames):
    """A suite of games. It is a frozen pydantic model, whose fields are its YAML file's keys."""

    max_steps: Count = 30
    max_calls: Count = 60

    lists_admissible: ClassVar[bool] = True
    """Whether the prompt shows the admissible commands."""
    thinks_before_acting: ClassVar[bool] = False
    """Whether a reply is a `Thought:` and then an `Action:`, and not one line of either."""
    single_step: ClassVar[bool] = False
    """Whether every game ends at its first command. Only for forecasts of cost."""

    @abstractmethod
    def open(self, task: Task) -> Game:
        """A new game. Several of one task may be open at once."""

    @abstractmethod
    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        """The system message up to the skill block."""

    def opening(self, task: Task) -> str:
        with closing(self.open(task)) as game:
            return game.reset().observation

    def command(self, task: Task, line: str) -> str:
        """The executor's line in the words that this task's game expects."""
        return line


def joined(names: Sequence[str], links: Iterable[tuple[str, str]]) -> list[str]:
    """For each name, the least name in its connected component of the graph of `links`."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while name in parents:
            parents[name] = parents.get(parents[name], parents[name])
            name = parents[name]
        return name

    for one, other in links:
        if one != other:
            low, high = sorted([root(one), root(other)])
            if low != high:
                parents[high] = low
    return list(map(root, names))
