"""Reads the ids, questions and answers of a user's tasks."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillrc._base.errors import InputError
from skillrc._base.text_files import read_bytes, read_text
from skillrc.lint._finding import printable
from skillrc.sources._columns import plain_name
from skillrc.sources._outcomes import Reading
from skillrc.sources._sheets import LINE, Sheet, from_records, read_sheet

LIMIT_MB = 100
_NAMES = {
    "id": ("id", "task_id", "question_id", "instance_id", "sample_id", "qid", "uid", "key", "task"),
    "question": ("question", "problem", "prompt", "instruction", "utterance", "query", "input"),
    "answer": (
        *("answer", "answers", "final_answer", "target", "target_value", "expected", "gold"),
        *("expected_output", "ground_truth", "reference", "final_decision", "label", "output"),
    ),
}


@dataclass(frozen=True)
class KnownTask:
    name: str
    """What a finding calls it."""
    ids: tuple[str, ...] = ()
    question: str = ""
    answers: tuple[str, ...] = ()


def read_tasks(path: Path, columns: Mapping[str, str]) -> tuple[list[KnownTask], str]:
    """The tasks, and a note of the columns that they were read from."""
    sheet = _sheet(path)
    places = _places(sheet, columns)
    cells = {role: sheet.cells[str(place)].fill_null("") for role, place in places.items()}
    tasks = []
    for row, line in enumerate(sheet.cells[LINE]):
        key, question, answer = (cells[role][row] if role in cells else "" for role in _NAMES)
        if key or question or answer:
            name = f"task {printable(key, 60)}" if key else f"the task in row {line}"
            tasks.append(KnownTask(name, (key,) if key else (), question, _answers(answer)))
    if not tasks:
        raise InputError(f"{path} has no tasks. It needs a row for each.")
    read = ", ".join(f"{it}s from {printable(sheet.headings[n], 30)}" for it, n in places.items())
    lacking = [role for role in _NAMES if role not in places]
    rest = f" No {lacking[0]} was found; add --column {lacking[0]}=NAME." if lacking else ""
    return tasks, f"Read {len(tasks):,} tasks: {read}.{rest}"


def _sheet(path: Path) -> Sheet:
    raw = read_bytes(path, "table of tasks", limit_mb=LIMIT_MB)
    if not path.is_file():
        raise InputError(f"The table of tasks {path} is not a file. Save it as one.")
    if raw.startswith(b"PAR1"):
        return _parquet(path)
    if not raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        text = read_text(path, "table of tasks", limit_mb=LIMIT_MB)
        if not text.strip():
            raise InputError(f"{path} is empty. It needs a header, and a row for each task.")
        if text.lstrip().startswith(("{", "[")):
            return from_records(str(path), enumerate(_records(path, text), start=1))
    return read_sheet(path, Reading())


def _parquet(path: Path) -> Sheet:
    import polars as pl

    try:
        rows = pl.read_parquet(path.read_bytes()).iter_rows(named=True)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is damaged ({error}). Save it again.") from None
    return from_records(str(path), enumerate((_flat(path, row) for row in rows), start=1))


def _records(path: Path, text: str) -> Iterator[dict[str, object]]:
    try:
        try:
            whole = json.loads(text)
        except ValueError:
            whole = [json.loads(row) for it in text.split("\n") if (row := it.strip("\ufeff \t"))]
    except (ValueError, RecursionError):
        raise InputError(f"{path} is neither JSON nor JSONL. Mend it.") from None
    if isinstance(whole, dict):
        lists = [it for it in whole.values() if isinstance(it, list) and it]
        if all(isinstance(it, dict) for it in whole.values()):
            whole = [{"id": key, **record} for key, record in whole.items()]
        else:
            whole = next((it for it in lists if isinstance(it[0], dict)), [whole])
    return (_flat(path, record) for record in whole)


def _flat(path: Path, record: object) -> dict[str, object]:
    if not isinstance(record, dict):
        raise InputError(f"{path} has a task that is not an object. Give each an id or an answer.")
    return {
        key: json.dumps(value, default=str) if isinstance(value, list | dict) else value
        for key, value in record.items()
    }


def _places(sheet: Sheet, columns: Mapping[str, str]) -> dict[str, int]:
    names = [plain_name(heading) for heading in sheet.headings]
    listing = printable(", ".join(sheet.headings), 300)
    for role, heading in columns.items():
        if role not in _NAMES:
            raise InputError(f"There is no --column {role}=. Choose from: {', '.join(_NAMES)}.")
        if plain_name(heading) not in names:
            raise InputError(f"{sheet.name} has no column {heading}. Its columns are: {listing}.")
    places = {}
    for role, usual in _NAMES.items():
        wanted: Sequence[str] = [plain_name(columns[role])] if role in columns else usual
        if name := next((it for it in wanted if it in names), None):
            places[role] = names.index(name)
    if not places:
        raise InputError(
            f"{sheet.name} has no column of ids, questions or answers; it has: {listing}. Name "
            "one, as in --column answer=NAME."
        )
    return places


def _answers(cell: str) -> tuple[str, ...]:
    """A cell may list several, as JSON or between bars."""
    with suppress(ValueError, RecursionError):
        value = json.loads(cell) if cell.startswith(("[", "{")) else None
        if isinstance(value, dict):
            value = value.get("text", value.get("value"))
        if isinstance(value, list | str):
            return tuple(map(str, value)) if isinstance(value, list) else (value,)
    return tuple(filter(None, cell.split("|")))
