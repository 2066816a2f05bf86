"""Plays ALFWorld in this process, and matches the official engine byte for byte."""

from collections import defaultdict
from collections.abc import Iterator

from skillrc.envs.alfworld.games import GameFile
from skillrc.envs.alfworld.grammar import Command, World, read_grammar
from skillrc.envs.alfworld.pddl import RULES, Facts, UnrecognisedError, read_domain, read_problem
from skillrc.envs.protocol import Step

_Cast = dict[str, str]
"""The id that fills each role of a rule."""
_Moves = dict[str, tuple[Command, _Cast]]

_ABILITIES = {"clean": "cleanable", "heat": "heatable", "cool": "coolable"}


class NativeGame:
    """Raises `UnrecognisedError` for a game that it could not play as the official engine does."""

    def __init__(self, file: GameFile) -> None:
        domain = read_domain(file.domain)
        self._grammar = read_grammar(file.grammar, domain)
        self._problem = problem = read_problem(file.problem)
        if problem.domain != domain.name:
            raise UnrecognisedError("problem")
        self._facts: Facts = {}
        self._places_at: defaultdict[str, list[str]] = defaultdict(list)
        self._journeys: defaultdict[str, _Moves] = defaultdict(dict)
        for place, there in problem.location.items():
            self._places_at[there].append(place)
            self._journeys[there].update(self._moves("go", place=place, there=there))
        self._offered: _Moves | None = None

    def reset(self) -> Step:
        self._facts = defaultdict(set, {name: set(it) for name, it in self._problem.facts.items()})
        return self._result(self._grammar.intro(self._world, {}))

    def step(self, command: str) -> Step:
        if self._offered is None:
            raise RuntimeError("Call reset() before step().")
        if (move := self._offered.get(command.strip())) is None:
            return self._result("Nothing happens.")
        chosen, cast = move
        ((me, here),) = self._facts["atlocation"]
        cast = {"me": me, "here": here, **cast}
        for predicate, *roles in RULES[chosen.action.rule].does:
            row = tuple(cast[role] for role in roles)
            opposite = predicate[4:] if predicate.startswith("not_") else f"not_{predicate}"
            self._facts[opposite].discard(row)
            self._facts[predicate].add(row)
        scope = {variable: cast[role] for role, variable in chosen.variables.items()}
        return self._result(chosen.answer(self._world, scope))

    def close(self) -> None:
        self._offered = None

    @property
    def _world(self) -> World:
        return World(self._facts, self._problem.names)

    def _result(self, observation: str) -> Step:
        ((_, here),) = self._facts["atlocation"]
        held = next((item for _, item in self._facts["holds"]), None)
        self._offered = dict(self._moves_here(here, held))
        for there, journeys in self._journeys.items():
            if there != here:
                self._offered.update(journeys)
        won = self._won(here, held)
        return Step(observation, sorted(self._offered), done=won, score=float(won))

    def _moves_here(
        self, here: str, held: str | None
    ) -> Iterator[tuple[str, tuple[Command, _Cast]]]:
        """The commands that are valid here. The rules are spelt out, as a search would be slow."""
        facts, kind = self._facts, self._problem.kind
        yield from self._moves("tell")
        yield from self._moves("look")
        for place in self._places_at[here]:
            yield from self._moves("examine place", place=place)
            closed = (place,) in facts["openable"] and (place,) not in facts["opened"]
            if (place,) in facts["openable"]:
                yield from self._moves("open" if closed else "close", place=place)
            for item in self._contents(place):
                if (item,) in facts["toggleable"]:
                    yield from self._moves("use", place=place, item=item)
                if not held and not closed and (item,) in facts["pickupable"]:
                    yield from self._moves("take", place=place, item=item)
            if not held:
                continue
            if not closed and (kind[place], kind[held]) in facts["cancontain"]:
                kinds = {"place_kind": kind[place], "item_kind": kind[held]}
                yield from self._moves("put", place=place, item=held, **kinds)
            for treatment, ability in _ABILITIES.items():
                if (held,) in facts[ability]:
                    yield from self._moves(treatment, kind[place], place=place, item=held)
        if held:
            yield from self._moves("examine item", item=held)
            for (item,) in facts["sliceable"]:
                if (item, here) in facts["objectatlocation"]:
                    yield from self._moves("slice", kind[held], item=item, knife=held)

    def _moves(
        self, rule: str, kind: str | None = None, /, **cast: str
    ) -> Iterator[tuple[str, tuple[Command, _Cast]]]:
        """A rule's commands. `kind` is that of the appliance or knife, which they must accept."""
        for command in self._grammar.commands[rule]:
            if kind is None or kind in command.action.kinds:
                names = {role: self._problem.names[id_] for role, id_ in cast.items()}
                yield command.template.format_map(names), (command, cast)

    def _contents(self, place: str) -> list[str]:
        return [item for item, holder in self._facts["inreceptacle"] if holder == place]

    def _won(self, here: str, held: str | None) -> bool:
        goal, facts, kind = self._problem.goal, self._facts, self._problem.kind
        if goal.lamp_type:
            return (
                held is not None
                and kind[held] == goal.object_type
                and any(
                    kind[lamp] == goal.lamp_type and (lamp, place) in facts["inreceptacle"]
                    for (lamp,) in facts["istoggled"]
                    for place in self._places_at[here]
                )
            )
        filled = [
            place
            for item, place in facts["inreceptacle"]
            if kind[item] == goal.object_type
            and kind[place] == goal.receptacle_type
            and all((item,) in facts[it] for it in goal.needs)
        ]
        return any(filled.count(place) >= goal.count for place in filled)
