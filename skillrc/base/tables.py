"""Reads a table of tasks or outcomes, whatever it was saved as, and finds its header."""

import calendar
import csv
import datetime
import gzip
import io
import itertools
import math
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TextIO
from xml.etree import ElementTree

from skillrc.base.errors import InputError, suggest
from skillrc.base.files import find_encoding, read_bytes

if TYPE_CHECKING:
    import polars as pl
    from python_calamine import CalamineSheet

LIMIT_MB = 1000
BLANKS = " \t\r\n\xa0\u202f\u200b\ufeff"
_SEPARATORS = ",;\t|"
# How far down a header is looked for.
_TITLE_ROWS = 50
_MOST_CELLS = 20_000_000
_PANDAS_EMPTY = ("NAType", "NaTType")
_JSON = re.compile(r'[\s\ufeff]*(\{|\[\s*[\[\]{"\d])')
_JSON_OBJECTS = re.compile(r"\s*(\[\s*)?\{")
_QUOTED = re.compile(r' *"[^"]*+(?:""[^"]*+)*+" *')
# How people keep a spreadsheet from taking text for a number or a formula: ="007" and '=1+1.
_GUARDED = re.compile(r'="([^"]*)"|\'([=+\-@][^\']*)')

_LITERAL = r'(?:"[^"]*"|\\.|[$€£¥ ])*'
_NUMBER = re.compile(rf"({_LITERAL})(#,##|#*)(0+)(?:\.(0+))?(%?)({_LITERAL})")
_DATE_PART = re.compile(r'yyyy|yy|m{1,4}|dd?(?!d)|"[^"]*"|\\.|[-/., ]', re.IGNORECASE)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
# Those of ECMA-376's built-in formats that `_displayed` can show. Others differ between computers.
_BUILT_IN = {
    **{"0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00"},
    **{"9": "0%", "10": "0.00%", "15": "d-mmm-yy", "16": "d-mmm", "17": "mmm-yy", "49": "@"},
}
_CELL = re.compile(rb"""<(?:\w+:)?c\s(?![^>]*\bt=["'](?:s|inlineStr|str)["'])([^>]*)>""")
_REFERENCE = re.compile(rb"""\br=["']([A-Z]+)(\d+)""")
_STYLE = re.compile(rb"""\bs=["'](\d+)""")
_UNKNOWN_FORMAT = "unknown"

Fit = tuple[int, int]
"""How well a row serves as the header: the known headings in it, then a tie-breaker."""
_Lines = Iterator[tuple[int, list[str]]]
"""Each row's cells, after the line that it starts on."""


@dataclass(frozen=True)
class TableKind:
    """What differs between reading tasks and reading outcomes."""

    noun: str
    needs: str
    """Ends the message about an empty file."""
    find_header: Callable[[Sequence[Sequence[str]]], tuple[Fit, int]]
    """Given the top rows, the fit and the index of the likeliest header."""
    choose_sheet: Callable[[dict[str, Fit]], str]
    verbatim: bool
    """Whether cells go into prompts, so that spaces, quotes and number formats all matter."""
    limit_mb: int = LIMIT_MB
    workbook_limit_mb: int = LIMIT_MB


@dataclass
class Grid:
    """The text cells of a delimited file or a sheet."""

    header: list[str]
    header_row: int
    has_title: bool
    rows: Iterator[tuple[int, int, list[str]]]
    """Each row's number, first line and cells, padded to the header's width. Read lazily."""
    encoding: str | None = None
    has_quoted_tsv: bool = False
    sheet: str | None = None
    sheet_count: int = 0
    unsure: Sequence[tuple[int, int, object, str]] = ()
    """The row number, column, value and format of each cell whose display is not known."""


