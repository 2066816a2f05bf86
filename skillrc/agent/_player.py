from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import JsonValue

from skillrc.envs._protocol import Task
from skillrc.executors._protocol import Reply
from skillrc.store._records import End, Turn

Ask = Callable[[str, str, Sequence[str]], Awaitable[Reply]]
"""Sends a system message, a user message and the admissible answers to the executor."""


@dataclass(frozen=True)
class Playthrough:
    end: End
    score: float
    opening: str
    turns: Sequence[Turn]


class Player(Protocol):
    @property
    def calls(self) -> tuple[int, int]:
        """The fewest that an episode is likely to take, and the most that it can."""

    def first_prompt(self, task: Task) -> tuple[str, str]:
        """The system and user message of the first call, without a skill."""

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        """All that the player adds to the task which can change the result."""

    async def play(self, task: Task, skill: Sequence[str], ask: Ask) -> Playthrough:
        """Any exception leaves the episode unfinished."""
