"""Runs one script within limits. The job comes as JSON on stdin, and the report goes to stdout.

In a sandbox this is process 1, which the script can neither signal nor inspect. Files travel
inside the JSON, so no folder of the host is writable, and the host follows no link.
"""

import base64
import ctypes
import json
import os
import re
import resource
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_DUMPABLE = 4
_POLL_SECONDS = 0.02
_IS_PROCESS_1 = os.getpid() == 1


def _main() -> None:
    job = json.load(sys.stdin)
    if _IS_PROCESS_1:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    for name, content in job["files"].items():
        Path(name).write_bytes(base64.b64decode(content))
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            [sys.executable, "-u", "-s", job["script"]],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=lambda: _set_limits(job),
        )
        try:
            stopped = _watch(child, log.fileno(), job)
        finally:
            with suppress(OSError):
                os.kill(-1 if _IS_PROCESS_1 else -child.pid, signal.SIGKILL)
        printed = os.pread(log.fileno(), job["printed_bytes"], 0).decode(errors="replace")
    report = {"exit_code": child.wait(), "stopped": stopped, "printed": printed, "result": None}
    if not stopped and os.path.lexists(job["result"]):
        try:
            report["result"] = _plain_file(Path(job["result"]), job["file_bytes"])
        except OSError:
            report["stopped"] = "result"
    json.dump(report, sys.stdout)


def _set_limits(job: dict[str, Any]) -> None:
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: job["file_bytes"],
        # Only a backstop between polls: libraries reserve far more than they touch.
        resource.RLIMIT_AS: 2 * job["memory_bytes"] + 2**32,
    }
    kernel = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]
    # Older kernels count the user's processes outside the sandbox too.
    if job["has_own_users"] and kernel >= [5, 14]:
        limits[resource.RLIMIT_NPROC] = 4 * job["processes"]
    for kind, most in limits.items():
        with suppress(OSError, ValueError):
            resource.setrlimit(kind, (most, most))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _watch(child: "subprocess.Popen[bytes]", log: int, job: dict[str, Any]) -> str | None:
    """The limit that the script has passed, or None if it ended by itself."""
    started = time.monotonic()
    queued: dict[str, float] = {}
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
        if os.fstat(log).st_size > job["printed_bytes"]:
            return "output"
        if child.returncode is not None:
            return None
        threads, memory, computed = _usage(child.pid, queued)
        if threads > job["processes"]:
            return "processes"
        if memory > job["memory_bytes"]:
            return "memory"
        # Waiting for a core does not count, or a busy machine would fail tasks.
        if max(computed, time.monotonic() - started - sum(queued.values())) > job["seconds"]:
            return "time"


def _usage(session: int, queued: dict[str, float]) -> tuple[int, int, float]:
    """Threads, resident bytes and CPU seconds. Each process's wait for a core goes in `queued`."""
    threads = pages = ticks = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if process.name != "1" if _IS_PROCESS_1 else int(fields[3]) == session:
                threads += int(fields[17])
                pages += int(fields[21])
                ticks += sum(map(int, fields[11:15]))
                queued[process.name] = int((process / "schedstat").read_text().split()[1]) / 1e9
    return threads, pages * resource.getpagesize(), ticks / os.sysconf("SC_CLK_TCK")


def _plain_file(path: Path, max_bytes: int) -> str:
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > max_bytes:
        raise OSError
    return base64.b64encode(path.read_bytes()).decode()


if __name__ == "__main__":
    _main()
