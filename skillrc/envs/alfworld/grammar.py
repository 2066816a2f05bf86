"""Reads a game's grammar, and puts commands and transcripts in its words.

A grammar has the form of each command, and the phrases that the game answers with. A phrase is text
with four constructs. `#rule#` is the first alternative of that rule whose condition holds.
`{o.name}` describes what a variable is bound to. `{... | query}` repeats for each match of a query
over the facts, and `[{... | query}]` makes a list of those. Whatever the official engine would cut
short or fail on is refused before the game starts.
"""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from skillrc.envs.alfworld.games import GameFile
from skillrc.envs.alfworld.pddl import (
    FACTS,
    ROLE_TYPES,
    RULES,
    Action,
    Domain,
    Facts,
    UnrecognisedError,
    read_domain,
)

# The official engine states a `not_` fact once an action has undone that fact, but only if its
# planner tracks the fact. Those two it tracks whenever an action could undo them.
_READABLE = {**FACTS, **{f"not_{it}": FACTS[it] for it in ("inreceptacle", "istoggled")}}
_ARTICLES = {"indefinite": "a", "definite": "the"}
_TOKEN = re.compile(r'""".*?"""|"[^"]*"|#[^\n]*|::|[\w/-]+|\S', re.DOTALL)
_TAG = r"[\w()/!<>\-\s,.]+"
_PART = re.compile(
    rf'(?P<text>[^;|"<>\[\]#{{}}]+)|#(?P<rule>{_TAG})#|(?P<listed>\[)?\{{'
    rf"(?:#(?P<each_rule>{_TAG})#|(?P<expression>[^|\[\]{{}}\n<>]+))"
    r"(?:\s*\|\s*(?P<query>[^;|{}\n\[\]#]+))?\}(?(listed)\])"
)
_ATOM = re.compile(r"\s*(\w+)\s*\(([^()]*)\)\s*")
# For each rule: its action's name in the released games, and the forms that its command has had.
_RELEASED = {
    "look": ("look", "look"),
    "go": ("gotolocation", "go to {place}"),
    "open": ("openobject", "open {place}"),
    "close": ("closeobject", "close {place}"),
    "take": ("pickupobject", "take {item} from {place}"),
    "put": ("putobject", "put {item} (?:in/on|in|on) {place}", "move {item} to {place}"),
    "clean": ("cleanobject", "clean {item} with {place}"),
    "heat": ("heatobject", "heat {item} with {place}"),
    "cool": ("coolobject", "cool {item} with {place}"),
    "use": ("toggleobject", "use {item}"),
}
_RELEASED_PARAMETERS = (("item", "o"), ("place", "r"), ("there", "lend"))
_FORMS = [
    (rule, re.compile(form.format(item="(?P<item>.+?)", place="(?P<place>.+)")))
    for rule, (_, *forms) in _RELEASED.items()
    for form in forms
]
_TEMPLATE = re.compile(r'action\s+(\S+?)\s*\{(?:[^{}"]|"[^"]*")*?template\s*::\s*"([^"]*)"')
_MOVES = re.compile(r'action\s+PutObject\s*\{\s*template\s*::\s*"move ')
_PLACED = re.compile(r"^You (?:put|move) (the .+?) (?:in/on|in|on|to) (the .+)")


class _Variable(NamedTuple):
    name: str
    type: str


class World(NamedTuple):
    facts: Facts
    names: Mapping[str, str]


_Scope = dict[_Variable, str]
_Query = tuple[tuple[str, tuple[_Variable, ...]], ...]
_Phrase = Callable[[World, _Scope], str]


@dataclass(frozen=True)
class Command:
    action: Action
    template: str
    """A format string whose fields are the rule's roles."""
    variables: dict[str, _Variable]
    """The variable for each role."""
    answer: _Phrase


@dataclass(frozen=True)
class _Grammar:
    intro: _Phrase
    commands: dict[str, list[Command]]
    """The commands for each rule."""


