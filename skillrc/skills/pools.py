"""Turns the rows of a pool, or the records that a skill bank groups, into items."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.records import Node
from skillrc.base.tables import Fit, Rows, TableKind, read_table, text_table
from skillrc.skills.folder import LIMIT_MB, POOLS, name_list, normalised
from skillrc.skills.skill import Origin, Skill

# The fields of a record that make up its item.
# Fields are sent in this order, so that the order of a file's keys does not matter.
_TITLES = ("title", "name")
_BODIES = (
    *("description", "principle", "content", "insight", "rule", "lesson", "memory", "tip"),
    *("strategy", "guideline", "instruction", "instructions", "experience", "reflection"),
    *("skill", "procedure", "workflow", "trajectory", "body"),
)
_DETAILS = (
    *("when", "when_to_apply", "when_to_use", "condition", "conditions", "preconditions"),
    *("trigger", "steps", "action", "why", "why_it_happens", "rationale", "how_to_avoid"),
    *("example", "examples", "code"),
)
_SENT = (*_TITLES, *_BODIES, *_DETAILS)
_BOOKKEEPING = re.compile(
    r"(.*_)?(meta|metadata|provenance|config|stats|tags|keywords|ids?|sources?|authors?|license"
    r"|embeddings?|version|sections|at)"
)
_PROSE = re.compile(r"\w \w|[^\0-\u0dff]{4}")

FORMAT = 1
_LIMIT_VALUES = 500_000
_EXAMPLE = '{"text": "Open a drawer before you search it."}'
DELIMITED, YAML = (".csv", ".tsv"), (".yaml", ".yml")
PACKED = (".parquet", ".xlsx", ".xls", ".ods", ".gz")
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_YAML_KEY = re.compile(r"^(?:- |  |\t)([\w-]++):", re.MULTILINE)
_VERSION = re.compile(r" *\d{1,9}(\.\d+)? *")
_OPENING = re.compile(rf'\s*(?:\[\s*)?\{{\s*"|\s*\[\s*{_STRING}\s*(?:,|\]\s*\Z)')
_QUOTED_LINES = re.compile(rf'(?:\s*+{_STRING}(?<="),?[ \t]*(?:\n|\Z))++\s*')


def pool_rows(path: Path, text: str | None) -> Rows | None:
    """The file's rows, or None if it is a document. A file that is `PACKED` has no `text`."""
    if text is None:
        return read_table(path, _KIND)
    suffix = path.suffix.lower()
    is_json = holds_json(path, text)
    if not (is_json or _is_table_of_items(suffix, text)):
        return None
    if sum(map(text.count, '"[{')) > _LIMIT_VALUES:
        raise InputError(
            f"The skill {path} is over the limit of {_LIMIT_VALUES:,} quotes and brackets. "
            "Shorten it, or keep only each item's text."
        )
    if is_json and text.lstrip().startswith("#"):
        raise _refusal(path, 1, "is not JSON", ", or name the file .md if it is a document")
    return text_table(path, text, _KIND, ".jsonl" if is_json else None)


def holds_json(path: Path, text: str) -> bool:
    """A file with no telling suffix may be JSON too. A playbook also opens with a bracket."""
    is_named = path.suffix.lower() in POOLS
    return is_named or bool(_OPENING.match(text) or _QUOTED_LINES.fullmatch(text))


def _is_table_of_items(suffix: str, text: str) -> bool:
    """Whether it holds only items and their bookkeeping. Any other table is a document of facts."""
    rows: list[Iterable[str]] = []
    if suffix in DELIMITED:
        rows += (re.split(r"[,;\t|]", it.replace('"', "")) for it in text.split("\n", 5)[:5])
    elif suffix in YAML:
        rows.append(_YAML_KEY.findall(text))
    names = ({it for it in map(field_name, row) if not _BOOKKEEPING.fullmatch(it)} for row in rows)
    return any(it - {""} == {"text"} for it in names)


def _find_header(top: Sequence[Sequence[str]]) -> tuple[Fit, int]:
    fits = [(sum(map(_is_sent, row)), len(row)) for row in top]
    place = next((at for at, fit in enumerate(fits) if fit[0]), 0)
    return fits[place] if fits else (0, 0), place


def _is_sent(heading: str) -> bool:
    return field_name(heading) in ("text", *_SENT)


