"""Starts, watches and stops a model server, and calls it once it is ready."""

import asyncio
import os
import signal
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.base.secrets import redact
from skillrc.base.settings import build
from skillrc.base.text import duration
from skillrc.executors.protocol import Executor, ExecutorError, Reply, Request, StoppedError
from skillrc.serving.settings import KEY_VARIABLE, Server
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import QueueError, is_held, queued
from skillrc.store.records import ServerNote

_GRACE_SECONDS = 15
_TAIL_LINES = 20
# Standard input is a pipe from us. Even a SIGKILL closes it, and the guard then ends the group.
_GUARDED = f"""
exec 3<&0 </dev/null
(trap '' HUP INT TERM USR2; read _ <&3; kill -TERM 0; sleep {_GRACE_SECONDS}; kill -KILL 0) \
    >/dev/null 2>&1 &
exec "$@" 3<&-
"""
_POLL_SECONDS = 0.25
# Slurm signals the server and us together, and the server may be the quicker.
_SECONDS_FOR_A_SIGNAL = 1
_EVERY_ADDRESS = "0.0.0.0"
_QUEUE_SECONDS = 30
# A dying server drops its connections before its supervisor can say so.
_SECONDS_TO_NOTICE = 3
_LINES_IN_AN_ERROR = 3


def supervise(
    folder: StudyFolder,
    launch: int,
    server: Server,
    *,
    on_a_cluster: bool,
    probe: Callable[[str], None],
    needed: Callable[[], bool],
) -> None:
    """Runs a server while it is `needed`, and notes its state in the study folder.

    `probe` raises `InputError` for a server that is unfit.
    """

    def tell(note: ServerNote) -> None:
        folder.write_note(launch, note_name(server), note)

    if not needed():
        return None
    host = server.host or (_EVERY_ADDRESS if on_a_cluster else "127.0.0.1")
    address = socket.gethostname() if host == _EVERY_ADDRESS else host
    log = folder.path / "servers" / f"{launch:04d}-{server.name}.log"
    tell(ServerNote(state="starting"))
    try:
        port = _free_port(host)
        process = ServerProcess(*server.filled_in(host, port), log)
    except OSError as error:
        problem = f"The server for {server.model} cannot start on {host} ({error.strerror})."
        return tell(ServerNote(state="failed", problem=problem))

    def watch() -> str | None:
        deadline, ready = time.monotonic() + 60 * server.start_minutes, False
        while needed():
            if (code := process.exit_code) is not None:
                time.sleep(_SECONDS_FOR_A_SIGNAL)
                return f"ended with exit code {code}." if needed() else None
            if not ready and _is_healthy(address, port, server.health):
                try:
                    probe(url := f"http://{address}:{port}/v1")
                except InputError as error:
                    return f"failed its probe. {error}" if needed() else None
                tell(ServerNote(state="ready", url=url))
                ready = True
            elif not ready and time.monotonic() > deadline:
                waited = duration(60 * server.start_minutes)
                return f"was not healthy after {waited}. Raise server.start_minutes."
            time.sleep(_POLL_SECONDS)
        return None

    with closing(process):
        failure, tail = watch(), tuple(process.tail)
    if failure is None:
        return tell(ServerNote(state="stopped"))
    problem = f"The server for {server.model} {failure} Its log, {log}, ends:"
    return tell(ServerNote(state="failed", problem=problem, log_tail=tail))


def note_name(server: Server) -> str:
    """The name of a server's note, and of the lock that its supervisor holds."""
    return f"server-{server.name}"


def executor_at(url: str, server: Server, config: Mapping[str, Any]) -> Executor:
    # A site's proxy cannot reach a compute node, and must not see the key.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if (host := str(urlsplit(url).hostname)) not in exempt.split(",") and exempt != "*":
        os.environ["no_proxy"] = f"{exempt},{host}"
    address = {"base_url": url, "api_key": None, "api_key_env": KEY_VARIABLE}
    executor: Executor = build("executor", {**config, **address, "model": server.name_in_requests})
    return executor


