"""Locks that keep a study from being played twice at once. They die with their process."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from skillrc._base.errors import InputError
from skillrc.store._folder import StudyFolder


@contextmanager
def lock(
    folder: StudyFolder,
    name: Literal["launcher", "jobs", "wandb"],
    *,
    shared: bool = False,
    wait: bool = True,
) -> Iterator[bool]:
    """Yields whether the lock was taken, which without `wait` it may not be."""
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    path = folder.path / "locks" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+")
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
        yield taken
