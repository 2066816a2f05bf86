"""Grades by running a user's program."""

import asyncio
import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from pydantic import Field, JsonValue

from skillrc.base.errors import InputError, suggest
from skillrc.base.secrets import confirm_no_secret_in, redact, without_credentials
from skillrc.graders.protocol import Attempt, Grade, GraderError, Problem
from skillrc.graders.user_code import (
    SCRIPTS,
    SEALED,
    ExtractingGrader,
    beside_tasks,
    code_of,
    content_hash,
    copy_folder,
    copy_over,
    grade_from,
    pytest_files,
    read_by,
)
from skillrc.graders.withheld import Watch, WithheldError, variables_withheld
from skillrc.sandbox.processes import ProcessResult, cpu_slot, run_process

_PATH_PLACEHOLDERS = ("reply_file", "workspace", "home")
"""Placeholders for paths, which differ from run to run without changing the grade."""
_PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|(?<!\$)\{([^{}]+)\}")
_OPERATOR = re.compile(r"&&|\|\|?|;|<|[12]?>>?|2>&1")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi)?sh|python[\d.]*|node|perl|ruby")
_CODE_FOLLOWS = re.compile(r"-[a-zA-Z]*c|--eval")

_MAX_ARGUMENT_BYTES = 131_000
_UNFILLED = {name: f"{{{name}}}" for name in _PATH_PLACEHOLDERS}

_FRAME = re.compile(r'^  File "(.+)", line \d+', re.M)
_EXCEPTION = re.compile(r"^(\w[\w.]*)(?::|$)", re.M)
_NO_MODULE = re.compile(r"\S*python[\d.]*: No module named \S+")
_TEST_SUMMARY = re.compile(r"^(FAILED \(|Ran \d+ tests? in )", re.M)
_NAMED_LIKE_A_CHECK = re.compile(r"(check|test|grade|verify)\w*\.py")

_CONTROL_CODE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\0-\x08\x0b-\x1f\x7f-\x9f]")
_MAX_OUTPUT = 1500


