"""The placebo: a skill's skeleton and token count, without its word order or its facts.

A word's tokens depend on its place only at an edge: next to a line break, to markup, or to another
word without a space. So the search moves words to and from edges and counts just those spots. Whole
items and blocks are counted only to confirm, which keeps the work linear in the skill's size.
"""

import itertools
import operator
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial

from skillrc.base.hashing import digest
from skillrc.skills.lookalikes import Lookalikes
from skillrc.skills.skeleton import (
    ATOM,
    FILLERS,
    Kind,
    alters_skeleton,
    is_unspaced,
    slots,
    word_spans,
)
from skillrc.skills.skill import HEADING, SEPARATOR, Block, join
from skillrc.skills.tokenizers import CountTokens

Tokens = tuple[int, ...]
"""A count, or a difference of counts, under each tokenizer."""

_TOLERANCE = 0.005
"""The share of its tokens by which a control may be off, where no exact match is found."""
_ANCHOR = "A"
"""Stands in for the text on the far side of whitespace, which tokens seldom reach across."""

_VARIANTS = 8
"""Draws take turns through so many sets of lookalikes."""
_TRY_ALL_UP_TO = 5
_SWAPS_PER_FAULT = 8

_Order = list[str]
_Changes = Callable[["_Item", _Order, Tokens, bool, random.Random], Iterator[_Order]]

_MID_LINE = (_ANCHOR + " ", " " + _ANCHOR)
_RESTARTS = 3
_PARTNERS = 48
_FILLER_PLACES = 24
_IDLE_ROUNDS = 3


class TokenMeter:
    """Counts tokens under several tokenizers at once, with a cache."""

    def __init__(self, counts: Sequence[CountTokens], heading: str = HEADING) -> None:
        self._heading = heading
        self.text = lru_cache(1 << 18)(lambda text: tuple(count(text) for count in counts))

    def miss(self, true: Sequence[str], control: Sequence[str]) -> Tokens:
        """How many tokens longer the control's block is."""
        return minus(self._block(control), self._block(true))

    def is_close(self, true: Sequence[str], control: Sequence[str]) -> bool:
        pairs = zip(self.miss(true, control), self.text(join(true)), strict=True)
        return all(abs(miss) <= _TOLERANCE * tokens for miss, tokens in pairs)

    def merges(self, left: str, right: str) -> bool:
        """Whether a token spans the join of the two texts, under any tokenizer."""
        return self.text(left + right) != plus(self.text(left), self.text(right))

    def _block(self, items: Sequence[str]) -> Tokens:
        return self.text(self._heading + join(items))


class _Item:
    """An item as words, which move, and `frames` of skeleton and whitespace, which stay."""

    def __init__(
        self, text: str, merges: Callable[[str, str], bool], original: "_Item | None" = None
    ) -> None:
        """With an `original`, the text is that item with lookalikes for its facts."""
        self.true: str = original.true if original else text
        self.is_disguised = original is not None
        self._slots: list[tuple[Kind, bool]] = []
        edges = [0]
        for offset, end, kind in slots(text):
            for start, stop in word_spans(text[offset:end], merges):
                edges += offset + start, offset + stop
                self._slots.append((kind, start == 0))
        pieces = [text[start:end] for start, end in itertools.pairwise([*edges, len(text)])]
        self.frames, self.words = pieces[::2], pieces[1::2]
        self.can_scramble = len(set(self.words)) > 1
        self._pairs: set[tuple[str, str]] = (
            original._pairs if original else set(itertools.pairwise(self.words))
        )

    @cached_property
    def filler(self) -> str:
        return filler_for(self.true)

    @cached_property
    def all_orders(self) -> list[list[str]]:
        """Every valid shuffle of a short item. Empty for a longer one."""
        if len(self.words) > _TRY_ALL_UP_TO:
            return []
        orders = sorted(set(itertools.permutations(self.words)))
        return [list(order) for order in orders if not self.faults(order)]

    def text(self, order: Sequence[str]) -> str:
        return "".join(map(str.__add__, self.frames, [*order, ""]))

    def shuffle(self, rng: random.Random) -> list[str]:
        """An order that keeps no adjacent pair. Where none exists, as for `a b a`, adds filler."""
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
        """Swaps two words, first moving a neighbour that is in the way among the `inner` places."""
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


