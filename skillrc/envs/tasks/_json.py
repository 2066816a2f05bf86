"""Reads JSON and JSONL."""

import itertools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from skillrc._base.errors import InputError
from skillrc.envs.tasks._table import Table, WrittenNumber, headings_of, listing, shown, squashed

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
