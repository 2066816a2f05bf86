"""Error spending, against another implementation, a normal integral and simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import ndtr

from benchmarks.stopping import MIXES, draw, on_the_card, simulate
from benchmarks.top_ups import helped
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import Sample
from skillrc.stats.sequential import Level, boundaries, chance_of_a_verdict, is_settled, run_noise

LOOKS = (27, 54, 80, 107, 134)


def test_five_even_looks_have_the_known_boundaries():
    # From spotify-confidence 4.1.0, with rho=2 and two sides.
    known = [3.0902, 2.7141, 2.4728, 2.2799, 2.1140]
    assert boundaries((1, 2, 3, 4, 5)) == pytest.approx(known, abs=1e-4)


@settings(max_examples=10)
@given(st.integers(5, 95), st.sampled_from([1e-4, 0.05, 0.2]))
def test_two_looks_spend_their_shares(percent, alpha):
    (first, last), r = boundaries((percent, 100), alpha), (percent / 100) ** 0.5

    def crosses_later(z):
        return np.exp(-z * z / 2) * ndtr((r * z - last) / (1 - r * r) ** 0.5) / (2 * np.pi) ** 0.5

    assert ndtr(-first) == pytest.approx(alpha / 2 * r**4, rel=1e-5)
    assert ndtr(-first) + quad(crosses_later, -9, first)[0] == pytest.approx(alpha / 2, rel=1e-4)


@pytest.mark.parametrize("look", [1, 3, 5])
def test_a_repeated_p_value_is_the_alpha_whose_boundary_it_touches(look):
    overall = np.array([0.0004, 0.017, 0.05, 0.3])
    nominal = np.array([2 * ndtr(-boundaries(LOOKS, it)[look - 1]) for it in overall.tolist()])
    assert Level(LOOKS, look).repeated(nominal) == pytest.approx(overall, rel=0.01)
    assert Level(LOOKS, look).repeated(np.array([0.0, 1.0])).tolist() == [0, 1]


def test_equivalence_that_is_within_reach_is_waited_for():
    tied = adjusted_t(np.zeros((27, 1)), Sample.of(27), 0.05)
    assert not is_settled(
        "undecided", chance_of_a_verdict(tied.estimate, tied.se, Level(LOOKS, 1), 0.05).item()
    )
    noisy = adjusted_t(np.resize([1.0, -1, 0, 0], (80, 1)), Sample.of(80), 0.05)
    chance = chance_of_a_verdict(noisy.estimate, noisy.se, Level(LOOKS, 3), 0.05).item()
    # A z of 0 at 60% of the tasks: the last one is normal, with a variance of 0.4 / 0.6.
    assert chance == pytest.approx(2 * ndtr(-2.114 / (54 / 80) ** 0.5), rel=0.1)
    assert is_settled("undecided", chance)


def test_repeats_that_agree_leave_no_hope_of_a_verdict():
    differences = np.resize([1.0, -1, 1, 0, 0, 0, 0, -1, 1, 0], (3, 100))
    differences[2] = np.nan
    found = adjusted_t(differences[0][:, None], Sample.of(100), 0.05)
    level = Level((100, 200, 300), 2, runs=3)
    hopeful, measured = (
        chance_of_a_verdict(found.estimate, found.se, level, 0.05, noise).item()
        for noise in (np.inf, run_noise(differences))
    )
    assert measured < 0.001 < 0.1 < hopeful


def test_stopping_saves_half_of_the_episodes_and_keeps_its_error_rate():
    rng = np.random.default_rng(0)
    papers, null = (
        simulate(draw([it], MIXES["a third"], (3, 134, 1000), rng), [it]) for it in (0.127, 0)
    )
    assert papers.played.mean() <= 0.5
    assert (papers.verdicts == "helps").mean() >= (papers.fixed_verdicts == "helps").mean() - 0.03
    assert (null.verdicts == "helps").mean() <= 0.025
    assert min(papers.covered.mean(), null.covered.mean()) >= 0.95


def test_stopping_each_arm_saves_a_quarter_on_two_executors():
    assert on_the_card(MIXES["a third"], 300)[0] >= 0.25


def test_five_top_ups_add_next_to_no_false_verdicts():
    first, ours, unguarded = helped("as many tasks again", 40, 0, 6000)
    assert ours <= min(first + 0.004, 0.025)
    assert unguarded > 0.05
