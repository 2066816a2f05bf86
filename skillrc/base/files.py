"""Reads users' text files, and writes files atomically."""

import codecs
import io
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skillrc.base.errors import InputError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one, never a part."""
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


# Decodes text whose every letter matters. A code page is named to the user, or refused.

CODE_PAGES = {
    **{f"cp{number}": f"Windows-{number}" for number in (1252, *range(1250, 1258), 874)},
    **{"gb18030": "GBK", "big5hkscs": "Big5", "cp932": "Shift JIS", "cp949": "Windows-949"},
}
_NOT_TEXT = re.compile(r"\A(?:%PDF-|\{\\rtf)|[\0-\x06]")
_SAMPLES = (
    re.compile(rb"(?<![^\0- ])[!-\x7f]*+[\x80-\xff][^\0- ]*"),
    re.compile(rb"[ -\x7f]{0,20}+(?:[\x80-\xff][ -\x7f]{0,20}+)++"),
)
_SAMPLE_PARTS = 2000
# Runs of accents, a capital or a sign inside a word, and the letters of Iceland.
_NOT_WESTERN = re.compile(r"[À-ÿ]{3}|[^\0-\x7f]{4}|[a-z][À-ÞŠŽŒŸ]|[a-z][¡-¬¯-³¹-¿][a-z]|[ðþý]")
_LEAST_SCORE = 0.1
_CLEAR_LEAD = 2


def decode_prose(raw: bytes, subject: str) -> tuple[str, str | None]:
    """The text, and its code page if that had to be detected. `subject` opens each message."""
    encoding = marked_encoding(raw) or _unmarked_utf_16(raw) or "utf-8"
    text = _decoded(raw, encoding)
    if _NOT_TEXT.search(raw.decode("latin-1") if text is None else text):
        raise InputError(
            f"{subject} is not text: it is a binary file, or has NUL bytes. Save it as Markdown "
            "or plain text, in UTF-8."
        )
    if text is not None:
        return text, None
    _refuse_damaged_utf_8(raw, subject)
    code_page = _code_page(raw)
    if code_page is None:
        raise InputError(
            f"{subject} is not UTF-8, and its code page cannot be told for sure. Save it as UTF-8."
        )
    return raw.decode(code_page), CODE_PAGES[code_page]


def _decoded(raw: bytes, encoding: str) -> str | None:
    with suppress(UnicodeDecodeError):
        return raw.decode(encoding)
    return None


def _unmarked_utf_16(raw: bytes) -> str | None:
    if b"\0" not in raw or len(raw) % 2:
        return None
    import chardet

    found = chardet.detect(raw, compat_names=False)["encoding"] or ""
    return found if found.startswith(("utf-16", "utf-32")) else None


def _refuse_damaged_utf_8(raw: bytes, subject: str) -> None:
    """Any code page would garble the part that is UTF-8."""
    text = raw.decode(errors="replace")
    broken = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    if (
        raw.startswith(codecs.BOM_UTF8)
        or sound >= broken
        or re.search(rb"\xe2\x80[\x93-\xa6]", raw)
    ):
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise InputError(
            f"{subject} looks like UTF-8, but line {line} is not. Mend that line, and save it as "
            "UTF-8."
        )


def _code_page(raw: bytes) -> str | None:
    """The English around a foreign sentence would outvote it, and accented words alone mislead.

    So the detector sees both the words and their phrases, and must not contradict itself.
    """
    readings = {name: text for name in CODE_PAGES if (text := _decoded(raw, name))}
    words, phrases = (_scores(part.findall(raw), readings) for part in _SAMPLES)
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
    """Best first. Code pages that give the same text count as one, under the commonest name."""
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
