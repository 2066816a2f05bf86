"""OfficeQA's rule: one short line with the reference's figures, and its words if it has any."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import Field

from skillrc.graders.extraction import extract
from skillrc.graders.feedback import make_grade, quoted, require_answer
from skillrc.graders.forms import mentions
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem

_LONGEST = 250
_NUMBER = r"-?\d+\.?\d*"
_GROUPED = r"\d{1,3}(?:,\d{3})+"
_CURRENCY = "[$£€¥₹¢₩₽]"
_SCALES = {
    "trillion": "trillions?",
    "billion": "billions?|b",
    "million": "millions?|m",
    "thousand": "thousands?|k",
}
_REACH_OF_A_SCALE = 20
_BRACKETED = re.compile(r"[^\d\[\]]*\[([^\[\]]+)\][^\d\[\]]*")


class _Figure(NamedTuple):
    value: float
    scale: str | None = None


class OfficeQa(Grader):
    tolerance: float = Field(default=0, ge=0, le=1)
    """Relative to the reference."""

    def check(self, problem: Problem) -> None:
        require_answer(problem)

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        given, reference = _final_answer(attempt.reply), problem.answers[0]
        if len(given) > _LONGEST or len(given.splitlines()) != 1:
            form = f"Give one line of at most {_LONGEST} characters between <FINAL_ANSWER> tags."
            grade = make_grade(0, quoted(reference), given, form)
        else:
            grade = make_grade(self._agrees(given, reference), quoted(reference), given)
        if not grade.score and mentions(extract("auto", given) or "", reference):
            return replace(grade, doubt="reading")
        return grade

    def _agrees(self, given: str, reference: str) -> bool:
        wanted, found = _figures(reference), _figures(given)
        if "unable to determine" in given.lower():
            return False
        if not wanted:
            return not found and _phrase(given) == _phrase(reference)
        if re.search("<[^>]*>", given):
            return False
        words = _words(reference)
        # A year beside the answer is taken for context, unless the answer may hold one.
        if not any(_is_year(it.value) for it in wanted) and not (words and len(wanted) == 1):
            found = [it for it in found if not _is_year(it.value)]
        if len(wanted) > 1 and _BRACKETED.fullmatch(reference) and _lists(reference, wanted, 0):
            return _lists(given, wanted, self.tolerance) or (
                len(found) == len(wanted) and all(map(self._is_near, found, wanted))
            )
        said = _words(given)
        return (
            len(found) == len(wanted)
            and all(any(self._is_near(it, figure) for it in found) for figure in wanted)
            and (not words or (bool(said) and (words in said or said in words)))
        )

    def _is_near(self, found: _Figure, wanted: _Figure) -> bool:
        # Scales are compared and never applied: 5 million matches 5, and not 5,000,000.
        scales_clash = found.scale and wanted.scale and found.scale != wanted.scale
        return not scales_clash and _is_within(found.value, wanted.value, self.tolerance)


def _final_answer(reply: str) -> str:
    # A tag that is opened again starts anew, so that a run of them takes linear time.
    tagged = re.findall("(?is)<final_answer>((?:(?!<final_answer>).)*?)</final_answer>", reply)
    answer: str = tagged[-1] if tagged else reply
    return answer.strip()


def _is_within(value: float, wanted: float, tolerance: float) -> bool:
    return abs(value - wanted) / abs(wanted) <= tolerance if wanted else value == 0


def _is_year(value: float) -> bool:
    return value.is_integer() and 1900 <= value <= 2100


def _plain(text: str) -> str:
    """The text without currency signs, and with an accountant's (12) as -12."""

    def signed(match: re.Match[str]) -> str:
        is_year = not match[1] and _is_year(float(match[2].replace(",", "")))
        return match[0] if is_year else f"-{match[2]}"

    text = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
    text = re.sub(rf"\( ?({_CURRENCY})? ?((?:{_GROUPED}|\d+)(?:\.\d+)?) ?\)", signed, text)
    return re.sub(_CURRENCY, "", text)


def _figures(text: str) -> list[_Figure]:
    text = re.sub(
        rf"(?<![\d.]){_GROUPED}(?!\d)", lambda it: it[0].replace(",", ""), _plain(text).lower()
    )
    figures = []
    for match in re.finditer(f"({_NUMBER})%?", text):
        near = text[max(0, match.start() - _REACH_OF_A_SCALE) : match.end() + _REACH_OF_A_SCALE]
        scales = (scale for scale, word in _SCALES.items() if re.search(rf"\b({word})\b", near))
        figures.append(_Figure(float(match[1]), next(scales, None)))
    return figures


def _words(text: str) -> str:
    """What is left without figures and their scales."""
    text = re.sub(f"{_NUMBER}%?|,", "", text.lower())
    text = re.sub(r"\b(((tr|b|m)illion|thousand|hundred)s?|percent(age)?)\b", "", text)
    words = " ".join(re.findall(r"\w+", text))
    return words if len(words) > 1 else ""


def _phrase(text: str) -> str:
    return " ".join(re.sub(r"\([^)]*\)", "", text.lower().strip('"').strip("'")).split())


def _lists(text: str, wanted: Sequence[_Figure], tolerance: float) -> bool:
    """Whether the text lists these figures in order. A comma may part two, or group thousands."""
    bracketed = _BRACKETED.fullmatch(text)
    items = (bracketed[1] if bracketed else text).split(",")
    reached = {0}
    for figure in wanted:
        reached = {
            end
            for start in reached
            for end in range(start + 1, len(items) + 1)
            if (value := _value(",".join(items[start:end]))) is not None
            and _is_within(value, figure.value, tolerance)
        }
    return len(items) in reached


def _value(item: str) -> float | None:
    match = re.fullmatch(rf"(-?(?:{_GROUPED}|\d+)(?:\.\d+)?)%?", _plain(item))
    return float(match[1].replace(",", "")) if match else None
