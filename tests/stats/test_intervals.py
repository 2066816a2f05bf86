from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import calibration, headline
from skillrc.stats.intervals import adjusted_t, bootstrap
from skillrc.stats.sample import Sample, hochberg, verdict

RNG = np.random.default_rng(1)
FAMILIES = np.repeat(range(4), [10, 20, 44, 60])
DIFFERENCES = RNG.normal(0.1, 0.3, 134) + 0.3 * (FAMILIES == 0)
CLUSTERS = np.sort(RNG.integers(40, size=134))


def resampled(sample, differences=DIFFERENCES):
    return bootstrap(differences[:, None], sample, 0.05, 20_000, np.random.default_rng(0))


def scipys(samples, statistic, **options):
    return stats.bootstrap(
        samples, statistic, n_resamples=20_000, method="percentile", random_state=2, **options
    )


def assert_agree(ours, theirs):
    # A bound's Monte Carlo error is about 0.02 standard errors, on either side.
    assert (ours.low[0], ours.high[0]) == pytest.approx(
        theirs.confidence_interval, abs=0.1 * ours.se[0]
    )
    assert ours.se[0] == pytest.approx(theirs.standard_error, rel=0.025)


def test_the_plain_bootstrap_agrees_with_scipy():
    assert_agree(resampled(Sample.of(134)), scipys((DIFFERENCES,), np.mean))
    assert resampled(Sample.of(134)).low == resampled(Sample.of(134)).low


@pytest.mark.parametrize("equal", [False, True])
def test_the_stratified_bootstrap_agrees_with_scipy(equal):
    def statistic(*families, axis):
        sizes = None if equal else [family.shape[axis] for family in families]
        return np.average([family.mean(axis) for family in families], axis=0, weights=sizes)

    theirs = scipys([DIFFERENCES[family == FAMILIES] for family in range(4)], statistic)
    sample = Sample.of(134, families=FAMILIES, equal_families=equal)
    assert_agree(resampled(sample), theirs)
    adjusted = adjusted_t(DIFFERENCES[:, None], sample, 0.05, pseudo=0)
    assert adjusted.se[0] == pytest.approx(theirs.standard_error, rel=0.05)


def test_the_cluster_bootstrap_agrees_with_scipy():
    differences = DIFFERENCES + np.sin(CLUSTERS) / 3
    names = np.unique(CLUSTERS)
    totals = [
        [differences[name == CLUSTERS].sum() for name in names],
        [(name == CLUSTERS).sum() for name in names],
    ]
    theirs = scipys(totals, lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis), paired=True)
    assert_agree(resampled(Sample.of(134, clusters=CLUSTERS), differences), theirs)


@given(st.lists(st.sampled_from([-1, -1 / 3, 0, 0, 2 / 3, 1]), min_size=1, max_size=40))
def test_the_adjusted_interval_is_a_t_interval_with_two_more_tasks(differences):
    ours = adjusted_t(np.array(differences, float)[:, None], Sample.of(len(differences)), 0.05)
    theirs = stats.ttest_1samp([*differences, 1, -1], 0)
    assert (ours.low[0], ours.high[0]) == pytest.approx(theirs.confidence_interval())
    assert (ours.estimate[0], ours.p_zero[0]) == pytest.approx(
        (np.mean(differences), theirs.pvalue)
    )


@pytest.mark.parametrize("shape", [(2, 40), (4, 30), (20, 10)])
def test_clusters_are_covered_however_few(shape):
    ours, ignored, _ = calibration.cluster_coverage(*shape, 1000)
    assert ignored < 0.89 < 0.94 < ours


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-0.05, 0.05, "equivalent"),
        (0.01, 0.04, "helps"),
        (0.01, 0.06, "helps"),
        (-0.2, -0.001, "hurts"),
        (0, 0.2, "undecided"),
        (-0.019, 0.117, "undecided"),
    ],
)
def test_the_first_verdict_that_fits(low, high, expected):
    assert verdict(low, high, 0.05) == expected


def test_hochberg():
    # From the largest down, these are multiplied by 1 to 5, and none may pass the one before.
    assert hochberg([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.08, 0.08, 0.025, 0.6])


def test_false_equivalent_is_under_five_percent_at_every_size():
    for tasks, breaks in product(range(50, 260), (0, 0.002)):
        assert calibration.exact_false_equivalent(tasks, breaks) <= 0.05, tasks


def test_a_headline_over_many_rows_is_false_no_more_often_than_one_row():
    alone, together = headline.claims(headline.p_values(2, 4, 3, 0, 2000))
    assert together.any(axis=1).mean() <= 0.06 < 0.2 < alone.any(axis=1).mean()


@pytest.mark.parametrize("tasks", [20, 134])
def test_a_slice_of_the_calibration(tasks):
    points = [
        p for p in calibration.grid([tasks]) if p.base_rate in (0.5, 0.95) and p.effect != 0.2
    ]
    found = calibration.summarise({point: calibration.simulate(point, 2000) for point in points})
    slack = 3 * (0.05 * 0.95 / 2000) ** 0.5
    assert found["lowest coverage"] >= 0.935 - slack
    assert not found["highest, mid and noisy"] > 0.975 + slack / 2
    assert found["false helps"] <= 0.035 + slack / 2
    assert found["false equivalent"] <= 0.05 + slack
