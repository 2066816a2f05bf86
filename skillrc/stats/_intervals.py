"""95% intervals for the mean of paired, task-level differences."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ZERO = 1e-12
# With fewer tasks that differ, a percentile bootstrap is too narrow; with none it has no width.
_FEWEST_DIFFERING = 10
_DRAWS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float
    se: float
    method: str


def paired_interval(differences: Floats, reach: float, resamples: int, seed: int) -> Interval:
    """`differences` has shape (tasks,), and lies within plus or minus `reach`."""
    differing = np.count_nonzero(np.abs(differences) > _ZERO)
    if differing < _FEWEST_DIFFERING or np.ptp(differences) < _ZERO:
        return adjusted_t(differences, reach)
    return bootstrap(differences, resamples, np.random.default_rng(seed))


def bootstrap(differences: Floats, resamples: int, rng: np.random.Generator) -> Interval:
    """Resamples whole tasks, which keeps arms and executors paired."""
    tasks = len(differences)
    batch = max(1, _DRAWS_AT_ONCE // tasks)
    means = np.concatenate(
        [
            differences[rng.integers(tasks, size=(min(batch, resamples - done), tasks))].mean(1)
            for done in range(0, resamples, batch)
        ]
    )
    low, high = np.quantile(means, [0.025, 0.975])
    return Interval(float(differences.mean()), low, high, float(means.std(ddof=1)), "bootstrap")


def adjusted_t(differences: Floats, reach: float) -> Interval:
    """A paired t interval with two pseudo-tasks of +1 and -1, after Bonett and Price (2012)."""
    from scipy.special import stdtrit

    padded = np.append(differences, [1.0, -1.0])
    se = float(padded.std(ddof=1) / np.sqrt(len(padded)))
    half_width = float(stdtrit(len(padded) - 1, 0.975)) * se
    estimate, centre = float(differences.mean()), float(padded.mean())
    low = max(min(centre - half_width, estimate), -reach)
    high = min(max(centre + half_width, estimate), reach)
    return Interval(estimate, low, high, se, "adjusted_t")
