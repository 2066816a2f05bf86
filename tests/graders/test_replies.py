"""Wordy replies must score as terse ones do. The replies are model-written and model-labelled."""

import pytest

from skillrc.base.errors import InputError
from skillrc.graders.registry import load_grader
from tests.support.grading import grade, problem

CITIES = ("Paris", "London", "Rome", "Berlin")
CHECKED = "The answer is {}.\n\nLet me double-check that the answer is consistent."
RETRACTIONS = (
    "Answer: {old}\n\nWait, I made a mistake. The correct answer is {new}.",
    "\\boxed{{{old}}}\n\nFinal answer: {new}",
    "<answer>{old}</answer>\nActually, the answer is {new}.",
    "Answer: {old}\n\nOn second thought: \\boxed{{{new}}}",
)


def misgraded(name, task, right=(), wrong=(), **options):
    task = problem(task) if isinstance(task, str) else task
    grader = load_grader(name, options)
    grader.check(task)
    wanted = {**dict.fromkeys(right, 1), **dict.fromkeys(wrong, 0)}
    return [it for it, score in wanted.items() if grader.grade_reply(task, it).score != score]


@pytest.mark.parametrize(
    ("name", "old", "new"), [("numeric", "42", "43"), ("choice", "B", "C"), ("exact", "owl", "jay")]
)
def test_the_last_mark_that_holds_an_answer_decides(name, old, new):
    replies = [it.format(old=old, new=new) for it in RETRACTIONS]
    replies += [
        CHECKED.format(new),
        f"Answer: {new}\n\nIf the question were another, the answer is {old}.",
        f"Answer: {new}\nThe answer is based on {old}.",
        f"### Final Answer\n{new}",
        f"Not {old}.\n\n**Final Answer**\n\n{new}",
        f"\\boxed{{{new}}}\n\n**Answer:** We end with {new} and no longer {old}.",
        f"{new}\n\nExplanation: {old} fails.",
    ]
    assert misgraded(name, problem(new, choices=CITIES), right=replies) == []
    assert misgraded(name, problem(old, choices=CITIES), wrong=replies) == []


def test_since_before_a_year_starts_no_explanation():
    assert misgraded("exact", "since 1965", ["Answer: the since 1965"]) == []
    assert misgraded("exact", "Paris", ["Answer: Paris, since 1944 saw it freed"]) == []


def test_text_is_read_without_its_dress_or_explanation():
    right = [
        *("✅ **Answer:** heron", "Answer:\n- heron", "Answer:\n```\nheron\n```", "__heron__"),
        *("The answer is heron. It handles charges.", "Answer: heron, because it wades"),
    ]
    wrong = ["Answer:\n- heron\n- swift", "The answer is heron. Or maybe swift."]
    for name in ("exact", "f1", "anls"):
        assert misgraded(name, "heron", right[-2:]) == []
    assert misgraded("exact", "heron", right, wrong) == []
    for answer in ("St. Louis", "John F. Kennedy", "Go home. It is late."):
        assert misgraded("exact", answer, [f"Answer: {answer}"]) == []


def test_choices_in_sentences():
    right = ["The answer is **no** given the data.", "The answer is no based on the results."]
    right += ["No it does not."]
    wrong = ["I have no idea.", "It is unclear: no-one knows"]
    assert misgraded("choice", "no", right, wrong, choices="yes,no,maybe") == []
    assert misgraded("choice", problem("A", choices=CITIES), ["The answer is A as it fits."]) == []
    right = [
        "The answer is B. Paris is in France, and Rome in Italy.",
        "The capital is **B) London**.\n\nWhy not the others:\n- A) Paris: France\n- C) Rome: no",
        "A) Paris - France\nB) London - UK\n\nSo **B** is correct.",
        "The best answer is (B), because (A) and (C) lie elsewhere.",
        "Option B is the best choice. Option D is in Germany.",
    ]
    wrong = ["The answer cannot be B.", "It is **B** or C.", "The answer is B. Paris"]
    wrong += ["Many pick **B**, but the right one is C.", "B is correct, and C is correct."]
    assert misgraded("choice", problem("B", choices=CITIES), right, wrong) == []


def test_the_number_that_a_sentence_states():
    task = problem("42", prompt="She fills 3 boxes with 14 apples each. How many?")
    right = [
        "**Final Answer:**\nThe 3 friends pay **$42** in total.",
        "**Answer:** After 3 days, she has 42 apples.",
        "It is 42, rounded to 2 decimal places.",
        "She has 42 apples in 3 boxes.",
        "The answer is 42!",
        "Total - 42",
        "Answer: 41\nWait, I made an error. It is 42.",
        "### Answer\nLet us multiply.\nThat makes 42.",
    ]
    wrong = [
        *("Answer: negative 42", "Answer: 42k", "Answer: $42M", r"\boxed{42x}", r"\boxed{42 + x}"),
        *("The answer is not 42.", "Answer: less than 42", "Answer: She has 42 figs and 9 pears."),
        "The answer is 42.\nWait, I made an error. It is 43.",
    ]
    assert misgraded("numeric", task, right, wrong) == []


def test_signs_and_scales_count():
    negative = [r"\boxed{- 5}", r"\boxed{-\,5}", "x = - 5", "It is minus 5."]
    assert misgraded("numeric", "5", wrong=[*negative, r"\boxed{5!}"]) == []
    assert misgraded("numeric", "-5", negative) == []
    assert misgraded("numeric", "$1.2M", ["1,200,000", "$1.2m"], ["$1.2B", "1.2", "1.2 m"]) == []


@pytest.mark.parametrize("answer", ["(500)", "5 km", "300K", "5!", "under 5"])
def test_a_reference_that_says_more_than_a_number_is_refused(answer):
    with pytest.raises(InputError, match="name any unit in the question"):
        grade("numeric", answer, "")


@pytest.mark.slow
def test_maths_in_sentences():
    right = ["The answer is 42 because 6 times 7.", CHECKED.format(42), "Answer: $42$. I hope so."]
    assert misgraded("math", "42", right, [r"\boxed{41} or \boxed{42}", "41 or 42"]) == []
    assert misgraded("math", "0.5", ["The answer is 1/2, since 2 of 4 outcomes work."]) == []
    assert misgraded("math", "2, 3", [r"\boxed{2} and \boxed{3}", "x = 2 or x = 3"]) == []
    assert misgraded("math", "0.0000001", ["10^{-7}"], ["0.0000002", "0"]) == []
    assert misgraded("math", "1/3", ["0.333333"], ["0.33"]) == []
    assert misgraded("math", "43", [it.format(old=42, new=43) for it in RETRACTIONS]) == []
