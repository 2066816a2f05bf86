"""Reads a table of tasks, outcomes or a pool's items, whatever it was saved as."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillrc.base.errors import InputError
from skillrc.base.files import decode, read_bytes
from skillrc.base.records import Node, excess, json_nodes, yaml_nodes
from skillrc.base.text import cell_text, one_line
from skillrc.base.workbooks import Unsure, as_displayed, read_sheets

if TYPE_CHECKING:
    import polars as pl

LIMIT_MB = 1000
MOST_COLUMNS = 10_000
BLANKS = " \t\r\n\xa0\u202f\u200b\ufeff"
_SEPARATORS = ",;\t|"
# How far down a header is looked for.
_TITLE_ROWS = 50
_JSON = re.compile(r'[\s\ufeff]*(\{|\[\s*[\[\]{"\d])')
_JSON_OBJECTS = re.compile(r"\s*+(\[\s*)?\{")
_QUOTED = re.compile(r' *"[^"]*+(?:""[^"]*+)*+" *')
# How people keep a spreadsheet from taking text for a number or a formula: ="007" and '=1+1.
_GUARDED = re.compile(r'="([^"]*)"|\'([=+\-@][^\']*)')

Fit = tuple[int, int]
"""How well a row serves as the header: the known headings in it, then a tie-breaker."""
_Lines = Iterator[tuple[int, list[str]]]
"""Each row's cells, after the line that it starts on."""


@dataclass(frozen=True)
class TableKind:
    """What differs between reading tasks, outcomes and pools."""

    noun: str
    """What the rows are, in the plural."""
    knows: Callable[[str], bool]
    """Whether a heading is one that marks a table of this kind."""
    find_header: Callable[[Sequence[Sequence[str]]], tuple[Fit, int]]
    """Given the top rows, the fit and the index of the likeliest header."""
    enough: int
    """With this many known headings, a sheet is surely such a table."""
    choose_sheet: str
    """Ends the message about a workbook with several."""
    verbatim: bool
    """Whether cells go into prompts, so that spaces, quotes and number formats all matter."""
    unwraps: bool = True
    """Whether a file's only object may be a holder of the rows."""
    implied_header: Callable[[Sequence[Sequence[str]]], list[str]] = lambda _: []
    """Given the top rows, their headings if it is plain that the first is no header."""
    limit_mb: int = LIMIT_MB
    workbook_limit_mb: int = LIMIT_MB


@dataclass
class Rows:
    """A table's rows, which are read as they are asked for, and only once."""

    name: str
    rows: Iterator[tuple[int, Node]]
    """Each row after its number. Under a `header` it is a list of cells, and else any value."""
    header: list[str] | None = None
    header_row: int = 0
    """0 unless the header is a row of the file."""
    separator: str = ""
    unit: str = "row"
    frame: "pl.DataFrame | None" = None
    """The same rows by column, if they were stored so."""
    sheet: str | None = None
    unsure: Sequence[Unsure] = ()
    notes: list[str] = field(default_factory=list)
    """Choices that were not obvious. Complete once the rows are read."""

    def headings(self) -> list[str]:
        """A distinct name for each column of the header."""
        names = [it.strip(BLANKS) or f"column {n}" for n, it in enumerate(self.header or (), 1)]
        for twice in (name for name, count in Counter(names).items() if count > 1):
            raise InputError(
                f"{self.name} has two columns named {one_line(twice, 60)}. Rename one."
            )
        return names

    def records(self) -> Iterator[tuple[int, Node]]:
        """The rows by heading. One that is past a limit is refused."""
        headings = self.headings()
        for number, row in self.rows:
            if problem := excess(row.value):
                place = "Row" if self.sheet or self.frame is not None else "Line"
                raise InputError(f"{place} {row.line} of {self.name} {problem}")
            if self.header is None:
                yield number, row
            else:
                yield number, Node(dict(zip(headings, row.value, strict=True)), row.line)


