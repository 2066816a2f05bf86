import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from skillrc._base.errors import InputError

_PIECE = 1 << 22
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, what: str, *, limit_mb: int) -> str:
    """A user's text file, however their editor encoded it, with `\\n` line ends."""
    with open_text(path, what, limit_mb=limit_mb) as file:
        return file.read()


def open_text(path: Path, what: str, *, limit_mb: int) -> io.TextIOWrapper:
    return as_text(read_bytes(path, what, limit_mb=limit_mb), path, what)


def as_text(raw: bytes, path: Path, what: str) -> io.TextIOWrapper:
    encoding = next((name for name in _encodings(raw) if _is_text(raw, name)), None)
    if encoding is None:
        raise InputError(f"The {what} {path} is not text in a known encoding. Save it as UTF-8.")
    return io.TextIOWrapper(io.BytesIO(raw), encoding)


def read_bytes(path: Path, what: str, *, limit_mb: int) -> bytes:
    limit = limit_mb * 1_000_000
    try:
        size = path.stat().st_size
        if size <= limit:
            with path.open("rb") as file:
                # A pipe has no size, and may have no end.
                raw = file.read(size or limit + 1)
            size = len(raw)
    except FileNotFoundError:
        raise InputError(f"The {what} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(
            f"The {what} {path} cannot be read ({error.strerror}). Name a readable file."
        ) from None
    if size > limit:
        raise InputError(f"The {what} {path} is over the limit of {limit_mb} MB. Shorten it.")
    return raw


def marked_encoding(raw: bytes) -> str | None:
    return next((name for mark, name in _BYTE_ORDER_MARKS if raw.startswith(mark)), None)


def _encodings(raw: bytes) -> Iterator[str]:
    if marked := marked_encoding(raw):
        yield marked
        return
    yield "utf-8-sig"
    # Western text has its accents one or two at a time. Longer runs mean another code page.
    if not re.search(rb"[\x80-\xff]{3}", raw):
        yield "cp1252"


def _is_text(raw: bytes, encoding: str) -> bool:
    pieces = (raw[start : start + _PIECE] for start in range(0, len(raw), _PIECE))
    try:
        return not any("\0" in text for text in codecs.iterdecode(pieces, encoding))
    except UnicodeDecodeError:
        return False
