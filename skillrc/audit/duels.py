"""Analyses preferences: each effect comes from the duels of its own two arms, and no other way."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from skillrc.audit.bounded import Bounded, Doubted
from skillrc.audit.panel import SUCCESS, Panel, Part, tidy
from skillrc.audit.schema import CONTRASTS
from skillrc.base.errors import InputError
from skillrc.report.labels import Row
from skillrc.sources.outcomes import ORDERS
from skillrc.stats.sample import Floats, Mask
from skillrc.store.plan import Notice

NOT_COMPARED = (
    "Under env.grader=preference, skills are not compared with each other: they met in no duel, "
    "and two that both beat no skill would look alike. To compare them, give the tasks answers or "
    "expectations."
)
_RUN = ("task", "demo_pair", "repeat")


class Preferences(Panel):
    """An executor's episodes, whose scores mean something only in the `inner` duels."""

    has_scores = False
    is_graded = False

    @classmethod
    def of(
        cls,
        executor: str,
        rows: pl.DataFrame,
        tasks: pl.Series,
        should_trigger: Mask,
        trust: Collection[str],
    ) -> Panel:
        whole, duels = super().of(executor, rows, tasks, should_trigger, trust), []
        for effect, (arm, rival) in CONTRASTS.items():
            source = whole.holding(arm, rival)
            if rival in ORDERS and {arm, rival} <= {*source.arms}:
                paired = _paired(source.rows, arm, rival, trust)
                if paired["score"].count():
                    duels.append(duel := _Duels(executor, paired, tasks, trust))
                    duel.effects, duel._should_trigger = [effect], source._should_trigger
        for panel in (whole, *whole.inner):
            panel.effects = ()
        whole.inner = [*whole.inner, *duels]
        return whole

    def task_means(self, column: str = "score", pair: str | None = None) -> Floats:
        means = super().task_means(column, pair)
        return means * np.nan if column in ("score", SUCCESS) else means

    def bounded_arm(self, name: str) -> Bounded:
        raise InputError(NOT_COMPARED)


def _paired(rows: pl.DataFrame, arm: str, rival: str, trust: Collection[str]) -> pl.DataFrame:
    """Both arms' rows, scored by their duel. A doubt about either episode is the duel's."""
    # Or a cause that is trusted could hide the rival's.
    rows = rows.with_columns(doubt=pl.when(~pl.col("doubt").is_in([*trust])).then("doubt"))
    own, other = (rows.filter(content=it) for it in (arm, rival))
    first, second = map(pl.col, ORDERS[rival])
    theirs = other.select(*_RUN, their_doubt="doubt", their_length="work_length")
    duels = own.join(theirs, on=_RUN, how="left").select(
        *_RUN,
        points=pl.when(pl.col("score").is_not_null()).then((first + second) / 2),
        indecision=(first - second).abs(),
        is_longer=(pl.col("work_length") - pl.col("their_length")).sign(),
        doubted_by=pl.when(pl.col("doubt").is_null()).then(pl.lit(rival)).otherwise(pl.lit(arm)),
        any_doubt=pl.coalesce("doubt", "their_doubt"),
    )
    both = pl.concat([own, other]).join(duels, on=_RUN, how="left", maintain_order="left")
    points = pl.when(content=arm).then("points").otherwise(1 - pl.col("points"))
    return both.with_columns(
        score=points, doubt="any_doubt", rejected=pl.col("rejected").any().over(_RUN)
    )


class _Duels(Panel):
    """Two arms, scored s and 1 - s."""

    is_duel = True

    def bounded(self, column: str = "score", pair: str | None = None) -> dict[str, Bounded]:
        if column != "score":
            return {} if column == SUCCESS else super().bounded(column, pair)
        indecision = self.task_means("indecision", pair)[0]
        return {
            effect: replace(it, indecision=indecision, doubts=[*map(self._once, it.doubts)])
            for effect, it in super().bounded(column, pair).items()
        }

    def _once(self, doubt: tuple[Doubted, Floats]) -> tuple[Doubted, Floats]:
        """Counts only the episodes that put their duels in doubt, and not their rivals too."""
        who, counts = doubt
        own = self._is_the_cause & self.doubts[who.cause]
        return who, np.minimum(counts, own[self.arm(who.arm)].sum(axis=0))

    @cached_property
    def _is_the_cause(self) -> Mask:
        causes = np.ones(self._shape, dtype=bool)
        causes[self._index] = (self.rows["doubted_by"] == self.rows["content"]).fill_null(True)
        return causes


def preference_results(parts: Sequence[Part]) -> Row:
    """The `preferences` of the results, if there are any: how the duels of each effect went."""
    if all(panel.has_scores for part in parts for panel in part.all_panels):
        return {}
    return {"preferences": [row | part.where for part in parts for row in _tallies(part)]}


def _tallies(part: Part) -> Iterator[Row]:
    for whole in part.panels:
        for effect, differences in whole.differences().items():
            arm, rival = CONTRASTS[effect]
            if not (panel := whole.holding(arm, rival)).is_duel:
                continue
            used = part.tasks.filter(~np.isnan(differences)).implode()
            duels = panel.rows.filter(pl.col("task").is_in(used), content=arm).drop_nulls("score")
            lead = (duels["score"] - 0.5).sign()
            by_length = (lead * duels["is_longer"]).replace(0, None).drop_nulls()
            yield {
                "effect": effect,
                "executor": whole.executor,
                "duels": len(duels),
                "won": int((lead > 0).sum()),
                "lost": int((lead < 0).sum()),
                "tied": int((lead == 0).sum()),
                "orders_disagree": _share(duels["indecision"] > 0),
                "longer_won": _share(by_length > 0),
            }


def _share(marks: pl.Series) -> float | None:
    return tidy(marks.to_numpy().mean()) if len(marks) else None


def preference_warnings(parts: Sequence[Part]) -> Iterator[Notice]:
    if len(parts) > 1 and preference_results(parts):
        yield Notice(kind="not_compared", message=NOT_COMPARED)
