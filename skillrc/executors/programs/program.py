"""Runs an agent program, a command or a Python function, once for each call."""

import asyncio
import difflib
import errno
import os
import re
import shlex
import shutil
import subprocess
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, field_validator

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import file_hash
from skillrc.base.secrets import (
    confirm_no_secret_in,
    is_secret,
    public_url,
    redact,
    without_secrets,
)
from skillrc.base.settings import Settings
from skillrc.base.text import printable
from skillrc.executors.programs.output import DIALECTS, reply_of
from skillrc.executors.programs.workspace import (
    confirm_no_instructions_above,
    fresh_copy,
    installed,
    real,
    remove_abandoned_copies,
    save,
    snapshot,
)
from skillrc.executors.protocol import Assignment, ExecutorError, Reply, Request
from skillrc.sandbox.processes import ProcessResult, run_process

_PLACEHOLDERS = ("prompt", "prompt_file", "skill", "model", "folder", "report")
LONGEST_ARGUMENT = 131_000
"""In bytes. Linux takes 128 KiB."""
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(_PLACEHOLDERS)})\}}")
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".yaml", ".yml", ".toml")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi)?sh|python[\d.]*|node|perl|ruby")
_CODE_FOLLOWS = re.compile(r"-[a-z]*c|-e|--eval")

_MAX_OUTPUT = 50_000_000
# A shorter value, such as the password "postgres", may well belong in the agent's work.
_SHORTEST_KEY = 12
_OUR_VARIABLES = ("SKILLRC_", "SUBMITIT_", "HYDRA_", "OLDPWD")

_HOST = str(Path(__file__).with_name("function_host.py"))


