"""Counts tokens under several tokenizers at once, a piece at a time."""

import operator
from collections.abc import Sequence
from functools import lru_cache

from skillrc.skills._block import HEADING, SEPARATOR, join
from skillrc.skills._tokenizers import CountTokens

Tokens = tuple[int, ...]
"""A count, or a difference of counts, under each tokenizer."""

TOLERANCE = 0.005
"""The share of its tokens by which a control may be off, where no exact match is found."""
ANCHOR = "A"
"""Stands in for the text on the far side of whitespace, which tokens seldom reach across."""


class Meter:
    def __init__(self, counts: Sequence[CountTokens], heading: str = HEADING) -> None:
        self._heading = heading
        self.text = lru_cache(1 << 18)(lambda text: tuple(count(text) for count in counts))

    def miss(self, true: Sequence[str], control: Sequence[str]) -> Tokens:
        """How many tokens longer the control's block is."""
        return minus(self._block(control), self._block(true))

    def is_close(self, true: Sequence[str], control: Sequence[str]) -> bool:
        pairs = zip(self.miss(true, control), self.text(join(true)), strict=True)
        return all(abs(miss) <= TOLERANCE * tokens for miss, tokens in pairs)

    def merges(self, left: str, right: str) -> bool:
        return self.text(left + right) != plus(self.text(left), self.text(right))

    def _block(self, items: Sequence[str]) -> Tokens:
        return self.text(self._heading + join(items))


def in_place(item: str, *, last: bool) -> str:
    """The item between stand-ins for its neighbours."""
    return join([ANCHOR, item] if last else [ANCHOR, item, ANCHOR])


def surroundings(frames: Sequence[str], *, last: bool) -> list[tuple[str, str]]:
    """What stands left and right of each text, given the `frames` around an item's texts."""
    end = "" if last else ("" if frames[-1].endswith("\n") else SEPARATOR) + ANCHOR
    lefts = [ANCHOR + SEPARATOR + frames[0], *(ANCHOR + frame for frame in frames[1:-1])]
    rights = [frame + ANCHOR for frame in frames[1:-1]]
    rights.append(frames[-1].rstrip() if last else frames[-1] + end)
    return list(zip(lefts, rights, strict=True))[: len(frames) - 1]


def plus(first: Tokens, second: Tokens) -> Tokens:
    return tuple(map(operator.add, first, second))


def minus(first: Tokens, second: Tokens) -> Tokens:
    return tuple(map(operator.sub, first, second))


def distance(miss: Tokens) -> int:
    return sum(map(abs, miss))
