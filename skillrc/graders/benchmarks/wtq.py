"""The metric of WikiTableQuestions."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.graders.feedback import make_grade, quoted
from skillrc.graders.forms import mentions
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reference import ReferenceGrader

_TOLERANCE = 1e-6
_UNKNOWN = -1
_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\u2018\u2019`", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
)
_DAGGER = "[•♦†‡*#+]"
_CITATIONS = re.compile(rf"(?<!{_DAGGER})(?:^\[[0-9]+\]|(?!^)\[[^\]]*+\]|{_DAGGER})++$")
_ASIDES = re.compile(r"(?: \([^)]*+\))++$")

_Date = tuple[int, int, int]

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTH = rf"(?i:(?P<month>{_MONTHS}))\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_DATES = (
    rf"{_MONTH}(?: {_DAY})?(?:,? {_YEAR})?",
    rf"{_DAY} {_MONTH}(?:,? {_YEAR})?",
    rf"(?P<month>\d\d?)/{_DAY}/{_YEAR}",
)
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_QUANTITY = re.compile(
    r"[$£€#]?(?P<digits>[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)"
    r"(?:st|nd|rd|th|%| (?P<unit>[a-z]+)\.?)?"
)

_MARKUP = re.compile(r"\*\*([^*]++)\*\*|\\text(?:bf)?\{([^{}]++)\}")


class WikiTableQuestions(ReferenceGrader):
    """Denotation accuracy. A task's answers are the items of one answer, and all are needed."""

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if len(_items(problem)) != len(_canonical_items(problem)):
            raise InputError(
                f"The task {problem.id} has more or fewer items in targetCanon than in its answer. "
                "Mend one, or remove the column targetCanon."
            )

    def identity(self, problem: Problem) -> JsonValue:
        return [super().identity(problem), [*_canonical_items(problem)]]

    def solution(self, problem: Problem) -> str:
        return " | ".join(problem.answers)

    def bare_answers(self, problem: Problem) -> list[str]:
        return ["|".join(problem.answers)]

    def expected(self, problem: Problem) -> str:
        return quoted(" | ".join(_items(problem)))

    def could_be_right(self, problem: Problem, text: str) -> bool:
        forms = zip(_items(problem), _canonical_items(problem), strict=True)
        return all(any(mentions(text, it) for it in item if it) for item in forms)

    def compare(self, problem: Problem, answer: str) -> Grade:
        # Quotes and full stops are left to the metric, which has its own rules for them.
        bare = _MARKUP.sub(lambda it: it[1] or it[2], answer)
        items = [item.strip() for item in bare.split("|")]
        wanted = _distinct_values(zip(_items(problem), _canonical_items(problem), strict=True))
        given = _distinct_values((item, item) for item in items)
        if len(given) != len(wanted):
            remark = f"Items needed: {len(wanted)}. Items given: {len(given)}."
            return make_grade(0, self.expected(problem), answer, remark)
        right = all(any(map(value.matches, given)) for value in wanted)
        return make_grade(right, self.expected(problem), answer)


def _items(problem: Problem) -> list[str]:
    return _unescaped("|".join(problem.answers))


def _canonical_items(problem: Problem) -> list[str]:
    if tagged := problem.row.get("targetCanon"):
        return _unescaped(str(tagged))
    return [_canonical(item) for item in _items(problem)]


def _unescaped(cell: str) -> list[str]:
    items = cell.split("|")
    return [it.replace(r"\n", "\n").replace(r"\p", "|").replace("\\\\", "\\") for it in items]


@dataclass(frozen=True)
class _Value:
    """What an item of an answer denotes: a number, a date or only its text."""

    text: str
    meaning: float | _Date | None

    def matches(self, other: "_Value") -> bool:
        if self.text == other.text:
            return True
        if isinstance(self.meaning, int | float) and isinstance(other.meaning, int | float):
            # A whole number may be too large for a float.
            return abs(Fraction(self.meaning) - Fraction(other.meaning)) < _TOLERANCE
        return self.meaning is not None and self.meaning == other.meaning


def _distinct_values(items: Iterable[tuple[str, str]]) -> list[_Value]:
    """The distinct values of items, each given as it is written and in its canonical form."""
    values: dict[object, _Value] = {}
    for written, canonical in items:
        value = _Value(_normalise(written), _meaning(canonical or written))
        values.setdefault(value.text if value.meaning is None else value.meaning, value)
    return list(values.values())


def _normalise(text: str) -> str:
    letters = (it for it in unicodedata.normalize("NFKD", text) if unicodedata.category(it) != "Mn")
    text, before = "".join(letters).translate(_PLAIN_MARKS), None
    while text != before:
        before = text
        text = _ASIDES.sub("", _CITATIONS.sub("", text.strip()).strip()).strip()
        if re.fullmatch('"[^"]*"', text):
            text = text[1:-1]
    return " ".join(text.removesuffix(".").lower().split())


def _meaning(text: str) -> float | _Date | None:
    # The official evaluator runs on Python 2, where 1_000 is no number.
    if "_" in text:
        return None
    try:
        number = float(text)
    except ValueError:
        return _date(text)
    if not math.isfinite(number):
        return None
    if re.fullmatch(r"\s*[-+]?\d{1,300}\s*", text):
        return int(text)
    return int(number) if abs(number - round(number)) < _TOLERANCE else number


def _date(text: str) -> int | _Date | None:
    parts = re.sub("^xxxx-", "xx-", text.lower()).split("-")
    try:
        year, month, day = (_UNKNOWN if part == "xx" else int(part) for part in parts)
    except ValueError:
        return None
    if month == day == _UNKNOWN:
        return None if year == _UNKNOWN else year
    is_valid = month != 0 and month <= 12 and day != 0 and day <= 31
    return (year, month, day) if is_valid else None


def _canonical(answer: str) -> str:
    """Stands in for `targetCanon`: `1,200 km` is 1200.0, and `May 2004` is 2004-05-xx."""
    for pattern in _DATES:
        if date := re.fullmatch(pattern, answer):
            return f"{date['year'] or 'xxxx'}-{_month(date['month']):02}-{date['day'] or 'xx'}"
    if quantity := _QUANTITY.fullmatch(answer):
        return str(float(quantity["digits"].replace(",", "")) * _SCALES.get(quantity["unit"], 1))
    return answer


def _month(name: str) -> int:
    if name.isdigit():
        return int(name)
    return 1 + [it[:3] for it in _MONTHS.split("|")].index(name[:3].lower())
