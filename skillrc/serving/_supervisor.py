"""Starts a server, says when it is ready or dead, and shuts it down."""

import http.client
import os
import socket
import time
from collections.abc import Callable
from contextlib import closing

from skillrc._base.durations import duration
from skillrc._base.errors import InputError
from skillrc.serving._process import ServerProcess
from skillrc.serving._settings import KEY_VARIABLE, Server
from skillrc.store._folder import StudyFolder
from skillrc.store._notes import ServerNote

_POLL_SECONDS = 0.25
# Slurm signals the server and us together, and the server may be the quicker.
_SECONDS_FOR_A_SIGNAL = 1
_EVERY_ADDRESS = "0.0.0.0"


def supervise(
    folder: StudyFolder,
    launch: int,
    server: Server,
    *,
    on_a_cluster: bool,
    probe: Callable[[str], None],
    needed: Callable[[], bool],
) -> None:
    """Returns once the server is no longer `needed`. `probe` raises `InputError` for a bad one."""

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
    """Also the name of the lock that its supervisor holds."""
    return f"server-{server.name}"


def _free_port(host: str) -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])


def _is_healthy(host: str, port: int, path: str) -> bool:
    with closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
        try:
            key = {"Authorization": f"Bearer {os.environ[KEY_VARIABLE]}"}
            connection.request("GET", path, headers=key)
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
