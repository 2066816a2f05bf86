"""Reads JSON, JSONL and YAML as values that know their lines, within limits."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import yaml

from skillrc.base.errors import InputError
from skillrc.base.text import one_line

MOST_DEPTH = 100
# tiktoken overflows its stack on a long enough run.
MOST_SPACES = 50_000
# A cell may hold a book, or an image as a data URL.
MOST_CHARACTERS = 50_000_000

STRING = r'"(?:[^"\\]++|\\.)*+"?'
# What editors and chats add: comments, a comma before a bracket, a code fence.
NOT_JSON = re.compile(rf"({STRING})|//.*|,(?=\s*+[\]}}])|^```.*", re.MULTILINE)
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_PUNCTUATION = re.compile(r"[\s,:]*")
_TOO_MUCH_SPACE = re.compile(rf"(?<!\s)\s{{{MOST_SPACES + 1}}}")
_TOO_DEEP = f"is nested over the limit of {MOST_DEPTH} levels. Flatten it."
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]?\d+)?")


class Node(NamedTuple):
    """A value, the line that it starts on, and its key if it is part of an object."""

    value: Any
    line: int
    key: str | None = None
    parts: Callable[[], Iterable["Node"]] = tuple


def excess(value: object) -> str | None:
    """How a value is past a limit, to end a message. None if it is within them all."""
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        inner: list[object] = []
        for it in level:
            if isinstance(it, str):
                if len(it) <= MOST_SPACES:
                    continue
                if len(it) > MOST_CHARACTERS:
                    return f"has a value over the limit of {MOST_CHARACTERS:,} characters. Cut it."
                if _TOO_MUCH_SPACE.search(it):
                    return f"is over the limit of {MOST_SPACES:,} spaces in a row. Remove them."
            elif isinstance(it, dict):
                inner += it.values()
            elif isinstance(it, list):
                inner += it
        if not (level := inner):
            return None
    return _TOO_DEEP


# JSON and JSONL.


class _WrittenNumber(float):
    """A JSON number that keeps its spelling, as 1.10 must."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _RepeatedKeyError(ValueError):
    pass


