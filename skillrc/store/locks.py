"""Tells whether a study is running: by its locks, and by its jobs in Slurm's queue."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from skillrc.base.errors import InputError
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Submission

_PATIENCE_SECONDS = 60


@contextmanager
def lock(
    folder: StudyFolder, name: str, *, shared: bool = False, wait: bool = True
) -> Iterator[bool]:
    """Holds a lock that dies with its process. Without `wait`, yields whether it was taken."""
    with locked_file(folder, name, shared=shared, wait=wait) as file:
        yield file is not None


@contextmanager
def locked_file(
    folder: StudyFolder, name: str, *, shared: bool = False, wait: bool = True
) -> Iterator[BinaryIO | None]:
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    path = folder.path / "locks" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    except OSError as error:
        raise InputError(
            f"{folder.path} cannot be written ({error.strerror}). Choose another output_dir."
        ) from None
    with file:
        try:
            fcntl.flock(file, mode)
            taken = True
        except BlockingIOError:
            taken = False
        except OSError as error:
            raise InputError(
                f"The file system of {folder.path} has no locks ({error.strerror}), so episodes "
                "could be bought twice. Choose another output_dir."
            ) from None
        yield file if taken else None


def is_held(folder: StudyFolder, name: str) -> bool:
    """Whether a living process has the lock to itself. Needs no right to write."""
    try:
        with (folder.path / "locks" / name).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def job_lock(job: int) -> str:
    return f"job-{job:03d}"


class QueueError(InputError):
    """Slurm's queue could not be read."""

    pass


class Queued(NamedTuple):
    id: str
    state: str
    reason: str


def queued(folder: StudyFolder, launch: int) -> dict[str, Queued]:
    """A launch's Slurm jobs that have not ended, by role. Empty on a machine without Slurm."""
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
