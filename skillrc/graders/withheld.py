"""Notices that the sandbox withholds what a check needs, which would change scores in silence.

Before a launch the check is tried with and without the user's files. In each grade its Python
is watched, since a check may reach for a file only once the agent has done its part.
"""

import os
import re
import shutil
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.text import printable
from skillrc.graders.protocol import Grade, GraderError
from skillrc.sandbox.processes import ProcessResult
from skillrc.sandbox.seal import Seal, _passed, leads_to_copies, read_plain

_WATCHER = Path(__file__).with_name("watcher.py")
_LONGEST_LOG = 10_000_000
_LONGEST_SCRIPT = 2_000_000
_OF_THE_KERNEL = ("/proc/", "/sys/", "/dev/")
_SET_FOR_A_RUN = {"HOME", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_"}
_READS_A_VARIABLE = re.compile(
    r"""(?:\$\{?|\b(?:environ|getenv|env|ENV)(?:\.get|\.fetch)?[.(\[{]\s*["']?)([A-Za-z_]\w*)"""
)
_NOT_FOUND = re.compile(
    r"""(/[^\s:'"]+)['"]?: No such file|no such file or directory[:,] (?:\w+ )?['"](/[^'"]+)""",
    re.I,
)
# Whole outputs differ from run to run, in times, paths and order.
_TELLING = re.compile(
    r"no such file|not found|no module named|can(?:not|'t) (?:find|open)|does not exist"
    r"|permission denied|read-only file system|unbound variable|not set|connect to the docker"
    r"|(?:gave|exit code) \d+|\b\d+ (?:passed|failed|skipped|errors?)\b",
    re.I,
)
# Both tries lack these, though the user does not.
_OF_ANY_SANDBOX = {"read-only file system", "connect to the docker"}
# So that a flaky check is seldom taken for one that the sandbox changes.
_TRIES = 3


class WithheldError(GraderError):
    def __init__(self, name: str) -> None:
        key = "readable" if name.startswith("/") else "variables"
        super().__init__(
            f"The check looks for {printable(name, '?')[:300]}, which the sandbox withholds, so "
            f"its score would be wrong. Name it in env.checks.{key} (docs/sandbox.md)."
        )


class Watch:
    """Watches the Python files `own` during one sealed run, which must get `env`."""

    def __init__(self, seal: Seal, scratch: Path, own: Collection[Path]) -> None:
        self._scratch = scratch.resolve()
        self._folder = self._scratch / "watch"
        self.env: dict[str, str] = {}
        if not seal.shows_all:
            self._folder.mkdir()
            shutil.copy(_WATCHER, self._folder / "sitecustomize.py")
            names = {os.fsencode(it) for file in own for it in (file, file.resolve())}
            (self._folder / "own").write_bytes(b"\0".join(names))
            paths = filter(None, (str(self._folder), os.environ.get("PYTHONPATH")))
            self.env["PYTHONPATH"] = os.pathsep.join(paths)
        # A check that looks below ~ finds there what the user has named.
        for path in sorted(Path(os.path.normpath(it)) for it in seal.readable):
            if Path.home() in path.parents:
                link = self._scratch / "home" / path.relative_to(Path.home())
                if not link.exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)

    def confirm(self, workspace: Path | None, variables: Mapping[str, str]) -> None:
        """Raise if the check missed a file, or one of these variables, that is there outside."""
        log = os.fsdecode(read_plain(self._folder / "log", _LONGEST_LOG))
        records = [it.split("\0") for it in log.split("\0\0") if "\0" in it]
        for kind, name, *entries in records:
            # What it then looks for in a folder that it has made is still watched.
            if kind != "listed" and ["made", name] in records:
                continue
            if kind == "variable":
                if name in variables and name in _passed(["*"]):
                    raise WithheldError(name)
            elif path := self._outside(name, workspace):
                with suppress(OSError):
                    if kind == "missing" or _plain_entries(path) - {*entries}:
                        raise WithheldError(str(path))

    def doubted(self, grade: Grade, ran: ProcessResult, workspace: Path) -> Grade:
        """In doubt if some program, the check's or the agent's, says that it missed such a file."""
        lines = (it[:1000] for it in f"{ran.stdout}\n{ran.stderr}".splitlines())
        for name in ("".join(it) for line in lines for it in _NOT_FOUND.findall(line)):
            if self.env and (path := self._outside(name, workspace)):
                feedback = f"{WithheldError(str(path))} {grade.feedback}"
                return Grade(grade.score, feedback, "unsure_grader")
        return grade

    def _outside(self, name: str, workspace: Path | None) -> Path | None:
        """What the check would have found under this name without the sandbox, if anything."""
        path, home = Path(name), self._scratch / "home"
        if home in path.parents:
            path = Path.home() / path.relative_to(home)
        elif any(path.is_relative_to(it) for it in (self._scratch, workspace) if it):
            return None
        is_there = not f"{path}/".startswith(_OF_THE_KERNEL) and os.path.exists(path)  # noqa: PTH110
        return path if is_there and path.is_absolute() else None


def _plain_entries(folder: Path) -> set[str]:
    return {it.name for it in folder.iterdir() if not it.name.startswith((".", "__pycache__"))}


def variables_withheld(scripts: Iterable[Path], passed: Iterable[str]) -> Iterator[str]:
    """The variables that these scripts read by name, and that are set here but not `passed`."""
    withheld = _passed(["*"]).keys() - _passed(passed).keys() - _SET_FOR_A_RUN
    for script in sorted(scripts):
        with suppress(OSError), script.open(encoding="utf-8", errors="replace") as file:
            text = file.read(_LONGEST_SCRIPT)
            for name in sorted(withheld.intersection(_READS_A_VARIABLE.findall(text))):
                # A shell script may have a variable of its own by that name.
                if "\0" not in text and not re.search(rf"\b{name}=(?!.*\b{name}\b)", text):
                    yield name


class _Outcome(NamedTuple):
    score: float | None
    signs: frozenset[str]


async def confirm_lacks_nothing(
    seal: Seal, grade: Callable[[Seal], Awaitable[Grade]], task: str
) -> None:
    """Raise unless `grade`, which must run no agent's code, ends alike with the user's files."""
    # The task's code must not send away what it reads, and the two tries must be alike.
    seal, said = replace(seal, offline=True), {}

    async def outcome(within: Seal) -> _Outcome:
        try:
            graded = await grade(within)
            score, text = graded.score, graded.feedback
        except WithheldError as error:
            raise InputError(str(error)) from None
        except (GraderError, OSError) as error:
            score, text = None, str(error)
        said[within is seal] = f"{'no score' if score is None else f'{score:g}'}. {text[-700:]}"
        return _Outcome(score, frozenset(_TELLING.findall(text.lower())))

    seen = set()
    for _ in range(_TRIES):
        # In turn, as two at once may want the same port.
        sealed = await outcome(seal)
        if not leads_to_copies(seal.kind):  # only bubblewrap can show all
            return
        shown = await outcome(replace(seal, shows_all=True))
        seen.add((sealed, shown))
        is_alike = sealed.score == shown.score and sealed.signs <= shown.signs - _OF_ANY_SANDBOX
        if len(seen) > 1 or is_alike:
            return
    raise InputError(
        f"On the task {task}, before any agent's work, the check ends otherwise in the sandbox, "
        "so its scores would be wrong. Name what it lacks in env.checks.readable or "
        "env.checks.variables, or set env.checks.sandbox=none, which marks the study.\n"
        f"Sealed: {said[True]}\nWith your files, read-only: {said[False]}"
    )
