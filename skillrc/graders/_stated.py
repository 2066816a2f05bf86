"""Tells which of a sentence's numbers is the answer that it states."""

import re
from collections.abc import Callable

from skillrc.graders._numbers import Number, numbers_in, plain_number, tidied, without_asides

_LONGEST_LINE = 2000
_DIGIT = re.compile(r"[\d¼-¾⅐-⅞]")
_BOLD = re.compile(r"\*\*([^*\n]++)\*\*(:?)")
_CLAUSE = r"(?:(?![,;.] ).)*+"
_SIDE_CLAUSE = re.compile(
    rf"(?:\b(?:because|since|after|when|if|assuming|given|using)\b|\bfor \w ?=|, as\b){_CLAUSE}"
    r"|(?:^|(?<=\. ))(?:in|for|with|at|over)\b(?:(?![,;.] ).)*+(?=, )"
    r"|\d++ (?:decimal|significant|d\.?p\b|s\.?f\b)|\bstep \d++",
    re.I,
)
# The rest of a sum, up to a result that is not itself a sum.
_TO_A_RESULT = re.compile(
    r"(?:(?![,;.] |\b(?:because|since|as|for|when|if)\b).)*?"
    r"(?:[=≈]|\\approx)(?! ?[\d.]++ ?[-+*] ?\d)"
)
_DESCRIBING = re.compile(r"\b(?:the|all|each|for|in|on|at|from|with|per|over|among) $", re.I)


def has_number(text: str) -> bool:
    return bool(_DIGIT.search(text))


def stated_number(text: str, marked: bool, prompt: str) -> Number | None:
    """The number that a marked answer gives, or else the one in a reply's last line with any."""
    if marked:
        text = text[:_LONGEST_LINE]
    else:
        text = next(filter(has_number, reversed(text.splitlines())), "")[-_LONGEST_LINE:]
        text = re.sub(r"^\s*(?:-|\d+[.)]) (?=.*\d)", "", text)
    line = without_asides(tidied(text))
    found = left = numbers_in(line)
    if not found:
        return None

    def prefer(test: Callable[[re.Match[str]], object]) -> None:
        nonlocal left
        left = list(filter(test, left)) or left

    sides = [range(*it.span()) for it in _SIDE_CLAUSE.finditer(line)]
    bold = _written(
        " ; ".join(it for it, colon in _BOLD.findall(text) if ":" not in it[-1] + colon)
    )
    prefer(lambda it: not _TO_A_RESULT.match(line, it.end()))
    prefer(lambda it: it["digits"] in bold)
    prefer(lambda it: not any(it.start() in side for side in sides))
    sentence = line.count(". ", 0, left[0 if marked else -1].start())
    prefer(lambda it: line.count(". ", 0, it.start()) == sentence)
    if marked:
        prefer(
            lambda it: re.fullmatch(
                r"\W*+(?:(?:about|approximately) )?|.*[=≈] ?", line[: it.start()]
            )
        )
        prefer(lambda it: it is found[0] and not re.search(r"\w", line[: it.start()]))
    if len(left) > 1:
        givens = _written(prompt)
        prefer(lambda it: it["digits"] not in givens)
    if marked:
        prefer(lambda it: not _DESCRIBING.search(line[: it.start()]))
        if len({it[0] for it in left}) > 1:
            return None
    return plain_number(line, found, found.index(left[-1]))


def _written(text: str) -> set[str]:
    return {it["digits"] for it in numbers_in(tidied(text))}
