"""Turns the records of a pool or a skill bank into text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from skillrc.skills._folder import listed
from skillrc.skills._texts import normalised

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


class UnreadableError(Exception):
    def __init__(self, problem: str, record: object) -> None:
        super().__init__(problem)
        self.record = record


class Entry(NamedTuple):
    text: str
    source: str
    """The JSON string that it chiefly came from, by which its line is found."""
    group: str = ""


@lru_cache(maxsize=1024)
def field_name(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key.strip()).lower()


class Records:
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
            yield f"Items are made of these fields: {listed(sorted(self._sent), 20)}."
        if left_out := self._left_out - self._sent:
            yield f"These fields are not sent: {listed(sorted(left_out), 20)}."

    def _grouped(self, bank: dict[str, object], has_body: bool) -> Iterator[Entry]:
        """With `has_body`, the object may be a record itself, and only its lists are groups."""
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
            raise UnreadableError('has no "text" that is a string', record)
        written = {name: text for name, value in fields.items() if (text := _written(value))}
        names = [name for name in _SENT if name in written]
        if not _body(fields):
            others = sorted(written.keys() - names)
            names += [
                it for it in others if _is_prose(written[it]) and not _BOOKKEEPING.fullmatch(it)
            ]
        if not names:
            raise UnreadableError('has no "text" that is a string', record)
        self._sent.update(names)
        self._left_out.update(fields.keys() - names)
        return _composed({name: written[name] for name in names}, fields, group)


def tagged(entries: list[Entry]) -> tuple[str, ...]:
    """A bank's groups often say when an item applies, so each item is tagged with its own."""
    if len({entry.group for entry in entries}) == 1:
        return tuple(entry.text for entry in entries)
    return tuple(f"[{it.group}] {it.text}" if it.group else it.text for it in entries)


def _composed(written: dict[str, str], fields: dict[str, object], group: str) -> Entry:
    """As in "Title: body", with each further field on a line of its own under its name."""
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
