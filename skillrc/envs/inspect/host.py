"""Starts and ends the process that holds a loaded task, and forks a worker for each episode."""

import importlib.util
import os
import socket
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from skillrc.base.errors import InputError, install_command
from skillrc.envs.inspect.wire import (
    GRACE_SECONDS,
    USERS_PYTHONPATH,
    Catalogue,
    LoadRequest,
    PlayRequest,
    SampleResult,
    read_report,
)

_WORKER = "skillrc.envs.inspect.worker"


class Host:
    """Its processes end when their sockets close, so they cannot outlive a job that is killed."""

    def __init__(self, request: LoadRequest) -> None:
        self._request = request
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._end: Callable[[], object] = lambda: None

    @cached_property
    def catalogue(self) -> Catalogue:
        return self._start()

    def open(self, sample: str) -> socket.socket:
        """A socket to a new worker, which plays this sample."""
        catalogue = self.catalogue
        stopped = self._running is None or self._running[0].poll() is not None
        if stopped and self._start() != catalogue:
            self.close()
            raise InputError(f"{self._request.task} changed after the launch. Launch it again.")
        assert self._running
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._running[1], [b"."], [theirs.fileno()])
        ours.sendall(PlayRequest(sample=sample).line())
        return ours

    def close(self) -> None:
        self._running = None
        self._end()

    def _start(self) -> Catalogue:
        if importlib.util.find_spec("inspect_ai") is None:
            raise InputError(f"env=inspect needs Inspect AI. Run: {install_command('inspect')}")
        self.close()
        control, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", _WORKER, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=_environment(),
                # Ctrl-C is for the job, which then lets its calls in flight arrive.
                start_new_session=True,
            )
        self._running, self._end = (
            (process, control),
            weakref.finalize(self, _stop_process, process, control),
        )
        line = b""
        with suppress(ConnectionError), control.makefile("rb") as lines:
            control.sendall(self._request.line())
            line = lines.readline()
        report = read_report(line) if line.endswith(b"\n") else None
        if isinstance(report, Catalogue):
            return report
        self.close()
        if isinstance(report, SampleResult):
            raise InputError(report.error)
        raise InputError(
            f"Inspect ended with code {process.returncode} while it loaded {self._request.task}. "
            f"To see why, run: inspect eval {self._request.task} --model mockllm/model --limit 1"
        )


def _environment() -> dict[str, str]:
    # These would choose another model, limit or log folder behind the study's back.
    kept = {k: v for k, v in os.environ.items() if not k.startswith("INSPECT_EVAL_")}
    return kept | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        USERS_PYTHONPATH: os.environ.get("PYTHONPATH", ""),
        "PYTHONHASHSEED": "0",
        "INSPECT_TELEMETRY": "",
        "INSPECT_DISPLAY": "none",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


def _stop_process(process: "subprocess.Popen[bytes]", control: socket.socket) -> None:
    control.close()
    try:
        process.wait(GRACE_SECONDS + 5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
