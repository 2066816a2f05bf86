"""What an agent program is given, and what is stored of its run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Limit = Literal["out_of_steps", "out_of_calls", "out_of_context", "out_of_time"]


@dataclass(frozen=True)
class Installed:
    """A file that is in the task's folder for the run only."""

    path: str
    content: bytes
    executable: bool = False


@dataclass(frozen=True)
class Assignment:
    folder: Path | None
    keep_in: Path
    files: tuple[Installed, ...] = ()
    """Each is appended to a file of its name, if the task has one."""
    skill: str = ""
    """For `{skill}`."""


@dataclass(frozen=True)
class Action:
    said: str = ""
    command: str | None = None
    result: str = ""


@dataclass(frozen=True)
class Run:
    limit: Limit | None = None
    """The one that ended it."""
    steps: int | None = None
    actions: tuple[Action, ...] = ()
    changes: str | None = None
    """The name of the archive of what it changed in its folder, if it changed anything."""
    kept: bool = True
    """Whether the archive is in the study. Otherwise it is a temporary file, until it is graded."""
