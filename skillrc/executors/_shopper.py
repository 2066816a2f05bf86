"""A scripted WebShop player that knows only what the shop has shown."""

import re
from dataclasses import dataclass

_LISTING = "\nValid actions now: "
_GOAL = re.compile(r"Instruction: ?\[SEP\] (.*?) \[SEP\]")
_PRICE_LIMIT = re.compile(r", and price lower than ([\d.]+) dollars")
_OPTIONS = re.compile(r" with (?:(?! with )[^:])+: .*")
_BUTTONS = (
    *("back to search", "< prev", "next >", "buy now"),
    *("description", "features", "reviews", "attributes"),
)


@dataclass(frozen=True)
class Visit:
    goal: str
    actions: list[str]
    page: str
    clickable: list[str]

    def reply(self, buys: bool) -> str:
        """One that does not buy does all the rest, and then starts over."""
        thought, action = self._move(buys)
        return f"Thought: {thought}\nAction: {action}"

    def _move(self, buys: bool) -> tuple[str, str]:
        if not self.clickable:
            words = _OPTIONS.sub("", _PRICE_LIMIT.sub("", self.goal)).replace("[", "(")
            return "I search for the product.", f"search[{words}]"
        choices = [it for it in self.clickable if it not in _BUTTONS]
        if "buy now" not in self.clickable:
            if choices:
                return "I open the first that is cheap enough.", f"click[{self._cheap(choices)}]"
        elif left := [it for it in self._named(choices) if f"click[{it}]" not in self.actions]:
            return "The instruction names this option.", f"click[{left[0]}]"
        elif buys:
            return "This will do.", "click[buy now]"
        return "There may be something better.", "click[back to search]"

    def _cheap(self, products: list[str]) -> str:
        limit = _PRICE_LIMIT.search(self.goal)
        for product in products if limit else ():
            row = rf"{re.escape(product)} \[SEP\] .*? \[SEP\] \$(\d+(?:\.\d+)?)"
            price = re.search(row, self.page, re.IGNORECASE)
            if limit and price and float(price[1]) <= float(limit[1]):
                return product
        return products[0]

    def _named(self, options: list[str]) -> list[str]:
        goal = _PRICE_LIMIT.sub("", self.goal).lower()
        goal = spelt_out[0] if (spelt_out := _OPTIONS.search(goal)) else goal
        named = [it for it in options if re.search(rf"(?<!\S){re.escape(it)}(?![\w-])", goal)]
        # "large" is not meant where "large tall" is.
        return [it for it in named if not any(it in other and it != other for other in named)]


def read_visit(user: str) -> Visit | None:
    """None unless this is a shop."""
    history, _, listing = user.rpartition(_LISTING)
    if not (goal := _GOAL.search(history)):
        return None
    return Visit(
        goal=goal[1],
        actions=re.findall(r"^Action: (.*)", history, re.MULTILINE),
        page=history.rpartition("\nObservation: ")[2],
        clickable=re.findall(r"(?:^|; )click\[(.*?)\](?=; |$)", listing.partition("\n")[0]),
    )
