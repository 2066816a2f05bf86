"""Each item's effect, from pairs of episodes in which complementary halves of a skill are true.

An attribution's jobs import this module and need no SciPy, so that is imported on use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skillrc.stats import LENIENCE, POWER
from skillrc.stats.sample import ALPHA, Floats, Intervals, Mask, Sample, TooFewError

PAIRS_AN_ITEM = 2
"""The fewest pairs for each item in a stage. Fewer leave too little to estimate the noise."""


@dataclass(frozen=True)
class Stage:
    """The episodes of the screen, the confirmation or both, as `effects_by_task` takes them."""

    differences: Floats
    halves: Mask
    sample: Sample

    @cached_property
    def by_task(self) -> Floats:
        return effects_by_task(self.differences, self.halves)

    def intervals(self, margin: float, pseudo: float) -> Intervals:
        from skillrc.stats.intervals import adjusted_t

        return adjusted_t(self.by_task, self.sample, margin, pseudo)


@dataclass(frozen=True)
class Attribution:
    screen: Intervals
    confirmation: Intervals
    both: Intervals
    screened: Mask
    confirmed: Mask

    @property
    def directions(self) -> Floats:
        """1 for an item that is confirmed to help, -1 to hurt, and 0 for the others."""
        return np.where(self.confirmed, np.sign(self.screen.estimate), 0)


def attribute(
    screen: Stage, confirmation: Stage, both: Stage, margin: float, fdr: float
) -> Attribution:
    """Screens and confirms the items. One is confirmed only if its pooled interval agrees."""
    # The tests need only guard against a variance of zero. To say that an item does nothing, the
    # interval must also allow for rare tasks that turn on it.
    one_pair = 1 / screen.differences.shape[1]
    first, second = (stage.intervals(margin, one_pair) for stage in (screen, confirmation))
    pooled = both.intervals(margin, 1)
    screened, confirmed = _two_stages([first], [second], fdr)
    confirmed &= np.where(first.estimate > 0, pooled.low > 0, pooled.high < 0)
    return Attribution(first, second, pooled, screened, confirmed)


def confirmed_together(found: Sequence[Attribution], fdr: float) -> Mask:
    """Which of all these attributions' items pass both stages, when they are tested as one set."""
    return _two_stages([it.screen for it in found], [it.confirmation for it in found], fdr)[1]


def _two_stages(
    screens: Sequence[Intervals], confirmations: Sequence[Intervals], fdr: float
) -> tuple[Mask, Mask]:
    """Applies Benjamini and Hochberg's rule to all items, then one-sided to those that passed."""
    from scipy.stats import false_discovery_control

    (first, first_p), (second, second_p) = (
        np.hstack([(it.estimate, it.p_zero) for it in stage]) for stage in (screens, confirmations)
    )
    screened = false_discovery_control(first_p) <= LENIENCE * fdr
    one_sided = np.where(np.sign(first) == np.sign(second), second_p / 2, 1 - second_p / 2)
    confirmed = screened.copy()
    if screened.any():
        confirmed[screened] = false_discovery_control(one_sided[screened]) <= fdr
    return screened, confirmed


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
    spread gives Bell and McCaffrey's variance with tasks as clusters. Where each item has
    differences of its own, they have the shape of `halves`.
    """
    tasks, pairs, items = halves.shape
    signs = np.where(halves, 1.0, -1.0)
    rows = signs.reshape(-1, items)
    if tasks < 2 or tasks * pairs < PAIRS_AN_ITEM * items or np.linalg.matrix_rank(rows) < items:
        raise TooFewError(f"{tasks * pairs} pair(s) of episodes cannot tell {items} items apart")
    inverse = np.linalg.inv(rows.T @ rows)
    differences = differences.reshape(tasks, pairs, -1)
    fits = inverse @ rows.T @ differences.reshape(len(rows), -1)
    effects = np.broadcast_to(fits, (items, items)).diagonal()
    pulls = signs @ inverse
    left, axes = np.linalg.eigh(np.eye(pairs) - pulls @ signs.transpose(0, 2, 1))
    along = axes.transpose(0, 2, 1) @ (differences - signs @ fits)
    residuals = axes @ (along / np.sqrt(np.maximum(left, 1e-9))[..., None])
    influence = (pulls * residuals).sum(axis=1)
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
