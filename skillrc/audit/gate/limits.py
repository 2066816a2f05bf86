"""The gate's limits on the tokens, cost and time of an episode."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from skillrc.audit.bounded import Bounded
from skillrc.audit.estimator import Contrast, Estimator
from skillrc.audit.panel import Panel, Part
from skillrc.audit.results import Analysis
from skillrc.base.errors import InputError
from skillrc.report.labels import Row
from skillrc.stats.sample import Floats, Mask
from skillrc.store.folder import StudyFolder
from skillrc.store.records import attempt_of

SECONDS = "seconds"
OF_A_LIMIT = ("estimate", "low", "high", "mean", "baseline_mean", "tasks", "verdict")
_TYPED = re.compile(r"(\d+\.?\d*|\.\d+)(x|x-previous)?")
_BASELINES = {None: None, "x": "none", "x-previous": "previous"}
_TOGETHER = timedelta(hours=1)
_FEWEST_TASKS = 5
_MOST_EXCUSED = 1.25
"""A mean beyond this multiple of its limit is over, since one runaway widens any interval."""
_TO_KNOW = {
    "tokens": "The executor must report its usage, also for a run that times out.",
    "cost": "The executor must report its usage and have a price, or report its cost, also for a "
    "run that times out.",
    SECONDS: "Play them in a new study, without reuse, or give a table a column seconds.",
}


class Limit(NamedTuple):
    """The most that the skill's mean episode may take: an amount, or a multiple of a baseline's."""

    measure: str
    limit: float
    baseline: str | None

    @classmethod
    def parse(cls, measure: str, typed: str) -> Self:
        found = _TYPED.fullmatch(typed.strip())
        if not (found and 0 < float(found[1]) < math.inf):
            raise InputError(
                f"--max-{measure} {typed or repr(typed)} is not valid. Give an amount for each "
                "episode such as 2.5, a multiple of no skill's such as 2x, or one of the previous "
                "version's such as 1.2x-previous."
            )
        return cls(measure, float(found[1]), _BASELINES[found[2]])


@dataclass(frozen=True)
class Usage:
    """One arm's episodes."""

    analysis: Analysis
    part: Part
    panel: Panel
    content: str

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self.panel.rows.filter(pl.col("content") == self.content)

    def unknown(self, measure: str) -> int:
        """How many episodes have no figure, or one that leaves out some of what they took."""
        lacks = pl.col(measure).is_null() | (pl.col("calls") == 0)
        if measure != SECONDS:
            # No reply is without tokens, and most programs tell their usage only as they end.
            lacks |= (pl.col("tokens") == 0) | (pl.col("end") == "out_of_time")
        return self.rows.filter(lacks).height

    @cached_property
    def sittings(self) -> pl.DataFrame:
        """The rows, with the study that played each (null if unknown) and when it ended."""
        outcomes, ended = self.analysis.outcomes, pl.lit(None, pl.String)
        study = pl.coalesce("reused_from", pl.lit(str(outcomes.sources)))
        if outcomes.studies[1:]:
            # The keys of joined studies start with the number of the one that played them.
            study = pl.col("episode").str.extract(r"^(\d+)/")
        elif outcomes.studies and (folder := outcomes.studies[0][0]):
            times = {key: it.ended for key, it in folder.episodes().items()}
            ended = pl.col("episode").replace_strict(times, default=None, return_dtype=pl.String)
            study = pl.lit(_players(folder, self.rows))
        return self.rows.with_columns(
            study=study, ended=ended.str.to_datetime("%+", time_zone="UTC")
        )


def _players(folder: StudyFolder, rows: pl.DataFrame) -> pl.Series:
    """The study that played each row. Null for one that was only graded there, on another day."""

    @cache
    def taken_over_by(name: str | None) -> set[str]:
        study = StudyFolder(folder.path.resolve().parent / name) if name else folder
        return {attempt_of(call.episode) for call in study.replies() if call.reused}

    own = folder.require_plan().study
    names = (
        None if attempt_of(key) in taken_over_by(name) else name or own
        for key, name in rows["episode", "reused_from"].iter_rows()
    )
    return pl.Series(names, dtype=pl.String)


def measured(limit: Limit, skill: Usage, baseline: Usage | None, estimator: Estimator) -> Row:
    """The skill's mean, or its ratio to the baseline's, and where its interval lies."""
    measure, arms = limit.measure, [skill, *filter(None, [baseline])]
    if lacking := sum(it.unknown(measure) for it in arms):
        return _unknown(
            "no_usage", f"{lacking:,} episode(s) have no known {measure}. {_TO_KNOW[measure]}"
        )
    means = np.array([_task_means(it.rows, measure, skill.part) for it in arms])
    used = ~np.isnan(means).any(axis=0)
    if baseline and measure == SECONDS:
        needed = min(_FEWEST_TASKS, used.sum())
        used &= _played_together(arms, skill.part)
        if used.sum() < needed:
            how = "content=none,true" if limit.baseline == "none" else "skill=OLD,NEW"
            return _unknown(
                "played_apart",
                f"Only {used.sum()} task(s) were played at the same time as their baseline, and a "
                f"server's speed changes by the hour. Play both in a new study, with {how}.",
            )
    means[:, ~used] = np.nan
    overall = [estimator.mean(skill.part, it) for it in means]
    if baseline and not overall[1]:
        return _unknown("no_usage", f"The baseline has no {measure}. Give an amount as the limit.")
    # The delta method for a logarithm. On that scale, a few runaway episodes do not hide behind
    # their own variance, as they would in the mean's t interval.
    shares = [it / (mean or 1) for it, mean in zip(means, overall, strict=True)]
    residuals = shares[0] - (shares[1] if baseline else bool(overall[0]))
    names = {"effect": measure, "executor": skill.panel.executor}
    found = estimator.estimate(skill.part, [Contrast(names, Bounded.sure(residuals), np.inf)])
    if not found:
        return _unknown("few_tasks", f"There are too few tasks for an interval of {measure}.")
    estimate = overall[0] / (overall[1] if baseline else 1)
    estimate, low, high = (
        float(f"{estimate * math.exp(it):.9g}") for it in (0, found[0].low, found[0].high)
    )
    is_over = low > limit.limit or estimate > _MOST_EXCUSED * limit.limit
    return {
        "estimate": estimate,
        "low": low,
        "high": high,
        "mean": overall[0],
        "baseline_mean": overall[1] if baseline else None,
        "tasks": found[0].tasks,
        "verdict": "over" if is_over else "within" if high <= limit.limit else "near",
    }


def _unknown(cause: str, message: str) -> Row:
    return {"verdict": "unknown", "withheld": {"cause": cause, "message": message}}


def _task_means(rows: pl.DataFrame, measure: str, part: Part) -> Floats:
    means = dict(rows.group_by("task").agg(pl.col(measure).mean()).iter_rows())
    return np.array([means.get(task, np.nan) for task in part.tasks])


def _played_together(arms: Sequence[Usage], part: Part) -> Mask:
    """For each task, whether one study played all these episodes of it within an hour."""
    rows = pl.concat(it.sittings.select("task", "study", "ended") for it in arms)
    span = (pl.col("ended").max() - pl.col("ended").min()).fill_null(timedelta())
    one_study = (pl.col("study").n_unique() == 1) & pl.col("study").is_not_null().all()
    tasks = rows.group_by("task").agg(together=one_study & (span <= _TOGETHER)).filter("together")
    return part.tasks.is_in(tasks["task"].implode()).to_numpy()
