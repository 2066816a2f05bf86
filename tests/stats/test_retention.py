import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.retention_coverage import Point, simulate
from skillrc.stats.retention import Gain, class_of, retention


def around(estimate, below, above=None):
    return Gain(estimate, estimate - below, estimate + (below if above is None else above))


@pytest.mark.parametrize("held_out", [0.3, 0.05, 0.0, -0.02, -0.3])
def test_symmetric_intervals_give_fiellers_textbook_bounds(held_out):
    # (held_out - r * 0.4)^2 = 0.05^2 + r^2 * 0.1^2
    roots = np.roots([0.4**2 - 0.1**2, -2 * held_out * 0.4, held_out**2 - 0.05**2])
    found = retention(around(held_out, 0.05), around(0.4, 0.1))
    assert found.estimate == pytest.approx(held_out / 0.4)
    assert found.bounds == pytest.approx(sorted(roots), abs=1e-8)


def test_it_needs_a_training_gain_and_is_unbounded_without_a_clear_one():
    assert retention(around(0.2, 0.1), around(0, 0.1)) is None
    assert retention(around(-0.2, 0.1), around(-0.3, 0.1)) is None
    found = retention(around(0.2, 0.01), around(0.1, 0.1))
    assert (found.estimate, found.bounds, found.uncertain) == (2, None, True)


def test_classes_and_their_edges():
    assert [class_of(it) for it in (-1, 0, 0.01, 0.99, 1, 2)] == [
        *("none", "none", "partial", "partial", "full", "full")
    ]
    assert class_of(retention(around(0.3, 0.1), around(0.1 + 0.2, 0.1)).estimate) == "full"
    uncertain = [
        retention(around(it, 0.03), around(0.4, 0.03)).uncertain for it in (0.02, 0.2, 0.39)
    ]
    assert uncertain == [True, False, True]


WIDTHS = st.integers(1, 50).map(lambda it: it / 100)


@settings(max_examples=60)
@given(st.integers(-50, 50), WIDTHS, WIDTHS, WIDTHS, WIDTHS, WIDTHS)
def test_a_bound_is_where_the_difference_just_reaches_zero(top, a, b, train_low, c, d):
    held_out, train = around(top / 100, a, b), around(train_low + c, c, d)
    found = retention(held_out, train)
    low, high = found.bounds
    assert low <= found.estimate <= high
    reach = np.hypot(a, low * (d if low > 0 else c)), np.hypot(b, high * (c if high > 0 else d))
    assert held_out.estimate - low * train.estimate == pytest.approx(reach[0], abs=1e-7)
    assert high * train.estimate - held_out.estimate == pytest.approx(reach[1], abs=1e-7)


@pytest.mark.parametrize("tasks", [20, 60, 200])
@pytest.mark.parametrize("truth", [0, 0.5, 1])
def test_coverage_with_binary_outcomes(tasks, truth):
    found = simulate(Point(tasks, tasks, 0.2, 0.4, truth, 0.5), 1000, np.random.default_rng(0))
    assert 0.93 <= found.coverage <= (0.995 if tasks == 20 else 0.98)
    assert found.bounded > 0.7 * found.reported
