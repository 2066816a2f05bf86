"""Runs an untrusted Python script in a sandbox, and returns what it printed and one file."""

import base64
import json
import os
import signal
import sysconfig
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from skillrc.sandbox import commands
from skillrc.sandbox.processes import ProcessResult, cpu_slot, run_process

Kind = Literal["bubblewrap", "docker", "podman", "none"]
_SCRIPT = "script.py"
MAX_PROCESSES = 64
MAX_FILE_MB = 100
MAX_PRINTED_MB = 1


class SandboxError(Exception):
    """The sandbox or a tool in it failed, through no fault of the script."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory_mb: int


@dataclass(frozen=True)
class ScriptResult:
    exit_code: int
    printed: str
    stopped: Literal["time", "memory", "processes", "output", "result"] | None
    """The limit that stopped it. `result` means that the result file was no plain file."""
    result: bytes | None
    """The content of the result file, if the script wrote one."""


@dataclass(frozen=True)
class Sandbox:
    kind: Kind
    image: str | None = None
    hidden: tuple[Path, ...] = ()
    """Folders to cover even if they lie among the programs and libraries."""
    readable: tuple[Path, ...] = ()
    """What bubblewrap shows read-only, besides the system's programs and Python."""
    variables: tuple[tuple[str, str], ...] = ()
    """Further environment variables."""

    @property
    def is_container(self) -> bool:
        return self.kind in ("docker", "podman")

    async def run(
        self, code: str, files: Mapping[str, bytes], result: str, limits: Limits
    ) -> ScriptResult:
        """Run `code` in a new folder that holds only `files`, and return the file `result`."""
        given = {**files, _SCRIPT: code.encode(errors="replace")}
        job = {
            "files": {name: base64.b64encode(content).decode() for name, content in given.items()},
            "script": _SCRIPT,
            "result": result,
            "seconds": limits.seconds,
            "memory_bytes": limits.memory_mb * 10**6,
            "processes": MAX_PROCESSES,
            "file_bytes": MAX_FILE_MB * 10**6,
            "printed_bytes": MAX_PRINTED_MB * 10**6,
            "has_own_users": self.kind == "bubblewrap",
        }
        try:
            async with cpu_slot():
                with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    finished = await self._start(json.dumps(job), Path(folder), limits)
        except OSError as error:
            # To the runner, an OSError would mean that the study cannot be written.
            raise SandboxError(f"The sandbox did not start: {error}") from None
        if finished.interrupted:
            raise SandboxError("A script was interrupted, as by a scheduler.")
        try:
            report = json.loads(finished.stdout)
        except ValueError:
            said = finished.stderr.strip()[-500:] or f"exit code {finished.exit_code}"
            raise SandboxError(f"The sandbox failed: {said}") from None
        if -report["exit_code"] in (signal.SIGKILL, signal.SIGTERM) and not report["stopped"]:
            raise SandboxError("A script was killed, as by a scheduler or for want of memory.")
        return ScriptResult(
            report["exit_code"],
            _without_host_paths(report["printed"], Path(folder)),
            report["stopped"],
            None if report["result"] is None else base64.b64decode(report["result"]),
        )

    async def _start(self, job: str, folder: Path, limits: Limits) -> ProcessResult:
        variables = commands.host_variables() | dict(self.variables)
        if self.kind == "bubblewrap":
            command = commands.bubblewrap(self.readable, self.hidden)
        elif self.kind == "none":
            command = [commands.python()]
            variables |= {"HOME": str(folder), "TMPDIR": str(folder)}
        else:
            command = commands.container(
                self.kind, str(self.image), limits.memory_mb, MAX_PROCESSES, dict(self.variables)
            )
            # These are for the runtime's client, which passes none of them on.
            variables = dict(os.environ)
        return await run_process(
            [*command, "-I", "-S", "-c", source_of(Path(__file__).with_name("warden.py"))],
            stdin=job,
            cwd=folder,
            env=variables,
            # The warden keeps the time. This is for a warden that hangs.
            seconds=20 * limits.seconds + 120,
            max_bytes=2 * MAX_FILE_MB * 10**6,
        )


@cache
def source_of(script: Path) -> str:
    return script.read_text(encoding="utf-8")


def _without_host_paths(printed: str, folder: Path) -> str:
    """Replace the host's paths, so that a traceback is the same everywhere and names no user."""
    for path in commands.package_folders():
        printed = printed.replace(path, "/python/site-packages")
    printed = printed.replace(str(Path(sysconfig.get_path("stdlib")).resolve()), "/python")
    return printed.replace(str(folder.resolve()), commands.WORK_FOLDER)
