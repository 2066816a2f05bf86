"""The `Player` class, and the helpers for prompts and replies that all players share."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import JsonValue

from skillrc.envs.protocol import Task
from skillrc.executors.protocol import (
    ContextOverflowError,
    ExecutorError,
    Reply,
    Request,
)
from skillrc.executors.reasoning import without_reasoning
from skillrc.executors.service import PromptRejectedError
from skillrc.skills.contents import StudyFiles
from skillrc.skills.skill import Skill, render_block
from skillrc.store.plan import Notice
from skillrc.store.records import Doubt, End, Lapse, Turn

Ask = Callable[[Request], Awaitable[Reply]]

SILENCES: tuple[Lapse, ...] = ("empty", "no_answer")
MAX_SILENCES = 3
"""So many replies in a row without an answer are the server's or the set-up's failure."""
MAX_FEEDBACK = 4000


class Calls(Protocol):
    """Makes an episode's model calls. A reply that was bought before comes from the store."""

    @property
    def files(self) -> Path:
        """A folder of the study, not yet made, for what must be kept beside the replies."""

    async def ask(self, request: Request) -> Reply: ...

    async def judge(self, request: Request) -> Reply: ...


@dataclass(frozen=True)
class Arm:
    """What an agent program's player must know of its cell, beyond the items that it is given."""

    content: str = "none"
    skill: Path | None = None
    """The user's file or folder, if it or a control is sent."""
    private: tuple[Path, ...] = ()
    """The study's skills, task files and folders."""
    study: StudyFiles = StudyFiles()  # noqa: RUF009 (a tuple)
    leave_out: str | None = None
    """The skill of a library that this cell goes without."""


@dataclass(frozen=True)
class Playthrough:
    """The result of one episode."""

    end: End
    score: float
    opening: str
    turns: Sequence[Turn]
    feedback: str | None = None
    steps: int | None = None
    """The number of steps, where the turns do not show them all."""
    doubt: Doubt | None = None
    """What, other than the agent, may have set the score."""
    loaded: bool | None = None
    """Whether the agent opened the skill. None where that is not known."""
    entry: Mapping[str, str] | None = None
    """For the judge of its duels, if it has any. `score` then means nothing."""


class Player(ABC):
    """Plays one kind of task: it builds the prompts, reads the replies and gets a score."""

    takes_any_replies = False
    """Whether it asks for plain text, one call a turn, so that `Scripted` can stand in."""

    @property
    @abstractmethod
    def calls(self) -> tuple[int, int]:
        """The fewest calls that an episode is likely to take, and the most that it can."""

    @property
    def sends_tools(self) -> bool:
        return False

    @property
    def sends_only_text(self) -> bool:
        """Whether the executor goes without the skill's front matter and its other files."""
        return True

    @abstractmethod
    def first_prompt(self, task: Task) -> tuple[str, str]:
        """The system and user message of the first call, without a skill."""

    @abstractmethod
    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        """All that the player adds to the task which can change a reply."""

    @abstractmethod
    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        """Play one episode. Any exception leaves it unfinished."""

    def skill_identity(self, skill: Sequence[str]) -> str:
        """All that reaches the executor because of these items of a skill."""
        return render_block(skill) if skill else ""

    def grading(self, task: Task) -> JsonValue:
        """All that can change the score of given replies. None where a game does the scoring."""
        return None

    def skill_notes(self, skill: Skill) -> Sequence[str]:
        """The skill's notes that still apply to the way in which this player sends it."""
        return skill.notes

    def notices(self) -> Sequence[Notice]:
        """Warnings for the plan. It is called before the first call, and may raise `InputError`."""
        return ()

    async def close(self) -> None:  # noqa: B027
        pass


def answer_of(reply: str) -> str:
    """The reply without its reasoning."""
    return without_reasoning(reply).strip()


def first_line(reply: str) -> str:
    """The first line of the answer, without a leading `>`."""
    return answer_of(reply).partition("\n")[0].removeprefix(">").strip()


def first_prompt_error(error: ContextOverflowError, task: Task | None = None) -> ExecutorError:
    """The error for a first prompt that is too long, which is no failure of the agent's."""
    fix = f"Give the model a larger window, or start a study with a lower budget. {error}"
    if task:
        return PromptRejectedError(f"The prompt of {task.id} is too long. {fix}")
    return ExecutorError(f"Even the first prompt is too long. {fix}", fatal=True)


def lapse_of(reply: Reply, line: str) -> Lapse | None:
    """Why a reply holds no move, or None if it holds one."""
    if reply.refused:
        return "refusal"
    if line or reply.tool_calls or reply.run:
        return None
    return (
        "no_answer" if reply.truncated or without_reasoning(reply.text) != reply.text else "empty"
    )


def doubt_of_a_loss(score: float, causes: Iterable[Doubt | None]) -> Doubt | None:
    """The first of these causes. They only hinder an agent, so a win is never in doubt."""
    return None if score >= 1 else next(filter(None, causes), None)


async def ask_until_answered(ask: Ask, request: Request) -> Reply:
    """Ask again after an empty reply, which is an outage where one reply decides the score."""
    for _ in range(MAX_SILENCES):
        reply = await ask(request)
        if reply.truncated or reply.refused or reply.tool_calls or answer_of(reply.text):
            return reply
    raise ExecutorError(f"{MAX_SILENCES} replies in a row were empty. Check the server.")


def system_message(briefing: str, skill: Sequence[str]) -> str:
    return f"{briefing}\n\n{render_block(skill)}" if skill else briefing


def history_entry(line: str, observation: str) -> str:
    return f"\n> {line}\n{observation}"


@dataclass(frozen=True, eq=False)
class Scripted(Player):
    """Plays with given replies in place of the executor's, to see whether they solve the task."""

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
