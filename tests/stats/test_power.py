import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks import calibration
from benchmarks import power as benchmark
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.power import (
    Spread,
    chances,
    half_width,
    measure_spread,
    smallest_effect,
    smallest_margin,
    split_noise,
    tasks_for,
    tasks_for_half_width,
)
from skillrc.stats.sample import Sample

FAMILIES = np.repeat([0, 1, 2], [30, 20, 10])
CLUSTERS = np.arange(60) // 3


@pytest.mark.parametrize("alpha", [0.05, 0.01])
def test_a_large_study_has_the_power_of_the_noncentral_t(alpha):
    critical = stats.t.isf(alpha / 2, 1999)
    for effect in (0.02, 0.04, 0.06):
        found = chances(Spread(0.8), 2000, effect, 0.01, alpha)
        for chance, distance in ((found.helps, effect), (found.no_worse, effect + 0.01)):
            expected = stats.nct.sf(critical, 1999, distance / 0.8 * 2000**0.5)
            assert chance == pytest.approx(expected, abs=0.003)


def test_small_effects_need_the_textbook_number_of_tasks():
    z, sd = stats.norm.ppf, 0.8
    sizes = {
        ("helps", 0.04): ((z(0.975) + z(0.8)) * sd / 0.04) ** 2,
        ("hurts", -0.04): ((z(0.975) + z(0.8)) * sd / 0.04) ** 2,
        ("no_worse", 0): ((z(0.975) + z(0.8)) * sd / 0.02) ** 2,
        ("equivalent", 0): ((z(0.975) + z(0.9)) * sd / 0.02) ** 2,
    }
    for (goal, effect), expected in sizes.items():
        assert tasks_for(goal, Spread(sd), effect, 0.02) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("up", "down", "margin"), [(0.3, 0.1, 0.05), (0.05, 0.15, 0.3), (0.1, 0, 0.3)]
)
def test_the_chances_of_binary_differences_are_exact(up, down, margin):
    tasks = 24
    counts = [(a, b, tasks - a - b) for a in range(tasks + 1) for b in range(tasks + 1 - a)]
    studies = np.array([np.repeat([1.0, -1.0, 0.0], it) for it in counts]).T
    found = adjusted_t(studies, Sample.of(tasks), margin)
    verdicts = calibration.verdicts(found, margin)
    odds = stats.multinomial.pmf(counts, tasks, [up, down, 1 - up - down])
    expected = [odds[verdicts == name].sum() for name in ("helps", "hurts", "equivalent")]
    spread = Spread((up + down - (up - down) ** 2) ** 0.5, binary=True)
    assert chances(spread, tasks, up - down, margin) == pytest.approx(
        (*expected, odds[(found.low > -margin) & (found.p_loss <= 0.05)].sum()), abs=1e-4
    )


@pytest.mark.parametrize(
    "sample",
    [
        Sample.of(60),
        Sample.of(60, families=FAMILIES),
        Sample.of(60, families=FAMILIES, equal_families=True),
        Sample.of(60, clusters=CLUSTERS),
    ],
)
def test_a_pilot_predicts_its_own_interval(sample):
    differences = np.tile([1.0, 1, 0, 0, -1, 0, 0, 0, 0, -1], 6)
    found = adjusted_t(differences[:, None], sample, 0.05)
    predicted = half_width(measure_spread(differences, sample)[0], 60)
    assert predicted == pytest.approx((found.high - found.low)[0] / 2, rel=0.002)


def test_the_size_for_a_half_width_is_the_first_that_the_interval_meets():
    def real_half_width(tasks):
        values = np.arange(tasks) - (tasks - 1) / 2
        values *= 0.36 / values.std(ddof=1)
        return adjusted_t(values[:, None], Sample.of(tasks), 0.05).high[0]

    tasks = tasks_for_half_width(Spread(0.36), 0.05)
    assert real_half_width(tasks) <= 0.05 < real_half_width(tasks - 1)


def test_an_effect_within_the_margin_shows_in_the_end():
    assert chances(Spread(0.36), 10_000, 0.02, 0.05).helps > 0.999
    assert tasks_for("equivalent", Spread(0.36), 0.06, 0.05) is None


@settings(max_examples=8)
@given(st.floats(0, 1), st.integers(2, 2000), st.booleans(), st.none() | st.floats(0.01, 1))
def test_what_is_said_to_be_within_reach_is(sd, tasks, binary, step):
    spread = Spread(sd, binary, step)
    if effect := smallest_effect(spread, tasks, 0.05):
        found = chances(spread, tasks, effect, 0.05)
        assert 0.8 <= found.helps <= found.decided <= 1 + 1e-9
        assert chances(spread, tasks, effect - 1e-4, 0.05).helps < 0.8 + 1e-9
    if margin := smallest_margin(spread, tasks):
        assert chances(spread, tasks, 0, margin).equivalent >= 0.8


def test_tied_tasks_do_not_show_that_there_is_no_spread():
    spread, low, high = measure_spread(np.zeros(30), Sample.of(30))
    assert (spread.sd, low) == (0, 0)
    assert high**2 == pytest.approx(stats.chi2.ppf(0.975, 2) / 2 / 30)


def test_planted_parts_of_the_variance_are_found():
    rng = np.random.default_rng(0)
    runs = rng.normal(0, 0.3, 4000) + rng.normal(0, 0.2, (3, 1, 4000))
    runs = runs + rng.normal(0, 0.4, (3, 2, 4000)) + np.array([0, 0.3, 0.6])[:, None, None]
    assert split_noise(runs) == pytest.approx((0.04 / 3, 0.16 / 6), rel=0.1)
    assert split_noise(runs[:, :1]) == (pytest.approx(0.2 / 3, rel=0.1), None)
    assert split_noise(runs[:1, :1]) == (None, None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "graded", "clustered"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_predicted_power_is_within_five_points_of_simulated(kind, repeats):
    for effect, correlation in ((0, 0.95), (0.08, 0.95), (0.15, 0.5)):
        setting = benchmark.Setting(kind, repeats, 0.5, effect, correlation)
        differences = benchmark.population(setting, np.random.default_rng(0))
        for point in benchmark.compare(setting, differences, (60, 300), 2000):
            assert point.predicted == pytest.approx(point.simulated, abs=0.05), point
