"""Which grades are in doubt. The replies are model-written and model-labelled."""

import asyncio
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillrc.graders import Attempt, Grade
from skillrc.graders.registry import load_grader
from tests.support.grading import ScriptedJudge, grade, problem

CITIES = ("Paris", "London", "Rome", "Berlin")
SHORT_ANSWER_GRADERS = ("exact", "f1", "anls", "hotpotqa", "searchqa", "wtq", "officeqa")


def mistaken(name, task, doubtful=(), sure=(), **options):
    wanted = {**dict.fromkeys(doubtful, "reading"), **dict.fromkeys(sure)}
    return [it for it in wanted if grade(name, task, it, **options).doubt != wanted[it]]


@pytest.mark.parametrize("name", SHORT_ANSWER_GRADERS)
def test_a_right_answer_among_other_words_is_in_doubt_and_a_wrong_one_is_not(name):
    doubtful = (
        "Parliament has met in Canberra, which lies inland, for a century.",
        "Answer: It is the inland city that is called Canberra",
        "首都はCanberraです。それは内陸にあります。",
    )
    sure = (
        *("Canberra", "Sydney", "The capital of Australia is Sydney.", ""),
        "Some would say Canberra.\n\nAnswer: Sydney",
        "Some would say Canberra. The answer is Sydney.",
        "Answer: Canberra\nWait, I made a mistake.\nAnswer: Sydney",
    )
    assert mistaken(name, "Canberra", doubtful, sure) == []


@pytest.mark.parametrize(
    ("reference", "trivial", "different"),
    [
        ("1000", "1,000", "10,000"),
        ("7", "7.0", "7.5"),
        ("-7", "-7 °C", "7"),
        ("12", "12 cm", "1 2"),
        ("ZK7091", "ZK-7091", "ZK7092"),
        ("São Paulo", "Sao Paulo", "Paulo"),
        ("Lodz", "Łódź", "Lublin"),
        ("USA", "U.S.A.", "usage"),
        ("tigers", "a tiger", "tigress"),
        ("C", "(C)", "C++"),
        ("x+1", "x + 1", "x-1"),
        ("] )", "It ends with ] )", "] ]"),
    ],
)
def test_a_trivial_difference_of_form_is_in_doubt(reference, trivial, different):
    assert mistaken("exact", reference, [trivial], [different]) == []


def test_form_that_the_user_asks_for_is_part_of_the_task():
    assert mistaken("exact", "NaCl", ["Add NaCl"], ["nacl"], case_sensitive=True) == []
    assert mistaken("regex", "^yes$", sure=["Well, yes", "[THINK]no[/THINK]yes"]) == []


def test_partial_credit_is_in_doubt_only_where_wordiness_lowers_it():
    wordy = "The man who said that at the time was called Churchill."
    assert (
        mistaken(
            "f1",
            "Winston Churchill",
            [wordy, "Churchill said that once."],
            ["Churchill", "Lord Churchill"],
        )
        == []
    )


@pytest.mark.parametrize("mode", ["boxed", "tag", "label", r"#### (\d+)"])
def test_a_missing_mark_is_in_doubt_where_the_answer_is_there(mode):
    assert mistaken("numeric", "18", ["She has 18."], ["She has 19."], extract=mode) == []


def test_contains_is_in_doubt_where_it_credits_one_guess_of_several():
    codes = frozenset({"ZK7091", "QX1200", "France", "no"})
    task = problem("ZK7091", prompt="Which code has the part from France?", all_answers=codes)
    doubtful = (
        "The table says that part7 has ZK7091 and that part8 has QX1200.",
        "It is ZK7091 or ZK7092.",
        "Some candidates:\n- AB1000\n- ZK7091\n- CD2000",
        "It is not ZK7091.",
        "I thought of ZK7091.\n\nAnswer: AB1000",
    )
    sure = (
        "The part from France has the code ZK7091, no doubt.",
        "QX1200 is another part's.\n\nAnswer: ZK7091",
        "It is QX1200 or AB1000.",
    )
    assert mistaken("contains", task, doubtful, sure) == []
    task = problem("Rome", prompt=" ".join(CITIES), choices=CITIES)
    assert mistaken("contains", task, ["Paris is nice. So is Rome."], ["It is Rome."]) == []
    task = problem("Rome", prompt="Which is older, Rome or Paris?")
    assert mistaken("contains", task, ["Paris is older than Rome."], ["Rome is older."]) == []
    assert mistaken("contains", "yes", sure=["Yes, both Rome and Paris, in 1947."]) == []