class Command(ExtractingGrader):
    command: str | list[str | int] | None = None
    column: str | None = None
    hidden: str | None = None
    """A file or folder that is copied over the workspace first."""
    timeout: float = Field(120, gt=0)
    fail_codes: tuple[int, ...] = (1,)

    needs_answer = False

    def check(self, problem: Problem) -> None:
        _Check(self, problem).confirm()

    def identity(self, problem: Problem) -> JsonValue:
        check = _Check(self, problem)
        paths = [*check.named.values(), check.hidden, problem.folder]
        for path in set(paths) - self._hashes.keys():
            self._hashes[path] = content_hash(path) if path else None
        return [super().identity(problem), [*check.portable], [self._hashes[it] for it in paths]]

    def own_files(self, problem: Problem) -> Sequence[Path]:
        # `check` tells what is wrong. A script that is named without {home} is the task's own.
        with suppress(InputError):
            check = _Check(self, replace(problem, folder=None))
            named = [file for place, file in check.named.items() if "{home}" in check.words[place]]
            return [*named, *filter(None, [check.hidden])]
        return ()

    def private_files(self, problem: Problem) -> Sequence[Path]:
        # `check` tells what is wrong.
        with suppress(InputError):
            check = _Check(self, problem)
            # Not a program such as /usr/bin/python, which the agent may need too.
            own = (it for place, it in check.named.items() if place or it.suffix in SCRIPTS)
            return [*own, *filter(None, [check.hidden])]
        return ()

    def confirm_has_variables(self, problems: Sequence[Problem], passed: Sequence[str]) -> None:
        scripts: set[Path] = set()
        for problem in problems:
            # `check` tells what is wrong, if the task is played.
            with suppress(InputError):
                check = _Check(self, problem)
                hidden = [check.hidden, *check.hidden.glob("*")] if check.hidden else []
                scripts.update(check.scripts(), (it for it in hidden if it.suffix in SCRIPTS))
        code = code_of([it for it in scripts if it.suffix != ".py"])
        for name in variables_withheld((it for it in code if it.suffix != ".py"), passed):
            if name in without_credentials(os.environ):
                raise InputError(str(WithheldError(name)))

    async def grade_answer(self, problem: Problem, workspace: Path | None, reply: str) -> Grade:
        async with cpu_slot():
            scratch = tempfile.TemporaryDirectory(prefix="skillrc-", ignore_cleanup_errors=True)
            try:
                check = _Check(self, problem)
                return await self._run(check, Attempt(reply, workspace), Path(scratch.name))
            except InputError as error:
                raise GraderError(str(error)) from None
            finally:
                await asyncio.to_thread(scratch.cleanup)

    async def _run(self, check: "_Check", attempt: Attempt, scratch: Path) -> Grade:
        paths, hidden = await asyncio.to_thread(_prepare, check, attempt, scratch)
        arguments, workspace = check.arguments(paths), paths["workspace"]
        env, seal = {"SKILLRC_REPLY_FILE": str(paths["reply_file"])}, check.problem.seal
        watch = None
        if seal:
            scripts = await asyncio.to_thread(code_of, check.scripts())
            watch = Watch(seal, scratch, [*scripts, *hidden])
            own, files = [*check.shown(), *scripts], read_by(scripts, check.problem)
            env |= watch.env
            run = partial(
                seal.run, programs=own, files=files, scratch=scratch, writable=[workspace], env=env
            )
        else:
            run = partial(run_process, env=without_credentials(os.environ) | env)
        try:
            ran = await run(arguments, stdin=attempt.reply, cwd=workspace, seconds=self.timeout)
        except OSError as error:
            is_agents = (
                arguments[0].startswith(f"{workspace}/") and Path(arguments[0]) not in hidden
            )
            if is_agents and error.errno:
                return Grade(0, f"{check.words[0]} could not be run: {error.strerror}.")
            raise
        if watch:
            watch.confirm(workspace, without_credentials(os.environ))
        grade = self._grade_of(ran, check, arguments, paths, hidden)
        return watch.doubted(grade, ran, workspace) if watch else grade

    def _grade_of(
        self,
        ran: ProcessResult,
        check: "_Check",
        arguments: list[str],
        paths: Mapping[str, Path],
        hidden: Collection[Path],
    ) -> Grade:
        who, output = f"The check of the task {check.problem.id}", _output(ran, paths)
        workspace, hint = paths["workspace"], f"{SEALED} " if check.problem.seal else ""
        if ran.interrupted:
            raise GraderError(f"{who} was interrupted, as by a scheduler.")
        shown = f"`{redact(shlex.join(check.portable))[:300]}`"
        if ran.timed_out:
            late = f"Failed: {shown} did not end within {self.timeout:g} s. {output}"
            return Grade(0, late, "time_limit")
        code, verdict = ran.exit_code, _printed_verdict(ran.stdout)
        if code > 1 and _script_is_missing(arguments, workspace, ran.stderr):
            return Grade(0, f"Failed: the file that {shown} runs was not written.")
        if code and code not in self.fail_codes:
            codes = ",".join(map(str, (*self.fail_codes, code)))
            raise GraderError(
                f"{who} crashed with the exit code {code}. If that means a failed task, set "
                f"env.grading.fail_codes=[{codes}]. {hint}{output}"
            )
        agents = (workspace, paths["reply_file"])
        if code == 1 and _check_crashed(ran.stderr, agents, hidden, "-c" in arguments[1:3]):
            raise GraderError(
                f"{who} crashed. If the agent is to blame, catch the exception and exit with 1. "
                + hint
                + output
            )
        if verdict is not None:
            grade = grade_from(verdict, who, output)
            # The agent's code may have printed this, ahead of tests that failed.
            if not (code and grade.score == 1):
                return grade
        if code:
            return Grade(
                0, f"Failed: {shown} should exit with 0, and gave {code}. {output}".strip()
            )
        return Grade(1, f"Passed: {shown} exited with 0. {output}".strip())

    @cached_property
    def _hashes(self) -> dict[Path | None, str | None]:
        return {}


