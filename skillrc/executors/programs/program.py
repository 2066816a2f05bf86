"""Runs an agent program, a command or a Python function, once for each call."""

import asyncio
import errno
import os
import re
import shlex
import subprocess
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, field_validator

from skillrc.base.errors import InputError, suggest
from skillrc.base.paths import real_path
from skillrc.base.secrets import (
    is_secret,
    public_url,
    redact,
    without_secrets,
)
from skillrc.base.settings import Names, Settings
from skillrc.base.text import printable
from skillrc.executors.programs import home
from skillrc.executors.programs.command_line import CommandLine, script_hash
from skillrc.executors.programs.output import DIALECTS, reply_of
from skillrc.executors.programs.workspace import (
    confirm_no_instructions_above,
    fresh_copy,
    installed,
    remove_abandoned_copies,
    save,
    snapshot,
)
from skillrc.executors.protocol import Assignment, ExecutorError, Installed, Reply, Request
from skillrc.sandbox.installs import compile_libraries, linked_from, module_files
from skillrc.sandbox.processes import ProcessResult, run_process
from skillrc.sandbox.seal import Seal, SealKind, can_nest, confirm_works, existing, read_plain

_MAX_OUTPUT = 50_000_000
# A shorter value, such as the password "postgres", may well belong in the agent's work.
_SHORTEST_KEY = 12
_OUR_VARIABLES = ("SKILLRC_", "SUBMITIT_", "HYDRA_", "OLDPWD")

_CODEX_SANDBOX, _NO_CODEX_SANDBOX = "--sandbox=workspace-write", "--sandbox=danger-full-access"
_SEALED = (
    "It ran sealed. If it lacks a file, a variable or its login, name that in executor.readable, "
    "executor.variables or executor.login (docs/sandbox.md)."
)

_HOST = str(Path(__file__).with_name("function_host.py"))


def _text(value: Any) -> Any:
    """Turn a number or a boolean from YAML back into text."""
    return str(value).lower() if isinstance(value, int | float) else value


