"""Expected verdicts are those of IFBench's evaluation_lib.py."""

import asyncio
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.graders import Attempt, Problem
from skillrc.graders.benchmarks import ifbench
from skillrc.graders.benchmarks.ifbench import RULES
from skillrc.graders.registry import load_grader
from tests.support.ifbench import CASES, use_nltk_data
from tests.support.studies import run

PLAIN = sorted(name for name, rule in RULES.items() if not rule.needs_extra)
LOOSE, STRICT = (load_grader("ifbench", {"strict": it}) for it in (False, True))


def problem_of(*names, kwargs=None):
    kwargs = kwargs or [{"unused": None, **CASES[name][0]} for name in names]
    return Problem("t", "?", row={"instruction_id_list": list(names), "kwargs": kwargs})


def grade(grader, reply, *names):
    return asyncio.run(grader.grade(problem_of(*names), Attempt(reply), None))


def verdicts(name):
    return [grade(STRICT, text, name).score for text in CASES[name][1:]]


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_constraint(name):
    assert verdicts(name) == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(RULES.keys() - PLAIN))
def test_a_constraint_that_needs_the_extra(name, tmp_path, monkeypatch):
    use_nltk_data(tmp_path, monkeypatch)
    assert verdicts(name) == [1, 0]


@pytest.mark.parametrize(
    ("reply", "strict", "loose"),
    [
        ("a_b", 1, 1),
        ("Here it is:\na_b\nAnything else?", 0, 1),
        ("Here it is:\n\nas asked for\na_b\nAnything else?", 0, 0),
        ("a b\n*", 0, 1),
        (" ", 0, 0),
    ],
)
def test_loose_forgives_a_first_and_a_last_line(reply, strict, loose):
    scores = [grade(it, reply, "format:no_whitespace").score for it in (STRICT, LOOSE)]
    assert scores == [strict, loose]


def test_loose_forgives_asterisks():
    scores = [grade(it, "**Tea**", "format:sub-bullets").score for it in (STRICT, LOOSE)]
    assert scores == [0, 1]


def test_every_constraint_must_hold_and_the_feedback_names_the_broken_one():
    result = grade(LOOSE, "Pay_12", "format:no_whitespace", "count:numbers")
    assert (result.score, result.feedback) == (0, "The reply had to hold exactly 2 numbers.")


@settings(max_examples=15)
@given(st.text('ab1 ,."*\n\r\t\0(İ'))
def test_any_reply_is_graded_and_loose_is_no_stricter(reply):
    for name in PLAIN:
        assert grade(STRICT, reply, name).score <= grade(LOOSE, reply, name).score


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (problem_of("punctuation:no_comma", kwargs=[{}]), "not among the 58"),
        (problem_of("count:numbers", kwargs=[{"N": None}]), "mend N .* required"),
        (problem_of("count:words_japanese", kwargs=[{"N": 0}]), "mend N .* greater than 0"),
        (problem_of("count:numbers", kwargs=[{}, {}]), "one entry for each"),
        (Problem("t", "?"), "instruction_id_list"),
    ],
)
def test_what_cannot_be_checked_is_refused(problem, message):
    with pytest.raises(InputError, match=message):
        LOOSE.check(problem)


def test_identity_covers_the_arguments():
    two, three = (problem_of("count:numbers", kwargs=[{"N": it}]) for it in (2, 3))
    assert LOOSE.identity(two) != LOOSE.identity(three)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "nltk", None)
    ifbench.require_libraries.cache_clear()
    with pytest.raises(InputError, match=r"pip install .*\[ifbench\]"):
        LOOSE.check(problem_of("words:start_verb"))


@pytest.mark.slow
def test_missing_data_is_named():
    code = f"import nltk, {ifbench.__name__} as it; nltk.data.path.clear(); it.require_libraries()"
    assert "InputError: IFBench needs NLTK's data" in run("-c", code).stderr