# A grammar holds its game's goal, and all arms of a task are played together.
@lru_cache(maxsize=32)
def read_grammar(text: str, domain: Domain) -> _Grammar:
    actions, rules = _read_document(text)
    commands: dict[str, list[Command]] = {rule: [] for rule in RULES}
    forms = set()
    for action in domain.actions:
        fields = actions.get(action.name, {})
        if not {"template", "feedback"} <= fields.keys():
            raise UnrecognisedError(f"grammar (it has no action {action.name})")
        variables = {role: _Variable(name, ROLE_TYPES[role]) for role, name in action.parameters}
        template = _read_template(fields["template"], action)
        # Which of two actions with one command is meant would be up to the official planner.
        if (form := template.format_map(ROLE_TYPES)) in forms:
            raise UnrecognisedError(f"command {fields['template']!r}")
        forms.add(form)
        # So would the receptacle of a lamp that stands in two.
        compiler = _Compiler(rules, barred_type="receptacle" if action.rule == "use" else None)
        answer = compiler.phrase(fields["feedback"], tuple(variables.values()))
        commands[action.rule].append(Command(action, template, variables, answer))
    return _Grammar(_Compiler(rules).phrase("#intro#", ()), commands)


def _read_document(text: str) -> tuple[dict[str, dict[str, str]], dict[str, Any]]:
    """Each action's template and feedback, and the rules of all `grammar` blocks."""
    actions: dict[str, dict[str, str]] = {}
    rules: dict[str, Any] = {}
    action: dict[str, str] | None = None
    tokens = [token for token in _TOKEN.findall(text) if token[0] != "#"]
    while tokens:
        match tokens:
            case ["action", name, "{", *tokens] if action is None:
                action = actions[name.lower()] = {}
            case ["}", *tokens] if action is not None:
                action = None
            case ["template" | "feedback" as field, "::", value, ";", *tokens] if (
                action is not None and field not in action and re.fullmatch(r'"[^"]*"', value)
            ):
                action[field] = value[1:-1]
            case ["grammar", "::", block, ";", *tokens] if block.startswith('"""'):
                try:
                    rules.update(json.loads(re.sub(r"\n\s*#.*", "", block[3:-3])))
                except (ValueError, TypeError):
                    raise UnrecognisedError("grammar") from None
            case _:
                raise UnrecognisedError("grammar")
    return actions, rules


@lru_cache(maxsize=256)
def _read_template(text: str, action: Action) -> str:
    """The form of an action's command, as a format string whose fields are the rule's roles."""
    rule = RULES[action.rule]
    roles = {_Variable(name, ROLE_TYPES[role]): role for role, name in action.parameters}
    named = {it.name: role for it, role in roles.items() if role in rule.named}
    template = ""
    for part in _parts(text):
        # A query that repeats what the action needs has exactly one match.
        asked = {(name, *map(roles.get, them)) for name, them in _query(part["query"])}
        if part["rule"] or part["each_rule"] or not all(asked <= way for way in rule.needs):
            raise UnrecognisedError(f"command {text!r}")
        for piece in _expression(part["expression"]) if part["expression"] else [part["text"]]:
            if isinstance(piece, str):
                template += piece
            elif piece[0] in named and piece[1] in ("name", *_ARTICLES):
                template += _ARTICLES.get(piece[1], f"{{{named[piece[0]]}}}")
            else:
                raise UnrecognisedError(f"command {text!r}")
    # Names are a word and a number, so without digits or joined words no two commands coincide.
    if re.search(r"\d|\w\{", template) or any(f"{{{it}}}" not in template for it in rule.named):
        raise UnrecognisedError(f"command {text!r}")
    return template


