"""Intervals for a paired effect: the adjusted t, the paper's bootstrap, and over replicates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtri, stdtr, stdtrit

from skillrc.stats.sample import ALPHA, Codes, Floats, Intervals, Sample, sum_by

CLUSTERS_TO_HALVE_DOUBT = 15

# The tail must be under 4%, so that mixes of gains and losses stay under 5% too.
_TAIL_WEIGHT = 1.25
_DRAWS_AT_ONCE = 1_000_000


def adjusted_t(
    differences: Floats,
    sample: Sample,
    margin: float,
    pseudo: Floats | float = 1.0,
    *,
    alpha: float = ALPHA,
) -> Intervals:
    """A paired t interval with two pseudo-tasks, after Bonett and Price's for proportions.

    `differences` has shape (tasks, contrasts). The pseudo-tasks differ by +-`pseudo`. They stand
    for the discordant tasks that a small sample may have missed, and fade as it grows. With plain
    sampling this is the textbook interval on the tasks and those two.
    """
    estimate = sample.weights @ differences
    variance, freedom = _variance(differences, sample)
    size = _size(differences, sample)
    centre = estimate * size / (size + 2)
    squares = variance * size * (size - 1) + size * estimate**2 + 2 * np.square(pseudo)
    se = np.sqrt(np.maximum(squares - (size + 2) * centre**2, 0) / ((size + 1) * (size + 2)))
    half_width = stdtrit(freedom + 2, 1 - alpha / 2) * se

    def two_sided(distance: Floats) -> Floats:
        statistic = np.divide(distance, se, out=np.zeros_like(se), where=se > 0)
        return np.asarray(np.minimum(2 * stdtr(freedom + 2, -statistic), 1))

    return Intervals(
        estimate=estimate,
        low=np.minimum(centre - half_width, estimate),
        high=np.maximum(centre + half_width, estimate),
        se=se,
        p_zero=two_sided(np.abs(centre)),
        p_loss=np.maximum(two_sided(margin + centre), p_of_rare_changes(-estimate, size, margin)),
        p_gain=np.maximum(two_sided(margin - centre), p_of_rare_changes(estimate, size, margin)),
    )


def p_of_rare_changes(estimate: Floats, tasks: Floats, margin: float) -> Floats:
    """The p-value against a gain of the margin that comes from rare tasks which change whole.

    A sample that holds few of those has a small variance too, so the t test alone errs up to 6.2%
    of the time. This is the binomial's tail. A sample with a loss is not of that kind.
    """
    changed = np.clip(estimate, 0, 1) * tasks
    tail = betainc(tasks - changed + 1e-12, changed + 1, 1 - margin)
    return np.where(estimate < -1e-12, 0, _TAIL_WEIGHT * tail)


def bootstrap(
    differences: Floats,
    sample: Sample,
    margin: float,
    resamples: int,
    rng: np.random.Generator,
    *,
    alpha: float = ALPHA,
) -> Intervals:
    """The SkillRC paper's percentile bootstrap. Rows of (tasks, contrasts) are drawn whole."""
    batch = max(1, _DRAWS_AT_ONCE // len(differences))
    means = np.concatenate(
        [
            _resampled_weights(sample, min(batch, resamples - done), rng) @ differences
            for done in range(0, resamples, batch)
        ]
    ).round(12)
    low, high = np.quantile(means, [alpha / 2, 1 - alpha / 2], axis=0)

    def two_sided(beyond: Floats) -> Floats:
        return np.minimum(2 * (beyond + 1) / (resamples + 1), 1)

    return Intervals(
        estimate=sample.weights @ differences,
        low=low,
        high=high,
        se=means.std(axis=0, ddof=1),
        p_zero=two_sided(np.minimum((means <= 0).sum(0), (means >= 0).sum(0))),
        p_loss=two_sided((means < -margin).sum(0)),
        p_gain=two_sided((means > margin).sum(0)),
    )


def allowing_for_seeds(
    found: Intervals,
    differences: Floats,
    weights: Floats,
    seeds: Codes,
    margin: float,
    *,
    alpha: float = ALPHA,
) -> Intervals:
    """Widens the intervals to those that treat the tasks of a placebo seed as a cluster."""
    groups = np.unique(seeds, return_inverse=True)[1]
    count = groups.max() + 1
    # A seed for each task is in the tasks' own spread already, and one for all cannot be judged.
    if count in (1, len(groups)):
        return found
    shares = np.bincount(groups, weights)
    totals = sum_by(groups, (differences - found.estimate) * weights[:, None])
    se = np.sqrt((totals**2 / (1 - shares)[:, None]).sum(axis=0))
    half_width = stdtrit(count - 1, 1 - alpha / 2) * se

    def two_sided(distance: Floats) -> Floats:
        statistic = np.divide(distance, se, out=np.full_like(se, np.inf), where=se > 0)
        return np.asarray(np.minimum(2 * stdtr(count - 1, -statistic), 1))

    return replace(
        found,
        low=np.minimum(found.low, found.estimate - half_width),
        high=np.maximum(found.high, found.estimate + half_width),
        se=np.maximum(found.se, se),
        p_zero=np.maximum(found.p_zero, two_sided(np.abs(found.estimate))),
        p_loss=np.maximum(found.p_loss, two_sided(margin + found.estimate)),
        p_gain=np.maximum(found.p_gain, two_sided(margin - found.estimate)),
    )


class OverPools(NamedTuple):
    low: float
    high: float
    spread: float
    """The standard deviation of the pools' estimates."""
    beyond_noise: float
    """That spread, less what task-level noise alone would give."""


def over_pools(
    differences: Floats, weights: Floats, low: float, high: float, alpha: float = ALPHA
) -> OverPools:
    """Widens an interval for the variation among pools. `differences` is (tasks, pools).

    `low` and `high` treat these pools as all there are. Tasks and pools are crossed random effects.
    Their half-widths add in squares (Zou and Donner's method of variance estimates recovery), less
    the noise that stands in both.
    """
    tasks, pools = differences.shape
    means = weights @ differences
    residuals = differences - differences.mean(axis=1, keepdims=True)
    residuals -= residuals.mean(axis=0)
    noise = (weights**2).sum() * (residuals**2).sum() / max((tasks - 1) * (pools - 1), 1)
    variance = means.var(ddof=1)
    t, z = stdtrit(pools - 1, 1 - alpha / 2), ndtri(1 - alpha / 2)
    added = max(0, t**2 * variance - z**2 * noise) / pools
    estimate = means.mean()
    return OverPools(
        low=float(estimate - np.sqrt((estimate - low) ** 2 + added)),
        high=float(estimate + np.sqrt((high - estimate) ** 2 + added)),
        spread=float(np.sqrt(variance)),
        beyond_noise=float(np.sqrt(max(0, variance - noise))),
    )


def _size(differences: Floats, sample: Sample) -> Floats:
    """The sample's weight in pseudo-tasks, for each contrast.

    Until several clusters have shown a difference, nothing says that their tasks do not all move
    together. So a pseudo-task starts as heavy as a cluster, and shrinks towards one task.
    """
    task = (sample.weights**2).sum()
    if not sample.clustered:
        return np.full(differences.shape[1], 1 / task)
    cluster = (np.bincount(sample.units, sample.weights) ** 2).sum()
    differing = np.count_nonzero(sum_by(sample.units, np.abs(differences)) > 1e-12, axis=0)
    doubt = 1 / (1 + (differing / CLUSTERS_TO_HALVE_DOUBT) ** 2)
    return np.asarray(1 / (task + (cluster - task) * doubt))


def _variance(differences: Floats, sample: Sample) -> tuple[Floats, float]:
    """The weighted mean's variance, with Bell and McCaffrey's correction, and its freedom."""
    if len(differences) == 1:
        return np.zeros(differences.shape[1]), 0
    means = sum_by(sample.strata, differences) / sample.stratum_sizes[:, None]
    scale = sample.weights / np.sqrt(1 - sample.leverage)
    totals = sum_by(sample.units, (differences - means[sample.strata]) * scale[:, None])
    shares = np.bincount(sample.units, sample.weights**2)
    freedom = shares.sum() ** 2 / (shares**2).sum() - len(sample.stratum_sizes)
    return (totals**2).sum(axis=0), max(float(freedom), 0)


def _resampled_weights(sample: Sample, resamples: int, rng: np.random.Generator) -> Floats:
    """Task weights of shape (resamples, tasks). Each row adds up to 1."""
    members = [np.flatnonzero(sample.strata == s) for s in range(len(sample.stratum_sizes))]
    if sample.clustered:
        weights = _times_drawn(int(sample.units.max()) + 1, resamples, rng)[:, sample.units]
    else:
        weights = np.empty((resamples, len(sample.units)))
        for tasks in members:
            weights[:, tasks] = _times_drawn(len(tasks), resamples, rng)
    if sample.equal_strata:
        for tasks in members:
            weights[:, tasks] /= np.maximum(weights[:, tasks].sum(1, keepdims=True), 1)
    weights /= weights.sum(1, keepdims=True)
    return weights


def _times_drawn(units: int, resamples: int, rng: np.random.Generator) -> Floats:
    draws = rng.integers(units, size=(resamples, units)) + units * np.arange(resamples)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
