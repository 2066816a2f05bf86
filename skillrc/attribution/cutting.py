"""Cuts items out of a document or a pool, and leaves the rest of its text as it was."""

import json
import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from skillrc.base.errors import InputError
from skillrc.base.files import ENCODINGS, decode, read_bytes
from skillrc.base.paths import real_path
from skillrc.base.records import NOT_JSON, STRING
from skillrc.base.skill_files import MARKDOWN
from skillrc.skills.folder import (
    LIMIT_MB,
    Folder,
    mentions,
    normalised,
    without_front_matter,
)
from skillrc.skills.pools import Entry, Records, field_name, header_of
from skillrc.skills.read import OF_A_REPOSITORY
from skillrc.skills.split import Block, blocks, split

_MARK = "\ufeff"

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_TAG = re.compile(r"\s*<(/?)([A-Za-z][\w-]*)(?:\s[^<>]*)?(?<!/)>\s*")
_BOLD = re.compile(r"\s*\*\*[^*:]+\*\*\s*")
_LATER_STEP = re.compile(r" {0,3}(?!1[.)])\d{1,9}[.)]\s")
_LISTED = ("list_item", "entry")
_BELOW_HEADINGS = 7

_TOKEN = re.compile(rf"({STRING})(\s*:)?|[\[\]{{}}]|[^\s,\[\]{{}}\"]+")
_COMMA = re.compile(r"\s*,")
_REST_OF_LINE = re.compile(r"[ \t]*(?:(?://[^\r\n]*)?(\r\n|\r|\n|\Z))?")


class SavedFile:
    """A skill's file with its encoding, so that a changed text can be saved in the same way."""

    def __init__(self, file: Path) -> None:
        raw = read_bytes(file, "skill", limit_mb=LIMIT_MB)
        self.text = decode(raw, f"The skill {file}", keep_line_ends=True).lstrip(_MARK)
        ways = ((mark, encoding) for encoding in ENCODINGS for mark in ("", _MARK))
        self._mark, self._encoding = next(
            (way for way in ways if (way[0] + self.text).encode(way[1], "replace") == raw),
            ("", "utf-8"),
        )

    def encode(self, text: str) -> bytes:
        """Encodes as the file was, or as UTF-8 if too little is left to tell the code page by."""
        with suppress(InputError, UnicodeEncodeError):
            raw = (self._mark + text).encode(self._encoding)
            if decode(raw, "It", keep_line_ends=True).lstrip(_MARK) == text:
                return raw
        return text.encode()


# Documents


