"""Append-only JSON lines. Each writer has a file of its own, so appends never interleave."""

import asyncio
import json
import os
import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from skillrc.base.errors import InputError
from skillrc.store.records import FORMAT, Episode, Fault, Probe, Record

R = TypeVar("R", bound=Record)

_LOG_NAME = re.compile(r"\d{4,}-\d{3,}-[0-9a-f]{8}\.jsonl")
_STAMP = re.compile(rb'"line": ?"([0-9a-f]{8}):(\d{1,9})"}$')
_MOST_SKIPPED = 1_000_000
_BYTES_A_CALL = 1 << 16
_PATIENCE_SECONDS = 60


def parse_record(kind: type[R], text: bytes, path: Path) -> R | None:
    """The record in this text, or None if it is damaged."""
    try:
        record = kind.model_validate_json(text)
        version = record.format
    except ValidationError:
        try:
            record, version = None, int(json.loads(text)["format"])
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return None
    if version > FORMAT:
        raise InputError(
            f"{path} is in format {version}, and this skillrc reads up to {FORMAT}. Upgrade it."
        )
    return record


class Writer(Generic[R]):
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._file: int | None = None
        self._opened: list[int] = []
        self._id, self._lines = "", 0

    def append(self, record: R) -> None:
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._id, self._lines = uuid.uuid4().hex[:8], 0
            path = self._folder / f"{self._name}-{self._id}.jsonl"
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
            self._opened.append(self._file)
        line = f'{record.model_dump_json()[:-1]},"line":"{self._id}:{self._lines}"}}\n'.encode()
        self._lines += 1
        try:
            while line:
                line = line[os.write(self._file, line) :]
        except OSError:
            # The file may end in half a line, which nothing must follow.
            self._file = None
            raise

    def sync(self) -> None:
        """Safe to call from another thread, since only `close` closes a file."""
        if (file := self._file) is not None:
            os.fsync(file)

    def close(self) -> None:
        self._file = None
        while self._opened:
            file = self._opened.pop()
            try:
                os.fsync(file)
            finally:
                os.close(file)


class Reader(Generic[R]):
    """Each pass yields the records added since the last, each once however often it was copied."""

    def __init__(self, folder: Path, kind: type[R], prefix: str = "") -> None:
        self._folder, self._kind, self._prefix = folder, kind, prefix
        self._offsets: dict[Path, int] = {}
        self._line_numbers: Counter[Path] = Counter()
        self._next: Counter[bytes] = Counter()
        """By writer, the number that follows the highest one read."""
        self._skipped: set[tuple[bytes, int]] = set()
        self._unnumbered: dict[int, Path] = {}
        self.log = folder
        """The file of the record that was yielded last."""
        self.damaged: dict[Path, set[int]] = {}
        """The numbers of the lines that cannot be read."""
        self.copied: Counter[Path] = Counter()
        """How many lines had been read before."""

    def __iter__(self) -> Iterator[R]:
        # Hidden files are not logs: macOS puts one beside each file that it copies.
        paths = (it for it in self._folder.glob(f"{self._prefix}*.jsonl") if it.name[0] != ".")
        for path in sorted(paths, key=lambda it: (not _LOG_NAME.fullmatch(it.name), it.name)):
            self.log = path
            try:
                yield from self._read(path)
            except FileNotFoundError:
                continue
            except (PermissionError, IsADirectoryError) as error:
                raise InputError(f"{path} cannot be read ({error.strerror}). Restore it.") from None

    @property
    def lost(self) -> Counter[str]:
        """By the end of a log's name, how many of its lines are nowhere, though later ones are."""
        return Counter(writer.decode() for writer, _ in self._skipped)

    def _read(self, path: Path) -> Iterator[R]:
        with path.open("rb") as file:
            file.seek(self._offsets.setdefault(path, 0))
            for line in file:
                number = self._line_numbers[path] + 1
                if not line.endswith(b"\n"):
                    # The start of a record is still being written, or was torn by a kill.
                    if line.strip() and not line.startswith(b"{"):
                        self.damaged.setdefault(path, set()).add(number)
                    break
                self._offsets[path] += len(line)
                self._line_numbers[path] = number
                if not (line := line.strip()):
                    continue
                if (record := parse_record(self._kind, line, path)) is None:
                    self.damaged.setdefault(path, set()).add(number)
                elif self._is_new(line, record, path):
                    yield record
                else:
                    self.copied[path] += 1

    def _is_new(self, line: bytes, record: R, path: Path) -> bool:
        if not (stamp := _STAMP.search(line[-48:])):
            return self._is_new_without_a_number(line, record, path)
        writer, number = stamp[1], int(stamp[2])
        if number >= (expected := self._next[writer]):
            self._skipped.update((writer, it) for it in range(expected, number)[:_MOST_SKIPPED])
            self._next[writer] = number + 1
            return True
        is_new = (writer, number) in self._skipped
        self._skipped.discard((writer, number))
        return is_new

    def _is_new_without_a_number(self, line: bytes, record: R, path: Path) -> bool:
        """For format 1, whose lines have no number, so a copy is told by its text."""
        if (first := self._unnumbered.get(hash(line))) is None:
            self._unnumbered[hash(line)] = path
            return True
        if first == path:
            # Two attempts that fail alike within one second are written alike.
            is_unfinished = isinstance(record, Episode) and not record.finished
            return is_unfinished or isinstance(record, Fault | Probe)
        # A later launch may ask again and get the same reply.
        return bool(_LOG_NAME.fullmatch(path.name)) and path.name[:4] != first.name[:4]


class SpareRoom:
    """Holds disk space back for the replies that are in flight when the disk fills up."""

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
