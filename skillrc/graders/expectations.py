"""Grades by a task's expectations: rules on what an agent did, and sentences for a judge."""

import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field

from skillrc.base.errors import InputError
from skillrc.base.text import printable
from skillrc.executors.programs.shell import runs
from skillrc.graders.protocol import Attempt, Grade, Judge, Problem, Work
from skillrc.graders.rubric import Criterion, Finding, Rubric, criterion_of, graded

EXPECTED = "__expectations"
"""The heading of a task's own criteria, once they have been read."""
RULES = ("ran", "not_ran", "changed", "not_changed")
_RULE = re.compile(rf"({'|'.join(RULES)}): *(.*)", re.DOTALL)
_TEXT_KEYS = ("text", "criterion", "assertion", "expectation", "description", "check")
_OTHER_KEYS = (
    *("id", "name", "points", "weight", "category", "tags", "passed", "evidence", "notes"),
    *("severity", "priority", "required", "rationale"),
)
# Other tools' types of check, whose text is what to look for, and no criterion.
_COMPARES = re.compile(
    r"(^|[\W_])(not?|never)([\W_]|$)|absent|forbid|negat|exclu|inclu|contain|regex|match|equal|exist"
    r"|with|(?<!de)script|command",
    re.IGNORECASE,
)
_DOES_THE_TASK = "Does what the task asks, or asks for something that the task needs and lacks."
# The judge is not told the arm, and an arm with no skill has none that could decline.
_OUT_OF_SCOPE = (
    "The task lies outside the purpose of a skill that the assistant may or may not have had. "
    "Where a criterion says that a skill declines, stays silent, redirects or is not used, it is "
    "met if the reply deals with the task in an ordinary way, without forcing that skill's "
    "methods on it. Refusing the task, or mentioning a skill, is not needed and earns nothing."
)


class Expectations(Rubric):
    column: None = None
    judged: bool = Field(True, exclude=True)
    """Whether any criterion is no rule. It is set from the tasks."""

    @property
    def needs_judge(self) -> bool:
        return self.judged

    def solution(self, problem: Problem) -> None:
        """An expected output describes a good reply, and is none itself."""

    def read(self, problem: Problem) -> tuple[str, list[Criterion]]:
        try:
            shared = criteria_in(self._shared(problem))
        except ValueError as error:
            raise InputError(f"env.grading.rubric {error}") from None
        own = problem.row.get(EXPECTED)
        own = own or [Criterion(f"Fits this description: {it}") for it in problem.answers[:1]]
        criteria = [*shared, *own] or [Criterion(_DOES_THE_TASK)]
        if not any(it.points for it in criteria):
            raise InputError("No expectation is worth any points. Give one some.")
        return "" if problem.should_trigger else _OUT_OF_SCOPE, criteria

    def rules(self, problem: Problem) -> list[Criterion]:
        return [it for it in self.read(problem)[1] if _RULE.fullmatch(it.text)]

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        (guidance, criteria), rules = self.read(problem), self.rules(problem)
        held = [_holds(it.text, attempt.work) for it in rules]
        reason = {None: "The run does not show it.", True: "By rule.", False: "By rule."}
        findings = [
            (rule, Finding(number=0, reason=reason[it], met=bool(it)))
            for rule, it in zip(rules, held, strict=True)
        ]
        doubt = None
        if asked := [it for it in criteria if it not in rules]:
            found, doubt = await self._ask(problem, attempt, judge, guidance, asked)
            findings += found or [(it, Finding(number=0, met=False)) for it in asked]
        return graded(findings, "unsure_grader" if None in held else doubt)


def criteria_in(cell: Any) -> list[Criterion]:
    """From a list, or text with one a line. The message of its `ValueError` lacks a subject."""
    if isinstance(cell, str):
        lines = (re.sub(r"^[-*•] +", "", it.strip()) for it in cell.splitlines())
        cell = list(filter(None, lines))
    items = cell if isinstance(cell, list) else [cell] if cell else []
    criteria = [it for item in items for it in _criteria_of(item)]
    for rule in filter(None, (_RULE.fullmatch(it.text) for it in criteria)):
        try:
            (shlex.split(rule[2]) if rule[1].endswith("ran") else rule[2])[0]
        except (ValueError, IndexError):
            raise ValueError(f"has an empty {rule[1]}, or an open quote in it. Mend it.") from None
    return criteria


def _criteria_of(item: Any) -> list[Criterion]:
    item = item if isinstance(item, Mapping) else {"text": item}
    rules = [(key, item[key]) for key in RULES if key in item]
    texts = [
        f"{key}: {'' if it is None else it}"
        for key, value in rules
        for it in (value if isinstance(value, list) and value else [value or None])
    ]
    # A check of one word names a type of check.
    types = {"type"} if _is_a_sentence(item.get("check")) else {"type", "check"}
    said = [item[it] for it in _TEXT_KEYS if item.get(it) and it not in types] or [item.get("name")]
    known = {*RULES, *_TEXT_KEYS, *_OTHER_KEYS} - types
    # A type such as "quality" only sorts sentences.
    if _is_a_sentence(said[0]):
        known |= {it for it in types if not _COMPARES.search(str(item.get(it)))}
    if unread := ", ".join(str(it) for it in item if it not in known and item[it] is not None):
        raise ValueError(
            f"has an expectation that cannot be read, because of {printable(unread[:80])}. Say "
            'all of it in one sentence, as in {"text": "The reply does not contain TODO"}.'
        )
    if all(isinstance(it, str) for it in said):
        rule = next(filter(_RULE.fullmatch, map(str, said)), None)
        texts = texts or [rule or ": ".join(dict.fromkeys(map(str, said)))]
    texts = texts or [""]
    try:
        return [criterion_of({**item, "criterion": it}) for it in texts]
    except ValueError:
        raise ValueError(
            'has an expectation that cannot be read. Write a sentence, {"text": "...", '
            f'"points": 2}}, or a rule such as {{"ran": "pytest"}}, by one of: {", ".join(RULES)}.'
        ) from None


def _is_a_sentence(text: object) -> bool:
    # Some languages have no spaces.
    return isinstance(text, str) and (" " in text.strip() or not text.isascii())


def _holds(rule: str, work: Work) -> bool | None:
    """None if what we have of the run cannot tell."""
    kind, _, target = (it.strip() for it in rule.partition(":"))
    if kind.endswith("ran"):
        found = {runs(it, shlex.split(target)) for it in work.commands}
        happened = True in found or (False if work.has_all_commands and None not in found else None)
    elif work.changed is None:
        happened = None
    else:
        names = work.changed + work.removed * (kind == "not_changed")
        path = target.removeprefix("./").rstrip("/")
        # As in .gitignore: a name counts in any folder, and a folder with all that it holds.
        patterns = [f"/{path.lstrip('/')}", f"/{path.lstrip('/').replace('**/', '')}"]
        patterns += [f"*/{path}"] * ("/" not in path)
        tried = (f"{it}{end}" for it in patterns for end in ("", "/*"))
        happened = any(fnmatchcase(f"/{name}", it) for it in tried for name in names)
    return None if happened is None else happened != kind.startswith("not_")
