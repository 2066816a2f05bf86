from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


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


class Game(Protocol):
    def reset(self) -> Step: ...

    def step(self, command: str) -> Step: ...

    def close(self) -> None: ...


class Environment(Protocol):
    @property
    def max_steps(self) -> int: ...

    @property
    def max_calls(self) -> int: ...

    @property
    def has_demonstrations(self) -> bool: ...

    @property
    def blocks(self) -> bool:
        """Whether games wait on something else, and so must be stepped in threads."""

    def tasks(self) -> list[Task]: ...

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `InputError` unless all of these can be played."""

    def default_skill(self, representation: str) -> Path: ...

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        """The system message up to the skill block."""

    def command(self, task: Task, line: str) -> str:
        """The executor's line in the words that this task's game expects."""

    def open(self, task: Task) -> Game: ...
