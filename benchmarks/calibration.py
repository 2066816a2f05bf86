"""Coverage and error rates of the default interval, by simulation.

    python -m benchmarks.calibration [--simulations 10000]

The generator: a task has a difficulty that all its episodes share. An episode's luck is a standard
normal, `correlation` of whose variance is that difficulty. A binary episode wins if its luck is
below the normal quantile of its arm's rate. A graded one scores the quantile of a U-shaped Beta
distribution with that mean. Clustered tasks are binary and come in groups of uneven size, which
share half of the difficulty's variance and, within an arm, half of the rest, so that the effect
itself varies between clusters. A gap is between two executors on the same tasks, the second of
which has no effect. So every true value is exact.
"""

import argparse
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import special, stats

from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import ALPHA, Codes, Floats, Intervals, Mask, Sample, verdict

MARGIN = 0.05
KINDS = ("binary", "graded", "clustered")
TASKS = (20, 60, 134, 500)
BASE_RATES = (0.05, 0.2, 0.5, 0.8, 0.95)
EFFECTS = (0, 0.05, 0.1, 0.2, 0.3)
NOISY, QUIET = 0.5, 0.95
_LUCKS = np.linspace(-6, 6, 4001)


@dataclass(frozen=True)
class Point:
    kind: str
    target: str
    tasks: int
    base_rate: float
    effect: float
    correlation: float


@dataclass(frozen=True)
class Rates:
    coverage: float
    helps: float
    equivalent: float


def grid(sizes: Iterable[int] = TASKS) -> Iterator[Point]:
    axes = (KINDS, ("effect", "gap"), sizes, BASE_RATES, EFFECTS, (NOISY, QUIET))
    for values in itertools.product(*axes):
        point = Point(*values)
        if point.base_rate + point.effect <= 1:
            yield point


def simulate(point: Point, simulations: int, seed: int = 0) -> Rates:
    difficulty, *lucks = _lucks(point.kind == "clustered", point.tasks, simulations, seed)

    def arm(number: int, rate: float) -> Floats:
        luck = point.correlation**0.5 * difficulty + (1 - point.correlation) ** 0.5 * lucks[number]
        if point.kind != "graded" or rate >= 1:
            return np.asarray(luck < special.ndtri(min(rate, 1)), dtype=float)
        nearest = np.clip(np.rint((6 - luck) / 12 * (len(_LUCKS) - 1)), 0, len(_LUCKS) - 1)
        return np.asarray(_beta_quantiles(rate)[nearest.astype(int)])

    differences = arm(0, point.base_rate + point.effect) - arm(1, point.base_rate)
    if point.target == "gap":
        differences -= arm(2, point.base_rate) - arm(3, point.base_rate)
    clusters = _clusters(point.tasks) if point.kind == "clustered" else None
    found = adjusted_t(differences, Sample.of(point.tasks, clusters=clusters), MARGIN)
    read = verdicts(found)
    return Rates(
        coverage=float(np.mean((found.low <= point.effect) & (point.effect <= found.high))),
        helps=float(np.mean(read == "helps")),
        equivalent=float(np.mean(is_within(found))),
    )


def is_within(found: Intervals, margin: float = MARGIN, alpha: float = ALPHA) -> Mask:
    """Which effects read `equivalent`, or `small`."""
    return (found.low >= -margin) & (found.high <= margin) & (found.p_margin <= alpha)


def verdicts(found: Intervals, margin: float = MARGIN, alpha: float = ALPHA) -> np.ndarray:
    margins = [margin if it else None for it in is_within(found, margin, alpha)]
    return np.array([*map(verdict, found.low.tolist(), found.high.tolist(), margins)])


def exact_false_equivalent(tasks: int, breaks: float) -> float:
    """Exactly, where a skill breaks a share of the tasks, and repairs the margin more."""
    ups, downs = (
        np.arange(min(tasks, 1 + stats.binom.isf(1e-7, tasks, it)) + 1, dtype=int)
        for it in (MARGIN + breaks, breaks + 1e-12)
    )
    counts = np.array([(a, b, tasks - a - b) for a in ups for b in downs if a + b <= tasks])
    studies = np.array([np.repeat([1.0, -1.0, 0.0], it) for it in counts]).T
    odds = stats.multinomial.pmf(counts, tasks, [MARGIN + breaks, breaks, 1 - MARGIN - 2 * breaks])
    return float(odds @ is_within(adjusted_t(studies, Sample.of(tasks), MARGIN)))


