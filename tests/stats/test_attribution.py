import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

from skillrc.stats.attribution import (
    Stage,
    attribute,
    balanced_halves,
    detectable_item_effect,
    effects_by_task,
)
from skillrc.stats.sample import Sample, TooFewError


def stage(effects, tasks, rng, noise=0.3, pairs=2):
    halves = balanced_halves(tasks * pairs, len(effects), rng).reshape(tasks, pairs, -1)
    differences = np.where(halves, 1, -1) @ effects + rng.normal(0, noise, (tasks, pairs))
    return Stage(differences, halves, Sample.of(tasks))


def judged(screen, confirmation):
    both = Stage(
        np.concatenate([screen.differences, confirmation.differences]),
        np.concatenate([screen.halves, confirmation.halves]),
        Sample.of(len(screen.halves) + len(confirmation.halves)),
    )
    return attribute(screen, confirmation, both, margin=0.05, fdr=0.1)


@settings(max_examples=25)
@given(items=st.integers(1, 70), seed=st.integers(0, 1000))
def test_no_item_is_confounded_with_another(items, seed):
    signs = np.where(balanced_halves(256, items, np.random.default_rng(seed)), 1, -1)
    assert np.array_equal(signs.T @ signs, 256 * np.eye(items))


def test_effects_and_their_errors_are_those_of_a_clustered_regression():
    rng = np.random.default_rng(0)
    halves, differences = rng.random((30, 3, 5)) < 0.5, rng.normal(size=(30, 3))
    x, y = np.where(halves, 1.0, -1).reshape(-1, 5), differences.ravel()
    fit, bread = np.linalg.lstsq(x, y, rcond=None)[0], np.linalg.inv(x.T @ x)
    meat = np.zeros((5, 5))
    for rows in np.split(np.arange(90), 30):
        correction = fractional_matrix_power(np.eye(3) - x[rows] @ bread @ x[rows].T, -0.5)
        score = x[rows].T @ correction @ (y - x @ fit)[rows]
        meat += np.outer(score, score)
    by_task = effects_by_task(differences, halves)
    assert by_task.mean(axis=0) == pytest.approx(fit)
    assert by_task.var(axis=0, ddof=1) / 30 == pytest.approx(np.diag(bread @ meat @ bread), 1e-3)


def test_a_task_s_difficulty_and_an_interaction_of_two_items_bias_nothing():
    rng = np.random.default_rng(1)
    halves = balanced_halves(64, 4, rng).reshape(32, 2, 4)

    def score(true):
        return np.arange(32)[:, None] / 100 + 0.1 * true[..., 0] + 0.2 * true[..., 1] * true[..., 2]

    found = effects_by_task(score(halves) - score(~halves), halves)
    # Each of the two helps only while the other is true, which is half of the time.
    assert found.mean(axis=0) == pytest.approx([0.1, 0.1, 0.1, 0])


def test_only_what_holds_on_fresh_tasks_gets_a_verdict():
    rng = np.random.default_rng(2)
    screen = stage(np.array([0.2, -0.2, 0.3, 0.3, 0, 0]), 300, rng)
    found = judged(screen, stage(np.array([0.2, -0.2, -0.03, -0.3, 0.3, 0]), 300, rng))
    assert found.screened.tolist() == [True, True, True, True, False, False]
    assert found.directions.tolist() == [1, -1, 0, 0, 0, 0]


def test_a_few_tasks_without_a_difference_rule_nothing_out():
    rng = np.random.default_rng(3)
    found = judged(*(stage(np.zeros(3), 12, rng, noise=0, pairs=16) for _ in range(2)))
    assert not found.confirmed.any()
    assert (found.both.high > 0.05).all()


def test_differences_for_each_item_give_what_a_fit_for_each_gives():
    rng = np.random.default_rng(5)
    halves, differences = rng.random((30, 3, 5)) < 0.5, rng.normal(size=(30, 3, 5))
    apart = [effects_by_task(differences[..., n], halves)[:, n] for n in range(5)]
    assert effects_by_task(differences, halves) == pytest.approx(np.column_stack(apart))


def test_too_few_pairs_are_refused():
    halves = balanced_halves(8, 5, np.random.default_rng(0)).reshape(4, 2, 5)
    with pytest.raises(TooFewError, match="8 pair"):
        effects_by_task(np.zeros((4, 2)), halves)


def test_the_detectable_effect_is_found_four_times_in_five():
    rng, error = np.random.default_rng(4), 0.5 / np.sqrt(192)
    effect = detectable_item_effect([error, error, error / np.sqrt(2)], items=8, fdr=0.1)
    effects = np.array([effect, *[0] * 7])
    runs = [judged(*(stage(effects, 96, rng, noise=0.5) for _ in range(2))) for _ in range(200)]
    assert np.mean([it.confirmed[0] for it in runs]) == pytest.approx(0.8, abs=0.07)
    assert np.mean([it.confirmed[1:].any() for it in runs]) < 0.1
