"""Reads a game's PDDL domain and problem as the facts and rules of the native engine."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations, product
from typing import Any

Literal = tuple[str, ...]
"""A predicate and its arguments. `not_` before the predicate negates it."""
_Condition = frozenset[frozenset[Literal]]
"""Holds if all the literals of any one set do."""
Facts = dict[str, set[tuple[str, ...]]]
"""For each predicate, the arguments of which it holds."""
# The types of each predicate's arguments. A problem may state only these.
_STARTING_FACTS = {
    "atlocation": ("agent", "location"),
    "receptacleatlocation": ("receptacle", "location"),
    "objectatlocation": ("object", "location"),
    "inreceptacle": ("object", "receptacle"),
    "inreceptacleobject": ("object", "object"),
    "receptacletype": ("receptacle", "rtype"),
    "objecttype": ("object", "otype"),
    "cancontain": ("rtype", "otype"),
    "openable": ("receptacle",),
    **dict.fromkeys(("pickupable", "isreceptacleobject", "toggleable", "sliceable"), ("object",)),
    **dict.fromkeys(("cleanable", "heatable", "coolable", "iscool"), ("object",)),
}
FACTS = {
    **_STARTING_FACTS,
    "holds": ("agent", "object"),
    "holdsany": ("agent",),
    "opened": ("receptacle",),
    **dict.fromkeys(("isclean", "ishot", "issliced", "istoggled"), ("object",)),
}
ROLE_TYPES = {
    "me": "agent",
    "here": "location",
    "there": "location",
    "place": "receptacle",
    "place_kind": "rtype",
    "item": "object",
    "item_kind": "otype",
    "knife": "object",
}
_KIND = "KIND"
"""Stands for the kinds of appliance or knife that will do, which each domain lists for itself."""
_FACING = "atlocation me here, receptacleatlocation place here"
_REACHING = f"{_FACING}, not_openable place | opened place"
_TREATING = f"{_FACING}, receptacletype place {_KIND}, holds me item"
_SECTIONS = re.compile(
    r" ?\(define ?\(problem [^()]*\) ?\(:domain ([^ ()]+) ?\) ?\(:objects([^()]*)\) ?\(:init"
)
_PLACED = "objecttype item, receptacletype place, inreceptacle item place"


class UnrecognisedError(Exception):
    """Names the part of a game that the native engine does not know."""


@dataclass(frozen=True)
class _Rule:
    roles: tuple[str, ...]
    named: tuple[str, ...]
    """The roles that a command has to name. The state settles the others."""
    needs: _Condition
    does: frozenset[Literal]


def _rule(roles: str, named: str, needs: str = "", does: str = "") -> _Rule:
    """A rule from its short form: a comma is "and", and a bar is "or", which binds tighter."""
    choices = [[tuple(it.split()) for it in part.split("|")] for part in needs.split(",") if part]
    return _Rule(
        tuple(roles.split()),
        tuple(named.split()),
        frozenset(map(frozenset, product(*choices))),
        frozenset(tuple(part.split()) for part in does.split(",") if part),
    )


RULES = {
    # Both `inventory` and `help`: only the grammar tells them apart.
    "tell": _rule("me", ""),
    "look": _rule("me here", "", "atlocation me here"),
    "examine place": _rule("me here place", "place", _FACING),
    "examine item": _rule("me item", "item", "holds me item"),
    "go": _rule(
        "me here there place",
        "place",
        "atlocation me here, receptacleatlocation place there",
        "not_atlocation me here, atlocation me there",
    ),
    "open": _rule(
        "me here place", "place", f"{_FACING}, openable place, not_opened place", "opened place"
    ),
    "close": _rule(
        "me here place", "place", f"{_FACING}, openable place, opened place", "not_opened place"
    ),
    "take": _rule(
        "me here place item",
        "place item",
        f"{_REACHING}, inreceptacle item place, pickupable item, not_holdsany me",
        "holds me item, holdsany me, not_inreceptacle item place, not_objectatlocation item here",
    ),
    "put": _rule(
        "me here place item place_kind item_kind",
        "place item",
        f"{_REACHING}, holds me item, receptacletype place place_kind, objecttype item item_kind, "
        "cancontain place_kind item_kind",
        "not_holds me item, not_holdsany me, inreceptacle item place, objectatlocation item here",
    ),
    "clean": _rule(
        "me here place item", "place item", f"{_TREATING}, cleanable item", "isclean item"
    ),
    "heat": _rule(
        "me here place item",
        "place item",
        f"{_TREATING}, heatable item",
        "ishot item, not_iscool item",
    ),
    "cool": _rule(
        "me here place item",
        "place item",
        f"{_TREATING}, coolable item",
        "iscool item, not_ishot item",
    ),
    "use": _rule(
        "me here place item",
        "item",
        f"{_FACING}, inreceptacle item place, toggleable item",
        "istoggled item",
    ),
    "slice": _rule(
        "me here item knife",
        "item knife",
        "atlocation me here, objectatlocation item here, sliceable item, holds me knife, "
        f"objecttype knife {_KIND}",
        "issliced item",
    ),
}


def _normalised(text: str) -> str:
    """The text in lower case, and without comments."""
    return re.sub(r";.*", "", text).lower()


def parse(text: str) -> list[Any]:
    """PDDL text as nested lists of words. Empty if the brackets do not match."""
    stack: list[list[Any]] = [[]]
    for token in re.findall(r"[()]|\??[^\s()?]+|\?", _normalised(text)):
        if token == "(":
            stack.append([])
            stack[-2].append(stack[-1])
        elif token != ")":
            stack[-1].append(token)
        elif len(stack) > 1:
            stack.pop()
        else:
            return []
    return stack[0] if len(stack) == 1 else []


def _read_variables(words: list[Any]) -> dict[str, str]:
    """The type of each variable of a list such as `?a ?b - agent ?r - receptacle`."""
    found: dict[str, str] = {}
    waiting: list[str] = []
    while words:
        match words:
            case ["-", str(kind), *words]:
                found.update(dict.fromkeys(waiting, kind))
                waiting = []
            case [str(name), *words] if name[0] == "?" and name not in (*found, *waiting):
                waiting.append(name)
            case _:
                raise UnrecognisedError
    return found | dict.fromkeys(waiting, "object")


def _read_literal(formula: Any) -> Literal:
    match formula:
        case ["not", atom] if not (literal := _read_literal(atom))[0].startswith("not_"):
            return (f"not_{literal[0]}", *literal[1:])
        case [str(name), *_] if all(isinstance(it, str) for it in formula) and name[:4] != "not_":
            return tuple(formula)
    raise UnrecognisedError


# The domain: each of its actions is matched to the rule that does the same.


@dataclass(frozen=True)
class Action:
    name: str
    rule: str
    parameters: tuple[tuple[str, str], ...]
    """Each parameter's role, and the name by which the grammar knows it."""
    kinds: frozenset[str]
    """The kinds of appliance or knife that will do, where the rule asks for one."""


