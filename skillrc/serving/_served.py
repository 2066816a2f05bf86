"""An executor behind a server that the study starts."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from pydantic import JsonValue

from skillrc._base.settings import build
from skillrc.executors._protocol import Executor, ExecutorError, Reply, Request, StoppedError
from skillrc.serving._settings import KEY_VARIABLE, Server
from skillrc.serving._supervisor import note_name
from skillrc.store._folder import StudyFolder
from skillrc.store._locks import is_held
from skillrc.store._notes import ServerNote
from skillrc.store._queue import QueueError, queued

_POLL_SECONDS = 0.25
_QUEUE_SECONDS = 30
# A dying server drops its connections before its supervisor can say so.
_SECONDS_TO_NOTICE = 3
_LINES_IN_AN_ERROR = 3


def executor_at(url: str, server: Server, config: Mapping[str, Any]) -> Executor:
    # A site's proxy cannot reach a compute node, and must not see the key.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if (host := str(urlsplit(url).hostname)) not in exempt.split(",") and exempt != "*":
        os.environ["no_proxy"] = f"{exempt},{host}"
    address = {"base_url": url, "api_key": None, "api_key_env": KEY_VARIABLE}
    executor: Executor = build("executor", {**config, **address, "model": server.name_in_requests})
    return executor


def served_identity(server: Server, config: Mapping[str, Any]) -> dict[str, JsonValue]:
    """The port changes from launch to launch, so the server's settings stand in for the URL."""
    identity = dict(build("executor", {**config, "base_url": "http://served/v1"}).identity())
    identity.pop("url", None)
    return identity | server.identity()


class Served:
    """Waits while the server starts or is requeued, and follows it to its new address."""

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
        """Only waits. The supervisor probes."""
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