class _Check:
    """One task's command and its files. In `portable`, all is filled in but the paths."""

    def __init__(self, grader: Command, problem: Problem) -> None:
        column = grader.column or (None if grader.command else "check")
        if grader.column and column not in problem.row:
            raise InputError(
                f"The task {problem.id} has no column {column}. Set env.grading.column to one of: "
                f"{', '.join(problem.row)}."
            )
        command = problem.row.get(column or "") or grader.command
        if not command:
            raise InputError(
                f"The task {problem.id} has no check. Fill in its column {column}, or give one "
                "for all tasks, as in env.grading.command='python check.py'."
            )
        self.problem = problem
        try:
            self.words = _split(command)
            if command is grader.command:
                confirm_no_secret_in(self.words, "env.grading.command")
            _confirm_placeholders(self.words, problem)
            self.portable = [_filled(it, problem, _UNFILLED) for it in self.words]
            self.hidden = _hidden(grader.hidden or "", problem)
            self.named = self._named_files()
        except InputError:
            raise
        except ValueError as error:
            raise self._cannot_run(error) from None

    def confirm(self) -> None:
        words, named = self.portable, self.named
        longest = max(len(it.encode(errors="replace")) for it in words)
        if longest > _MAX_ARGUMENT_BYTES or "\0" in "".join(words):
            raise self._cannot_run(
                "an argument is too long, or has a NUL. Pass a file's name instead"
            )
        for place, word in enumerate(words):
            lies_ready = place in named or self._comes_with_workspace(word)
            may_be_made = word.startswith(("{workspace}", "{reply_file}"))
            if _is_script(words, place) and not lies_ready and not may_be_made:
                raise self._cannot_run(
                    f"{word} is not beside the task file. If the agent is to write it, name it "
                    f"{{workspace}}/{Path(word).name}"
                )
        if 0 in named and not os.access(named[0], os.X_OK):
            raise self._cannot_run(f"{words[0]} is not executable. Put python or sh before it")
        if not _is_script(words, 0) and not shutil.which(words[0]):
            raise self._cannot_run(f"there is no program {words[0]} on the PATH. Install it")

    def arguments(self, paths: Mapping[str, Path]) -> list[str]:
        words = [_filled(it, self.problem, paths) for it in self.words]
        arguments = list(words)
        for place, file in self.named.items():
            word = words[place]
            twin = paths["workspace"] / word
            if twin != file and twin.exists() and not _is_script(words, place):
                raise GraderError(
                    f"The check of {self.problem.id} names {word}, which is both beside the task "
                    f"file and in the workspace. Write {{home}}/{word} or {{workspace}}/{word}."
                )
            arguments[place] = str(file)
        if _is_script(words, 0) and "/" not in arguments[0]:
            arguments[0] = f"./{arguments[0]}"
        return arguments

    def scripts(self) -> list[Path]:
        """The check's own code outside the workspace."""
        named = self.named.items()
        scripts = [
            it for place, it in named if _is_script(self.words, place) or it.suffix in SCRIPTS
        ]
        if "pytest" in " ".join(self.words):
            scripts += pytest_files(self._outside(), self.problem)
        return scripts

    def shown(self) -> list[Path]:
        """The program, what the command names, and the task's folder as the agent got it."""
        program = not _is_script(self.words, 0) and shutil.which(self.portable[0])
        found = (program and Path(program).absolute(), *self._outside(), self.problem.folder)
        return [it for it in found if it]

    def _outside(self) -> list[Path]:
        home = self.problem.home.absolute()
        names = [it.partition("{home}/")[2] for it in self.portable]
        names += re.findall(r"\{home\}/([^\s'\";)]+)", " ".join(self.portable))
        names += [it for it in self.words[1:] if it.startswith("/")]
        # As in pytest's test_file.py::test_name.
        names += [it.partition("::")[0] for it in names]
        others = (home / it for it in names if it and os.path.exists(home / it))  # noqa: PTH110
        return [*self.named.values(), *others]

    def _named_files(self) -> dict[int, Path]:
        """The user's files outside the workspace, by their place in the command."""
        paths = {**_UNFILLED, "home": self.problem.home.absolute()}
        words = [_filled(it, self.problem, paths) for it in self.words]
        found = {}
        for place, word in enumerate(words):
            script = _is_script(words, place)
            is_text = self.words[place] in ("{answer}", "{prompt}")
            if (place or script) and not is_text and not self._comes_with_workspace(word):
                file = beside_tasks(word, self.problem, or_here=script)
                if file and file.is_file():
                    found[place] = file
        return found

    def _comes_with_workspace(self, word: str) -> bool:
        if self.hidden and self.hidden.is_file() and Path(word) == Path(self.hidden.name):
            return True
        folders = filter(None, (self.problem.folder, self.hidden))
        return not word.startswith("/") and any(os.path.isfile(it / word) for it in folders)  # noqa: PTH113

    def _cannot_run(self, reason: object) -> InputError:
        return InputError(f"The check of the task {self.problem.id} cannot run: {reason}.")