@dataclass(frozen=True)
class Domain:
    name: str
    actions: tuple[Action, ...]


@lru_cache(maxsize=16)
def read_domain(text: str) -> Domain:
    match parse(text):
        case [["define", ["domain", str(name)], *sections]]:
            pass
        case _:
            raise UnrecognisedError("domain")
    types: list[Any] = []
    actions: dict[str, Action] = {}
    for section in sections:
        match section:
            case [":requirements" | ":predicates" | ":functions", *_]:
                pass
            case [":types", *types] if "-" not in types:
                pass
            case [":action", str(action), *fields] if action not in actions:
                try:
                    actions[action] = _read_action(action, fields, types)
                except UnrecognisedError:
                    raise UnrecognisedError(f"action {action}") from None
            case _:
                raise UnrecognisedError("domain")
    if missing := RULES.keys() - {action.rule for action in actions.values()}:
        raise UnrecognisedError(f"domain (it has no action to {min(missing)})")
    return Domain(name, tuple(actions.values()))


def _read_action(name: str, fields: list[Any], types: list[Any]) -> Action:
    match fields:
        case [":parameters", [*declared], ":precondition", precondition, ":effect", effect]:
            pass
        case [":parameters", [*declared], ":effect", effect]:
            precondition = []
        case _:
            raise UnrecognisedError
    parameters = _read_variables(declared)
    variables = dict(parameters)
    needs, kinds = _lift_kinds(_alternatives(precondition, variables, types))
    effects = list(_effects(effect))
    does = [literal for literal, _ in effects if literal[0].removeprefix("not_") in FACTS]
    if any(literal in does and not always for literal, always in effects):
        raise UnrecognisedError
    unread = [(literal, always) for literal, always in effects if literal not in does]
    for key, rule in RULES.items():
        # The official planner offers no action that would change nothing. So `look` needs some
        # effect, and with any other effect `go` would be offered to where one already is.
        leaves_a_mark = any(always and not it[0].startswith("not_") for it, always in unread)
        if (not rule.does and not leaves_a_mark) or (key == "go" and unread):
            continue
        for roles in _role_assignments(variables, rule.roles):
            same_needs = {_with_roles(it, roles) for it in needs} == rule.needs
            if same_needs and _with_roles(does, roles) == rule.does:
                return Action(name, key, tuple((roles[it], it[1:]) for it in parameters), kinds)
    raise UnrecognisedError


