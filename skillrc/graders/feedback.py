"""Words what a grader expected and what it read."""

from collections.abc import Sequence

from skillrc.base.errors import InputError
from skillrc.base.text import printable
from skillrc.graders.protocol import Grade, Problem

_MAX_QUOTED = 300
_MAX_LISTED = 5


def quoted(text: str) -> str:
    text = printable(" ".join(text[: 4 * _MAX_QUOTED].split()), "")
    return f'"{text}"' if len(text) <= _MAX_QUOTED else f'"{text[:_MAX_QUOTED]}..."'


def any_of(answers: Sequence[str]) -> str:
    return " or ".join(map(quoted, answers[:_MAX_LISTED]))


def make_grade(score: float, expected: str, read: str | None, remark: str = "") -> Grade:
    """A grade whose feedback says what was expected and what was read."""
    verdict = "Right." if score >= 1 else f"Partly right ({score:.2f})." if score else "Wrong."
    reading = "" if read is None else f"Read {quoted(read)} from the reply."
    parts = (verdict, f"Expected {expected}.", reading, remark)
    return Grade(float(score), " ".join(filter(None, parts)))


def require_answer(problem: Problem, instead: str = "a grader such as env.grader=rubric") -> None:
    if not problem.answers or not all(map(str.strip, problem.answers)):
        raise InputError(
            f"The task {problem.id} has an empty reference answer. Give it one, or use {instead}."
        )
