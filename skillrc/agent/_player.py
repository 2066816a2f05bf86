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
    empty_replies: int


class Player(Protocol):
    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        """All that the player adds to the task which can change the result."""

    async def play(self, task: Task, skill: Sequence[str], ask: Ask) -> Playthrough:
        """Any exception leaves the episode unfinished."""
