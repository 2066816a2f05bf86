"""Grades numbers, read as people write them and without rounding."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from pydantic import Field

from skillrc.base.errors import InputError
from skillrc.graders.feedback import any_of, make_grade, quoted
from skillrc.graders.lenient import with_digits
from skillrc.graders.marks import HoldsAnswer, plain
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reference import ReferenceGrader

_MAX_CHARACTERS = 1000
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

# A spreadsheet may have saved 0.3 as 0.30000000000000004.
_FLOAT_NOISE = Fraction(1, 10**12)
# Outside a formula, "42!" is only glad.
_FACTORIAL = re.compile(r"\d! ?(?:[}$]|\\[)\]])")


@dataclass(frozen=True)
class _Number:
    value: Fraction
    """The value as it is written: 50 for 50%."""
    percent: bool
    text: str


class Numeric(ReferenceGrader):
    abs_tol: float = Field(0, ge=0)
    rel_tol: float = Field(0, ge=0)
    """The tolerance as a share of the reference."""

    def expected(self, problem: Problem) -> str:
        limits = ((self.abs_tol, f"{self.abs_tol:g}"), (self.rel_tol, f"{self.rel_tol * 100:g}%"))
        within = " or ".join(text for limit, text in limits if limit)
        return any_of(problem.answers) + (within and f", to within {within}")

    def check(self, problem: Problem) -> None:
        super().check(problem)
        for answer in problem.answers:
            if _only_number(answer) is None:
                raise InputError(
                    f"The answer {quoted(answer)} of the task {problem.id} is not one number. "
                    "Write it like -1234.5, 3/4, 12% or $1.2M, and name any unit in the question. "
                    "Or use env.grader=math or exact."
                )

    def kind(self, problem: Problem) -> HoldsAnswer:
        return _has_number

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        marked = answer != reply and self.extract != "last_line"
        said = (
            answer
            if _FACTORIAL.search(reply)
            else re.sub(r"(?<=\d)!(?= [A-Z]|\W*$)", ".", answer, flags=re.M)
        )
        given = _stated_number(said, marked, problem.prompt)
        if given is None:
            return make_grade(
                0, self.expected(problem), answer, "It does not give one plain number."
            )
        references = filter(None, map(_only_number, problem.answers))
        right = any(self._is_close(given, it) for it in references)
        return make_grade(right, self.expected(problem), given.text)

    def holds_reference(self, problem: Problem, text: str) -> bool:
        references = [*filter(None, map(_only_number, problem.answers))]
        return any(self._is_close(it, wanted) for wanted in references for it in _candidates(text))

    def _is_close(self, given: _Number, reference: _Number) -> bool:
        readings = [given.value]
        if given.percent != reference.percent:
            readings.append(given.value / 100 if given.percent else given.value * 100)
        noise = _FLOAT_NOISE if reference.value.denominator > 10**6 else 0
        relative = max(Fraction(str(self.rel_tol)), noise) * abs(reference.value)
        allowed = max(Fraction(str(self.abs_tol)), relative)
        return any(abs(it - reference.value) <= allowed for it in readings)


def _stated_number(text: str, marked: bool, prompt: str) -> _Number | None:
    """The number that a marked answer gives, or else the one in a reply's last line with any."""
    if marked:
        text = text[:_LONGEST_LINE]
    else:
        text = next(filter(_has_number, reversed(text.splitlines())), "")[-_LONGEST_LINE:]
        text = re.sub(r"^\s*(?:-|\d+[.)]) (?=.*\d)", "", text)
    line = _without_asides(_tidied(text))
    found = left = _numbers_in(line)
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
    return _plain_number(line, found, found.index(left[-1]))


def _candidates(text: str) -> Iterator[_Number]:
    """Each number that stands by itself, also if it is a word or has a decimal comma."""
    text = with_digits(text)
    swapped = re.sub(r"(?<=\d)[.,](?=\d)", lambda it: ".,"[it[0] == "."], text)
    for part in dict.fromkeys(re.split(r"\n|[,;:!] |\t", f"{text}\n{swapped}")):
        line = _tidied(part[:_LONGEST_LINE])
        found = _numbers_in(line)
        yield from filter(None, (_plain_number(line, found, it) for it in range(len(found))))


def _has_number(text: str) -> bool:
    return bool(_DIGIT.search(text))


def _written(text: str) -> set[str]:
    return {it["digits"] for it in _numbers_in(_tidied(text))}


def _only_number(text: str) -> _Number | None:
    """The number in a text that says nothing else, since a unit or brackets could change it."""
    line = _tidied(text).strip()
    found = _numbers_in(line)
    if len(found) != 1 or not _BARE_REFERENCE.fullmatch(line.replace(found[0][0], "#")):
        return None
    # 300K may be a temperature, and 5M a concentration.
    if found[0]["scale"] in ("K", "M", "B") and not re.search("[$€£¥₹₩₽]|USD|EUR|GBP", text):
        return None
    return _number(found[0])


def _numbers_in(line: str) -> list[re.Match[str]]:
    return list(_NUMBER.finditer(line))


def _tidied(text: str) -> str:
    text = re.sub(r"[¼-¾⅐-⅞]", lambda it: " " + unicodedata.normalize("NFKC", it[0]), plain(text))
    text = re.sub(r"[⁰¹²³⁴-⁹⁻]+", lambda it: "^" + it[0].translate(_RAISED), text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return _EXPONENT_OF_UNIT.sub("", text.replace("\u2044", "/"))


def _without_asides(text: str) -> str:
    rest = _ASIDE.sub(lambda it: it[0] if re.match(r" \(or\b", it[0]) else "", text)
    return rest if _NUMBER.search(rest) else text


def _plain_number(text: str, found: list[re.Match[str]], place: int) -> _Number | None:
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


def _number(match: re.Match[str]) -> _Number | None:
    if len(match[0]) > _MAX_CHARACTERS or abs(int(match["power"] or 0)) > _MAX_CHARACTERS:
        return None
    above, below = (Fraction(re.sub("[, ']", "", match[it] or "1")) for it in ("digits", "below"))
    if not below:
        return None
    power = int(match["power"] or 0) + (_SCALES | _SHORT_SCALES).get(
        (match["scale"] or "").lower(), 0
    )
    size = (int(match["whole"] or 0) + above / below) * Fraction(10) ** power
    return _Number(-size if match["sign"] == "-" else size, bool(match["percent"]), match[0])
