"""A script that answers lines of JSON with whether two formulas are the same: true, false or null.

It uses math-verify's parser, but not its comparison, which drops what it cannot read.
"""

# ruff: noqa: RUF001
import json
import random
import resource
import signal
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import regex as re
import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy

_NO, _UNSURE, _YES = 0, 1, 2  # So that min is "and", and max is "or".
_MOST_BYTES, _MOST_BITS = 4 << 30, 10**6
# A bracket with all that it holds. The two ends may differ, as in [0, 1).
_GROUP = r"(?<group>[(\[{](?:[^()\[\]{}]|(?&group))*+[)\]}])"
_NAME = r"(?:[a-zA-Z]|\\(?!pi|infty)[a-zA-Z]+)'*(?:_\w|_\{[^{}]*\})?"
_UNIT = r"[ckm]m|[km]g|degrees?|inches|feet|units"
_ENDING = r"§[a-zA-Z /.§]+(?:\^\{\d\})?|%|(?<!sin.*|co[st].*|tan.*)°|"
# What the parser would drop or read as something else.
_MISREAD = r"['…§]|!!|mod|\^\{T|[\d)]_|\d +\d|\.\d*\.|(?:ne|ar|\\dot)\{\d|g\d+\(|(?<!\\)\b\p{L}{4}"
_SIGNS = {r"\\leq?(?:slant)?|<=": "≤", r"\\geq?(?:slant)?|>=": "≥", r"\\lt": "<", r"\\gt": ">"}
_SIGNS |= {r"\\pm|\+/-": "±", r"(?<=[\d})]|pi)(?<!_\d|_\{\w+\}) ?(?:\\approx|≈)[^,]*": ""}
_SIGNS |= {r"\\[lc]?dots|\.\.\.": "…", "[−–‑]": "-", "[×·⋅]": "*", "[÷⁄]": "/", r"\*\*": "^"}
_SIGNS |= {"√": " sqrt ", "π": " pi ", "∞": " infty ", r"\\langle": "(", r"\\rangle": ")"}
_SIGNS |= {r"\\mathbb\{R\}": "(-infty,infty)", r"\^ ?\\circ|\^\{\\circ\}": "°", r"\{,\}|,\\!": ","}
_SIGNS |= {r"\\cup": "∪", r"\\%": "%", r"\\neq?": "≠", r"\\approx|\\in|[≈∈]": "="}
# Rewritten in this order, so that a thing has one spelling. § starts a unit.
_SPELLINGS: dict[str, Any] = {
    r"\\?\$|[€£]|(?<!\\)\\[()\[\]]|\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-z])": "",
    r"(?:(?<!\\)\\[,;: ]|\\q?quad|[~\s])+": " ",
    r"^ ?(?:\\boxed\{(.*)\}|\*\*(.*)\*\*|(.*?))(?:(?<!\.)\.)? ?$": r"\1\2\3",
    r"[⁰¹²³⁴-⁹⁺⁻ⁿ]+": r"^{\g<0>}",
    r"[₀-₉]+": r"_{\g<0>}",
    r"([¼-¾⅐-⅞])|.": lambda it: " " * bool(it[1]) + normalize("NFKC", it[0]),
    **{rf"(?:{old})(?!(?<=[a-z])[a-z])": new for old, new in _SIGNS.items()},
    r"\\!|\\mathrm\{([ei])\}|(?<=\\)[dtc](?=frac)": r"\1",
    r",? ?\\text\{,? ?(?:and|or) ?\} ?|,? (?:and|or) ": ", ",
    rf"(?<=[\d}})] ?|pi ?)(?:\\(?:text|mathrm|mbox)\{{([a-zA-Z /.]+)\}}|({_UNIT}))(?!\w)": r"§\1\2",
    r"§ ?degrees?|§ ?([inxyz]\b)": lambda it: it[1] or "°",
    r"\\(?:text(?:bf|rm|it)?|math(?:rm|bf)|mbox) ?\{([^{}]*)\}": r"\1",
    r"(?<![\\a-z])(?:sqrt|(?:arc)?(?:sin|co[st]|tan)h?|log|ln|exp|pi|infty)(?![a-z])": r"\\\g<0>",
    r"(?<![(\[][^)\]]*|\\\{.*)(?<=(?<![\d.]|\d,)[1-9]\d{0,2}(?:[, ]\d{3})*)[, ](?=\d{3}\b)": "",
    r"(?<!\d)\.(?=\d)": "0.",
    r"(?<=(?<![\d.])(?:1|\d+\.\d+))e(?=[-+]?\d)|(?<=\d)e(?=\d|[-+]\d\d)": "E",
    r"(?<=\\frac ?)(?:\w|\\pi)|(?<=\\log_)\d+": r"{\g<0>}",
    rf"(?<=\\frac ?{_GROUP} ?)(?:\w|\\pi)": r"{\g<0>}",
    r"(?<![\d.^_/])(\d+)(?: +(\d+)/(\d+)| *\\frac\{(\d+)\}\{(\d+)\})": r"(\1+\2\4/\3\5)",
    r"(?<=\\sqrt *|\^ *)(?:-?[\d.]+|[a-zA-Z]|\\pi)": r"{\g<0>}",
    rf"(?<=\\sqrt *|\^ *)\(|\)(?<=(?:\\sqrt|\^) *{_GROUP})": lambda it: "{}"[it[0] == ")"],
    r"\\begin\{[pb]matrix\}(.*?)(?:\\\\ ?)?\\end\{.matrix\}": r"((\1))",
    r"&|\\\\": lambda it: "," if it[0] == "&" else "),(",
}
# Other ways to read both sides. If one of them makes two formulas the same, we cannot tell.
_READINGS: dict[str, Any] = {
    r"(?<=\d),(?=\d{3})": ", ",
    r"(?<=\d),(?=\d{3}\b)": "",
    r"(?<=\d)\{?,\}?(?=\d)": ".",
    r"\\?\blog(?!_)": r"\\ln",
    r"°|\^\{?\\circ\}?": r"*\\pi/180",
    r"(?<=\d)e(?=[-+]\d)": "E",
    r"[A-Z]": lambda it: it[0].lower(),
    r"^\[ ?\[.*": lambda it: it[0].replace("[", "(").replace("]", ")"),
    r"\+ ?C$|(?<=\S) [a-zA-Z/ ]+(?:\^\d|[²³])?$|(?<=\d)[gmsL]$": "",
    r"\d+/\d+": r"{\g<0>}",
    r"^(.+):([^:]+)$": lambda it: ":".join(f"({one})/({it[2]})" for one in it[1].split(":")),
}


