"""Reads numbers as people write them, without rounding."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from skillrc.graders._normalising import plain

_MOST_CHARACTERS = 1000
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SHORT_SCALES = {"k": 3, "m": 6, "b": 9, "bn": 9}
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_REWRITES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"\\(?:text|textbf|mathrm|mathbf) ?\{([^{}]*+)\}", r"\1"),
    (r"\\[dt]?frac ?\{(-?[\d.]++)\} ?\{([\d.]++)\}", r" \1/\2"),
    (r"\\[dt]?frac ?(\d)(\d)", r" \1/\2"),
    (r"\{,\}|,\\!", ","),
    (r"\\[,;:! ]", " "),
    (r"([$€£][\d.,]++)([mb])\b", lambda it: it[1] + it[2].upper()),
    (r"\\(?:times|cdot)|[\u00d7·]", "*"),
    (r"\^\{?\\circ\}?", "°"),
    (r"\\(?=%)|\\[()\[\]]|(?:\b[A-Z]{1,2})?\\?[$€£¥₹₩₽]|(?<!\d)\*\*|\*\*(?!\d)|`", ""),
    (r"\b(?:USD|EUR|GBP)(?=\d)|(?<!\w)_++|_++(?!\w)", ""),
    (r" {2,}", " "),
    # After a word, "- 5" has a dash.
    (r"(^ ?|[=≈({] ?|\bis )- (?=[\d.])", r"\1-"),
    (r"(?i)\b(?:negative|minus) (?=\.?\d)", "-"),
)
_DECIMAL = r"""(?:
    (?:[1-9]\d{0,2}(?:,\d{3})++(?!\d) | [1-9]\d?(?:,\d\d){1,9},\d{3}(?!\d)
     | [1-9]\d{0,2}(?:[ ']\d{3})++(?![\d/]) | \d++)(?:\.\d++)?
  | (?<![\w.])\.\d++)"""
_NUMBER = re.compile(
    rf"""(?P<sign>(?<![\w)])[-+])? (?<![A-Za-z\d])
    (?:(?P<whole>\d++)\ (?=\d++/\d))? (?P<digits>{_DECIMAL})
    (?:\ ?/\ ?(?P<below>{_DECIMAL}))?
    (?:(?:e(?=[-+]?\d) | \ ?[*x]\ ?10\^[{{(]?)(?P<power>[-+]?\d++)[}})]?)?
    (?:\ ?(?P<scale>{"|".join(_SCALES)}|bn|(?<=\d)(?-i:[kKMB]))\b)?
    (?P<percent>\ ?(?:%|per\ ?cent\b))?""",
    re.VERBOSE | re.I,
)
# What lies between two numbers of a list, a range, a time or a sum.
_JOINED = re.compile(r"(?:[ ,;:.*/^+~±x{}-]|\b(?:or|and|to|maybe|perhaps)\b|\\pm)*+", re.I)
_OPERATOR_BEFORE = re.compile(r"(?:[\^√/]|\\(?!approx)[a-z]+|\}(?=\{)|sqrt|log|ln) ?[{(]?$")
_TERM_BEFORE = re.compile(
    r"(?:\b[a-z] ?[-+*]|(?:not|n't)(?: be)?|(?:less|more|er) than|[<>≤≥≠]) ?$"
)
_OPERATOR_AFTER = re.compile(r" ?(?:[\^π√!]|pi\b|\\(?:pi|sqrt|frac|ln|log|sin|cos))")
_TERM_AFTER = re.compile(r"[abinxyz]\b| ?[-+*/] ?[a-z]\b")
_EXPONENT_OF_UNIT = re.compile(r"(?<=[a-z])\^\{?-?\d\}?")
_ASIDE = re.compile(r" \([^()]*+\)|(?<=[\w.] )\[\d++\]")
_BARE_REFERENCE = re.compile(r"(?i)(?:[a-z] ?= ?)?#(?: ?(?:°|dollars?|euros?|USD|EUR|GBP))?\.?")


@dataclass(frozen=True)
class Number:
    value: Fraction
    """As written, so 50 for 50%."""
    percent: bool
    text: str


def only_number(text: str) -> Number | None:
    """The number in a text that says nothing else, since a unit or brackets could change it."""
    line = tidied(text).strip()
    found = numbers_in(line)
    if len(found) != 1 or not _BARE_REFERENCE.fullmatch(line.replace(found[0][0], "#")):
        return None
    # 300K may be a temperature, and 5M a concentration.
    if found[0]["scale"] in ("K", "M", "B") and not re.search("[$€£¥₹₩₽]|USD|EUR|GBP", text):
        return None
    return _number(found[0])


def numbers_in(line: str) -> list[re.Match[str]]:
    return list(_NUMBER.finditer(line))


def tidied(text: str) -> str:
    text = re.sub(r"[¼-¾⅐-⅞]", lambda it: " " + unicodedata.normalize("NFKC", it[0]), plain(text))
    text = re.sub(r"[⁰¹²³⁴-⁹⁻]+", lambda it: "^" + it[0].translate(_RAISED), text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return _EXPONENT_OF_UNIT.sub("", text.replace("\u2044", "/"))


def without_asides(text: str) -> str:
    rest = _ASIDE.sub(lambda it: it[0] if re.match(r" \(or\b", it[0]) else "", text)
    return rest if _NUMBER.search(rest) else text


def plain_number(text: str, found: list[re.Match[str]], place: int) -> Number | None:
    """The number at `place`, unless it is part of a list, a range, a formula or a denial."""
    match = found[place]
    around = found[max(place - 1, 0) : place + 2]
    for left, right in pairwise(around):
        between = text[left.end() : right.start()].replace("(or", "or")
        if _JOINED.fullmatch(between) and between != ". ":
            return None
    before = text[max(match.start() - 12, 0) : match.start()]
    if _OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(text, match.end()):
        return None
    if _TERM_BEFORE.search(before) or _TERM_AFTER.match(text, match.end()):
        return None
    return _number(match)


def _number(match: re.Match[str]) -> Number | None:
    if len(match[0]) > _MOST_CHARACTERS or abs(int(match["power"] or 0)) > _MOST_CHARACTERS:
        return None
    above, below = (Fraction(re.sub("[, ']", "", match[it] or "1")) for it in ("digits", "below"))
    if not below:
        return None
    power = int(match["power"] or 0) + (_SCALES | _SHORT_SCALES).get(
        (match["scale"] or "").lower(), 0
    )
    size = (int(match["whole"] or 0) + above / below) * Fraction(10) ** power
    return Number(-size if match["sign"] == "-" else size, bool(match["percent"]), match[0])
