"""The randomisation test against brute force and SciPy, and its error rates by simulation."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from benchmarks.these_tasks import KINDS, MODELS, effects_of, rates
from skillrc.stats.randomisation import find_draws, within_tasks


def cube(first, second):
    """From each arm's runs by task, under one pair."""
    width = max(len(it) for it in [*first, *second])
    padded = [[[*it, *[np.nan] * (width - len(it))] for it in arm] for arm in (first, second)]
    return np.array(padded, dtype=float)[:, :, None]


def draws_of(scores, lengths=None, in_doubt=None, **known):
    lengths = np.full(scores.shape, np.nan) if lengths is None else lengths
    in_doubt = np.zeros(scores.shape, bool) if in_doubt is None else in_doubt
    return find_draws(scores, lengths, in_doubt, **known)


def distinct(scores):
    return np.arange(scores.size, dtype=float).reshape(scores.shape)


def judged(scores, lengths=None, weights=None, alpha=0.05, duel=False, **known):
    weights = np.ones(scores.shape[1]) if weights is None else weights
    draws = draws_of(scores, lengths, **known)
    return within_tasks(scores, weights / weights.sum(), draws, 0.05, alpha=alpha, duel=duel)


def p_of(scores, *arguments, **options):
    return judged(scores, *arguments, **options).p_zero[0]


def by_brute_force(blocks, *, leave_out_steady=False):
    """`blocks` has a weight and the two arms' runs. The first order of each is the one seen."""
    sums = np.zeros(1)
    for weight, first, second in blocks:
        pooled, effects = [*first, *second], []
        for places in combinations(range(len(pooled)), len(first)):
            ours = [pooled[n] for n in places]
            theirs = [it for n, it in enumerate(pooled) if n not in places]
            if not (leave_out_steady and len({*ours}) == len({*theirs}) == 1):
                effects.append(weight * (np.mean(ours) - np.mean(theirs)))
        sums = np.add.outer(sums, effects).ravel()
    return min(1, 2 * np.mean(sums >= sums[0] - 1e-9), 2 * np.mean(sums <= sums[0] + 1e-9))


@pytest.mark.parametrize("seed", range(12))
def test_p_is_that_of_every_order_with_uneven_runs_and_weights(seed):
    rng = np.random.default_rng(seed)
    levels, weights = (1, 4, 10**6)[seed % 3], rng.integers(1, 4, 4).astype(float)
    first, second = (
        [rng.integers(0, levels + 1, rng.integers(2, 4)) / levels for _ in weights] for _ in "ab"
    )
    scores = cube(first, second)
    expected = by_brute_force(zip(weights, first, second, strict=True))
    found = p_of(scores, distinct(scores), weights)
    assert found == pytest.approx(expected, abs=1e-9 if levels < 10 else 0.005)


@pytest.mark.parametrize("seed", range(6))
def test_pairs_weigh_the_same_and_their_runs_are_not_mixed(seed):
    scores = np.random.default_rng(seed).integers(0, 5, (2, 2, 2, 3)) / 4
    scores[:, :, 1, 2] = np.nan
    runs = [scores[:, task, pair, : 3 - pair] for task, pair in product(range(2), repeat=2)]
    expected = by_brute_force((1, *it) for it in runs)
    assert p_of(scores, distinct(scores)) == pytest.approx(expected)


def test_a_noisy_task_is_not_compared_with_orders_that_would_count_once():
    first = [[1, 1, 0], [1, 1, 0], [1, 0, 0], [1, 0.5, 1], [0, 1, 0]]
    second = [[0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0], [1, 0, 1]]
    expected = by_brute_force(zip([1] * 5, first, second, strict=True), leave_out_steady=True)
    assert p_of(cube(first, second)) == pytest.approx(expected)


def mean_difference(first, second, axis):
    return (first - second).mean(axis=axis)


@pytest.mark.parametrize(("tasks", "within"), [(12, 1e-9), (60, 0.015), (400, 0.02)])
def test_one_run_a_task_is_scipys_sign_flip_test(tasks, within):
    first, second = np.random.default_rng(tasks).integers(0, 101, (2, tasks)) / 100
    first = np.minimum(first + round(0.7 / tasks**0.5, 2), 1)
    expected = stats.permutation_test(
        (first, second), mean_difference, permutation_type="samples", n_resamples=20_000, rng=0
    )
    found = p_of(cube(first[:, None], second[:, None]))
    assert found == pytest.approx(expected.pvalue, abs=within)


@pytest.mark.parametrize(("runs", "within"), [(7, 0.003), (60, 0.015), (400, 0.01)])
def test_one_task_is_scipys_two_sample_test(runs, within):
    first, second = np.random.default_rng(runs).uniform(0.2, 0.8, (2, runs))
    first += second.mean() - first.mean() + 0.5 / runs**0.5
    expected = stats.permutation_test((first, second), mean_difference, n_resamples=20_000, rng=0)
    assert p_of(cube([first], [second])) == pytest.approx(expected.pvalue, abs=within)


@pytest.mark.parametrize(("up", "down"), [(9, 1), (60, 40), (1_050, 950), (50_300, 49_700)])
def test_binary_tasks_give_the_sign_test_at_any_size(up, down):
    first = np.repeat([1.0, 0.0], [up, down])
    scores = np.array([first, 1 - first])[:, :, None, None]
    assert p_of(scores) == pytest.approx(stats.binomtest(up, up + down).pvalue, rel=0.002)


@pytest.mark.parametrize("wins", [(9, 1), (530, 480)])
def test_a_thousand_binary_repeats_give_fishers_test(wins):
    scores = cube(*([np.arange(1000) < it] for it in wins))
    expected = stats.fisher_exact([[it, 1000 - it] for it in wins], alternative="greater")
    assert p_of(scores) == pytest.approx(2 * expected.pvalue, rel=0.005)