class _Parser(_Latex2Sympy):  # type: ignore[misc]
    """Keeps decimals exact, and reads 2(3) as a product, where the library reads 2 + 3."""

    parse_number = staticmethod(sympy.Rational)

    def convert_postfix_list(self, factors: list[Any]) -> Any:
        return sympy.Mul(*map(self.convert_postfix, factors), evaluate=False)


def _verdict(pair: list[str], readings: dict[str, Any]) -> int:
    tidy = pair
    for old, new in _SPELLINGS.items():
        tidy = [re.sub(old, new, it).strip() for it in tidy]
    others = ([re.sub(old, new, it) for it in pair] for old, new in readings.items())
    return _compare(*tidy) or _UNSURE * any(_verdict(it, {}) == _YES for it in others if it != pair)


def _split(text: str, signs: str) -> list[str]:
    """Splits at those of the signs that are outside all brackets."""
    return [it.strip() for it in re.split(rf"{_GROUP}(*SKIP)(*F)|[{signs}]", text)[::2]]


def _shape(text: str) -> tuple[str, list[str]]:
    """What a formula is at its outermost, and its parts."""
    if len(parts := _split(text, ",;∪")) > 1:
        if len({it[0] for it in parts if re.match("[a-zA-Z] ?=", it)}) == len(parts):
            return "()", sorted(parts)
        return "list", [it for one in parts for it in (_shape(one)[1] if "±" in one else [one])]
    if text.count("±") == 1 and not text.startswith("\\{"):
        return "list", [text.replace("±", it) for it in "+-"]
    if len(parts := _split(text, "=")) > 1:
        if re.fullmatch(rf"{_NAME}(?:\(\w\))?|[A-Z]+|\P{{L}}+|\((?:{_NAME},? ?)+\)", parts[0]):
            return "named", [parts[0], parts[-1]]
        return "=", parts
    if re.search("[>≥]", text) and not re.search("[<≤]", text):
        text = "".join(re.split("([>≥])", text)[::-1]).replace(">", "<").replace("≥", "≤").strip()
    # An inequality is an interval: 1 < x ≤ 2 is x = (1,2].
    if it := re.fullmatch(rf"(?:(.+)([<≤]) *|(?=.*[<≤]))({_NAME}) *(?:([<≤])(.+))?", text):
        low, high = it[1] or r"-\infty", it[5] or r"\infty"
        return "named", [it[3], "(["[it[2] == "≤"] + f"{low},{high}" + ")]"[it[4] == "≤"]]
    if text.startswith("\\{") and re.fullmatch(_GROUP, text[1:]):
        return "list", inner[1] if (inner := _shape(text[2:-2]))[0] == "list" else [text[2:-2]]
    if re.fullmatch(_GROUP, text):
        parts = _split(text[1:-1], ",;")
        kind = text[0] + text[-1] if len(parts) == 2 else "()"
        return (kind, parts) if parts[1:] and text[0] != "{" else _shape(text[1:-1].strip())
    return ":" if len(parts := _split(text, ":")) > 1 else "value", parts


