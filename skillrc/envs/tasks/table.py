"""Reads a file or data set of tasks as rows, and says where each row stands in it."""

import ast
import json
import math
import re
import string
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillrc.base import tables
from skillrc.base.errors import InputError, install_command, suggest
from skillrc.base.records import excess
from skillrc.base.secrets import redact
from skillrc.base.tables import BLANKS, LIMIT_MB, Fit, TableKind
from skillrc.base.text import printable

HUB_PREFIX = "hf:"
_MOST_ROWS = 2_000_000
_ENCODER = json.JSONEncoder(ensure_ascii=False)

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
    separator: str = ""
    """What stands between the cells, in CSV and its kin."""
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
    kind = TableKind(
        noun="tasks",
        knows=lambda heading: squashed(heading) in known,
        find_header=lambda top: _find_header(top, known),
        enough=2,
        choose_sheet="Choose with env.sheet=NAME.",
        verbatim=True,
        implied_header=lambda top: _implied_header(top, known),
        limit_mb=limit_mb,
    )
    read = tables.read_table(path, kind, sheet)
    if sheet and not read.sheet:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Remove env.sheet.")
    rows, numbers, lines, keys = [], [], [], []
    for number, record in read.records():
        rows.append(record.value)
        numbers.append(number)
        lines.append(record.line)
        keys.append(record.key)
    table = Table(read.name, read.headings(), rows, numbers, read.unit, lines, notes=read.notes)
    if read.header is None:
        _complete_objects(table, keys)
    if read.header is None or read.frame is not None:
        return table
    for number, column, value, code in read.unsure:
        heading = table.headings[column]
        if rows and number >= numbers[0] and heading not in table.doubts:
            table.doubts[heading] = (
                f"Row {number} of {path} holds {text_of(value)} under {shown(heading)}, in a "
                f"format ({shown(code)}) that may show something else. Format the column as Text "
                "and type the value again, or save the sheet as CSV."
            )
    place = f"its header, row {read.header_row}" if read.header_row else table.header_place
    return replace(table, header_place=place, flat=True, separator=read.separator)


def _complete_objects(table: Table, keys: list[str | None]) -> None:
    """Checks the rows of JSON or YAML, gives them their keys as ids, and lists their headings."""
    rows = table.rows
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(
                f"{table.where(index)} is not an object. Give tasks as "
                '{"question": ..., "answer": ...}.'
            )
        try:
            _ENCODER.encode(row).encode()
        except UnicodeEncodeError:
            raise InputError(
                f"{table.where(index)} has half of a character, such as a lone \\ud83d. Remove it."
            ) from None
    if keys and keys[0] is not None:
        heading = "object key" if "id" in map(squashed, _headings_of(rows)) else "id"
        rows[:] = [{heading: key, **row} for key, row in zip(keys, rows, strict=True)]
    table.headings.extend(_headings_of(rows))
    tables.confirm_width(table.name, len(table.headings))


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
    table = Table(name, _headings_of(rows), rows, numbers, unit="row index")
    for index, row in enumerate(rows):
        if problem := excess(row):
            raise InputError(f"{table.where(index)} {problem}")
    return table


def _headings_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def squashed(heading: str) -> str:
    """A heading without its case and spacing."""
    return re.sub(r"[\W_]+", "", heading).casefold() or heading.strip()


def shown(text: object, most: int = 60) -> str:
    """A user's text for a message: shortened, on one line and without secrets."""
    line = printable(redact(str(text))[: most + 1])
    return line if len(line) <= most else f"{line[:most]}..."


def listing(headings: Sequence[str], most: int = 30) -> str:
    return ", ".join(shown(it, most) for it in headings[:30])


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
        return value if excess(inner := json.loads(text, parse_float=str)) else inner
    # NumPy prints no commas, and Python would join those items into one.
    if re.search(r"""['"]\s+['"]""", text):
        return value
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="error"),
    ):
        inner = ast.literal_eval(text)
        return inner if isinstance(inner, list | dict) and not excess(inner) else value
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


def _implied_header(top: Sequence[Sequence[str]], known: Collection[str]) -> list[str]:
    """Headings for rows that are all a question, its options and a letter, as MMLU's are."""
    rows = [it for it in top if any(it)]
    if len(rows) < 2 or len(rows[0]) < 4 or squashed(rows[0][0]) in known:
        return []
    letters = [*string.ascii_uppercase[: len(rows[0]) - 2]]
    fits = all(len(it) == len(letters) + 2 and it[-1].strip(BLANKS) in letters for it in rows)
    return ["question", *letters, "answer"] if fits else []


def _data_set_rows(part: Any) -> list[Row]:
    """A split's rows, with images as bytes and class labels as their names."""
    rows: list[Row] = part.with_format("arrow")[:].to_pylist()
    for heading, feature in part.features.items():
        if names := getattr(feature, "names", None):
            for row in rows:
                known = row[heading] is not None and row[heading] >= 0
                row[heading] = names[row[heading]] if known else None
    return rows
