"""Error spending, against another implementation, a normal integral and simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import ndtr

from benchmarks.stopping import draw, simulate
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import Sample
from skillrc.stats.sequential import Level, boundaries, chance_of_a_verdict, is_settled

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


def test_stopping_saves_episodes_and_keeps_its_error_rate():
    papers, null = (simulate(draw("three pairs", it, 134, 2000), it) for it in (0.127, 0))
    assert papers.saved >= 0.35
    assert papers.helps >= papers.helps_if_fixed - 0.02
    assert null.helps <= 0.03
    assert min(papers.coverage, null.coverage) >= 0.95
