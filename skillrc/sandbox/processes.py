"""Runs a program so that no process that it starts outlives it, or skillrc."""

import asyncio
import errno
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

KEEPER = Path(__file__).with_name("keeper.py")
_SECONDS_TO_END = 10.0

_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass(frozen=True)
class ProcessResult:
    exit_code: int
    """Minus the signal's number, if one ended it."""
    timed_out: bool
    stdout: str
    stderr: str
    interrupted: bool = False
    """Whether the whole job got a signal, which may have killed a child. Never score such a run."""


async def run_process(
    arguments: Sequence[str],
    *,
    stdin: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    seconds: float | None = None,
    max_bytes: int = 1_000_000,
    within: Sequence[str] = (),
) -> ProcessResult:
    """Run a program in its own process group, and keep the last `max_bytes` of each output.

    `env` is its whole environment, and `OSError` means that it could not be started. After
    `seconds`, on cancellation, or if we are killed, it gets SIGTERM and 2 s later SIGKILL.
    However it ends, its group is killed, and on Linux so are descendants that left the group.
    `within` is a command that runs its arguments as process 1, and takes them with it if it dies.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryFile() as given:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        try:
            transport, output = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Output(max_bytes),
                *within,
                *(sys.executable, "-I", "-S", str(KEEPER), str(theirs.fileno()), *arguments),
                stdin=given,
                cwd=cwd,
                env=env,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except ValueError as error:
            raise OSError(errno.EINVAL, f"An argument cannot be passed ({error})") from None
        theirs.close()
        try:
            in_time, _ = await asyncio.wait([output.exited], timeout=seconds)
        finally:
            ours.shutdown(socket.SHUT_WR)
            try:
                await asyncio.wait([output.exited], timeout=_SECONDS_TO_END)
                report = _report(ours)
                if within:
                    with suppress(ProcessLookupError):
                        if not output.exited.done():
                            transport.kill()
                elif "group" in report and "exit" not in report:
                    # The keeper itself was killed.
                    with suppress(OSError):
                        os.killpg(report["group"], signal.SIGKILL)
                await asyncio.wait([output.closed], timeout=_SECONDS_TO_END)
            finally:
                if not output.exited.done():
                    # Closing the transport would kill the keeper before it has done its work.
                    output.exited.add_done_callback(lambda _: transport.close())
                else:
                    transport.close()
    if "error" in report:
        raise OSError(report["error"], os.strerror(report["error"]), arguments[0])
    if within and not report and (transport.get_returncode() or 0) > 0:
        raise OSError(f"The sandbox did not start ({output.text(2).strip()[-300:]})")
    code = report.get("exit", -signal.SIGKILL)
    # Only a signal from outside can end a sandbox before its process 1 has reported.
    interrupted = bool(report.get("interrupted") or (within and "exit" not in report))
    return ProcessResult(int(code), not in_time, output.text(1), output.text(2), interrupted)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_slot() -> asyncio.Semaphore:
    """A semaphore that admits one program for each core. More would cause false time-outs."""
    return _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(core_count()))


def _report(keeper: socket.socket) -> dict[str, int]:
    """The lines that keeper.py has sent, such as `exit 0`, as a dict."""
    try:
        lines = keeper.recv(4096, socket.MSG_DONTWAIT).decode().splitlines()
    except OSError:
        return {}
    return {key: int(value) for key, value in map(str.split, lines)}


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, max_bytes: int) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.closed: asyncio.Future[None] = loop.create_future()
        self._max_bytes = max_bytes
        self._kept = {1: bytearray(), 2: bytearray()}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept[fd] += data
        del self._kept[fd][: -self._max_bytes]

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def text(self, fd: int) -> str:
        return self._kept[fd].decode(errors="replace")
