"""Grades numbers, read as people write them and without rounding."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, lru_cache, partial

import regex
from pydantic import Field
from unicode_rbnf import RbnfEngine

from skillrc.base.errors import InputError
from skillrc.graders.feedback import any_of, make_grade, quoted
from skillrc.graders.forms import mentions, plain, words
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reading import Found, Reader
from skillrc.graders.reference import ReferenceGrader

_LONGEST = 1000
_SCALES = {"hundred": 2, "thousand|千|[kK]": 3, "[万萬만]": 4, "lakhs?": 5, "crores?": 7}
_SCALES |= {r"[mM]ill[ioó]+n\w*|Mio|M": 6, "[亿億억]": 8, "billion|bn|B": 9, "trillion": 12}
_SCALE = "|".join(_SCALES)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_TIDYING: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"[¼-¾⅐-⅞]", lambda it: " " + unicodedata.normalize("NFKC", it[0]).replace("\u2044", "/")),
    (r"[⁰¹²³⁴-⁹⁻]+", lambda it: f"^{{{it[0].translate(_RAISED)}}}"),
    (r"\{,\}|,\\!", ","),
    (r"(?<!\\)\\[,;:! ]|(?<=\d)~(?=\\)", " "),
    (r" ?(?:[→⇒∴]|[-=]>)(?! ?(?:\\infty|∞))", ": "),
    (r"([$€£][\d.,]++)([mb])\b", lambda it: it[1] + it[2].upper()),
    (r"\\(?=%)|(?<!\\)\\[()\[\]]|(?:\b[A-Z]{1,2})?\\?[$€£¥₹₩₽]|`|\b(?:USD|EUR|GBP|Rs\.)", ""),
    (r"(?i)\b(?:negative|minus) (?=\.?\d)|(?:^|(?<=[=({] )|(?<=\bis )) ?- +(?=[\d.])", "-"),
    (r" per ?cent\b", "%"),
    (r"\d+ (?=decimal|significant)|\\text\{[^{}]*: ?\}", ""),
    (r"\\textbf\{([^{}]*+)\}|\\text\{((?=[^{}]*\d)[^{}]*+)\}", r"\1\2"),
    # What a bracket adds to an answer, in words or as a sum.
    (r"(?<=[\w%]) \((?!or )(?:(?<=[\d%CF] .)|(?=[^()]*(?:=|\b(?!sqrt)[a-z]{3,}\b)))[^()]*\)", ""),
    (r" {2,}", " "),
)
# A stretch without words: digits, signs, LaTeX, variables, and the words that join formulas.
_FORMULA = regex.compile(
    rf"""(?:\\(?:text|math|begin|end|operator)\w*+\{{[^{{}}]*+\}} | \\[a-zA-Z]++
    | \b(?:sqrt|sin|cos|tan|log|ln|exp|pi)\b | (?<=\d\ ?)(?:{_SCALE})(?![a-z])
    | (?<=[\d)}}]\ ?,?\ \(?)(?:or|and|to)(?=\ (?:[-\d\\]|[a-z]\ ?=))
    | (?<=[\d}}^/*+_{{])[a-zA-Z]{{1,3}}\d*+\b | (?<![\w'])[a-z]{{1,3}}(?=[\^_{{}}*+])
    | (?<![\p{{Latin}}'])(?![aAI]\ \w)[a-zA-Z](?![\p{{Latin}}\d'])
    | (?!(?<!\ ):\ |\.\ |\ ?\|\ |&[A-Z])[\d\p{{Sm}}\p{{Greek}}\ .,:;'^_/*%°!(){{}}\[\]\\&-])++
    | \p{{Latin}}[\p{{Latin}}\d']*+(*SKIP)(*FAIL)""",
    regex.X,
)
# Punctuation, and a bracket that the sentence goes on to close.
_EDGES = re.compile(r"^(?:[ ,;:*_/|=≈~)'!]|-+ |\. |\((?!.*[)\]]))++|[ .,;:*_/|=('-]++$")
_ONE_LETTER_WORDS = re.compile(r"(?:[ .,;:*_/|=('-]|(?<=[^-+*/^=<>,] )[a-zA-Z])++$")
# The last "=" that is not that of "x = ".
_RESULT = regex.compile(r"(?r)(?<!(?:^ ?|[:,(] ?|\p{L}{2} )(?:[a-zA-Z]|\\[a-z]+)(?:_\w)? ?|[<>!])=")
_NUMBER = re.compile(
    rf"""(?:[a-zA-Z](?:_\w)?\ ?=\ ?)? (?P<sign>[-+]?) (?:(?P<whole>\d++)\ (?=\d++/))?
    (?:(?P<plain>(?:[1-9]\d{{0,2}}(?:(?:,\d\d)*(?:,\d{{3}})++|(?:[ ']\d{{3}})++)|\d*+)(?:\.\d++)?)
      |(?P<comma>(?:[1-9]\d{{0,2}}(?:[ .]\d{{3}})++|\d++)(?:,\d++)?))(?<=\d)
    (?:\ ?/\ ?(?P<below>\d*\.?\d++))?
    (?:(?:[eE]|\ ?[*x]\ ?10\^[{{(]?)(?P<power>[-+]?\d{{1,3}})[}})]?)?
    \ ?(?P<scale>(?:{_SCALE})(?<!\ [KMB]))? (?P<percent>%)?
    (?P<unit>°[CF]?|[ /]?(?![abinxyz]\b|pi\b|π)[^\W\d_](?:[^\W\d]|[ /])*+(?:\^\{{?-?\d\}}?)?)?""",
    re.X,
)
_LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "ru", "zh", "ja", "hi", "ar")
_engine = cache(RbnfEngine.for_language)
# A spreadsheet may have saved 0.3 as 0.30000000000000004.
_FLOAT_NOISE = Fraction(1, 10**12)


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
            if not _is_bare(answer):
                raise InputError(
                    f"The answer {quoted(answer)} of the task {problem.id} is not one number. "
                    "Write it like -1234.5, 3/4, 12% or $1.2M, and name any unit in the question. "
                    "Or use env.grader=math or exact."
                )

    def reader(self, problem: Problem) -> Reader:
        return Reader(problem.prompt, partial(formulas, problem.prompt))

    def compare(self, problem: Problem, answer: str) -> Grade:
        right = words(answer) in _spelled(problem) or any(
            all(self._is_close(it, reference) for it in form.split(" or "))
            for form in re.split(r"≈|\\approx", answer)
            for reference in problem.answers
        )
        return make_grade(right, self.expected(problem), answer)

    def could_be_right(self, problem: Problem, text: str) -> bool:
        """Also in words, without its scale, or with the other meaning of a comma and a point."""
        other = re.sub(r"(?<=\d)[.,](?=\d{3}\b)", lambda it: ".,"[it[0] == "."], text)
        texts = dict.fromkeys((text, other, re.sub(r"(?<=\d) [a-z]+illion|\\text\{.*", "", text)))
        found = (it for one in texts for it in each_formula(self.reader(problem), one))
        return any(self._is_close(it, one) for it in found for one in problem.answers) or any(
            mentions(text[-_LONGEST:], it) for it in _spelled(problem)
        )

    def _is_close(self, answer: str, reference: str) -> bool:
        given, wanted = _number(answer), _number(reference)
        if given is None or wanted is None:
            return False
        noise = _FLOAT_NOISE if wanted[0].denominator > 10**6 else 0
        relative = max(Fraction(str(self.rel_tol)), noise) * abs(wanted[0])
        allowed = max(Fraction(str(self.abs_tol)), relative)
        # Where only one has a percent sign, 50% is both 50 and 0.5.
        scales = (1, Fraction(100) ** (wanted[1] - given[1]))
        return any(abs(given[0] * it - wanted[0]) <= allowed for it in scales)


