"""One visit to a shop: what each action does, wherever the pages come from."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.envs.protocol import Step, Task

# A session is a goal's place in the official shuffle.
SPLITS = {"test": range(500), "validation": range(500, 1500), "train": range(1500, sys.maxsize)}
# Part of every task's identity. Raise it when a page, the search or the reward changes.
_VERSION = 1
SEARCH, BACK, PREVIOUS, NEXT, BUY = "Search", "Back to Search", "< Prev", "Next >", "Buy Now"
TABS = ("Description", "Features", "Reviews")
_ACTION = re.compile(r"(.+)\[(.+)\]")
# Lucene fails on more than 1,024 terms, and a server on a very long URL.
_LONGEST_ACTION = 1000
_DIRECTIVES = ("<r>", "<a>", "<c>", "<q>")


@dataclass(frozen=True)
class Place:
    """All the state of a visit: the start, a page of results, a product, or one of its tabs."""

    query: str | None = None
    page: int = 1
    asin: str | None = None
    tab: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    texts: Sequence[str]
    buttons: Sequence[str]
    asins: Sequence[str] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    """The name of each value that can be chosen."""


class Site(Protocol):
    """A shop, as the shopper of one session sees it."""

    def show(self, place: Place) -> Page: ...

    def buy(self, asin: str, options: Mapping[str, str]) -> float: ...


class Visit:
    _place: Place
    _page: Page
    _step: Step

    def __init__(self, site: Site) -> None:
        self._site = site

    def reset(self) -> Step:
        return self._go(Place(), None)

    def step(self, command: str) -> Step:
        action = _ACTION.match(command) if len(command) <= _LONGEST_ACTION else None
        verb, target = (action[1], action[2].lower()) if action else ("", "")
        if self._step.done:
            return replace(self._step, understood=False)
        if verb == "search":
            # A leading space keeps a server from taking it for a request to list or draw products.
            plain = f" {target}" if target.split(" ")[0] in _DIRECTIVES else target
            return self._go(Place(plain), True)
        if verb != "click" or f"click[{target}]" not in self._step.admissible:
            return replace(self._step, understood=False)
        if target == BUY.lower() and (asin := self._place.asin):
            score = self._site.buy(asin, self._place.options)
            self._step = Step(_receipt(asin, self._place.options, score), [], True, score, True)
            return self._step
        return self._go(self._place_after_click(target), True)

    def close(self) -> None:
        pass

    def _place_after_click(self, link: str) -> Place:
        here = self._place
        if link == BACK.lower():
            return Place()
        if here.asin is None:
            if link in (NEXT.lower(), PREVIOUS.lower()):
                return Place(here.query, here.page + (1 if link == NEXT.lower() else -1))
            return replace(here, asin=next(it for it in self._page.asins if it.lower() == link))
        if link == PREVIOUS.lower():
            return replace(here, tab=None) if here.tab else Place(here.query, here.page)
        if link.capitalize() in TABS or link not in self._page.options:
            return replace(here, tab=link.capitalize())
        return replace(here, options={**here.options, self._page.options[link]: link})

    def _go(self, place: Place, understood: bool | None) -> Step:
        page = self._site.show(place)
        links = dict.fromkeys([*(it.lower() for it in (*page.buttons, *page.asins)), *page.options])
        actions = [f"click[{link}]" for link in links if link != SEARCH.lower()]
        if place.query is None:
            actions.insert(0, "search[...]")
        self._place, self._page = place, page
        self._step = Step(_joined(page.texts), actions, False, 0.0, understood)
        return self._step


def _joined(texts: Sequence[str]) -> str:
    """A page's texts as one observation. As officially, blank lines are dropped."""
    kept = (it for it in texts if it.strip(" \t\n\r\f") or (it and "\n" not in it))
    return " [SEP] ".join(text.strip() for text in kept)


def _receipt(asin: str, options: Mapping[str, str], score: float) -> str:
    """The last page, without the goal's product and options that a server gives away."""
    chosen = json.dumps(options, sort_keys=True, ensure_ascii=False)
    bought = ["Purchased", "asin", asin, "options", chosen]
    scored = ["Your score (min 0.0, max 1.0)", str(score)]
    return _joined(["Thank you for shopping with us!", *bought, *scored])


def chosen_sessions(split: str | None, sessions: str) -> range:
    if sessions == "all":
        return SPLITS[split or "test"]
    ends = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", sessions)
    if not ends or not (chosen := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
        raise InputError(f"env.sessions={sessions} is not valid. Give a range, as in 0-99, or all.")
    if split and not (chosen[0] in SPLITS[split] and chosen[-1] in SPLITS[split]):
        raise InputError(
            f"env.sessions={sessions} is not within env.split={split}. Sessions 0-499 are test, "
            "500-1499 validation and the rest train. Give one of the two settings."
        )
    return chosen


def task_of(session: int, content: object, cluster: str) -> Task:
    return Task(f"session-{session}", digest("webshop", _VERSION, content), "buy", cluster)


def session_of(task: Task) -> int:
    return int(task.id.rpartition("-")[2])
