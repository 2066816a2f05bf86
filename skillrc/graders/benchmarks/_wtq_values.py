"""What an item of a WikiTableQuestions answer denotes: a number, a date or only its text."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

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

Date = tuple[int, int, int]


@dataclass(frozen=True)
class Value:
    text: str
    meaning: float | Date | None

    def matches(self, other: "Value") -> bool:
        if self.text == other.text:
            return True
        if isinstance(self.meaning, int | float) and isinstance(other.meaning, int | float):
            # A whole number may be too large for a float.
            return abs(Fraction(self.meaning) - Fraction(other.meaning)) < _TOLERANCE
        return self.meaning is not None and self.meaning == other.meaning


def distinct_values(items: Iterable[tuple[str, str]]) -> list[Value]:
    """Takes each item as it is written and in its canonical form."""
    values: dict[object, Value] = {}
    for written, canonical in items:
        value = Value(_normalise(written), _meaning(canonical or written))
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


def _meaning(text: str) -> float | Date | None:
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


def _date(text: str) -> int | Date | None:
    parts = re.sub("^xxxx-", "xx-", text.lower()).split("-")
    try:
        year, month, day = (_UNKNOWN if part == "xx" else int(part) for part in parts)
    except ValueError:
        return None
    if month == day == _UNKNOWN:
        return None if year == _UNKNOWN else year
    is_valid = month != 0 and month <= 12 and day != 0 and day <= 31
    return (year, month, day) if is_valid else None
