"""Expected verdicts are those of evaluator.py 1.0.2, given the canonical value beside them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.graders import Problem
from skillrc.graders.registry import load_grader

GRADER = load_grader("wtq", {})
CASES = [
    ("Zoë O\u2019Neil", "Zoë O\u2019Neil", "zoe  o'neil.", 1),
    ("Peru (PER)[2]†", "Peru (PER)[2]†", '"Peru"', 1),
    ("[a]", "[a]", "[b]", 0),
    ("The Hill", "The Hill", "Hill", 0),
    ("1990\u201391", "1990\u201391", "1990-91", 1),
    ("12,500", "12500.0", "12500", 1),
    ("12500", "12500.0", "12,500", 0),
    ("12500", "12500.0", "12_500", 0),
    ("9 years", "9.0", "9", 1),
    ("9", "9.0", "9 years", 0),
    ("3rd", "3.0", "3.0", 1),
    ("$4.5 million", "4500000.0", "4.5e6", 1),
    ("0.25", "0.25", "0.2500001", 1),
    ("0.25", "0.25", "0.25001", 0),
    ("June 3, 1999", "1999-06-03", "1999-6-3", 1),
    ("June 3, 1999", "1999-06-03", "3 June 1999", 0),
    ("3 September", "xxxx-09-03", "xx-09-03", 1),
    ("June 1999", "1999-06-xx", "1999-06-01", 0),
    ("1999", "1999.0", "1999-xx-xx", 1),
    ("Oslo|Bern", "Oslo|Bern", "bern|Oslo|oslo", 1),
    ("Oslo|Bern", "Oslo|Bern", "Oslo", 0),
    ("Oslo|Bern", "Oslo|Bern", "Oslo, Bern", 0),
    ("Oslo", "Oslo", "Oslo|Bern", 0),
    (r"Oslo\nNorway", r"Oslo\nNorway", "Oslo Norway", 1),
]


def score(reply, *answers, **row):
    return GRADER.grade_reply(Problem("t", "?", answers, row=row), reply).score


@pytest.mark.parametrize(("reference", "canonical", "answer", "expected"), CASES)
def test_scores_as_the_official_evaluator(reference, canonical, answer, expected):
    assert score(f"Answer: {answer}", reference, targetCanon=canonical) == expected
    assert score(f"Answer: {answer}", reference) == expected


def test_the_tagged_value_decides_where_there_is_one():
    assert score("2", "Season 2", targetCanon="2.0") == 1
    assert score("2", "Season 2") == 0
    rows = ({}, {"targetCanon": "2.0"})
    plain, tagged = (GRADER.identity(Problem("t", "?", ("Season 2",), row=it)) for it in rows)
    assert plain != tagged


def test_a_list_of_answers_needs_every_item():
    assert score("Oslo", "Oslo", "Bern") == 0
    assert score(r"Answer: **Bern** | \text{Oslo}", "Oslo", "Bern") == 1


def test_a_year_too_large_for_a_float_is_only_wrong():
    assert score("9" * 400 + "-xx-xx", "1.5") == 0


def test_canonical_values_of_another_length_are_refused():
    with pytest.raises(InputError, match="targetCanon"):
        GRADER.check(Problem("t", "?", ("1|2",), row={"targetCanon": "1.0"}))


@settings(max_examples=50)
@given(st.lists(st.text('ab1.,-"([]) é', min_size=1).map(str.strip), min_size=1, max_size=3))
def test_an_answer_meets_itself_in_any_order(items):
    items = [f"{item} {place}x" for place, item in enumerate(items)]
    assert score("Answer: " + " | ".join(reversed(items)), "|".join(items)) == 1
