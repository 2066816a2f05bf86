"""What repeats can show on a fixed set of tasks, by the test in `randomisation`.

`alpha` is two-sided. A run is one episode of each arm on one task.
"""

import math

from scipy.special import ndtri

from skillrc.stats import POWER

COIN = 0.25
"""The largest variance that a score from 0 to 1 can have."""


def can_decide(tasks: int, repeats: int, alpha: float) -> bool:
    """Whether there is a verdict if every episode of one arm beats every one of the other."""
    return tasks * math.log(math.comb(2 * repeats, repeats)) >= math.log(2 / alpha)


def fewest_steady_tasks(alpha: float) -> int:
    """How many tasks must differ, all one way, if each counts once."""
    return math.ceil(math.log2(2 / alpha))


def detectable(runs: int, alpha: float, variance: float = COIN, steady: float = 0) -> float:
    """About the smallest effect that so many runs show with the usual power. It may be over 1.

    `variance` is that of an episode's score, and `steady` the part of the estimate's variance
    that no repeat removes. The last term corrects for the steps of a sum of wins.
    """
    error = math.sqrt(2 * variance / runs + steady)
    return float((ndtri(1 - alpha / 2) + ndtri(POWER)) * error + 1 / runs)