def read_table(path: Path, kind: TableKind, sheet: str | None = None) -> Rows:
    """The rows of CSV, TSV, JSON, JSONL or YAML, gzipped or not, of Parquet or of a workbook."""
    what = f"file of {kind.noun}"
    if path.exists() and not path.is_file():
        raise InputError(f"The {what} {path} is not a file. Save it as one.")
    raw = read_bytes(path, what, limit_mb=kind.limit_mb)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(path, raw, kind, sheet)
    if raw.startswith(b"PAR1"):
        return _parquet(path, raw)
    if raw.startswith(b"\x1f\x8b"):
        raw = _unzipped(path, raw, kind.limit_mb)
    return text_table(path, decode(raw, f"The {what} {path}"), kind)


def text_table(path: Path, text: str, kind: TableKind, suffix: str | None = None) -> Rows:
    """The rows of a file that was already read. `suffix` stands in for the file's own."""
    name = str(path)
    suffix = suffix or Path(name.lower().removesuffix(".gz")).suffix
    if text.startswith("```"):  # as copied from a chat; the lines keep their numbers
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    if not text.strip().strip(BLANKS):
        raise _empty(path, kind)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} of {name} is not text: it has NUL bytes. Save it again.")
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} only points to its data. Fetch it with: git lfs pull")
    if suffix in (".yaml", ".yml"):
        return _nested(name, yaml_nodes(name, text), kind, by_line=False)
    by_line = suffix in (".jsonl", ".ndjson")
    opening = _JSON_OBJECTS if suffix in (".csv", ".tsv") else _JSON
    if by_line or suffix == ".json" or opening.match(text):
        return _nested(name, json_nodes(name, text), kind, by_line=by_line)
    return _delimited(name, text, kind, is_tsv=suffix == ".tsv")