def _hidden(setting: str, problem: Problem) -> Path | None:
    if not (name := _filled(setting, problem, {"home": problem.home.absolute()})):
        return None
    if not (found := beside_tasks(name, problem, or_here=True)):
        raise ValueError(f"env.grading.hidden names {name}, which does not exist")
    if problem.folder and found.resolve().is_relative_to(problem.folder.resolve()):
        raise ValueError(f"{name} is in the task's folder, which the agent sees. Move it out")
    return found


def _prepare(check: _Check, attempt: Attempt, scratch: Path) -> tuple[dict[str, Path], list[Path]]:
    workspace = (attempt.workspace or scratch / "workspace").resolve()
    if not attempt.workspace and check.problem.folder:
        copy_folder(check.problem.folder, workspace)
    workspace.mkdir(exist_ok=True)
    reply_file, home = scratch.resolve() / "reply", check.problem.home.absolute()
    reply_file.write_bytes(attempt.reply.encode(errors="replace"))
    paths = {"workspace": workspace, "reply_file": reply_file, "home": home}
    return paths, copy_over(check.hidden, workspace) if check.hidden else []


def _script_is_missing(arguments: list[str], workspace: Path, stderr: str) -> bool:
    named = (it for it in arguments if it.startswith(f"{workspace}/") and it in stderr)
    return any(_is_script(arguments, arguments.index(it)) for it in named if not Path(it).exists())


def _printed_verdict(stdout: str) -> object:
    with suppress(ValueError, RecursionError):
        verdict = json.loads(stdout.strip().rpartition("\n")[2])
        if isinstance(verdict, dict) and "score" in verdict:
            return verdict
    return None


def _output(ran: ProcessResult, paths: Mapping[str, Path]) -> str:
    streams = []
    for text in (ran.stdout, ran.stderr):
        text = text.replace(str(paths["reply_file"]), "reply").replace(f"{paths['workspace']}/", "")
        streams.append(redact(_CONTROL_CODE.sub("", text[-4 * _MAX_OUTPUT :]))[-_MAX_OUTPUT:])
    text = "\n".join(filter(None, map(str.strip, streams)))
    return text and f"Its output ends:\n{text}"


def _check_crashed(
    stderr: str, scratch: Collection[Path], own: Collection[Path], inline: bool
) -> bool:
    """Whether a Python check died of an exception of its own, and not of a failed assertion.

    The agent's code is what lies in the `scratch` folders but for the check's `own` files, and what
    the check has passed to `exec`. An `inline` check, given with -c, is itself called <string>.
    """
    if _NO_MODULE.fullmatch(stderr.strip()):
        return True
    last = stderr.rpartition("Traceback (most recent call last):")[2]
    frames = list(_FRAME.finditer(last))
    raised = _EXCEPTION.search(last, frames[-1].end()) if frames else None
    if not raised or raised[1] == "AssertionError" or _TEST_SUMMARY.search(last):
        return False
    names = [it[1] for it in frames if not it[1].startswith("<frozen")][inline:]
    # As in: cannot import name 'solve' from 'solution' (/workspace/solution.py)
    names += re.findall(r"\((/.+\.py)\)", last[raised.start() :])
    return not any(it.startswith("<") or _is_agents(Path(it), scratch, own) for it in names)


