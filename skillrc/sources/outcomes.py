"""The one table that every analysis starts from."""

from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl
from pydantic import Field

from skillrc.base.settings import Settings
from skillrc.base.text import one_line
from skillrc.store.duels import RIVALS
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Notice, Plan, Standing
from skillrc.store.records import likely_doubt

FORCED = "forced"
"""The arm in which the agent is made to load the true skill."""
CONTENTS = ("none", "placebo", "irrelevant", "true", FORCED)
OF_LOADING = ("loaded", "should_trigger")
MEASURES = ("steps", "tokens", "cost", "invalid_actions")
NOT_RUN = "not_run"
SET_ASIDE = "set_aside"
MISSING = "missing"
LOOK = "stopping_look"
FROM_LOOK = "from_look"
TOP_UP = "top_up"
UNKNOWN = "?"
"""Starts the name of a column that may yet turn out to be a factor."""
ORDERS = {it: (f"shown_before_{it}", f"shown_after_{it}") for it in RIVALS}
"""By the rival's arm, the columns with a row's points in each order of their duel."""
OF_DUELS = ("work_length", *(name for names in ORDERS.values() for name in names))

SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("executor", "content", "demo_pair", "task"), pl.String()),
        **dict.fromkeys(("family", "cluster"), pl.String()),
        **dict.fromkeys(("position", "repeat"), pl.Int64()),
        "end": pl.String(),
        "score": pl.Float64(),
        "doubt": pl.String(),
        **dict.fromkeys(OF_LOADING, pl.Boolean()),
        **dict.fromkeys(("steps", "calls", "calls_without_usage", "invalid_actions"), pl.Float64()),
        **dict.fromkeys(("empty_replies", "unanswered_turns", "truncated_replies"), pl.Float64()),
        **dict.fromkeys(("prompt_tokens", "cached_tokens", "output_tokens"), pl.Float64()),
        **dict.fromkeys(("tokens", "cost", "skill_tokens", "first_prompt_tokens"), pl.Float64()),
        "seconds": pl.Float64(),
        **dict.fromkeys(OF_DUELS, pl.Float64()),
        **dict.fromkeys(("model", "error", "episode", "reused_from"), pl.String()),
        **dict.fromkeys(("pool_method", "pool_hash"), pl.String()),
        "placebo_seed": pl.Float64(),
        **dict.fromkeys(("in_subset", "rejected", "simulated", "greedy"), pl.Boolean()),
        LOOK: pl.String(),
        **dict.fromkeys((FROM_LOOK, TOP_UP), pl.Float64()),
    }
)
"""Every source has these columns, empty where it does not know them, and then its factors."""

WAS_CUT = pl.col("score").is_null() & pl.col("rejected").ne_missing(True)
"""Episodes that a stop or an outage kept from finishing."""


class SharedPlan(Plan):
    """A plan for sharing, with hashes and counts in place of the skill's text."""

    block_hashes: tuple[str, ...]
    identity_hashes: dict[str, str]
    footprint: tuple[dict[str, Any], ...]


@dataclass
class Outcomes:
    """A row for each episode, where the rows came from, and notices about them."""

    table: pl.DataFrame
    sources: list[dict[str, str]]
    notices: list[Notice] = field(default_factory=list)
    studies: list[tuple[StudyFolder | None, Plan]] = field(default_factory=list)
    standing: Standing | None = None
    """Set only if the one source is a study that may stop early."""

    @property
    def factor_columns(self) -> list[str]:
        return [it for it in self.table.columns if it not in SCHEMA and not it.startswith(UNKNOWN)]

    @property
    def factors(self) -> list[str]:
        """The factors that vary, besides executor, content and demonstration pair."""
        return [name for name in self.factor_columns if self.table[name].n_unique() > 1]


class Reading(Settings):
    """What the user has said about how to read their files."""

    columns: dict[str, str] = Field(default_factory=dict)
    levels: dict[Literal["none", "placebo", "irrelevant", "true", "forced"], str] = Field(
        default_factory=dict
    )
    factors: tuple[str, ...] = ()
    score_range: tuple[float, float] | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    metric: str | None = None


def conform(table: pl.DataFrame) -> pl.DataFrame:
    """The table with the schema's columns in order and of the right types, and its factors."""
    if "doubt" not in table.columns:
        table = table.with_columns(doubt=_likely_doubts(table))
    unscored = pl.col("score").is_null()
    table = table.with_columns(doubt=pl.when(unscored).then(pl.lit(MISSING)).otherwise("doubt"))
    ours = [
        (pl.col(name) if name in table.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in SCHEMA.items()
    ]
    rest = [name for name in table.columns if name not in SCHEMA]
    return table.select(*ours[:2], *rest, *ours[2:])


def _likely_doubts(table: pl.DataFrame) -> pl.Series:
    if not {"end", "truncated_replies", "empty_replies"} & {*table.columns}:
        return pl.Series([None] * len(table), dtype=pl.String)
    return pl.Series(map(likely_doubt, table.iter_rows(named=True)), dtype=pl.String)


def examples(values: pl.Series, most: int = 3) -> str:
    distinct = values.unique(maintain_order=True)
    shown = ", ".join(one_line(str(value), 200) for value in distinct.head(most))
    return shown + (", ..." if len(distinct) > most else "")
