"""A client of WebShop's official Flask app.

The app keeps only a session's goal: the search, the product and the options are all in the URL. So
arms can share a session, and a request can be sent again. A new session for each episode would slow
the app, which prints them all at every purchase.
"""

import math
import re
import ssl
import time
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import islice
from urllib.parse import quote, urlsplit

import httpx2

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.secrets import public_url
from skillrc.envs.protocol import Task
from skillrc.envs.webshop.game import Page, Place, session_of, task_of

_UNSEEN = ("head", "script", "style")
# The app loads its products during its first request.
_TIMEOUT = httpx2.Timeout(600, connect=10)
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
_PAUSES = (0.5, 2.0)
_LARGEST_PAGE_MB = 32
_PRICE_CAP = re.compile(r", and price lower than [\d.]+ dollars$")
_FIX = "Start the official app (./run_dev.sh in WebShop), or use env.data=DIR in place of env.url."


class ShopError(ConnectionError):
    """The server gave no page. This is never the agent's failure."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ServedShop:
    def __init__(self, url: str) -> None:
        try:
            self._parts = urlsplit(url)
            usable = self._parts.scheme in ("http", "https") and self._parts.port != 0
        except ValueError:
            usable = False
        if not usable or not self._parts.hostname or re.search(r"[^!-~]", url):
            raise InputError("env.url is not valid. Give one like http://127.0.0.1:3000.")
        self.url = public_url(url)
        # Straight to the server, past any proxy. The app closes each connection anyway.
        self._client = httpx2.Client(
            verify=ssl.create_default_context(), timeout=_TIMEOUT, limits=_LIMITS, trust_env=False
        )

    def count(self, limit: int) -> int:
        """The number of sessions up to `limit`, by bisection: the app fails past the last."""
        self._instruction(0)
        if self._has(limit - 1):
            return limit
        count = bisect_left(range(limit), True, key=lambda session: not self._has(session))
        # A passing fault looks the same, and would cut the split short.
        if not count or self._has(count) or self._has(count + 1) or not self._has(count - 1):
            raise InputError(f"WebShop at {self.url} fails now and then. See its log.")
        return count

    def task(self, session: int) -> Task:
        return self.task_for(session, self._instruction(session))

    def task_for(self, session: int, instruction: str) -> Task:
        cluster = digest(_PRICE_CAP.sub("", instruction))
        return task_of(session, (self.url, session, instruction), cluster)

    def site(self, task: Task) -> "_ServedSite":
        return _ServedSite(self, task)

    def notes(self) -> list[str]:
        return [
            f"WebShop is the server at {self.url}. Unless it is seeded, it draws new prices when "
            "it starts. It does not name a goal's product, so goals for one are not clustered."
        ]

    def _has(self, session: int) -> bool:
        try:
            self._request(f"fixed_{session}")
        except ShopError as error:
            if error.status != 500:
                raise InputError(f"{error} {_FIX}") from None
            return False
        return True

    def _instruction(self, session: int) -> str:
        try:
            instruction = _text_after(self.get(f"fixed_{session}"), "Instruction:")
        except ShopError as error:
            raise InputError(f"{error} {_FIX}") from None
        if instruction is None:
            raise InputError(f"{self.url} answers, but not with WebShop's pages. {_FIX}")
        return instruction

    def get(self, *path: object) -> Page:
        for pause in _PAUSES:
            try:
                return self._request(*path)
            except ShopError as error:
                if error.status and error.status < 500 and error.status != 429:
                    raise
            time.sleep(pause)
        return self._request(*path)

    def _request(self, *path: object) -> Page:
        target = "/".join([self._parts.path.rstrip("/"), *(quote(str(it), safe="") for it in path)])
        try:
            with self._client.stream("GET", self._parts._replace(path=target).geturl()) as response:
                pieces = islice(response.iter_bytes(1 << 20), _LARGEST_PAGE_MB)
                html = b"".join(pieces).decode(errors="replace")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
            raise ShopError(f"WebShop at {self.url} does not answer ({cause}).") from None
        if (status := response.status_code) != 200:
            raise ShopError(f"WebShop at {self.url} answered with HTTP {status}.", status)
        if "</html>" not in html:
            raise ShopError(f"{self.url} sent no whole WebShop page.")
        reader = _Reader()
        reader.feed(html)
        reader.close()
        return Page(reader.texts, reader.buttons, reader.asins, reader.options)


@dataclass(frozen=True)
class _ServedSite:
    shop: ServedShop
    task: Task

    def show(self, place: Place) -> Page:
        page = self.shop.get(*self._path(place))
        self._confirm_goal(_text_after(page, "Instruction:"))
        return page

    def buy(self, asin: str, options: Mapping[str, str]) -> float:
        page = self.shop.get("done", self._session, asin, _literal(dict(options)))
        # The label is the official page's, with its spelling.
        self._confirm_goal(_text_after(page, "instuction text"))
        try:
            score = float(_text_after(page, "Your score (min 0.0, max 1.0)") or "nan")
        except ValueError:
            score = math.nan
        if not 0 <= score <= 1:
            raise ShopError(f"WebShop at {self.shop.url} gave no reward for a purchase.")
        return score

    @property
    def _session(self) -> str:
        return f"fixed_{session_of(self.task)}"

    def _path(self, place: Place) -> list[object]:
        if place.query is None:
            return [self._session]
        found = [_literal(place.query.split(" ")), place.page]
        if place.asin is None:
            return ["search_results", self._session, *found]
        route, tab = ("item_sub_page", [place.tab]) if place.tab else ("item_page", [])
        return [route, self._session, place.asin, *found, *tab, _literal(dict(place.options))]

    def _confirm_goal(self, instruction: str | None) -> None:
        if instruction is None:
            raise ShopError(f"{self.shop.url} sent a page that is not WebShop's.")
        shown = self.shop.task_for(session_of(self.task), instruction)
        if shown.content_hash != self.task.content_hash:
            raise InputError(
                f"WebShop at {self.shop.url} has another goal for {self.task.id} than was planned. "
                "It draws new prices when it starts: seed it (docs/webshop.md), and start another "
                "study."
            )


def _literal(value: object) -> str:
    """A Python literal for a URL. The app's routes take no slash, even a quoted one."""
    return ascii(value).encode().replace(b"/", rb"\x2f").decode()


def _text_after(page: Page, label: str) -> str | None:
    texts = [stripped for text in page.texts if (stripped := text.strip())]
    return texts[texts.index(label) + 1] if label in texts[:-1] else None


class _Reader(HTMLParser):
    """Collects a page's texts and links, as the official text environment does."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self.buttons: list[str] = []
        self.asins: list[str] = []
        self.options: dict[str, str] = {}
        self._unseen = 0
        self._next_text_names: list[str] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        classes = given.get("class", "").split()
        if tag in _UNSEEN:
            self._unseen += 1
        elif "btn" in classes:
            self._next_text_names = self.buttons
        elif "product-link" in classes:
            self._next_text_names = self.asins
        elif given.get("type") == "radio":
            self.options[given.get("value", "")] = given.get("name", "").lower()

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN:
            self._unseen -= 1

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        self.texts.append(data)
        if self._next_text_names is not None:
            self._next_text_names.append(data)
            self._next_text_names = None
