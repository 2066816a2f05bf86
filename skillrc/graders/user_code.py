"""What the graders that run a user's code share: its files, and its result as a grade."""

import os
import reprlib
import shutil
import stat
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, get_args

from skillrc.base.files import remove
from skillrc.base.hashing import digest, file_hash
from skillrc.base.secrets import redact
from skillrc.base.settings import Names, Settings
from skillrc.graders.extraction import Extract, grade_extracted
from skillrc.graders.protocol import (
    Attempt,
    Grade,
    Grader,
    GraderDoubt,
    GraderError,
    Judge,
    Problem,
)
from skillrc.sandbox.installs import linked_from, mentioned_in, needed_by
from skillrc.sandbox.seal import SealKind

SCRIPTS = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".R", ".jl")
_IGNORED = ("__pycache__", ".pytest_cache", ".git", ".DS_Store")
_OF_PYTEST = ("conftest.py", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
SEALED = (
    "It ran sealed. If it lacks a file or a variable, name that in env.checks.readable or "
    "env.checks.variables (docs/sandbox.md)."
)


class Checks(Settings):
    """How a grader that may run an agent's or a model's code is sealed."""

    sandbox: SealKind = "none"
    readable: Names = ()
    variables: Names = ()


class UsersCheck(Grader):
    """A user's command or Python code, which runs within `problem.seal` if there is one."""

    @property
    def runs_replies(self) -> bool:
        """Whether it may run a model's reply as code."""
        return True

    def confirm_has_variables(self, problems: Sequence[Problem], passed: Sequence[str]) -> None:
        """Raise `InputError` if code that cannot be watched reads a variable that is withheld."""

    @abstractmethod
    def private_files(self, problem: Problem) -> Sequence[Path]:
        """The check's own files, which no agent may read."""


class ExtractingGrader(UsersCheck):
    """Gives a user's code the part of the reply that `extract` names."""

    extract: Extract = "whole"

    @abstractmethod
    async def grade_answer(self, problem: Problem, workspace: Path | None, reply: str) -> Grade: ...

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        grade = partial(self.grade_answer, problem, attempt.workspace)
        return await grade_extracted(self.extract, problem, attempt.reply, grade)


def beside_tasks(name: str, problem: Problem, *, or_here: bool = False) -> Path | None:
    """What `name` names beside the task file or, with `or_here`, in the current folder."""
    folders = (problem.home, Path()) if or_here else (problem.home,)
    found = (it / os.path.expanduser(name) for it in folders)  # noqa: PTH111
    # Unlike Path.exists, this takes any text, however long.
    return next((it.absolute() for it in found if os.path.exists(it)), None)  # noqa: PTH110


def code_of(scripts: Sequence[Path]) -> list[Path]:
    """A check's scripts, and the user's code that they import or start."""
    found = (it for it in needed_by(scripts, {"PATH": ""}) if it.suffix in SCRIPTS and it.is_file())
    return sorted({*scripts, *found})


def pytest_files(tests: Iterable[Path], problem: Problem) -> list[Path]:
    """What pytest reads by itself, in the tests' folders and up to the project's."""
    tops = (problem.home.absolute(), Path.cwd())
    folders = {
        it
        for test in tests
        for it in (test, *test.parents)
        if it == test.parent or any(map(it.is_relative_to, tops))
    }
    return [it / name for it in sorted(folders) for name in _OF_PYTEST if (it / name).is_file()]


def read_by(scripts: Sequence[Path], problem: Problem) -> Iterator[Path]:
    """A check's data: what its scripts name beside themselves, the task file or the launch."""
    for script in scripts:
        for folder in {script.parent, problem.home.absolute(), Path.cwd()}:
            yield from mentioned_in(script, folder)
    yield from linked_from(problem.folder)


def _files_in(folder: Path) -> list[Path]:
    """The files below a folder, relative to it."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [it for it in folders if it not in _IGNORED]
        paths = (Path(parent, it) for it in names if it not in _IGNORED)
        found += (it.relative_to(folder) for it in paths if it.is_file())
    return sorted(found)


def content_hash(path: Path) -> str:
    if path.is_dir():
        return digest([[it.as_posix(), content_hash(path / it)] for it in _files_in(path)])
    return file_hash(path)[:24]


def copy_folder(source: Path, target: Path) -> None:
    """Copy a folder and make the copy writable, even if the source is not."""
    shutil.copytree(source, target, symlinks=True)
    for path in (target, *target.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | stat.S_IWUSR)


def copy_over(source: Path, workspace: Path) -> list[Path]:
    """Copy a file, or what a folder holds, and never through a link that the agent has left."""
    folder = source if source.is_dir() else source.parent
    names = _files_in(source) if source.is_dir() else [Path(source.name)]
    for name in names:
        for parent in reversed(name.parents[:-1]):
            if (workspace / parent).is_symlink() or (workspace / parent).is_file():
                (workspace / parent).unlink()
            (workspace / parent).mkdir(exist_ok=True)
        remove(workspace / name)
        shutil.copy(folder / name, workspace / name)
    return [workspace / name for name in names]


def grade_from(result: object, who: str, usual_feedback: str) -> Grade:
    """The grade in what a user's function has returned, or their command has printed."""
    score: object = result
    feedback: object = None
    doubt: Any = None
    if isinstance(result, Grade):
        score, feedback, doubt = result.score, result.feedback, result.doubt
    elif isinstance(result, Mapping):
        score, feedback, doubt = map(result.get, ("score", "feedback", "doubt"))
    elif isinstance(result, tuple | list) and len(result) == 2:
        score, feedback = result
    if getattr(score, "shape", None) == () and hasattr(score, "item"):
        score = score.item()  # NumPy's booleans are no numbers
    score = float(score) if isinstance(score, Decimal) else score
    if not isinstance(score, Real) or score < 0 or not score <= 1:
        raise GraderError(
            f"{who} gave {redact(reprlib.repr(result))}. It should give true, false or a score "
            "from 0 to 1, with or without feedback."
        )
    said = f"Scored {float(score):.3g}. {usual_feedback}".strip() if not feedback else str(feedback)
    if doubt and doubt not in get_args(GraderDoubt):
        doubt = "unsure_grader"
    return Grade(float(score), redact(said), doubt or None)
