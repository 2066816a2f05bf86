"""Stops a launch, wherever its jobs run, without losing a call in flight."""

import time
from collections.abc import Callable

from skillrc.store._folder import StudyFolder
from skillrc.store._locks import is_held, job_lock
from skillrc.store._queue import cancel, queued

# Longer than a call may take by default.
_PATIENCE_SECONDS = 150
_POLL_SECONDS = 0.2
_QUEUE_SECONDS = 2


def cancel_launch(folder: StudyFolder, say: Callable[[str], None]) -> bool:
    """Returns whether there was anything to stop."""
    number = folder.newest_launch()
    locks = [*map(job_lock, range(len(folder.launch(number).jobs)))] if number else []

    def playing() -> bool:
        return any(is_held(folder, name) for name in locks)

    jobs = queued(folder, number)
    if not (jobs or playing() or is_held(folder, "launcher")):
        return False
    folder.request_stop(number, "It was cancelled.")
    say("Stopping. Waiting for the calls in flight.")
    cancel((job.id for job in jobs.values()), only_pending=True)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while playing() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    if jobs:
        # Most end by themselves in this time, which spares them Slurm's wait before its SIGKILL.
        time.sleep(_QUEUE_SECONDS)
        cancel(job.id for job in queued(folder, number).values())
        while queued(folder, number) and time.monotonic() < deadline + _PATIENCE_SECONDS:
            time.sleep(_QUEUE_SECONDS)
    return True
