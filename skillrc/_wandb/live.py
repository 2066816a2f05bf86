"""Keeps one live mirror going for a study, in whichever of its jobs holds the lock."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skillrc._base.secrets import redact
from skillrc._wandb.address import Address
from skillrc._wandb.process import LAST_WORDS_SECONDS, ask, patience
from skillrc._wandb.records import Mirroring
from skillrc.store._folder import StudyFolder
from skillrc.store._locks import locked_file
from skillrc.store._records import now

LOCK = "wandb"
_LOCK_SECONDS = 1.0


@contextmanager
def live_mirror(folder: StudyFolder, launch: int, address: Address) -> Iterator[None]:
    """Never raises on W&B's account, and delays the end of the block by a few seconds at most."""
    stop = threading.Event()
    job = Mirroring(folder=folder.path.absolute(), launch=launch, address=address)
    thread = threading.Thread(target=_keep_mirroring, args=(folder, job, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(LAST_WORDS_SECONDS + 2)


def _keep_mirroring(folder: StudyFolder, job: Mirroring, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            with locked_file(folder, LOCK, wait=False) as lock:
                if lock:
                    try:
                        ask("follow", job, job.home, stop=stop, holding=(lock.fileno(),))
                    except Exception as error:
                        _note(job, error)
                        # With the lock held, so that many jobs do not all try in turn.
                        stop.wait(patience() / 2)
        except Exception as error:
            _note(job, error)
            return
        stop.wait(_LOCK_SECONDS)


def _note(job: Mirroring, error: Exception) -> None:
    path = job.folder / "wandb" / "live.log"
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8") as log:
            log.write(f"{now()} {redact(str(error))}\n")