def _compare(wanted: str, given: str) -> int:
    if len({re.sub(r"(?<!\d) | (?!\d)", "", it) for it in (wanted, given)}) == 1:
        return _YES
    (kind, these), (other, those) = _shape(wanted.strip()), _shape(given.strip())
    kinds = {kind, other}
    if kinds == {"named"} and these[0] == those[0]:
        return _compare(these[1], those[1])
    if kinds <= {"named", "="} and len(these) == len(those) == 2:
        return _compare_equations(these, those)
    if "named" in kinds:
        return _compare(these[1], given) if kind == "named" else _compare(wanted, those[1])
    if kinds == {"value"}:
        return _compare_values(these[0], those[0])
    if "…" in wanted + given:
        return min(_UNSURE, _compare(these[0], those[0]))
    if kinds <= {"list", "value"}:
        # In any order, each part must match just one of the other side.
        table = [[_compare(one, it) for it in those] for one in these]
        lines = [*table, *zip(*table, strict=True)]
        same = min(_UNSURE if it.count(_YES) > 1 else max(it) for it in lines)
        return same or _UNSURE * ("∪" in wanted + given and len(these) != len(those))
    if kind == other and len(these) == len(those):
        return min(map(_compare, these, those))
    return _UNSURE if kinds & {"list", "="} or re.search("[<≤>≥≠]", wanted + given) else _NO


def _compare_equations(*equations: list[str]) -> int:
    """Two equations are the same if one is a multiple of the other."""
    with suppress(Exception):
        one, other = (_value(_parse("({})-({})".format(*it)), {}) for it in equations)
        if (ratio := sympy.cancel(one / other)).is_number and ratio.is_finite and ratio:
            return _YES
        if one.is_polynomial() and other.is_polynomial() and one.free_symbols == other.free_symbols:
            return _NO
    return _UNSURE


