"""The power of a study that has not been run, and the spread of effects in a pilot.

It predicts what `adjusted_t` and `verdict` will say. `alpha` is the interval's two-sided level. A
number of tasks is None where `MOST_TASKS` would not do.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtr, gammaincinv, ndtr, stdtrit

from skillrc.stats import MOST_TASKS, POWER
from skillrc.stats.intervals import CLUSTERS_TO_HALVE_DOUBT, p_of_rare_changes
from skillrc.stats.sample import ALPHA, FEWEST_CLUSTERS, Floats, Sample, sum_by

Goal = Literal["helps", "hurts", "equivalent", "no_worse", "decided"]
_HALVINGS, _HAIR = 24, 1e-9
_QUANTILES = (np.arange(64) + 0.5) / 64


@dataclass(frozen=True)
class Spread:
    """How tasks' differences vary. The defaults are for tasks that are drawn one by one."""

    sd: float
    """The SD of a task's difference. With clusters or strata: the standard error times √tasks."""
    binary: bool = False
    """Whether every difference is -1, 0 or 1. The chances are then exact."""
    step: float | None = None
    """A task's or cluster's typical difference, ties aside. Without it, differences are normal."""
    strata: int = 1
    task_weight: float = 1
    """What a task weighs on average, in tasks of equal weight. Above 1 if families weigh alike."""
    unit_weight: float = 1
    """What a task's cluster weighs, in the same unit."""
    freedom: float = 1
    """The degrees of freedom that a task adds."""
    differing: float = 0
    """The number of clusters that show a difference, per task. Zero without clusters."""

    @property
    def fewest_tasks(self) -> int:
        clusters = FEWEST_CLUSTERS * (self.unit_weight > self.task_weight)
        return math.ceil(max(clusters, 2 * self.strata) * self.unit_weight)


class Chances(NamedTuple):
    helps: float
    hurts: float
    equivalent: float
    no_worse: float
    """The chance that the interval lies above minus the margin."""

    @property
    def decided(self) -> float:
        return self.helps + self.hurts + self.equivalent


def chances(
    spread: Spread, tasks: int, effect: float, margin: float, alpha: float = ALPHA
) -> Chances:
    """The chance of each verdict, if the true effect is `effect`."""
    plain = (spread.strata, spread.task_weight, spread.unit_weight) == (1, 1, 1)
    model = _counted if spread.binary and plain else _normal
    weights, floor, slope, beyond = model(spread, tasks, effect, alpha)
    if slope.max() >= 1:
        return Chances(0, 0, 0, 0)

    def clearing(bound: float) -> Floats:
        """The centre above which the interval's low end is above `bound`."""
        reach = np.sqrt(np.maximum(slope * bound**2 + (1 - slope) * floor, 0))
        return np.asarray((bound + reach) / (1 - slope))

    sure = clearing(0)
    most = _most_without_rare_changes(spread, tasks, margin, alpha)
    # Where even a tie cannot rule out a rare loss, a gain can.
    least = np.maximum(clearing(-margin), -most if most > 0 else _HAIR)
    inside = np.minimum(-least, sure)
    helps, unhurt, no_worse, within, too_high = beyond(
        np.array([sure, -sure, least, -inside, inside])
    )
    found = (helps, 1 - unhurt, np.maximum(within - too_high, 0), no_worse)
    return Chances(*(min(float(weights @ it), 1.0) for it in found))


def _most_without_rare_changes(spread: Spread, tasks: int, margin: float, alpha: float) -> float:
    """The largest centre of an interval at which `p_of_rare_changes` rejects, or else 0."""
    size = _size_and_scale(spread, tasks, alpha, spread.differing * tasks)[0]
    low, high = 0.0, margin
    if p_of_rare_changes(np.array(low), size, margin) > alpha:
        return 0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        rejects = p_of_rare_changes(np.array(middle), size, margin) <= alpha
        low, high = (middle, high) if rejects else (low, middle)
    return max(float(low * size / (size + 2)), _HAIR)


def half_width(spread: Spread, tasks: int, alpha: float = ALPHA) -> float:
    """The interval's half-width, if the study's SD is the spread's and its estimate is small."""
    size, scale = _size_and_scale(spread, tasks, alpha, spread.differing * tasks)
    return math.sqrt(scale * (spread.sd**2 / tasks * size * (size - 1) + 2))


def tasks_for_half_width(spread: Spread, wanted: float, alpha: float = ALPHA) -> int | None:
    return _fewest(lambda tasks: half_width(spread, tasks, alpha) <= wanted, spread.fewest_tasks)


@lru_cache(maxsize=1024)
def tasks_for(
    goal: Goal,
    spread: Spread,
    effect: float,
    margin: float,
    power: float = POWER,
    alpha: float = ALPHA,
) -> int | None:
    """The fewest tasks that reach the goal with that power."""

    def enough(tasks: int) -> bool:
        return bool(getattr(chances(spread, tasks, effect, margin, alpha), goal) >= power)

    # A small effect shows in the end, so the chance of `equivalent` peaks, and falls again.
    fleeting = goal == "equivalent" and 0 < abs(effect) < margin
    return _fewest(enough, spread.fewest_tasks, 1.1 if fleeting else 4)