class Placebo:
    """Builds placebos whose block matches the true one under all of a meter's tokenizers at once.

    In one draw an item keeps its shuffle, whichever block it is in, unless that would not match.
    """

    def __init__(self, meter: TokenMeter, seed: int) -> None:
        self._meter, self._seed = meter, seed
        self._item = cache(lambda text: _Item(text, meter.merges))
        self._lookalikes = cache(lambda skill: Lookalikes(skill, meter.text, seed))
        self._disguised = cache(self._with_lookalikes)
        self._spots = cache(lambda item, last: surroundings(item.frames, last=last))
        self._shuffle = cache(self._matched_shuffle)
        self._surcharge = lru_cache(1 << 18)(self._tokens_over_mid_line)

    def changes(self, item: str, skill: Block) -> bool:
        """Whether this item of the skill has a placebo other than itself."""
        return self._item(item).can_scramble or bool(self._lookalikes(skill).facts.of(item))

    def left_facts(self, skill: Block, stored: Mapping[str, str]) -> bool:
        """Whether the `stored` placebos, by true item, are mere shuffles of the skill's facts."""
        return bool(stored) and self._lookalikes(skill).facts.survive_in(stored, skill)

    def of(
        self,
        true: Sequence[str],
        draw: int = 0,
        *,
        filler: bool = True,
        intact: Collection[int] = (),
        skill: Block = (),
        only_shuffle: bool = False,
    ) -> tuple[str, ...]:
        """The closest placebo that was found. Callers count its tokens to see if it is exact.

        The items at the places `intact` stay true. `skill` is all that the items are part of.
        """
        lookalikes = None if only_shuffle else self._lookalikes(skill or tuple(true))
        items = [
            self._disguised(text, lookalikes, draw % _VARIANTS)
            if lookalikes and n not in intact
            else self._item(text)
            for n, text in enumerate(true)
        ]
        orders = [
            it.words if n in intact else self._shuffle(it, draw) for n, it in enumerate(items)
        ]
        rng = random.Random(digest(self._seed, draw, true))
        last = len(items) - 1
        # Shuffles were matched for the middle of a block, so the last item goes first.
        turns = [last, *rng.sample(range(last), last)]
        turns = [n for n in turns if items[n].can_scramble or items[n].is_disguised]
        turns = [n for n in turns if n not in intact]

        def control() -> tuple[str, ...]:
            return tuple(map(_Item.text, items, orders))

        def improve(changes: _Changes, size: Callable[[Tokens], int], level: bool = False) -> None:
            """Each round changes an item at most once, which spreads filler evenly."""
            miss, idle = self._meter.miss(true, control()), 0
            while any(miss) and idle < (_IDLE_ROUNDS if level else 1):
                before, earlier = miss, list(orders)
                for n in turns:
                    item, order = items[n], orders[n]
                    for trial in changes(item, order, miss, n == last, rng) if any(miss) else ():
                        after = plus(miss, self._change(item, order, trial, n == last))
                        if after != miss and size(after) < size(miss) + level:
                            orders[n], miss = trial, after
                            break
                miss = self._meter.miss(true, control())
                idle += size(miss) >= size(before)
                if size(miss) > size(before):
                    orders[:], miss = earlier, before

        if lookalikes and any(item.is_disguised for item in items):
            improve(partial(_with_others, lookalikes), distance, level=True)
        improve(self._reorderings, distance, level=True)
        if filler:
            improve(_with_filler, distance)
            # If every way to shorten the block goes too far, one is taken, and filler makes it up.
            improve(_with_filler, lambda miss: sum(max(100 * off, -off) for off in miss))
        return control()

    def _with_lookalikes(self, text: str, lookalikes: Lookalikes, variant: int) -> _Item:
        item, disguised = self._item(text), lookalikes.disguise(text, variant)
        return item if disguised == text else _Item(disguised, self._meter.merges, item)

    def _matched_shuffle(self, item: _Item, draw: int) -> _Order:
        # Where the lookalikes leave no pair of words, there is no order left to break.
        if not item.can_scramble or (item.is_disguised and not item.faults(item.words)):
            return item.words
        rng = random.Random(digest(self._seed, draw, item.true))
        found = []
        for order, miss in self._attempts(item, rng):
            if not any(miss):
                return order
            found.append((distance(miss), order))
        return min(found, key=lambda it: it[0])[1]

    def _attempts(self, item: _Item, rng: random.Random) -> Iterator[tuple[_Order, Tokens]]:
        for _ in range(1 if item.all_orders else _RESTARTS):
            order = item.shuffle(rng)
            yield order, (miss := self._difference(item.true, item.text(order), False))
            for trial in self._reorderings(item, order, miss, False, rng):
                yield trial, self._difference(item.true, item.text(trial), False)

    def _reorderings(
        self, item: _Item, order: _Order, miss: Tokens, last: bool, rng: random.Random
    ) -> Iterator[_Order]:
        if item.all_orders:
            yield from rng.sample(item.all_orders, len(item.all_orders))
            return
        spots, order = self._spots(item, last), list(order)
        edges = [place for place, spot in enumerate(spots) if spot != _MID_LINE]
        inner = [place for place, spot in enumerate(spots) if spot == _MID_LINE]
        tries = _PARTNERS * (6 + distance(miss))

        def spot(place: int) -> tuple[str, str]:
            left, right = spots[place]
            return (
                order[place - 1] if left == _ANCHOR else left,
                order[place + 1] if right == _ANCHOR else right,
            )

        for edge in rng.sample(edges, len(edges)) * 2:
            here, word = spot(edge), order[edge]
            now = self._surcharge(here, word)
            # Where every word is at an edge, it pays to move on soon.
            partners = min(len(order), _PARTNERS if here == spots[edge] else 6)
            start = rng.randrange(len(order))
            for other in range(start - partners, start):
                other %= len(order)
                then = self._surcharge(here, order[other])
                if then == now:
                    continue
                after = plus(miss, minus(then, now))
                if (there := spot(other)) != _MID_LINE:
                    moved = self._surcharge(there, word), self._surcharge(there, order[other])
                    after = plus(after, minus(*moved))
                helps = after != miss and distance(after) <= distance(miss)
                if helps and item.bring(order, edge, other, inner, rng):
                    miss = after
                    break
            tries -= partners
            if not any(miss) or tries < 0:
                break
        yield order

    def _tokens_over_mid_line(self, spot: tuple[str, str], word: str) -> Tokens:
        return minus(self._meter.text(word.join(spot)), self._meter.text(word.join(_MID_LINE)))

    def _change(self, item: _Item, old: _Order, new: _Order, last: bool) -> Tokens:
        return self._difference(item.text(old), item.text(new), last)

    def _difference(self, old: str, new: str, last: bool) -> Tokens:
        return minus(*(self._meter.text(_in_place(it, last=last)) for it in (new, old)))


