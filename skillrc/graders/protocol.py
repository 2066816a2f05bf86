"""The `Grader` class, with its problems, attempts and grades."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import JsonValue

from skillrc.base.settings import Settings
from skillrc.executors.programs.shell import Command
from skillrc.executors.protocol import Action, Reply, Request
from skillrc.sandbox.seal import Seal

GraderDoubt = Literal["unsure_grader", "reading", "time_limit"]


@dataclass(frozen=True, kw_only=True)
class _OurProblem:
    """Private: what only skillrc's own graders are told."""

    seal: Seal | None = field(default=None, compare=False, repr=False)
    """What a user's check runs within."""
    all_answers: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The references of all the tasks. They never change a score."""
    inputs: tuple[str, ...] = field(default=(), repr=False)
    """The files that the task comes with, by their paths in its folder."""
    should_trigger: bool = field(default=True, repr=False)


@dataclass(frozen=True)
class Problem(_OurProblem):
    """One of a user's tasks, with all that the executor must not see."""

    id: str
    prompt: str
    answers: tuple[str, ...] = ()
    """Any of these is right."""
    choices: tuple[str, ...] = ()
    row: Mapping[str, Any] = field(default_factory=dict)
    """Every column, by its heading."""
    home: Path = Path()
    """What paths in the row are relative to."""
    images: tuple[Path, ...] = ()
    folder: Path | None = None
    """What an agent program gets a copy of."""


@dataclass(frozen=True)
class Work:
    """What an agent program did. By default nothing is known of it."""

    commands: tuple[Command, ...] = ()
    has_all_commands: bool = False
    changed: tuple[str, ...] | None = None
    """The files that it made or changed. None if that is not known."""
    removed: tuple[str, ...] = ()
    shown: Mapping[str, str] = field(default_factory=dict)
    """The parts that a judge gets besides the reply, without the signs of the arm."""


@dataclass(frozen=True, kw_only=True)
class _OurAttempt:
    """Private: what only skillrc's own graders are told."""

    work: Work = field(default=Work(), compare=False, repr=False)


@dataclass(frozen=True)
class Attempt(_OurAttempt):
    reply: str
    """The model's reply, without its reasoning."""
    workspace: Path | None = None
    """The folder as an agent program left it, without the skill."""
    actions: tuple[Action, ...] = ()
    """What an agent program said and did on the way, as far as it reports that."""


@dataclass(frozen=True)
class Grade:
    score: float
    """From 0 to 1."""
    feedback: str
    """Why, in words that a refiner can learn from."""
    doubt: GraderDoubt | None = None
    """`unsure_grader` if the score may be wrong. No verdict then rests on it."""


class GraderError(Exception):
    """No grade could be given. The episode is left unfinished, and its reply is kept."""


Judge = Callable[[Request], Awaitable[Reply]]


class Grader(Settings):
    """A subclass's fields are the keys of `env.grading`."""

    version: ClassVar[int] = 2
    """Raise it with any change that can alter a score, and stored replies are graded anew."""
    needs_answer: ClassVar[bool] = True
    needs_workspace: ClassVar[bool] = False
    can_settle: ClassVar[bool] = False
    """Whether `settle` can use a judge, if the user names one."""

    @property
    def needs_judge(self) -> bool:
        return False

    @abstractmethod
    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade: ...

    async def settle(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade | None:
        """For a grade in doubt as `reading`: that of the final answer which the judge reads."""
        return None

    def check(self, problem: Problem) -> None:
        """Raise `InputError` unless a reply to this problem could be graded."""

    def identity(self, problem: Problem) -> JsonValue:
        """All that can change a grade, besides the prompt and the attempt."""
        settings = self.model_dump(mode="json")
        return [type(self).__name__, self.version, settings, [*problem.answers], [*problem.choices]]

    def own_files(self, problem: Problem) -> Sequence[Path]:
        """The files and folders that it grades with, which the agent must not see."""
        return ()

    def admissible(self, problem: Problem) -> Sequence[str]:
        """The only replies that make sense, for executors that choose among them."""
        return ()

    def solution(self, problem: Problem) -> str | None:
        """A reply that would score 1, if one is known."""
        return problem.answers[0] if problem.answers else None