@dataclass(frozen=True)
class _Compiler:
    """Turns a phrase into a function. `bound` has the variables in scope, the innermost last."""

    rules: dict[str, Any]
    barred_type: str | None = None
    inside: tuple[str, ...] = ()

    def phrase(self, text: str, bound: tuple[_Variable, ...]) -> _Phrase:
        return _joined([self._part(part, bound) for part in _parts(text)])

    def _part(self, part: Mapping[str, Any], bound: tuple[_Variable, ...]) -> _Phrase:
        if text := part["text"]:
            return lambda world, scope: str(text)
        query = self._query(part["query"])
        inner = tuple(dict.fromkeys([*bound, *(it for _, them in query for it in them)]))
        if rule := part["rule"] or part["each_rule"]:
            each = self._rule(rule, inner)
        else:
            each = _joined([self._piece(it, inner) for it in _expression(part["expression"])])
        if not part["listed"] and not query:
            return each
        names = ("list_empty", "list_separator", "list_last_separator")
        empty, comma, last = (
            self._rule(name, bound) if part["listed"] else _joined([]) for name in names
        )

        def repeat(world: World, scope: _Scope) -> str:
            items = [each(world, found) for found in _matches(query, world.facts, scope)]
            if len(items) < 2:
                return items[0] if items else empty(world, scope)
            return comma(world, scope).join(items[:-1]) + last(world, scope) + items[-1]

        return repeat

    def _rule(self, name: str, bound: tuple[_Variable, ...]) -> _Phrase:
        deeper = _Compiler(self.rules, self.barred_type, (*self.inside, name))
        written = self.rules.get(name)
        choices: list[tuple[_Query, _Phrase]] = []
        for choice in written if isinstance(written, list) and name not in self.inside else ():
            match choice:
                case {"rhs": str(text), **rest} if not rest.get("condition"):
                    return _first(choices, otherwise=deeper.phrase(text, bound))
                case {"rhs": str(text), "condition": str(condition)}:
                    choices.append((self._query(condition), deeper.phrase(text, bound)))
                case _:
                    break
        raise UnrecognisedError(f"grammar rule {name}")

    def _piece(self, piece: str | tuple[str, str], bound: tuple[_Variable, ...]) -> _Phrase:
        if isinstance(piece, str):
            return lambda world, scope: piece
        name, attribute = piece
        variable = next((it for it in reversed(bound) if it.name == name), None)
        if variable is None or variable.type == self.barred_type:
            raise UnrecognisedError(f"phrase with {name}.{attribute}")
        if attribute == "name":
            return lambda world, scope: world.names[scope[variable]]
        return lambda world, scope: _ARTICLES.get(attribute, scope[variable])

    def _query(self, text: str | None) -> _Query:
        query = _query(text)
        if any(it.type == self.barred_type for _, them in query for it in them):
            raise UnrecognisedError(f"condition {text!r}")
        return query


def _joined(parts: list[_Phrase]) -> _Phrase:
    if len(parts) == 1:
        return parts[0]
    return lambda world, scope: "".join([part(world, scope) for part in parts])


def _first(choices: list[tuple[_Query, _Phrase]], otherwise: _Phrase) -> _Phrase:
    def choose(world: World, scope: _Scope) -> str:
        for condition, phrase in choices:
            if any(True for _ in _matches(condition, world.facts, scope)):
                return phrase(world, scope)
        return otherwise(world, scope)

    return choose if choices else otherwise


def _matches(query: _Query, facts: Facts, scope: _Scope) -> Iterator[_Scope]:
    """The bindings that fit a query, by sorted ids. No two variables take the same value."""
    if not query:
        yield scope
        return
    predicate, variables = query[0]
    rows = list(facts[predicate])
    for place, variable in enumerate(variables):
        if value := scope.get(variable):
            rows = [row for row in rows if row[place] == value]
    taken = set(scope.values())
    for row in sorted(rows):
        new = {it: value for it, value in zip(variables, row, strict=True) if it not in scope}
        if len(set(new.values()) - taken) == len(new):
            yield from _matches(query[1:], facts, scope | new)


@lru_cache(maxsize=512)
def _parts(text: str) -> tuple[Mapping[str, Any], ...]:
    # The official parser skips space at the start, and takes tabs and `//` for layout.
    rest = text.lstrip()
    found = list(_PART.finditer(rest))
    if "".join(it[0] for it in found) != rest or "\t" in rest or rest.startswith("//"):
        raise UnrecognisedError(f"phrase {text!r}")
    return tuple(it.groupdict() for it in found)