def _split(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value or ()


_Text = Annotated[str, BeforeValidator(_text)]
_Arguments = Annotated[tuple[_Text, ...], BeforeValidator(_split)]


class Program(Settings):
    """Base of the executors that run an agent program."""

    model: str | None = None
    install: Names = Field(("prompt",), min_length=1)
    """`prompt`, a file or a skills folder. The first that suits the skill is used."""
    whole_skill: bool = False
    """Whether a skills folder gets all of the skill's files, and a control stand-ins for them."""
    override: str | None = None
    """A file that the program reads in place of `install`'s. If a task has it, it is used."""
    check_offer: bool = False
    """Whether to confirm before a launch that the program offers its model the skill."""
    user_files: Names = ()
    """What the program loads for its user in every folder, unless it is sealed."""
    sandbox: SealKind = "none"
    readable: Names = ()
    """Further files and folders that a sealed program may read."""
    variables: Names = ()
    """Names or patterns of further variables that it gets."""
    login: Names = ()
    """Further files in the user's home that hold its login."""
    inherit: Names = ()
    """The user's settings, hooks, plugins and instruction files that every arm is to get."""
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
    def line(self) -> CommandLine: ...

    @abstractmethod
    def _code_identity(self) -> Mapping[str, JsonValue]: ...

    @property
    def is_sealed(self) -> bool:
        return self.sandbox != "none"

    @property
    def inherited(self) -> dict[Path, Path]:
        """The files of `inherit`, by their place beside the task's folder."""
        return home.places(self.inherit, self._variables(), "executor.inherit")

    @property
    def passed(self) -> tuple[str, ...]:
        """The names and patterns of the variables that it gets sealed, besides the usual ones."""
        return (*home.needs_of(self.output, self.model).variables, *self.variables)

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
            **({"override": self.override} if self.override else {}),
            **({"sealed": self._seal_identity()} if self.is_sealed else {}),
        }

    def _seal_identity(self) -> JsonValue:
        return {
            "readable": [*sorted(map(home.identity_of, self.readable))],
            **({"variables": home.values_of(self.variables)} if self.variables else {}),
            "inherit": {str(place): home.content_of(it) for place, it in self.inherited.items()},
        }

    async def check(self) -> None:
        if self.is_sealed:
            confirm_works(self.sandbox, "executor.sandbox")
            existing(self.readable, "executor.readable")
            self._login_files()
            programs = [Path(self._program()), *self.scripts()]
            modules = home.needs_of(self.output, self.model).modules
            await asyncio.to_thread(compile_libraries, programs, modules, self._variables())
        else:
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
                with installed(workspace, self._placed(task, workspace)):
                    async with home.logged_in(workspace.parent, self._login_files()) as tokens:
                        finished, report = await self._run(request.user, task, workspace)
                name, keys = Path(self._program()).name, self._keys(tokens)
                try:
                    reply = reply_of(
                        name, finished, report, self.output, self.outage, keys, request
                    )
                except ExecutorError as error:
                    if self.is_sealed and not finished.interrupted:
                        error.args = (f"{error} {_SEALED}",)
                    raise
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

    async def rehearse(self, prompt: str, task: Assignment, host: Sequence[str]) -> ProcessResult:
        """Start a run through the command `host`, with no login, and no network if sealed."""
        async with fresh_copy(task.folder) as workspace:
            with installed(workspace, self._placed(task, workspace)):
                return (await self._run(prompt, task, workspace, host))[0]

    async def close(self) -> None:
        pass

    def _placed(self, task: Assignment, workspace: Path) -> Sequence[Installed]:
        if not (self.override and (workspace / self.override).is_file()):
            return task.files
        return [
            replace(it, path=self.override) if it.path in self.install else it for it in task.files
        ]

    async def _run(
        self, prompt: str, task: Assignment, workspace: Path, host: Sequence[str] = ()
    ) -> tuple[ProcessResult, str]:
        prompt_file, report = workspace.with_name("prompt.txt"), workspace.with_name("report.json")
        prompt_file.write_text(prompt, "utf-8", "replace")
        values = {"prompt": prompt, "skill": task.skill, "model": self.model or ""}
        paths = {"prompt_file": prompt_file, "folder": workspace, "report": report}
        is_given = self.line.uses("prompt") or self.line.uses("prompt_file")
        line = self.line.filled(self._program(), values | {k: str(v) for k, v in paths.items()})
        finished = await self.start(
            [*host, *line],
            workspace,
            stdin="" if is_given else prompt,
            env={"AGENT_REPORT": str(report)},
            task=task,
            offline=bool(host),
        )
        return finished, read_plain(report, _MAX_OUTPUT).decode("utf-8-sig", "replace")

    async def start(
        self,
        arguments: Sequence[str],
        workspace: Path,
        *,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        task: Assignment | None = None,
        seconds: float | None = None,
        offline: bool = False,
    ) -> ProcessResult:
        """Run these arguments once in a `fresh_copy`, sealed as the program is, but for a login."""
        env, seconds = {"PWD": str(workspace), **(env or {})}, seconds or self.timeout
        if not self.is_sealed:
            env = self._variables() | env
            return await run_process(
                arguments,
                stdin=stdin,
                cwd=workspace,
                env=env,
                seconds=seconds,
                max_bytes=_MAX_OUTPUT,
            )
        if _CODEX_SANDBOX in arguments and not can_nest(self.sandbox):
            # Every command of Codex's would fail, and the episode would be scored all the same.
            arguments = [_NO_CODEX_SANDBOX if it == _CODEX_SANDBOX else it for it in arguments]
        inherited = self.inherited
        # These would lead out of the fresh home.
        given = {k: v for k, v in self.env.items() if k not in ("HOME", *home.MOVED_BY.values())}
        home.link_into(workspace.parent, inherited)
        readable = (*existing(self.readable, "executor.readable"), *inherited.values())
        seal = Seal(self.sandbox, (), readable, self.passed, offline)
        if task:
            seal = replace(seal, private=task.private, withheld=task.withheld, origin=task.origin)
        return await seal.run(
            arguments,
            programs=[Path(self._program()), *self.scripts()],
            files=linked_from(workspace),
            scratch=workspace.parent,
            cwd=workspace,
            env=given | env,
            stdin=stdin,
            seconds=seconds,
            max_bytes=_MAX_OUTPUT,
        )

    def scripts(self) -> list[Path]:
        return self.line.files()

    def _login_files(self) -> dict[Path, Path]:
        names = (*home.needs_of(self.output, self.model).login, *self.login)
        files = home.places(names, self._variables(), "executor.login") if self.is_sealed else {}
        if both := [it for it in files if any(map(it.is_relative_to, self.inherited))]:
            raise InputError(
                f"executor.inherit takes in the login {files[both[0]]}. Name the files and "
                "folders beside it instead."
            )
        return files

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

    def _keys(self, tokens: set[str]) -> list[str]:
        keys = {
            value.strip()
            for name, value in (*os.environ.items(), *self.env.items())
            if len(value.strip()) >= _SHORTEST_KEY
            and (redact(value.strip()) == "***" or is_secret(name, value))
        }
        return sorted(keys | tokens | self._keys_in_files, key=len, reverse=True)

    @cached_property
    def _keys_in_files(self) -> set[str]:
        readable = (Path(it).expanduser() for it in self.readable)
        shown = (*self.inherited.values(), *filter(Path.is_file, readable))
        return {key for it in shown for key in home.keys_in_settings(it)}


