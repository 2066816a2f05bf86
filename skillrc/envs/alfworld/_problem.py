"""Reads a game's PDDL problem: the room as it starts, and the goal."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from skillrc.envs.alfworld._dialects import UnrecognisedError

_SECTIONS = re.compile(
    r"\s*\(define\s*\(problem [^()]*\)\s*\(:domain alfred\)\s*\(:objects([^()]*)\)\s*\(:init"
)
_FLAGS = (
    "pickupable",
    "isreceptacleobject",
    "cleanable",
    "heatable",
    "coolable",
    "toggleable",
    "sliceable",
    "iscool",
)
_ARGUMENT_TYPES = {
    "atlocation": ("agent", "location"),
    "receptacleatlocation": ("receptacle", "location"),
    "objectatlocation": ("object", "location"),
    "inreceptacle": ("object", "receptacle"),
    "inreceptacleobject": ("object", "object"),
    "receptacletype": ("receptacle", "rtype"),
    "objecttype": ("object", "otype"),
    "cancontain": ("rtype", "otype"),
    "openable": ("receptacle",),
    **dict.fromkeys(_FLAGS, ("object",)),
}


@dataclass(frozen=True)
class Goal:
    """`count` objects of a type in one receptacle of a type, or one held by a lit lamp."""

    object_type: str
    receptacle_type: str | None = None
    lamp_type: str | None = None
    state: str | None = None
    ability: str | None = None
    count: int = 1


@dataclass(frozen=True)
class Problem:
    names: dict[str, str]
    """From PDDL ids to what the player reads, such as `mug 2`."""
    start: str
    flags: dict[str, frozenset[str]]
    kind: dict[str, str]
    location: dict[str, str]
    """Of each receptacle."""
    inside: list[tuple[str, ...]]
    lies_at: list[tuple[str, ...]]
    nested: list[tuple[str, ...]]
    can_contain: frozenset[tuple[str, ...]]
    goal: Goal


# All arms of a task are played together.
@lru_cache(maxsize=32)
def read_problem(text: str) -> Problem:
    text = text.lower()
    head = _SECTIONS.match(text)
    init, found, goal = text[head.end() if head else 0 :].partition("(:goal")
    if head is None or not found or ";" in text:
        raise UnrecognisedError("problem")
    facts = _read_facts(init, _read_types(head[1]))
    kind = _one_each(facts["objecttype"] + facts["receptacletype"])
    location = _one_each(facts["receptacleatlocation"])
    ids = {name for rows in facts.values() for row in rows for name in row}
    things = {name for row in facts["inreceptacle"] + facts["objectatlocation"] for name in row[:1]}
    things.update(location, *facts["inreceptacleobject"], *facts["sliceable"])
    names = _number(ids)
    if (
        len(facts["atlocation"]) != 1
        or not things <= kind.keys() & names.keys()
        or not {*location.values()} <= names.keys()
        or any(receptacle not in location for _, receptacle in facts["inreceptacle"])
    ):
        raise UnrecognisedError("problem")
    return Problem(
        names=names,
        start=facts["atlocation"][0][1],
        flags={flag: frozenset(row[0] for row in facts[flag]) for flag in (*_FLAGS, "openable")},
        kind=kind,
        location=location,
        inside=facts["inreceptacle"],
        lies_at=facts["objectatlocation"],
        nested=sorted(facts["inreceptacleobject"]),
        can_contain=frozenset(facts["cancontain"]),
        goal=_read_goal(goal),
    )


def _read_types(declarations: str) -> dict[str, str]:
    words = declarations.split()
    if len(words) % 3 or set(words[1::3]) != {"-"}:
        raise UnrecognisedError("problem")
    return dict(zip(words[::3], words[2::3], strict=True))


def _read_facts(init: str, types: dict[str, str]) -> defaultdict[str, list[tuple[str, ...]]]:
    facts = defaultdict(list)
    *atoms, closing, rest = init.split(")") if init.count(")") > 1 else ("?", "?")
    if closing.strip() or rest.strip():
        raise UnrecognisedError("problem")
    for atom in set(atoms):
        opening, *arguments = atom.split() or ["?"]
        if opening[0] != "(" or _ARGUMENT_TYPES.get(opening[1:]) != (*map(types.get, arguments),):
            raise UnrecognisedError(f"fact {atom.strip()})")
        facts[opening[1:]].append(tuple(arguments))
    return defaultdict(list, {name: list(set(rows)) for name, rows in facts.items()})


def _one_each(pairs: list[tuple[str, ...]]) -> dict[str, str]:
    mapping = {pair[0]: pair[1] for pair in pairs}
    if len(mapping) != len(pairs):
        raise UnrecognisedError("problem")
    return mapping


def _number(ids: set[str]) -> dict[str, str]:
    """Things of one name are numbered downwards through their sorted ids."""
    names = {}
    seen: Counter[str] = Counter()
    for id_ in sorted(ids, reverse=True):
        stem, separator, _ = id_.partition("_bar_")
        if separator and stem.isalpha():
            stem += "basin" if "basin" in id_ else ""
            seen[stem] += 1
            names[id_] = f"{stem} {seen[stem]}"
    return names


def _shape(pattern: str) -> re.Pattern[str]:
    """A word in capitals captures that field of `Goal`."""
    escaped = re.escape(pattern).replace(r"\ ", " ")
    seen = set()

    def capture(match: re.Match[str]) -> str:
        name = match[0].lower()
        group = f"(?P={name})" if name in seen else rf"(?P<{name}>\w+)"
        seen.add(name)
        return group

    return re.compile(re.sub(r"[A-Z_]{4,}", capture, escaped))


_ANY_RECEPTACLE = "(and(exists(?r - receptacle)"
_PLACED = "(objecttype ?o OBJECT_TYPE)(receptacletype ?r RECEPTACLE_TYPE)"
_GOALS = (
    (1, _shape(f"{_ANY_RECEPTACLE}(exists(?o - object)(and(inreceptacle ?o ?r){_PLACED}))))))")),
    (
        1,
        _shape(
            f"{_ANY_RECEPTACLE}(exists(?o - object)"
            f"(and(ABILITY ?o){_PLACED}(STATE ?o)(inreceptacle ?o ?r)))))))"
        ),
    ),
    (
        2,
        _shape(
            f"{_ANY_RECEPTACLE}(exists(?o1 - object)(and{_PLACED.replace('?o', '?o1')}"
            "(inreceptacle ?o1 ?r)(exists(?o2 - object)(and(not(= ?o1 ?o2))"
            f"{_PLACED.replace('?o', '?o2')}(inreceptacle ?o2 ?r)))))))))"
        ),
    ),
    (
        1,
        _shape(
            "(and(exists(?ot - object ?r - receptacle ?a - agent ?l - location)"
            "(and(objecttype ?ot LAMP_TYPE)(toggleable ?ot)(istoggled ?ot)"
            "(receptacleatlocation ?r ?l)(atlocation ?a ?l)(inreceptacle ?ot ?r)))"
            "(exists(?o - object ?a - agent)(and(objecttype ?o OBJECT_TYPE)(holds ?a ?o))))))"
        ),
    ),
)
_TREATMENTS = {
    (None, None),
    ("cleanable", "isclean"),
    ("heatable", "ishot"),
    ("coolable", "iscool"),
}


def _read_goal(text: str) -> Goal:
    compact = re.sub(r" ?([()]) ?", r"\1", " ".join(text.split()))
    for count, shape in _GOALS:
        if match := shape.fullmatch(compact):
            goal = Goal(count=count, **match.groupdict())
            if (goal.ability, goal.state) in _TREATMENTS:
                return goal
    raise UnrecognisedError("goal")
