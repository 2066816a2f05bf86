"""Reads users' text files, and writes files atomically."""

import codecs
import io
import os
import re
import uuid
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skillrc.base.errors import InputError

CODE_PAGES = {
    **{f"cp{number}": f"Windows-{number}" for number in (1252, *range(1250, 1258), 874)},
    **{"gb18030": "GBK", "big5hkscs": "Big5", "cp932": "Shift JIS", "cp949": "Windows-949"},
}
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PIECE = 1 << 22
_NOT_PROSE = re.compile(r"\A(?:%PDF-|\{\\rtf)|[\0-\x06]")
# Words that hold other bytes than ASCII, and the phrases around such bytes.
_SAMPLES = (
    re.compile(rb"(?<![^\0- ])[!-\x7f]*+[\x80-\xff][^\0- ]*"),
    re.compile(rb"[ -\x7f]{0,20}+(?:[\x80-\xff][ -\x7f]{0,20}+)++"),
)
_SAMPLE_LINES = 50_000
_SAMPLE_PARTS = 2000
# Runs of accents, a capital or a sign inside a word, and the letters of Iceland.
_NOT_WESTERN = re.compile(r"[À-ÿ]{3}|[^\0-\x7f]{4}|[a-z][À-ÞŠŽŒŸ]|[a-z][¡-¬¯-³¹-¿][a-z]|[ðþý]")
_LEAST_SCORE = 0.1
_CLEAR_LEAD = 2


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
    with open_text(path, what, limit_mb=limit_mb) as file:
        return file.read()


def open_text(path: Path, what: str, *, limit_mb: int) -> io.TextIOWrapper:
    raw = read_bytes(path, what, limit_mb=limit_mb)
    return io.TextIOWrapper(io.BytesIO(raw), find_encoding(raw, f"The {what} {path}"))


def decode_prose(raw: bytes, subject: str) -> tuple[str, str | None]:
    """The text of a skill or rubric, and the name of its code page if it is not Unicode."""
    encoding = find_encoding(raw, subject, assume_western=False)
    if _NOT_PROSE.search(text := raw.decode(encoding)):
        raise _not_text(subject)
    return text, CODE_PAGES.get(encoding)


def find_encoding(raw: bytes, subject: str, *, assume_western: bool = True) -> str:
    """The codec that decodes `raw`. `subject` opens each error message.

    Where chardet is unsure, `assume_western` takes Windows-1252, in which Excel saves most tables.
    """
    marked = next((name for mark, name in _BYTE_ORDER_MARKS if raw.startswith(mark)), None)
    utf_8 = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
    if _is_text(raw, unicode := marked or _unmarked_utf_16(raw) or utf_8):
        return unicode
    if marked or b"\0" in raw:
        raise _not_text(subject)
    damaged_line = _damaged_utf_8_line(raw)
    if not damaged_line and (code_page := _code_page(raw)) and _is_text(raw, code_page):
        return code_page
    # Western text has its accents one or two at a time. Longer runs mean another code page.
    if assume_western and not re.search(rb"[\x80-\xff]{3}", raw) and _is_text(raw, "cp1252"):
        return "cp1252"
    if _NOT_PROSE.search(raw.decode("latin-1")):
        raise _not_text(subject)
    if damaged_line:
        raise InputError(
            f"{subject} looks like UTF-8, but line {damaged_line} is not. Mend that line, and save "
            "it as UTF-8."
        )
    raise InputError(
        f"{subject} is not UTF-8, and its code page cannot be told for sure. Save it as UTF-8."
    )


def _not_text(subject: str) -> InputError:
    return InputError(
        f"{subject} is not text: it is a binary file, or has NUL bytes. Save it as plain text, "
        "in UTF-8."
    )


def _is_text(raw: bytes, encoding: str) -> bool:
    """Decodes in pieces, since a table can have a gigabyte."""
    pieces = (raw[start : start + _PIECE] for start in range(0, len(raw), _PIECE))
    with suppress(UnicodeDecodeError):
        return not any("\0" in text for text in codecs.iterdecode(pieces, encoding))
    return False


def _unmarked_utf_16(raw: bytes) -> str | None:
    if b"\0" not in raw or len(raw) % 2:
        return None
    import chardet

    found = chardet.detect(raw, compat_names=False)["encoding"] or ""
    return found if found.startswith(("utf-16", "utf-32")) else None


def _damaged_utf_8_line(raw: bytes) -> int | None:
    """The first bad line of a file that is mostly UTF-8, which any code page would garble."""
    text = raw.decode(errors="replace")
    broken = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    has_marks = raw.startswith(codecs.BOM_UTF8) or re.search(rb"\xe2\x80[\x93-\xa6]", raw)
    return text.count("\n", 0, text.index("\ufffd")) + 1 if has_marks or sound >= broken else None


def _code_page(raw: bytes) -> str | None:
    """The code page that chardet finds, or None if it is unsure.

    Given a whole file, it lets English outvote a foreign sentence, and accented words alone mislead
    it. So it scores both those words and their phrases, and must not contradict itself.
    """
    lines = b"".join(islice((it for it in io.BytesIO(raw) if not it.isascii()), _SAMPLE_LINES))
    readings = {name: lines.decode(name) for name in CODE_PAGES if _is_text(lines, name)}
    words, phrases = (_scores(part.findall(lines), readings) for part in _SAMPLES)
    western = readings.get("cp1252")
    for scores, other in ((words, phrases), (phrases, words)):
        (name, best), (_, second), *_ = (*scores.items(), ("", 0.0), ("", 0.0))
        if best >= _LEAST_SCORE and best >= _CLEAR_LEAD * second and _holds_up(name, other):
            return name
    # A few accents or curly quotes give the detector too little to go by.
    if western and not _NOT_WESTERN.search(western) and _holds_up("cp1252", phrases):
        return "cp1252"
    return None


def _scores(parts: list[bytes], readings: dict[str, str]) -> dict[str, float]:
    """The confidence in each code page, best first. Those that give one text count as one."""
    import chardet

    names = {text: name for name, text in reversed(readings.items())}
    sample = b"\n".join(parts[:_SAMPLE_PARTS])
    scores: dict[str, float] = {}
    for guess in chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, include_encodings=CODE_PAGES
    ):
        if sample and (text := readings.get(guess["encoding"] or "")):
            scores.setdefault(names[text], guess["confidence"])
    return scores


def _holds_up(name: str, scores: dict[str, float]) -> bool:
    return scores.get(name, 0.0) >= 0.8 * max(scores.values(), default=0.0)