class PrunedDocument:
    """One file of a document less some items, with the headings that the others need."""

    def __init__(self, text: str, kept: Sequence[bool], *, has_header_row: bool = False) -> None:
        """`text` has the file's own line ends, and `kept` an entry for each of its items."""
        self._written = _LINE.findall(text)
        self.body = without_front_matter(normalised(text).rstrip())[0]
        self._lines = self.body.split("\n")
        document = split(self.body)
        self.fenced, self._blocks = document.fenced, blocks(self.body)
        self._starts = [piece.line for piece in document.pieces]
        self._item = {
            line: index
            for index, (start, end) in enumerate(pairwise([*self._starts, len(self._lines)]))
            for line in range(start, end)
            if self._lines[line].strip()
        }
        self._kept = [line for line, index in self._item.items() if kept[index]]
        self._staying = {*self._kept, *self._lead_ins(), *self._tags()}
        if has_header_row:
            self._staying.update(self._starts[:1])
        self._staying.update(self._rules())

    def stays(self, line: int) -> bool:
        return line in self._staying

    def lines(self) -> list[str]:
        """The lines that stay, as they are read, without blank ones."""
        return [self._lines[line] for line in sorted(self._staying)]

    def text(self, pointers: Mapping[int, Sequence[str]]) -> str:
        """The pruned text. `pointers` are links to put in, by the line of a dropped item."""
        written = self._written
        if not self._item:
            return "".join(written)
        ending = written[0][len(written[0].rstrip("\r\n")) :] or "\n"
        parts, before = written[: self._starts[0]], None
        for line in sorted({*self._staying, *pointers}):
            if before is not None:
                gap = self._gap(before, line)
                is_apart = before in pointers or line in pointers or self._runs_in(before, line)
                parts += gap or ([ending] if is_apart else [])
            paragraphs = [written[line]] if line in self._staying else []
            paragraphs += [pointer + ending for pointer in pointers.get(line, ())]
            parts.append(ending.join(paragraphs))
            before = line
        return "".join([*parts, *written[len(self._lines) :]])

    def _gap(self, before: int, after: int) -> list[str]:
        """The blank lines between two lines that stay. A tight list stays tight."""
        between = groupby(range(before + 1, after), self._item.__contains__)
        runs = [list(run) for is_filled, run in between if not is_filled]
        edges = [run for run in runs[::-1] if run[-1] == after - 1 or run[0] == before + 1]
        parting = [run for run in runs if self._item[run[0] - 1] != self._item[run[-1] + 1]]
        return [self._written[line] for line in next(iter(edges + parting), [])]

    def _runs_in(self, before: int, after: int) -> bool:
        """Whether a step would join the paragraph above it, which only step 1 may interrupt."""
        if after == before + 1 or not _LATER_STEP.match(self._lines[after]):
            return False
        block = self._blocks[bisect_left(self._blocks, before + 1, key=lambda it: it.start) - 1]
        return block.kind not in ("list_item", "heading")

    def _holds_kept(self, start: int, end: int) -> bool:
        return bisect_left(self._kept, start) < bisect_left(self._kept, end)

    def _lead_ins(self) -> Iterator[int]:
        """Headings and lines that introduce a list, where a kept item stands under them."""
        open_titles: list[tuple[int, Block]] = []
        for at, block in enumerate(self._blocks):
            if level := self._level(block):
                open_titles = [*(it for it in open_titles if it[0] < level), (level, block)]
            elif block.kind == "lead_in" and self._holds_kept(block.end, self._end_of_list(at)):
                lines = range(block.start, block.end)
                yield from (line for line in lines if not _TAG.fullmatch(self._lines[line]))
            if self._holds_kept(block.start, block.end):
                yield from (line for _, it in open_titles for line in range(it.start, it.end))

    def _level(self, block: Block) -> int:
        first, last = self._lines[block.start].strip(), self._lines[block.end - 1].strip()
        if block.kind == "heading":
            return len(first) - len(first.lstrip("#")) or (1 if last.startswith("=") else 2)
        is_title = block.kind == "lead_in" and block.end == block.start + 1
        return _BELOW_HEADINGS if is_title and _BOLD.fullmatch(first) else 0

    def _end_of_list(self, lead_in: int) -> int:
        """Where the list after a lead-in ends: bullets, entries, or lines with no gap."""
        last = self._blocks[lead_in]
        for at in range(lead_in + 1, len(self._blocks)):
            block = self._blocks[at]
            goes_on = block.start == last.end or (last.kind in _LISTED and block.kind == last.kind)
            if block.kind in ("heading", "lead_in", "hr") or not (goes_on or at == lead_in + 1):
                break
            last = block
        return last.end

    def _tags(self) -> Iterator[int]:
        """Yields the lines of each pair of tags that encloses a kept item."""
        opened: dict[str, list[int]] = {}
        for line in self._item:
            if line not in self.fenced and (tag := _TAG.fullmatch(self._lines[line])):
                waiting = opened.setdefault(tag[2], [])
                if not tag[1]:
                    waiting.append(line)
                elif waiting and self._holds_kept(start := waiting.pop(), line + 1):
                    yield from (start, line)

    def _rules(self) -> list[int]:
        """The horizontal rules that still separate kept items."""
        rules = [block.start for block in self._blocks if block.kind == "hr"]
        return [
            rule
            for earlier, rule in pairwise([-1, *rules])
            if self._holds_kept(earlier + 1, rule)
            and self._holds_kept(rule, len(self._lines))
            # Right under a line of text, it would make that a heading.
            and rule - 1 not in self._item
        ]


# Links to side files


class _Link(NamedTuple):
    file: Path
    source: Path
    line: int
    pointer: str


def pointers_to(
    needed: Collection[Path], documents: Mapping[Path, PrunedDocument], mains: list[Path]
) -> defaultdict[Path, dict[int, list[str]]]:
    """Links that replace a dropped item which was the only way to a side file, by file and line.

    `documents` are in the order of reading.
    """
    ways: defaultdict[Path, list[_Link]] = defaultdict(list)
    for way in _links(documents, mains):
        ways[way.file].append(way)
    pointers: defaultdict[Path, dict[int, list[str]]] = defaultdict(dict)
    reached = set(needed)
    # A file is read after the one that leads to it, which may be needed for that alone.
    for file in reversed(list(documents)):
        if file in reached and ways[file]:
            staying = [way for way in ways[file] if documents[way.source].stays(way.line)]
            way = (staying or ways[file])[0]
            reached.add(way.source)
            if not staying:
                pointers[way.source].setdefault(way.line, []).insert(0, way.pointer)
    return pointers


def _links(documents: Mapping[Path, PrunedDocument], mains: list[Path]) -> Iterator[_Link]:
    """Yields each mention that causes a later file to be read, by the rules of `read_skill`."""
    folder, name = Folder(mains[0].parent), mains[0].name.lower()
    owns_folder, follows_names = name == "skill.md", not OF_A_REPOSITORY.match(name)
    later = {real_path(file): file for file in documents if file not in mains}
    for source, document in documents.items():
        later.pop(real_path(source), None)
        for mention in mentions(document.body, document.fenced) if later else ():
            file = later.get(real_path(folder.locate(mention, source, search=owns_folder)))
            if file is None:
                continue
            path = os.path.relpath(file, source.parent)
            is_wanted = (owns_folder or source in mains) and (
                mention.how != "name" or follows_names
            )
            if mention.how == "import":
                yield _Link(file, source, mention.line, "@" + path.replace(" ", "\\ "))
            elif is_wanted and file.suffix.lower() in MARKDOWN:
                yield _Link(file, source, mention.line, f"See [{path}]({quote(path)}).")


