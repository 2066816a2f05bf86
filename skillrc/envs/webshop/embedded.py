"""The shop in this process: the official goals, reward and page texts, without the HTML."""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate
from random import Random

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.envs.protocol import Task
from skillrc.envs.webshop.catalogue import Catalogue
from skillrc.envs.webshop.game import (
    BACK,
    BUY,
    NEXT,
    PREVIOUS,
    SEARCH,
    SPLITS,
    TABS,
    Page,
    Place,
    session_of,
    task_of,
)
from skillrc.envs.webshop.products import Files, Product
from skillrc.envs.webshop.tagger import INSTALL, OFFICIAL, Tagger, Titles

_ORDER_SEED = 233
_CAPS = [float(dollars) for dollars in range(10, 1000, 10)]
_NO_CAP = 1_000_000.0

_Option = str | tuple[str, str]
"""A value, or in a synthetic goal a name and a value."""
_Nouns = Callable[[str], Sequence[str]]
"""A title's nouns and names in lower case, with repeats."""
# The benchmark reduces an option to the first of these that it contains, even inside a word.
_COLOUR_WORDS = """
alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown
burgundy camel camo caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac
copper coral cranberry cream crystal dark denim eggplant elephant espresso fuchsia gold granite
grape graphite grass gray green grey heather indigo ivory ivy khaki lavender lemon leopard light
lilac lime magenta maroon mauve merlot midnight mint mocha multicolor mushroom mustard natural navy
nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand sapphire seashell
silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
wheat white wine yellow
"""
_COLOURS = _COLOUR_WORDS.split()
_ALIKE_ABOVE = 85
_DROPPED = dict.fromkeys(range(128, 256))
_MOST_RESULTS, _PER_PAGE = 50, 10


@dataclass(frozen=True)
class Goal:
    product: Product
    instruction: str
    attributes: list[str]
    options: list[_Option]
    price_cap: float


class EmbeddedShop:
    def __init__(self, files: Files, kind: str | None, price_seed: int, tagger: Tagger) -> None:
        self.catalogue, self.tagger = Catalogue(files), tagger
        fills_the_splits = len(self.catalogue.wishes["human"]) > SPLITS["train"].start
        self._kind = kind or ("human" if fills_the_splits else "synthetic")
        self.goals = _Goals(self.catalogue, self._kind, price_seed)
        if not self.goals:
            source = "items_human_ins.json" if self._kind == "human" else "items_ins_v2.json"
            raise InputError(
                f"No product of {files.products} has a {self._kind} goal. Put the official "
                f"{source} beside it, or change env.goals."
            )
        self.titles = Titles(tagger, self.catalogue)
        self._identity = digest(self.catalogue.content_hash, price_seed, tagger.name)
        # Most steps after a search return to its results.
        self._results = lru_cache(maxsize=256)(self.catalogue.index.search)

    def count(self, limit: int) -> int:
        return min(limit, len(self.goals))

    def task(self, session: int) -> Task:
        return self._task(session, self.goals[session])

    def _task(self, session: int, goal: Goal) -> Task:
        asin = goal.product.asin
        content = (self._identity, asin, goal.instruction, goal.attributes, goal.options)
        return task_of(session, content, cluster=asin)

    def site(self, task: Task) -> "_EmbeddedSite":
        session = session_of(task)
        goal = self.goals[session] if session < len(self.goals) else None
        if goal is None or self._task(session, goal).content_hash != task.content_hash:
            raise InputError(
                f"WebShop's files or its tagger ({self.tagger.name}) changed after the study was "
                "planned. Restore them, or start another study."
            )
        # So that a tagger which cannot load fails before the first call.
        self.titles.nouns(goal.product.title)
        return _EmbeddedSite(self, goal)

    def results(self, query: str) -> list[str]:
        return self._results(query, _MOST_RESULTS)

    def notes(self) -> list[str]:
        notes = [
            f"This is skillrc's embedded WebShop, with {len(self.catalogue.asins):,} products and "
            f"{self._kind} goals. The whole benchmark has human goals and 1.18 million products."
        ]
        if self.tagger.name != OFFICIAL:
            notes.append(
                f"The reward uses the tagger {self.tagger.name}, so a few wrong products score "
                f"otherwise than officially. For the official one, run: {INSTALL}"
            )
        return notes