def formulas(question: str, line: str, *, keeps_sums: bool = False) -> Iterator[Found]:
    """The numbers and formulas in a line. Of a sum, only its result."""
    line, given = _tidied(line), _numbers_in(question)
    start = last.end() if not keeps_sums and (last := _RESULT.search(line)) else 0
    for it in _FORMULA.finditer(line, start if re.search(r"[\d\\]", line[start:]) else 0):
        text = _EDGES.sub("", it[0].replace("(or", "or"))
        # At the end of a line, the letter of "2 n" is no word.
        if line[it.end() :].strip():
            text = _ONE_LETTER_WORDS.sub("", text)
        text = text if {*"(["} & {*text} else text.rstrip(").,")
        if re.search(r"[\d\\π√∞]|\w ?[-+/^] ?\w", text):
            at = max(line.find(text, it.start()), it.start())
            is_given = text in given and not line[:at].rstrip().endswith("=")
            yield Found(text, line[:at], line[at + len(text) :], is_given)


def each_formula(reader: Reader, text: str) -> list[str]:
    """All that a text holds, also within sums and lists, unless it is a single formula."""
    if [it[1:3] for it in reader.find(text)] != [("", "")] or re.search("=| \\(", text):
        text = re.sub(r"[=≈]|\\approx|, | and |\. | (?=\()", "\n", text) + f"\n{text}"
    lines = dict.fromkeys(text.splitlines()[-_LONGEST:])
    return [it.answer for line in lines for it in reader.find(line)]


