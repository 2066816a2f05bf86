"""Locks that keep a study from being played twice at once. They die with their process."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from skillrc._base.errors import InputError
from skillrc.store._folder import StudyFolder


@contextmanager
def lock(
    folder: StudyFolder, name: str, *, shared: bool = False, wait: bool = True
) -> Iterator[bool]:
    """Yields whether the lock was taken, which without `wait` it may not be."""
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
