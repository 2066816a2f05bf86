"""Grades with a user's Python function or `Grader` class."""

import asyncio
import copy
import importlib
import inspect
import json
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import JsonValue, PrivateAttr

from skillrc._base.errors import InputError, suggest
from skillrc._base.hashing import digest
from skillrc._base.objects import described, import_file
from skillrc._base.settings import validate
from skillrc.executors._protocol import ExecutorError, StoppedError
from skillrc.graders._extract import Extract, extract, not_found
from skillrc.graders._files import content_hash
from skillrc.graders._protocol import Attempt, Grade, Grader, GraderError, Judge, Problem
from skillrc.graders._reference import any_of, quoted, require_answer
from skillrc.graders._results import grade_from

_ARGUMENTS = ("reply", "answer", "answers", "row", "workspace", "prompt")
_EXAMPLE = "as in env.grader=grade.py:grade or env.grader=package.module:grade"
# A newcomer's function may change folder or swap sys.stdout, so two never run at once.
_one_at_a_time = threading.Lock()


class _UsersCode(Grader):
    _name: str = PrivateAttr()
    _source_hash: str = PrivateAttr()

    needs_answer = False

    def identity(self, problem: Problem) -> JsonValue:
        row = digest(json.dumps(dict(problem.row), default=str))
        return [super().identity(problem), self._name.rpartition(":")[2], self._source_hash, row]

    @contextmanager
    def _blamed(self, problem: Problem) -> Iterator[None]:
        try:
            yield
        except (GraderError, ExecutorError, StoppedError):
            raise
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise GraderError(
                f"The grader {self._name} failed on the task {problem.id} ({described(error)}), "
                f"at line {frame.lineno} of {Path(frame.filename).name}."
            ) from None


class Function(_UsersCode):
    extract: Extract = "whole"
    _function: Callable[..., Any] = PrivateAttr()
    _wanted: Sequence[str] = PrivateAttr()
    _required: Sequence[str] = PrivateAttr()

    def check(self, problem: Problem) -> None:
        if "answer" in self._required:
            require_answer(problem)

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        reply = await asyncio.to_thread(extract, self.extract, attempt.reply)
        if reply is None and attempt.reply.strip() not in problem.answers:
            return Grade(0, not_found(self.extract))
        reply = attempt.reply if reply is None else reply
        known = {
            "reply": reply,
            "answer": next(iter(problem.answers), None),
            "answers": list(problem.answers),
            "row": copy.deepcopy(dict(problem.row)),
            "workspace": attempt.workspace,
            "prompt": problem.prompt,
        }
        with self._blamed(problem):
            result = await _in_a_thread(self._function, {it: known[it] for it in self._wanted})
            result = await result if inspect.isawaitable(result) else result
        expected = f"Expected {any_of(problem.answers)}. " if problem.answers else ""
        who = f"On the task {problem.id}, the grader {self._name}"
        return grade_from(result, who, f"{expected}Read {quoted(reply)} from the reply.")


class _Guarded(_UsersCode):
    """A user's `Grader`, whose crashes are told from ours and whose edits are noticed."""

    _inner: Grader = PrivateAttr()

    @property
    def needs_judge(self) -> bool:
        return self._inner.needs_judge

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        with self._blamed(problem):
            result: object = self._inner.grade(problem, attempt, judge)
            result = await result if inspect.isawaitable(result) else result
        return grade_from(result, f"On the task {problem.id}, the grader {self._name}", "")

    def check(self, problem: Problem) -> None:
        try:
            self._inner.check(problem)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The check of {self._name} failed on the task {problem.id} ({described(error)})."
            ) from None

    def identity(self, problem: Problem) -> JsonValue:
        return [super().identity(problem), self._inner.identity(problem)]

    def admissible(self, problem: Problem) -> Sequence[str]:
        return self._inner.admissible(problem)

    def solution(self, problem: Problem) -> str | None:
        return self._inner.solution(problem)


def load_users_grader(name: str, options: Mapping[str, Any], home: Path | None) -> Grader:
    found, source_hash = _imported(name, home)
    grader: _UsersCode
    if isinstance(found, type) and issubclass(found, Grader):
        if inspect.isabstract(found):
            raise InputError(f"env.grader={name} has no method grade. Give it one.")
        needs = {it: getattr(found, it) for it in ("needs_answer", "needs_workspace")}
        grader = guarded = type("Guarded", (_Guarded,), {"__module__": __name__, **needs})()
        guarded._inner = validate(found, options, "env.grading.")
    else:
        grader = function = validate(Function, options, "env.grading.")
        function._function = found
        function._wanted, function._required = _parameters(name, found)
    grader._name, grader._source_hash = name, source_hash
    return grader


def _imported(name: str, home: Path | None) -> tuple[Any, str]:
    source, _, attribute = name.rpartition(":")
    file = None
    if source.endswith(".py"):
        places = [(it / Path(source).expanduser()).absolute() for it in (Path(), home or Path())]
        if not (file := next(filter(Path.is_file, places), None)):
            raise InputError(f"The grader's file {places[0]} does not exist. Check the path.")
    # It stays, for imports that the function makes when it is called.
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        module = import_file(file) if file else importlib.import_module(source)
        found = getattr(module, attribute)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"env.grader={name} cannot be loaded ({described(error)}). Name a function or a "
            f"Grader class, {_EXAMPLE}"
        ) from None
    # A package may hand on a function that another of its files defines.
    files = dict.fromkeys(
        getattr(it, "__file__", None) for it in (module, inspect.getmodule(found))
    )
    return found, digest([content_hash(Path(it)) for it in files if it and Path(it).is_file()])


def _parameters(name: str, function: Any) -> tuple[list[str], list[str]]:
    """Those that it is given, and those that it cannot do without."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    if isinstance(function, type) or not parameters:
        raise InputError(
            f"env.grader={name} is neither a Grader class nor a function with parameters. "
            "Write it like: def grade(reply, answer): ..."
        )
    named = [it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    required = [it for it in named if it.default is it.empty]
    for it in required:
        if it.name not in _ARGUMENTS or it.kind is it.POSITIONAL_ONLY:
            raise InputError(
                f"env.grader={name} has a parameter {it.name}, which cannot be filled by name. "
                f"{suggest(it.name, _ARGUMENTS)}"
            )
    takes_all = any(it.kind is it.VAR_KEYWORD for it in parameters)
    wanted = [it for it in _ARGUMENTS if takes_all or it in (each.name for each in named)]
    return wanted, [it.name for it in required]


def _in_a_thread(function: Callable[..., Any], arguments: dict[str, Any]) -> Awaitable[Any]:
    """A daemon, so that a function that never returns cannot keep a stopped job alive."""
    future: Future[Any] = Future()

    def call() -> None:
        with _one_at_a_time:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(**arguments))
                except StopIteration as error:
                    # An asyncio future cannot hold this one.
                    future.set_exception(RuntimeError(repr(error)))
                except BaseException as error:
                    future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return asyncio.wrap_future(future)
