"""The `alfworld` package's engine, behind a bounded pool of worker processes."""

import atexit
import contextlib
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from typing import Any

from skillrc.base.errors import InputError, install_command
from skillrc.envs.alfworld.games import GameFile
from skillrc.envs.protocol import Step

_MOST_WORKERS = min(os.cpu_count() or 1, 8)
_workers: list["_Worker"] = []
_pool_lock = threading.Lock()
_game_numbers = itertools.count()


class EngineError(RuntimeError):
    """The official engine failed or died."""


def is_installed() -> bool:
    return importlib.util.find_spec("alfworld") is not None


class OfficialGame:
    def __init__(self, file: GameFile) -> None:
        if not is_installed():
            raise InputError(
                "The official engine needs the alfworld package, which compiles C++. Use "
                f"env.engine=native, or run: {install_command('alfworld')}"
            )
        self._number = next(_game_numbers)
        self._worker = _assign(self._number)
        self._release = weakref.finalize(self, self._worker.release, self._number)
        fields = {"pddl_domain": file.domain, "grammar": file.grammar, "pddl_problem": file.problem}
        try:
            self._worker.ask("load", self._number, fields)
        except EngineError as error:
            self.close()
            raise InputError(f"{file.path} cannot be loaded. {error} Check the file.") from None

    def reset(self) -> Step:
        return self._ask("reset")

    def step(self, command: str) -> Step:
        return self._ask("step", command)

    def close(self) -> None:
        self._release()

    def _ask(self, action: str, argument: str | None = None) -> Step:
        answer = self._worker.ask(action, self._number, argument)
        won = answer["won"]
        return Step(answer["observation"], answer["admissible"], done=won, score=float(won))


class _Worker:
    def __init__(self) -> None:
        self.games: set[int] = set()
        self.finished: list[int] = []
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "skillrc.envs.alfworld.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Importing alfworld creates its data folder, which would hide a mistyped path.
            env={**os.environ, "ALFWORLD_DATA": tempfile.gettempdir()},
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def release(self, game: int) -> None:
        """Marks a game for closing later, as the garbage collector may call this mid-request."""
        self.games.discard(game)
        self.finished.append(game)

    def ask(self, action: str, game: int, argument: object = None) -> dict[str, Any]:
        with self._lock:
            while self.finished:
                self._exchange("close", self.finished.pop(), None)
            answer = self._exchange(action, game, argument)
        if "error" in answer:
            raise EngineError(f"The official engine failed: {answer['error']}")
        return answer

    def _exchange(self, *request: object) -> dict[str, Any]:
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise EngineError(f"The official engine died with exit code {self._process.wait()}.")
        answer: dict[str, Any] = json.loads(line)
        return answer

    def stop(self) -> None:
        try:
            self._process.communicate(timeout=5)
        except (subprocess.TimeoutExpired, OSError, ValueError):
            self._process.kill()


def _assign(game: int) -> _Worker:
    with _pool_lock:
        _workers[:] = [worker for worker in _workers if worker.alive]
        if len(_workers) < _MOST_WORKERS and all(worker.games for worker in _workers):
            _workers.append(_Worker())
        worker = min(_workers, key=lambda worker: len(worker.games))
        worker.games.add(game)
        return worker


@atexit.register
def stop_workers() -> None:
    with _pool_lock:
        while _workers:
            _workers.pop().stop()
