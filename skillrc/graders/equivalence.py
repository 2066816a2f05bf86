"""Decides whether two formulas are the same, in a process of its own."""

import atexit
import json
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import metadata
from itertools import accumulate
from pathlib import Path

from skillrc.base.errors import InputError, install_command
from skillrc.graders.protocol import GraderError

_CPU_SECONDS, _MOST_CHARACTERS, _MOST_DEPTH = 10.0, 1000, 20
_lock = threading.Lock()


def is_same(reference: str, answer: str) -> bool | None:
    """Whether two bare formulas are equivalent, or None if that cannot be told."""
    if not (_is_readable(reference) and _is_readable(answer)):
        return None
    if reference == answer:
        return True
    with _lock:
        worker = _worker()
        assert worker.stdin
        assert worker.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([reference, answer, _CPU_SECONDS]), file=worker.stdin, flush=True)
        if line := worker.stdout.readline():
            same: bool | None = json.loads(line)
            return same
        _worker.cache_clear()
        with suppress(BrokenPipeError):
            worker.communicate()
    if worker.wait() == -signal.SIGPROF:
        return None
    raise GraderError(
        f"The maths worker stopped with the exit code {worker.returncode}. If that happens again, "
        "see whether python -c 'import math_verify' works."
    )


def _is_readable(text: str) -> bool:
    depths = accumulate((it in "([{") - (it in ")]}") for it in text)
    is_whole = bool(text.strip("$. \t\n")) and text.count("{") == text.count("}")
    return len(text) <= _MOST_CHARACTERS and is_whole and max(depths) <= _MOST_DEPTH


@cache
def _worker() -> subprocess.Popen[str]:
    command = [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))]
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    worker = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=null, text=True, start_new_session=True
    )
    atexit.register(worker.kill)
    return worker


@cache
def library_version() -> str:
    try:
        return metadata.version("math-verify")
    except metadata.PackageNotFoundError:
        raise InputError(
            f"Grading maths needs math-verify. Run: {install_command('math')}"
        ) from None
