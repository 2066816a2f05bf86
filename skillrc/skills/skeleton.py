"""Tells an item's words from its Markdown skeleton, which every control keeps.

It reads line by line, since a parser's tree does not say in which column a text starts.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

# Words, in scripts with spaces and without.
HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Thai, Lao, Tibetan, Myanmar and Khmer; kana; the punctuation of Chinese and Japanese.
_UNSPACED = HAN + "\u0e01-\u109f\u1780-\u17ff\u3001-\u30ff\uff01-\uff9f"

_LEADING_VOWELS = "\u0e40-\u0e44\u0ec0-\u0ec4"
_MARKS = "\u0e33\u0eb3\u3099\u309a\ufe00-\ufe0f\uff9e\uff9f" + "".join(
    mark for mark in map(chr, range(0xE01, 0x1800)) if unicodedata.category(mark)[0] == "M"
)
_CHARACTER = f"(?>[{_LEADING_VOWELS}]?[{_UNSPACED}][{_MARKS}]*)"
ATOM = re.compile(rf"{_CHARACTER}|[^\s{_UNSPACED}]+")
"""A word between spaces or, in a script without them, one character with its marks."""
_ALL_MARKS = "".join(
    it for it in map(chr, range(0x300, 0x1800)) if unicodedata.category(it)[0] == "M"
)
_SPACED = rf"(?:[^\W_{_UNSPACED}][{_ALL_MARKS}]*)"
RUN = re.compile(rf"{_SPACED}+|(?:(?=\w){_CHARACTER})+")
"""Letters and digits, with nothing between them."""
WORD = re.compile(rf"{_SPACED}+(?:[^\s{_UNSPACED}]*{_SPACED})?|(?=\w){_CHARACTER}")
"""An atom without the punctuation around it."""
FILLERS = tuple("xyzqjkvw")
_STRETCH = re.compile(rf"({_CHARACTER}+)|[^\s{_UNSPACED}]+")
_LONG_RUN = re.compile(f"(?=([{HAN}]{{5}}|{_CHARACTER}{{9}}))")
_ONE_UNSPACED = re.compile(f"[{_UNSPACED}]")
_TERM = re.compile(rf"[^\W\d_{_UNSPACED}]{{3,}}|(?=((?:(?=\w){_CHARACTER}){{2}}))")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])\s*")
_FUNCTION_WORDS = """
    about above across after again against all almost along already also although always among and
    another any are around because been before behind being below beneath beside between beyond
    both but can could did does down during each either even ever every far few for from had has
    have her here him his how however into its itself just last least less many may might more most
    much must near nearly neither never next nor not now off often once one only onto other our out
    over own rather same several shall she should since some still such than that the their them
    then there these they this those though three through too toward towards two under until upon
    very was were what when where whether which while who whom whose why will with within without
    would yet you your
"""
_SHORTEST = "a am an as at be by do he i if in is it me my no of on or so to up us we"
FUNCTION_WORDS = frozenset(f"{_FUNCTION_WORDS} {_SHORTEST}".split())

# Markdown's skeleton.
_NUMBER = rf"\d{{1,9}}(?:[.)](?=\s|$|[{_UNSPACED}])|\u3001)"
_MARKERS = re.compile(rf"(?:\s|>|<!--|(?:[-*+•]|#{{1,6}}|\[[ xX]\])(?=\s|$)|{_NUMBER})*+")
_TAG_END = rf"(?=\s|$|[{_UNSPACED}])\s*(?:helpful=\d+ harmful=\d+ ::\s*)?"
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
    """The places in an item that hold text, as opposed to markup."""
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


def is_unspaced(text: str) -> bool:
    """Whether the text starts in a script that is written without spaces."""
    return _ONE_UNSPACED.match(text) is not None


def word_spans(text: str, merges: Callable[[str, str], bool]) -> Iterator[tuple[int, int]]:
    """Yields each word's span. Without spaces, a word ends where no token `merges` across."""
    for stretch in _STRETCH.finditer(text):
        start, end = stretch.span()
        for character in list(ATOM.finditer(text, start, end))[1:] if stretch[1] else ():
            cut = character.start()
            too_long = _LONG_RUN.search(text, start, character.end())
            if too_long or not merges(text[start:cut], text[cut : min(cut + 8, end)]):
                yield start, cut
                start = cut
        yield start, end


def long_runs(text: str) -> list[str]:
    """The stretches without spaces that are just too long to be one word."""
    return _LONG_RUN.findall(text)


def terms(text: str) -> list[str]:
    """The content words without their endings or, in a script without spaces, character pairs."""
    words = (match[1] or match[0] for match in _TERM.finditer(text.casefold()))
    return [
        re.sub(r"(?<=...)(?:ing|ed|e?s|e)$", "", word)
        for word in words
        if word not in FUNCTION_WORDS
    ]


def sentences(text: str) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(text)))