_KIND = TableKind(
    noun="skill's items",
    knows=_is_sent,
    find_header=_find_header,
    enough=1,
    choose_sheet="Save one on its own.",
    verbatim=True,
    unwraps=False,
    limit_mb=LIMIT_MB,
)


def read_pool(path: Path, table: Rows) -> Skill:
    nodes = [
        part
        for _, row in islice(table.records(), _LIMIT_VALUES + 1)
        for part in (row.parts() if table.unit == "line" and isinstance(row.value, list) else [row])
    ]
    if len(nodes) > _LIMIT_VALUES:
        raise InputError(f"The skill {path} is over the limit of {_LIMIT_VALUES:,} items. Cut it.")
    values = [(node.line, node.value) for node in nodes]
    provenance: Mapping[str, object] = {}
    if values and (header := header_of(values[0][1])):
        provenance = _provenance(path, header)
        del values[0]
    records, lines = (
        Records([value for _, value in values]),
        _lines_of_strings(nodes[len(nodes) - len(values) :]),
    )
    entries: list[Entry] = []
    origins: list[Origin] = []
    empty = 0
    for line, value in values:
        try:
            if header_of(value):
                raise _UnreadableError("is the header of a second pool", value)
            found = records.entries(value)
        except _UnreadableError as error:
            raise _refusal(path, _line_of(error.record, lines, line), str(error)) from None
        for entry in found:
            places = lines[entry.source]
            origin = Origin(path, places.popleft() if places else line)
            if item := normalised(entry.text).strip():
                entries.append(entry._replace(text=item))
                origins.append(origin)
            else:
                empty += 1
    if not entries:
        raise InputError(f"The skill {path} is empty. Write one item a line, as in {_EXAMPLE}")
    notes = [
        *table.notes,
        *records.notes(),
        *([f"Empty items are left out: {empty:,}."] if empty else []),
    ]
    return Skill(_tagged(entries), tuple(origins), (), provenance, tuple(notes))


def header_of(value: object) -> dict[str, object] | None:
    """The value's fields if it is a pool's header line, and otherwise None."""
    if not isinstance(value, dict):
        return None
    fields = {field_name(key): it for key, it in value.items()}
    is_numbered = _VERSION.fullmatch(str(fields.get("format", "")))
    holds_items = "text" in fields or any(isinstance(it, list) for it in fields.values())
    is_bare = fields.keys() == {"format", "provenance"}
    return fields if is_bare or (is_numbered and not holds_items) else None


class Entry(NamedTuple):
    """The text of one record, and the bank's list that it stood in."""

    text: str
    source: str
    """The JSON string that the text chiefly came from, by which its line is found."""
    group: str = ""


class Records:
    """Turns the records of a pool or a skill bank into text, and notes the fields it used."""

    def __init__(self, values: list[object]) -> None:
        self._is_alone = len(values) == 1
        # Among records with a text, one without is a mistake and not another kind of record.
        self._needs_text = any(isinstance(it, dict) and "text" in _fields(it) for it in values)
        self._sent: set[str] = set()
        self._left_out: set[str] = set()

    def entries(self, value: object) -> list[Entry]:
        if self._is_alone and isinstance(value, dict) and not self._needs_text:
            has_body = bool(_body(_fields(value)))
            if found := list(self._grouped(value, has_body)):
                return found
        return [self._entry(value, "")]

    def notes(self) -> Iterator[str]:
        if self._sent:
            yield f"Items are made of these fields: {name_list(sorted(self._sent), 20)}."
        if left_out := self._left_out - self._sent:
            yield f"These fields are not sent: {name_list(sorted(left_out), 20)}."

    def _grouped(self, bank: dict[str, object], has_body: bool) -> Iterator[Entry]:
        """Yields a bank's entries. With `has_body`, only its lists count as groups."""
        is_flat = not any(isinstance(it, list | dict) for it in bank.values())
        for key, value in bank.items():
            name = field_name(key)
            if _BOOKKEEPING.fullmatch(name) or (has_body and name in _DETAILS):
                self._left_out.add(name)
            elif isinstance(value, list) and any(
                _is_prose(it) or isinstance(it, dict) for it in value
            ):
                yield from (self._entry(record, normalised(key).strip()) for record in value)
            elif isinstance(value, dict):
                fields = _fields(value)
                is_record = "text" in fields or _body(fields)
                yield from [self._entry(value, "")] if is_record else self._grouped(value, False)
            elif is_flat and not has_body and isinstance(value, str) and _is_prose(value):
                yield Entry(value, value)
            else:
                self._left_out.add(name)

    def _entry(self, record: object, group: str) -> Entry:
        if isinstance(record, str):
            return Entry(record.strip(), record, group)
        fields = _fields(record) if isinstance(record, dict) else {}
        if isinstance(text := fields.get("text"), str):
            return Entry(text, text)
        if self._needs_text or "text" in fields:
            raise _UnreadableError('has no "text" that is a string', record)
        written = {name: text for name, value in fields.items() if (text := _written(value))}
        names = [name for name in _SENT if name in written]
        if not _body(fields):
            others = sorted(written.keys() - names)
            names += [
                it for it in others if _is_prose(written[it]) and not _BOOKKEEPING.fullmatch(it)
            ]
        if not names:
            raise _UnreadableError('has no "text" that is a string', record)
        self._sent.update(names)
        self._left_out.update(fields.keys() - names)
        return _composed({name: written[name] for name in names}, fields, group)