def served_identity(server: Server, config: Mapping[str, Any]) -> dict[str, JsonValue]:
    """An executor's identity, with its server's settings in place of the changing URL."""
    identity = dict(build("executor", {**config, "base_url": "http://served/v1"}).identity())
    identity.pop("url", None)
    return identity | server.identity()


class Served:
    """An executor that waits while its server starts or is requeued, and follows its address."""

    def __init__(
        self,
        server: Server,
        config: Mapping[str, Any],
        folder: StudyFolder,
        launch: int,
        stopping: Callable[[], bool],
    ) -> None:
        self._server, self._config, self._stopping = server, config, stopping
        self._folder, self._launch, self._name = folder, launch, note_name(server)
        self._executors: dict[str, Executor] = {}
        self._url: str | None = None
        self._waiting = asyncio.Lock()
        self._queued_until = 0.0

    def identity(self) -> Mapping[str, JsonValue]:
        return served_identity(self._server, self._config)

    async def check(self) -> None:
        """Waits for the server, which its supervisor has probed."""
        await self._address()

    async def complete(self, request: Request) -> Reply:
        while True:
            url = await self._address()
            if url not in self._executors:
                self._executors[url] = executor_at(url, self._server, self._config)
            try:
                return await self._executors[url].complete(request)
            except ExecutorError as error:
                if error.fault in ("unreachable", "cut_connection", "server_error", "overloaded"):
                    await asyncio.sleep(_SECONDS_TO_NOTICE * (error.fault != "overloaded"))
                if self._ready_at() == url:
                    raise
                self._url = None

    async def close(self) -> None:
        for executor in self._executors.values():
            await executor.close()

    async def _address(self) -> str:
        async with self._waiting:
            while self._url is None:
                self._url = self._ready_at()
                if self._stopping():
                    raise StoppedError
                if self._url is None:
                    await self._confirm_coming()
                    await asyncio.sleep(_POLL_SECONDS)
            return self._url

    def _ready_at(self) -> str | None:
        note = self._folder.read_note(self._launch, self._name, ServerNote)
        return note.url if note and is_held(self._folder, self._name) else None

    async def _confirm_coming(self) -> None:
        coming = is_held(self._folder, self._name) or await self._is_queued()
        note = self._folder.read_note(self._launch, self._name, ServerNote)
        if note and note.problem:
            raise ExecutorError(f"{note.problem} {' | '.join(note.log_tail[-_LINES_IN_AN_ERROR:])}")
        if not coming:
            raise ExecutorError(
                f"The server for {self._server.model} is gone, with the process that started it. "
                f"See its log in {self._folder.path / 'servers'}."
            )

    async def _is_queued(self) -> bool:
        if time.monotonic() > self._queued_until:
            with suppress(QueueError):
                if self._name not in await asyncio.to_thread(queued, self._folder, self._launch):
                    return False
            self._queued_until = time.monotonic() + _QUEUE_SECONDS
        return True


class ServerProcess:
    """A server's process group, which ends with this process however that ends."""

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
        """Copies the server's output to its log, with keys hidden."""
        assert self._process.stdout
        with self._process.stdout as output:
            for line in map(redact, output):
                if line.strip():
                    self._tail.append(line.rstrip()[:300])
                # A full disk must not leave the server blocked on its pipe.
                with suppress(OSError), log.open("a", encoding="utf-8") as file:
                    file.write(line)


def _free_port(host: str) -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])


def _is_healthy(host: str, port: int, path: str) -> bool:
    import httpx2

    url = f"http://{host}:{port}/{path.removeprefix('/')}"
    key = {"Authorization": f"Bearer {os.environ[KEY_VARIABLE]}"}
    # A site's proxy cannot reach a compute node, and must not see the key.
    with suppress(httpx2.HTTPError, httpx2.InvalidURL):
        # The URL is plain HTTP, and loading certificates would cost more than the request.
        answer = httpx2.get(url, headers=key, timeout=5, trust_env=False, verify=False)
        return answer.status_code == 200
    return False