def json_nodes(name: str, text: str) -> Iterator[Node]:
    """Each top-level value. One may span lines."""
    counted, end, line, is_tidy = 0, 0, 1, False
    while (start := _after(_BETWEEN, text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise InputError(f"Line {line} of {name} {_TOO_DEEP}") from None
        except ValueError as error:
            if is_tidy:
                raise _not_json(name, text, start, error) from None
            text = text[:start] + NOT_JSON.sub(lambda found: found[1] or "", text[start:])
            is_tidy = True
        else:
            yield Node(value, line, None, partial(_parts, text, start, line, _DECODER))


def _parts(text: str, start: int, line: int, decoder: json.JSONDecoder) -> Iterator[Node]:
    """The parts of the value at `start`, with their lines, which Python's parser does not tell."""
    if text[start] not in "[{":
        return
    keyed, key, counted = text[start] == "{", None, start
    start = _after(_PUNCTUATION, text, start + 1)
    while text[start] not in "]}":
        if keyed:
            key, end = decoder.raw_decode(text, start)
            start = _after(_PUNCTUATION, text, end)
        line, counted = line + text.count("\n", counted, start), start
        value, end = decoder.raw_decode(text, start)
        yield Node(value, line, key, partial(_parts, text, start, line, decoder))
        start = _after(_PUNCTUATION, text, end)


def _not_json(name: str, text: str, start: int, error: ValueError) -> InputError:
    line = text.count("\n", 0, start) + 1
    if isinstance(error, _RepeatedKeyError):
        parts = partial(_parts, text, start, line, json.JSONDecoder(strict=False))
        with suppress(ValueError, IndexError, RecursionError):
            line = _line_of_repeat(Node(None, line, None, parts)) or line
    # A record that is cut short is noticed only inside the next one.
    elif not (text[start] == "{" and text.startswith("\n{", text.find("\n", start))):
        line = min(getattr(error, "lineno", line), text.rstrip().count("\n") + 1)
    reason = one_line(getattr(error, "msg", str(error)), 80)
    return InputError(f"Line {line} of {name} is not JSON ({reason}). Mend or remove it.")


def _line_of_repeat(node: Node) -> int | None:
    seen = set()
    for part in node.parts():
        if part.key is not None and part.key in seen:
            return part.line
        if line := _line_of_repeat(part):
            return line
        seen.add(part.key)
    return None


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
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKeyError(f"the key {key} is there twice")
    return record


_DECODER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object, strict=False)


# YAML. Its own loader would turn 007 into 7 and no into false, and has no limits.


def yaml_nodes(name: str, text: str) -> Iterator[Node]:
    """Each document. A scalar is text, unless it is spelled as JSON spells another type."""
    reader = _YamlReader(name, text)
    try:
        for event in reader.events:
            if isinstance(event, yaml.NodeEvent) and (node := reader.node(event, 0)).value:
                yield node
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        reason = one_line(getattr(error, "problem", None) or str(error), 80)
        raise reader.refusal(mark.line + 1 if mark else 1, reason) from None


class _YamlReader:
    def __init__(self, name: str, text: str) -> None:
        self.events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self._name = name
        self._anchors: dict[str | None, tuple[Node, int]] = {}
        self._size = self._copied = 0

    def refusal(self, line: int, reason: str) -> InputError:
        return InputError(f"Line {line} of {self._name} is not YAML ({reason}). Mend it.")

    def node(self, event: Any, depth: int) -> Node:
        line, before = event.start_mark.line + 1, self._size
        if depth > MOST_DEPTH:
            raise InputError(f"Line {line} of {self._name} {_TOO_DEEP}")
        if isinstance(event, yaml.AliasEvent):
            return self._copy(event.anchor, line)
        if isinstance(event, yaml.ScalarEvent):
            node = Node(_scalar(event), line)
        else:
            parts: list[Node] = []
            while not isinstance(inner := next(self.events), yaml.CollectionEndEvent):
                parts.append(self.node(inner, depth + 1))
            if isinstance(event, yaml.MappingStartEvent):
                parts = self._keyed(parts)
                node = Node({it.key: it.value for it in parts}, line, None, parts.copy)
            else:
                node = Node([it.value for it in parts], line, None, parts.copy)
        # Even an empty value takes some room.
        self._size += 20 + len(getattr(event, "value", ""))
        self._anchors[event.anchor] = node, self._size - before
        return node

    def _copy(self, anchor: str | None, line: int) -> Node:
        if anchor not in self._anchors:
            raise self.refusal(line, "an alias has no anchor above it")
        node, size = self._anchors[anchor]
        self._size, self._copied = self._size + size, self._copied + size
        if self._copied > MOST_CHARACTERS:
            raise InputError(
                f"By line {line}, the aliases of {self._name} are over the limit of "
                f"{MOST_CHARACTERS:,} characters. Use fewer."
            )
        return node._replace(line=line)

    def _keyed(self, parts: list[Node]) -> list[Node]:
        own: dict[str | None, Node] = {}
        merged: dict[str | None, Node] = {}
        for key, part in zip(parts[::2], parts[1::2], strict=True):
            if isinstance(key.value, list | dict):
                raise self.refusal(key.line, "a value that starts with a bracket needs quotes")
            if (name := str(key.value)) == "<<":
                for source in part.parts() if isinstance(part.value, list) else [part]:
                    merged = {it.key: it for it in source.parts() if it.key} | merged
            elif name in own:
                raise self.refusal(key.line, f"the key {one_line(name, 60)} is there twice")
            else:
                own[name] = part._replace(key=name)
        return list((merged | own).values())


def _scalar(event: yaml.ScalarEvent) -> object:
    if not event.implicit[0]:
        return event.value
    if event.value in ("", "~"):
        return None
    return _DECODER.decode(event.value) if _JSON_SCALAR.fullmatch(event.value) else event.value