# Pools


class _String(str):
    """A string with an identity of its own, even where it equals another."""

    __slots__ = ()


@dataclass
class _Member:
    value: Any
    start: int
    """In an object, this is the start of the member's key."""
    end: int


class _Traced(Records):
    """A reader of records that also says which record each entry came from."""

    def __init__(self, values: list[object]) -> None:
        super().__init__(values)
        self._records: dict[int, object] = {}

    def records(self, value: object) -> list[object]:
        self._records.clear()
        entries = [it for it in self.entries(value) if normalised(it.text).strip()]
        return [self._records.get(id(entry), entry.source) for entry in entries]

    def _entry(self, record: object, group: str) -> Entry:
        entry = super()._entry(record, group)
        self._records[id(entry)] = record
        return entry


class PrunedPool:
    """A valid pool's text less some records. Its layout, comments and other fields stay."""

    def __init__(self, text: str, kept: Collection[int]) -> None:
        self._text, self._kept = text, sorted(kept)
        plain = text.replace("\r", "\n").replace("\ufeff", " ")
        # Commas stay, and everything keeps its place.
        self._plain = NOT_JSON.sub(
            lambda found: found[0] if found[1] or found[0] == "," else " " * len(found[0]), plain
        )
        self._containers = _containers(self._plain)
        tops = [member.value for member in self._containers[0]]
        values = [it for top in tops for it in (top if isinstance(top, list) else [top])]
        self._header = [values.pop(0)] if header_of(values[0]) else []
        traced = _Traced(values)
        self._records = [record for value in values for record in traced.records(value)]

    def text(self) -> str:
        dropped = {*map(id, self._records)} - {id(self._records[index]) for index in self._kept}
        cuts = sorted(cut for members in self._containers for cut in self._cuts(members, dropped))
        parts, reached = [], 0
        for start, end in cuts:
            parts.append(self._text[reached:start])
            reached = max(reached, end)
        return "".join([*parts, self._text[reached:]])

    def spelled_out(self, items: Sequence[str]) -> str:
        """The pool with each item as its record's `text`, for records that read otherwise alone."""
        records = list(self._header)
        for index in self._kept:
            fields = record if isinstance(record := self._records[index], dict) else {}
            others = {key: it for key, it in fields.items() if field_name(key) != "text"}
            records.append({**others, "text": items[index]})
        is_list = self._plain.lstrip().startswith("[") or len(records) > 1
        return json.dumps(records if is_list else records[0]) + "\n"

    def _cuts(self, members: list[_Member], dropped: set[int]) -> Iterator[tuple[int, int]]:
        staying = [member for member in members if id(member.value) not in dropped]
        for member in members:
            if id(member.value) in dropped:
                yield self._with_its_line(member)
        ends_bare = staying and not _COMMA.match(self._plain, members[-1].end)
        if ends_bare and (comma := _COMMA.match(self._plain, staying[-1].end)):
            yield comma.end() - 1, comma.end()

    def _with_its_line(self, member: _Member) -> tuple[int, int]:
        comma = _COMMA.match(self._plain, member.end)
        rest = _REST_OF_LINE.match(self._text, comma.end() if comma else member.end)
        assert rest
        start = member.start
        while start and self._text[start - 1] in " \t":
            start -= 1
        if rest[1] is None:
            return member.start, rest.end()
        is_alone = not start or self._text[start - 1] in "\r\n\ufeff"
        return start, rest.end() if is_alone else rest.start(1)


def _containers(plain: str) -> list[list[_Member]]:
    """The members of the top level, and then of each list and object."""
    top: list[_Member] = []
    found, inside = [top], [(_Member([], 0, 0), top)]
    key, key_start = "", None
    for token in _TOKEN.finditer(plain):
        if token[2]:
            key, key_start = json.loads(token[1], strict=False), token.start()
        elif token[0] in ("]", "}"):
            inside.pop()[0].end = token.end()
        else:
            opens = token[0] in ("[", "{")
            value = ([] if token[0] == "[" else {}) if opens else json.loads(token[0], strict=False)
            start = token.start() if key_start is None else key_start
            member = _Member(_String(value) if token[1] else value, start, token.end())
            parent, members = inside[-1]
            if key_start is None:
                parent.value.append(member.value)
            else:
                parent.value[key] = member.value
            members.append(member)
            key_start = None
            if opens:
                found.append([])
                inside.append((member, found[-1]))
    return found
