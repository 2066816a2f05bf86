"""Expected scores are those of hotpot_evaluate_v1.py."""

import pytest

from skillrc.graders import Problem
from skillrc.graders.registry import load_grader


def score(reference, reply, **options):
    problem = Problem("t", "?", (reference,))
    return load_grader("hotpotqa", options).grade_reply(problem, reply).score


CASES = [
    ("the Old Mill", "Old mill.", 1, 1),
    ("Old Mill Road", "an old road", 0.8, 0),
    ("New York, New York", "New York", 2 / 3, 0),
    ("well-known", "well known", 0, 0),
    ("3,677 seats", "3677", 2 / 3, 0),
    ("Zoë", "Zoe", 0, 0),
    ("yes", "Yes.", 1, 1),
    ("yes", "yes indeed", 0, 0),
    ("No Doubt", "no", 0, 0),
    ("noanswer found", "noanswer", 0, 0),
]


@pytest.mark.parametrize(("reference", "answer", "f1", "em"), CASES)
def test_scores_as_the_official_script(reference, answer, f1, em):
    for reply in (answer, f"It takes two steps.\n**Answer:** {answer}"):
        assert score(reference, reply) == pytest.approx(f1)
        assert score(reference, reply, metric="em") == em


def test_unlike_the_official_f1_a_reference_without_words_can_be_met():
    assert score("The The", "Answer: The The") == 1
    assert score("The The", "Answer: ?") == 0
