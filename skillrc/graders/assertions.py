"""Grades by promptfoo's assertions: 1 if all hold, or if enough do for the test's threshold."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.graders.extraction import last_match
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem
from skillrc.graders.rubric import Rubric

_NO_JSON = object()


def _json(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=int)  # which refuses NaN
    return _NO_JSON


def _has_object(text: str) -> bool:
    """Any JSON object holds one that holds no other."""
    inner = re.findall(r'\{\s*+(?:"(?:[^"\\\n]|\\.)*+"[^{}"]*+)*+\}', text)
    return any(_json(it) is not _NO_JSON for it in inner)


_TESTS: dict[str, Callable[[str, Any], bool]] = {
    "equals": lambda reply, it: it == (reply if isinstance(it, str) else _json(reply)),
    "contains": lambda reply, it: it in reply,
    "contains-any": lambda reply, items: any(it in reply for it in items),
    "contains-all": lambda reply, items: all(it in reply for it in items),
    "icontains": lambda reply, it: it.lower() in reply.lower(),
    "icontains-any": lambda reply, items: any(it.lower() in reply.lower() for it in items),
    "icontains-all": lambda reply, items: all(it.lower() in reply.lower() for it in items),
    "starts-with": lambda reply, it: reply.startswith(it),
    # In JavaScript, \d, \w and \b know only ASCII.
    "regex": lambda reply, it: last_match(f"(?a){it}", reply) is not None,
    "is-json": lambda reply, _: _json(reply) is not _NO_JSON,
    "contains-json": lambda reply, _: _has_object(reply),
    "word-count": lambda reply, it: it.get("min", 0) <= len(reply.split()) <= it.get("max", 1e9),
}
TYPES = (*_TESTS, "llm-rubric")


class Assertions(Grader):
    judged: bool = False
    """Whether any test has an llm-rubric. It is set from the tests."""

    needs_answer = False

    @property
    def needs_judge(self) -> bool:
        return self.judged

    def check(self, problem: Problem) -> None:
        for it in problem.row["assert"]:
            kind = it["type"].removeprefix("not-")
            try:
                float(it["weight"]), float(problem.row["threshold"] or 0)
                _TESTS.get(kind, _TESTS["contains"])("", it["value"])
            except (ValueError, TypeError, AttributeError) as error:
                raise InputError(f"Its {kind} cannot be used ({error}). Mend it.") from None

    def identity(self, problem: Problem) -> JsonValue:
        return [super().identity(problem), problem.row["assert"], problem.row["threshold"]]

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        weights, failed, doubt = [], [], None
        for it in problem.row["assert"]:
            kind, weight = it["type"].removeprefix("not-"), float(it["weight"])
            if kind in _TESTS:
                holds = _TESTS[kind](attempt.reply, it["value"])
            else:
                rubric = Rubric(rubric=[{"criterion": it["value"]}])
                grade = await rubric.grade(problem, attempt, judge)
                holds, doubt = grade.score >= 1, doubt or grade.doubt
            weights.append(weight)
            if weight and holds != (kind == it["type"]):
                failed.append((weight, f"Not met: {it['type']} {it['value'] or ''}"))
        threshold = float(problem.row["threshold"] or 1)
        passes = sum(it for it, _ in failed) <= (1 - threshold + 1e-9) * sum(weights)
        return Grade(float(passes), "\n".join(it for _, it in failed) or "All were met.", doubt)
