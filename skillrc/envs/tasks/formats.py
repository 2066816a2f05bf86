"""Reads a task file as a table, whatever it was saved as."""

import calendar
import csv
import datetime
import gzip
import io
import itertools
import json
import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree

from skillrc.base.errors import InputError, install_command, suggest
from skillrc.base.files import find_encoding, read_bytes
from skillrc.base.tables import (
    BLANKS,
    PARQUET_MAGIC,
    SEPARATORS,
    TITLE_ROWS,
    WORKBOOK_MAGIC,
    parquet_frame,
    workbook_sheets,
)
from skillrc.envs.tasks.table import (
    Row,
    Table,
    WrittenNumber,
    headings_of,
    listing,
    shown,
    squashed,
    text_of,
)

# Finds the header in rows of text cells, and names the cells below it.

Grid = Iterator[tuple[int, list[str]]]
"""Every row's cells, after the line that it starts on."""


def find_header(
    top: Sequence[Sequence[str]], known: Collection[str]
) -> tuple[tuple[int, int], int]:
    """How well the likeliest row serves as the header, and its place among the rows."""
    best, widest = ((0, 0), 0), 0
    for place, row in enumerate(top):
        names = [squashed(cell) for cell in row if cell.strip(BLANKS)]
        hits = len({name for name in names if name in known})
        # One known word in a row no wider than those above is a task's text, and no heading.
        if (hits > max(best[0][0], 1)) or (len(names) > widest and not best[0][0]):
            best = (hits, len(names)), place
        widest = max(widest, len(names))
        if best[0][0] > 1:
            break
    return best


def from_grid(name: str, grid: Grid, known: Collection[str]) -> Table:
    top = list(itertools.islice(grid, TITLE_ROWS))
    place = find_header([cells for _, cells in top], known)[1]
    header = top[place][1] if top else []
    headings = [cell.strip(BLANKS) or f"column {n}" for n, cell in enumerate(header, start=1)]
    width = len(headings)
    if len(set(headings)) < width:
        twice = next(it for it in headings if headings.count(it) > 1)
        raise InputError(f"{name} has two columns named {shown(twice)}. Rename one.")
    rows, numbers, lines = [], [], []
    body = itertools.chain(top[place + 1 :], grid)
    for number, (line, cells) in enumerate(body, start=place + 2):
        if cells == header or not "".join(cells).strip(BLANKS):
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip(BLANKS):
                raise InputError(
                    f"Line {line} of {name} has more fields than the header. Put quotes around "
                    "any value that holds the separator."
                )
            cells = (cells + [""] * width)[:width]
        rows.append(dict(zip(headings, cells, strict=True)))
        numbers.append(number)
        lines.append(line)
    titled = any("".join(cells).strip(BLANKS) for _, cells in top[:place])
    notes = [f"The task file's header is row {place + 1}. What is above it was not read."] * titled
    where = f"its header, row {place + 1}"
    return Table(name, headings, rows, numbers, "row", lines, where, flat=True, notes=notes)


# Reads CSV and TSV.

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


# A spreadsheet's numbers and dates as its user sees them.

_LITERAL = r'(?:"[^"]*"|\\.|[$€£¥ ])*'
_NUMBER = re.compile(rf"({_LITERAL})(#,##|#*)(0+)(?:\.(0+))?(%?)({_LITERAL})")
_DATE_PART = re.compile(r'yyyy|yy|m{1,4}|dd?(?!d)|"[^"]*"|\\.|[-/., ]', re.IGNORECASE)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=1 << 12, typed=True)
def displayed(value: object, code: str) -> str | None:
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


# Finds each cell's number format in an xlsx file.  Calamine does not tell it, and openpyxl takes
# several times as long as all the rest of a load.

UNKNOWN = "unknown"
# Those of ECMA-376's built-in formats that `displayed` can show. Others differ between computers.
_BUILT_IN = {
    **{"0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00"},
    **{"9": "0%", "10": "0.00%", "15": "d-mmm-yy", "16": "d-mmm", "17": "mmm-yy", "49": "@"},
}
_CELL = re.compile(rb"""<(?:\w+:)?c\s(?![^>]*\bt=["'](?:s|inlineStr|str)["'])([^>]*)>""")
_REFERENCE = re.compile(rb"""\br=["']([A-Z]+)(\d+)""")
_STYLE = re.compile(rb"""\bs=["'](\d+)""")