@lru_cache(64)
def _numbers_in(question: str) -> set[str]:
    return set(re.findall(r"\d+(?:[.,]\d+)*%?", question))


def _spelled(problem: Problem) -> set[str]:
    whole = [int(it) for it in problem.answers if it.isdecimal() and len(it) < 7]
    forms = (_engine(one).format_number(it).text_by_ruleset for it in whole for one in _LANGUAGES)
    return {words(it) for each in forms for it in each.values()} - {"", "once", "due", "um"}


def _tidied(text: str) -> str:
    for pattern, replacement in _TIDYING:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def _match(text: str) -> re.Match[str] | None:
    text = _tidied(plain(text))
    text = re.sub(r"\\[dt]?frac ?\{?(-?[\d.]+?)\}? ?(?:\{([\d.]++)\}|(\d))", r" \1/\2\3", text)
    text = re.sub(r"\\(?:times|cdot)|[\u00d7·]", "*", re.sub(r"\^\{?\\circ\}?", "°", text))
    text = re.sub(r"\\(?:text|mathrm|mathbf) ?\{([^{}]*+)\}", r"\1", text)
    return _NUMBER.fullmatch(_tidied(text).removesuffix(".").replace(" %", "%").replace(" °", "°"))


def _is_bare(reference: str) -> bool:
    """Whether it says only a number. 300K may be a temperature, and 5M a concentration."""
    if not (_number(reference) and (found := _match(reference))):
        return False
    has_unit = (found["unit"] or "").strip() not in ("", "°", "dollar", "dollars", "euro", "euros")
    return not has_unit and (found["scale"] not in ("K", "M", "B") or not reference[0].isdigit())


def _number(text: str) -> tuple[Fraction, bool] | None:
    """The value as it is written, and whether it has a percent sign."""
    if len(text) > _LONGEST or not (it := _match(text)) or not Fraction(it["below"] or 1):
        return None
    digits = re.sub("[, ']", "", it["plain"] or re.sub("[ .]", "", it["comma"]).replace(",", "."))
    scales = (power for name, power in _SCALES.items() if re.fullmatch(name, it["scale"] or ""))
    size = int(it["whole"] or 0) + Fraction(digits) / Fraction(it["below"] or 1)
    size *= Fraction(10) ** (int(it["power"] or 0) + next(scales, 0))
    return -size if it["sign"] == "-" else size, bool(it["percent"])