def _alternatives(formula: Any, variables: dict[str, str], types: list[Any]) -> list[set[Literal]]:
    """The ways in which a condition can hold. Adds the variables of `exists` to `variables`."""
    match formula:
        case []:
            return [set()]
        case ["and", *parts]:
            each = [_alternatives(part, variables, types) for part in parts]
            return [set().union(*ways) for ways in product(*each)]
        case ["or", *parts]:
            return [way for part in parts for way in _alternatives(part, variables, types)]
        case ["exists", [*declared], body]:
            new = _read_variables(declared)
            # Nothing has a type that was never declared. By such a slip, a comma after
            # "location", the released games let one examine only what one holds.
            if any(kind not in (*types, "object") for kind in new.values()):
                return []
            if new.keys() & variables.keys():
                raise UnrecognisedError
            variables.update(new)
            return _alternatives(body, variables, types)
    return [{_read_literal(formula)}]


def _effects(formula: Any, always: bool = True) -> Iterator[tuple[Literal, bool]]:
    """Each literal that an action brings about, and whether it always does. Costs are left out."""
    match formula:
        case [] | ["increase", ["total-cost"], _]:
            pass
        case ["and", *parts]:
            for part in parts:
                yield from _effects(part, always)
        case ["when" | "forall", _, body]:
            yield from _effects(body, always=False)
        case _:
            yield _read_literal(formula), always


def _lift_kinds(ways: list[set[Literal]]) -> tuple[list[set[Literal]], frozenset[str]]:
    """Puts `KIND` for the constant in each way, and returns those constants too."""
    lifted, kinds = [], set()
    for way in ways:
        constants = [word for literal in way for word in literal[1:] if word[0] != "?"]
        if len(constants) > 1:
            raise UnrecognisedError
        kinds.update(constants)
        lifted.append(
            {(it[0], *(_KIND if word in constants else word for word in it[1:])) for it in way}
        )
    return lifted, frozenset(kinds)


def _role_assignments(
    variables: dict[str, str], roles: tuple[str, ...]
) -> Iterator[dict[str, str]]:
    """Every way to give each variable a role of its type."""
    if len(variables) == len(roles):
        for order in permutations(roles):
            if [ROLE_TYPES[role] for role in order] == list(variables.values()):
                yield dict(zip(variables, order, strict=True))


def _with_roles(literals: Iterable[Literal], roles: dict[str, str]) -> frozenset[Literal]:
    # A constant is marked, so that one called "item" is not taken for that role.
    words = {_KIND: _KIND, **roles}
    return frozenset((it[0], *(words.get(word, f"'{word}") for word in it[1:])) for it in literals)


# The problem: the room as it starts, and the goal.


@dataclass(frozen=True)
class _Goal:
    """`count` objects of a type in one receptacle of a type, or one held by a lit lamp."""

    object_type: str
    receptacle_type: str | None = None
    lamp_type: str | None = None
    needs: tuple[str, ...] = ()
    """What has to hold of the object, such as `ishot`."""
    count: int = 1


@dataclass(frozen=True)
class _Problem:
    domain: str
    facts: dict[str, list[tuple[str, ...]]]
    names: dict[str, str]
    """From PDDL ids to what the player reads, such as `mug 2`."""
    kind: dict[str, str]
    location: dict[str, str]
    """Each receptacle's location."""
    goal: _Goal


# All arms of a task are played together.
@lru_cache(maxsize=32)
def read_problem(text: str) -> _Problem:
    # A problem has a thousand facts, and splitting text is much quicker than `parse`.
    text = " ".join(_normalised(text).split()).replace("( ", "(")
    head = _SECTIONS.match(text)
    init, found, goal = text[head.end() if head else 0 :].partition("(:goal")
    if head is None or not found:
        raise UnrecognisedError("problem")
    facts = _read_facts(init, _read_types(head[2]))
    kind = _one_each(facts["objecttype"] + facts["receptacletype"])
    location = _one_each(facts["receptacleatlocation"])
    ids = {name for rows in facts.values() for row in rows for name in row}
    things = {name for row in facts["inreceptacle"] + facts["objectatlocation"] for name in row[:1]}
    things.update(location, *facts["inreceptacleobject"], *facts["sliceable"])
    names = _number(ids)
    if (
        len(facts["atlocation"]) != 1
        or not things <= kind.keys()
        or names.keys() != ids
        or any("_bar_" not in thing for thing in things)
        or any(receptacle not in location for _, receptacle in facts["inreceptacle"])
    ):
        raise UnrecognisedError("problem")
    try:
        return _Problem(head[1], dict(facts), names, kind, location, _read_goal(goal))
    except UnrecognisedError:
        raise UnrecognisedError("goal") from None


