"""The worker's side of its tie to the process that started it."""

import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

from skillrc._wandb.process import LAST_WORDS_SECONDS

ending = threading.Event()
"""Set when the parent wants no more, or is dead."""
has_last_words = threading.Event()


def report_progress() -> None:
    with suppress(BrokenPipeError):
        os.write(1, b".")


def end_with_parent(scratch: Path) -> None:
    os.read(0, 1)
    ending.set()
    if has_last_words.is_set():
        time.sleep(LAST_WORDS_SECONDS)
    leave(scratch)


def leave(scratch: Path) -> None:
    try:
        os.write(1, b".")
    except BrokenPipeError:
        # The parent was killed, and cannot clear the scratch folder away.
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)
