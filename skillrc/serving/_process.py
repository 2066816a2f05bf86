"""A server's processes, which end with ours however that ends."""

import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from skillrc._base.secrets import redact

_GRACE_SECONDS = 15
_TAIL_LINES = 20
# Standard input is a pipe from us. Even a SIGKILL closes it, and the guard then ends the group.
_GUARDED = f"""
exec 3<&0 </dev/null
(trap '' HUP INT TERM USR2; read _ <&3; kill -TERM 0; sleep {_GRACE_SECONDS}; kill -KILL 0) \
    >/dev/null 2>&1 &
exec "$@" 3<&-
"""


class ServerProcess:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], log: Path) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._process = subprocess.Popen(
            ["sh", "-c", _GUARDED, "server", *command],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self._copier = threading.Thread(target=self._copy_output, args=[log], daemon=True)
        self._copier.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def tail(self) -> list[str]:
        return list(self._tail)

    def close(self) -> None:
        assert self._process.stdin
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_SECONDS)
        self._process.stdin.close()
        self._copier.join(2)

    def _copy_output(self, log: Path) -> None:
        """Through us, so that no key reaches the file."""
        assert self._process.stdout
        with self._process.stdout as output:
            for line in map(redact, output):
                if line.strip():
                    self._tail.append(line.rstrip()[:300])
                # A full disk must not leave the server blocked on its pipe.
                with suppress(OSError), log.open("a", encoding="utf-8") as file:
                    file.write(line)