def read_table(
    path: Path, kind: TableKind, sheet: str | None
) -> "Grid | pl.DataFrame | io.TextIOWrapper":
    """A grid for CSV, TSV or a workbook, a frame for Parquet, and the open text for JSON."""
    if path.exists() and not path.is_file():
        raise InputError(f"The {kind.noun} {path} is not a file. Save it as one.")
    raw = read_bytes(path, kind.noun, limit_mb=kind.limit_mb)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(path, raw, kind, sheet)
    if raw.startswith(b"PAR1"):
        return _parquet(path, raw)
    if raw.startswith(b"\x1f\x8b"):
        raw = _unzipped(path, raw, kind.limit_mb)
    encoding = find_encoding(raw, f"The {kind.noun} {path}")
    text = io.TextIOWrapper(io.BytesIO(raw), encoding)
    if text.read(3) == "```":  # as copied from a chat; the lines keep their numbers
        inside = "\n" + text.read().partition("\n")[2].rstrip().removesuffix("```")
        text = io.TextIOWrapper(io.BytesIO(inside.encode(encoding)), encoding)
    text.seek(0)
    start = text.read(1 << 16)
    text.seek(0)
    if not start.strip().strip(BLANKS):
        raise _empty(path, kind)
    if start.startswith("version https://git-lfs"):
        raise InputError(f"{path} only points to its data. Fetch it with: git lfs pull")
    looks_like_json = _JSON.match(start) or path.suffix in (".json", ".jsonl", ".ndjson")
    if looks_like_json if kind.verbatim else _JSON_OBJECTS.match(start):
        return text
    return _delimited(str(path), text, start.split("\n")[:_TITLE_ROWS], kind)


