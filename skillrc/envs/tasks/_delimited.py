"""Reads CSV and TSV."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

from skillrc._base.errors import InputError
from skillrc._base.tables import SEPARATORS, TITLE_ROWS
from skillrc.envs.tasks._grid import Grid, find_header, from_grid
from skillrc.envs.tasks._table import Table

_QUOTED = re.compile(r' *"[^"]*+(?:""[^"]*+)*+" *')
# How people keep a spreadsheet from taking text for a number or a formula: ="007" and '=1+1.
_GUARDED = re.compile(r'="([^"]*)"|\'([=+\-@][^\']*)')


def read_delimited(name: str, text: str, known: Collection[str]) -> Table:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    start = text[: 1 << 16].split("\n")[:TITLE_ROWS]
    fits = {
        mark: find_header([next(csv.reader([line], delimiter=mark), []) for line in start], known)
        for mark in SEPARATORS
    }
    # With one known heading and no other, the file has one column, whatever the rows hold.
    separator = max(fits, key=lambda mark: fits[mark][0])
    header = start[fits[separator][1]]
    if separator not in header and name.lower().removesuffix(".gz").endswith(".tsv"):
        separator = "\t"
    if separator == "\t" and _has_no_quoting(text, header):
        grid: Grid = enumerate((line.split("\t") for line in text.split("\n")), start=1)
    else:
        spaced = f"{separator} " in header or f'{separator} "' in text
        grid = _quoted_rows(name, text, separator, spaced=spaced)
    if separator == "|":  # a Markdown table has a rule under its header
        grid = ((line, cells if "".join(cells).strip("-: ") else []) for line, cells in grid)
    if '="' in text or re.search(r"'[=+\-@]", text):
        grid = ((line, list(map(_unguarded, cells))) for line, cells in grid)
    table = from_grid(name, grid, known)
    if separator == "\t" and '"' in text:
        table.notes.extend(itertools.islice(_rows_within_values(table), 1))
    return table


def _rows_within_values(table: Table) -> Iterator[str]:
    for index, row in enumerate(table.rows):
        if any("\t" in cell and "\n" in cell for cell in row.values()):
            yield (
                f"A quoted value in {table.place(index)} of the task file spans lines and holds "
                "tabs. If those lines are tasks of their own, remove the quote that opens it."
            )


def _has_no_quoting(text: str, header: str) -> bool:
    """Whether quotes are plain text, as in most TSV that no spreadsheet wrote."""
    if '"' not in text:
        return True
    lines = [it for it in itertools.dropwhile(header.__ne__, text.split("\n")) if it.strip()]
    tabs = header.count("\t")
    if tabs and all(line.count("\t") == tabs for line in lines):
        cells = (cell for line in lines if '"' in line for cell in line.split("\t"))
        return any('"' in cell and not _QUOTED.fullmatch(cell) for cell in cells)
    return not re.search(r'(?:^|\t) *"', text, re.MULTILINE)


def _quoted_rows(name: str, text: str, separator: str, *, spaced: bool) -> Grid:
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"Line {line} of {name} opens a quote that does not close at the end of a value. Put "
            'quotes around the whole value, and double those inside it: "Say ""yes"" now".'
        ) from None


def _unguarded(cell: str) -> str:
    match = _GUARDED.fullmatch(cell)
    return cell if match is None else match[1] or match[2] or ""
