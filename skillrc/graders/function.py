"""Grades with a user's Python function or `Grader` class."""

import asyncio
import copy
import importlib
import inspect
import json
import os
import pickle
import re
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue, PrivateAttr

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import digest
from skillrc.base.secrets import redact
from skillrc.base.settings import described, import_file, validate
from skillrc.executors.protocol import ExecutorError, StoppedError
from skillrc.graders.feedback import any_of, quoted, require_answer
from skillrc.graders.protocol import Attempt, Grade, Grader, GraderError, Judge, Problem
from skillrc.graders.user_code import (
    SEALED,
    ExtractingGrader,
    UsersCheck,
    beside_tasks,
    code_of,
    content_hash,
    grade_from,
    read_by,
)
from skillrc.graders.withheld import Watch
from skillrc.sandbox.processes import cpu_slot
from skillrc.sandbox.seal import Seal, read_plain

# A newcomer's function may keep its state in globals, so two never run at once.
_one_at_a_time = threading.Lock()

_ARGUMENTS = ("reply", "answer", "answers", "row", "workspace", "prompt")
_HOST = Path(__file__).with_name("function_host.py")
_RUNS_CODE = re.compile(
    rb"(?<![\w.])(exec|eval)\(|\b(subprocess|runpy|multiprocessing|os\.(system|popen))\b"
)
_LONGEST_RESULT = 10_000_000
_EXAMPLE = "as in env.grader=grade.py:grade or env.grader=package.module:grade"


def load_users_grader(name: str, options: Mapping[str, Any], home: Path | None) -> Grader:
    found, folder, files = _imported(name, home)
    grader: _UsersCode
    if isinstance(found, type) and issubclass(found, Grader):
        if inspect.isabstract(found):
            raise InputError(f"env.grader={name} has no method grade. Give it one.")
        inner = validate(found, options, "env.grading.")
        flags = {it: getattr(inner, it) for it in ("needs_answer", "needs_workspace", "can_settle")}
        grader = type("Guarded", (_Guarded,), {"__module__": __name__, **flags})()
        grader._inner, grader._options = inner, dict(options)
    else:
        grader = validate(Function, options, "env.grading.")
        grader._function = found
        grader._wanted, grader._required = _parameters(name, found)
    grader._name, grader._folder, grader._files = name, folder, files
    grader._source_hash = digest([content_hash(it) for it in files])
    return grader


class _UsersCode(UsersCheck):
    _name: str = PrivateAttr()
    _source_hash: str = PrivateAttr()
    _folder: Path = PrivateAttr()
    _files: Sequence[Path] = PrivateAttr()

    needs_answer = False

    @property
    def runs_replies(self) -> bool:
        return any(_RUNS_CODE.search(it.read_bytes()) for it in self._files)

    def private_files(self, problem: Problem) -> Sequence[Path]:
        return self._files

    def identity(self, problem: Problem) -> JsonValue:
        row = digest(json.dumps(dict(problem.row), default=str))
        return [super().identity(problem), self._name.rpartition(":")[2], self._source_hash, row]

    @cached_property
    def _code(self) -> list[Path]:
        return code_of(self._files)

    async def _call_sealed(
        self,
        seal: Seal,
        problem: Problem,
        workspace: Path | None,
        arguments: Mapping[str, Any],
        settings: Mapping[str, Any] | None = None,
        seconds: float | None = None,
    ) -> object:
        """Call the function, or the class with these `settings`, in a process of its own."""
        source, _, name = self._name.rpartition(":")
        source = str(self._files[0]) if source.endswith(".py") else source
        call = {"folder": str(self._folder), "source": source, "name": name, "settings": settings}
        cells = (it for it in problem.row.values() if isinstance(it, str))
        named = (beside_tasks(it, problem) for it in cells if not re.match(r"[/~.]|$", it))
        async with cpu_slot():
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                scratch = Path(os.path.realpath(folder))  # noqa: ASYNC240
                job, report = scratch / "job", scratch / "report"
                job.write_bytes(pickle.dumps(call | {"arguments": dict(arguments)}))
                watch = Watch(seal, scratch, self._code)
                try:
                    ran = await seal.run(
                        [sys.executable, "-P", str(_HOST), str(job), str(report)],
                        programs=[_HOST, *self._files, *filter(None, [problem.folder])],
                        files=[
                            *read_by(self._code, problem),
                            *problem.images,
                            *(it for it in named if it and it.is_file()),
                        ],
                        scratch=scratch,
                        cwd=Path.cwd(),
                        writable=[workspace] if workspace else [],
                        env=watch.env,
                        seconds=seconds,
                    )
                except InputError as error:
                    raise GraderError(str(error)) from None
                watch.confirm(workspace, os.environ)
                written = read_plain(report, _LONGEST_RESULT)
        if ran.timed_out:
            raise _late(seconds or 0)
        told = {"crash": f"(exit code {ran.exit_code})"}
        with suppress(ValueError, TypeError, RecursionError):
            told = told if ran.interrupted else dict(json.loads(written))
        if "result" not in told:
            crash = redact(str(told.get("crash")))
            raise GraderError(
                f"The grader {self._name} failed on the task {problem.id} {crash}. {SEALED}"
            )
        return told["result"]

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