class _UnreadableError(Exception):
    def __init__(self, problem: str, record: object) -> None:
        super().__init__(problem)
        self.record = record


@lru_cache(maxsize=1024)
def field_name(key: str) -> str:
    """The key in snake case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key.strip()).lower()


def _tagged(entries: list[Entry]) -> tuple[str, ...]:
    """The entries' texts, each tagged with its group, which often says when it applies."""
    if len({entry.group for entry in entries}) == 1:
        return tuple(entry.text for entry in entries)
    return tuple(f"[{it.group}] {it.text}" if it.group else it.text for it in entries)


def _composed(written: dict[str, str], fields: dict[str, object], group: str) -> Entry:
    """A record as "Title: body", with each further field on a line of its own under its name."""
    body = _body(fields) or (next(iter(written)) if len(written) == 1 else None)
    title = next((name for name in _TITLES if name in written), None)
    opening = ": ".join(written[name] for name in dict.fromkeys((title, body)) if name)
    lines = [opening] if opening else []
    for name, text in written.items():
        if name not in (title, body):
            space = "\n" if "\n" in text or isinstance(fields[name], list) else " "
            lines.append(f"{name.replace('_', ' ').capitalize()}:{space}{text}")
    source = fields[body or next(iter(written))]
    return Entry("\n".join(lines), str(source[0] if isinstance(source, list) else source), group)


def _fields(record: dict[str, object]) -> dict[str, object]:
    return {field_name(key): value for key, value in record.items()}


def _body(fields: dict[str, object]) -> str | None:
    return next(
        (it for it in _BODIES if isinstance(text := fields.get(it), str) and text.strip()), None
    )


def _written(value: object) -> str:
    if isinstance(value, list) and all(isinstance(it, str) for it in value):
        return "\n".join(f"- {it.strip()}" for it in value)
    return value.strip() if isinstance(value, str) else ""


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and bool(_PROSE.search(value))


def _provenance(path: Path, header: dict[str, object]) -> Mapping[str, object]:
    if not _VERSION.fullmatch(str(header["format"])):
        raise InputError(f'The "format" of {path} is not a number. Mend its first line.')
    version, provenance = float(str(header["format"])), header.get("provenance", {})
    if version > FORMAT:
        raise InputError(
            f"The pool {path} has format {version:g}, and this skillrc reads format {FORMAT}. "
            "Upgrade skillrc."
        )
    if not isinstance(provenance, dict):
        raise InputError(f'The "provenance" of {path} is not an object. Mend its first line.')
    # As plain JSON, since it is stored.
    return dict(json.loads(json.dumps(provenance, default=str)))


def _lines_of_strings(nodes: list[Node]) -> defaultdict[str, deque[int]]:
    lines: defaultdict[str, deque[int]] = defaultdict(deque)
    waiting = nodes[::-1]
    while waiting:
        if isinstance((node := waiting.pop()).value, str):
            lines[node.value].append(node.line)
        waiting += reversed(list(node.parts()))
    return lines


def _line_of(record: object, lines: Mapping[str, deque[int]], otherwise: int) -> int:
    strings = record.values() if isinstance(record, dict) else ()
    places = (lines[it] for it in strings if isinstance(it, str))
    return next((place[0] for place in places if len(place) == 1), otherwise)


def _refusal(path: Path, line: int, problem: str, hint: str = "") -> InputError:
    return InputError(f"Line {line} of {path} {problem}. Write each item as {_EXAMPLE}{hint}")
