import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skillrc.stats._intervals import adjusted_t, paired_interval
from skillrc.stats._verdicts import verdict


def test_the_bootstrap_agrees_with_scipy():
    differences = np.random.default_rng(1).normal(0.1, 0.33, 134)
    ours = paired_interval(differences, 1, 20_000, seed=0)
    theirs = stats.bootstrap(
        (differences,), np.mean, n_resamples=20_000, method="percentile", rng=2
    )
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.003)
    assert ours.se == pytest.approx(theirs.standard_error, rel=0.03)
    assert ours == paired_interval(differences, 1, 20_000, seed=0)


def test_the_adjusted_interval_is_a_t_interval_with_two_more_tasks():
    ours = adjusted_t(np.array([1.0, 0, 0, 0, 0, 0, 1, 0]), reach=1)
    theirs = stats.ttest_1samp([1, 0, 0, 0, 0, 0, 1, 0, 1, -1], 0).confidence_interval()
    assert (ours.estimate, ours.low, ours.high) == pytest.approx((0.25, *theirs))


@pytest.mark.parametrize("tasks", [1, 2, 10, 30])
def test_a_few_tied_tasks_are_not_equivalent(tasks):
    interval = paired_interval(np.zeros(tasks), 1, 1000, seed=0)
    assert verdict(interval.low, interval.high, 0.05) == "undecided"


@given(st.lists(st.sampled_from([-1, -1 / 3, 0, 0, 2 / 3, 1]), min_size=1, max_size=40))
def test_an_interval_has_width_and_holds_its_estimate(differences):
    interval = paired_interval(np.array(differences, dtype=float), 1, 1000, seed=0)
    assert -1 <= interval.low <= interval.estimate <= interval.high <= 1
    assert interval.low < interval.high


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-0.05, 0.05, "equivalent"),
        (0.01, 0.04, "equivalent"),
        (0.01, 0.06, "helps"),
        (-0.2, -0.001, "hurts"),
        (0, 0.2, "undecided"),
        (-0.019, 0.117, "undecided"),
    ],
)
def test_the_first_verdict_that_fits(low, high, expected):
    assert verdict(low, high, 0.05) == expected