def cell_text(value: object) -> str:
    """A stored value as text, with 1.0 as 1. NaN, and pandas' NA and NaT, are empty."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if (isinstance(value, float) and math.isnan(value)) or type(value).__name__ in _PANDAS_EMPTY:
        return ""
    return "" if value is None else str(value).encode(errors="replace").decode()


def _grid(name: str, lines: _Lines, kind: TableKind) -> Grid:
    """Splits off the header and any title. Empty rows and repeats of the header are skipped."""
    top = list(itertools.islice(lines, _TITLE_ROWS))
    place = kind.find_header([cells for _, cells in top])[1]
    header = top[place][1] if top else []
    width = len(header)

    def rows() -> Iterator[tuple[int, int, list[str]]]:
        body = itertools.chain(top[place + 1 :], lines)
        for number, (line, cells) in enumerate(body, start=place + 2):
            if cells == header or _is_blank(cells):
                continue
            if len(cells) != width:
                if not _is_blank([it.strip() for it in cells[width:]]):
                    raise InputError(
                        f"Line {line} of {name} has more fields than the header. Put quotes around "
                        "any value that holds the separator."
                    )
                cells = (cells + [""] * width)[:width]
            yield number, line, cells

    return Grid(header, place + 1, not all(_is_blank(cells) for _, cells in top[:place]), rows())


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(BLANKS)


def _empty(path: Path, kind: TableKind) -> InputError:
    return InputError(f"{path} is empty. It needs a header, and {kind.needs}.")


def _parquet(path: Path, raw: bytes) -> "pl.DataFrame":
    import polars as pl

    try:
        return pl.read_parquet(raw)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Save it again.") from None


def _unzipped(path: Path, raw: bytes, limit_mb: int) -> bytes:
    limit = limit_mb * 1_000_000
    try:
        with gzip.open(io.BytesIO(raw)) as file:
            whole = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Save it again.") from None
    if len(whole) > limit:
        raise InputError(f"{path} unpacks to over the limit of {limit_mb} MB. Shorten it.")
    return whole


# CSV and TSV. Polars' reader gives no line numbers, and takes no title above the header.


def _delimited(name: str, file: io.TextIOWrapper, top: list[str], kind: TableKind) -> Grid:
    csv.field_size_limit(LIMIT_MB * 1_000_000)

    def header_with(mark: str) -> tuple[Fit, int]:
        rows = (csv.reader([it], delimiter=mark, skipinitialspace=not kind.verbatim) for it in top)
        return kind.find_header([next(row, []) for row in rows])

    # With one known heading and no other, the file has one column, whatever the rows hold.
    separator = max(_SEPARATORS, key=lambda mark: header_with(mark)[0])
    if not kind.verbatim:
        return _grid(name, _csv_lines(name, file, separator, spaced=True, strict=False), kind)
    header, text = top[header_with(separator)[1]], file.read()
    file.seek(0)
    if separator not in header and name.lower().removesuffix(".gz").endswith(".tsv"):
        separator = "\t"
    if separator == "\t" and _has_no_quoting(text, header):
        lines: _Lines = enumerate((line.split("\t") for line in text.split("\n")), start=1)
    else:
        spaced = f"{separator} " in header or f'{separator} "' in text
        lines = _csv_lines(name, file, separator, spaced=spaced, strict=True)
    if separator == "|":  # a Markdown table has a rule under its header
        lines = ((line, cells if "".join(cells).strip("-: ") else []) for line, cells in lines)
    if '="' in text or re.search(r"'[=+\-@]", text):
        lines = ((line, list(map(_unguarded, cells))) for line, cells in lines)
    grid = _grid(name, lines, kind)
    grid.encoding, grid.has_quoted_tsv = file.encoding, separator == "\t" and '"' in text
    return grid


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


def _csv_lines(name: str, file: TextIO, separator: str, *, spaced: bool, strict: bool) -> _Lines:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=spaced, strict=strict)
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


# Workbooks.


def _workbook(path: Path, raw: bytes, kind: TableKind, only: str | None) -> Grid:
    if len(raw) > (limit := kind.workbook_limit_mb) * 1_000_000:
        raise InputError(f"The {kind.noun} {path} is over the limit of {limit} MB. Shorten it.")
    sheets, fits = _sheets(path, raw, only), {}
    for name, sheet in sheets.items():
        if sheet.height:
            top = [list(map(cell_text, row)) for row in sheet.to_python(nrows=_TITLE_ROWS)]
            fits[name] = kind.find_header(top)[0]
    if not fits:
        raise _empty(path, kind)
    sheet = sheets[name := kind.choose_sheet(fits)]
    if kind.verbatim:
        grid = _as_displayed(path, sheet, *_number_formats(raw, name), kind)
    else:
        rows = (list(map(cell_text, row)) for row in sheet.iter_rows())
        grid = _grid(str(path), enumerate(rows, start=1), kind)
    grid.sheet, grid.sheet_count = name, len(sheets)
    return grid


def _sheets(path: Path, raw: bytes, only: str | None) -> dict[str, "CalamineSheet"]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if only and only not in book.sheet_names:
            raise InputError(f"{path} has no sheet {only}. {suggest(only, book.sheet_names)}")
        names = [only] if only else book.sheet_names
        return {name: book.get_sheet_by_name(name) for name in names}
    except CalamineError as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({error}). Save it again."
        ) from None


def _as_displayed(
    path: Path,
    sheet: "CalamineSheet",
    codes: dict[tuple[int, int], str],
    usual: str,
    kind: TableKind,
) -> Grid:
    """Each cell as a spreadsheet shows it. A merged cell's value fills the rows that it spans."""
    if (sheet.total_height + 1) * (sheet.total_width + 1) > _MOST_CELLS:
        raise InputError(
            f"{path} spans over {_MOST_CELLS:,} cells. Delete those far from the rest."
        )
    rows, unsure = [], []
    for row, cells in enumerate(sheet.to_python(skip_empty_area=False)):
        texts = []
        for column, value in enumerate(cells):
            if isinstance(value, str):
                texts.append(value.replace("\r\n", "\n"))
            elif isinstance(value, bool):
                texts.append(str(value).upper())
            else:
                code = codes.get((row, column), usual)
                if (text := _displayed(value, code)) is None:
                    unsure.append((row + 1, column, value, code))
                texts.append(cell_text(value) if text is None else text)
        rows.append(texts)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for texts in rows[top + 1 : bottom + 1]:
            texts[left : left + 1] = rows[top][left : left + 1]
    grid = _grid(str(path), enumerate(rows, start=1), kind)
    grid.unsure = unsure
    return grid


