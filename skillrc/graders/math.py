"""Grades by mathematical equivalence, with math-verify in a process of its own."""

import asyncio
import atexit
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

from pydantic import JsonValue

from skillrc.base.errors import InputError, install_command
from skillrc.graders.extraction import boxed
from skillrc.graders.feedback import make_grade, quoted
from skillrc.graders.marks import HoldsAnswer, unwrapped
from skillrc.graders.numeric import Numeric
from skillrc.graders.protocol import Attempt, Grade, GraderError, Judge, Problem
from skillrc.graders.reference import ReferenceGrader

_CPU_SECONDS = 10.0
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)")
_PROSE = re.compile(
    r"(?<![\\a-zA-Z])(?!sqrt|sin|cos|tan|log|exp|(?:pi|or|and)\b)[a-zA-Z]{2,}[ ,]|\$|\\[(\[]"
)
_FORMULA = re.compile(r"[-\d$\\(][^\n]*+\Z")
_WORDS_AFTER = re.compile(
    r"[,.]? (?!(?:or|and|sqrt|sin|cos|tan|log|exp|pi|to)\b)[a-zA-Z]{2,}\b|\. (?=[AI] )"
)
_MATHS = re.compile(r"[\d$\\=^+/π√∞]|\A\W*+[a-zA-Z]\W*+\Z")
_TEXT = re.compile(r"\\(?:text|mathrm|mbox)\w*+ ?\{[^{}]*+\}|\\\$")
_SET_OFF = re.compile(r"\$\$?([^$]{1,200})\$|\\[(\[](.{1,200}?)\\[)\]]|\*\*(.{1,200}?)\*\*", re.S)
_MOST_CANDIDATES = 12


class _TooSlowError(Exception):
    pass


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._end)

    def verify(self, reference: str, answer: str) -> tuple[bool, str | None]:
        """Whether they are equivalent, and what was read from the answer."""
        with self._lock:
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("math_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,
            )
            assert process.stdin
            assert process.stdout
            with suppress(BrokenPipeError):
                print(json.dumps([reference, answer, _CPU_SECONDS]), file=process.stdin, flush=True)
            if line := process.stdout.readline():
                same, read = json.loads(line)
                return same, read
            code = process.wait()
            self._end()
        if code == -signal.SIGPROF:
            raise _TooSlowError
        raise GraderError(
            f"math-verify stopped with the exit code {code}. If that happens again, see whether "
            "python -c 'import math_verify' works."
        )

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()


_worker = _Worker()
# Those who wait for the worker must not use up the event loop's own threads.
_thread = ThreadPoolExecutor(1, "math")


class Math(ReferenceGrader):
    def identity(self, problem: Problem) -> JsonValue:
        return [super().identity(problem), _library_version()]

    def check(self, problem: Problem) -> None:
        super().check(problem)
        _library_version()
        for answer in problem.answers:
            try:
                with suppress(_TooSlowError):
                    formula = _as_formula(answer)
                    if _INTEGER.fullmatch(answer) or _worker.verify(formula, formula)[0]:
                        continue
            except GraderError as error:
                raise InputError(str(error)) from None
            raise InputError(
                f"math-verify cannot read the answer {quoted(answer)} of the task {problem.id}. "
                "Write it in LaTeX, or use env.grader=exact or judge."
            )

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_thread, self.grade_reply, problem, attempt.reply.strip())

    def kind(self, problem: Problem) -> HoldsAnswer:
        return lambda text: bool(_MATHS.search(text))

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        expected, read = self.expected(problem), None
        if all(map(_INTEGER.fullmatch, (answer, *problem.answers))) and answer != "-0":
            return make_grade(answer in problem.answers, expected, answer)
        # In prose, math-verify seeks the answer itself. In 2\sqrt{3} it would find only the 2.
        is_prose = "\n" in answer or _PROSE.search(_TEXT.sub("", unwrapped(answer)))
        given = answer if is_prose and boxed(reply) != answer else _as_formula(answer)
        head = _WORDS_AFTER.split(answer)[0].removeprefix("**")
        if is_prose and answer != reply and boxed(reply) != answer and _is_formula(head):
            given = _as_formula(head)
        remark = ""
        for reference in problem.answers:
            try:
                same, read = _worker.verify(_as_formula(reference), given)
            except _TooSlowError:
                remark = f"It could not be worked out in {_CPU_SECONDS:g} s. Simplify it."
                continue
            if same:
                return make_grade(1, expected, read or answer)
        grade = make_grade(0, expected, read or answer, remark)
        return replace(grade, doubt="unsure_grader") if remark else grade

    def holds_reference(self, problem: Problem, text: str) -> bool:
        if Numeric().holds_reference(problem, text):
            return True
        if all(map(_INTEGER.fullmatch, problem.answers)):
            return False
        text = re.sub(r"√(\w+)", r"\\sqrt{\1}", text)
        found = [*map("".join, _SET_OFF.findall(text)), *filter(_is_formula, text.splitlines())]
        results = dict.fromkeys(it.rpartition("=")[2].strip() for it in reversed(found))
        formulas = [_as_formula(it) for it in results if it][:_MOST_CANDIDATES]
        wanted = [_as_formula(it) for it in problem.answers]
        try:
            return any(_worker.verify(one, it)[0] for one in wanted for it in formulas)
        except (_TooSlowError, GraderError):
            return True


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text) or (_MATHS.search(text) and not _PROSE.search(text + " ")))


def _as_formula(text: str) -> str:
    text = (boxed(text) or text).strip().removesuffix(".").replace("\u2212", "-")
    text = re.sub(r"(?<!\\)\$|(?<!\\)\\[()\[\]]|^\*\*|\*\*$", "", text)
    return rf"\boxed{{{' '.join(text.split())}}}"


@cache
def _library_version() -> str:
    try:
        return metadata.version("math-verify")
    except metadata.PackageNotFoundError:
        raise InputError(
            f"Grading maths needs math-verify. Run: {install_command('math')}"
        ) from None
