"""Tells what a task file was saved as, and reads it."""

import gzip
import io
import re
import zlib
from collections.abc import Collection
from pathlib import Path

from skillrc._base.errors import InputError
from skillrc._base.tables import BLANKS, PARQUET_MAGIC, WORKBOOK_MAGIC, parquet_frame
from skillrc._base.text_files import as_text, read_bytes
from skillrc.envs.tasks._delimited import read_delimited
from skillrc.envs.tasks._json import read_json
from skillrc.envs.tasks._table import Table
from skillrc.envs.tasks._workbook import read_workbook

LIMIT_MB = 1000
_WHAT = "file of tasks"
_JSON = re.compile(r'[\s\ufeff]*(\{|\[\s*[\[\]{"\d])')


def read_table(
    path: Path, known: Collection[str], sheet: str | None = None, limit_mb: int = LIMIT_MB
) -> Table:
    """`known` holds the squashed headings by which a header is told from a title."""
    if path.exists() and not path.is_file():
        raise InputError(f"The {_WHAT} {path} is not a file. Save it as one.")
    raw = read_bytes(path, _WHAT, limit_mb=limit_mb)
    if raw.startswith(WORKBOOK_MAGIC):
        return read_workbook(path, raw, sheet, known)
    if sheet:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Remove env.sheet.")
    if raw.startswith(PARQUET_MAGIC):
        return _parquet(path, raw)
    if raw.startswith(b"\x1f\x8b"):
        raw = _unzipped(path, raw, limit_mb)
    text = as_text(raw, path, _WHAT).read()
    if text.startswith("```"):  # as copied from a chat; the lines keep their numbers
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    if not text.strip(BLANKS):
        raise InputError(f"{path} is empty. It needs a header, and a row for each of the tasks.")
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} only points to its tasks. Fetch them with: git lfs pull")
    is_json = _JSON.match(text) or {".json", ".jsonl", ".ndjson"} & set(path.suffixes[-1:])
    return (read_json if is_json else read_delimited)(str(path), text, known)


def _parquet(path: Path, raw: bytes) -> Table:
    import polars as pl

    # By way of text, or 1.1 in single precision would become 1.100000023841858.
    widened = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    frame = parquet_frame(path, raw).with_columns(widened)
    return Table(str(path), frame.columns, frame.to_dicts(), range(1, frame.height + 1))


def _unzipped(path: Path, raw: bytes, limit_mb: int) -> bytes:
    limit = limit_mb * 1_000_000
    try:
        with gzip.open(io.BytesIO(raw)) as file:
            whole = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Save it again.") from None
    if len(whole) > limit:
        raise InputError(f"{path} unpacks to over the limit of {limit_mb} MB. Shorten it.")
    return whole
