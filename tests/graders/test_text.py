import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.graders import GraderError, extraction
from skillrc.graders.extraction import extract
from skillrc.graders.registry import load_grader
from tests.support.grading import grade, problem

WAYS = ("auto", "whole", "last_line", "boxed", "tag", "label", "code", r"=> (\w+)")


def test_each_way_of_extracting():
    cases = [
        ("boxed", r"\boxed{1} no, \boxed{\frac{1}{\{2}} then", r"\frac{1}{\{2}"),
        ("boxed", r"\boxed{1} no, \boxed{2", None),
        ("tag", "Use <answer> tags. <answer>a</answer> <ANSWER>b\nc</ANSWER>", "b\nc"),
        ("label", "Answer: 1\nWait.\n**Final Answer:** 2\nThanks", "2"),
        ("label", "**Answer: Paris**", "Paris"),
        ("label", "Answer:\n\nParis\nbecause", "Paris"),
        ("label", "Answer: 3\nLet me check the answer: fine. The answer is short.", "3"),
        ("label", "So the answer is Paris.", "Paris."),
        ("label", "The answer is not easy", None),
        ("last_line", "a\nb\n\n", "b"),
        ("code", "Here:\n```python\nx = 1\n```\nand\n```\ny = 2\n```\nDone", "y = 2\n"),
        ("auto", r"<answer>It is \boxed{4}</answer> Answer: 5", "4"),
        ("auto", "Paris", "Paris"),
        (r"=> (\w+)", "=> a => b", "b"),
    ]
    assert [(way, reply, extract(way, reply)) for way, reply, _ in cases] == cases


def test_exact_drops_dress_and_keeps_meaning():
    same = [
        ("Paris", " **paris**. "),
        ("Paris", 'The answer is "Paris".'),
        ("New  York", "new\u00a0york"),
        ("Beatles", "The Beatles"),
        ("café", "cafe\u0301"),
        ("-5", "\u22125"),
        ("yes", "Yes!"),
        ("42", r"so $\boxed{\text{42}}$"),
        ("Answer: none", "answer: none"),
    ]
    different = [
        *[("1.10", "110"), ("1.10", "1.1"), ("-5", "5"), ("C++", "C"), ("C#", "C"), ("007", "7")],
        *[("5!", "5"), ("22", "2²"), (".5", "5"), ("A minor", "minor"), ("__init__", "init")],
        *[("(1, 2)", "[1, 2]"), ("Paris", "not Paris"), ("Paris", ""), ("?", "."), ("5%", "5")],
    ]
    assert [it for it in same if grade("exact", *it).score != 1] == []
    assert [it for it in different if grade("exact", *it).score != 0] == []
    assert grade("exact", "CO", "Co", case_sensitive=True).score == 0


def test_contains_finds_whole_words_and_numbers():
    found = [("7", "It is 7."), ("7", "(7), I think"), ("C++", "use c++17"), ("北京", "是北京市")]
    missed = [("7", it) for it in ("17", "7.5", "0.7", "-7", "1,7", "7,000", "7/8", ".7", "7th")]
    missed += [("C", "C++"), ("cat", "category"), ("can", "I can't"), ("-3", "5-3")]
    assert [it for it in found if grade("contains", *it).score != 1] == []
    assert [it for it in missed if grade("contains", *it).score != 0] == []


def test_a_pattern_comes_from_the_answer_or_the_config():
    assert grade("regex", r"^colou?r$", "color").score == 1
    assert grade("regex", r"^colou?r$", "colors").score == 0
    assert grade("regex", problem(), "id 12", pattern=r"id \d+").score == 1
    assert grade("regex", problem(), "id x", pattern=r"id \d+").score == 0
    assert grade("regex", "12", "id 12", pattern=r"id (\d+)").score == 1
    assert grade("regex", "12", "id 13", pattern=r"id (\d+)").score == 0


def test_a_pattern_that_backtracks_gives_no_grade(monkeypatch):
    monkeypatch.setattr(extraction, "_PATTERN_SECONDS", 0.02)
    with pytest.raises(GraderError, match="repeat inside a repeat"):
        grade("regex", r"^(a|a?|aa)+$", "a" * 200 + "!")


def test_f1_is_squads():
    # Two shared tokens, of three given and two wanted: P = 2/3, R = 1.
    result = grade("f1", problem("Tower", "The Eiffel Tower"), "an eiffel tower, Paris")
    assert result.score == pytest.approx(0.8)
    assert 'Extra words: "paris"' in result.feedback
    assert grade("f1", "go go", "go").score == pytest.approx(2 / 3)
    assert grade("f1", "A", "the").score == 0


def test_anls_keeps_a_half_and_drops_less():
    assert grade("anls", "kitten", "SITTING").score == pytest.approx(1 - 3 / 7)
    assert grade("anls", "abcd", "abxy").score == 0.5
    assert grade("anls", "abcde", "abxyz").score == 0


@settings(max_examples=20)
@given(
    st.sampled_from(["exact", "contains", "f1", "anls"]),
    st.sampled_from(WAYS),
    st.text(min_size=1).filter(str.strip),
)
def test_a_bare_reference_scores_1(name, way, answer):
    solution = load_grader(name, {}).solution(problem(answer))
    assert grade(name, answer, solution, extract=way).score == 1


def test_feedback_says_what_was_expected_and_read():
    assert grade("exact", "Paris", "Answer: \x1bRome").feedback == (
        'Wrong. Expected "Paris". Read "Rome" from the reply.'
    )
    assert r"no \boxed{...}" in grade("exact", "4", "It is 4", extract="boxed").feedback


@pytest.mark.parametrize(
    ("name", "answer", "options", "message"),
    [
        ("exact", " ", {}, "t7 has an empty reference"),
        ("regex", "(", {}, "t7 cannot be used"),
        ("regex", "a", {"pattern": "["}, "env.grading.pattern"),
        ("exact", "a", {"extract": "boxd"}, "Did you mean boxed"),
        ("exact", "a", {"abs_tol": 1}, "no setting env.grading.abs_tol"),
        ("numerc", "1", {}, "Did you mean numeric"),
        ("grade.py", "1", {}, "grade.py:grade"),
    ],
)
def test_bad_input_is_refused(name, answer, options, message):
    with pytest.raises(InputError, match=message):
        grade(name, answer, "", **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["exact", "contains", "f1", "anls", "numeric", "choice"])
def test_replies_that_loop_are_graded(name):
    task = problem("7", choices=("7", "8"))
    loops = ("<answer>", r"\boxed{", "Answer:", "1,", "9", "*", "A ", "\n", "```\n", " (", "_")
    for loop in (*loops, r"\text{", "$$", "1 ", "B) ", "Answer: \\[", "`"):
        assert grade(name, task, f"A or B {loop * 20_000} 1 or 2").score == 0