def cluster_coverage(count: int, size: int, simulations: int) -> tuple[float, float, float]:
    """With equal clusters and noisy arms: coverage, the same by task, and power at +0.3."""
    clusters, rng = np.repeat(np.arange(count), size), np.random.default_rng(0)
    shared = rng.standard_normal((3, count, simulations))[:, clusters]
    difficulty, *lucks = (shared + rng.standard_normal(shared.shape)) * 0.5**0.5
    true, none = (
        (difficulty + luck) * NOISY**0.5 < special.ndtri(rate)
        for luck, rate in zip(lucks, (0.65, 0.35), strict=True)
    )
    ours, by_task = (
        adjusted_t(1.0 * true - none, Sample.of(count * size, clusters=it), MARGIN)
        for it in (clusters, None)
    )
    covered = [float(np.mean((it.low <= 0.3) & (it.high >= 0.3))) for it in (ours, by_task)]
    return covered[0], covered[1], float(np.mean(ours.low > 0))


def _clusters(tasks: int) -> Codes:
    """Sizes of 1 to 5 in turn, which gives 134 tasks ALFWorld's 47 clusters, near enough."""
    sizes = [1, 2, 3, 4, 5] if tasks > 30 else [1, 2, 3, 2]
    return np.repeat(np.arange(tasks), np.resize(sizes, tasks))[:tasks]


@lru_cache(maxsize=1)
def _lucks(clustered: bool, tasks: int, simulations: int, seed: int) -> Floats:
    """The difficulty, then four arms' own luck. Points of one size share these draws."""
    rng = np.random.default_rng([seed, tasks, clustered])
    own = rng.standard_normal((5, tasks, simulations))
    if not clustered:
        return own
    clusters = _clusters(tasks)
    shared = rng.standard_normal((5, clusters.max() + 1, simulations))
    return np.asarray((own + shared[:, clusters]) * 0.5**0.5)


@cache
def _beta_quantiles(mean: float) -> Floats:
    return np.asarray(special.betaincinv(mean, 1 - mean, special.ndtr(_LUCKS)))


def is_mid_and_noisy(point: Point) -> bool:
    return (point.tasks, point.base_rate, point.correlation) == (134, 0.5, NOISY)


def summarise(found: dict[Point, Rates]) -> dict[str, float]:
    def worst(rate: str, points: Iterable[Point]) -> float:
        return max((float(getattr(found[point], rate)) for point in points), default=np.nan)

    return {
        "lowest coverage": min(rates.coverage for rates in found.values()),
        "highest, mid and noisy": worst("coverage", filter(is_mid_and_noisy, found)),
        "false helps": worst("helps", (point for point in found if point.effect == 0)),
        "false equivalent": worst("equivalent", (p for p in found if p.effect == MARGIN)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=10_000)
    parser.add_argument("--tasks", type=int, nargs="+", default=TASKS)
    options = parser.parse_args()
    points = sorted(grid(options.tasks), key=lambda point: (point.tasks, point.kind))
    found = {point: simulate(point, options.simulations) for point in points}
    print(f"{len(found)} points, {options.simulations:,} simulations each\n")
    lowest = " | ".join(f"{size} tasks" for size in options.tasks)
    print(f"| scores | of | {lowest} | mid and noisy | false `helps` | false `equivalent` |")
    print("|---" * (5 + len(options.tasks)) + "|")
    for row in itertools.product(KINDS, ("effect", "gap")):
        mine = {point: rates for point, rates in found.items() if (point.kind, point.target) == row}
        rates = [min(r.coverage for p, r in mine.items() if p.tasks == n) for n in options.tasks]
        rates += list(summarise(mine).values())[1:]
        print(f"| {' | '.join([*row, *(f'{rate:.1%}' for rate in rates)])} |")
    rate, tasks, breaks = max(
        (exact_false_equivalent(tasks, breaks), tasks, breaks)
        for tasks in range(20, 501)
        for breaks in (0, 0.002, 0.01)
    )
    print(
        f"\nFalse `equivalent`, exactly: up to {rate:.1%}, at {tasks} tasks if {breaks:.1%} break"
    )
    print("\n| clusters | of | coverage | if ignored | power at +0.3 |\n" + "|--:" * 5 + "|")
    for shape in ((4, 30), (8, 15), (12, 10), (20, 10), (40, 5)):
        cells = [f"{it:.1%}" for it in cluster_coverage(*shape, options.simulations)]
        print(f"| {' | '.join([*map(str, shape), *cells])} |")


if __name__ == "__main__":
    main()