def _with_others(
    lookalikes: Lookalikes, item: _Item, order: _Order, miss: Tokens, last: bool, rng: random.Random
) -> Iterator[_Order]:
    """Yields orders with another lookalike in place of one."""
    places = rng.sample(range(len(order)), len(order)) if item.is_disguised else []
    # A word without spaces may be a part of a true run, which would pass for a lookalike.
    places = [it for it in places if order[it] not in item.true][:_FILLER_PLACES]
    for place in places * (_FILLER_PLACES // max(len(places), 1)):
        for word in lookalikes.others(order[place], rng):
            trial = [*order[:place], word, *order[place + 1 :]]
            if not item.faults(trial, range(place, min(place + 2, len(order)))):
                yield trial


def _with_filler(
    item: _Item, order: _Order, miss: Tokens, last: bool, rng: random.Random
) -> Iterator[_Order]:
    """Yields orders with filler in place of a word, which can shorten, and then beside one."""
    places = rng.sample(range(len(order)), min(len(order), _FILLER_PLACES))
    changes = [(place, item.filler) for place in places]
    changes += [(place, f"{order[place]} {item.filler}") for place in places[:8]]
    changes += [(place, f"{item.filler} {order[place]}") for place in places[:8]]
    for place, word in changes:
        trial = [*order[:place], word, *order[place + 1 :]]
        if not item.faults(trial, range(place, min(place + 2, len(order)))):
            yield trial


def filler_for(item: str) -> str:
    """A short word that the item lacks, so that filler can be counted afterwards."""
    taken = set(ATOM.findall(item.replace("|", " ")))
    spare = itertools.chain(FILLERS, map(str, itertools.count()))
    return next(word for word in spare if word not in taken)


def _fuse(left: str, right: str) -> bool:
    """Whether the two would read as one word if nothing stood between them."""
    return not (is_unspaced(left[-1]) or is_unspaced(right) or " " in (left[-1], right[0]))


def _in_place(item: str, *, last: bool) -> str:
    """The item between stand-ins for its neighbours."""
    return join([_ANCHOR, item] if last else [_ANCHOR, item, _ANCHOR])


def surroundings(frames: Sequence[str], *, last: bool) -> list[tuple[str, str]]:
    """The context left and right of each text, given the `frames` around an item's texts."""
    end = "" if last else ("" if frames[-1].endswith("\n") else SEPARATOR) + _ANCHOR
    lefts = [_ANCHOR + SEPARATOR + frames[0], *(_ANCHOR + frame for frame in frames[1:-1])]
    rights = [frame + _ANCHOR for frame in frames[1:-1]]
    rights.append(frames[-1].rstrip() if last else frames[-1] + end)
    return list(zip(lefts, rights, strict=True))[: len(frames) - 1]


def plus(first: Tokens, second: Tokens) -> Tokens:
    return tuple(map(operator.add, first, second))


def minus(first: Tokens, second: Tokens) -> Tokens:
    return tuple(map(operator.sub, first, second))


def distance(miss: Tokens) -> int:
    return sum(map(abs, miss))
