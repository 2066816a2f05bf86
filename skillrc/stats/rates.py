"""An interval for a share of episodes, where those of a task or a cluster may all go alike."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from skillrc.stats.sample import ALPHA, Codes, Floats


class Rate(NamedTuple):
    rate: float
    low: float
    high: float


def rate_interval(shares: Floats, weights: Floats, units: Codes, alpha: float = ALPHA) -> Rate:
    """The weighted mean of the tasks' shares, with Clopper and Pearson's interval over the units.

    A unit is a task or a cluster, and counts as one trial however many episodes it has: a share
    varies at most as much as a coin of the same mean. An estimated variance would be zero at a rate
    of 0 or 1, and too small near them. Uneven units count as fewer even ones.
    """
    rate = float(np.clip(weights @ shares, 0, 1).round(12))
    trials = 1 / float((np.bincount(units, weights) ** 2).sum())
    yes, no = rate * trials, (1 - rate) * trials
    low = betaincinv(yes, no + 1, alpha / 2) if yes else 0
    high = betaincinv(yes + 1, no, 1 - alpha / 2) if no else 1
    return Rate(rate, float(low), float(high))
