from collections.abc import Callable
from dataclasses import dataclass

from skillrc.report._labels import Row, spaced


@dataclass(frozen=True)
class Column:
    heading: str
    text: Callable[[Row], str]
    numeric: bool = True


Definition = tuple[str, str, str, list[Row], list[Column]]
"""A table's file name, title, note, rows and columns."""


def word(key: str) -> Column:
    return Column(key, lambda row: spaced(row[key]), numeric=False)


def number(key: str, style: str = ",") -> Column:
    return Column(spaced(key), lambda row: "" if row.get(key) is None else format(row[key], style))