def _is_agents(file: Path, scratch: Collection[Path], own: Collection[Path]) -> bool:
    if file in own or _NAMED_LIKE_A_CHECK.fullmatch(file.name):
        return False
    return not file.is_absolute() or any(map(file.is_relative_to, scratch))


# A command's words and placeholders


def _split(command: object) -> list[str]:
    """The words of a command. `ValueError` says what is wrong with it."""
    if isinstance(command, str) and re.match(r'\s*\[\s*"', command):
        command = json.loads(command)
    if isinstance(command, str):
        words = shlex.split(command)
        bare = re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "_", command).strip()
        if "\n" in bare or any(map(_OPERATOR.fullmatch, bare.split())) or "; " in bare:
            raise ValueError("no shell reads it, so put pipes, && and the like in a script")
    elif isinstance(command, list | tuple):
        words = [it if isinstance(it, str) else json.dumps(it) for it in command]
    else:
        words = []
    if not words or not words[0]:
        raise ValueError("it is empty")
    return words


def _filled(word: str, problem: Problem, paths: Mapping[str, object]) -> str:
    """Fill a word's placeholders in one pass, so that filled text is never read for more."""
    values = {**_columns(problem), **paths}

    def value(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if name in values:
            it = values[name]
            if isinstance(it, list | tuple | dict):
                return json.dumps(it, ensure_ascii=False, default=str)
            return "" if it is None else str(it)
        if name and name.isidentifier():
            raise ValueError(
                f"there is no column {name}; for the braces themselves write {{{{{name}}}}}. "
                + suggest(name, values).removesuffix(".")
            )
        return escaped or match[0]

    return _PLACEHOLDER.sub(value, word)


def _confirm_placeholders(words: Sequence[str], problem: Problem) -> None:
    """Refuse placeholders that were split, or that run as code, as in `sh -c 'grep {answer}'`."""
    for name in problem.row:
        if " ".join(words).count(f"{{{name}}}") > sum(it.count(f"{{{name}}}") for it in words):
            raise ValueError(f"{{{name}}} holds a space, so put it in quotes")
    columns, interpreter = _columns(problem).keys() - _PATH_PLACEHOLDERS, ""
    for place, word in enumerate(words[:-1]):
        if _INTERPRETER.fullmatch(Path(word).name):
            interpreter = Path(word).name
        evaluates = word == "-e" and interpreter in ("node", "perl", "ruby")
        if interpreter and (evaluates or _CODE_FOLLOWS.fullmatch(word)):
            code = next((it for it in words[place + 1 :] if not it.startswith("-")), "")
            if any(name in columns for _, name in _PLACEHOLDER.findall(code)):
                raise ValueError(
                    f"{interpreter} would run a column's text as code. Pass the column as an "
                    "argument of its own"
                )
            interpreter = ""


def _is_script(words: Sequence[str], place: int) -> bool:
    """Whether this word is what the command runs, rather than something that it looks at."""
    if place == 0:
        return "/" in words[0] or words[0].endswith(SCRIPTS)
    runners = ("uv", "pytest", "Rscript", "julia", "npx", "deno", "bun")
    program = Path(words[0]).name
    if not (_INTERPRETER.fullmatch(program) or program in runners):
        return False
    if "-c" in words[:place] or ("-m" in words[:place] and "pytest" not in words):
        return False
    return [it.endswith(SCRIPTS) for it in words[: place + 1]] == [False] * place + [True]


def _columns(problem: Problem) -> dict[str, object]:
    answer = {"answer": problem.answers[0]} if problem.answers else {}
    return {"id": problem.id, "prompt": problem.prompt, **answer, **problem.row}
