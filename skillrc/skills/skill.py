"""A skill as items, and the block of them that is sent."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.front_matter import declared_name
from skillrc.base.paths import real_path
from skillrc.skills.tokenizers import CountTokens

Block = tuple[str, ...]

SEPARATOR = "\n\n"
HEADING = "## Retrieved experience" + SEPARATOR
POOL_BUDGET = 2048
"""The tokens of a ranked pool that are sent by default."""
WHOLE = 1_000_000
"""The budget of a skill that is sent whole."""

_DESCRIPTION = re.compile(r"^[\"']?description[\"']?[ \t]*:", re.MULTILINE)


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
    """What the user should know about how the skill was read."""
    heads: Mapping[Path, str] = field(default_factory=dict)
    """Only for a document: what stands before the first item of each file, as its front matter."""
    members: Mapping[str, "Skill"] = field(default_factory=dict)
    """Only for a plugin or a library: its skills by name. Their items follow each other."""
    library: Path | None = None
    """The folder that holds the members."""

    @property
    def name(self) -> str:
        """Only for a document: the name of its folder once it is installed.

        A folder keeps its name where paths may depend on it. Elsewhere it may be just `v2`.
        """
        main = next(iter(self.heads)).absolute()
        folder = main.parent.name
        is_placed = main.parent.parent.name == "skills" or f"skills/{folder}/" in join(self.items)
        is_usable = main.name.lower() == "skill.md" and re.fullmatch(r"\w[\w.-]{0,63}", folder)
        return folder if is_placed and is_usable else self.declared_name

    @property
    def declared_name(self) -> str:
        """The name in its front matter or else its folder's, made safe for a path."""
        main, head = next(iter(self.heads.items()))
        name = declared_name(head) or real_path(main.parent).name
        return re.sub(r"[^\w-]+", "-", name).strip("-")[:64] or "skill"

    @property
    def has_description(self) -> bool:
        """Whether it has a description, by which agents choose from a skills folder."""
        if self.members:
            return any(it.has_description for it in self.members.values())
        main = next(iter(self.heads), None)
        return bool(main and main.suffix != ".mdc" and _DESCRIPTION.search(self.heads[main]))

    @property
    def is_document(self) -> bool:
        return bool(self.gaps)

    @property
    def is_only_shuffled(self) -> bool:
        """Distilled procedures and trajectories keep the paper's placebo, commands and all."""
        return self.provenance.get("representation") in ("procedures", "trajectories")

    @property
    def as_written(self) -> tuple[str, ...]:
        """The items with their own spacing, so that `join` gives the author's text."""
        pairs = zip(self.items, self.gaps or [SEPARATOR] * len(self.items), strict=True)
        return tuple(item if gap == SEPARATOR else item + gap for item, gap in pairs)


def join(items: Sequence[str]) -> str:
    """Joins items with blank lines, except after an item that brings its own line break."""
    return "".join(it if it.endswith("\n") else it + SEPARATOR for it in items).rstrip()


def render_block(items: Sequence[str]) -> str:
    return HEADING + join(items)


def block_tokens(items: Sequence[str], count: CountTokens) -> int:
    """The tokens that the items add to the prompt, counted in place, as tokens merge at edges."""
    if not items:
        return 0
    # A word stands in for the first item, so that the heading splits as it does when sent.
    return count(render_block(items)) - count(HEADING + "A") + 1


def pack(ranked: Sequence[str], budget: int, counts: Sequence[CountTokens]) -> tuple[str, ...]:
    """The longest run of whole items from the top that fits under every tokenizer."""

    def tokens(length: int) -> int:
        return max(block_tokens(ranked[:length], count) for count in counts)

    # Doubling first spares a large pool from being tokenized whole for every task.
    reach = 64
    while reach < len(ranked) and tokens(reach) <= budget:
        reach *= 2
    if reach >= len(ranked) and tokens(len(ranked)) <= budget:
        return tuple(ranked)
    fitting = bisect_right(range(1, min(reach, len(ranked)) + 1), budget, key=tokens)
    if not fitting:
        raise InputError(
            f'The item "{ranked[0][:40]}..." takes {tokens(1)} tokens, over budget={budget}. '
            "Items are never cut, so raise the budget or split the item."
        )
    return tuple(ranked[:fitting])
