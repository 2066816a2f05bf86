"""Each item's effect, from pairs of episodes in which complementary halves of a skill are true.

An attribution's jobs import this module and need no SciPy, so that is imported on use.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skillrc.stats import LENIENCE, POWER
from skillrc.stats.sample import (
    ALPHA,
    Floats,
    Intervals,
    Mask,
    Sample,
    TooFewError,
    Verdict,
    verdict,
)

PAIRS_AN_ITEM = 2
"""The fewest pairs for each item in a stage. Fewer leave too little to estimate the noise."""


@dataclass(frozen=True)
class Stage:
    """The episodes of the screen, the confirmation or both, as `effects_by_task` takes them."""

    differences: Floats
    halves: Mask
    sample: Sample

    def intervals(self, margin: float, pseudo: float) -> Intervals:
        from skillrc.stats.intervals import adjusted_t

        by_task = effects_by_task(self.differences, self.halves)
        return adjusted_t(by_task, self.sample, margin, pseudo)


@dataclass(frozen=True)
class Attribution:
    screen: Intervals
    confirmation: Intervals
    both: Intervals
    screened: Mask
    confirmed: Mask
    verdicts: list[Verdict]


def attribute(
    screen: Stage, confirmation: Stage, both: Stage, margin: float, fdr: float
) -> Attribution:
    """Applies Benjamini and Hochberg's rule to all items, then one-sided to those that passed."""
    from scipy.stats import false_discovery_control

    # The tests need only guard against a variance of zero. To say that an item does nothing, the
    # interval must also allow for rare tasks that turn on it.
    one_pair = 1 / screen.differences.shape[1]
    first, second = (stage.intervals(margin, one_pair) for stage in (screen, confirmation))
    pooled = both.intervals(margin, 1)
    screened = false_discovery_control(first.p_zero) <= LENIENCE * fdr
    direction = np.sign(first.estimate)
    agrees = np.sign(second.estimate) == direction
    one_sided = np.where(agrees, second.p_zero / 2, 1 - second.p_zero / 2)
    confirmed = screened.copy()
    if screened.any():
        confirmed[screened] = false_discovery_control(one_sided[screened]) <= fdr
    confirmed &= np.where(direction > 0, pooled.low > 0, pooled.high < 0)

    def reading(low: float, high: float, is_confirmed: bool) -> Verdict:
        if is_confirmed:
            return verdict(low, high, None)
        return "equivalent" if verdict(low, high, margin) == "equivalent" else "undecided"

    verdicts = list(map(reading, pooled.low, pooled.high, confirmed))
    return Attribution(first, second, pooled, screened, confirmed, verdicts)


def balanced_halves(pairs: int, items: int, rng: np.random.Generator) -> Mask:
    """Which items are true in each pair's first episode, with shape (pairs, items).

    They are rows of shuffled Hadamard matrices, so no item is confounded with another.
    """
    from scipy.linalg import hadamard

    order = 1 << (items - 1).bit_length()
    matrices = []
    for _ in range(-(-pairs // order)):
        shuffled = hadamard(order)[rng.permutation(order)][:, rng.permutation(order)[:items]]
        matrices.append(shuffled * rng.choice([-1, 1], (order, 1)) * rng.choice([-1, 1], items))
    return np.asarray(np.concatenate(matrices)[:pairs] > 0)


def effects_by_task(differences: Floats, halves: Mask) -> Floats:
    """Item effects of shape (tasks, items), from arrays (tasks, pairs) and (tasks, pairs, items).

    A difference is a pair's first score less its second, which cancels the task's difficulty and
    every interaction of two items. The columns' means are the least-squares effects, and their
    spread gives Bell and McCaffrey's variance with tasks as clusters.
    """
    tasks, pairs, items = halves.shape
    signs = np.where(halves, 1.0, -1.0)
    rows = signs.reshape(-1, items)
    if tasks < 2 or tasks * pairs < PAIRS_AN_ITEM * items or np.linalg.matrix_rank(rows) < items:
        raise TooFewError(f"{tasks * pairs} pair(s) of episodes cannot tell {items} items apart")
    inverse = np.linalg.inv(rows.T @ rows)
    effects = inverse @ rows.T @ differences.ravel()
    pulls = signs @ inverse
    left, axes = np.linalg.eigh(np.eye(pairs) - pulls @ signs.transpose(0, 2, 1))
    along = np.einsum("tpa,tp->ta", axes, differences - signs @ effects)
    residuals = np.einsum("tpa,ta->tp", axes, along / np.sqrt(np.maximum(left, 1e-9)))
    influence = np.einsum("tpi,tp->ti", pulls, residuals)
    spread = np.sqrt(tasks * (tasks - 1)) * (influence - influence.mean(axis=0))
    return np.asarray(effects + spread).round(12)


def detectable_item_effect(errors: Sequence[float], items: int, fdr: float) -> float:
    """The effect that is found with 80% power, if it is the only one.

    `errors` are the standard errors of the screen, the confirmation, and both together.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    screen, confirmation, both = errors

    def shortfall(effect: float) -> float:
        screened = ndtr(effect / screen + ndtri(LENIENCE * fdr / items / 2))
        return float(screened * ndtr(effect / confirmation + ndtri(fdr)) - POWER)

    through_the_stages = brentq(shortfall, 0, 10 * max(screen, confirmation))
    return float(max(through_the_stages, both * (ndtri(1 - ALPHA / 2) + ndtri(POWER))))
