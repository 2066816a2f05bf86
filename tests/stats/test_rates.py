import numpy as np
import pytest
from scipy.stats import binomtest

from skillrc.stats.rates import rate_interval

RUNS = 600


def even(shares, units=None):
    shares = np.asarray(shares, dtype=float)
    units = np.arange(len(shares)) if units is None else units
    return rate_interval(shares, np.full(len(shares), 1 / len(shares)), units)


@pytest.mark.parametrize(("yes", "tasks"), [(0, 1), (0, 10), (3, 10), (10, 10), (49, 49), (7, 134)])
def test_with_one_episode_a_task_it_is_the_exact_binomial_interval(yes, tasks):
    exact = binomtest(yes, tasks).proportion_ci()
    assert even(np.arange(tasks) < yes) == pytest.approx((yes / tasks, exact.low, exact.high))


def test_a_cluster_is_one_trial():
    assert even(np.zeros(40), np.arange(40) // 10).high == pytest.approx(1 - 0.025 ** (1 / 4))


@pytest.mark.parametrize("rate", [0.02, 0.2, 0.5, 0.9])
@pytest.mark.parametrize("alike", [0.01, 0.5, 0.99])
@pytest.mark.parametrize(
    ("sizes", "repeats"), [([1] * 8, 5), ([1] * 60, 3), ([5] * 12, 2), ([30, 10, *[1] * 20], 1)]
)
def test_it_covers_the_rate_however_alike_a_clusters_episodes_are(rate, alike, sizes, repeats):
    """Each cluster draws its chance from a beta, in which its episodes correlate by `alike`."""
    rng, units = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    spread = 1 / alike - 1
    chances = rng.beta(rate * spread, (1 - rate) * spread, (RUNS, len(sizes)))[:, units]
    found = (even(it, units) for it in rng.binomial(repeats, chances) / repeats)
    assert np.mean([it.low <= rate <= it.high for it in found]) >= 0.94
