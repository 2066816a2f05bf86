"""Grades by asking a model which criteria of a rubric a reply meets."""

import asyncio
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, JsonValue, ValidationInfo, model_validator

from skillrc.base.errors import InputError
from skillrc.base.files import decode
from skillrc.graders.extraction import Extract, extract, not_found
from skillrc.graders.judge import FENCE_INSTRUCTION, assess, has_work
from skillrc.graders.protocol import Attempt, Grade, Grader, GraderDoubt, Judge, Problem
from skillrc.graders.user_code import beside_tasks

_BULLET = re.compile(r"(?:[-*•]|\d+[.)]) +")
_POINTS = r"([-+\u2212]?\d+(?:\.\d+)?)"
_MARKED_POINTS = re.compile(
    rf"^\[{_POINTS}(?: ?(?:points?|pts?))?\]|[(\[]{_POINTS} ?(?:points?|pts?)[)\]]\.?$"
)

_COLUMNS = ("rubric", "rubrics", "criteria")
_FILE = re.compile(r"\S+\.(md|txt|json)")
_SYSTEM = f"""You check a reply to a task against numbered criteria.

Decide for each criterion, by itself, whether it is true of the reply. Some criteria describe a \
fault: such a one is met when the reply has the fault. A criterion with several parts is met only \
if all are. Length and confidence earn nothing. A reference, if there is one, shows a good answer.

{FENCE_INSTRUCTION}

Reply with one JSON object that has an entry for every criterion, in order:
{{"criteria": [{{"number": 1, "reason": "one short sentence", "met": true or false}}]}}"""


@dataclass(frozen=True)
class Criterion:
    text: str
    points: float = 1


class Finding(BaseModel):
    number: int
    reason: str = ""
    met: bool


class _Verdict(BaseModel):
    criteria: list[Finding]

    @model_validator(mode="after")
    def _has_each_once(self, info: ValidationInfo) -> Self:
        self.criteria.sort(key=lambda it: it.number)
        if [it.number for it in self.criteria] != list(range(1, (info.context or 0) + 1)):
            raise ValueError(f"it needs one entry for each number from 1 to {info.context}")
        return self


class Rubric(Grader):
    rubric: str | list[Any] | None = None
    column: str | None = None
    extract: Extract = "whole"

    needs_answer = False

    @property
    def needs_judge(self) -> bool:
        return True

    def check(self, problem: Problem) -> None:
        self.read(problem)

    def identity(self, problem: Problem) -> JsonValue:
        guidance, criteria = self.read(problem)
        return [super().identity(problem), guidance, [[it.text, it.points] for it in criteria]]

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        guidance, criteria = self.read(problem)
        findings, doubt = await self._ask(problem, attempt, judge, guidance, criteria)
        return graded(findings, doubt) if findings else Grade(0, not_found(self.extract), doubt)

    async def _ask(
        self,
        problem: Problem,
        attempt: Attempt,
        judge: Judge,
        guidance: str,
        criteria: list[Criterion],
    ) -> tuple[list[tuple[Criterion, Finding]], GraderDoubt | None]:
        """No findings if there is nothing to show the judge."""
        whole = attempt.reply.strip()
        reply = await asyncio.to_thread(extract, self.extract, whole) or ""
        if not reply and (whole or not has_work(attempt)):
            return [], "reading" if whole else None
        # Without points, which tempt a judge to call a fault "met" when it was avoided.
        listed = "\n".join(f"{number}. {it.text}" for number, it in enumerate(criteria, 1))
        after = "\n\n" + "\n".join(filter(None, ("The criteria:", guidance, listed)))
        verdict, doubt = await assess(
            judge, _SYSTEM, problem, attempt, reply, _Verdict, after, len(criteria)
        )
        return list(zip(criteria, verdict.criteria, strict=True)), doubt

    def read(self, problem: Problem) -> tuple[str, list[Criterion]]:
        """The criteria for all tasks, and then this task's own."""
        sources: list[tuple[str, object]] = []
        if self.rubric:
            sources.append(("env.grading.rubric", self._shared(problem)))
        usual = () if self.rubric else (it for it in problem.row if it.lower() in _COLUMNS)
        if column := self.column or next(iter(usual), None):
            if column not in problem.row:
                raise InputError(
                    f"The task {problem.id} has no column {column}. Set env.grading.column to "
                    f"one of: {', '.join(problem.row)}."
                )
            if problem.row.get(column) or not self.rubric:
                sources.append((f"The rubric of the task {problem.id}", problem.row[column]))
        if not sources:
            raise InputError(
                f"The task {problem.id} has no rubric. Add a column called rubric, or give one "
                "for all tasks with env.grading.rubric=TEXT."
            )
        parts = []
        for subject, source in sources:
            try:
                parts.append(_read_rubric(source))
            except ValueError as error:
                raise InputError(f"{subject} cannot be used: {error}. Mend it.") from None
        guidance = "\n".join(text for text, _ in parts if text)
        return guidance, [it for _, criteria in parts for it in criteria]

    def _shared(self, problem: Problem) -> object:
        if not isinstance(self.rubric, str) or not _FILE.fullmatch(self.rubric):
            return self.rubric
        file = beside_tasks(self.rubric, problem, or_here=True)
        if file is None or not file.is_file():
            raise InputError(f"The rubric's file {self.rubric} does not exist. Check the path.")
        return decode(file.read_bytes(), f"The rubric {file}", keep_line_ends=True)


