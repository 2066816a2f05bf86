"""Grades a reply by IFBench's 58 constraints."""

import json
from typing import Any, ClassVar

from pydantic import JsonValue, ValidationError

from skillrc.base.errors import InputError
from skillrc.graders.benchmarks import ifbench_rules
from skillrc.graders.benchmarks.ifbench_rules import RULES, Constraint
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem


class IFBench(Grader):
    """Prompt-level accuracy: 1 if the reply meets every constraint."""

    strict: bool = False
    """Otherwise a constraint may be met without the first line, the last line or asterisks."""

    needs_answer: ClassVar[bool] = False

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        readings = [attempt.reply] if self.strict else _loose_readings(attempt.reply)
        broken = [
            constraint.demand
            for constraint in _constraints(problem)
            if not any(constraint.holds(text) for text in readings if text.strip())
        ]
        if broken:
            return Grade(0, " ".join(f"The reply had to {demand}." for demand in broken))
        return Grade(1, "The reply meets every constraint.")

    def check(self, problem: Problem) -> None:
        _constraints(problem)

    def identity(self, problem: Problem) -> JsonValue:
        listed = _listed(problem)
        needs_extra = any(name in ifbench_rules.WITH_EXTRA for name, _ in listed)
        libraries = ifbench_rules.require() if needs_extra else {}
        return [super().identity(problem), json.dumps([listed, libraries], sort_keys=True)]

    def solution(self, problem: Problem) -> str | None:
        return None


def _loose_readings(reply: str) -> list[str]:
    lines = reply.split("\n")
    cuts = [reply, *("\n".join(it).strip() for it in (lines[1:], lines[:-1], lines[1:-1]))]
    return list(dict.fromkeys([*cuts, *(cut.replace("*", "") for cut in cuts)]))


def _listed(problem: Problem) -> list[tuple[str, dict[str, Any]]]:
    names, kwargs = problem.row.get("instruction_id_list"), problem.row.get("kwargs")
    if not (
        isinstance(names, list)
        and isinstance(kwargs, list)
        and len(names) == len(kwargs) > 0
        and all(isinstance(it, dict) for it in kwargs)
    ):
        raise InputError(
            f"Task {problem.id} needs the lists instruction_id_list and kwargs, with one entry "
            "for each constraint. Give IFBench's file as it is published."
        )
    return [
        (str(name), {key: value for key, value in given.items() if value is not None})
        for name, given in zip(names, kwargs, strict=True)
    ]


def _constraints(problem: Problem) -> list[Constraint]:
    constraints = []
    for name, kwargs in _listed(problem):
        if name not in RULES:
            raise InputError(
                f"Task {problem.id} has the constraint {name!r}, which is not among the 58 of "
                "IFBench's test set. Remove the task; those of IFEval are not supported."
            )
        if name in ifbench_rules.WITH_EXTRA:
            ifbench_rules.require()
        try:
            constraints.append(RULES[name].given(kwargs))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"Task {problem.id}: mend {fault['loc'][0]} in the kwargs of {name}. "
                f"{fault['msg']}."
            ) from None
    return constraints
