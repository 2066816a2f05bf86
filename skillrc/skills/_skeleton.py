"""Tells an item's text from its Markdown skeleton, which every control keeps.

It reads line by line, since a parser's tree does not say in which column a text starts.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from skillrc.skills._words import UNSPACED

_NUMBER = rf"\d{{1,9}}(?:[.)](?=\s|$|[{UNSPACED}])|\u3001)"
_MARKERS = re.compile(rf"(?:\s|>|<!--|(?:[-*+•]|#{{1,6}}|\[[ xX]\])(?=\s|$)|{_NUMBER})*+")
_TAG_END = rf"(?=\s|$|[{UNSPACED}])\s*(?:helpful=\d+ harmful=\d+ ::\s*)?"
_FIRST_TAG = re.compile(rf"\[(?:[^\s\]]+|[^\]]{{1,40}})\]{_TAG_END}")
_LATER_TAG = re.compile(rf"\[[\w./:-]+\]{_TAG_END}")
_FENCE = re.compile(r"(`{3,}+)[^`]*$|(~{3,})")
_RULE = re.compile(r"[-=*_:|\s]*$")
_LONE_TAG = re.compile(r"</?[A-Za-z][\w-]*(?: [\w-]+=[^<>]{1,60})?\s*/?>\s*$")
_UNDER_HEADER = re.compile(r"(?=.*\|)(?=.*-)[-:|>\s]+$")
_CELL = re.compile(r"(?:\\.?|[^|\\])+")
_PIPE = re.compile(r"(?<!\\)\|")
_OPENS_BLOCK = re.compile(
    r"[>|]|```|~~~|<[A-Za-z/!?]|\[(?!.*\]\()|helpful=|(?:#+|[+•]|\d+[.)]|[-=*_:|]+)$"
)

Kind = Literal["prose", "heading", "cell", "code"]


class Slot(NamedTuple):
    """Where the text of one line or table cell stands in its item."""

    start: int
    end: int
    kind: Kind


@lru_cache(maxsize=1 << 14)
def slots(item: str) -> tuple[Slot, ...]:
    found, offset = [], 0
    lines = item.split("\n")
    for line, spans in zip(lines, _spans(lines), strict=True):
        for start, end, kind in spans:
            if text := line[start:end].strip():
                first = offset + line.index(text, start)
                found.append(Slot(first, first + len(text), kind))
        offset += len(line) + 1
    return tuple(found)


def slot_texts(item: str) -> list[str]:
    return [item[start:end] for start, end, _ in slots(item)]


def skeleton(item: str) -> list[str]:
    """What stands before, between and after the slots."""
    edges = [0, *(edge for slot in slots(item) for edge in slot[:2]), len(item)]
    return [item[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def alters_skeleton(word: str, kind: Kind, *, first: bool) -> bool:
    """Whether the word could be read as markup in such a slot."""
    if kind == "cell":
        return bool(_PIPE.search(word)) or (first and bool(_RULE.match(word)))
    if kind == "code":
        return first and word.startswith(("```", "~~~", ">"))
    return first and bool(_OPENS_BLOCK.match(word))


def _spans(lines: list[str]) -> Iterator[list[Slot]]:
    fence, margin, in_table = "", "", False
    for number, line in enumerate(lines):
        if fence:
            code = line.lstrip(margin)
            if code.startswith(fence) and not code.strip().strip(fence[0]):
                fence = ""
            yield [Slot(len(line) - len(code), len(line), "code")] if fence else []
            continue
        start = _skip(_MARKERS, line, 0)
        markers, following = line[:start], "".join(lines[number + 1 : number + 2])
        in_table = "|" in line and (
            in_table or line.startswith("|", start) or bool(_UNDER_HEADER.match(following))
        )
        if opening := _FENCE.match(line, start):
            fence, margin = opening[1] or opening[2], " \t>" if ">" in markers else " \t"
            yield []
        elif _RULE.match(line, start) or _LONE_TAG.match(line, start):
            yield []
        elif in_table:
            yield [Slot(*cell.span(), "cell") for cell in _CELL.finditer(line, start)]
        else:
            start = _skip(_LATER_TAG if number else _FIRST_TAG, line, start)
            end = len(line.rstrip().removesuffix("-->"))
            yield [Slot(start, end, "heading" if "#" in markers else "prose")]


def _skip(pattern: re.Pattern[str], line: str, start: int) -> int:
    return match.end() if (match := pattern.match(line, start)) else start