def smallest_effect(
    spread: Spread, tasks: int, margin: float, power: float = POWER, alpha: float = ALPHA
) -> float | None:
    """The smallest effect that gets `helps` with that power."""
    return _least(lambda effect: chances(spread, tasks, effect, margin, alpha).helps >= power)


def smallest_margin(
    spread: Spread, tasks: int, power: float = POWER, alpha: float = ALPHA
) -> float | None:
    """The smallest margin at which a zero effect gets `equivalent` with that power."""
    return _least(lambda margin: chances(spread, tasks, 0, margin, alpha).equivalent >= power)


class _Model(NamedTuple):
    """The spreads that a study may see. In each, half-width² = floor + slope * centre²."""

    weights: Floats
    floor: Floats
    slope: Floats
    beyond: Callable[[Floats], Floats]
    """For each spread, the chance that the interval's centre lies above a value."""


def _freedom(spread: Spread, tasks: int) -> float:
    return max(tasks * spread.freedom - spread.strata, 0)


def _size_and_scale(
    spread: Spread, tasks: int, alpha: float, differing: Floats | float
) -> tuple[Floats, Floats]:
    """`adjusted_t`'s size if that many clusters differ, and its half-width² for each square."""
    doubt = 1 / (1 + np.square(differing / CLUSTERS_TO_HALVE_DOUBT))
    size = tasks / (spread.task_weight + (spread.unit_weight - spread.task_weight) * doubt)
    t = stdtrit(_freedom(spread, tasks) + 2, 1 - alpha / 2)
    return np.asarray(size), np.asarray(t**2 / ((size + 1) * (size + 2)))


def _normal(spread: Spread, tasks: int, effect: float, alpha: float) -> _Model:
    """Models the observed variance as gamma, and the estimate, given that, as normal."""
    skew, kurtosis = _tails(spread, effect)
    shape = max(_freedom(spread, tasks), 1) / (kurtosis - 1)
    ratios = gammaincinv(shape, _QUANTILES) / shape
    # A study that sees a larger variance has mostly seen more clusters differ.
    odds = max(1 / (spread.differing * spread.unit_weight or 1) - 1, 0)
    differing = spread.differing * tasks * (1 + min(odds / (kurtosis - 1), 1) * (ratios - 1))
    size, scale = _size_and_scale(spread, tasks, alpha, differing)
    variance, shrinkage = spread.sd**2 / tasks, size / (size + 2)
    # Where differences are lopsided, it has seen a larger effect too.
    link = max(-0.99, min(skew / math.sqrt(kurtosis - 1), 0.99))
    means = effect + link * math.sqrt(variance) * (ratios - ratios.mean()) / (ratios.std() or 1)
    error = max(math.sqrt(variance * (1 - link**2)), 1e-12)
    return _Model(
        np.full(len(ratios), 1 / len(ratios)),
        scale * (variance * ratios * size * (size - 1) + 2),
        2 * scale / shrinkage,
        lambda centre: np.asarray(ndtr((means - centre / shrinkage) / error)),
    )


def _tails(spread: Spread, effect: float) -> tuple[float, float]:
    """The skewness and kurtosis of differences that are ties, or one step up or down."""
    if spread.step is None or not spread.sd:
        return 0, 3
    variance = spread.sd**2 / spread.unit_weight
    square = variance + effect**2
    step = min(max(spread.step, math.sqrt(square)), square / max(abs(effect), 1e-12))
    third = effect * (step**2 - 3 * square + 2 * effect**2)
    fourth = step**2 * (square - 4 * effect**2) + 6 * effect**2 * square - 3 * effect**4
    return third / variance**1.5, max(fourth / variance**2, 1.5)


def _counted(spread: Spread, tasks: int, effect: float, alpha: float) -> _Model:
    """Models the number of tasks that differ, whose share is at least the effect."""
    share = min(max(spread.sd**2 + effect**2, abs(effect), 1e-12), 1)
    reach = 4.5 * math.sqrt(tasks * share * (1 - share)) + 3
    ends = np.clip([tasks * share - reach, tasks * share + reach], 0, tasks).astype(int)
    differ = np.arange(ends[0], ends[1] + 1)
    scale = _size_and_scale(spread, tasks, alpha, 0)[1]

    def beyond(centre: Floats) -> Floats:
        wins = np.floor((differ + centre * (tasks + 2)) / 2).astype(int)
        at_most = bdtr(np.clip(wins, 0, differ), differ, (1 + effect / share) / 2)
        return np.where(wins < 0, 1, 1 - at_most)

    weights = np.diff(bdtr(differ, tasks, share), prepend=0)
    return _Model(weights, scale * (differ + 2.0), np.asarray(-scale * (tasks + 2)), beyond)


