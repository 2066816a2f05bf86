"""What an agent program is given, and what is stored of its run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Assignment:
    folder: Path | None
    keep_in: Path


@dataclass(frozen=True)
class Run:
    timed_out: bool = False
