"""Asks Slurm about the jobs that a launch has recorded. Needs no accounting database."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from skillrc._base.errors import InputError
from skillrc.store._folder import StudyFolder
from skillrc.store._notes import Submission

_PATIENCE_SECONDS = 60


class QueueError(InputError):
    pass


class Queued(NamedTuple):
    id: str
    state: str
    reason: str


def queued(folder: StudyFolder, launch: int) -> dict[str, Queued]:
    """By role, those that have not ended. None on a machine without Slurm."""
    submission = folder.read_note(launch, "slurm", Submission)
    if submission is None or not shutil.which("squeue"):
        return {}
    which = ("--all", "--array", f"--user={submission.user}")
    listing = _run("squeue", "--noheader", *which, "--format=%i|%T|%r|%o")
    rows = (line.split("|", 3) for line in listing.splitlines())
    # The script's path too, since another cluster or a later year gives the same ids again.
    found = {row[0]: Queued(*row[:3]) for row in rows if row[-1].startswith(submission.logs)}
    return {role: found[id_] for role, id_ in submission.ids.items() if id_ in found}


def cancel(ids: Iterable[str], *, only_pending: bool = False) -> None:
    if listed := list(ids):
        _run("scancel", "--quiet", *["--state=PENDING"] * only_pending, *listed)


def _run(*command: str) -> str:
    # These would change which jobs are listed or cancelled.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise QueueError(f"{command[0]} did not answer. Try again once Slurm is back.") from None
    if done.returncode:
        said = " ".join(done.stderr.split())[:300]
        raise QueueError(f"{command[0]} failed ({said}). Try again once Slurm is back.")
    return done.stdout
