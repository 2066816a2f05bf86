"""Whether a version is no worse than the previous one on the very tasks that both played."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from skillrc.audit.bounded import Bounded
from skillrc.audit.estimator import Contrast, Estimate, Estimator
from skillrc.audit.gate.arms import Arms, compared, strictest_estimator
from skillrc.audit.gate.request import PREVIOUS
from skillrc.audit.levels import top_ups_of
from skillrc.audit.panel import Part
from skillrc.report.labels import Row
from skillrc.stats.power import Spread, tasks_for
from skillrc.stats.sample import Floats, Mask
from skillrc.stats.sequential import TopUp


def regression(new: Arms, old: Arms, difference: Bounded, share: float) -> Row:
    """The bar's row, given each task's difference. Empty if there is none."""
    # Looks, top-ups and failed tries make it harder to pass, and no harder to be shown worse.
    at_95 = strictest_estimator(new, old).at(None)
    if not (test := compared(new, old, PREVIOUS, ("true", "true"), difference, at_95)):
        return {}
    estimator = strictest_estimator(new, old, share)
    used = ~(np.isnan(difference.least) & np.isnan(difference.seen))
    pairs = _paired_runs(new, old, difference, used)
    if not (found := _over_runs(pairs, new.part, used, estimator)):
        return {}
    least, most = test.bounds or (test.estimate,) * 2
    row: Row = {"estimate": test.estimate, "low": found.low, "high": found.high}
    row |= {"tasks": test.tasks}
    row["fell"] = new.part.tasks.filter(difference.seen.round(12) < 0).to_list()
    row |= {"bounds": [least, most]} if test.bounds else {}
    if "hurts" in (test.verdict, found.verdict):
        return row | {"verdict": "worse"}
    if found.no_worse and test.high >= 0:
        return row | {"verdict": "no_worse"}
    row["verdict"] = "undecided"
    # No number of repeats gets past episodes in doubt that could hide such a loss.
    if test.bounds and (least <= -estimator.plan.margin or found.low > -estimator.plan.margin):
        return row | {"withheld": estimator.advice.withheld(difference.counts, least, most)}
    # A study that stopped early has repeats of its own left to play.
    warnings = (it for arms in (new, old) for it in arms.analysis.results["warnings"])
    if any(it["kind"] == "stopped" for it in warnings):
        return row
    return row | {"to_settle": _to_settle(new, old, pairs, found, estimator)}


def _paired_runs(new: Arms, old: Arms, difference: Bounded, used: Mask) -> Bounded:
    """New less old for each pair of runs: the first of every task that is used, then the second.

    Where a task has more runs than another, or than the other version, they are averaged in
    groups, so that all tasks weigh the same.
    """
    ours, theirs = (_runs(it, new.part.tasks.filter(used)) for it in (new, old))
    groups = max(min(int((~np.isnan(it[1])).sum(axis=0).min()) for it in (ours, theirs)), 1)
    pairs = _grouped(ours, groups) - _grouped(theirs, groups)
    # A task that lacks an episode of another arm is in the bounds only, as in every estimate.
    seen = np.where(np.tile(np.isnan(difference.seen[used]), groups), np.nan, pairs.seen)
    doubts = [(who, np.tile(it[used], groups)) for who, it in difference.doubts]
    return replace(pairs, seen=seen, doubts=doubts)


def _runs(arms: Arms, tasks: pl.Series) -> Floats:
    """The skill's scores, and the same with those in doubt at 0 and at 1. Each is (runs, tasks)."""
    panel, arm = arms.panel, arms.panel.arm("true")
    scores = panel.scores[arm]
    in_doubt = np.any([np.zeros(scores.shape, bool), *(it[arm] for it in panel.doubts.values())], 0)
    places = {task: n for n, task in enumerate(arms.part.tasks)}
    cases = np.array([scores, *(np.where(in_doubt, fill, scores) for fill in (0, 1))])
    return cases[:, :, [places[task] for task in tasks]]


def _grouped(runs: Floats, groups: int) -> Bounded:
    counts = ~np.isnan(runs[1])
    group = (counts.cumsum(axis=0) - 1) * groups // np.maximum(counts.sum(axis=0), 1)
    members = counts & (group == np.arange(groups)[:, None, None])
    with np.errstate(invalid="ignore"):
        means = np.where(members, runs[:, None], 0).sum(axis=2) / members.sum(axis=1)
    return Bounded(*means.reshape(3, -1))


def _over_runs(pairs: Bounded, part: Part, used: Mask, estimator: Estimator) -> Estimate | None:
    """The usual interval, with a pair of runs in the place of a task.

    The tasks are given, so only the runs are draws. A run that repeats another counts too: it is
    no evidence of a gain, but it is evidence that a loss does not come now and then.
    """
    size = len(pairs.seen)
    families = np.resize(part.families[used], size)
    runs = replace(part, families=families, clusters=np.arange(size), placebo_seeds=None)
    contrast = Contrast({"effect": PREVIOUS, "executor": ""}, pairs)
    plan = estimator.plan.model_copy(update={"resample": "task"})
    return next(iter(replace(estimator, plan=plan).estimate(runs, [contrast])), None)


def _repeats(arms: Arms) -> int:
    runs = arms.skill_rows.drop_nulls("score").group_by("task", "demo_pair").len()
    return int(runs["len"].to_numpy().min())


def _to_settle(new: Arms, old: Arms, pairs: Bounded, found: Estimate, estimator: Estimator) -> Row:
    """The repeats that would likely show the version to be no worse, if it is."""
    values = pairs.seen[~np.isnan(pairs.seen)]
    repeats = min(_repeats(new), _repeats(old))
    spread = Spread(float(values.std()), binary=bool(np.isin(values, (-1, 0, 1)).all()))
    effect, margin = max(found.estimate, 0), estimator.plan.margin
    if new.analysis.outcomes.studies:
        # More repeats are a top-up, which has a level of its own.
        top_ups = max(top_ups_of(it.analysis.outcomes.table) for it in (new, old))
        estimator = estimator.at(TopUp(top_ups + 1))
    needed = tasks_for("no_worse", spread, effect, margin, alpha=estimator.alpha)
    return {"repeats": needed and max(math.ceil(needed * repeats / len(values)), repeats + 1)}