def test_a_few_large_changes_among_many_tiny_ones_are_not_taken_as_normal():
    tiny = np.random.default_rng(0).normal(0, 1e-4, 2_500)
    differences = np.concatenate([[0.5] * 4, tiny, -tiny])
    scores = np.array([0.4 + differences, 0.4 + 0 * differences])[:, :, None, None]
    # All four fall this way one time in 16, and the tiny ones then lead half of the time.
    assert p_of(scores) == pytest.approx(2 / 16 / 2, abs=0.001)


def test_a_duel_flips_each_run_by_itself():
    wins = np.array([[1, 1, 0, 1], [1, 0.5, 1, 1], [0, 1, 1, 1], [1, 1, 1, 1]])
    # The last task only repeats itself, so its four runs are one flip.
    flips = [(1, [it], [1 - it]) for it in wins[:3].ravel()] + [(4, [1], [0])]
    assert p_of(cube(wins, 1 - wins), duel=True) == pytest.approx(by_brute_force(flips))


@pytest.mark.parametrize(
    ("first", "lengths", "greedy", "once"),
    [
        ([1, 1, 1], None, None, True),
        ([1, 1, 1], [7, 7, 7], False, True),
        ([1, 1, 1], [7, np.nan, 8], None, True),
        ([1, 1, 1], [7, 7, 8], None, False),
        ([1, 1, 0], None, None, False),
        ([1, 1, 0], [7, 7, 8], True, True),
        ([1, 1, 1], [7, 8, 9], True, True),
        ([1, 1, 0], [7, 8, 9], True, True),
        ([1, 0.5, 0], [7, 8, 9], True, True),
    ],
)
def test_what_counts_once(first, lengths, greedy, once):
    second = [0, 0.1, 0.2] if greedy else [0, 0, 0]
    known = cube([lengths], [[5, 5, 5]]) if lengths else None
    assert draws_of(cube([first], [second]), known, greedy=greedy).repeated.tolist() == [once]


def test_a_task_is_one_draw_over_all_its_pairs_or_else_one_for_each():
    scores = np.zeros((2, 3, 2, 4))
    scores[0] = 1
    assert p_of(scores) == pytest.approx(2 / 2**3)
    scores[0, :, 1] = 0.5
    assert p_of(scores) == pytest.approx(2 / 2**6)
    assert p_of(scores, greedy=True) == pytest.approx(2 / 2**3)


@pytest.mark.parametrize("seed", range(24))
def test_the_interval_agrees_with_the_test_whatever_the_order(seed):
    rng = np.random.default_rng(seed)
    shape = (2, rng.integers(1, 12), rng.integers(1, 3), rng.integers(1, 6))
    scores = rng.random(shape) ** np.array([1, rng.uniform(0.3, 3)]).reshape(2, 1, 1, 1)
    scores, alpha = scores.round(seed % 3 * 2), rng.choice([0.05, 0.01])
    found = judged(scores, alpha=alpha)
    assert found.estimate == pytest.approx((scores[0] - scores[1]).mean())
    assert found.low <= found.estimate <= found.high
    assert (found.low > 0 or found.high < 0) == (found.p_zero <= alpha)
    reordered = judged(rng.permuted(rng.permutation(scores, axis=1), axis=3), alpha=alpha)
    assert (*reordered.p_zero, *reordered.low) == pytest.approx((*found.p_zero, *found.low))
    assert judged(scores[::-1], alpha=alpha).p_zero == pytest.approx(found.p_zero)


@pytest.mark.parametrize(("runs", "chance"), [((2, 2), 0.5), ((3, 3), 0.3), ((1, 3), 0.25)])
def test_a_noisy_model_gets_few_false_verdicts(runs, chance):
    """Which tasks count once depends on the scores, and that must not bias the test."""
    tasks, false = 6, np.zeros(2)
    kinds = [*product(*(range(it + 1) for it in runs))]
    chances = np.array([stats.binom.pmf(it, runs, chance).prod() for it in kinds])
    studies = np.random.default_rng(0).multinomial(tasks, chances, 500)
    for counts, times in zip(*np.unique(studies, axis=0, return_counts=True), strict=True):
        wins = np.repeat(kinds, counts, axis=0).T
        found = judged(
            cube(*(np.arange(n) < it[:, None] for n, it in zip(runs, wins, strict=True)))
        )
        false += times * np.array([found.low[0] > 0, found.high[0] < 0])
    assert false.max() / len(studies) <= 0.025


@pytest.mark.slow
@pytest.mark.parametrize(("model", "kind"), [*product(MODELS[:-1], KINDS)])
def test_error_rates(model, kind):
    """The bounds allow for the Monte Carlo error of so few studies."""
    rng = np.random.default_rng(0)
    assert rates(model, kind, np.zeros((100, 6)), 6, rng)["helps"] <= 0.06
    effects = np.concatenate([*effects_of(6, 20, rng).values()])
    assert rates(model, kind, effects, 6, rng)["covers"] >= 0.92


@pytest.mark.parametrize(("greedy", "is_once"), [(None, True), (False, False)])
def test_a_rare_flip_makes_no_new_draws_unless_the_model_is_known_to_sample(greedy, is_once):
    scores = np.zeros((2, 3, 1, 10))
    scores[0] = 1
    scores[0, 0, 0, 0] = 0
    lengths, doubt = np.full(scores.shape, np.nan), np.zeros(scores.shape, bool)
    assert find_draws(scores, lengths, doubt, greedy=greedy).once[0, 0] == is_once
