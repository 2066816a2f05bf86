"""A file's rows as it holds them, and where each one stands in it."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skillrc.base.secrets import redact
from skillrc.base.tables import BLANKS
from skillrc.base.text import printable

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    name: str
    headings: list[str]
    rows: list[Row]
    numbers: Sequence[int]
    unit: str = "row"
    lines: Sequence[int] = ()
    """Where each row starts in a text editor, if that may differ from its number."""
    header_place: str = "any of its rows"
    flat: bool = False
    """Whether a cell can hold only text."""
    doubts: dict[str, str] = field(default_factory=dict)
    """For each column that could not be read faithfully, why. It matters only if it is used."""
    notes: list[str] = field(default_factory=list)

    def place(self, index: int) -> str:
        number = self.numbers[index]
        line = f" (line {self.lines[index]})" if self.lines and self.lines[index] != number else ""
        return f"{self.unit} {number}{line}"

    def where(self, index: int) -> str:
        """The start of a message about a row."""
        return f"{self.place(index).capitalize()} of {self.name}"


class WrittenNumber(float):
    """A JSON number that keeps its spelling, as 1.10 must."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


def headings_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def squashed(heading: str) -> str:
    """A heading without its case and spacing."""
    return re.sub(r"[\W_]+", "", heading).casefold() or heading.strip()


def shown(text: object, most: int = 60) -> str:
    """A user's text, fit for a message."""
    line = printable(redact(str(text))[: most + 1])
    return line if len(line) <= most else f"{line[:most]}..."


def listing(headings: Sequence[str]) -> str:
    return ", ".join(shown(it, 30) for it in headings[:30])


def text_of(value: object) -> str:
    """A cell as text, without the space around it."""
    if isinstance(value, str):
        return value.strip(BLANKS)
    if value is None:
        return ""
    if isinstance(value, bytes):
        return text_of(value.decode(errors="replace"))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if type(value) is float and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else f"{value:.0f}"
    return str(value)


def unfolded(value: Any) -> Any:
    """The list or object that a cell spells out, as JSON or as Python prints it; or the cell."""
    if not isinstance(value, str) or (text := value.strip(BLANKS))[:1] not in ("[", "{"):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str)
    # NumPy prints no commas, and Python would join those items into one.
    if re.search(r"""['"]\s+['"]""", text):
        return value
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="error"),
    ):
        return inner if isinstance(inner := ast.literal_eval(text), list | dict) else value
    return value
