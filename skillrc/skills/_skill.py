from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skillrc.skills._block import SEPARATOR


class Origin(NamedTuple):
    file: Path
    line: int
    """Where the item starts, counted from 1."""


@dataclass(frozen=True)
class Skill:
    items: tuple[str, ...]
    origins: tuple[Origin, ...]
    gaps: tuple[str, ...] = ()
    """Only for a document: the whitespace after each item, up to the last line break."""
    provenance: Mapping[str, object] = field(default_factory=dict)
    """Only for a distilled pool: its `method`, its `pool` number, and its `tasks` and cost."""
    notes: tuple[str, ...] = ()
    """What the user should know about how it was read."""
    heads: Mapping[Path, str] = field(default_factory=dict)
    """Only for a document: what stands before the first item of each file, as its front matter."""

    @property
    def is_document(self) -> bool:
        return bool(self.gaps)

    @property
    def as_written(self) -> tuple[str, ...]:
        """Items that `join` puts together as the author did."""
        pairs = zip(self.items, self.gaps or [SEPARATOR] * len(self.items), strict=True)
        return tuple(item if gap == SEPARATOR else item + gap for item, gap in pairs)