class Command(Program):
    command: _Arguments = ()
    args: _Arguments = ()
    """Further arguments, so that a preset's command need not be typed again."""
    clean: _Arguments = ()
    """Arguments that keep the user's own settings out. Left out if `inherit` asks for some."""

    @cached_property
    def line(self) -> CommandLine:
        clean = () if self.inherit else self.clean
        return CommandLine((*self.command, *clean, *self.args) if self.command else ())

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
        found = real_path(Path(program)).parent.parent.glob(
            f"lib/*/*-packages/{package}-*.dist-info"
        )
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
    def line(self) -> CommandLine:
        return CommandLine([*self._start(), "{model}" if self.model else "", "{report}"])

    async def check(self) -> None:
        await super().check()
        async with fresh_copy(None) as folder, home.logged_in(folder.parent, self._login_files()):
            finished = await self.start(self._start(), folder, seconds=max(self.timeout, 120))
        if finished.exit_code:
            last = redact(finished.stderr).strip().rpartition("\n")[2][-300:]
            raise InputError(
                f"executor.function={self.function} cannot be loaded. "
                + printable(last, "")
                + f" {_SEALED}" * self.is_sealed
            )

    def scripts(self) -> list[Path]:
        module = self._parts()[0]
        own = [Path(module)] if module.endswith(".py") else module_files(module, Path())
        return [Path(_HOST), *(it.absolute() for it in own)]

    def _code_identity(self) -> Mapping[str, JsonValue]:
        module, name = self._parts()
        file = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py")
        source = script_hash(file) if file.is_file() else None
        return {"function": f"{Path(module).name}:{name}", "source": source}

    def _start(self) -> list[str]:
        # With -P, no module of ours or of the task's folder stands in for one of the user's.
        return [sys.executable, "-P", _HOST, str(Path.cwd()), *self._parts()]

    def _parts(self) -> tuple[str, str]:
        module, _, name = (self.function or "").rpartition(":")
        if not module or not name.isidentifier():
            raise InputError("Name the function, as in executor.function=agent.py:run.")
        return str(Path(module).expanduser()), name
