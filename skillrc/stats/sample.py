"""How tasks were drawn and weighted, an estimate with its interval, and the verdict on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

ALPHA = 0.05
# With fewer, only a very large effect gets a verdict.
FEWEST_CLUSTERS = 10

Verdict = Literal["equivalent", "helps", "hurts", "undecided"]


@dataclass(frozen=True)
class Sample:
    """How tasks were drawn and weighted. Each array has an entry for each task."""

    strata: Codes
    """Each task's stratum, within which tasks are compared. All zero where there are none."""
    units: Codes
    """What is drawn as a whole: a task, or its cluster."""
    equal_strata: bool
    clustered: bool

    @classmethod
    def of(
        cls,
        tasks: int,
        *,
        families: Codes | None = None,
        clusters: Codes | None = None,
        equal_families: bool = False,
    ) -> "Sample":
        strata = np.zeros(tasks, np.intp) if families is None else _renumber(families)
        clusters = clusters if clusters is not None and has_clusters(clusters) else None
        units = np.arange(tasks) if clusters is None else _renumber(clusters)
        sample = cls(strata, units, equal_families, clusters is not None)
        if families is not None and (sample.leverage == 1).any():
            unit = "task" if clusters is None else "cluster"
            raise TooFewError(f"a family has a single {unit}, so its spread is unknown")
        return sample

    @classmethod
    def for_method(cls, families: Codes, clusters: Codes, resample: str, weights: str) -> "Sample":
        """The sample of an analysis plan. Equally weighted families are strata."""
        return cls.of(
            len(families),
            families=families if "family" in (resample, weights) else None,
            clusters=clusters if resample in ("auto", "cluster") else None,
            equal_families=weights == "family",
        )

    @cached_property
    def stratum_sizes(self) -> Codes:
        return np.bincount(self.strata)

    @cached_property
    def weights(self) -> Floats:
        return task_weights(self.strata, equal_strata=self.equal_strata)

    @cached_property
    def effective_units(self) -> float:
        """The number of equal clusters, or tasks, that would weigh as these do."""
        return round(1 / float((np.bincount(self.units, self.weights) ** 2).sum()), 9)

    @cached_property
    def leverage(self) -> Floats:
        """The share of its stratum that a task's unit takes up."""
        cells = _renumber(self.strata * len(self.units) + self.units)
        return np.bincount(cells)[cells] / self.stratum_sizes[self.strata]


@dataclass(frozen=True)
class Intervals:
    """Arrays with an entry for each contrast. P-values are two-sided, like the intervals."""

    estimate: Floats
    low: Floats
    high: Floats
    se: Floats
    p_zero: Floats
    p_loss: Floats
    """The p-value against a loss as large as the margin."""
    p_gain: Floats
    """Likewise against a gain."""

    @property
    def p_margin(self) -> Floats:
        """The p-value against a difference as large as the margin, in either direction."""
        return np.maximum(self.p_loss, self.p_gain)


def verdict(low: float, high: float, margin: float | None) -> Verdict:
    """The verdict on an interval. A direction comes first, however small the effect."""
    if low > 0:
        return "helps"
    if high < 0:
        return "hurts"
    return "equivalent" if margin is not None and max(-low, high) <= margin else "undecided"


def hochberg(p_values: Sequence[float]) -> Floats:
    """Hochberg's step-up adjustment, in the order given."""
    order = np.argsort(p_values, kind="stable")[::-1]
    stepped = np.asarray(p_values, dtype=float)[order] * np.arange(1, len(order) + 1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(stepped)
    return adjusted


class TooFewError(ValueError):
    """There are too few tasks or clusters for an interval of this design."""


def has_clusters(clusters: Codes) -> bool:
    """Whether some tasks share a cluster. One that they all share sets none apart."""
    return 1 < len(np.unique(clusters)) < len(clusters)


def task_weights(strata: Codes, *, equal_strata: bool) -> Floats:
    codes = _renumber(strata)
    weights = 1 / np.bincount(codes)[codes] if equal_strata else np.ones(len(codes))
    return np.asarray(weights / weights.sum())


def sum_by(codes: Codes, rows: Floats) -> Floats:
    """Adds up the rows that share a code. Every code from 0 to the largest must occur."""
    order = np.argsort(codes, kind="stable")
    return np.add.reduceat(rows[order], np.searchsorted(codes[order], np.arange(codes.max() + 1)))


def _renumber(codes: Codes) -> Codes:
    return np.unique(codes, return_inverse=True)[1]
