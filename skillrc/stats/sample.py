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
# ALFWorld's four rooms, taken as clusters, give about 80% coverage.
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
    p_margin: Floats
    """The p-value against a difference as large as the margin."""


def verdict(low: float, high: float, margin: float | None) -> Verdict:
    """The verdict on an interval. `equivalent` comes first, and needs a margin."""
    if margin is not None and -margin <= low and high <= margin:
        return "equivalent"
    if low > 0:
        return "helps"
    return "hurts" if high < 0 else "undecided"


def holm(p_values: Sequence[float]) -> Floats:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    return adjusted


def adjusted_verdict(
    plain: Verdict, low: float, high: float, p_zero: float, p_margin: float
) -> Verdict:
    """What is left of a verdict once its p-values are adjusted. It never claims more."""
    if plain == "undecided" or (plain == "equivalent" and p_margin <= ALPHA):
        return plain
    return verdict(low, high, None) if p_zero <= ALPHA else "undecided"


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
