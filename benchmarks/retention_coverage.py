"""Coverage of the retention interval, by simulation.

    python -m benchmarks.retention_coverage [--simulations 4000]

Outcomes are binary, with one episode for each task and arm. An episode's luck is a standard normal,
`correlation` of whose variance is its task's difficulty, and it wins if its luck is below the
normal quantile of its arm's rate. So the true retention is exact.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skillrc.stats.intervals import adjusted_t
from skillrc.stats.retention import Gain, class_of, retention
from skillrc.stats.sample import Sample

SIZES = ((20, 20), (60, 60), (60, 200), (200, 200))
BASE_RATES = (0.2, 0.5)
TRAINING_GAINS = (0.05, 0.1, 0.2, 0.4)
RETENTIONS = (-0.25, 0, 0.25, 0.5, 0.75, 1)
CORRELATIONS = (0.5, 0.95)


@dataclass(frozen=True)
class Point:
    train: int
    held_out: int
    base_rate: float
    training_gain: float
    retention: float
    correlation: float


@dataclass(frozen=True)
class Counts:
    """Of the simulated studies."""

    reported: int
    """Those with a positive training gain."""
    bounded: int
    missed: int
    wrong_class: int
    """Without being marked as uncertain."""

    @property
    def coverage(self) -> float:
        return 1 - self.missed / self.reported


def grid(train: int, held_out: int) -> Iterator[Point]:
    for values in itertools.product(BASE_RATES, TRAINING_GAINS, RETENTIONS, CORRELATIONS):
        yield Point(train, held_out, *values)


def simulate(point: Point, simulations: int, rng: np.random.Generator) -> Counts:
    def gains(tasks: int, gain: float) -> Iterator[Gain]:
        difficulty, *noises = rng.standard_normal((3, tasks, simulations))
        shared, own = np.sqrt([point.correlation, 1 - point.correlation])
        none, skill = (
            shared * difficulty + own * noise < ndtri(rate)
            for noise, rate in zip(noises, (point.base_rate, point.base_rate + gain), strict=True)
        )
        found = adjusted_t(skill.astype(float) - none, Sample.of(tasks), 0.05)
        columns = (found.estimate, found.low, found.high)
        return map(Gain, *(column.round(12).clip(-1, 1).tolist() for column in columns))

    held_out = gains(point.held_out, point.training_gain * point.retention)
    reported = list(filter(None, map(retention, held_out, gains(point.train, point.training_gain))))
    bounds = [it.bounds for it in reported if it.bounds]
    return Counts(
        len(reported),
        len(bounds),
        sum(not low <= point.retention <= high for low, high in bounds),
        sum(
            class_of(it.estimate) != class_of(point.retention)
            for it in reported
            if not it.uncertain
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=4000)
    simulations, rng = parser.parse_args().simulations, np.random.default_rng(0)
    print("| tasks | coverage | lowest | bounded | coverage if bounded | wrong class, highest |")
    print("|---|--:|--:|--:|--:|--:|")
    for train, held_out in SIZES:
        found = [simulate(point, simulations, rng) for point in grid(train, held_out)]
        reported, bounded, missed = np.sum(
            [[it.reported, it.bounded, it.missed] for it in found], 0
        )
        shares = (
            *(1 - missed / reported, min(it.coverage for it in found)),
            *(bounded / reported, 1 - missed / bounded),
            max(it.wrong_class / it.reported for it in found),
        )
        print(f"| {train}, {held_out} | {' | '.join(f'{it:.1%}' for it in shares)} |")


if __name__ == "__main__":
    main()
