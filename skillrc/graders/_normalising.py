"""Drops how an answer is dressed, and keeps every sign that can change what it says."""

import re
import unicodedata

# Not NFKC, which would turn 2² into 22.
_PLAIN = {
    **{wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2212), "-"),
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0x201C, 0x201D), '"'),
    **dict.fromkeys((0x200B, 0xFEFF), ""),
    0x3002: ".",
}
_WRAPPERS = (
    *((it, it) for it in ("**", "*", "```", "`", '"', "'", "$$", "$")),
    *((rf"\{it}{{", "}") for it in ("text", "textbf", "mathrm", "mathbf")),
    (r"\(", r"\)"),
    (r"\[", r"\]"),
)
_MOST_WRAPPERS = 8
# The ! of 5! and n! is a factorial.
_FULL_STOP = re.compile(r"(?<=[^. ])\.$|(?<=[^\W\d]{2})!$")
_THE = re.compile(r"^the (?=\w)", re.I)
# Letters of scripts that put spaces between words.
_SPACED = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"


def plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN).split())


def unwrapped(text: str) -> str:
    """Without a full stop, or quotes, emphasis or math delimiters around all of it."""
    for _ in range(_MOST_WRAPPERS):
        before, text = text, _FULL_STOP.sub("", text.strip())
        for opening, closing in _WRAPPERS:
            inner = text[len(opening) : -len(closing)]
            if text == opening + inner + closing and inner.strip() and closing not in inner:
                text = inner.strip()
        if text == before:
            break
    return text


def normalised(text: str, case_sensitive: bool = False) -> str:
    text = _THE.sub("", unwrapped(plain(text)))
    return text if case_sensitive else text.casefold()


def standing_alone(text: str) -> str:
    """A pattern that finds `text`, but not 7 in 17, -7 or 7.5, nor C in C++."""
    before = after = ""
    if re.match(_SPACED, text[0]):
        before = rf"(?<!{_SPACED})"
    if re.match(_SPACED, text[-1]):
        after = rf"(?!{_SPACED}|\+\+|#|'t\b)"
    if text[0].isdecimal():
        before += r"(?<!\d[.,/:^])(?<!(?<![\w.])\.)(?<!(?<!\w)-)(?<!(?<!\w)-[$€£])"
    elif text[0] in "-." and text[1:2].isdecimal():
        before = r"(?<!\d)"
    if text[-1].isdecimal():
        after += r"(?![.,/:^]\d)"
    return before + re.escape(text) + after
