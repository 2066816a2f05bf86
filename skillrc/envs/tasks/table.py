"""Reads a file or data set of tasks as rows, and says where each row stands in it."""

import ast
import io
import itertools
import json
import math
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from skillrc.base import tables
from skillrc.base.errors import InputError, install_command, suggest
from skillrc.base.files import CODE_PAGES
from skillrc.base.secrets import redact
from skillrc.base.tables import BLANKS, LIMIT_MB, Fit, Grid, TableKind
from skillrc.base.text import printable

HUB_PREFIX = "hf:"
_MOST_ROWS = 2_000_000
_SPACE = re.compile(r"[\s\ufeff]*")
_PUNCTUATION = re.compile(r"[\s,:]*")
_JSONL = re.compile(r"\.(jsonl|ndjson)(\.gz)?$")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """Rows by heading. `numbers` counts them in `unit`s, as their user's program does."""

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


def read_table(
    path: Path, known: Collection[str], sheet: str | None = None, limit_mb: int = LIMIT_MB
) -> Table:
    """The rows of a task file. `known` has the squashed headings that mark its header."""

    def choose_sheet(fits: dict[str, Fit]) -> str:
        most = min(max(fits.values())[0], 2)
        if len(best := [name for name in fits if fits[name][0] >= most]) > 1:
            raise InputError(
                f"{path} may have tasks on several sheets: {listing(best)}. Choose with "
                "env.sheet=NAME."
            )
        return best[0]

    kind = TableKind(
        noun="file of tasks",
        needs="a row for each of the tasks",
        find_header=lambda top: _find_header(top, known),
        choose_sheet=choose_sheet,
        verbatim=True,
        limit_mb=limit_mb,
    )
    name, read = str(path), tables.read_table(path, kind, sheet)
    if sheet and not (isinstance(read, Grid) and read.sheet):
        raise InputError(f"{path} is not a workbook, so it has no sheets. Remove env.sheet.")
    if isinstance(read, Grid):
        table = _from_grid(name, read)
    elif isinstance(read, io.TextIOWrapper):
        table = _from_json(name, read.read(), known)
    else:
        import polars as pl

        # By way of text, or 1.1 in single precision would become 1.100000023841858.
        frame = read.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
        return Table(name, frame.columns, frame.to_dicts(), range(1, frame.height + 1))
    if read.encoding in CODE_PAGES and read.encoding != "cp1252":
        table.notes.append(
            f"The task file is not UTF-8, and was read as {CODE_PAGES[read.encoding]}. If that is "
            "wrong, save it as UTF-8."
        )
    return table


def read_data_set(name: str, config: str | None, split: str | None, revision: str | None) -> Table:
    """The rows of a Hugging Face data set, from the hub or from a folder."""
    try:
        import datasets
    except ImportError:
        raise InputError(
            f"{name} needs the datasets library. Run: {install_command('datasets')}"
        ) from None
    source = name.removeprefix(HUB_PREFIX)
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
        rows += [{**row, "split": str(label)} if labelled else row for row in _data_set_rows(part)]
        numbers += range(len(part))
    # The hub's viewer counts each split's rows from 0.
    return Table(name, _headings_of(rows), rows, numbers, unit="row index")


def _headings_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def squashed(heading: str) -> str:
    """A heading without its case and spacing."""
    return re.sub(r"[\W_]+", "", heading).casefold() or heading.strip()


def shown(text: object, most: int = 60) -> str:
    """A user's text for a message: shortened, on one line and without secrets."""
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


def _find_header(top: Sequence[Sequence[str]], known: Collection[str]) -> tuple[Fit, int]:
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


def _from_grid(name: str, grid: Grid) -> Table:
    headings = [it.strip(BLANKS) or f"column {n}" for n, it in enumerate(grid.header, start=1)]
    if len(set(headings)) < len(headings):
        twice = next(it for it in headings if headings.count(it) > 1)
        raise InputError(f"{name} has two columns named {shown(twice)}. Rename one.")
    rows, numbers, lines = [], [], []
    for number, line, cells in grid.rows:
        rows.append(dict(zip(headings, cells, strict=True)))
        numbers.append(number)
        lines.append(line)
    where = f"its header, row {grid.header_row}"
    table = Table(name, headings, rows, numbers, "row", lines, where, flat=True)
    if grid.has_title:
        table.notes.append(
            f"The task file's header is row {grid.header_row}. What is above it was not read."
        )
    if grid.has_quoted_tsv:
        table.notes.extend(itertools.islice(_rows_within_values(table), 1))
    if grid.sheet_count > 1:
        table.notes.append(f"The tasks are from the sheet {shown(grid.sheet)}.")
    for number, column, value, code in grid.unsure:
        if rows and number >= numbers[0] and (heading := headings[column]) not in table.doubts:
            table.doubts[heading] = (
                f"Row {number} of {name} holds {text_of(value)} under {shown(heading)}, in a "
                f"format ({shown(code)}) that may show something else. Format the column as Text "
                "and type the value again, or save the sheet as CSV."
            )
    return table


def _rows_within_values(table: Table) -> Iterator[str]:
    for index, row in enumerate(table.rows):
        if any("\t" in cell and "\n" in cell for cell in row.values()):
            yield (
                f"A quoted value in {table.place(index)} of the task file spans lines and holds "
                "tabs. If those lines are tasks of their own, remove the quote that opens it."
            )


def _data_set_rows(part: Any) -> list[Row]:
    """A split's rows, with images as bytes and class labels as their names."""
    rows: list[Row] = part.with_format("arrow")[:].to_pylist()
    for heading, feature in part.features.items():
        if names := getattr(feature, "names", None):
            for row in rows:
                known = row[heading] is not None and row[heading] >= 0
                row[heading] = names[row[heading]] if known else None
    return rows


# JSON and JSONL.


class _WrittenNumber(float):
    """A JSON number that keeps its spelling, as 1.10 must."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _Member(NamedTuple):
    start: int
    value: Any
    key: str | None = None


class _RepeatedKeyError(ValueError):
    pass


def _from_json(name: str, text: str, known: Collection[str]) -> Table:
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
        heading = "object key" if "id" in map(squashed, _headings_of(rows)) else "id"
        rows[:] = [{heading: member.key, **member.value} for member in members]
    table.headings.extend(_headings_of(rows))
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
    number = _WrittenNumber(spelling)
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
