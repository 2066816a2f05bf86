"""Our engine. It matches the official one byte for byte, oddities included."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from skillrc._base.errors import InputError
from skillrc.envs._protocol import Step
from skillrc.envs.alfworld._dialects import UnrecognisedError, recognise
from skillrc.envs.alfworld._game_file import GameFile
from skillrc.envs.alfworld._problem import read_problem

_BANNER = "-= Welcome to TextWorld, ALFRED! =-"
_KNIVES = ("knifetype", "butterknifetype")
# A treatment: what the object must allow, the state it gains, and the state it loses.
_TREATMENTS = {
    "clean": ("cleanable", "isclean", None),
    "heat": ("heatable", "ishot", "iscool"),
    "cool": ("coolable", "iscool", "ishot"),
}

Actions = dict[str, Callable[[], str]]


class NativeGame:
    def __init__(self, file: GameFile) -> None:
        try:
            self._dialect = recognise(file)
            self._problem = problem = read_problem(file.problem)
        except UnrecognisedError as part:
            raise InputError(
                f"The native engine does not know the {part} of {file.path}. "
                "Play it with env.engine=official, which needs the alfworld extra."
            ) from None
        self._name = problem.names
        self._flags = problem.flags
        self._receptacles_at: defaultdict[str, list[str]] = defaultdict(list)
        for receptacle, location in sorted(problem.location.items()):
            self._receptacles_at[location].append(receptacle)
        self._treatment_at = {
            **dict.fromkeys(self._dialect.washes_at, "clean"),
            "microwavetype": "heat",
            "fridgetype": "cool",
        }
        self._journeys: Actions = {
            f"go to {self._name[receptacle]}": partial(self._go, receptacle)
            for receptacle in problem.location
        }
        self._actions: Actions | None = None

    def reset(self) -> Step:
        problem = self._problem
        self._here = problem.start
        self._held: str | None = None
        self._closed = set(self._flags["openable"])
        # An object can start in several receptacles, and away from where they stand.
        self._contents = _group(problem.inside)
        self._lying_at = _group(problem.lies_at)
        self._taken_from: defaultdict[str, set[str]] = defaultdict(set)
        self._states: defaultdict[str, set[str]] = defaultdict(set)
        self._states["iscool"].update(self._flags["iscool"])
        view = self._look(distant=sorted(problem.location))
        return self._result(f"{_BANNER}\n\n{view}\n\n{self._dialect.goal_text}")

    def step(self, command: str) -> Step:
        if self._actions is None:
            raise RuntimeError("Call reset() before step().")
        action = self._actions.get(command.strip())
        return self._result(action() if action else "Nothing happens.")

    def close(self) -> None:
        # The actions refer back to the game; without them it is freed at once.
        self._actions, self._journeys = None, {}

    def _result(self, observation: str) -> Step:
        self._actions = self._admissible()
        won = self._won()
        return Step(observation, sorted(self._actions), done=won, score=float(won))

    def _admissible(self) -> Actions:
        actions = {**self._journeys, "look": self._look, "inventory": self._inventory}
        if self._dialect.help_text is not None:
            actions["help"] = partial(str, self._dialect.help_text)
        for receptacle in self._receptacles_at[self._here]:
            del actions[f"go to {self._name[receptacle]}"]
            self._add_receptacle_actions(actions, receptacle)
        if self._held:
            held = self._name[self._held]
            actions[f"examine {held}"] = partial(self._describe_object, self._held)
            if self._problem.kind[self._held] in _KNIVES:
                for item in self._lying_at[self._here] & self._flags["sliceable"]:
                    command = f"slice {self._name[item]} with {held}"
                    actions[command] = partial(self._slice, item, self._held)
        return actions

    def _add_receptacle_actions(self, actions: Actions, receptacle: str) -> None:
        name, kind = self._name[receptacle], self._problem.kind[receptacle]
        closed = receptacle in self._closed
        actions[f"examine {name}"] = partial(self._describe_receptacle, receptacle)
        if closed:
            actions[f"open {name}"] = partial(self._open, receptacle)
        elif receptacle in self._flags["openable"]:
            actions[f"close {name}"] = partial(self._shut, receptacle)
        for item in self._contents[receptacle] & self._flags["toggleable"]:
            actions[f"use {self._name[item]}"] = partial(self._use, item)
        if self._held is None:
            for item in () if closed else self._contents[receptacle] & self._flags["pickupable"]:
                command = f"take {self._name[item]} from {name}"
                actions[command] = partial(self._take, item, receptacle)
            return
        item, held = self._held, self._name[self._held]
        if not closed and (kind, self._problem.kind[item]) in self._problem.can_contain:
            command = f"{self._dialect.verb} {held} {self._preposition} {name}"
            actions[command] = partial(self._place, item, receptacle)
        verb = self._treatment_at.get(kind)
        if verb and item in self._flags[_TREATMENTS[verb][0]]:
            actions[f"{verb} {held} with {name}"] = partial(self._treat, verb, item, receptacle)

    def _won(self) -> bool:
        goal, kind = self._problem.goal, self._problem.kind
        if goal.lamp_type:
            return (
                self._held is not None
                and kind[self._held] == goal.object_type
                and any(
                    kind[lamp] == goal.lamp_type
                    for receptacle in self._receptacles_at[self._here]
                    for lamp in self._contents[receptacle] & self._states["istoggled"]
                )
            )
        for receptacle, items in self._contents.items():
            if kind[receptacle] == goal.receptacle_type:
                if goal.state and goal.ability:
                    items = items & self._states[goal.state] & self._flags[goal.ability]
                if sum(kind[item] == goal.object_type for item in items) >= goal.count:
                    return True
        return False

    @property
    def _preposition(self) -> str:
        return "in/on" if self._dialect.verb == "put" else "to"

    def _go(self, receptacle: str) -> str:
        self._here = self._problem.location[receptacle]
        place = self._here if self._dialect.verb == "put" else receptacle
        return f"You arrive at {self._name[place]}. {self._describe_receptacle(receptacle)}"

    def _open(self, receptacle: str) -> str:
        self._closed.remove(receptacle)
        return f"You open the {self._name[receptacle]}. {self._describe_receptacle(receptacle)}"

    def _shut(self, receptacle: str) -> str:
        self._closed.add(receptacle)
        return f"You close the {self._name[receptacle]}."

    def _take(self, item: str, receptacle: str) -> str:
        self._held = item
        self._contents[receptacle].remove(item)
        self._lying_at[self._here].discard(item)
        self._taken_from[item].add(receptacle)
        return f"You pick up the {self._name[item]} from the {self._name[receptacle]}."

    def _place(self, item: str, receptacle: str) -> str:
        self._held = None
        self._contents[receptacle].add(item)
        self._lying_at[self._here].add(item)
        self._taken_from[item].discard(receptacle)
        return (
            f"You {self._dialect.verb} the {self._name[item]} "
            f"{self._preposition} the {self._name[receptacle]}."
        )

    def _treat(self, verb: str, item: str, receptacle: str) -> str:
        _, gained, lost = _TREATMENTS[verb]
        self._states[gained].add(item)
        if lost:
            self._states[lost].discard(item)
        return f"You {verb} the {self._name[item]} using the {self._name[receptacle]}."

    def _use(self, item: str) -> str:
        self._states["istoggled"].add(item)
        return f"You turn on the {self._name[item]}."

    def _slice(self, item: str, knife: str) -> str:
        self._states["issliced"].add(item)
        return f"You sliced the {self._name[item]} with the {self._name[knife]}."

    def _inventory(self) -> str:
        if self._held is None:
            return "You are not carrying anything."
        return f"You are carrying: {self._list([self._held])}."

    def _look(self, distant: Iterable[str] = ()) -> str:
        """Only the opening view lists the room; a later look from its middle sees nothing."""
        facing = self._receptacles_at[self._here]
        if not facing:
            return (
                "You are in the middle of a room. "
                f"Looking quickly around you, you see {self._list(distant)}."
            )
        # An object counts as lying about once for each receptacle here that it was taken from.
        lying = [
            item
            for item in sorted(self._lying_at[self._here])
            for receptacle in facing
            if receptacle in self._taken_from[item]
        ]
        return (
            f"You are facing the {self._list(facing, article='')}. "
            f"Next to it, you see {self._list(lying)}."
        )

    def _describe_receptacle(self, receptacle: str) -> str:
        name = self._name[receptacle]
        if receptacle in self._closed:
            return f"The {name} is closed."
        contents = self._list(sorted(self._contents[receptacle]))
        if receptacle in self._flags["openable"]:
            return f"The {name} is open. In it, you see {contents}."
        return f"On the {name}, you see {contents}."

    def _describe_object(self, item: str) -> str:
        name = self._name[item]
        if item in self._flags["isreceptacleobject"]:
            inner = [inner for inner, outer in self._problem.nested if outer == item]
            return f"This is a normal {name}. In it, you see {self._list(inner)}."
        hot, cool, clean, sliced, lit = (
            item in self._states[state]
            for state in ("ishot", "iscool", "isclean", "issliced", "istoggled")
        )
        if hot or cool or clean:
            cool_word = "cool" if clean or sliced else "cold"
            words = [word for word, holds in (("hot", hot), (cool_word, cool)) if holds]
            condition = " and ".join(words + ["clean"] * clean)
            return f"This is a {condition}{' sliced' * sliced} {name}."
        if lit:
            return f"This {name} is on."
        return f"This is a sliced {name}." if sliced else f"There's nothing special about {name}."

    def _list(self, ids: Iterable[str], article: str = "a ") -> str:
        names = [article + self._name[id_] for id_ in ids]
        if len(names) < 2:
            return names[0] if names else "nothing"
        return f"{', '.join(names[:-1])}, and {names[-1]}"


def _group(pairs: Iterable[tuple[str, ...]]) -> defaultdict[str, set[str]]:
    groups = defaultdict(set)
    for item, holder in pairs:
        groups[holder].add(item)
    return groups