Codes = dict[tuple[int, int], str]


def number_formats(raw: bytes, sheet: str) -> tuple[Codes, str]:
    """The formats by row and column, from 0, and that of all other cells."""
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            cells = _part_of(archive, sheet)
            styles = _styles(archive)
            if set(styles) <= {"General", "@"}:
                return {}, "General"
            return _codes(archive.read(cells), styles), UNKNOWN
    except (zipfile.BadZipFile, ElementTree.ParseError, LookupError):
        return {}, UNKNOWN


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


def _codes(xml: bytes, styles: list[str]) -> Codes:
    codes = {}
    for attributes in _CELL.findall(xml):
        if reference := _REFERENCE.search(attributes):
            column = 0
            for letter in reference[1]:
                column = column * 26 + letter - ord("A") + 1
            style = _STYLE.search(attributes)
            codes[int(reference[2]) - 1, column - 1] = styles[int(style[1]) if style else 0]
    return codes


# Reads JSON and JSONL.

_SPACE = re.compile(r"[\s\ufeff]*")
_PUNCTUATION = re.compile(r"[\s,:]*")
_JSONL = re.compile(r"\.(jsonl|ndjson)(\.gz)?$")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class _Member(NamedTuple):
    start: int
    value: Any
    key: str | None = None


class _RepeatedKeyError(ValueError):
    pass


def read_json(name: str, text: str, known: Collection[str]) -> Table:
    members = list(_values(name, text))
    unit = "line"
    if len(members) == 1 and (inner := _records(name, text, members[0], known)) is not None:
        members, unit = inner, "record"
    starts = [0, *(member.start for member in members)]
    breaks = (text.count("\n", *span) for span in itertools.pairwise(starts))
    lines = list(itertools.accumulate(breaks, initial=1))[1:]
    rows = [member.value for member in members]
    numbers = lines if unit == "line" else range(1, len(rows) + 1)
    table = Table(name, [], rows, numbers, unit, lines)
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(
                f"{table.where(index)} is not an object. Give tasks as "
                '{"question": ..., "answer": ...}.'
            )
    if _SURROGATE.search(text):
        _refuse_half_characters(table)
    if members and members[0].key is not None:
        heading = "object key" if "id" in map(squashed, headings_of(rows)) else "id"
        rows[:] = [{heading: member.key, **member.value} for member in members]
    table.headings.extend(headings_of(rows))
    return table


def _records(name: str, text: str, whole: _Member, known: Collection[str]) -> list[_Member] | None:
    """The tasks in a file's only value, or None if that is itself a task."""
    if isinstance(whole.value, list):
        return list(_members(text, whole.start))
    if not isinstance(whole.value, dict):
        return None
    parts = list(_members(text, whole.start))
    lists = [it for it in parts if isinstance(it.value, list) and _holds_objects(it.value)]
    plain = {squashed(it.key or "") for it in parts if isinstance(it.value, str)}
    if "question" in plain or (_JSONL.search(name) and _has_known(whole.value, known)):
        return None
    if likely := [it for it in lists if _has_known(it.value[0], known)]:
        lists = likely
    elif plain & set(known):
        return None
    if len(lists) > 1:
        keys = listing([it.key or "" for it in lists])
        raise InputError(f"{name} holds several lists of tasks: {keys}. Save one on its own.")
    if lists:
        return list(_members(text, lists[0].start))
    if not all(isinstance(it.value, dict | list) for it in parts):
        return None
    if any(squashed(it.key or "") in known for it in parts):
        raise InputError(
            f"{name} holds a value for each column, and not an object for each of the tasks. "
            'Save it as a list of objects, as pandas does with orient="records".'
        )
    return parts


def _holds_objects(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict)


def _has_known(record: dict[str, Any], known: Collection[str]) -> bool:
    return any(squashed(key) in known for key in record)


def _values(name: str, text: str) -> Iterator[_Member]:
    start = _after(_SPACE, text, 0)
    while start < len(text):
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", None) or text.count("\n", 0, start) + 1
            if isinstance(error, _RepeatedKeyError):
                line = _line_of_repeat(text, start)
            reason = getattr(error, "msg", shown(error))
            raise InputError(
                f"Line {line} of {name} cannot be read as JSON tasks ({reason}). Mend it."
            ) from None
        yield _Member(start, value)
        start = _after(_SPACE, text, end)


