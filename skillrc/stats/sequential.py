"""Several looks at one growing sample: error spending, repeated p-values, and futility."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, roots_legendre

from skillrc.stats.sample import ALPHA, Floats

OUT_OF_REACH = 0.05
"""A verdict that is less likely than this to come is not waited for."""
_FIRST_TOP_UP = 0.004
_FEWEST_REPEATED = 20
_NODES = 128
_FAR = 8.0
_HALVINGS = 40
_OVERALL_ALPHAS = np.array([1e-8, 1e-6, 1e-4, 1e-3, 0.003, 0.01, 0.025, ALPHA, 0.1, 0.2, 0.5, 1])


def even_looks(steps: int, looks: int) -> tuple[int, ...]:
    """The number of steps at each of so many evenly spaced looks."""
    return tuple(round(steps * look / looks) for look in range(1, looks + 1))


@cache
def boundaries(looks: tuple[int, ...], alpha: float = ALPHA) -> tuple[float, ...]:
    """Lan and DeMets's critical z at each look. By a share t, each side has spent alpha t^2 / 2.

    The density of the sum, on the paths that have not crossed yet, is carried from look to look.
    A side is solved as if the other were not there, so its rate holds whatever stops the study.
    """
    shares = np.array([0, *looks]) / looks[-1]
    nodes, weights = _quadrature()
    sums, masses, found = np.zeros(1), np.ones(1), []
    for share, step, spent in zip(
        shares[1:], np.sqrt(np.diff(shares)), np.diff(shares**2) * alpha / 2, strict=True
    ):
        floor = -_FAR * np.sqrt(share)
        low, high = floor, -floor
        for _ in range(_HALVINGS):
            edge = (low + high) / 2
            low, high = (edge, high) if masses @ ndtr((sums - edge) / step) > spent else (low, edge)
        found.append(float(edge / np.sqrt(share)))
        half = (edge - floor) / 2
        reached = floor + half * (nodes + 1)
        moves = np.exp(-(((reached[:, None] - sums) / step) ** 2) / 2) / (step * np.sqrt(2 * np.pi))
        sums, masses = reached, moves @ masses * weights * half
    return tuple(found)


@cache
def _quadrature() -> tuple[Floats, Floats]:
    nodes, weights = roots_legendre(_NODES)
    return nodes, weights


@dataclass(frozen=True)
class Level:
    """The significance level at one look, such that 95% holds over all the looks together."""

    looks: tuple[int, ...]
    """The number of steps at each. A step is one of a task's `runs`."""
    look: int
    """Counted from 1."""
    runs: int = 1

    @property
    def steps(self) -> int:
        return self.looks[self.look - 1]

    @property
    def tasks(self) -> int:
        """Every task is played once before any twice."""
        return min(self.steps, self.looks[-1] // self.runs)

    @property
    def last(self) -> "Level":
        return replace(self, look=len(self.looks))

    @property
    def alpha(self) -> float:
        """The two-sided nominal level of this look by itself."""
        return self._nominal(ALPHA)

    def repeated(self, p_values: Floats) -> Floats:
        """The least overall alpha at which this look would reject (Jennison and Turnbull)."""
        nominal = np.array([self._nominal(float(alpha)) for alpha in _OVERALL_ALPHAS])
        place = np.log(np.maximum(p_values, nominal[0]))
        factors = np.exp(np.interp(place, np.log(nominal), np.log(_OVERALL_ALPHAS / nominal)))
        return np.asarray(np.minimum(p_values * factors, 1))

    def _nominal(self, overall: float) -> float:
        return float(2 * ndtr(-boundaries(self.looks, overall)[self.look - 1]))


def top_up_alpha(number: int) -> float:
    """The two-sided level of a study's first, second or later top-up.

    The first analysis has spent its 5%, so these must be small enough to add next to nothing.
    """
    return _FIRST_TOP_UP / number**2


@dataclass(frozen=True)
class TopUp:
    """The significance level of a study that has been topped up so many times."""

    number: int

    @property
    def alpha(self) -> float:
        return top_up_alpha(self.number)

    def repeated(self, p_values: Floats) -> Floats:
        """Scaled so that 0.05 is still the line."""
        return np.asarray(np.minimum(p_values * ALPHA / self.alpha, 1))


def run_noise(differences: Floats) -> Floats:
    """The variance among the runs of a task, from shape (runs, tasks, ...), with NaN for no run.

    It is infinite while too few tasks have had two.
    """
    counts = (~np.isnan(differences)).sum(axis=0)
    means = np.nansum(differences, axis=0) / np.maximum(counts, 1)
    squares, freedom = (
        np.nansum((differences - means) ** 2, axis=(0, 1)),
        (counts - 1).clip(0).sum(0),
    )
    # One square more stands for a rare change that has not been seen yet.
    return np.where(freedom < _FEWEST_REPEATED, np.inf, (squares + 1) / np.maximum(freedom, 1))


def chance_of_a_verdict(
    estimate: Floats, se: Floats, level: Level, margin: float, noise: Floats | float = np.inf
) -> Floats:
    """The predictive chance, under a flat prior, that the last look gives any verdict.

    Further runs remove only the `noise`. At most, they tell as much as new tasks would.
    """
    tasks, last, share = level.tasks, level.last.tasks, level.steps / level.last.steps
    # The pseudo-tasks' part of the error fades faster than the tasks' own.
    now = np.maximum(se**2 * (tasks + 1) * (tasks + 2) - 2, 0) / tasks
    variance, to_come = now * share * last / tasks, np.asarray(1 - share)
    if level.steps > tasks:
        runs, more = divmod(level.steps, tasks)
        removed = ((tasks - more) / runs + more / (runs + 1)) / tasks - 1 / level.runs
        variance = np.maximum(variance, now - noise * removed)
        to_come = np.minimum(to_come, noise * removed / np.maximum(now, 1e-12))
    last_se = np.sqrt((last * variance + 2) / ((last + 1) * (last + 2)))
    half_width = ndtri(1 - level.last.alpha / 2) * last_se
    drift = np.maximum(se, last_se) * np.sqrt(to_come)

    def within(bound: Floats) -> Floats:
        return np.asarray(ndtr((bound - estimate) / drift) - ndtr((-bound - estimate) / drift))

    return np.asarray(1 - within(half_width) + within(np.clip(margin - half_width, 0, half_width)))


def is_settled(verdict: str, chance: float) -> bool:
    return verdict != "undecided" or chance < OUT_OF_REACH