def graded(findings: list[tuple[Criterion, Finding]], doubt: GraderDoubt | None) -> Grade:
    earned = math.fsum(it.points for it, finding in findings if finding.met)
    if most := math.fsum(it.points for it, _ in findings if it.points > 0):
        score = max(earned / most, 0.0)
    else:
        score = 1 - earned / math.fsum(it.points for it, _ in findings)
    lines = [f"Scored {score:.2f} on the rubric."]
    # What cost points comes first, since long feedback is cut.
    for it, finding in sorted(findings, key=lambda pair: pair[1].met == (pair[0].points > 0)):
        states = ("Not met", "Met") if it.points >= 0 else ("Fault avoided", "Fault made")
        lines.append(f"{states[finding.met]} ({it.points:+g}): {it.text} | {finding.reason}")
    return Grade(score, "\n".join(lines), doubt)


def _read_rubric(rubric: object) -> tuple[str, list[Criterion]]:
    """The guidance and criteria of a rubric in text, a list or JSON. Raises `ValueError`."""
    if isinstance(rubric, str) and re.match(r'\s*(\[\s*[{"\]]|\{\s*")', rubric):
        try:
            rubric = json.loads(rubric)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it looks like JSON, but is not ({error})") from None
    guidance = ""
    if isinstance(rubric, str):
        guidance, rubric = _split(rubric)
    items = rubric if isinstance(rubric, list | tuple) else [] if rubric is None else [rubric]
    criteria = list(map(criterion_of, items))
    if not any(it.points for it in criteria):
        raise ValueError("it has no criterion that is worth any points")
    return guidance, criteria


def _split(text: str) -> tuple[str, list[str]]:
    lines: list[str] = []
    for line in filter(str.strip, text.strip().splitlines()):
        if line[0].isspace() and not _BULLET.match(line.lstrip()):
            lines[-1] += " " + line.strip()
        else:
            lines.append(line.strip())
    bullets = [it[bullet.end() :] for it in lines if (bullet := _BULLET.match(it))]
    if not bullets:
        return "", lines
    return "\n".join(it for it in lines if not _BULLET.match(it)), bullets


def criterion_of(item: object) -> Criterion:
    points: object = 1
    text = item
    if isinstance(item, Mapping):
        text, points = item.get("criterion", item.get("text")), item.get("points")
        points = item.get("weight", 1) if points is None else points
    elif isinstance(item, str) and (found := _MARKED_POINTS.search(item)):
        text, points = item[: found.start()] + item[found.end() :], found[1] or found[2]
    if not isinstance(text, str) or not text.strip():
        raise ValueError("each criterion should be text, or have the keys criterion and points")
    try:
        worth = float(str(points).replace("\u2212", "-"))
    except ValueError:
        worth = math.nan
    if not math.isfinite(worth):
        raise ValueError("a criterion's points are not a number")
    return Criterion(text.strip(), worth)
