import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from tests.support.grading import grade


def test_numbers_are_read_as_people_write_them():
    cases = [
        *[("7", "007"), ("1.10", "1.1"), ("1234567.5", "$1,234,567.50"), ("1000", "1\u202f000")],
        *[("-5", "\u22125"), ("-5", "-$5"), ("-5", "$-5$"), ("0.5", ".5"), ("123456", "1,23,456")],
        *[("0.75", "3/4"), ("1.5", "1 1/2"), ("1.5", "1½"), ("-0.5", r"-\frac{1}{2}")],
        *[("50%", "0.5"), ("0.5", "50 percent"), ("50", r"50\%"), ("12%", "12"), ("€3", "3 euros")],
        *[("1500", "1.5e3"), ("1500", r"1.5 \times 10^{3}"), ("0.002", "2\u00d710⁻³")],
        *[("2500000", "2.5 million"), ("0.30000000000000004", "0.3"), ("1000", r"1{,}000")],
        ("18", "She sells 9 eggs at $2 each.\nThat makes **18** dollars.\nHope it helps!"),
        ("18", "The answer is 18 dollars for 9 eggs."),
        ("18", "Answer: 9 * 2 = 18"),
        ("18", "It is 18 (9 times 2)."),
        ("18", r"\boxed{18 \text{ cm}^2}, by step 3"),
        ("18", "The area is 18 m²."),
        ("90", r"\boxed{90^\circ}"),
    ]
    assert [it for it in cases if grade("numeric", *it).score != 1] == []


def test_other_numbers_and_hedges_score_0():
    cases = [
        *[("5", "-5"), ("110", "1.10"), ("15", "1,5"), ("5", "1,5"), ("5", "5 million")],
        *[("4", "3 or 4"), ("3", "Answer: 3 or 4"), ("4", "3-4"), ("-4", "3-4"), ("4", "2, 3, 4")],
        *[("2", r"\boxed{2\sqrt{3}}"), ("3", r"2\sqrt{3}"), ("2", "2π"), ("2", r"\boxed{2^{10}}")],
        *[("30", "10:30"), ("1", "1/0"), ("1", "1e999999999"), ("2", "H2O"), ("0", "none")],
        *[("50%", "0.5%"), ("10000000000000001", "10000000000000000"), ("1/3", "0.33")],
        *[("3", "Answer: 3 (or 4)"), ("2", r"\boxed{\frac{\pi}{2}}"), ("5", r"\boxed{5k}")],
        *[("5", r"\boxed{x+5}"), ("5", "Answer: 5/x"), ("5", "It is not 5")],
    ]
    assert [it for it in cases if grade("numeric", *it).score != 0] == []


def test_either_tolerance_is_enough_and_includes_its_edge():
    assert grade("numeric", "1.0", "1.1", abs_tol=0.1).score == 1
    assert grade("numeric", "1.0", "1.11", abs_tol=0.1).score == 0
    assert grade("numeric", "-200", "-202", rel_tol=0.01, abs_tol=0.1).score == 1
    assert "within 1%" in grade("numeric", "-200", "-203", rel_tol=0.01).feedback
    assert grade("numeric", "12%", "0.5", abs_tol=0.5).score == 0


@settings(max_examples=40)
@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{:,}", "It is {}.", "{:e}"]))
def test_a_number_equals_itself_alone(number, form):
    assert grade("numeric", str(number), form.format(number)).score == 1
    assert grade("numeric", str(number + 1), form.format(number)).score == 0


@pytest.mark.parametrize("answer", ["seven", "3 or 4", r"2\pi", "2020-01-02", "nan"])
def test_a_reference_must_be_one_number(answer):
    with pytest.raises(InputError, match="t7 is not one number"):
        grade("numeric", answer, "")
