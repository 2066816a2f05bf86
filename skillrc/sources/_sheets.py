"""Reads a table's cells as text, from whatever it was saved as."""

import csv
import io
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from skillrc._base.errors import InputError
from skillrc._base.tables import (
    BLANKS,
    PARQUET_MAGIC,
    SEPARATORS,
    TITLE_ROWS,
    WORKBOOK_MAGIC,
    parquet_frame,
    workbook_sheets,
)
from skillrc._base.text_files import open_text, read_bytes
from skillrc.sources._columns import REQUIRED, match_columns
from skillrc.sources._outcomes import Reading

LIMIT_MB = 1000
LINE = "line"
_PANDAS_EMPTY = ("NAType", "NaTType")
_BATCH = 4_000

Rows = Iterator[tuple[int, Sequence[str]]]


@dataclass(frozen=True)
class Sheet:
    name: str
    headings: list[str]
    cells: pl.DataFrame
    """A text column for each heading, named by its position, and the `line` of each row."""
    typed: bool = False
    """Whether numbers were stored as numbers, and so have a decimal point."""


def read_sheet(path: Path, reading: Reading) -> Sheet:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in WORKBOOK_MAGIC:
        return _workbook(path, reading)
    if magic == PARQUET_MAGIC:
        raw = read_bytes(path, "table", limit_mb=LIMIT_MB)
        return from_frame(str(path), parquet_frame(path, raw))
    with open_text(path, "table", limit_mb=LIMIT_MB) as text:
        start = text.read(1 << 16)
        text.seek(0)
        if not start.strip():
            raise InputError(f"{path} is empty. It needs a header, and one row an episode.")
        if "".join(start[:4096].split()).startswith(("{", "[{")):
            return from_records(str(path), _json_records(path, text, start.lstrip()[0] == "["))
        separator = max(SEPARATORS, key=lambda mark: _best_header(_split(start, mark), reading)[0])
        return _from_rows(str(path), _csv_rows(text, separator), reading)


def from_frame(name: str, table: pl.DataFrame) -> Sheet:
    table = table.fill_nan(None)
    flat = [column for column in table if not column.dtype.is_nested()]
    columns = [
        column.cast(pl.String)
        .str.replace(r"^(-?\d+)\.0$", "${1}" if column.dtype.is_float() else "${0}")
        .alias(str(n))
        for n, column in enumerate(flat)
    ]
    cells = _tidy(pl.DataFrame(columns)).with_row_index(LINE, offset=1)
    return Sheet(name, [column.name for column in flat], cells, typed=True)


def from_records(name: str, records: Iterable[tuple[int, object]]) -> Sheet:
    places: dict[str, str] = {}
    batches = [pl.DataFrame(schema={LINE: pl.Int64})]
    numbered = iter(records)
    while batch := list(itertools.islice(numbered, _BATCH)):
        rows: list[Mapping[str, object]] = []
        for line, record in batch:
            if not isinstance(record, Mapping):
                raise InputError(f"Line {line} of {name} is not an object. Give one an episode.")
            rows.append(record)
        columns = [pl.Series(LINE, [line for line, _ in batch])]
        for key in dict.fromkeys(itertools.chain.from_iterable(rows)):
            place = places.setdefault(str(key), str(len(places)))
            columns.append(pl.Series(place, [_text(row.get(key)) for row in rows], pl.String))
        batches.append(_tidy(pl.DataFrame(columns)))
    return Sheet(name, list(places), pl.concat(batches, how="diagonal"), typed=True)


def _tidy(cells: pl.DataFrame) -> pl.DataFrame:
    """Strips space, and the apostrophe that keeps a spreadsheet from running text as a formula."""
    text = pl.col(pl.String).str.strip_chars(BLANKS)
    return cells.with_columns(text.str.replace(r"^'('*[=+\-@])", "${1}").replace("", None))


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # NaN, and pandas' NA and NaT, all stand for an empty cell.
    if (isinstance(value, float) and math.isnan(value)) or type(value).__name__ in _PANDAS_EMPTY:
        return ""
    return "" if value is None else str(value).encode(errors="replace").decode()


def _json_records(path: Path, text: io.TextIOWrapper, is_list: bool) -> Iterator[tuple[int, Any]]:
    number = 0
    try:
        if is_list:
            yield from enumerate(json.load(text), start=1)
            return
        for number, line in enumerate(text, start=1):
            if line := line.strip("\ufeff \t\n"):
                yield number, json.loads(line)
    except (ValueError, RecursionError) as error:
        number = number or getattr(error, "lineno", 1)
        raise InputError(f"Line {number} of {path} is not JSON. Mend or remove it.") from None


def _workbook(path: Path, reading: Reading) -> Sheet:
    sheets = workbook_sheets(path, read_bytes(path, "table", limit_mb=100), reading.sheet)

    def rows(name: str) -> Rows:
        if sheets[name].height:
            for line, row in enumerate(sheets[name].iter_rows(), start=1):
                yield line, [_text(cell) for cell in row]

    fit = {
        name: _best_header(itertools.islice(rows(name), TITLE_ROWS), reading)[0] for name in sheets
    }
    if len(whole := [name for name in fit if fit[name][0] == len(REQUIRED)]) > 1:
        raise InputError(f"{path} has outcomes on {' and '.join(whole)}. Choose with --sheet NAME.")
    sheet = _from_rows(str(path), rows(max(fit, key=fit.__getitem__)), reading)
    return Sheet(sheet.name, sheet.headings, sheet.cells, typed=True)


def _split(start: str, separator: str) -> Rows:
    lines = start.split("\n")[:TITLE_ROWS]
    return (
        (n, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for n, line in enumerate(lines)
    )


def _csv_rows(text: io.TextIOWrapper, separator: str) -> Rows:
    csv.field_size_limit(LIMIT_MB * 1_000_000)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, row


def _best_header(
    rows: Iterable[tuple[int, Sequence[str]]], reading: Reading
) -> tuple[tuple[int, int], int]:
    """How well the likeliest row serves as the header, and its place among the rows."""
    best = (0, 0), 0
    for place, (_, row) in enumerate(rows):
        found = match_columns(row, reading)
        required = sum(name in found for name in REQUIRED)
        fit = (required, 0 if required else len(list(filter(None, row))))
        if fit > best[0]:
            best = fit, place
    return best


def _from_rows(name: str, rows: Rows, reading: Reading) -> Sheet:
    top = list(itertools.islice(rows, TITLE_ROWS))
    place = _best_header(top, reading)[1]
    header = list(top[place][1]) if top else []
    width = len(header)
    schema = {LINE: pl.Int64, **{str(n): pl.String for n in range(width)}}
    batches = [pl.DataFrame(schema=schema)]
    body = ((line, row) for line, row in itertools.chain(top[place + 1 :], rows) if row != header)
    while batch := list(itertools.islice(body, _BATCH)):
        for line, row in batch:
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(
                    f"Line {line} of {name} has more fields than the header. Put quotes around "
                    "any value that holds the separator."
                )
        padded = [(line, *row[:width], *[""] * (width - len(row))) for line, row in batch]
        batches.append(_tidy(pl.DataFrame(padded, schema=schema, orient="row")))
    return Sheet(name, header, pl.concat(batches))
