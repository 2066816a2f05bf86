"""Shuffles one item's words, so that no adjacent pair survives and its skeleton stands."""

import itertools
import random
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from skillrc.skills._skeleton import Kind, alters_skeleton, slots
from skillrc.skills._words import ATOM, is_unspaced, word_spans

_FILLERS = "xyzqjkvw"
_TRY_ALL_UP_TO = 5
_SWAPS_PER_FAULT = 8


def filler_for(item: str) -> str:
    """A short word that the item lacks, so that the audit can count it."""
    taken = set(ATOM.findall(item.replace("|", " ")))
    spare = itertools.chain(_FILLERS, map(str, itertools.count()))
    return next(word for word in spare if word not in taken)


class Item:
    """Words, which move, and the `frames` of skeleton and whitespace around them, which stay."""

    def __init__(self, text: str, merges: Callable[[str, str], bool]) -> None:
        self.true = text
        self._slots: list[tuple[Kind, bool]] = []
        edges = [0]
        for offset, end, kind in slots(text):
            for start, stop in word_spans(text[offset:end], merges):
                edges += offset + start, offset + stop
                self._slots.append((kind, start == 0))
        pieces = [text[start:end] for start, end in itertools.pairwise([*edges, len(text)])]
        self.frames, self.words = pieces[::2], pieces[1::2]
        self.can_scramble = len(set(self.words)) > 1
        self._pairs = set(itertools.pairwise(self.words))

    @cached_property
    def filler(self) -> str:
        return filler_for(self.true)

    @cached_property
    def all_orders(self) -> list[list[str]]:
        """Every shuffle of a short item, and none of a longer one."""
        if len(self.words) > _TRY_ALL_UP_TO:
            return []
        orders = sorted(set(itertools.permutations(self.words)))
        return [list(order) for order in orders if not self.faults(order)]

    def text(self, order: Sequence[str]) -> str:
        return "".join(map(str.__add__, self.frames, [*order, ""]))

    def shuffle(self, rng: random.Random) -> list[str]:
        """For words such as `a b a`, which keep a pair in any order, filler breaks it."""
        if self.all_orders:
            return list(rng.choice(self.all_orders))
        order = rng.sample(self.words, len(self.words))
        faults, patience = self.faults(order), 3 + 400 // len(order)
        while faults and patience:
            for place in faults:
                self._mend(order, place, rng)
            before, faults = faults, self.faults(order)
            patience -= len(faults) > 0.9 * len(before)
        for place in faults:
            if self.faults(order, [place]):
                # Next to a word without a space between, filler needs one.
                left, right = (" " * (not frame) for frame in self._inner_frames(place))
                order[place] = left + self.filler + right
        return order

    def faults(self, order: Sequence[str], places: Iterable[int] | None = None) -> list[int]:
        """The places whose word ends a surviving pair, fuses with another, or reads as markup."""
        found = []
        for place in range(len(order)) if places is None else places:
            word, (kind, first) = order[place], self._slots[place]
            previous = order[place - 1] if place else ""
            if (
                (previous, word) in self._pairs
                or (place and not self.frames[place] and _fuse(previous, word))
                or ((first or kind == "cell") and self._is_markup(word, place))
            ):
                found.append(place)
        return found

    def bring(
        self, order: list[str], edge: int, other: int, inner: Sequence[int], rng: random.Random
    ) -> bool:
        """Swaps two words. If a neighbour is in the way, `inner` words, which cost none, move."""
        for _ in range(_SWAPS_PER_FAULT):
            if self._swap(order, edge, other):
                return True
            neighbours = [n for n in (edge - 1, edge + 1, other - 1, other + 1) if n in inner]
            if not neighbours:
                break
            if other not in (pair := (rng.choice(neighbours), rng.choice(inner))):
                self._swap(order, *pair)
        return False

    def _swap(self, order: list[str], one: int, other: int) -> bool:
        """Exchanges two words, unless that adds a fault."""
        near = {one, one + 1, other, other + 1} - {len(order)}
        before = len(self.faults(order, near))
        order[one], order[other] = order[other], order[one]
        if len(self.faults(order, near)) <= before:
            return True
        order[one], order[other] = order[other], order[one]
        return False

    def _is_markup(self, word: str, place: int) -> bool:
        kind, first = self._slots[place]
        # Without a space, the next word could be the comma that makes digits a list's number.
        may_number = first and word.isdigit() and not self._inner_frames(place)[1]
        return word != self.words[place] and (
            may_number or alters_skeleton(word, kind, first=first)
        )

    def _mend(self, order: list[str], place: int, rng: random.Random) -> None:
        for _ in range(_SWAPS_PER_FAULT):
            if not self.faults(order, [place]):
                return
            self._swap(order, max(place - rng.randrange(2), 0), rng.randrange(len(order)))

    def _inner_frames(self, place: int) -> tuple[str, str]:
        left = self.frames[place] if place else " "
        return left, self.frames[place + 1] if place + 1 < len(self.words) else " "


def _fuse(left: str, right: str) -> bool:
    return not (is_unspaced(left[-1]) or is_unspaced(right) or " " in (left[-1], right[0]))
