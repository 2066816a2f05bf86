"""Cuts a document into items and sections, at line starts only, so that it can be rejoined."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from itertools import accumulate, groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from skillrc.skills.skill import SEPARATOR, Skill

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Half of a pool's budget in English, and within it in denser text.
LARGE_BYTES = 4000
_LEAD_IN_BYTES = 500

_ID = re.compile(r"\[[A-Za-z_]+[-_]?\d+\]\s")
# A tag, or a bullet that Markdown does not know.
_ENTRY = re.compile(r"\[[\w -]{1,40}\]\s|[•‣▪●·]|\d{1,3}、|[(\uff08]\d{1,3}[)\uff09]")
_TABLE_OR_QUOTE = re.compile(r"\s*[|>]|[\s:-]*\|[\s:|-]*$")
_OPENS = re.compile(r"(?:[:\uff1a][*_]{0,3}|^<[A-Za-z][^<>/]*>|^\*\*[^*.!?。]{1,80}\*\*)$")
_CLOSES = re.compile(r"</[\w-]+>$")
_SENTENCE_END = re.compile(r"[.!?。\uff01\uff1f][\"')*`”]{0,3}$")

# A bank's list, a category, or an id less its number.
_TAG = re.compile(r"\[([^\[\]\n]{1,100}?)[-_ ]?\d*\]\s")
_TITLE = re.compile(r"\s*(?:\*\*[^*\n]{1,80}\*\*:?|<[A-Za-z][^<>/\n]*>)[ \t]*\n")


class Piece(NamedTuple):
    """An item, the whitespace after it, and the line on which it starts."""

    text: str
    gap: str
    line: int


class Document(NamedTuple):
    pieces: list[Piece]
    fenced: frozenset[int]
    """The lines that are fenced code. All lines are counted from 0."""


def split(text: str) -> Document:
    lines, outline = text.split("\n"), _outline(text)
    first = outline.filled(0)
    starts = sorted({first, *map(outline.filled, outline.starts())} - {len(lines)})
    pieces = []
    for start, end in pairwise([*starts, len(lines)]):
        written = "\n".join(lines[start:end]) + "\n"
        item = written.rstrip()
        pieces.append(Piece(item, written[len(item) :] if end < len(lines) else SEPARATOR, start))
    return Document(pieces, outline.fenced)


class Block(NamedTuple):
    start: int
    end: int
    kind: str


def blocks(text: str) -> list[Block]:
    """The Markdown blocks of a text. A paragraph may be classed as an `entry` or a `lead_in`."""
    return list(_outline(text).named_blocks())


def sections(skill: Skill) -> list[tuple[int, ...]]:
    """The items' indices by heading and file, or else by tag, in the order of their first items.

    The items of one tag need not stand together.
    """
    if skill.is_document and len(found := _grouped(accumulate(_starts(skill)))) > 1:
        return found
    return _grouped(tag[1] if (tag := _TAG.match(item)) else None for item in skill.items)


def _outline(text: str) -> "_Outline":
    # Text copied from a web page has no-break spaces after its bullets and hashes.
    spaced = text.replace("\xa0", " ")
    return _Outline(spaced.split("\n"), _parser().parse(spaced))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Quotes, tables and link definitions end where a paragraph does, and their own rules take
    # quadratic time on odd input. HTML is off, as prompts put tags around lists and fences.
    return MarkdownIt("zero").enable(["code", "fence", "heading", "hr", "lheading", "list"])


class _Outline:
    """Finds a document's blocks, and the lines on which its items start."""

    def __init__(self, lines: list[str], tokens: list["Token"]) -> None:
        self._lines = lines
        self._offsets = [0, *accumulate(len(line.encode()) + 1 for line in lines)]
        self._blocks = list(self._outer_blocks(tokens))
        fences = [token.map for token in tokens if token.map and self._is_closed_fence(token)]
        self.fenced = frozenset(line for start, end in fences for line in range(start, end))
        self._fence_starts = {start for start, _ in fences}
        kinds = {block.kind for block in self._blocks}
        self._is_plain = not kinds & {"list_item", "fence"}
        self._has_headings = "heading" in kinds

    def filled(self, line: int) -> int:
        """The first line from here on that is not blank."""
        while line < len(self._lines) and not self._lines[line].strip():
            line += 1
        return line

    def starts(self) -> Iterator[int]:
        start, leads_in, in_entry = 0, False, False
        for block in (part for whole in self._blocks for part in self._parts(whole)):
            first, last = self._lines[block.start], self._lines[block.end - 1].strip()
            is_heading, has_id = block.kind == "heading", bool(_ID.match(first))
            trails = block.kind == "hr" or bool(_CLOSES.match(first))
            belongs = trails or (in_entry and not is_heading and not has_id)
            fits = self._size(start, block.end) <= LARGE_BYTES
            if not (leads_in or (belongs and fits)):
                start = block.start
                yield start
            in_entry = has_id or (in_entry and not is_heading)
            opens = block.kind == "paragraph" and not in_entry and bool(_OPENS.search(last[-100:]))
            leads_in = (is_heading or opens or (leads_in and trails)) and (
                self._size(start, block.end) <= _LEAD_IN_BYTES
            )

    def named_blocks(self) -> Iterator[Block]:
        for block in (part for whole in self._blocks for part in self._parts(whole)):
            first, last = self._lines[block.start], self._lines[block.end - 1].strip()
            if block.kind == "paragraph" and (_ID.match(first) or _ENTRY.match(first)):
                yield block._replace(kind="entry")
            elif block.kind == "paragraph" and _OPENS.search(last[-100:]):
                yield block._replace(kind="lead_in")
            else:
                yield block

    def _outer_blocks(self, tokens: list["Token"]) -> Iterator[Block]:
        """Yields top-level blocks. A list item includes its children, unless that is large."""
        reached = 0
        for token in tokens:
            kind = token.type.removesuffix("_open")
            if not token.map or token.map[0] < reached or kind.endswith("_list"):
                continue
            start, end = token.map
            if kind == "list_item" and self._size(start, end) > LARGE_BYTES:
                continue
            if kind == "heading" and end - start > 2:
                kind = "paragraph"
            if start > reached:
                yield Block(reached, start, "unparsed")
            yield Block(start, end, kind)
            reached = end
        yield Block(reached, len(self._lines), "unparsed")

    def _parts(self, block: Block) -> Iterator[Block]:
        lines = [line for line in range(block.start, block.end) if self._lines[line].strip()]
        if not lines:
            return
        entries = self._entries(lines) if block.kind == "paragraph" else set()
        start = lines[0]
        for before, line in pairwise(lines):
            if line in self.fenced and line not in self._fence_starts:
                continue
            is_full = self._size(start, line + 1) > LARGE_BYTES
            if is_full or line in entries or _ID.match(self._lines[line]):
                yield Block(start, before + 1, block.kind)
                start = line
        yield Block(start, lines[-1] + 1, block.kind)

    def _entries(self, paragraph: list[int]) -> set[int]:
        """The lines that start an entry, where a paragraph is really a list."""
        texts = [self._lines[line] for line in paragraph]
        if marked := {line for line in paragraph if _ENTRY.match(self._lines[line])}:
            return marked
        is_short = self._has_headings and len(paragraph) < 3
        if not self._is_plain or is_short or any(map(_TABLE_OR_QUOTE.match, texts)):
            return set()
        breaks = zip(paragraph[1:], pairwise(texts), strict=True)
        fresh = {line for line, (before, after) in breaks if not _wraps(before, after)}
        return fresh if 2 * len(fresh) > len(paragraph) - 1 else set()

    def _is_closed_fence(self, token: "Token") -> bool:
        if token.type != "fence" or not token.map:
            return False
        start, end = token.map
        return end - start > 1 and self._lines[end - 1].strip().startswith(token.markup)

    def _size(self, start: int, end: int) -> int:
        return self._offsets[end] - self._offsets[start]


def _wraps(before: str, after: str) -> bool:
    """Whether a line break falls inside a sentence."""
    before = before.rstrip()
    if _SENTENCE_END.search(before[-4:]):
        return False
    runs_on = after.lstrip()[0].islower() or before.isupper()
    return before.endswith((",", "\uff0c")) or (len(before) >= 50 and runs_on)


def _starts(skill: Skill) -> Iterator[int]:
    """Yields 1 for an item that starts a section. Without headings, bold lines and tags do."""
    for _, pairs in groupby(zip(skill.origins, skill.items, strict=True), lambda it: it[0].file):
        items = [item for _, item in pairs]
        starts = [any(block.kind == "heading" for block in blocks(item)) for item in items]
        if not any(starts[1:]):
            starts = [bool(_TITLE.match(item)) for item in items]
        yield from (1, *map(int, starts[1:]))


def _grouped(keys: Iterable[Hashable]) -> list[tuple[int, ...]]:
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return [tuple(group) for group in groups.values()]
