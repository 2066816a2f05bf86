"""Reads cells as the official comparison sees them."""

import datetime
import warnings
from collections.abc import Sequence
from typing import IO, Any

Area = tuple[str, int, int, int, int]
"""A sheet, then the first column and row, and the last."""
Cell = tuple[str, float | str, str]
"""A kind and a value, which together are compared, and how the cell is shown."""
BLANK: Cell = ("text", "", "nothing")

_DAY_ZERO = datetime.datetime(1899, 12, 30)
_MOST_SHOWN = 80


def open_workbook(file: IO[bytes], **options: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings():
        # They are about features that it drops, and none of those is a value.
        warnings.simplefilter("ignore")
        return openpyxl.load_workbook(file, **options)


def read_areas(workbook: Any, areas: Sequence[Area]) -> list[list[Cell] | None]:
    """Row by row. None for an area whose sheet is missing."""
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    return [
        [
            cell_of(value)
            for row in sheets[name].iter_rows(top, bottom, left, right, values_only=True)
            for value in row
        ]
        if name in sheets
        else None
        for name, left, top, right, bottom in areas
    ]


def cell_of(value: object) -> Cell:
    if value is None or value == "":
        return BLANK
    shown = repr(value) if isinstance(value, str) else str(value)
    shown = shown if len(shown) <= _MOST_SHOWN else f"{shown[:_MOST_SHOWN]}..."
    if isinstance(value, datetime.datetime):
        since = value - _DAY_ZERO
        return "number", round(since.days + since.seconds / 86400, 0), shown
    if isinstance(value, datetime.time):
        return "text", str(value)[:-3], shown
    if isinstance(value, (int, float, str)):
        try:
            return "number", round(float(value), 2), shown
        except (ValueError, OverflowError):
            return "text", str(value), shown
    return type(value).__name__, str(value), shown
