"""The `Player` class, and what players share: the prompt, and reading a reply."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import JsonValue

from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.protocol import (
    ContextOverflowError,
    ExecutorError,
    Reply,
    Request,
    without_reasoning,
)
from skillrc.executors.service import PromptRejectedError
from skillrc.graders.protocol import Attempt, Grade, GraderError
from skillrc.skills.skill import Skill, render_block
from skillrc.store.plan import Notice
from skillrc.store.records import End, Lapse, Turn

Ask = Callable[[Request], Awaitable[Reply]]


class Calls(Protocol):
    """An episode's way to the models. A reply that was bought before comes from the store."""

    @property
    def files(self) -> Path:
        """A folder of the study, not yet made, for what must be kept beside the replies."""

    async def ask(self, request: Request) -> Reply: ...

    async def judge(self, request: Request) -> Reply: ...


@dataclass(frozen=True)
class Playthrough:
    end: End
    score: float
    opening: str
    turns: Sequence[Turn]
    feedback: str | None = None
    steps: int | None = None
    """Where the turns do not show them all."""
    near_miss: bool = False


class Player(ABC):
    takes_any_replies = False
    """Whether it asks for plain text, one call a turn, so that a script can stand in."""

    @property
    @abstractmethod
    def calls(self) -> tuple[int, int]:
        """The fewest that an episode is likely to take, and the most that it can."""

    @property
    def sends_tools(self) -> bool:
        return False

    @abstractmethod
    def first_prompt(self, task: Task) -> tuple[str, str]:
        """The system and user message of the first call, without a skill."""

    @abstractmethod
    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        """All that the player adds to the task which can change a reply."""

    @abstractmethod
    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        """Any exception leaves the episode unfinished."""

    def skill_identity(self, skill: Sequence[str]) -> str:
        """All that reaches the executor because of these items."""
        return render_block(skill) if skill else ""

    def grading(self, task: Task) -> JsonValue:
        """All that can change the score of given replies. None where a game does the scoring."""
        return None

    def skill_notes(self, skill: Skill) -> Sequence[str]:
        """Those of the reader's notes that hold for this way of sending it."""
        return skill.notes

    def notices(self) -> Sequence[Notice]:
        """Asked for before the first call, which is also the time to raise `InputError`."""
        return ()

    async def close(self) -> None:  # noqa: B027
        pass


SILENCES: tuple[Lapse, ...] = ("empty", "no_answer")
HOPELESS = 3
"""So many silences in a row are the server's or the set-up's failure, and not the agent's."""


def answer_of(reply: str) -> str:
    return without_reasoning(reply).rpartition("</think>")[2].strip()


def first_line(reply: str) -> str:
    """The line that counts, without its `>`. Empty if there is none."""
    return answer_of(reply).partition("\n")[0].removeprefix(">").strip()


def too_long_from_the_start(error: ContextOverflowError, task: Task | None = None) -> ExecutorError:
    """The agent has not acted yet, so this is the set-up's failure and not its own."""
    fix = f"Give the model a larger window, or start a study with a lower budget. {error}"
    if task:
        return PromptRejectedError(f"The prompt of {task.id} is too long. {fix}")
    return ExecutorError(f"Even the first prompt is too long. {fix}", fatal=True)


def lapse_of(reply: Reply, line: str) -> Lapse | None:
    """Why a reply holds no move, if it holds none."""
    if reply.refused:
        return "refusal"
    if line or reply.tool_calls or reply.run:
        return None
    return "no_answer" if reply.truncated or "think>" in reply.text else "empty"


async def ask_until_it_speaks(ask: Ask, request: Request) -> Reply:
    """Where one reply decides the score, an empty one is an outage and no move."""
    for _ in range(HOPELESS):
        reply = await ask(request)
        if reply.truncated or reply.refused or reply.tool_calls or answer_of(reply.text):
            return reply
    raise ExecutorError(f"{HOPELESS} replies in a row were empty. Check the server.")


def is_thought(line: str) -> bool:
    return line.lower().startswith("think:")


# The two messages of a call. What changes comes last, which suits prefix caches.


def system_message(briefing: str, skill: Sequence[str]) -> str:
    return f"{briefing}\n\n{render_block(skill)}" if skill else briefing


def history_entry(line: str, observation: str) -> str:
    return f"\n> {line}\n{observation}"


def user_message(history: str, admissible: Sequence[str]) -> str:
    if not admissible:
        return history
    return f"{history}\nAdmissible commands: {'; '.join(admissible)}\n\n>"


# What the players of a user's own tasks share: the grader has the last word.

_MOST_FEEDBACK = 4000


class GradedPlayer(Player):
    def __init__(self, env: OwnTasks) -> None:
        self.env = env

    def grading(self, task: Task) -> JsonValue:
        return self.env.the_grader.identity(self.env.problem(task))

    async def grade(self, task: Task, attempt: Attempt, calls: Calls) -> Grade:
        try:
            grade = await self.env.the_grader.grade(self.env.problem(task), attempt, calls.judge)
        except OSError as error:
            # To the runner, this would mean that the study cannot be written.
            raise GraderError(f"The grader failed on {task.id}: {error}") from None
        if not 0 <= grade.score <= 1:
            raise GraderError(f"The grader gave {task.id} {grade.score}. Scores run from 0 to 1.")
        feedback = grade.feedback.encode(errors="replace").decode()[:_MOST_FEEDBACK]
        return Grade(float(grade.score), feedback)

    def ending(
        self, task: Task, grade: Grade, turns: Sequence[Turn], end: End | None = None
    ) -> Playthrough:
        end = end or ("won" if grade.score >= 1 else "lost")
        return Playthrough(end, grade.score, self.env.opening(task), turns, grade.feedback)


# Plays a task with given replies in place of the executor's, to see whether they solve it.


@dataclass(frozen=True, eq=False)
class Scripted(Player):
    player: Player
    replies: Sequence[str]

    @property
    def calls(self) -> tuple[int, int]:
        return 0, 0

    def first_prompt(self, task: Task) -> tuple[str, str]:
        return self.player.first_prompt(task)

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        return {**self.player.identity(task), "replies": [*self.replies]}

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        spoken = [reply for reply in self.replies if answer_of(reply)] or ["(nothing)"]
        return await self.player.play(task, skill, _Script(iter(spoken), calls))


@dataclass(frozen=True)
class _Script:
    replies: Iterator[str]
    real: Calls

    @property
    def files(self) -> Path:
        return self.real.files

    async def ask(self, request: Request) -> Reply:
        for reply in self.replies:
            return Reply(reply)
        # On this, a player ends the game as it stands.
        raise ContextOverflowError

    async def judge(self, request: Request) -> Reply:
        return await self.real.judge(request)