def _members(text: str, start: int, decoder: json.JSONDecoder | None = None) -> Iterator[_Member]:
    """The parts of the valid list or object at `start`, with their places."""
    decode = (decoder or _DECODER).raw_decode
    keyed, key = text[start] == "{", None
    start = _after(_PUNCTUATION, text, start + 1)
    while text[start] not in "]}":
        if keyed:
            key, end = decode(text, start)
            start = _after(_PUNCTUATION, text, end)
        value, end = decode(text, start)
        yield _Member(start, value, key)
        start = _after(_PUNCTUATION, text, end)


def _line_of_repeat(text: str, start: int) -> int:
    seen = set()
    try:
        for member in _members(text, start, json.JSONDecoder(strict=False)):
            if member.key is not None and member.key in seen:
                start = member.start
                break
            seen.add(member.key)
            try:
                _DECODER.raw_decode(text, member.start)
            except _RepeatedKeyError:
                return _line_of_repeat(text, member.start)
    except (ValueError, IndexError):
        pass
    return text.count("\n", 0, start) + 1


def _refuse_half_characters(table: Table) -> None:
    for index, row in enumerate(table.rows):
        try:
            json.dumps(row, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise InputError(
                f"{table.where(index)} has half of a character, such as a lone \\ud83d. Remove it."
            ) from None


def _after(skipped: re.Pattern[str], text: str, start: int) -> int:
    match = skipped.match(text, start)
    return match.end() if match else start


def _number(spelling: str) -> float:
    number = WrittenNumber(spelling)
    number.spelling = spelling
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKeyError(f"the key {key} is there twice")
            seen.add(key)
    return record


_DECODER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object, strict=False)


# Reads a sheet of a workbook, with each cell as it is displayed.

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_MOST_CELLS = 20_000_000


def read_workbook(path: Path, raw: bytes, only: str | None, known: Collection[str]) -> Table:
    sheets = workbook_sheets(path, raw, only)
    name = _choose(path, sheets, known)
    values = _sheet_values(path, sheets[name])
    codes, usual = number_formats(raw, name)
    grid, unsure = [], []
    for row, cells in enumerate(values):
        texts = []
        for column, value in enumerate(cells):
            if isinstance(value, str):
                texts.append(value.replace("\r\n", "\n"))
            elif isinstance(value, bool):
                texts.append(str(value).upper())
            else:
                code = codes.get((row, column), usual)
                if (text := displayed(value, code)) is None:
                    unsure.append((row, column, value, code))
                texts.append(text_of(value) if text is None else text)
        grid.append(texts)
    for (top, left), (bottom, _) in sheets[name].merged_cell_ranges or ():
        for texts in grid[top + 1 : bottom + 1]:
            texts[left : left + 1] = grid[top][left : left + 1]
    table = from_grid(str(path), enumerate(grid, start=1), known)
    for row, column, value, code in unsure:
        heading = table.headings[column]
        if heading in table.doubts or not table.rows or row + 1 < table.numbers[0]:
            continue
        table.doubts[heading] = (
            f"Row {row + 1} of {path} holds {text_of(value)} under {shown(heading)}, in a format "
            f"({shown(code)}) that may show something else. Format the column as Text and type "
            "the value again, or save the sheet as CSV."
        )
    if len(sheets) > 1:
        table.notes.append(f"The tasks are from the sheet {shown(name)}.")
    return table


def _choose(path: Path, sheets: dict[str, "CalamineSheet"], known: Collection[str]) -> str:
    fits = {}
    for name, sheet in sheets.items():
        if sheet.height:
            top = [list(map(text_of, row)) for row in sheet.to_python(nrows=TITLE_ROWS)]
            fits[name] = min(find_header(top, known)[0][0], 2)
    if not fits:
        raise InputError(f"{path} is empty. It needs a header, and a row for each of the tasks.")
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} may have tasks on several sheets: {listing(best)}. Choose with env.sheet=NAME."
        )
    return best[0]


def _sheet_values(path: Path, sheet: "CalamineSheet") -> list[list[Any]]:
    if (sheet.total_height + 1) * (sheet.total_width + 1) > _MOST_CELLS:
        raise InputError(
            f"{path} spans over {_MOST_CELLS:,} cells. Delete those far from the rest."
        )
    return sheet.to_python(skip_empty_area=False)


