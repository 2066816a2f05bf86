import pytest

from skillrc.base.errors import InputError
from skillrc.graders.registry import load_grader
from tests.support.grading import grade, problem

CITIES = ("Paris", "New York", "York", "vitamin A")


def credited(reply, choices=CITIES):
    tasks = {it: problem(it, choices=choices) for it in "ABCD"[: len(choices)]}
    return "".join(it for it, task in tasks.items() if is_sure_to_be_right(task, reply))


def is_sure_to_be_right(task, reply):
    result = grade("choice", task, reply)
    return result.score and not result.doubt


def test_a_reply_names_one_option_by_letter_or_text():
    cases = {
        **dict.fromkeys(("A", "a", "(A)", "**A.**", "Option A", "paris", "A) Paris"), "A"),
        "A is correct.": "A",
        r"\boxed{\text{B}}": "B",
        "A good guess would be B.": "B",
        "I think it is New York.": "B",
        "It must be York": "C",
        "It is vitamin A.": "D",
        "Not A, but C": "C",
        "B. It is larger than Paris.": "B",
        "Answer: B because A is too small": "B",
        "A) no\nB) no\nC) yes\nD) no\nThe answer is (C).": "C",
        "Paris is too far, and so is York.\n\nB": "B",
    }
    assert {reply: credited(reply) for reply in cases} == cases


def test_articles_hedges_and_lists_earn_nothing():
    replies = [
        *("A tough question.", "The answer is a city.", "Answer: A city", "", "E", "ABCD"),
        *("A, B, C, D", "A or B", "Answer: B or C", "B, or maybe C", "A\nB\nC\nD", "A B C D"),
        *("A) Paris\nB) New York\nC) York\nD) vitamin A", "A) Paris B) New York", "B) Paris"),
        *("Paris, New York, York", "It is not Paris.", "It is 20 °C in D.C.", "A/B"),
        "A) is likely, B) is likely, C) is likely, D) is likely",
    ]
    assert {reply: credited(reply) for reply in replies} == dict.fromkeys(replies, "")


def test_words_as_choices():
    cases = {
        "Yes, there is no doubt.": "A",
        "There is no way to tell.": "",
        "No. Some would say yes.": "B",
        "yes, no or maybe": "",
        "I do not know": "",
    }
    assert {reply: credited(reply, ("yes", "no", "maybe")) for reply in cases} == cases


def test_options_that_look_alike_are_told_apart():
    assert credited("B", ("B", "A", "O")) == "B"
    assert credited("CO", ("Co", "CO")) == "B"
    assert credited("It is -5", ("5", "-5", "15")) == "B"
    assert grade("choice", "B", "B", choices=["B", "A"]).score == 1
    assert grade("choice", "B", "A", choices=["B", "A"]).score == 0


@pytest.mark.parametrize(
    ("task", "options", "admissible", "solution"),
    [
        (problem("York", choices=CITIES), {}, "A B C D", "C"),
        (problem("(c) York", choices=CITIES), {}, "A B C D", "C"),
        (problem("No"), {"choices": "yes, no"}, "yes no", "no"),
        (problem("1"), {"choices": [0, 1]}, "0 1", "1"),
        (problem("B", prompt="Which?\nA. up\nB. down\nA: "), {}, "A B", "B"),
    ],
)
def test_just_one_admissible_reply_is_right(task, options, admissible, solution):
    grader = load_grader("choice", options)
    assert list(grader.admissible(task)) == admissible.split()
    assert grader.solution(task) == solution
    scores = {it: grade("choice", task, it, extract="tag", **options) for it in admissible.split()}
    assert [reply for reply, result in scores.items() if result.score] == [solution]


def test_a_reference_must_be_among_the_choices():
    for answer in ("E", "2", "Rome", "A) York"):
        with pytest.raises(InputError, match="t7 is not among its choices"):
            grade("choice", problem(answer, choices=CITIES), "")
    with pytest.raises(InputError, match="t7 has no choices"):
        grade("choice", "A", "")
    with pytest.raises(InputError, match="in quotes"):
        grade("choice", "yes", "", choices=[True, False])