@lru_cache(maxsize=256)
def _query(text: str | None) -> _Query:
    atoms = []
    for written in text.split("&") if text else ():
        atom = _ATOM.fullmatch(written)
        pairs = [it.partition(":") for it in atom[2].split(",")] if atom else []
        variables = tuple(_Variable(name.strip(), kind.strip()) for name, _, kind in pairs)
        if (
            atom is None
            or _READABLE.get(atom[1]) != tuple(it.type for it in variables)
            or len({it for it in variables if it.name.isidentifier()}) < len(variables)
        ):
            raise UnrecognisedError(f"condition {text!r}")
        atoms.append((atom[1], variables))
    return tuple(atoms)


@lru_cache(maxsize=256)
def _expression(text: str) -> tuple[str | tuple[str, str], ...]:
    """The pieces to join: text, or a variable and one of its attributes."""

    def pieces(node: ast.expr) -> tuple[str | tuple[str, str], ...]:
        match node:
            case ast.Constant(str(value)):
                return (value,)
            case ast.Attribute(ast.Name(name), "name" | "id" | "indefinite" | "definite" as which):
                return ((name, which),)
            case ast.BinOp(left, ast.Add(), right):
                return pieces(left) + pieces(right)
            # None of those attributes is ever empty.
            case ast.BoolOp(ast.Or(), [ast.Attribute() as first, *_]):
                return pieces(first)
        raise UnrecognisedError(f"expression {text!r}")

    try:
        node = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise UnrecognisedError(f"expression {text!r}") from None
    return ((node.id, "name"),) if isinstance(node, ast.Name) else pieces(node)


@dataclass(frozen=True)
class Wording:
    """Rewords text that was written for the released games in one game's own commands."""

    templates: tuple[tuple[str, str], ...]
    """Rules and the forms of their commands. A rule is missing if its form could not be read."""

    @property
    def is_whole(self) -> bool:
        return len(self.templates) == len(_RELEASED)

    def command(self, line: str) -> str:
        if not self._own.fullmatch(line):
            templates = dict(self.templates)
            for rule, form in _FORMS:
                if rule in templates and (match := form.fullmatch(line)):
                    return templates[rule].format_map(match.groupdict())
        return line

    def item(self, item: str) -> str:
        """Rewords turns of a transcript, and commands between backticks."""
        return self.transcript(re.sub(r"`([^`\n]+)`", lambda it: f"`{self.command(it[1])}`", item))

    def transcript(self, transcript: str) -> str:
        """Rewords its commands, and the two answers in which the released games differ."""
        moves = not self.command("put x in/on y").startswith("put ")
        placed = r"You move \1 to \2" if moves else r"You put \1 in/on \2"
        lines, typed = [], ""
        for line in transcript.split("\n"):
            if line.startswith(">"):
                typed = line[1:].strip()
                lines.append(f"> {self.command(typed)}")
                continue
            answer = _PLACED.sub(placed, line)
            if moves and (arrival := re.match(r"You arrive at loc \d+", answer)):
                answer = f"You arrive at {typed.removeprefix('go to ')}{answer[arrival.end() :]}"
            lines.append(answer)
        return "\n".join(lines)

    @cached_property
    def _own(self) -> re.Pattern[str]:
        """Matches a command that is in the game's words already."""
        forms = (map(re.escape, re.split(r"\{\w+\}", it)) for _, it in self.templates)
        return re.compile("|".join(r"[a-z]+ \d+".join(words) for words in forms))


def read_wording(file: GameFile) -> Wording:
    try:
        actions = read_domain(file.domain).actions
    except UnrecognisedError:
        # The official engine plays this game, and only the names say what its actions do.
        actions = tuple(
            Action(name, rule, _RELEASED_PARAMETERS, frozenset())
            for rule, (name, *_) in _RELEASED.items()
        )
    written = {name.lower(): text for name, text in _TEMPLATE.findall(file.grammar)}
    templates: dict[str, str] = {}
    for action in actions:
        if action.rule in _RELEASED and action.name in written:
            with suppress(UnrecognisedError):
                templates.setdefault(action.rule, _read_template(written[action.name], action))
    return Wording(tuple(sorted(templates.items())))


def read_placing(file: GameFile) -> Wording:
    """A wording of the put command alone, in the nearer of its two released forms."""
    form = "move {item} to {place}" if _MOVES.search(file.grammar) else "put {item} in/on {place}"
    return Wording((("put", form),))
