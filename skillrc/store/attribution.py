"""What is stored about an attribution. `docs/reference.md` describes each field."""

from typing import Literal

from pydantic import Field

from skillrc.base.settings import Settings
from skillrc.store.records import Frozen, Record

MIXED = "mixed"
"""The content of its cells: each item is true or its placebo."""
DRAW = "draw"
"""The factor that numbers them. Draws 2n and 2n + 1 are a pair, with complementary halves true."""
FULL, PRUNED = "full", "pruned"
"""The two skills of its test."""


class AttributeSettings(Settings):
    """`docs/attribute.md` explains each key."""

    episodes: int = Field(2200, strict=True, ge=20, le=50_000)
    by: Literal["item", "section"] = "item"
    fdr: float = Field(0.1, gt=0, lt=0.5)
    keep: Literal["promising", "helpful"] = "promising"


class Passage(Frozen):
    """An item or a section, which is true or placebo as a whole."""

    items: tuple[int, ...]
    """Their places in the skill."""
    file: str
    line: int
    tokens: int
    tested: bool
    """False if it has no placebo, as a single word has none."""


class AttributionPlan(Frozen):
    settings: AttributeSettings
    passages: tuple[Passage, ...]
    halves: tuple[tuple[str, ...], ...]
    """For each task and pair, a digit a tested passage: 1 where the first episode has it true."""


class Pruning(Record):
    """The pruned skill that was last written."""

    kept: tuple[int, ...]
    """Places in the plan's `passages`."""
    path: str
    """Within the study's folder."""
    items_hash: str
    """To tell whether a test was of this very skill."""
    regrades: int = 0
    """How often the study had been graded anew. Its test was graded in that way too."""
