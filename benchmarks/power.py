"""Predicted against simulated power, and how often a pilot's interval holds the true SD.

    python -m benchmarks.power [--simulations 2000]

The generator is that of `benchmarks.calibration`, with repeats that share a task's difficulty and
draw the rest of their luck anew. A prediction is given the effect and the spread of 200,000 tasks.
Each simulated study goes through `adjusted_t` and `verdict`.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.calibration import (
    _LUCKS,
    KINDS,
    MARGIN,
    NOISY,
    QUIET,
    _beta_quantiles,
    _clusters,
    verdicts,
)
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.power import Spread, chances, measure_spread
from skillrc.stats.sample import ALPHA, Floats, Sample

GOALS = ("helps", "equivalent", "no_worse")
TASKS = (30, 60, 134, 300, 750)
# A multiple of every cycle of cluster sizes.
_POPULATION = 200_010
_PILOTS = 100


class Setting(NamedTuple):
    kind: str
    repeats: int
    base_rate: float
    effect: float
    correlation: float


class Point(NamedTuple):
    setting: Setting
    tasks: int
    goal: str
    simulated: float
    predicted: float
    from_sd_alone: float


def settings() -> Iterator[Setting]:
    axes = (KINDS, (1, 3), (0.5, 0.8), (0, 0.03, 0.08, 0.15), (NOISY, QUIET))
    return itertools.starmap(Setting, itertools.product(*axes))


def population(setting: Setting, rng: np.random.Generator) -> Floats:
    """Tasks' differences."""
    lucks = rng.standard_normal((1 + 2 * setting.repeats, _POPULATION))
    if setting.kind == "clustered":
        clusters = _clusters(_POPULATION)
        shared = rng.standard_normal((3, clusters.max() + 1))[:, clusters]
        lucks = (lucks + np.repeat(shared, (1, *[setting.repeats] * 2), axis=0)) * 0.5**0.5
    lucks = setting.correlation**0.5 * lucks[0] + (1 - setting.correlation) ** 0.5 * lucks[1:]

    def arm(luck: Floats, rate: float) -> Floats:
        if setting.kind == "graded":
            return np.asarray(np.interp(-luck, _LUCKS, _beta_quantiles(rate)).mean(axis=0))
        return np.asarray((luck < special.ndtri(rate)).mean(axis=0))

    skill, none = np.split(lucks, 2)
    return arm(skill, setting.base_rate + setting.effect) - arm(none, setting.base_rate)


def sample_of(setting: Setting, tasks: int) -> Sample:
    clusters = _clusters(_POPULATION)[:tasks] if setting.kind == "clustered" else None
    return Sample.of(tasks, clusters=clusters)


def draw(
    setting: Setting, differences: Floats, tasks: int, studies: int, rng: np.random.Generator
) -> Floats:
    """Shape (tasks, studies). Clusters are drawn whole, in their cycles of 15 tasks."""
    block = 15 if setting.kind == "clustered" else 1
    blocks = differences.reshape(-1, block)
    drawn = blocks[rng.integers(len(blocks), size=(studies, -(-tasks // block)))]
    return drawn.reshape(studies, -1)[:, :tasks].T


def true_spread(setting: Setting, differences: Floats) -> Spread:
    spread = measure_spread(differences, sample_of(setting, _POPULATION))[0]
    return replace(spread, binary=setting.kind != "graded" and setting.repeats == 1)


def compare(
    setting: Setting, differences: Floats, sizes: Iterable[int], simulations: int
) -> Iterator[Point]:
    rng = np.random.default_rng(1)
    spread, effect = true_spread(setting, differences), float(differences.mean())
    plain = replace(spread, binary=False, step=None)
    for tasks in sizes:
        studies = draw(setting, differences, tasks, simulations, rng)
        found = adjusted_t(studies, sample_of(setting, tasks), MARGIN)
        read, no_worse = verdicts(found), (found.low > -MARGIN) & (found.p_loss <= ALPHA)
        counts = [int(it.sum()) for it in (read == "helps", read == "equivalent", no_worse)]
        both = [chances(it, tasks, effect, MARGIN) for it in (spread, plain)]
        for goal, count in zip(GOALS, counts, strict=True):
            predictions = (getattr(it, goal) for it in both)
            yield Point(setting, tasks, goal, count / simulations, *predictions)


def sd_coverage(setting: Setting, differences: Floats, tasks: int) -> float:
    sd, sample = true_spread(setting, differences).sd, sample_of(setting, tasks)
    pilots = draw(setting, differences, tasks, _PILOTS, np.random.default_rng(2)).T
    ends = np.array([measure_spread(pilot, sample)[1:] for pilot in pilots])
    return float(np.mean((ends[:, 0] <= sd) & (sd <= ends[:, 1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=2000)
    simulations, rng = parser.parse_args().simulations, np.random.default_rng(0)
    points: dict[tuple[str, int], list[Point]] = defaultdict(list)
    coverage = defaultdict(list)
    for setting in settings():
        differences = population(setting, rng)
        points[setting[:2]] += compare(setting, differences, TASKS, simulations)
        coverage[setting[:2]].append(sd_coverage(setting, differences, 30))
    everything = [point for group in points.values() for point in group]
    print(f"{len(everything) // len(GOALS)} points, {simulations:,} simulations each\n")
    print(f"| scores | repeats | {' | '.join(GOALS)} | from the SD alone | SD covered |")
    print("|---" * (4 + len(GOALS)) + "|")
    for row, group in points.items():
        worst = [max(_miss(it) for it in group if it.goal == goal) for goal in GOALS]
        worst.append(max(abs(it.from_sd_alone - it.simulated) for it in group))
        cells = [*map(str, row), *(f"{100 * it:.1f}" for it in worst)]
        print(f"| {' | '.join(cells)} | {np.mean(coverage[row]):.0%} |")
    print(f"\nMean difference: {100 * np.mean([*map(_miss, everything)]):.1f} points")
    print(f"Worst: {max(everything, key=_miss)}")


def _miss(point: Point) -> float:
    return abs(point.predicted - point.simulated)


if __name__ == "__main__":
    main()
