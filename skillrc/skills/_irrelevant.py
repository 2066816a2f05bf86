"""The irrelevant control: the skill's skeleton, filled line by line with text on other subjects."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from skillrc._base.hashing import digest
from skillrc.skills._corpus import Passage, is_chinese
from skillrc.skills._meter import Meter, Tokens, distance, minus, plus, surroundings
from skillrc.skills._skeleton import skeleton, slots
from skillrc.skills._stock import Licence, Stock

_IDLE_ROUNDS = 3
_LARGEST_STEP = 2


@dataclass
class _Line:
    """One slot of an item, and the passages that stand in it."""

    true: str
    spot: tuple[str, str]
    stock: Stock
    prose: bool
    subject: int
    chosen: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.stock.text(self.chosen) if self.chosen else self.true


class Irrelevant:
    """Builds controls that match under all of a meter's tokenizers at once, without filler.

    The same items get the same passages in any order, but for what it takes to match the block.
    """

    def __init__(self, meter: Meter, seed: int, passages: Sequence[Passage]) -> None:
        self._meter, self._seed = meter, seed
        shuffled = random.Random(digest(seed)).sample(passages, len(passages))
        self._subjects = 1 + max(it.subject for it in passages)
        by_script = {
            chinese: [it for it in shuffled if is_chinese(it.text) == chinese]
            for chinese in (False, True)
        }
        usable = {key: it for key, it in by_script.items() if any(p.form != "cut" for p in it)}
        self._stock = cache(lambda chinese: Stock(usable.get(chinese, shuffled), meter))

    def of(self, true: Sequence[str], *, at_any_cost: bool = True) -> tuple[str, ...]:
        """The closest match that was found. Callers count it to learn whether it is exact."""
        items = [self._lines(item, last=n == len(true) - 1) for n, item in enumerate(true)]
        # A line without a word, such as a closing brace, says nothing and stays.
        lines = [line for item in items for line in item if any(map(str.isalnum, line.true))]
        # Short lines have the least choice, so they choose first.
        lines.sort(key=lambda line: (self._meter.text(line.true), line.true))
        filling = _Filling(self._meter)
        for line in lines:
            filling.fill(line)

        def control() -> tuple[str, ...]:
            return tuple(
                "".join(map(str.__add__, skeleton(text), [*(line.text for line in item), ""]))
                for text, item in zip(true, items, strict=True)
            )

        rng = random.Random(digest(self._seed, sorted(true)))
        licences: list[Licence] = ["same_form", "any_form", "any"]
        for licence in licences if at_any_cost else licences[:-1]:
            miss, idle = self._meter.miss(true, control()), 0
            while any(miss) and idle < _IDLE_ROUNDS:
                before = miss
                # Long lines first: a token more or less matters least to them.
                for line in reversed(lines):
                    if any(miss):
                        miss = filling.adjust(line, rng.randrange(len(line.chosen)), miss, licence)
                miss = self._meter.miss(true, control())
                idle += distance(miss) > 0.9 * distance(before)
            if self._meter.is_close(true, control()):
                break
        return control()

    def _lines(self, item: str, *, last: bool) -> list[_Line]:
        subject = int(digest(self._seed, item.rstrip()), 16) % self._subjects
        spots = surroundings(skeleton(item), last=last)
        lines = []
        for (start, end, kind), spot in zip(slots(item), spots, strict=True):
            text = item[start:end]
            stock = self._stock(is_chinese(text))
            lines.append(_Line(text, spot, stock, kind in ("prose", "code"), subject))
        return lines


class _Filling:
    """The passages that one block has used."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._uses = cache(Stock.unused)

    def fill(self, line: _Line) -> None:
        tokens, uses = self._meter.text(line.true), self._uses(line.stock)
        line.chosen = line.stock.take(tokens, uses, prose=line.prose, subject=line.subject)
        miss = minus(self._count(line, line.text), self._count(line, line.true))
        for place in (len(line.chosen) - 1, 0):
            if any(miss):
                miss = self.adjust(line, place, miss, "same_form")

    def adjust(self, line: _Line, place: int, miss: Tokens, licence: Licence) -> Tokens:
        """Exchanges one passage if that makes `miss` no worse, and returns what is left of it."""
        stock, old, uses = line.stock, line.chosen[place], self._uses(line.stock)
        step = tuple(max(-_LARGEST_STEP, min(off, _LARGEST_STEP)) for off in miss)
        before, true = self._count(line, line.text), self._count(line, line.true)
        # The block is not matched at the cost of one line's length, unless nothing else helps.
        leeway = max(distance(minus(before, true)), _LARGEST_STEP * len(miss), sum(true) // 20)
        for new in stock.substitutes(old, minus(stock.sizes[old], step), uses, licence):
            trial = [*line.chosen[:place], new, *line.chosen[place + 1 :]]
            tokens = self._count(line, stock.text(trial))
            if licence != "any" and distance(minus(tokens, true)) > leeway:
                continue
            after = plus(miss, minus(tokens, before))
            # Under several tokenizers, a step sideways can open a way down.
            sideways = distance(after) == distance(miss) and sum(map(bool, miss)) < len(miss)
            if distance(after) < distance(miss) or (sideways and after != miss):
                line.chosen = trial
                uses[old] -= 1
                uses[new] += 1
                return after
        return miss

    def _count(self, line: _Line, text: str) -> Tokens:
        return self._meter.text(text.join(line.spot))
