"""Decides whether two formulas are the same, with math-verify in a process of its own."""

import atexit
import json
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from skillrc.base.errors import InputError, install_command
from skillrc.graders.protocol import GraderError

_CPU_SECONDS = 10.0


class _TooSlowError(Exception):
    pass


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._end)

    def verify(self, reference: str, answer: str) -> tuple[bool, str | None]:
        """Whether they are equivalent, and what was read from the answer."""
        with self._lock:
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("math_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,
            )
            assert process.stdin
            assert process.stdout
            with suppress(BrokenPipeError):
                print(json.dumps([reference, answer, _CPU_SECONDS]), file=process.stdin, flush=True)
            if line := process.stdout.readline():
                same, read = json.loads(line)
                return same, read
            code = process.wait()
            self._end()
        if code == -signal.SIGPROF:
            raise _TooSlowError
        raise GraderError(
            f"math-verify stopped with the exit code {code}. If that happens again, see whether "
            "python -c 'import math_verify' works."
        )

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()


_worker = _Worker()


def is_same(reference: str, answer: str) -> bool | None:
    """Whether two bare formulas are equivalent, or None if that cannot be told."""
    try:
        return _worker.verify(_as_formula(reference), _as_formula(answer))[0]
    except _TooSlowError:
        return None


def _as_formula(text: str) -> str:
    text = text.strip().removesuffix(".").replace("\u2212", "-")
    text = re.sub(r"(?<!\\)\$|(?<!\\)\\[()\[\]]|^\*\*|\*\*$", "", text)
    return rf"\boxed{{{' '.join(text.split())}}}"


@cache
def library_version() -> str:
    try:
        return metadata.version("math-verify")
    except metadata.PackageNotFoundError:
        raise InputError(
            f"Grading maths needs math-verify. Run: {install_command('math')}"
        ) from None