@lru_cache(maxsize=1 << 12, typed=True)
def _displayed(value: object, code: str) -> str | None:
    """The text that this number format gives, or None if we cannot be sure of it."""
    if isinstance(value, datetime.date):
        return _date(value, code.removesuffix(";@"))
    if not isinstance(value, int | float):
        return None
    # A spreadsheet keeps 15 digits, so a longer whole number is no longer what was typed.
    if abs(value) >= 1e15:
        return None
    number = Decimal(f"{value:.15g}")
    if code.lower() in ("general", "@"):
        return f"{number:f}"
    if (match := _NUMBER.fullmatch(code)) is None:
        return None
    before, grouping, whole, decimals, percent, after = match.groups("")
    if "," in grouping and len(whole) > 1:
        return None
    number = _EXACT.quantize(number * (100 if percent else 1), Decimal(1).scaleb(-len(decimals)))
    digits, point, fraction = format(abs(number), ",f" if "," in grouping else "f").partition(".")
    body = f"{digits.zfill(len(whole))}{point}{fraction}{percent}"
    return f"{'-' * (number < 0)}{_literal(before)}{body}{_literal(after)}".strip()


def _date(day: datetime.date, code: str) -> str | None:
    parts = _DATE_PART.findall(code)
    if "".join(parts) != code:
        return None
    fields = {
        "yyyy": f"{day.year}",
        "yy": f"{day.year % 100:02}",
        "mmmm": calendar.month_name[day.month],
        "mmm": calendar.month_abbr[day.month],
        "mm": f"{day.month:02}",
        "m": f"{day.month}",
        "dd": f"{day.day:02}",
        "d": f"{day.day}",
    }
    return "".join(fields.get(part.lower()) or _literal(part) for part in parts)


def _literal(code: str) -> str:
    return re.sub(r'"([^"]*)"|\\(.)', lambda match: match[1] or match[2] or "", code)


def _number_formats(raw: bytes, sheet: str) -> tuple[dict[tuple[int, int], str], str]:
    """The number formats by row and column, from 0, and that of all other cells.

    Calamine does not give them. openpyxl fails on strict xlsx, and calls unknown formats General.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            cells = _part_of(archive, sheet)
            styles = _styles(archive)
            if set(styles) <= {"General", "@"}:
                return {}, "General"
            return _codes(archive.read(cells), styles), _UNKNOWN_FORMAT
    except (zipfile.BadZipFile, ElementTree.ParseError, LookupError):
        return {}, _UNKNOWN_FORMAT


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entry = {it.get("name"): it.attrib for it in book.iterfind("{*}sheets/{*}sheet")}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
    target = {it.get("Id"): it.attrib["Target"] for it in links}[link]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _styles(archive: zipfile.ZipFile) -> list[str]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    custom = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {it.attrib["numFmtId"]: it.attrib["formatCode"] for it in custom}
    numbers = [it.get("numFmtId", "0") for it in styles.iterfind("{*}cellXfs/{*}xf")]
    return [codes.get(it, f"built-in {it}") for it in numbers]


def _codes(xml: bytes, styles: list[str]) -> dict[tuple[int, int], str]:
    codes = {}
    for attributes in _CELL.findall(xml):
        if reference := _REFERENCE.search(attributes):
            column = 0
            for letter in reference[1]:
                column = column * 26 + letter - ord("A") + 1
            style = _STYLE.search(attributes)
            codes[int(reference[2]) - 1, column - 1] = styles[int(style[1]) if style else 0]
    return codes
