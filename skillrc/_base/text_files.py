import codecs
import re
from pathlib import Path

from skillrc._base.errors import InputError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, what: str, *, limit_mb: int) -> str:
    """A user's text file, however their editor encoded it, with `\\n` line ends."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit_mb * 1_000_000 + 1)
    except FileNotFoundError:
        raise InputError(f"The {what} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(
            f"The {what} {path} cannot be read ({error.strerror}). Name a readable file."
        ) from None
    if len(raw) > limit_mb * 1_000_000:
        raise InputError(f"The {what} {path} is over the limit of {limit_mb} MB. Shorten it.")
    text = _decode(raw)
    if text is None or "\0" in text:
        raise InputError(f"The {what} {path} is not text in a known encoding. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(raw: bytes) -> str | None:
    encodings = [name for mark, name in _BYTE_ORDER_MARKS if raw.startswith(mark)][:1]
    if not encodings:
        encodings = ["utf-8-sig"]
        # Western text has its accents one or two at a time. Longer runs mean another code page.
        if not re.search(rb"[\x80-\xff]{3}", raw):
            encodings.append("cp1252")
    for encoding in encodings:
        try:
            return raw.decode(encoding)
        except UnicodeDecodeError:
            continue
    return None