def _compare_values(*texts: str) -> int:
    if any(words := [re.fullmatch(r"\p{L}{3,}|[Nn]o", it) for it in texts]):
        one, other = map(str.casefold, texts)
        return _YES if one == other else _UNSURE * (not all(words) or set(one) == set(other))
    if all(based := [re.fullmatch(r"0*([\dA-F.]+)(?<!^[A-F])_\{?(\d+)\}?", it) for it in texts]):
        return _YES if based[0].groups() == based[1].groups() else _NO
    cut = [re.fullmatch(rf"(.*?) ?({_ENDING})", it).groups() for it in texts]
    units = {it.replace(" ", "") for _, it in cut}
    if len(units - {""}) > 1 or re.search(r"illion|thousand|hundred|dozen|\bor ", "".join(texts)):
        return _UNSURE
    same = _compare_expressions(cut[0][0], cut[1][0])
    if units == {"%", ""}:
        return max(same, _compare_expressions(*(f"({it})/100" if by else it for it, by in cut)))
    return same


def _compare_expressions(*texts: str) -> int:
    """Compares them at whole, fractional and negative values of their variables."""
    decimals = [Decimal(it) for it in texts if re.fullmatch(r"-?\d+\.\d*[1-9]\d*(E-\d+)?", it)]
    # A decimal may be rounded, if it is right to six places and four significant digits.
    places = max(6, *(3 - it.adjusted() for it in decimals)) if decimals else None
    with suppress(Exception):
        pair, rng = sympy.Tuple(*map(_parse, texts)), random.Random(0)
        agreed: list[bool] = []
        draws = {it: rng.sample(range(2, 14), 12) for it in sorted(pair.free_symbols, key=str)}
        for step in map(sympy.Rational, ("1", "101/7", "-101/7") if draws else "1"):
            points = [{it: draws[it][n] * step for it in draws} for n in range(12 if draws else 1)]
            undefined = [sympy.zoo, sympy.nan, *[sympy.I] * bool(step < 0)]
            values = [it for one in points if not (it := _value(pair, one)).has(*undefined)]
            equal = (_is_equal(one, other, 40 if draws else 300, places) for one, other in values)
            agreed.append(all(equal) if values else any(agreed))
        return all(agreed) + any(agreed)
    return _UNSURE


def _parse(text: str) -> Any:
    text = re.sub(r"(?<!\\[a-z]*|\\int.*)d(?= ?[a-zA-Z\\])", "{d}", text).replace("°", r"^\circ")
    parser = _Parser(convert_degrees=True, config=ConversionConfig(lowercase_symbols=False))
    if re.search(_MISREAD, text) or not isinstance(formula := parser.parse(text), sympy.Expr):
        raise ValueError("The parser would drop or misread a part.")
    return formula.xreplace({sympy.Symbol("i"): sympy.I})


def _value(formula: Any, point: dict[Any, Any]) -> Any:
    """Evaluates from the leaves up, to refuse huge powers and to keep odd roots real."""
    if not formula.args or hasattr(formula, "limits"):
        return formula.subs(point).doit()
    parts = [_value(it, point) for it in formula.args]
    if isinstance(formula, sympy.Pow | sympy.factorial) and parts[-1].is_Rational:
        base, power = parts[0], parts[-1]
        if abs(power) * ((base.p * base.q).bit_length() if base.is_Rational else 1) > _MOST_BITS:
            raise OverflowError
        if formula.is_Pow and base.is_negative and power.q % 2:
            return (-1) ** (power.p % 2) * (-base) ** power
    return formula.func(*parts).doit()


def _is_equal(one: Any, other: Any, digits: int, places: int | None) -> bool:
    if one == other or one.is_infinite or other.is_infinite:
        return bool(one == other)
    # What is left of a true zero is rounding error, which changes with the precision.
    rough, fine = (abs((one - other).evalf(20, maxn=it * digits)) for it in (1, 2))
    return bool(abs(rough - fine) >= fine / 1000 or (places and fine * 2 * 10**places <= 1))


if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    for *formulas, seconds in map(json.loads, sys.stdin):
        # CPU time, so that a busy machine cannot change a score. The signal ends the process.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        print(json.dumps([False, None, True][_verdict(formulas, _READINGS)]), flush=True)
