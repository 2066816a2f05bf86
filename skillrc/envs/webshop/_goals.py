"""Prices and goals, drawn in the official order, so that one seed gives both shops the same."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import TYPE_CHECKING

from skillrc.envs.webshop._product import Product

if TYPE_CHECKING:
    from skillrc.envs.webshop._catalogue import Catalogue

_ORDER_SEED = 233
_CAPS = [float(dollars) for dollars in range(10, 1000, 10)]
_NO_CAP = 1_000_000.0

Option = str | tuple[str, str]
"""A value, or in a synthetic goal a name and a value."""


@dataclass(frozen=True)
class Goal:
    product: Product
    instruction: str
    attributes: list[str]
    options: list[Option]
    price_cap: float


class Goals:
    """By session number. There can be millions, so each is worded when it is asked for."""

    def __init__(self, catalogue: "Catalogue", kind: str, price_seed: int) -> None:
        self._catalogue, self._kind, self._wishes = catalogue, kind, catalogue.wishes[kind]
        draw = Random(price_seed)
        self.prices = [draw.uniform(*it) if len(it) > 1 else it[0] for it in catalogue.prices]
        self._caps = [_draw_cap(self.prices[row], draw) for row, _, _ in self._wishes]
        self._starts = [0, *accumulate(count for _, _, count in self._wishes)]
        self._order = list(range(self._starts[-1]))
        Random(_ORDER_SEED).shuffle(self._order)

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, session: int) -> Goal:
        place = self._order[session]
        number = bisect_right(self._starts, place) - 1
        (row, own, _), cap = self._wishes[number], self._caps[number]
        product = self._catalogue.product(self._catalogue.asins[row])
        if self._kind == "human":
            wish = product.human[own]
            text, options = wish["text"], wish["options"]
        else:
            wish, options = product.synthetic[own], _choice(product, place - self._starts[number])
            named = ", and ".join(f"{name}: {value}" for name, value in options)
            text = f"{wish['text']} with {named}" if named else wish["text"]
        if cap != _NO_CAP:
            text += f", and price lower than {cap:.2f} dollars"
        return Goal(product, text, wish["attributes"], options, cap)


def _draw_cap(price: float, draw: Random) -> float:
    above = _CAPS[bisect_right(_CAPS, price) :][:4]
    return max(draw.sample(above, 2)) if len(above) > 1 else _NO_CAP


def _choice(product: Product, number: int) -> list[tuple[str, str]]:
    """That one of all the ways to choose its options, where the last name changes fastest."""
    chosen = []
    for name in sorted(product.options, reverse=True):
        number, place = divmod(number, len(product.options[name]))
        chosen.append((name, product.options[name][place]))
    return chosen[::-1]
