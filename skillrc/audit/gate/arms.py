"""The arms that one row of the gate judges, and the estimator for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

import polars as pl

from skillrc.audit.bounded import Bounded
from skillrc.audit.estimator import Contrast, Estimate, Estimator
from skillrc.audit.gate.limits import Usage
from skillrc.audit.gate.tries import Tries, Try
from skillrc.audit.levels import level_of
from skillrc.audit.panel import Panel, Part, split
from skillrc.audit.results import Analysis
from skillrc.audit.these_tasks import Arm, on_these_tasks
from skillrc.audit.warnings import INCOMPLETE, part_warnings
from skillrc.report.labels import where_label
from skillrc.sources.outcomes import TOP_UP


@dataclass(frozen=True)
class Arms:
    """One executor's arms at one level of each swept factor."""

    analysis: Analysis
    part: Part
    executor: str
    finder: Tries | None = None
    these_tasks: bool = False
    """Whether the bars are judged on these very tasks, and not on tasks like them."""

    @property
    def label(self) -> str:
        return self.executor + where_label(self.part.where)

    @cached_property
    def panel(self) -> Panel:
        return next(it for it in self.part.all_panels if it.executor == self.executor)

    @cached_property
    def named(self) -> set[str]:
        """The arms that have rows, with or without a score."""
        own = (it for it in self.part.all_panels if it.executor == self.executor)
        return {arm for panel in own for arm in panel.all_rows["content"].unique()}

    @cached_property
    def skill_rows(self) -> pl.DataFrame:
        return self.panel.all_rows.filter(pl.col("content") == "true")

    @cached_property
    def gaps(self) -> set[str]:
        """The kinds of warning by which this executor's own data are incomplete."""
        if self.analysis.results["complete"]:
            return set()
        alone = replace(self.part, all_panels=[self.panel])
        kinds = {notice.kind for notice in part_warnings(alone, None, [self.executor])}
        # Some gaps leave no row: a log's lost samples, and the tasks past a study's last look.
        if {it.kind for it in self.analysis.outcomes.notices} & {"missing_tasks", "unfinished"}:
            kinds.add("unknown_tasks")
        return kinds & {*INCOMPLETE, "unknown_tasks"}

    @cached_property
    def tries(self) -> list[Try]:
        if self.finder is None:
            return []
        return self.finder.of(self.executor, levels_of(self.part), these_tasks=self.these_tasks)

    @property
    def can_be_bounded(self) -> bool:
        return not self.gaps & {"missing_arm", "missing_pair", "unknown_tasks"}

    def as_of(self, top_up: int) -> "Arms":
        """As they stood after that top-up, or at first for 0."""
        outcomes, trust = self.analysis.outcomes, self.analysis.method.trust
        rows = outcomes.table.filter(pl.col(TOP_UP).fill_null(0) <= top_up)
        parts = split(replace(outcomes, table=rows), [self.executor], trust)
        return replace(self, part=next(it for it in parts if it.where == self.part.where))

    def usage(self, content: str) -> Usage:
        return Usage(self.analysis, self.part, self.panel, content)


def levels_of(part: Part) -> dict[str, str]:
    return dict(part.where.get("where", {}))


def all_levels(arms: Arms) -> dict[str, str]:
    return {factor: arms.skill_rows[factor][0] for factor in arms.analysis.outcomes.factor_columns}


def cell_levels(arms: Arms) -> dict[str, str]:
    return all_levels(arms) | {"executor": arms.executor, "content": "true"}


def factor_levels(analysis: Analysis) -> dict[str, list[str]]:
    outcomes = analysis.outcomes
    return {
        factor: outcomes.table[factor].unique(maintain_order=True).to_list()
        for factor in outcomes.factor_columns
    }


def level_named(typed: str, levels: Sequence[str]) -> str | None:
    """The level that the user means, if any. A skill's is a path, so ./old/ matches old."""
    if typed in levels:
        return typed
    return next((level for level in levels if PurePath(level) == PurePath(typed)), None)


def compared(
    arms: Arms,
    other: Arms,
    effect: str,
    contents: tuple[str, str],
    differences: Bounded,
    estimator: Estimator,
) -> Estimate | None:
    """The estimate for the question that is asked. `contents` are the two sides' arms."""
    contrast = Contrast({"effect": effect, "executor": arms.executor}, differences)
    if not arms.these_tasks:
        return next(iter(estimator.estimate(arms.part, [contrast])), None)
    first, second = (
        Arm(it.part, it.panel.holding(*contents), name)
        for it, name in zip((arms, other), contents, strict=True)
    )
    return on_these_tasks(contrast, first, second, estimator)


def row_estimator(arms: Arms, share: float = 1) -> Estimator:
    """The one that made the report's rows, which knows the level of each."""
    # Two versions tie on most tasks, and there a bootstrap is too narrow.
    method = arms.analysis.method.model_copy(update={"interval": "adjusted_t"})
    return replace(arms.analysis.estimator, plan=method, share=share, too_few={})


def strictest_estimator(arms: Arms, other: Arms, share: float = 1) -> Estimator:
    """For what is no row of a report."""
    levels = filter(None, (level_of(it.analysis.outcomes) for it in (arms, other)))
    return row_estimator(arms, share).at(min(levels, key=lambda it: it.alpha, default=None))