class Function(_UsersCode, ExtractingGrader):
    timeout: float = Field(600, gt=0, le=10**6)
    _function: Callable[..., Any] = PrivateAttr()
    _wanted: Sequence[str] = PrivateAttr()
    _required: Sequence[str] = PrivateAttr()

    def check(self, problem: Problem) -> None:
        if "answer" in self._required:
            require_answer(problem)

    async def grade_answer(self, problem: Problem, workspace: Path | None, reply: str) -> Grade:
        known = {
            "reply": reply,
            "answer": next(iter(problem.answers), None),
            "answers": list(problem.answers),
            "row": copy.deepcopy(dict(problem.row)),
            "workspace": workspace,
            "prompt": problem.prompt,
        }
        given = {it: known[it] for it in self._wanted}
        if seal := problem.seal:
            result = await self._call_sealed(seal, problem, workspace, given, seconds=self.timeout)
        else:
            with self._blamed(problem):
                result = await _call_within(self.timeout, partial(self._function, **given))
        expected = f"Expected {any_of(problem.answers)}. " if problem.answers else ""
        who = f"On the task {problem.id}, the grader {self._name}"
        return grade_from(result, who, f"{expected}Read {quoted(reply)} from the reply.")


class _Guarded(_UsersCode):
    """A user's `Grader`, whose crashes are told from ours and whose edits are noticed."""

    _inner: Grader = PrivateAttr()
    _options: Mapping[str, Any] = PrivateAttr()

    @property
    def needs_judge(self) -> bool:
        return self._inner.needs_judge

    async def settle(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade | None:
        with self._blamed(problem):
            return await self._inner.settle(problem, attempt, judge)

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        if seal := problem.seal:
            own = replace(problem, seal=None, all_answers=frozenset(), row=dict(problem.row))
            given = {"problem": own, "attempt": attempt, "judge": None}
            result = await self._call_sealed(seal, problem, attempt.workspace, given, self._options)
        else:
            with self._blamed(problem):
                result = self._inner.grade(problem, attempt, judge)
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


def _imported(name: str, home: Path | None) -> tuple[Any, Path, list[Path]]:
    """The object, the folder that it imports from, and its source files."""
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
    return found, Path(folder), [Path(it) for it in files if it and Path(it).is_file()]


def _parameters(name: str, function: Any) -> tuple[list[str], list[str]]:
    """The names of the parameters that the function takes from us, and of those it requires."""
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


async def _call_within(seconds: float, function: Callable[[], object]) -> object:
    """Call a sync or async function with a time limit, which starts when its turn comes."""
    late = _late(seconds)
    future: Future[object] = Future()

    def call() -> None:
        with suppress(InvalidStateError):
            try:
                future.set_result(function())
            except StopIteration as error:
                # An asyncio future cannot hold this one.
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    def take_turn() -> None:
        with _one_at_a_time, suppress(InvalidStateError):
            if future.set_running_or_notify_cancel():
                _started(call).join(seconds)
                future.set_exception(late)

    _started(take_turn)
    result = await asyncio.wrap_future(future)
    if not inspect.isawaitable(result):
        return result
    try:
        async with asyncio.timeout(seconds) as limit:
            return await result
    except TimeoutError:
        if limit.expired():
            raise late from None
        raise


def _late(seconds: float) -> GraderError:
    return GraderError(
        f"The grader did not return within {seconds:g} s. Mend it, or raise env.grading.timeout."
    )


def _started(work: Callable[[], None]) -> threading.Thread:
    """Start a daemon thread, so that a function that never returns cannot keep a job alive."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