# Reads a Hugging Face data set, from the hub or from a folder.

PREFIX = "hf:"
_MOST_ROWS = 2_000_000


def read_data_set(name: str, config: str | None, split: str | None, revision: str | None) -> Table:
    try:
        import datasets
    except ImportError:
        raise InputError(
            f"{name} needs the datasets library. Run: {install_command('datasets')}"
        ) from None
    source = name.removeprefix(PREFIX)
    try:
        if any(Path(source, it).is_file() for it in ("state.json", "dataset_dict.json")):
            loaded = datasets.load_from_disk(source)
        else:
            loaded = datasets.load_dataset(source, config, split=split, revision=revision)
    except Exception as error:  # each of its loaders has errors of its own
        raise InputError(
            f"The data set {name} cannot be loaded ({shown(error, 400)}). Check the "
            "name, env.hf_config, env.hf_split and, for a private one, HF_TOKEN."
        ) from None
    parts = dict(loaded) if isinstance(loaded, dict) else {split: loaded}
    if split and split not in parts:
        raise InputError(f"{name} has no env.hf_split={split}. {suggest(split, map(str, parts))}")
    parts = {split: parts[split]} if split else parts
    if sum(map(len, parts.values())) > _MOST_ROWS:
        raise InputError(
            f"{name} has over {_MOST_ROWS:,} rows. Take a part, as in env.hf_split='train[:5000]'."
        )
    rows: list[Row] = []
    numbers: list[int] = []
    for label, part in parts.items():
        labelled = len(parts) > 1 and "split" not in map(squashed, part.column_names)
        rows += [{**row, "split": str(label)} if labelled else row for row in _rows(part)]
        numbers += range(len(part))
    # The hub's viewer counts each split's rows from 0.
    return Table(name, headings_of(rows), rows, numbers, unit="row index")


def _rows(part: Any) -> list[Row]:
    """As they are stored, so that images stay bytes. Class labels get their names."""
    rows: list[Row] = part.with_format("arrow")[:].to_pylist()
    for heading, feature in part.features.items():
        if names := getattr(feature, "names", None):
            for row in rows:
                known = row[heading] is not None and row[heading] >= 0
                row[heading] = names[row[heading]] if known else None
    return rows


# Tells what a task file was saved as, and reads it.

LIMIT_MB = 1000
_WHAT = "file of tasks"
_JSON = re.compile(r'[\s\ufeff]*(\{|\[\s*[\[\]{"\d])')


def read_table(
    path: Path, known: Collection[str], sheet: str | None = None, limit_mb: int = LIMIT_MB
) -> Table:
    """`known` holds the squashed headings by which a header is told from a title."""
    if path.exists() and not path.is_file():
        raise InputError(f"The {_WHAT} {path} is not a file. Save it as one.")
    raw = read_bytes(path, _WHAT, limit_mb=limit_mb)
    if raw.startswith(WORKBOOK_MAGIC):
        return read_workbook(path, raw, sheet, known)
    if sheet:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Remove env.sheet.")
    if raw.startswith(PARQUET_MAGIC):
        return _parquet(path, raw)
    if raw.startswith(b"\x1f\x8b"):
        raw = _unzipped(path, raw, limit_mb)
    text = io.TextIOWrapper(io.BytesIO(raw), find_encoding(raw, f"The {_WHAT} {path}")).read()
    if text.startswith("```"):  # as copied from a chat; the lines keep their numbers
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    if not text.strip(BLANKS):
        raise InputError(f"{path} is empty. It needs a header, and a row for each of the tasks.")
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} only points to its tasks. Fetch them with: git lfs pull")
    is_json = _JSON.match(text) or {".json", ".jsonl", ".ndjson"} & set(path.suffixes[-1:])
    return (read_json if is_json else read_delimited)(str(path), text, known)


def _parquet(path: Path, raw: bytes) -> Table:
    import polars as pl

    # By way of text, or 1.1 in single precision would become 1.100000023841858.
    widened = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    frame = parquet_frame(path, raw).with_columns(widened)
    return Table(str(path), frame.columns, frame.to_dicts(), range(1, frame.height + 1))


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
