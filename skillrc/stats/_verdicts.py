from collections.abc import Sequence
from typing import Literal

import numpy as np

from skillrc.stats._sample import ALPHA, Floats

Verdict = Literal["equivalent", "helps", "hurts", "undecided"]


def verdict(low: float, high: float, margin: float | None) -> Verdict:
    """The first that fits. Without a margin, nothing is equivalent."""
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
