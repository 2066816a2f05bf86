"""Holds disk space back for the replies that are in flight when the disk fills up."""

import asyncio
import os
import tempfile
from pathlib import Path

from skillrc.store._log import R, Writer

_BYTES_A_CALL = 1 << 16
_PATIENCE_SECONDS = 60


class SpareRoom:
    def __init__(self, folder: Path, calls: int) -> None:
        # Nameless, so that a kill leaves nothing. Random, so that no file system compresses it.
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        for _ in range(calls + 4):
            self._file.write(os.urandom(_BYTES_A_CALL))

    def release(self) -> None:
        self._file.close()

    async def rescue(self, writer: Writer[R], record: R) -> None:
        """Writes what just failed to be written, waiting for space if the spare room is gone."""
        self.release()
        for _ in range(_PATIENCE_SECONDS):
            try:
                return writer.append(record)
            except OSError:
                await asyncio.sleep(1)
        return writer.append(record)
