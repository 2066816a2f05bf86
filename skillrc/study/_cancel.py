"""Stops a launch, wherever its jobs run, without losing a call in flight."""

import time
from collections.abc import Callable

from skillrc._base.errors import InputError
from skillrc.store._folder import StudyFolder
from skillrc.store._locks import is_held, job_lock
from skillrc.store._queue import cancel, queued

# Longer than a call may take by default.
_PATIENCE_SECONDS = 150
_POLL_SECONDS = 0.2
_QUEUE_SECONDS = 2


def cancel_study(folder: StudyFolder, say: Callable[[str], None]) -> bool:
    """Returns whether there was anything to stop."""
    stopped, deadline = 0, time.monotonic() + 2 * _PATIENCE_SECONDS
    running = _is_running(folder, folder.newest_launch())
    # A launcher that is still getting ready has yet to add the launch that must be stopped.
    while running or is_held(folder, "launcher"):
        if time.monotonic() > deadline:
            raise InputError(f"{folder.path} is still launching or analysing. Try again later.")
        if stopped != folder.newest_launch():
            cancel_launch(folder, stopped := folder.newest_launch(), say)
        running = False
        time.sleep(_POLL_SECONDS)
    if stopped and _is_running(folder, newest := folder.newest_launch()):
        cancel_launch(folder, newest, say)
    return bool(stopped)


def cancel_launch(folder: StudyFolder, number: int, say: Callable[[str], None]) -> None:
    folder.request_stop(number, "It was cancelled.")
    if not _is_running(folder, number):
        return
    say("Stopping. Waiting for the calls in flight.")
    jobs, locks = queued(folder, number), _locks(folder, number)
    cancel((job.id for job in jobs.values()), only_pending=True)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while any(is_held(folder, name) for name in locks) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    while jobs and time.monotonic() < deadline + _PATIENCE_SECONDS:
        # Most end by themselves in this time, which spares them Slurm's wait before its SIGKILL.
        time.sleep(_QUEUE_SECONDS)
        jobs = queued(folder, number)
        cancel(job.id for job in jobs.values())


def _is_running(folder: StudyFolder, number: int) -> bool:
    playing = any(is_held(folder, name) for name in _locks(folder, number))
    return playing or bool(queued(folder, number))


def _locks(folder: StudyFolder, number: int) -> list[str]:
    return [*map(job_lock, range(len(folder.launch(number).jobs)))] if number else []