def _read_types(declarations: str) -> dict[str, str]:
    """The type of each id in a list such as `a b - object c - agent`."""
    types: dict[str, str] = {}
    waiting, *groups = (it.split() for it in declarations.split(" - "))
    for group in filter(None, groups):
        types.update(dict.fromkeys(waiting, group[0]))
        waiting = group[1:]
    return types | dict.fromkeys(waiting, "object")


def _read_facts(init: str, types: dict[str, str]) -> defaultdict[str, list[tuple[str, ...]]]:
    facts = defaultdict(list)
    *atoms, closing, rest = init.split(")") if init.count(")") > 1 else ("?", "?")
    if closing.strip() or rest.strip():
        raise UnrecognisedError("problem")
    for atom in set(atoms):
        opening, *arguments = atom.split() or ["?"]
        if opening[0] != "(" or _STARTING_FACTS.get(opening[1:]) != (*map(types.get, arguments),):
            raise UnrecognisedError(f"fact {atom.strip()})")
        facts[opening[1:]].append(tuple(arguments))
    return defaultdict(list, {name: list(set(rows)) for name, rows in facts.items()})


def _one_each(pairs: list[tuple[str, ...]]) -> dict[str, str]:
    mapping = {pair[0]: pair[1] for pair in pairs}
    if len(mapping) != len(pairs):
        raise UnrecognisedError("problem")
    return mapping


def _number(ids: set[str]) -> dict[str, str]:
    """Each id's name for the player. Things of one kind are numbered down their sorted ids."""
    names = {}
    seen: Counter[str] = Counter()
    for id_ in sorted(ids, reverse=True):
        stem, separator, _ = id_.partition("_bar_")
        if separator and stem.isalpha():
            stem += "basin" if "basin" in id_ else ""
            seen[stem] += 1
            names[id_] = f"{stem} {seen[stem]}"
        elif id_.isalnum():
            names[id_] = f"{id_} "
    return names


def _shape(literals: str) -> frozenset[Literal]:
    return frozenset(tuple(it.split()) for it in literals.split(","))


_TWO = _shape(f"{_PLACED}, objecttype other, inreceptacle other place, not_= item other")
_BY_A_LAMP = _shape(
    "objecttype item, holds me item, objecttype other, toggleable other, istoggled other, "
    "inreceptacle other place, receptacleatlocation place here, atlocation me here"
)
_TREATMENTS = {
    _shape(_PLACED): (),
    **{
        _shape(f"{_PLACED}, {ability} item, {state} item"): (ability, state)
        for ability, state in (
            ("cleanable", "isclean"),
            ("heatable", "ishot"),
            ("coolable", "iscool"),
        )
    },
}


def _read_goal(text: str) -> _Goal:
    """The goal, from the text between `(:goal` and the end of the problem."""
    match parse(f"(({text}"):
        case [[[formula]]]:
            pass
        case _:
            raise UnrecognisedError
    for things in (["item", "other"], ["other", "item"]):
        roles = {"object": things, "receptacle": ["place"], "location": ["here"]}
        literals = set(_conjuncts(formula, {}, roles))
        typing = {it for it in literals if it[0] in ("objecttype", "receptacletype")}
        kinds = {it[1]: it[2][1:] for it in typing if len(it) == 3 and it[2][0] == "'"}
        if len(kinds) < len(typing):
            break
        shape = frozenset(it[:2] if it in typing else it for it in literals)
        if shape in _TREATMENTS:
            return _Goal(kinds["item"], kinds["place"], needs=_TREATMENTS[shape])
        if shape == _TWO and kinds["item"] == kinds["other"]:
            return _Goal(kinds["item"], kinds["place"], count=2)
        if shape == _BY_A_LAMP:
            return _Goal(kinds["item"], lamp_type=kinds["other"])
    raise UnrecognisedError


def _conjuncts(
    formula: Any, scope: dict[str, str], roles: dict[str, list[str]]
) -> Iterator[Literal]:
    """A goal's literals, with `roles` for its variables and a quote before each constant."""
    match formula:
        case ["and", *parts]:
            for part in parts:
                yield from _conjuncts(part, scope, roles)
        case ["exists", [*declared], body]:
            scope = dict(scope)
            for name, kind in _read_variables(declared).items():
                if kind != "agent" and not roles.get(kind):
                    raise UnrecognisedError
                scope[name] = "me" if kind == "agent" else roles[kind].pop(0)
            yield from _conjuncts(body, scope, roles)
        case _:
            predicate, *words = _read_literal(formula)
            named = [scope.get(it, it if it[0] == "?" else f"'{it}") for it in words]
            yield (predicate, *(sorted(named) if predicate == "not_=" else named))
