"""Grades by mathematical equivalence."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.graders.equivalence import is_same, library_version
from skillrc.graders.extraction import extract
from skillrc.graders.feedback import make_grade, quoted
from skillrc.graders.forms import mentions, normalised
from skillrc.graders.numeric import Numeric, each_formula, formulas
from skillrc.graders.protocol import Attempt, Grade, Judge, Problem
from skillrc.graders.reading import Reader
from skillrc.graders.reference import ReferenceGrader

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_PROSE = re.compile(r"(?<![\\{\w])[a-zA-Z]++ (?!or |and )[a-zA-Z]{2,}|\A(?:[^\W\d]{4,}\W?)?\Z")
_MOST_CANDIDATES = 12
# Those who wait for math-verify must not use up the event loop's own threads.
_thread = ThreadPoolExecutor(1, "math")


class Math(ReferenceGrader):
    def identity(self, problem: Problem) -> JsonValue:
        return [super().identity(problem), library_version()]

    def check(self, problem: Problem) -> None:
        super().check(problem)
        library_version()
        for answer in (it for it in problem.answers if not is_same(it, it)):
            raise InputError(
                f"The answer {quoted(answer)} of the task {problem.id} is no formula. Write it in "
                "LaTeX, or use env.grader=exact or judge."
            )

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_thread, self.grade_reply, problem, attempt.reply.strip())

    def reader(self, problem: Problem) -> Reader:
        is_equation = any("=" in it for it in problem.answers)
        return Reader(problem.prompt, partial(formulas, problem.prompt, keeps_sums=is_equation))

    def compare(self, problem: Problem, answer: str) -> Grade:
        verdicts = {_is_same(extract("boxed", it) or it, answer) for it in problem.answers}
        if True not in verdicts and (None in verdicts or answer.isalpha()):
            # As in "12 kg", "1.2 million" and "twelve".
            verdicts.add(Numeric().compare(problem, answer).score == 1)
        grade = make_grade(True in verdicts, self.expected(problem), answer)
        return grade if verdicts & {True, None} != {None} else replace(grade, doubt="unsure_grader")

    def could_be_right(self, problem: Problem, text: str) -> bool:
        found = list(dict.fromkeys(each_formula(self.reader(problem), text)))[-_MOST_CANDIDATES:]
        in_words = (it for it in map(normalised, problem.answers) if it.strip("()").isalpha())
        is_said = any(mentions(text, it) for it in in_words)
        return is_said or any(self.compare(problem, it).score for it in found)


def _is_same(reference: str, answer: str) -> bool | None:
    if _INTEGER.fullmatch(reference) and _INTEGER.fullmatch(answer):
        return reference == answer
    if _PROSE.search(re.sub(r"\\text\{[^{}]*\}", "_", answer)):
        return normalised(reference) == normalised(answer)
    return is_same(reference, answer)
