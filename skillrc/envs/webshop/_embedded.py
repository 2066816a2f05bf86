"""The shop in this process: the text of the official pages, without their HTML."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from skillrc._base.errors import InputError
from skillrc._base.hashing import digest
from skillrc.envs._protocol import Task
from skillrc.envs.webshop._catalogue import Catalogue
from skillrc.envs.webshop._files import Files
from skillrc.envs.webshop._game import BACK, BUY, NEXT, PREVIOUS, SEARCH, TABS, Page, Place
from skillrc.envs.webshop._goals import Goal, Goals
from skillrc.envs.webshop._product import Product
from skillrc.envs.webshop._reward import reward
from skillrc.envs.webshop._sessions import SPLITS, session_of, task_of
from skillrc.envs.webshop._tagger import INSTALL, OFFICIAL, Tagger, Titles

_MOST_RESULTS, _PER_PAGE = 50, 10


class EmbeddedShop:
    def __init__(self, files: Files, kind: str | None, price_seed: int, tagger: Tagger) -> None:
        self.catalogue, self.tagger = Catalogue(files), tagger
        fills_the_splits = len(self.catalogue.wishes["human"]) > SPLITS["train"].start
        self._kind = kind or ("human" if fills_the_splits else "synthetic")
        self.goals = Goals(self.catalogue, self._kind, price_seed)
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

    def site(self, task: Task) -> "EmbeddedSite":
        session = session_of(task)
        goal = self.goals[session] if session < len(self.goals) else None
        if goal is None or self._task(session, goal).content_hash != task.content_hash:
            raise InputError(
                f"WebShop's files or its tagger ({self.tagger.name}) changed after the study was "
                "planned. Restore them, or start another study."
            )
        # So that a tagger which cannot load fails before the first call.
        self.titles.nouns(goal.product.title)
        return EmbeddedSite(self, goal)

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
class EmbeddedSite:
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
