"""The order placebo: a skill's words and token count, without its word order."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from skillrc._base.hashing import digest
from skillrc.skills._block import HEADING, SEPARATOR, render_block
from skillrc.skills._scramble import Item, Words
from skillrc.skills._tokenizers import CountTokens

Tokens = tuple[int, ...]
"""A count under each tokenizer."""


@dataclass(frozen=True)
class Control:
    items: tuple[str, ...]
    filler_words: int
    kept: tuple[str, ...]
    """Items that cannot be scrambled, and stand as they were."""


def describe_control(true: Sequence[str], control: Sequence[str]) -> Control:
    items = [Item.parse(text) for text in true]
    fillers = sum(
        text[len(item.tag) :].split().count(item.filler)
        for item, text in zip(items, control, strict=True)
    )
    kept = tuple(text for text, item in zip(true, items, strict=True) if not item.can_scramble)
    return Control(tuple(control), fillers, kept)


class Placebo:
    """Builds placebos whose block matches the true one under all of `counts` at once.

    An item keeps one shuffle, whichever block it is in, unless that block would not match.
    """

    def __init__(self, counts: Sequence[CountTokens], seed: int) -> None:
        self._counts, self._seed = counts, seed
        self._matched: dict[str, Words] = {}
        self._variants: dict[tuple[str, bool], list[Words]] = {}

    def of(self, true: Sequence[str], *, filler: bool = True) -> tuple[str, ...]:
        """The closest match that was found. Callers count it to learn whether it is exact."""
        items = [Item.parse(text) for text in true]
        orders = [self._best_shuffle(item) for item in items]
        target = self._measure(render_block(true))
        rng = random.Random(digest(self._seed, true))
        turns = [n for n in rng.sample(range(len(items)), len(items)) if items[n].can_scramble]

        def improve(changes: Callable[[int], Iterable[Words]], excess: int = 1) -> None:
            """Each round changes an item at most once, which spreads filler evenly."""
            miss = self._block_miss(items, orders, target, excess)
            before = miss + 1
            while 0 < miss < before:
                before = miss
                for n in turns:
                    for order in changes(n) if miss else ():
                        trial = [*orders[:n], order, *orders[n + 1 :]]
                        if (trial_miss := self._block_miss(items, trial, target, excess)) < miss:
                            orders[n], miss = order, trial_miss
                            break

        improve(lambda n: self._other_lengths(items[n], last=n == len(items) - 1))
        # If every way to shorten the block goes too far, one is taken, and filler makes it up.
        for excess in (1, 100) if filler else ():
            improve(lambda n: _with_filler(items[n], orders[n], rng), excess)
        return tuple(item.text(order) for item, order in zip(items, orders, strict=True))

    def _best_shuffle(self, item: Item) -> Words:
        """One that has the item's length both in the middle of a block and at its end."""
        if not item.can_scramble:
            return item.words
        text = item.text(item.words)
        if text not in self._matched:
            target = self._in_place(text, last=False) + self._in_place(text, last=True)

            @cache
            def miss(order: Words) -> int:
                text = item.text(order)
                tokens = self._in_place(text, last=False) + self._in_place(text, last=True)
                return _distance(tokens, target)

            rng, best = random.Random(digest(self._seed, text)), None
            for order in item.shuffles(rng, miss):
                best = min(best or order, order, key=miss)
                if miss(best) == 0:
                    break
            self._matched[text] = best or item.with_pairs_broken(rng)
        return self._matched[text]

    def _other_lengths(self, item: Item, last: bool) -> list[Words]:
        """A shuffle of each length found, so that one item can make up for another."""
        key = (item.text(item.words), last)
        if key not in self._variants:
            lengths: dict[Tokens, Words] = {}
            rng = random.Random(digest(self._seed, key))
            for order in itertools.islice(item.shuffles(rng, lambda _: 0), 720):
                lengths.setdefault(self._in_place(item.text(order), last=last), order)
            self._variants[key] = list(lengths.values())
        return self._variants[key]

    def _block_miss(
        self, items: list[Item], orders: list[Words], target: Tokens, excess: int
    ) -> int:
        texts = [item.text(order) for item, order in zip(items, orders, strict=True)]
        return _distance(self._measure(render_block(texts)), target, excess)

    def _in_place(self, text: str, *, last: bool) -> Tokens:
        return self._measure(HEADING + text + ("" if last else SEPARATOR + "A"))

    def _measure(self, text: str) -> Tokens:
        return tuple(count(text) for count in self._counts)


def _with_filler(item: Item, order: Words, rng: random.Random) -> Iterator[Words]:
    """Filler in place of a word, which can shorten, then beside one, which lengthens."""
    places = rng.sample(range(len(order)), len(order))
    for n in places:
        if order[n] != item.filler:
            yield (*order[:n], item.filler, *order[n + 1 :])
    for n in [*places[:8], len(order)]:
        yield (*order[:n], item.filler, *order[n:])


def _distance(tokens: Tokens, target: Tokens, excess: int = 1) -> int:
    """A token too many counts `excess` times."""
    pairs = zip(tokens, target, strict=True)
    return sum(max(excess * (have - want), want - have) for have, want in pairs)
