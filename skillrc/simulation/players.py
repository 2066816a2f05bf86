"""Scripted players of ALFWorld, WebShop and the depot, which know only their prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from skillrc.base.hashing import uniform
from skillrc.envs.depot import ADVICE, DOCKS, PARCEL
from skillrc.executors.protocol import Request

_THING = re.compile(r"\ba ([a-z]+ \d+)")
_GOAL = re.compile(
    r"Your task is to: (?:"
    r"(?:look at|examine the) (?P<lit>\w+) (?:under|with) the (?P<lamp>\w+)"
    r"|(?:put a )?(?P<how>clean|hot|heat|cool|put two|find two|put some|put a)(?: some)? "
    r"(?P<item>\w+)(?: and put \w+)? (?:in|on) (?P<place>\w+))\."
)
_APPLIANCES = {"clean": "sinkbasin", "heat": "microwave", "cool": "fridge"}
_SEARCH_ORDER = (
    "countertop diningtable desk dresser sidetable coffeetable sofa bed toilet armchair "
    "bathtubbasin sinkbasin tvstand cart ottoman shelf garbagecan fridge coffeemachine microwave "
    "stoveburner toiletpaperhanger handtowelholder towelholder cabinet drawer safe"
)
# Where some kinds of object are sought before the usual order goes on.
_HUNCHES = {
    "pan pot kettle": "stoveburner countertop",
    "cup mug bowl plate glassbottle": (
        "countertop diningtable desk sidetable coffeemachine sinkbasin fridge microwave shelf "
        "dresser coffeetable cabinet"
    ),
    "saltshaker peppershaker": "countertop diningtable shelf drawer cabinet",
    "knife butterknife fork spoon spatula ladle": "countertop diningtable sinkbasin drawer",
    "soapbottle spraybottle dishsponge": "countertop diningtable toilet shelf garbagecan cabinet",
    "watch keychain creditcard": "desk dresser sidetable coffeetable diningtable sofa drawer",
    "toiletpaper": "toiletpaperhanger",
    "handtowel": "handtowelholder",
}

_LISTING = "\nValid actions now: "
_INSTRUCTION = re.compile(r"Instruction: ?\[SEP\] (.*?) \[SEP\]")
_PRICE_LIMIT = re.compile(r", and price lower than ([\d.]+) dollars")
_OPTIONS = re.compile(r" with (?:(?! with )[^:])+: .*")
_BUTTONS = (
    *("back to search", "< prev", "next >", "buy now"),
    *("description", "features", "reviews", "attributes"),
)

_SLIP_RATE = 0.1
_cached_uniform = lru_cache(maxsize=256)(uniform)


# ALFWorld


@dataclass
class _Memory:
    seen_in: dict[str, str] = field(default_factory=dict)
    searched: set[str] = field(default_factory=set)
    delivered: set[str] = field(default_factory=set)
    held: str | None = None
    treated: bool = False
    facing: str | None = None


def next_command(opening: str, turns: Sequence[tuple[str, str]], admissible: Sequence[str]) -> str:
    """The next command towards the goal. `turns` are the commands so far and their answers."""
    goal = _GOAL.search(opening)
    if goal is None:
        return "look"
    room = sorted(_THING.findall(opening[: goal.start()]), key=_number)
    memory = _recall(turns)

    def reach(receptacle: str) -> str:
        for command in (f"open {receptacle}", f"go to {receptacle}"):
            if command in admissible:
                return command
        return f"examine {receptacle}"

    def first(kind: str) -> str:
        return next((name for name in room if _kind(name) == kind), kind)

    def offered(pattern: str) -> str | None:
        return next((command for command in admissible if re.fullmatch(pattern, command)), None)

    def seek(kind: str, verb: str) -> str:
        for thing, receptacle in memory.seen_in.items():
            if _kind(thing) == kind and thing not in memory.delivered:
                return offered(f"{verb} {thing}( from {receptacle})?") or reach(receptacle)
        left = [name for name in _search_order(kind, room) if name not in memory.searched]
        if memory.facing in left:
            return reach(memory.facing)
        return reach(left[0]) if left else "look"

    if memory.held is None:
        return seek(goal["lit"] or goal["item"], "take")
    if goal["lamp"]:
        return seek(goal["lamp"], "use")
    treatment = goal["how"].replace("hot", "heat")
    if treatment in _APPLIANCES and not memory.treated:
        return offered(f"{treatment} .*") or reach(first(_APPLIANCES[treatment]))
    place = first(goal["place"])
    return offered(f"(put|move) .* {place}") or reach(place)


def _recall(turns: Sequence[tuple[str, str]]) -> _Memory:
    memory = _Memory()
    for command, answer in turns:
        verb, *words = command.split() or [""]
        if answer == "Nothing happens.":
            continue
        if verb in ("go", "open", "examine"):
            memory.facing = " ".join(words[-2:])
            if "you see" in answer:
                memory.searched.add(memory.facing)
                memory.seen_in.update(dict.fromkeys(_THING.findall(answer), memory.facing))
        elif verb == "take":
            memory.held, memory.treated = " ".join(words[:2]), False
        elif verb in ("put", "move"):
            memory.held = None
            memory.delivered.add(" ".join(words[:2]))
        elif verb in _APPLIANCES:
            memory.treated = True
    return memory


def _search_order(kind: str, room: list[str]) -> list[str]:
    hunch = next((places for kinds, places in _HUNCHES.items() if kind in kinds.split()), "")
    order = f"{hunch} {_SEARCH_ORDER}".split()
    return sorted(room, key=lambda name: [*order, _kind(name)].index(_kind(name)))


def _kind(name: str) -> str:
    return name.partition(" ")[0]


def _number(name: str) -> int:
    return int(name.partition(" ")[2])


# WebShop


@dataclass(frozen=True)
class _Visit:
    """A shopping episode so far."""

    goal: str
    actions: list[str]
    page: str
    clickable: list[str]

    def reply(self, buys: bool) -> str:
        """The next thought and action. Unless it `buys`, it starts over at the last click."""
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


def read_visit(user: str) -> _Visit | None:
    """The state of the shop that a prompt shows, or None if the prompt is not WebShop's."""
    history, _, listing = user.rpartition(_LISTING)
    if not (goal := _INSTRUCTION.search(history)):
        return None
    return _Visit(
        goal=goal[1],
        actions=re.findall(r"^Action: (.*)", history, re.MULTILINE),
        page=history.rpartition("\nObservation: ")[2],
        clickable=re.findall(r"(?:^|; )click\[(.*?)\](?=; |$)", listing.partition("\n")[0]),
    )


# The depot


def sort_parcel(request: Request, seed: int) -> str | None:
    """The dock that the last fitting advice names, or a guess. None if no parcel is asked about."""
    if not (asked := PARCEL.match(request.user)):
        return None
    number, goods = asked.groups()
    advice = _advice(request.system)
    fitting = [advice[subject] for subject in (number, goods, "") if subject in advice]
    luck = uniform(seed, number, _cached_uniform(request.system), request.repeat)
    if luck < _SLIP_RATE:
        return DOCKS[int(luck / _SLIP_RATE * len(DOCKS))]
    guess = DOCKS[int(uniform(seed, "guess", number) * len(DOCKS))]
    return max(fitting)[1] if fitting else guess


@lru_cache(maxsize=256)
def _advice(system: str) -> dict[str, tuple[int, str]]:
    """The position and dock of the last advice on each parcel, kind of goods, or "" for all."""
    return {it[1] or it[2] or "": (it.start(), it[3]) for it in ADVICE.finditer(system)}
