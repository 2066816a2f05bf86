"""Coverage when the placebo's seed, or the pool, has an effect of its own."""

import numpy as np
import pytest
from scipy import stats

from skillrc import analyze
from skillrc.stats.intervals import adjusted_t, allowing_for_seeds, over_pools
from skillrc.stats.sample import Sample
from tests.support.outcomes import find, rows

TASKS, RUNS, TRUTH = 134, 2000, 0.1
SAMPLE = Sample.of(TASKS)


def coverage(low, high):
    return np.mean((np.array(low) <= TRUTH) & (np.array(high) >= TRUTH))


@pytest.mark.parametrize("seeds", [2, 5, 30, TASKS])
@pytest.mark.parametrize("spread", [0, 0.15])
def test_the_spread_between_seeds_is_inside_the_interval(seeds, spread):
    rng, codes = np.random.default_rng(0), np.arange(TASKS) % seeds
    differences = (
        rng.normal(TRUTH, 0.35, (TASKS, RUNS)) + rng.normal(0, spread, (seeds, RUNS))[codes]
    )
    plain = adjusted_t(differences, SAMPLE, 0.05)
    found = allowing_for_seeds(plain, differences, SAMPLE.weights, codes, 0.05)
    assert coverage(found.low, found.high) >= 0.935
    if spread and seeds <= 5:
        assert coverage(plain.low, plain.high) < 0.75
    assert ((found.p_zero < 0.05) == ((found.low > 0) | (found.high < 0))).mean() > 0.99


def test_with_equal_shares_it_is_the_t_interval_of_the_seeds_means():
    means = np.array([-0.3, 0.1, 0.2, 0.6])
    differences, sample = np.tile(means, 30)[:, None], Sample.of(120)
    plain = adjusted_t(differences, sample, 0.05)
    found = allowing_for_seeds(plain, differences, sample.weights, np.arange(120) % 4, 0.05)
    expected = stats.ttest_1samp(means, 0)
    assert [found.low[0], found.high[0]] == pytest.approx([*expected.confidence_interval()])
    assert found.p_zero[0] == pytest.approx(expected.pvalue)


def test_an_analysis_allows_for_the_seeds_where_the_placebo_takes_part():
    means = [0.1, 0.2, 0.5, 0.8]
    table = rows(none=[0] * 120, true=[1] * 120)
    for n, row in enumerate(rows(placebo=means * 30)):
        table.append(row | {"placebo_seed": n % 4})
    effects = analyze(table)["effects"]
    context, expected = find(effects, effect="context"), stats.ttest_1samp(means, 0)
    assert [context["low"], context["high"]] == pytest.approx([*expected.confidence_interval()])
    assert find(effects, effect="gain")["low"] > 0.9


@pytest.mark.parametrize("pools", [2, 3, 8])
@pytest.mark.parametrize("spread", [0, 0.02, 0.1])
def test_a_methods_interval_covers_the_mean_of_all_its_pools(pools, spread):
    rng = np.random.default_rng(1)
    runs = rng.normal(TRUTH, 0.25, (RUNS, TASKS, 1)) + rng.normal(0, 0.25, (RUNS, TASKS, pools))
    runs += rng.normal(0, spread, (RUNS, 1, pools))
    plain = adjusted_t(runs.mean(axis=2).T, SAMPLE, 0.05)
    found = [
        over_pools(run, SAMPLE.weights, low, high)
        for run, low, high in zip(runs, plain.low, plain.high, strict=True)
    ]
    covered = coverage([it.low for it in found], [it.high for it in found])
    print(pools, spread, covered)
    assert covered >= 0.935
    if spread == 0.1:
        seen = np.mean([it.beyond_noise**2 for it in found])
        assert seen == pytest.approx(spread**2, rel=0.1)