@given(
    st.text("bZé7ß中.,-*$ ", min_size=1).filter(str.strip),
    st.sampled_from(["exact", "contains", "f1"]),
)
def test_the_reference_itself_is_sure_and_in_a_sentence_never_surely_wrong(reference, name):
    assert grade(name, reference, reference).doubt is None
    wordy = grade(name, reference, f"I make it {reference} here")
    assert wordy.score == 1 or wordy.doubt


def test_a_judge_that_was_not_asked_leaves_a_doubt():
    assert mistaken("judge", "18", ["Eighteen."], [""], extract="tag") == []
    assert mistaken("rubric", problem(), ["Hello."], [""], extract="tag", rubric="Greets") == []


def test_a_check_is_tried_on_the_code_that_was_not_extracted():
    reply = "```\nsolve() {{ return {}; }}\n```\nUse it so:\n```\nsolve()\n```".format
    check = "grep -q 'return 1'"
    assert mistaken("command", "a", [reply(1)], [reply(2)], command=check, extract="code") == []
    assert mistaken("command", "a", ["return 1"], ["return 2"], command=check, extract="tag") == []


def test_a_users_code_can_say_that_it_is_unsure(tmp_path):
    (file := tmp_path / "unsure.py").write_text(
        "def grade(reply):\n    return {'score': 1, 'feedback': 'So.', 'doubt': reply == '?'}"
    )
    assert grade(f"{file}:grade", "a", "?") == Grade(1, "So.", "unsure_grader")
    assert grade(f"{file}:grade", "a", "!") == Grade(1, "So.")
    printed = '{"score": 0.5, "doubt": "unsure_grader"}'
    assert grade("command", "a", printed, command="cat").doubt == "unsure_grader"


def test_a_check_that_we_stop_is_in_doubt():
    sleeps = [sys.executable, "-c", "import time; time.sleep(60)"]
    assert grade("command", "a", "b", command=sleeps, timeout=0.1).doubt == "time_limit"


def settled(name, task, reply, read):
    judge = ScriptedJudge(json.dumps({"answer": read}))
    assert grade(name, task, reply).doubt == "reading"
    result = asyncio.run(load_grader(name, {}).settle(task, Attempt(reply), judge))
    return result and (result.score, result.doubt)


def test_a_judge_settles_a_reading_only_with_what_the_reply_says():
    task, reply = problem("6"), "You can buy 6 pens and have $2 left over."
    assert settled("numeric", task, reply, "6 pens") == (1, None)
    assert settled("numeric", task, reply, "$2") == (0, None)
    assert settled("numeric", task, reply, None) is None
    assert settled("numeric", task, reply, "7") is None
    assert settled("numeric", task, reply, reply) is None
    rome = problem("C", choices=CITIES)
    assert settled("choice", rome, "Rome is hot, while Paris is wet.", "C") == (
        1,
        None,
    )


def test_a_reply_past_the_limit_is_not_read():
    assert grade("numeric", "7", "7 " * 500_001).doubt == "unsure_grader"


def test_an_answer_that_is_only_implied_is_unsure():
    implied, declined = "Both of them were poets.", "I cannot tell from this."
    for name, options in (("exact", {}), ("hotpotqa", {}), ("choice", {"choices": "yes,no"})):
        sure = [declined, "unknown", "No, one of them was a painter.", "A"]
        assert mistaken(name, "yes", [implied], sure, **options) == []
    assert grade("choice", "yes", "A", choices="yes,no").score == 0
    assert settled("exact", problem("yes"), implied, "no") == (0, None)
