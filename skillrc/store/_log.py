"""Append-only JSON lines. Each writer has a file of its own, so appends never interleave."""

import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from skillrc._base.errors import InputError
from skillrc.store._records import FORMAT, Record

R = TypeVar("R", bound=Record)


def parse_record(kind: type[R], text: bytes, path: Path) -> R | None:
    """None if the text is damaged."""
    try:
        record = kind.model_validate_json(text)
        version = record.format
    except ValidationError:
        try:
            record, version = None, int(json.loads(text)["format"])
        except (ValueError, KeyError, TypeError):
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

    def append(self, record: R) -> None:
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            path = self._folder / f"{self._name}-{uuid.uuid4().hex[:8]}.jsonl"
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
            self._opened.append(self._file)
        line = record.model_dump_json().encode() + b"\n"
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
    """Each pass yields the records added since the last."""

    def __init__(self, folder: Path, kind: type[R], prefix: str = "") -> None:
        self._folder, self._kind, self._prefix = folder, kind, prefix
        self._offsets: dict[Path, int] = {}

    def __iter__(self) -> Iterator[R]:
        for path in sorted(self._folder.glob(f"{self._prefix}*.jsonl")):
            with path.open("rb") as file:
                file.seek(self._offsets.setdefault(path, 0))
                for line in file:
                    # Still being written, or torn by a kill.
                    if not line.endswith(b"\n"):
                        break
                    self._offsets[path] += len(line)
                    if record := parse_record(self._kind, line, path):
                        yield record