def confirm_width(name: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{name} is over the limit of {MOST_COLUMNS:,} columns. Remove some.")


def _empty(path: Path, kind: TableKind) -> InputError:
    return InputError(f"{path} is empty. It needs a row for each of the {kind.noun}.")


def _listed(names: Iterable[str | None]) -> str:
    return ", ".join(one_line(it or "", 30) for it in itertools.islice(names, 30))


def _parquet(path: Path, raw: bytes) -> Rows:
    import polars as pl

    try:
        frame = pl.read_parquet(raw)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Save it again.") from None
    confirm_width(str(path), frame.width)
    # By way of text, or 1.1 in single precision would become 1.100000023841858.
    frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
    rows = ((n, Node(list(cells), n)) for n, cells in enumerate(frame.iter_rows(), start=1))
    return Rows(str(path), rows, frame.columns, frame=frame)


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


# JSON, JSONL and YAML.


def _nested(name: str, nodes: Iterator[Node], kind: TableKind, *, by_line: bool) -> Rows:
    first = list(itertools.islice(nodes, 2))
    if len(first) == 1 and (inner := _rows_in(name, first[0], kind, by_line)) is not None:
        return Rows(name, enumerate(inner, start=1), unit="record")
    return Rows(name, ((it.line, it) for it in itertools.chain(first, nodes)), unit="line")


def _rows_in(name: str, whole: Node, kind: TableKind, by_line: bool) -> Iterable[Node] | None:
    """The rows in a file's only value, or None if that is itself a row."""

    def has_known(keys: Iterable[str]) -> bool:
        return any(map(kind.knows, keys))

    if isinstance(whole.value, list):
        return whole.parts()
    if not (kind.unwraps and isinstance(whole.value, dict)):
        return None
    plain = [key for key, value in whole.value.items() if isinstance(value, str)]
    if "question" in (it.strip().lower() for it in plain) or (by_line and has_known(whole.value)):
        return None
    parts = list(whole.parts())
    lists = [it for it in parts if _holds_objects(it.value)]
    if likely := [it for it in lists if has_known(it.value[0])]:
        lists = likely
    elif has_known(plain):
        return None
    if len(lists) > 1:
        keys = _listed(it.key for it in lists)
        raise InputError(f"{name} holds several lists of {kind.noun}: {keys}. Save one on its own.")
    if lists:
        return lists[0].parts()
    if not all(isinstance(it.value, dict | list) for it in parts):
        return None
    if has_known(whole.value):
        raise InputError(
            f"{name} holds a value for each column, and not an object for each of the {kind.noun}. "
            'Save it as a list of objects, as pandas does with orient="records".'
        )
    return parts


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


# Cells under a header.


def _grid(name: str, lines: _Lines, kind: TableKind) -> Rows:
    """Splits off the header and any title. Empty rows and repeats of the header are skipped."""
    top = list(itertools.islice(lines, _TITLE_ROWS))
    notes, first = [], [cells[:MOST_COLUMNS] for _, cells in top]
    if header := kind.implied_header(first):
        place = -1
        notes.append(f"There is no header, so the columns are read as {_listed(header)}.")
    else:
        place = kind.find_header(first)[1]
        header = top[place][1] if top else []
        if not all(_is_blank(cells) for _, cells in top[:place]):
            notes.append(f"The file's header is row {place + 1}. What is above it was not read.")
    confirm_width(name, width := len(header))

    def rows() -> Iterator[tuple[int, Node]]:
        short = _ShortRows(name, header, kind)
        body = itertools.chain(top[place + 1 :], lines)
        for number, (line, cells) in enumerate(body, start=place + 2):
            if cells == header or _is_blank(cells):
                continue
            if len(cells) > width and not _is_blank([it.strip() for it in cells[width:]]):
                raise InputError(
                    f"Line {line} of {name} has more fields than the header. Put quotes around "
                    "any value that holds the separator."
                )
            short.see(line, cells)
            yield (
                number,
                Node(cells if len(cells) == width else (cells + [""] * width)[:width], line),
            )
        notes.extend(short.confirm())

    return Rows(name, rows(), header, place + 1, notes=notes)


class _ShortRows:
    """Tells rows whose empty last cells were left off from rows that lack a cell somewhere.

    Spreadsheets and editors leave cells off by habit, so rows of that length must be several, and
    outnumber those that go on. They may not stop before a known column.
    """

    def __init__(self, name: str, header: list[str], kind: TableKind) -> None:
        self._name, self._header, self._kind = name, header, kind
        self._first_lines: dict[int, int] = {}
        self._short: Counter[int] = Counter()
        self._filled_to = [0] * (len(header) + 1)

    def see(self, line: int, cells: list[str]) -> None:
        end = len(self._header)
        if len(cells) < end:
            # A remark or a total under the outcomes has too few cells to pass for an episode.
            if not self._kind.verbatim and sum(map(bool, cells)) <= min(2, end - 2):
                return
            end = len(cells)
            self._first_lines.setdefault(end, line)
            self._short[end] += 1
        while end and not cells[end - 1].strip(BLANKS):
            end -= 1
        self._filled_to[end] += 1

    def confirm(self) -> Iterator[str]:
        known = [place for place, it in enumerate(self._header) if self._kind.knows(it)]
        for length, line in self._first_lines.items():
            alike = sum(count for other, count in self._short.items() if other <= length)
            longer = sum(self._filled_to[length + 1 :])
            is_habit = alike > longer and (alike > 1 or sum(self._filled_to) == 1)
            if not is_habit or (known and known[-1] >= length):
                raise InputError(
                    f"Line {line} of {self._name} has only {length} of the header's "
                    f"{len(self._header)} fields, so its values may stand under the wrong "
                    "headings. Add the missing one, or a separator for each that is empty."
                )
            if longer:
                yield (
                    f"{self._short[length]} row(s), from line {line} on, end early and were read "
                    f"as empty under {_listed(self._header[length:])}."
                )


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(BLANKS)


# CSV and TSV. Polars' reader gives no line numbers, and takes no title above the header.


def _delimited(name: str, text: str, kind: TableKind, *, is_tsv: bool) -> Rows:
    csv.field_size_limit(LIMIT_MB * 1_000_000)
    top = text[: 1 << 16].split("\n")[:_TITLE_ROWS]

    def header_with(mark: str) -> tuple[Fit, int]:
        rows = (csv.reader([it], delimiter=mark, skipinitialspace=not kind.verbatim) for it in top)
        return kind.find_header([next(row, [])[:MOST_COLUMNS] for row in rows])

    def needs_no_header(mark: str) -> bool:
        rows = list(csv.reader(top, delimiter=mark))
        # The last may be cut short.
        return bool(kind.implied_header(rows[:-1]))

    # With one known heading and no other, the file has one column, whatever the rows hold.
    separator = max(_SEPARATORS, key=lambda mark: (needs_no_header(mark), header_with(mark)[0]))
    header, written = top[header_with(separator)[1]], text.split("\n")
    if is_tsv and separator not in header:
        separator = "\t"
    if separator == "\t" and _has_no_quoting(text, header):
        lines: _Lines = enumerate((line.split("\t") for line in written), start=1)
    else:
        spaced = not kind.verbatim or f"{separator} " in header or f'{separator} "' in text
        lines = _csv_lines(name, written, separator, spaced=spaced, strict=kind.verbatim)
    if separator == "|":  # a Markdown table has a rule under its header
        lines = ((line, cells if "".join(cells).strip("-: ") else []) for line, cells in lines)
    if '="' in text or re.search(r"'[=+\-@]", text):
        lines = ((line, list(map(_unguarded, cells))) for line, cells in lines)
    grid = _grid(name, lines, kind)
    grid.separator = separator
    if separator == "\t" and '"' in text:
        grid.rows = _noting_rows_within_values(grid.rows, grid.notes)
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


def _csv_lines(
    name: str, lines: list[str], separator: str, *, spaced: bool, strict: bool
) -> _Lines:
    def read(part: list[str], *, strict: bool) -> Any:
        ended = (f"{it}\n" for it in part)
        return csv.reader(ended, delimiter=separator, skipinitialspace=spaced, strict=strict)

    reader, line = read(lines, strict=strict), 1
    try:
        for cells in reader:
            # A stray quote may never swallow the rows below it.
            if reader.line_num > line and not strict:
                next(read(lines[line - 1 : reader.line_num], strict=True))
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


def _noting_rows_within_values(
    rows: Iterator[tuple[int, Node]], notes: list[str]
) -> Iterator[tuple[int, Node]]:
    for number, row in rows:
        yield number, row
        if any("\t" in cell and "\n" in cell for cell in row.value):
            notes.append(
                f"A quoted value in line {row.line} spans lines and holds tabs. If those lines "
                "are rows of their own, remove the quote that opens it."
            )
            yield from rows


# Workbooks.


def _workbook(path: Path, raw: bytes, kind: TableKind, only: str | None) -> Rows:
    if len(raw) > (limit := kind.workbook_limit_mb) * 1_000_000:
        raise InputError(f"The workbook {path} is over the limit of {limit} MB. Shorten it.")
    sheets, hits = read_sheets(path, raw, only), {}
    for name, sheet in sheets.items():
        if sheet.height:
            top = [list(map(cell_text, row)) for row in sheet.to_python(nrows=_TITLE_ROWS)]
            hits[name] = min(kind.find_header(top)[0][0], kind.enough)
    if not hits:
        raise _empty(path, kind)
    name, *others = [name for name in hits if hits[name] == max(hits.values())]
    if others:
        raise InputError(
            f"{path} may have {kind.noun} on several sheets: {_listed([name, *others])}. "
            f"{kind.choose_sheet}"
        )
    rows: Iterable[list[str]]
    if kind.verbatim:
        rows, unsure = as_displayed(path, raw, sheets[name])
    else:
        rows, unsure = (list(map(cell_text, row)) for row in sheets[name].iter_rows()), []
    grid = _grid(str(path), enumerate(rows, start=1), kind)
    grid.sheet, grid.unsure = name, unsure
    if len(sheets) > 1:
        grid.notes.append(f"The {kind.noun} are from the sheet {one_line(name, 60)}.")
    return grid
