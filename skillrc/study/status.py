"""Where a study stands, from its folder and Slurm's queue, and how to stop it."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.version import RESULTS_FORMAT
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import Queued, QueueError, cancel, is_held, job_lock, queued
from skillrc.store.records import Ending, ServerNote, Start, Submission
from skillrc.study.progress import Progress, Tally

Waiting = Mapping[str, Queued]
_VERDICT = re.compile(r"(?<=\*\*\* )JOB \d+ ON [ -~]*?(?= \*\*\*)|Detected \d+ oom[-_]kill event")
_SECONDS_FOR_A_FILE = 15
# Longer than a call may take by default.
_PATIENCE_SECONDS = 150
_POLL_SECONDS = 0.2
_QUEUE_SECONDS = 2


def wait_for_endings(folder: StudyFolder, launch: int) -> None:
    """Once the queue is empty, gives a network file system time to show what the jobs wrote."""
    seconds = _SECONDS_FOR_A_FILE * (1 if _refresh(folder) else 2)
    for _ in range(seconds):
        if not _without_an_ending(folder, launch):
            return
        time.sleep(1)
        _refresh(folder)


def lost_jobs(folder: StudyFolder, launch: int, waiting: Waiting) -> list[str]:
    """A message about jobs that left the queue with no ending. Ask the queue first."""
    submission = folder.read_note(launch, "slurm", Submission)
    if submission is None or not shutil.which("squeue"):
        return []
    _refresh(folder)
    lost = {it: id_ for it, id_ in _without_an_ending(folder, launch).items() if it not in waiting}
    if not lost:
        return []
    jobs = folder.launch(launch).jobs
    names = {str(number): job.method or job.executor for number, job in enumerate(jobs)}
    listing = ", ".join(f"{id_} ({names.get(role, role)})" for role, id_ in lost.items())
    lines = [
        f"Slurm job(s) {listing} ended without a word: killed, out of memory, or on a node that "
        "cannot see output_dir."
    ]
    for log in filter(None, (_log_of(Path(submission.logs), id_) for id_ in lost.values())):
        lines.append(f"{log}: {_last_verdict(log)}".removesuffix(": "))
    return ["\n  ".join(lines)]


def requeues(folder: StudyFolder, launch: int, waiting: Waiting) -> int:
    """How often the launch's jobs were requeued, counting those that wait for their next turn."""
    pending = (role for role, job in waiting.items() if job.state == "PENDING")
    again = sum(bool(folder.read_note(launch, f"started-{role}", Start)) for role in pending)
    return again + sum(start.requeues for start in folder.notes(launch, "started-", Start))


def _without_an_ending(folder: StudyFolder, launch: int) -> dict[str, str]:
    """Job ids by role. A launch that was stopped owes no endings."""
    submission = folder.read_note(launch, "slurm", Submission)
    if submission is None or folder.stop_requested(launch):
        return {}
    ids = submission.ids.items()
    return {role: id_ for role, id_ in ids if not folder.read_note(launch, f"ended-{role}", Ending)}


def _refresh(folder: StudyFolder) -> bool:
    """Makes NFS forget that a note was absent, by touching its folder. Only the owner can."""
    notes = folder.path / "launches"
    with suppress(OSError):
        notes.chmod(notes.stat().st_mode)
        return True
    return False


def _log_of(logs: Path, job: str) -> Path | None:
    return next(logs.rglob(f"{job}_0_log.err"), None)


def _last_verdict(log: Path) -> str:
    with suppress(OSError):
        return str(["", *_VERDICT.findall(log.read_text(errors="replace"))][-1])
    return ""


def status(folder: StudyFolder) -> dict[str, Any]:
    """Where a study stands, as `skillrc status --json` prints it."""
    plan, number = folder.require_plan(), folder.newest_launch()
    launch = folder.launch(number) if number else None
    locks = ["launcher", *map(job_lock, range(len(launch.jobs) if launch else 0))]
    # Before the progress, so that a study which ends meanwhile is not taken for a stopped one.
    running = any(is_held(folder, name) for name in locks)
    try:
        jobs = queued(folder, number)
        problems = lost_jobs(folder, number, jobs)
    except QueueError as error:
        jobs, problems = {}, [str(error)]
    problems += [it.problem for it in folder.notes(number, "ended-", Ending) if it.problem]
    problems += [notice.message for notice in folder.log_problems()]
    progress = Progress(folder, plan, launch.repriced if launch else 0)
    submission, analysed = folder.read_note(number, "slurm", Submission), is_analysed(folder)
    if jobs and all(job.state == "PENDING" for job in jobs.values()):
        state = "queued"
    elif running or jobs:
        state = "running"
    elif not progress.remaining:
        # Any report in the folder would be an earlier launch's.
        state = "stopped" if submission and not analysed else "finished"
    else:
        state = "stopped" if folder.capped_at(number) is None else "capped"
    tallies = progress.tallies
    return {
        "format": RESULTS_FORMAT,
        "study": plan.study,
        "path": str(folder.path),
        "state": state,
        "reason": folder.stop_reason(number) or None if progress.remaining else None,
        "early_stop": progress.stop and progress.stop.model_dump(include={"tasks", "reason"}),
        "planned": sum(tally.planned.total() for tally in tallies.values()),
        "finished": sum(tally.finished.total() for tally in tallies.values()),
        "spent": progress.spent,
        "methods": [
            {"method": name, "planned": progress.rounds, "finished": progress.rounds - left}
            for name, left in progress.rounds_left.items()
        ],
        "max_cost": launch.design.get("max_cost") if launch else None,
        "jobs": [{"role": role, **job._asdict()} for role, job in jobs.items()],
        "requeues": requeues(folder, number, jobs),
        "command": submission and submission.command,
        "report": str(folder.path / "report.html") if analysed else None,
        "set_aside": [it.model_dump(exclude={"format"}) for it in progress.set_aside],
        "problems": [*problems, *server_problems(folder, number)],
        "executors": [
            {"executor": name, **_row(tally, plan.executors[name].identity)}
            for name, tally in tallies.items()
        ],
        "test": None,
    }


def is_analysed(folder: StudyFolder) -> bool:
    analysis = folder.read_note(folder.newest_launch(), "ended-analysis", Ending)
    return bool(analysis and analysis.results_written)


def server_problems(folder: StudyFolder, launch: int) -> list[str]:
    notes = folder.notes(launch, "server-", ServerNote)
    return ["\n  ".join([note.problem, *note.log_tail]) for note in notes if note.problem]


def _row(tally: Tally, identity: dict[str, Any]) -> dict[str, Any]:
    errors = Counter(tally.errors.values())
    return {
        "simulated": bool(identity.get("simulated"))
        or any(model.startswith("simulated") for model in tally.models),
        "arms": {
            arm: {"planned": planned, "finished": tally.finished[arm]}
            for arm, planned in tally.planned.items()
        },
        "unfinished": errors.total(),
        "chief_error": errors.most_common(1)[0][0] if errors else None,
        "last_episode": tally.last_ended or None,
        "calls": tally.calls,
        "faults": dict(tally.faults.most_common()),
        "models": sorted(tally.models),
        "cached_share": tally.cached_share,
        "cost": tally.cost,
        "estimated_cost": tally.estimated,
    }


def cancel_study(folder: StudyFolder, say: Callable[[str], None]) -> bool:
    """Stops a study without losing a call in flight. Returns whether anything was running."""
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
