"""A script that runs one program, and ends all that it started once it or our parent is done.

The parent holds the other end of a socket, which closes even if the parent is killed outright.
This starts once for each program, so it imports as little as it can.
"""

import os
import select
import signal
import sys
import time

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
_SECONDS_TO_TIDY_UP = 2.0
_signals: list[int] = []


def _keep(parent_socket: int, arguments: list[str]) -> None:
    os.set_inheritable(parent_socket, False)
    _adopt_orphans()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # A scheduler signals every process of a job, so whatever the program does next is suspect.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: _signals.append(number))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        program = os.posix_spawnp(
            arguments[0], arguments, os.environ, setpgroup=0, setsigdef=ignored_by_python
        )
    except OSError as error:
        os.write(parent_socket, f"error {error.errno}\n".encode())
        return
    try:
        os.write(parent_socket, f"group {program}\n".encode())
        code = _wait(program, woken, [parent_socket], None)
        if code is None:
            _kill(-program, signal.SIGTERM)
            code = _wait(program, woken, [], time.monotonic() + _SECONDS_TO_TIDY_UP)
    finally:
        _kill(-program, signal.SIGKILL)
        _end_orphans()
    code = -signal.SIGKILL if code is None else code
    os.write(parent_socket, f"exit {code}\ninterrupted {len(_signals)}\n".encode())


def _wait(program: int, woken: int, others: list[int], deadline: float | None) -> int | None:
    """The exit code. None at the deadline or, without one, at a signal or input on `others`."""
    while True:
        child, status = os.waitpid(-1, os.WNOHANG)
        if child == program:
            return os.waitstatus_to_exitcode(status)
        if not child:
            if _signals and deadline is None:
                return None
            seconds = deadline and max(0, deadline - time.monotonic())
            if select.select([woken, *others], [], [], seconds)[0] != [woken]:
                return None
            os.read(woken, 4096)


def _adopt_orphans() -> None:
    """Inherit orphaned descendants: those in a new session escape a signal to the group."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if os.getpid() == 1:
            # A sealed program must not reach our socket.
            ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def _end_orphans() -> None:
    """Kill children until none is left, as each one that dies passes its own children to us."""
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                if not [child for child in _children() if _kill(child)]:
                    return
                os.waitpid(-1, 0)
    except (ChildProcessError, FileNotFoundError):
        return


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        if parent == os.getpid():
            found.append(int(name))
    return found


def _kill(process: int, number: int = signal.SIGKILL) -> bool:
    try:
        os.kill(process, number)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    try:  # noqa: SIM105
        _keep(int(sys.argv[1]), sys.argv[2:])
    except BrokenPipeError:
        pass
