"""Reads users' text files, and writes files atomically."""

import os
import shutil
import uuid
from pathlib import Path

from skillrc.base.errors import InputError

# Those that editors and spreadsheets save in. With all of chardet's, plain ASCII can pass for
# UTF-7 or HZ, and a lone accent for a DOS code page.
ENCODINGS = (
    *("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "utf-8-sig", "utf-16", "utf-32"),
    *(f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949)),
    *("ascii", "mac-roman", "gb18030", "big5hkscs"),
)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Writes so that readers see the old file or the whole new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with scratch.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Removes the file, link or folder that is there, if any. No link is followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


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


def read_text(path: Path, what: str, *, limit_mb: int) -> str:
    """A user's text file, however their editor encoded it, with `\\n` line ends."""
    return decode(read_bytes(path, what, limit_mb=limit_mb), f"The {what} {path}")


def decode(raw: bytes, subject: str, *, keep_line_ends: bool = False) -> str:
    """The text of a user's bytes. `subject` opens the error message."""
    import chardet

    found = chardet.detect(
        raw.replace(b"\x1b", b" "),  # or a pasted terminal log passes for a binary file
        max_bytes=len(raw) + 1,
        include_encodings=ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )
    try:
        text = raw.decode(found["encoding"] or "")
    except (LookupError, UnicodeDecodeError):
        raise InputError(
            f"{subject} is not text: it is a binary file, or was cut short. Save it as plain "
            "text, in UTF-8."
        ) from None
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")
