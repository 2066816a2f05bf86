"""Shuffles one item so that none of its adjacent word pairs survives."""

import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

Words = tuple[str, ...]

_TAG = re.compile(r"\[(?:[^\s\]]+|[^\]\n]{1,40})\]\s+")
_FILLERS = "xyzqjkvw"
_TRY_ALL_UP_TO = 6
_RESTARTS = 12
_SWAPS = 60


@dataclass(frozen=True)
class Item:
    """A tag, which stays first, then words. The gaps between them stay where they are."""

    tag: str
    words: Words
    gaps: Words

    @classmethod
    def parse(cls, text: str) -> "Item":
        tag = match[0] if (match := _TAG.match(text)) else ""
        pieces = re.split(r"(\s+)", text[len(tag) :])
        return cls(tag, tuple(pieces[::2]), tuple(pieces[1::2]))

    @property
    def can_scramble(self) -> bool:
        return len(set(self.words)) > 1

    @cached_property
    def filler(self) -> str:
        spare = itertools.chain(_FILLERS, map(str, itertools.count()))
        return next(word for word in spare if word not in self.words)

    def text(self, words: Sequence[str]) -> str:
        gaps = itertools.chain([""], self.gaps, itertools.repeat(" "))
        return self.tag + "".join(gap + word for gap, word in zip(gaps, words, strict=False))

    def surviving(self, words: Sequence[str]) -> list[int]:
        """Where in `words` one of the item's adjacent pairs starts."""
        return [n for n, pair in enumerate(itertools.pairwise(words)) if pair in self._pairs]

    def shuffles(self, rng: random.Random, miss: Callable[[Words], int]) -> Iterator[Words]:
        """Orders without a surviving pair, drawn towards those that `miss` puts at zero."""
        if len(self.words) <= _TRY_ALL_UP_TO:
            orders = sorted(set(itertools.permutations(self.words)))
            rng.shuffle(orders)
            yield from (order for order in orders if not self.surviving(order))
            return
        # Token counts change mostly where a word meets an end, a line break or the tag.
        breaks = [n + side for n, gap in enumerate(self.gaps) if gap != " " for side in (0, 1)]
        edges = [0, len(self.words) - 1, *breaks]
        for _ in range(_RESTARTS):
            order = self._separate(rng)
            if self.surviving(order):
                continue
            yield order
            for _ in range(_SWAPS):
                swapped = _swap(order, rng.choice(edges), rng.randrange(len(order)))
                if swapped != order and not self.surviving(swapped):
                    yield swapped
                    order = min(swapped, order, key=miss)

    def with_pairs_broken(self, rng: random.Random) -> Words:
        """For words such as `a b a`, which keep a pair in any order: filler breaks it."""
        order = list(min((self._separate(rng) for _ in range(_RESTARTS)), key=self._kept))
        while surviving := self.surviving(order):
            order[surviving[0] + 1] = self.filler
        return tuple(order)

    def _separate(self, rng: random.Random) -> Words:
        order = tuple(rng.sample(self.words, len(self.words)))
        surviving = self.surviving(order)
        for _ in range(min(30 * len(surviving), 3000)):
            if not surviving:
                break
            position = rng.choice(surviving) + rng.randrange(2)
            swapped = _swap(order, position, rng.randrange(len(order)))
            if len(still := self.surviving(swapped)) <= len(surviving):
                order, surviving = swapped, still
        return order

    def _kept(self, words: Words) -> int:
        return len(self.surviving(words))

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return set(itertools.pairwise(self.words))


def _swap(words: Words, first: int, second: int) -> Words:
    swapped = list(words)
    swapped[first], swapped[second] = swapped[second], swapped[first]
    return tuple(swapped)
