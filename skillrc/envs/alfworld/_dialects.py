"""Recognises the domains and grammars that the native engine reproduces.

The engine does not interpret them. It knows each by a fingerprint, so that a changed rule or
phrase is refused instead of being played as if it were the original.
"""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

from skillrc._base.hashing import digest
from skillrc.envs.alfworld._game_file import GameFile, Verb


class UnrecognisedError(Exception):
    """Names the part of a game that the native engine does not know."""


@dataclass(frozen=True)
class Domain:
    washes_at: frozenset[str]
    has_help: bool


@dataclass(frozen=True)
class Dialect:
    washes_at: frozenset[str]
    verb: Verb
    goal_text: str
    help_text: str | None


_BASIN = frozenset({"sinkbasintype"})
DOMAINS = {
    "0b74e515da6e28afc861d176": Domain(_BASIN | {"sinktype"}, has_help=False),
    "607e3868ed02037d191306f6": Domain(_BASIN, has_help=False),
    "3b41c207b04fd3a314d38261": Domain(_BASIN, has_help=True),
}
GRAMMARS: dict[str, Verb] = {"83009760cb49dd360ef9922c": "put", "2138c44ef1204f2aa7ba2edc": "move"}

# A goal with other characters would be expanded by the grammar, or escaped.
_GOAL = re.compile(r'"(Your task is to: [\w .,\'!?:()/-]*)"')
_HELP = re.compile(r'"help\.feedback":\s*\[\s*\{\s*"rhs":\s*("[^"]*")')


def recognise(file: GameFile) -> Dialect:
    domain = DOMAINS.get(domain_fingerprint(file.domain))
    if domain is None:
        raise UnrecognisedError("domain")
    goal = _GOAL.search(file.grammar)
    verb = GRAMMARS.get(grammar_fingerprint(file.grammar))
    help_rule = _HELP.search(file.grammar) if domain.has_help else None
    if goal is None or verb is None or (domain.has_help and help_rule is None):
        raise UnrecognisedError("grammar")
    help_text = json.loads(help_rule[1]).lstrip() if help_rule else None
    return Dialect(domain.washes_at, verb, goal[1], help_text)


@lru_cache(maxsize=16)
def domain_fingerprint(domain: str) -> str:
    return digest(re.sub(r";.*", "", domain).lower().split())


def grammar_fingerprint(grammar: str) -> str:
    return _fingerprint_lines(_GOAL.sub("", grammar, count=1))


@lru_cache(maxsize=16)
def _fingerprint_lines(text: str) -> str:
    # Spaces inside a line can be part of a phrase, so only the layout around lines is ignored.
    return digest([line.strip() for line in text.split("\n") if line.strip()])
