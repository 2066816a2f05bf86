"""Loads a task once, then forks for each episode: Inspect allows one eval in a process."""

import gc
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.secrets import redact
from skillrc.envs.inspect.wire import USERS_PYTHONPATH, LoadRequest, SampleResult

_REAP_SECONDS = 0.5


def _main(control: socket.socket, scratch: Path) -> None:
    # Slurm signals every process of a job. The job decides when its episodes end.
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    with control.makefile("rb") as lines:
        order = LoadRequest.model_validate_json(lines.readline())
    loaded = threading.Event()
    watcher = threading.Thread(target=_end_if_abandoned, args=(control, scratch, loaded))
    watcher.start()
    os.environ["PYTHONPATH"] = os.environ.pop(USERS_PYTHONPATH)
    os.environ["INSPECT_TRACE_FILE"] = str(scratch / "trace.log")
    # Collecting while Inspect is imported takes a fifth of the start, and finds next to nothing.
    gc.disable()
    try:
        from skillrc.envs.inspect.worker.load import load
        from skillrc.envs.inspect.worker.sample import play, warm_up

        warm_up(scratch)
        gc.freeze()
        gc.enable()
        task = load(order)
    except (Exception, SystemExit) as error:
        problem = str(error)
        if not isinstance(error, InputError):
            problem = f"Inspect cannot load {order.task}: {type(error).__name__}: {problem}"
        control.sendall(SampleResult(error=redact(problem)).line())
        return
    finally:
        loaded.set()
        watcher.join()
    control.sendall(task.catalogue.line())
    # A collection in a worker would copy every page that it shares with the others.
    gc.freeze()
    workers: dict[int, str] = {}
    while True:
        _reap(workers, os.WNOHANG)
        if not select.select([control], [], [], _REAP_SECONDS)[0]:
            continue
        if not (received := socket.recv_fds(control, 1, 1)[1]):
            break
        folder = tempfile.mkdtemp(dir=scratch)
        with socket.socket(fileno=received[0]) as line:
            line.set_inheritable(False)
            if not (pid := os.fork()):
                try:
                    os.setpgid(0, 0)
                    control.close()
                    play(task, line, Path(folder))
                finally:
                    os._exit(0)
        workers[pid] = folder
    _reap(workers, 0)


def _end_if_abandoned(control: socket.socket, scratch: Path, loaded: threading.Event) -> None:
    while not loaded.wait(_REAP_SECONDS):
        if select.select([control], [], [], 0)[0]:
            shutil.rmtree(scratch, ignore_errors=True)
            os.killpg(0, signal.SIGKILL)


def _reap(workers: dict[int, str], flags: int) -> None:
    for pid in [pid for pid in workers if os.waitpid(pid, flags)[0]]:
        # What a local sandbox left running.
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        shutil.rmtree(workers.pop(pid), ignore_errors=True)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory(prefix="skillrc-", ignore_cleanup_errors=True) as root:
            os.set_inheritable(descriptor := int(sys.argv[1]), False)
            _main(socket.socket(fileno=descriptor), Path(root))
    finally:
        # A thread that the task started must not keep this process alive.
        os._exit(0)