def _fewest(enough: Callable[[int], bool], start: int, growth: float = 4) -> int | None:
    """The least number from `start` that is enough, by growing and then bisecting."""
    too_few, tasks = start - 1, start
    while not enough(tasks):
        if tasks >= MOST_TASKS:
            return None
        too_few, tasks = tasks, min(math.ceil(tasks * growth), MOST_TASKS)
    while tasks - too_few > 1:
        middle = (too_few + tasks) // 2
        too_few, tasks = (too_few, middle) if enough(middle) else (middle, tasks)
    return tasks


def _least(enough: Callable[[float], bool]) -> float | None:
    """The least value below 1 that is enough, rounded up to four decimals."""
    steps = _fewest(lambda step: step >= 10_000 or enough(step / 10_000), 1)
    return steps / 10_000 if steps and steps < 10_000 else None


# What a pilot says of the spread of tasks' differences, and of where it comes from.


def spread_over(sample: Sample, sd: float) -> Spread:
    """The spread of more tasks, drawn and weighted like these. Every cluster is taken to differ."""
    tasks, shares = len(sample.weights), np.bincount(sample.units, sample.weights)
    variances = np.bincount(sample.units, sample.weights**2)
    return Spread(
        sd,
        strata=len(sample.stratum_sizes),
        task_weight=round(tasks * float((sample.weights**2).sum()), 9),
        unit_weight=round(tasks * float((shares**2).sum()), 9),
        freedom=round(float(variances.sum() ** 2 / (variances**2).sum()) / tasks, 9),
        differing=len(shares) / tasks * sample.clustered,
    )


def measure_spread(differences: Floats, sample: Sample) -> tuple[Spread, float, float]:
    """The spread of two or more tasks' differences, and a 95% interval for its SD.

    Most tasks tie, which makes the chi-squared interval too narrow. So the sum of squares gets a
    gamma distribution with the variance that is seen, and the upper end allows for one more square,
    as Fay and Feuer's interval for a weighted sum of counts does.
    """
    tasks = len(differences)
    means = sum_by(sample.strata, differences) / sample.stratum_sizes
    scale = sample.weights / np.sqrt(1 - sample.leverage)
    squares = tasks * sum_by(sample.units, (differences - means[sample.strata]) * scale) ** 2
    total, doubt = float(squares.sum()), float(len(squares) * squares.var(ddof=1))
    # Few squares can be alike by chance, so they count as no steadier than normal data's.
    doubt = max(doubt, 2 * total**2 / (len(squares) - 1))
    spread = spread_over(sample, round(math.sqrt(total), 12))
    unseen = float(squares.max()) if spread.sd else spread.unit_weight**2 / tasks
    by_unit = sum_by(sample.units, differences * sample.weights) * tasks / spread.unit_weight
    if by_unit.any():
        spread = replace(spread, step=math.sqrt((by_unit**4).sum() / (by_unit**2).sum()))
    if sample.clustered:
        differing = np.count_nonzero(sum_by(sample.units, np.abs(differences)) > 1e-12)
        spread = replace(spread, differing=float(differing / tasks))
    low = _gamma_quantile(total, doubt, ALPHA / 2) if spread.sd else 0
    high = _gamma_quantile(total + unseen, doubt + unseen**2, 1 - ALPHA / 2)
    return spread, math.sqrt(low), min(math.sqrt(high), max(spread.sd, spread.unit_weight**0.5))


def _gamma_quantile(mean: float, variance: float, quantile: float) -> float:
    return float(gammaincinv(mean**2 / variance, quantile)) * variance / mean


class Noise(NamedTuple):
    """Parts of the variance of a task's mean difference. None where the runs cannot tell."""

    pairs: float | None
    """The part from demonstration pairs. Without repeats, it holds the run-to-run noise too."""
    repeats: float | None


def split_noise(runs: Floats) -> Noise:
    """Splits the variance of differences of shape (pairs, repeats, tasks). NaN is a missing run.

    It is the analysis of variance with repeats nested in pairs, and pairs crossed with tasks. Each
    task needs one run in each pair.
    """
    pairs, _, tasks = runs.shape
    counts, means = (~np.isnan(runs)).sum(axis=1), np.nanmean(runs, axis=1)
    of_repeats = of_pairs = None
    # A stray second run of a few tasks says too little.
    if 2 * (freedom := (counts - 1).sum()) >= tasks:
        one_run = np.nansum((runs - means[:, None]) ** 2) / freedom
        of_repeats = round(float(one_run * (1 / counts).mean() / pairs), 12)
    if pairs > 1:
        residuals = means - means.mean(axis=0)
        residuals -= residuals.mean(axis=1, keepdims=True)
        both = float((residuals**2).sum() / ((pairs - 1) * (tasks - 1)) / pairs)
        of_pairs = max(round(both - (of_repeats or 0), 12), 0.0)
    return Noise(of_pairs, of_repeats)