def _text(value: Any) -> Any:
    """Turn a number or a boolean from YAML back into text."""
    return str(value).lower() if isinstance(value, int | float) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _split(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value or ()


_Text = Annotated[str, BeforeValidator(_text)]
_Arguments = Annotated[tuple[_Text, ...], BeforeValidator(_split)]
_Places = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Program(Settings):
    """Base of the executors that run an agent program."""

    model: str | None = None
    install: _Places = Field(("prompt",), min_length=1)
    """`prompt`, a file or a skills folder. The first that suits the skill is used."""
    user_files: _Places = ()
    """What the program loads for its user in every folder."""
    timeout: float = Field(1800, gt=0)
    env: dict[str, _Text] = Field(default_factory=dict)
    output: str = "plain"
    outage: re.Pattern[str] | None = None

    @field_validator("install")
    @classmethod
    def _stay_inside(cls, places: tuple[str, ...]) -> tuple[str, ...]:
        for path in map(PurePosixPath, places):
            if not path.parts or path.parts[0] in ("/", "~") or ".." in path.parts:
                raise ValueError("it should be prompt, or a path within the task's folder")
        return places

    @field_validator("output")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in DIALECTS:
            raise ValueError(suggest(name, DIALECTS).removesuffix("."))
        return name

    @property
    @abstractmethod
    def line(self) -> "_CommandLine": ...

    @abstractmethod
    def _code_identity(self) -> Mapping[str, JsonValue]: ...

    def identity(self) -> Mapping[str, JsonValue]:
        variables = self._variables()
        addresses = filter(None, map(variables.get, DIALECTS[self.output].addresses))
        return {
            **self._code_identity(),
            "model": self.model,
            "addresses": [*map(public_url, addresses)],
            "env": {name: redact(it) for name, it in without_secrets(self.env).items()},
            "timeout": self.timeout,
            "output": self.output,
        }

    async def check(self) -> None:
        confirm_no_instructions_above()
        await asyncio.to_thread(remove_abandoned_copies)
        self._program()
        if self.line.uses("model") and not self.model:
            raise InputError("executor.command has {model}. Add executor.model=NAME.")

    async def complete(self, request: Request) -> Reply:
        if (task := request.assignment) is None:
            raise ExecutorError("An agent program only plays tasks. Name a model.", fatal=True)
        try:
            self._confirm_unchanged()
            async with fresh_copy(task.folder) as workspace:
                before = await asyncio.to_thread(snapshot, workspace)
                with installed(workspace, task.files):
                    finished, report = await self._run(request.user, task, workspace)
                name, keys = Path(self._program()).name, self._keys()
                reply = reply_of(name, finished, report, self.output, self.outage, keys, request)
                try:
                    changes, kept = await asyncio.to_thread(
                        save, workspace, before, task.keep_in, keys
                    )
                except OSError as error:
                    message = f"What {name} left in its folder cannot be saved: {error}"
                    raise ExecutorError(
                        message, fatal=True, fault="no_content", reply=reply
                    ) from None
        except InputError as error:
            raise ExecutorError(str(error), fatal=True) from None
        except OSError as error:
            is_this_tasks = error.errno in (errno.E2BIG, errno.EINVAL)
            hint = " Use {prompt_file} or standard input." * is_this_tasks
            message = f"The agent program could not be run: {error}.{hint}"
            raise ExecutorError(message, fatal=not is_this_tasks) from None
        assert reply.run
        return replace(reply, run=replace(reply.run, changes=changes, kept=kept))

    async def close(self) -> None:
        pass

    async def _run(
        self, prompt: str, task: Assignment, workspace: Path
    ) -> tuple[ProcessResult, str]:
        prompt_file, report = workspace.with_name("prompt.txt"), workspace.with_name("report.json")
        prompt_file.write_text(prompt, "utf-8", "replace")
        values = {"prompt": prompt, "skill": task.skill, "model": self.model or ""}
        paths = {"prompt_file": prompt_file, "folder": workspace, "report": report}
        is_given = self.line.uses("prompt") or self.line.uses("prompt_file")
        finished = await run_process(
            self.line.filled(self._program(), values | {k: str(v) for k, v in paths.items()}),
            stdin="" if is_given else prompt,
            cwd=workspace,
            env=self._variables() | {"PWD": str(workspace), "AGENT_REPORT": str(report)},
            seconds=self.timeout,
            max_bytes=_MAX_OUTPUT,
        )
        if not report.is_file():
            return finished, ""
        with report.open(encoding="utf-8-sig", errors="replace") as file:
            return finished, file.read(_MAX_OUTPUT)

    def _confirm_unchanged(self) -> None:
        """Raise if the user's scripts, which each run reads anew, have changed."""
        if self._first_code_identity != self._code_identity():
            raise InputError(
                "The agent program changed while the study ran. Change it back to resume, or "
                "start a new study."
            )

    @cached_property
    def _first_code_identity(self) -> Mapping[str, JsonValue]:
        return self._code_identity()

    def _program(self) -> str:
        if program := self.line.program(self._variables().get("PATH")):
            return program
        raise InputError(
            f"The agent program {self.line.name} was not found, or is not executable. Install it, "
            "or put it on the PATH."
        )

    def _variables(self) -> dict[str, str]:
        return {k: v for k, v in os.environ.items() if not k.startswith(_OUR_VARIABLES)} | self.env

    def _keys(self) -> list[str]:
        keys = {
            value.strip()
            for name, value in (*os.environ.items(), *self.env.items())
            if len(value.strip()) >= _SHORTEST_KEY
            and (redact(value.strip()) == "***" or is_secret(name, value))
        }
        return sorted(keys, key=len, reverse=True)


class Command(Program):
    command: _Arguments = ()
    args: _Arguments = ()
    """Further arguments, so that a preset's command need not be typed again."""

    @cached_property
    def line(self) -> "_CommandLine":
        return _CommandLine((*self.command, *self.args) if self.command else ())

    def _code_identity(self) -> Mapping[str, JsonValue]:
        program, version = self.line.program(self._variables().get("PATH")), None
        if program and self.output != "plain":
            changed = Path(program).stat().st_mtime_ns
            version = _version(program, changed, self.output, tuple(self._variables().items()))
        return {"command": self.line.identity(), "version": version}


@cache
def _version(
    program: str, changed: int, output: str, variables: tuple[tuple[str, str], ...]
) -> str | None:
    if package := DIALECTS[output].package:
        found = real(Path(program)).parent.parent.glob(f"lib/*/*-packages/{package}-*.dist-info")
        return next((it.stem.partition("-")[2] for it in found), None)
    try:
        said = subprocess.run(
            [program, "--version"], input=b"", capture_output=True, timeout=120, env=dict(variables)
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{program} --version failed ({error}). Check its install.") from None
    number = re.search(rb"\d+\.\d[\w.+-]*", said.stdout)
    return number[0].decode() if number else None


class Function(Program):
    """A Python function as an agent program. It gets its own process, which can be stopped."""

    function: str | None = None

    @cached_property
    def line(self) -> "_CommandLine":
        return _CommandLine([*self._start(), "{model}" if self.model else "", "{report}"])

    async def check(self) -> None:
        await super().check()
        async with fresh_copy(None) as folder:
            finished = await run_process(
                self._start(), cwd=folder, env=self._variables(), seconds=max(self.timeout, 120)
            )
        if finished.exit_code:
            last = redact(finished.stderr).strip().rpartition("\n")[2][-300:]
            raise InputError(
                f"executor.function={self.function} cannot be loaded. " + printable(last, "")
            )

    def _code_identity(self) -> Mapping[str, JsonValue]:
        module, name = self._parts()
        file = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py")
        source = _hash(file) if file.is_file() else None
        return {"function": f"{Path(module).name}:{name}", "source": source}

    def _start(self) -> list[str]:
        # With -P, no module of ours or of the task's folder stands in for one of the user's.
        return [sys.executable, "-P", _HOST, str(Path.cwd()), *self._parts()]

    def _parts(self) -> tuple[str, str]:
        module, _, name = (self.function or "").rpartition(":")
        if not module or not name.isidentifier():
            raise InputError("Name the function, as in executor.function=agent.py:run.")
        return str(Path(module).expanduser()), name


class _CommandLine:
    """A command's arguments, with placeholders. No shell ever reads a task's text."""

    def __init__(self, arguments: Sequence[str]) -> None:
        _check_arguments(arguments)
        self._arguments, self.name = arguments, arguments[0]

    def uses(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in argument for argument in self._arguments)

    def program(self, path: str | None) -> str | None:
        """The program's path, on the PATH or else beside skillrc's Python."""
        name = os.path.expanduser(self.name)  # noqa: PTH111 (Path would drop ./)
        found = shutil.which(name, path=path) or shutil.which(
            name, path=Path(sys.executable).parent
        )
        return found and str(Path(found).absolute())

    def identity(self) -> JsonValue:
        """The arguments, with each of the user's scripts as its name and hash."""
        return [
            f"{file.name}@{_hash(file)}" if (file := self._script(index)) else redact(argument)
            for index, argument in enumerate(self._arguments)
        ]

    def filled(self, program: str, values: Mapping[str, str]) -> list[str]:
        def fill(argument: str) -> str:
            # In one pass, so that braces in a task's text stay as they are.
            text = _PLACEHOLDER.sub(lambda found: values[found[1]], argument)
            would_be_an_option = text.startswith("-") and not argument.startswith("-")
            return f" {text}" if would_be_an_option else text

        rest = list(enumerate(self._arguments))[1:]
        return [program, *(str(self._script(index) or fill(it)) for index, it in rest)]

    def _script(self, index: int) -> Path | None:
        """The absolute path of an argument that is a script, since a run starts elsewhere."""
        name = os.path.expanduser(self._arguments[index])  # noqa: PTH111
        is_named = name.endswith(_SCRIPTS) if index else "/" in name and _is_a_script(name)
        return Path(name).absolute() if is_named and os.path.isfile(name) else None  # noqa: PTH113


def _is_a_script(name: str) -> bool:
    try:
        with Path(name).open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False


def _hash(file: Path) -> str:
    return file_hash(file)[:16]


def _check_arguments(arguments: Sequence[str]) -> None:
    if not arguments:
        raise InputError('executor=command needs a program, as in executor.command="./agent".')
    confirm_no_secret_in(arguments, "executor.command")
    for name in re.findall(r"(?<!\$)\{(\w+)\}", " ".join(arguments)):
        close = difflib.get_close_matches(name.lower(), _PLACEHOLDERS, n=1, cutoff=0.8)
        if name not in _PLACEHOLDERS and (close or name == "task"):
            meant = close[0] if close else "prompt"
            raise InputError(f"executor.command has no {{{name}}}. Did you mean {{{meant}}}?")
    is_interpreting = False
    for before, argument in pairwise(arguments):
        is_interpreting = is_interpreting or bool(_INTERPRETER.fullmatch(Path(before).name))
        is_interpreting = is_interpreting and not before.endswith(_SCRIPTS) and before != "-m"
        is_code = is_interpreting and _CODE_FOLLOWS.fullmatch(before)
        if is_code and re.search(r"\{(prompt|skill)\}", argument):
            raise InputError(
                f"After {before}, executor.command would run a task's text as code. Pass "
                "{prompt} as an argument of its own, or use {prompt_file} or standard input."
            )
