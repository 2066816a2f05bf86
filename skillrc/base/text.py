"""Helpers for text: wording messages, printing safely, and reading JSON and scores."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from skillrc.base.secrets import redact

_WORD = re.compile(r"\w+|[^\w\s]")
_MOST_OPENINGS = 50
_PANDAS_EMPTY = ("NAType", "NaTType")
# Scores in letters and words, as Inspect's own metrics read them.
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0, "yes": 1, "true": 1, "no": 0, "false": 0}


def count_words(text: str) -> int:
    """The number of words and punctuation marks."""
    return len(_WORD.findall(text))


def printable(text: str, instead: str = " ") -> str:
    """The text without control codes, which could command a terminal or break a row."""
    return "".join(mark if mark.isprintable() else instead for mark in text)


def one_line(text: str, most: int) -> str:
    """The text on one line of at most `most` characters, with secrets hidden."""
    plain = " ".join(printable(redact(text)).split())
    return plain if len(plain) <= most else f"{plain[: most - 3]}..."


def cell_text(value: object) -> str:
    """A stored value as text, with 1.0 as 1. NaN, and pandas' NA and NaT, are empty."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if (isinstance(value, float) and math.isnan(value)) or type(value).__name__ in _PANDAS_EMPTY:
        return ""
    return "" if value is None else str(value).encode(errors="replace").decode()


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects in a model's reply, up to the first that is malformed."""
    decoder, done = json.JSONDecoder(strict=False), 0
    for opening in islice(re.finditer(r'\{\s*["}]', text), _MOST_OPENINGS):
        if opening.start() < done:
            continue
        try:
            found, done = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return
        # Half a surrogate pair can be neither stored nor sent.
        yield json.loads(json.dumps(found, ensure_ascii=False).encode(errors="replace"))


_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def duration(seconds: float) -> str:
    """In the largest unit of which there are at least two."""
    unit, size = next((it for it in _UNITS if seconds >= 2 * it[1]), ("second", 1))
    count = round(max(seconds, 0) / size)
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def age(then: str, at: str | None = None) -> str:
    """The time between two ISO timestamps, or from one until now, in words."""
    end = datetime.fromisoformat(at) if at else datetime.now(UTC)
    return duration((end - datetime.fromisoformat(then)).total_seconds())


def score_number(value: object) -> float | None:
    """A score as other tools write it. None if unscored, and `ValueError` if it is no number."""
    if value is None:
        return None
    if isinstance(value, str):
        value = _GRADES.get(value, _GRADES.get(value.lower(), value))
    if not isinstance(value, int | float | str) or math.isinf(number := float(value)):
        raise ValueError(value)
    return None if math.isnan(number) else number


def listing(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"
