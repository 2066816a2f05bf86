"""Runs a launch's servers for as long as its jobs need them."""

import time
from collections.abc import Callable
from contextlib import suppress

from skillrc.base.errors import InputError
from skillrc.engine.standalone import probe
from skillrc.serving.server import executor_at, note_name, supervise
from skillrc.serving.settings import Server
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import QueueError, is_held, job_lock, lock, queued
from skillrc.store.plan import Launch
from skillrc.store.records import Ending, Submission
from skillrc.study.design import Design

_QUEUE_SECONDS = 30


def jobs_by_server(launch: Launch) -> dict[str | None, list[int]]:
    """The numbers of the jobs that use each server. None holds those that need no server."""
    executors = Design.model_validate(launch.design).executors
    jobs: dict[str | None, list[int]] = {}
    for number, job in enumerate(launch.jobs):
        server = executors[job.executor].server
        jobs.setdefault(note_name(server) if server else None, []).append(number)
    return jobs


def as_started(design: Design, name: str) -> Server:
    """A shared server's settings: the largest window that is needed, and no idle slot."""
    shared = [it.server for it in design.called.values() if it.server]
    shared = [it for it in shared if note_name(it) == name]
    largest = max(shared, key=lambda it: it.context_window or 0)
    return largest.model_copy(
        update={"slots": min(largest.slots, design.concurrency * len(shared))}
    )


def run_server(
    folder: StudyFolder,
    number: int,
    name: str,
    *,
    on_a_cluster: bool,
    interrupted: Callable[[], bool],
    announce: Callable[[], None] = lambda: None,
) -> None:
    """Runs a server until its jobs end. `announce` is called once they can see it coming."""
    launch = folder.launch(number)
    jobs, study = jobs_by_server(launch)[name], Design.model_validate(launch.design)
    playing = dict.fromkeys(launch.jobs[job].executor for job in jobs)
    executors, server = [study.executors[it] for it in playing], as_started(study, name)
    ask_queue_at, abandoned = time.monotonic() + _QUEUE_SECONDS, False

    def needed() -> bool:
        nonlocal ask_queue_at, abandoned
        # A job that was killed cannot say that it has ended.
        if on_a_cluster and time.monotonic() > ask_queue_at:
            ask_queue_at = time.monotonic() + _QUEUE_SECONDS
            with suppress(QueueError):
                waiting = queued(folder, number)
                unrecorded = folder.read_note(number, "slurm", Submission) is None
                abandoned = unrecorded or (name in waiting and not {*map(str, jobs)} & {*waiting})
        if interrupted() or abandoned:
            return False
        if folder.stop_requested(number) or folder.newest_launch() != number:
            return any(is_held(folder, job_lock(job)) for job in jobs)
        return not all(folder.read_note(number, f"ended-{job}", Ending) for job in jobs)

    def probe_each(url: str) -> None:
        for design in executors:
            found = probe(executor_at(url, server, design.config), design)
            if found.notes:
                raise InputError(f"{found.notes[0]} Set that parameter to null.")
            if 0 < (window := found.context_window or 0) < (design.context_window or 0):
                raise InputError(
                    f"Its context window is {window:,} tokens, and prompts were checked against "
                    f"{design.context_window:,}. Set server.context_window={window}"
                )

    with lock(folder, name):
        announce()
        supervise(
            folder, number, server, on_a_cluster=on_a_cluster, probe=probe_each, needed=needed
        )
