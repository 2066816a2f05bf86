"""Strips an answer's formatting, but no sign that can change what it says."""

import re
import unicodedata
from functools import lru_cache

# Not NFKC, which would turn 2² into 22.
_PLAIN = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2010\u2011\u2012\u2013\u2212\u2018\u2019\u201c\u201d\u3002\u3001\u0964\u066b₀₁₂₃₄₅₆₇₈₉",
    "-----''\"\".,..0123456789",
    "\u200b\ufeff\r",
)
_WRAPPED = re.compile(
    r"(\*{1,3}|`{1,3}|\$\$?|[\"'])((?:(?!\1).)+)\1|\\(?:text|math)(?:bf|rm)?\{([^}]+)\}"
    r"|\\[(\[]((?:(?!\\[)\]]).)+)\\[)\]]|[«「『„《]([^»」』》]+)[»」』》\"]"
    # The ! of 5! and n! is a factorial.
    r"|(.*[^. ])\.|(.*\S) ?[✓✔✅]\ufe0f?|¡?(.*[^\W\d]{2})!"
)
_MAX_WRAPPERS = 8
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
"""The scripts that put no spaces between words."""
# Korean joins particles to its nouns.
_APART = rf"[^\W_{UNSPACED}\uac00-\ud7af]"
_WORD = re.compile(
    rf"(?:(?<!\w)-)?\d++(?:[.,/:]\d++)*+|[^\W\d_{UNSPACED}\u1100-\u11ff]++(?:\+\+|#)?|[+\w](?<!_)"
)
# Unicode does not part these from their strokes.
_STROKED = str.maketrans("łŁøØđĐħĦ\u0131", "lLoOdDhHi")
_TRIVIAL = re.compile(
    r"[\u0300-\u036f]|\b(?:a(?= \w)|[Aa]n(?= \w)|[Tt]he)\b"
    r"|(?<=\d),(?=\d{3}(?!\d))|(?<=\d)\.0++(?![\d.]*\d)"
)


def plain(text: str) -> str:
    """The text with ASCII forms of quotes, dashes and wide letters, and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN).split())


def unwrapped(text: str) -> str:
    """The text without a full stop, or quotes, emphasis or math delimiters around all of it."""
    for _ in range(_MAX_WRAPPERS):
        if found := _WRAPPED.fullmatch(text := text.strip()):
            text = found[found.lastindex or 0].strip() or text
    return text


def normalised(text: str, case_sensitive: bool = False) -> str:
    text = re.sub(r"(?i)^the (?=\w)", "", unwrapped(plain(text)))
    return text if case_sensitive else text.casefold().replace("i\u0307", "i")


def whole_word(text: str) -> str:
    """A pattern that finds `text`, but not 7 in 17, -7 or 7.5, nor C in C++."""
    before = rf"(?<!{_APART})" * bool(re.match(_APART, text[0]))
    after = rf"(?!{_APART}|\+\+|#|'t\b)" * bool(re.match(_APART, text[-1]))
    if text[0].isdecimal():
        before += r"(?<!\d[.,/:^])(?<!(?<![\w.])\.)(?<!(?<!\w)-)(?<!(?<!\w)-[$€£])"
    elif text[0] in "-." and text[1:2].isdecimal():
        before = r"(?<!\d)"
    return before + re.escape(text) + after + r"(?![.,/:^]\d)" * text[-1].isdecimal()


@lru_cache(64)
def words(text: str, case_sensitive: bool = False) -> str:
    """The text's words and numbers, without accents, articles, punctuation or grouped digits."""
    letters = unicodedata.normalize("NFKD", plain(text)).translate(_STROKED)
    text = " ".join(_WORD.findall(_TRIVIAL.sub("", letters)))
    return text if case_sensitive else text.casefold()


def mentions(text: str, answer: str, case_sensitive: bool = False) -> bool:
    """Whether the text has the answer, but for spaces and a plural, and without "not" or "or"."""
    if not (sought := re.sub(r"(?<=[^\W\d]) (?=[^\W\d])", "", words(answer, case_sensitive))):
        signs, said = (plain(it).replace(" ", "") for it in (answer, text))
        return bool(re.search(rf"(?:^|[\w:]){re.escape(signs)}(?:\.?$|\w)", said))
    plural = "(?: ?s)?" * bool(re.search(r"[^\W\d]{4}$", sought))
    spaced = " ?".join(map(re.escape, sought.removesuffix("s") if plural else sought))
    spaced = re.sub(r"(?<=[\d.]) \?(?=\d|\\\.)", "", spaced)
    pattern = rf"(?<!\S)(?<!\bnot )(?<!\bor ){spaced}{plural}(?!\S| or )"
    return bool(re.search(pattern, words(text, case_sensitive)))
