from importlib import metadata

import pytest

from skillrc.base.errors import InputError
from skillrc.graders import equivalence
from tests.support.grading import grade


@pytest.mark.slow
def test_equivalent_forms_are_equal():
    same = [
        (r"\frac{1}{2}", r"So we get $\boxed{0.5}$."),
        (r"$2\sqrt{3}$", r"\sqrt{12}"),
        ("(x+1)^2", "Answer: x^2 + 2x + 1"),
        (r"\{1, 2\}", r"\boxed{\{2, 1\}}"),
        ("025", r"\boxed{25}"),
        ("25", r"\boxed{025}"),
        ("1000", "After 3 steps we have 1,000 apples"),
        (r"\frac{\pi}{2}", r"The answer is $\pi/2$, by step 3."),
        (r"\frac{\pi}{2}", "**Final answer:**\n\\[\n\\frac{\\pi}{2}\n\\]"),
        ("5", r"\boxed{x = 5}"),
        ("-5", "\u22125"),
        ("18", r"\boxed{\$18}"),
        (r"\text{Evelyn}", r"\boxed{\text{Evelyn}}"),
    ]
    different = [
        *[("2", r"2\sqrt{3}"), ("2", r"Answer: 2\sqrt{3}"), ("5", "-5"), ("(1, 2)", "(2, 1)")],
        *[("[0, 1)", "[0, 1]"), ("3", r"\boxed{3} no, \boxed{4}"), ("3", r"\boxed{3, 4}")],
        *[("3", "I give up"), ("3", ""), ("4", "Answer: 3 or 4"), ("3", "Answer: 3 or 4")],
        *[("2", r"Answer: 2\sqrt{3} units long")],
    ]
    assert [it for it in same if grade("math", *it).score != 1] == []
    assert [it for it in different if grade("math", *it).score != 0] == []


@pytest.mark.slow
def test_a_variable_after_a_space_is_part_of_the_answer():
    assert grade("math", "$2 n$", r"So \boxed{2 n}").score == 1
    assert grade("math", "2", r"So \boxed{2 n}").score == 0
    assert grade("math", "12", "The answer is 12 m.").score == 1


def test_an_answer_that_cannot_be_worked_out_is_in_doubt():
    assert grade("math", "7", r"\boxed{9^{9^{9^{9}}} - 1}").doubt == "unsure_grader"


def test_a_missing_library_is_named_before_any_call(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    equivalence.library_version.cache_clear()
    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(InputError, match=r"pip install .*\[math\]"):
        grade("math", "1", "1")