@dataclass(frozen=True)
class _EmbeddedSite:
    shop: EmbeddedShop
    goal: Goal

    def show(self, place: Place) -> Page:
        heading = ["Instruction:", self.goal.instruction]
        if place.query is None:
            return Page(["WebShop", *heading, SEARCH], [SEARCH])
        if place.asin is None:
            return self._results_page(heading, self.shop.results(place.query), place.page)
        return _product_page(heading, self.shop.catalogue.product(place.asin), place.tab)

    def buy(self, asin: str, options: Mapping[str, str]) -> float:
        shop = self.shop
        bought, price = shop.catalogue.product(asin), shop.goals.prices[shop.catalogue.rows[asin]]
        return reward(self.goal, bought, list(options.values()), price, shop.titles.nouns)

    def _results_page(self, heading: list[str], results: list[str], page: int) -> Page:
        turns = [PREVIOUS, NEXT] if page > 1 else [NEXT]
        texts = [*heading, BACK, f"Page {page} (Total results: {len(results)})", *turns]
        shown = results[(page - 1) * _PER_PAGE : page * _PER_PAGE]
        for product in map(self.shop.catalogue.product, shown):
            texts += [product.asin, product.title, product.price_tag]
        return Page(texts, [BACK, *turns], shown)


def _product_page(heading: list[str], product: Product, tab: str | None) -> Page:
    texts = [*heading, BACK, PREVIOUS]
    if tab:
        # The official shop loads no reviews.
        features = [f" {feature}" for feature in product.features]
        body = {"Description": [product.description], "Features": features, "Reviews": []}
        return Page([*texts, *body[tab]], [BACK, PREVIOUS])
    for name, values in product.options.items():
        texts += [name, *values]
    texts += [product.title, f"Price: {product.price_tag}", "Rating: N.A.", *TABS, BUY]
    options = {value: name for name, values in product.options.items() for value in values}
    return Page(texts, [BACK, PREVIOUS, *TABS, BUY], options=options)


class _Goals:
    """Prices and goals by session, drawn in the official order and worded on demand."""

    def __init__(self, catalogue: Catalogue, kind: str, price_seed: int) -> None:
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
    """The numbered combination of a product's options, where the last name changes fastest."""
    chosen = []
    for name in sorted(product.options, reverse=True):
        number, place = divmod(number, len(product.options[name]))
        chosen.append((name, product.options[name][place]))
    return chosen[::-1]


def reward(
    goal: Goal, bought: Product, chosen: Sequence[str], price: float, nouns: _Nouns
) -> float:
    """WebShop's reward: the share of attributes, options and price met, times a type factor."""
    texts = [it.lower() for it in (bought.title, " ".join(bought.features), bought.description)]
    attributes = sum(
        any(wanted in text for text in texts) or any(alike(it, wanted) for it in bought.attributes)
        for wanted in goal.attributes
    )
    options = sum(
        any(alike(_by_colour(it), _by_colour(wanted)) for it in chosen) for wanted in goal.options
    )
    met = attributes + options + (price <= goal.price_cap)
    asked = len(goal.attributes) + len(goal.options) + 1
    return met / asked * _type_factor(goal.product, bought, nouns)


def _type_factor(wanted: Product, bought: Product, nouns: _Nouns) -> float:
    words = nouns(wanted.title)
    shared = len(set(words) & set(nouns(bought.title))) / len(words) if words else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    same_shelf = len(_categories(wanted) & _categories(bought)) >= 2
    return 1.0 if shared > 0.2 or same_shelf or wanted.query == bought.query else 0.5


def _categories(product: Product) -> set[str]:
    return {name.strip() for name in product.category_path.split("\u203a")}


def _by_colour(option: _Option) -> str:
    """The first colour in an option, or else the whole option as text."""
    return next((colour for colour in _COLOURS if colour in option), str(option))


def alike(first: str, second: str) -> bool:
    """Whether two texts match by the token set ratio of thefuzz 0.19, which WebShop pins."""
    own, other = (
        set(re.sub(r"\W", " ", it.translate(_DROPPED)).lower().split()) for it in (first, second)
    )
    if not own or not other:
        return False
    common = sorted(own & other)
    both, left, right = (" ".join(common + sorted(it)) for it in ((), own - other, other - own))
    pairs = ((both, left), (both, right), (left, right))
    matchers = (SequenceMatcher(None, *pair) for pair in pairs if pair[0])
    # The quick ratio is an upper bound.
    return any(
        100 * it.quick_ratio() > _ALIKE_ABOVE and round(100 * it.ratio()) > _ALIKE_ABOVE
        for it in matchers
    )
