"""A randomisation test within tasks, and an interval for the mean effect on those very tasks.

Scores have the shape (arms, tasks, pairs, runs), with two arms and NaN where there is no run.
A block is one task under one demonstration pair.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.special import gammaln, ndtr, ndtri, stdtr, stdtrit

from skillrc.stats.intervals import p_of_rare_changes
from skillrc.stats.sample import ALPHA, Codes, Floats, Intervals, Mask

_DIGITS = 12
_TINY = 1e-12
# The most points on the lattice of sums, and the most arithmetic that filling it may take.
_POINTS = 2**12
_WORK = 2e7
_WORK_OF_A_CALL = 2e3
_MOST_LEVELS = 1000
# So many equal coin flips are summed by the normal curve, where an exact sum is dear.
_MANY_FLIPS = 100
# One new draw in ten gives an agreement of 0.8 or more, and a sampling model about a third.
_STEADY = 0.7


@dataclass(frozen=True)
class Draws:
    """Which runs are evidence of their own. The arrays have the shape (tasks, pairs)."""

    once: Mask
    """The blocks whose runs are one draw, so that their arms can only be swapped whole."""
    groups: Codes
    """Such blocks are swapped together where they share a group."""
    sortable: Mask
    """The other blocks that would count once, had their runs been sorted by score into the arms."""
    repeated: Mask
    """For each task, whether it has repeats and they only repeated themselves."""


def find_draws(
    scores: Floats,
    lengths: Floats,
    in_doubt: Mask,
    *,
    greedy: bool | None = None,
    clusters: Codes | None = None,
) -> Draws:
    """Tells repeats that only repeat themselves from those that are new draws.

    A run's fingerprint is its score and, if all its task's runs have one, its length.
    A run `in_doubt` sets no runs apart. `greedy` is whether the temperature is 0, and then every
    task is one draw: a grader's noise or a rare flip must not turn ten copies into ten draws.
    Where it is not known and repeats nearly always agree, each block is one draw.
    """
    played = ~np.isnan(scores)
    sure = played & ~in_doubt
    has_lengths = ~(sure & np.isnan(lengths)).any(axis=(0, 2, 3), keepdims=True)
    prints = np.where(sure, scores.round(9), np.nan) + 2 * np.where(has_lengths, lengths, 0)

    def repeat_themselves(shape: tuple[int, ...]) -> Mask:
        own = prints.reshape(shape)
        differ = np.fmax.reduce(own, axis=-1) > np.fmin.reduce(own, axis=-1)
        return np.asarray(~differ.any(axis=0))

    _, tasks, pairs, _ = scores.shape
    whole = repeat_themselves((2, tasks, -1)) | bool(greedy)
    once = whole[:, None] | repeat_themselves(scores.shape)
    once |= greedy is None and _agreement(prints) >= _STEADY
    runs = played.sum(axis=-1).max(axis=0)
    repeated = (whole & (runs.sum(axis=1) > 1)) | (once.all(axis=1) & (runs > 1).any(axis=1))

    blocks = np.arange(tasks * pairs).reshape(tasks, pairs)
    groups = np.where(whole[:, None], blocks[:, :1], blocks)
    if clusters is not None:
        # A steady model repeats itself on near-duplicate tasks too.
        steady = once & (repeated[:, None] | (runs > 1) | (greedy is not False))
        groups = np.where(steady, blocks.size + clusters[:, None], groups)

    sortable = ~once & ~in_doubt.any(axis=(0, -1))
    pooled, counts = np.concatenate(prints[:, sortable], axis=-1), sure[:, sortable].sum(axis=-1)
    ends = [(pooled == it.reduce(pooled, axis=1)[:, None]).sum(axis=1) for it in (np.fmin, np.fmax)]
    sortable[sortable.copy()] = (np.array([*ends, counts[1]]) == counts[0]).all(axis=0)
    return Draws(once, groups, sortable, repeated)


def _agreement(prints: Floats) -> float:
    """How often two repeats have one fingerprint, beyond what any two runs do. At most 1."""
    known = ~np.isnan(prints)
    cells = np.nonzero(known.reshape(-1, prints.shape[-1]))[0]
    kinds = np.unique(prints[known], return_inverse=True)[1]

    def pairs(groups: Codes) -> float:
        counts = np.unique(groups, return_counts=True)[1]
        return float(counts @ (counts - 1))

    if not (repeats := pairs(cells)) or not kinds.any():
        return 0
    by_chance = pairs(kinds) / (len(kinds) * (len(kinds) - 1))
    return (pairs(cells * len(kinds) + kinds) / repeats - by_chance) / (1 - by_chance)


def within_tasks(
    scores: Floats,
    weights: Floats,
    draws: Draws,
    margin: float,
    *,
    alpha: float = ALPHA,
    duel: bool = False,
) -> Intervals:
    """The first arm's weighted mean less the second's, as `Intervals` of one contrast.

    `weights` has an entry for each task. In a `duel` the two arms' scores of a run come from one
    judgement, so they are swapped within that run only.
    """
    if duel:
        scores = np.where(np.isnan(scores).any(axis=0), np.nan, scores)
    runs = (~np.isnan(scores)).sum(axis=-1)
    means = np.nansum(scores, axis=-1) / np.maximum(runs, 1)
    is_played = runs.all(axis=0)
    shares = weights[:, None] * is_played / np.maximum(is_played.sum(axis=1, keepdims=True), 1)
    effects = means[0] - means[1]
    estimate = round(float((shares * effects).sum()), _DIGITS)

    once, apart = draws.once & is_played, ~draws.once & is_played
    groups = np.unique(draws.groups[once], return_inverse=True)[1]
    flips, heights = (np.bincount(groups, it[once]) for it in (shares * effects, shares))
    own, counts, share = scores[:, apart], runs[:, apart], shares[apart]
    # Tasks that count once show their noise only by differing from each other, as in a paired t.
    variance = ((flips - heights * estimate) ** 2 / np.maximum(1 - heights, _TINY)).sum()
    if duel:
        spread = _variance_of_mean(own[0] - own[1], counts[0])
        singles = (own[0] - own[1]) * (share / counts[0])[:, None]
        flips, blocks = np.append(flips, singles[~np.isnan(singles)]), _NO_BLOCKS
    else:
        spread = _variance_of_mean(own, counts).sum(axis=0)
        pooled = np.concatenate(own, axis=-1) * (share * (1 / counts).sum(axis=0))[:, None]
        blocks = _Shuffles.of(
            pooled, np.arange(pooled.shape[1]) < own.shape[-1], draws.sortable[apart]
        )
    swaps = _Shuffles.of(np.column_stack([flips, -flips]), np.array([True, False]), False)
    below, above = np.clip(_tails([swaps, blocks]), _TINY / 2, 1)
    p = float(f"{min(2 * below, 2 * above, 1):.10g}")
    if p <= ALPHA and (below - above) * estimate <= 0:
        # Very unequal arms can put a skewed sum in the tail that the estimate is not in.
        p = 1

    size = 1 / ((heights**2).sum() + (share**2 / counts.min(axis=0)).sum())
    variance += (share**2 * spread).sum()
    return _interval(estimate, variance, size, p, margin, alpha)


def _variance_of_mean(values: Floats, counts: Codes) -> Floats:
    residuals = values - (np.nansum(values, axis=-1) / counts)[..., None]
    # A lone run shows no spread, so it is given the most that a score can have.
    squares = np.nansum(residuals**2, axis=-1)
    return np.where(counts > 1, squares / np.maximum(counts * (counts - 1), 1), 0.25)


def _interval(
    estimate: float, variance: float, size: float, p: float, margin: float, alpha: float
) -> Intervals:
    """A t interval with two pseudo-draws, as in `adjusted_t`, whose near end follows the test.

    Inverting the test under a shift would give a point where scores are tied. `size` is the
    number of equal draws that would weigh as these do.
    """
    centre = estimate * size / (size + 2)
    squares = variance * size * (size - 1) + size * estimate**2 + 2 - (size + 2) * centre**2
    se = math.sqrt(squares / ((size + 1) * (size + 2)))
    half_width = float(stdtrit(size + 1, 1 - alpha / 2)) * se
    near, far = abs(centre) - half_width, max(abs(centre) + half_width, abs(estimate))
    if p <= alpha:
        # Miettinen's test-based limit, which reaches zero just as p reaches alpha.
        near = max(near, abs(estimate) * float(1 - ndtri(alpha / 2) / ndtri(p / 2)), 2 * _TINY)
    else:
        near = min(near, 0)

    def against_the_margin(sign: int) -> float:
        by_t = min(2 * stdtr(size + 1, (sign * centre - margin) / se), 1)
        rare = p_of_rare_changes(np.array(sign * estimate), np.array(size), margin)
        return float(min(max(by_t, rare), p if sign * estimate < 0 else 1))

    low, high = (near, far) if estimate > 0 else (-far, -near)
    found = (estimate, low, high, se, p, against_the_margin(-1), against_the_margin(1))
    return Intervals(*(np.array([it]) for it in found))


@dataclass(frozen=True)
class _Shuffles:
    """Rows of values, of which some fell to the first arm. The statistic is the sum of those."""

    values: Floats
    """Less the row's median, so that most of a row of few levels is zero. NaN pads a row."""
    chosen: Mask
    sortable: Mask
    """Rows that would have counted once if sorted, and so are not compared with those orders."""

    @classmethod
    def of(cls, values: Floats, chosen: Mask, sortable: Mask | bool) -> "_Shuffles":
        known = ~np.isnan(values)
        middle = np.take_along_axis(np.sort(values), (known.sum(1, keepdims=True) - 1) // 2, 1)
        found = cls(values - middle, known & chosen, np.broadcast_to(sortable, len(values)))
        return found.only(found.ranges > _TINY / 1000)

    def only(self, rows: Mask) -> "_Shuffles":
        return _Shuffles(self.values[rows], self.chosen[rows], self.sortable[rows])

    @property
    def ranges(self) -> Floats:
        return np.asarray(np.fmax.reduce(self.values, 1) - np.fmin.reduce(self.values, 1))

    @property
    def sizes(self) -> Floats:
        """The magnitudes of all values but the zeros."""
        sizes = np.abs(self.values)
        return sizes[sizes > 0]

    def moments(self) -> tuple[Floats, Floats, Floats]:
        """For each row: its sum less the mean of all orders, their variance, and its grain.

        The grain is the size of the coin flips whose sum would be as far from normal.
        """
        size, n = (~np.isnan(self.values)).sum(axis=1), self.chosen.sum(axis=1)
        centred = np.nan_to_num(self.values - (np.nansum(self.values, axis=1) / size)[:, None])
        squares, fourths = (centred**2).sum(axis=1), np.square(centred**2).sum(axis=1)
        variance = squares * n * (size - n) / (size * (size - 1))
        it = self.sortable
        left_out = 2 * np.exp(2 * gammaln(n[it] + 1) - gammaln(size[it] + 1))
        sorted_sum = n[it] * self.ranges[it] / 2
        variance[it] = np.maximum(variance[it] - left_out * sorted_sum**2, 0) / (1 - left_out)
        grain = np.sqrt(fourths / squares) * np.maximum(n, size - n) / (size - 1)
        return centred.sum(axis=1, where=self.chosen), variance, grain


_NO_BLOCKS = _Shuffles(np.zeros((0, 2)), np.zeros((0, 2), bool), np.zeros(0, bool))


def _tails(sets: list[_Shuffles]) -> tuple[float, float]:
    """The chances of a sum as low as the one seen, and of one as high.

    They are exact where all values are multiples of one step, and the multiples are few. Otherwise
    the many rows of which none stands out go by the normal curve, and the rest are rounded to a
    fine step. Rounding takes no notice of the arms, so the test stays valid.
    """
    if (step := _common_step(sets)) and _is_cheap(sets, step):
        chances, seen = _distribution(sets, step)
        return chances[: seen + 1].sum(), chances[seen:].sum()
    moments = [it.moments() for it in sets]
    excesses, variances, grains = np.hstack(moments)
    order = np.argsort(grains)
    are_many = np.cumsum(variances[order]) >= _MANY_FLIPS * grains[order] ** 2
    coarsest = grains[order][are_many].max(initial=0) * (1 + 1e-9)
    many = [it.only(own <= coarsest) for it, (*_, own) in zip(sets, moments, strict=True)]
    rest = [it.only(own > coarsest) for it, (*_, own) in zip(sets, moments, strict=True)]
    step = sum(it.sizes.sum() for it in rest) / _POINTS or 1
    while not _is_cheap(rest, step):
        step *= 1.1
    chances, seen = _distribution(rest, step)
    if not coarsest:
        return chances[: seen + 1].sum(), chances[seen:].sum()
    lead = excesses[grains <= coarsest].sum() + (seen - np.arange(len(chances))) * step
    sd, ties = math.sqrt(variances[grains <= coarsest].sum()), _half_a_tie(many)
    return ndtr((ties + lead) / sd) @ chances, ndtr((ties - lead) / sd) @ chances


def _levels(sets: list[_Shuffles]) -> tuple[Floats, Codes]:
    """The distinct magnitudes, from the smallest, and how often each occurs."""
    sizes = np.concatenate([it.sizes for it in sets])
    largest = sizes.max(initial=0)
    ratios, counts = np.unique((sizes / largest).round(_DIGITS), return_counts=True)
    return ratios * largest, counts


def _half_a_tie(sets: list[_Shuffles]) -> float:
    """The continuity correction: half a step if all values are of one size, none if all differ."""
    levels, counts = _levels(sets)
    masses = counts * levels**2
    return float((levels * masses)[counts > 1].max(initial=0) / masses.sum() / 2)


def _common_step(sets: list[_Shuffles]) -> float | None:
    if not len(levels := _levels(sets)[0]):
        return 1
    if len(levels) > _MOST_LEVELS:
        return None
    steps = 1
    for ratio in levels / levels[-1]:
        steps *= Fraction(ratio * steps).limit_denominator(_POINTS).denominator
        if steps > _POINTS or abs(ratio * steps - round(ratio * steps)) > 1e-6:
            return None
    return float(levels[-1] / steps)


def _is_cheap(sets: list[_Shuffles], step: float) -> bool:
    points = work = 0.0
    for it in sets:
        moves = np.nan_to_num(np.abs(it.values / step).round())
        widths, moving = moves.sum(axis=1), np.count_nonzero(moves, axis=1)
        points += widths.sum()
        work += moving @ (np.minimum(moving, it.chosen.sum(axis=1)) * widths + _WORK_OF_A_CALL)
    return points <= _POINTS and work <= _WORK


def _distribution(sets: list[_Shuffles], step: float) -> tuple[Floats, int]:
    """The chance of each sum, in steps from the lowest, and the place of the sum that was seen."""
    chances, seen = np.ones(1), 0
    known: dict[tuple[object, ...], Floats] = {}
    for it in sets:
        moves = (it.values / step).round()
        seen += int(moves.sum(where=it.chosen) - moves.sum(where=moves < 0))
        rows = np.column_stack([it.sortable, it.chosen.sum(axis=1), np.sort(moves)])
        for sortable, n, *row in rows[(np.abs(moves) > 0).any(axis=1)].tolist():
            if (key := (sortable, n, *(int(it) for it in row if it == it))) not in known:
                known[key] = _sums(key[2:], int(n), bool(sortable))
            chances = _convolved(chances, known[key])
    return chances, seen


def _convolved(chances: Floats, others: Floats) -> Floats:
    if len(places := np.flatnonzero(others)) > len(others) / 10:
        return np.convolve(chances, others)
    # A few graded runs have a few sums, far apart.
    found = np.zeros(len(chances) + len(others) - 1)
    for place in places:
        found[place : place + len(chances)] += others[place] * chances
    return found


def _sums(values: tuple[int, ...], n: int, sortable: bool) -> Floats:
    """The chances of the sum of `n` of the values, counted from the sum of the negative ones."""
    moves = sorted((it for it in values if it), key=abs)
    # By how many values the first arm has taken so far, and by their sum.
    chances = np.zeros((min(n, len(moves)) + 1, sum(map(abs, moves)) + 1))
    chances[0, -sum(it for it in moves if it < 0)] = 1
    room = n - np.arange(len(chances))[:, None]
    for done, move in enumerate(moves):
        taken = chances * (room / (len(values) - done))
        chances -= taken
        if move > 0:
            chances[1:, move:] += taken[:-1, :-move]
        else:
            chances[1:, :move] += taken[:-1, -move:]
    found = chances.sum(axis=0)
    if sortable:
        found[[0, -1]] = 0
    return np.asarray(found / found.sum())
