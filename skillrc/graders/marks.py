"""Finds where a reply marks its answer, and strips the answer's formatting."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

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
_MAX_WRAPPERS = 8
# The ! of 5! and n! is a factorial.
_FULL_STOP = re.compile(r"(?<=[^. ])\.$|(?<=[^\W\d]{2})!$")
_THE = re.compile(r"^the (?=\w)", re.I)
# Letters of scripts that put spaces between words.
_SPACED = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"

HoldsAnswer = Callable[[str], bool]
"""Whether a text holds an answer of the wanted kind, such as a number."""

# These keep a reply that loops from taking long.
_MAX_LABELS = 40
_NEARBY = 300
_FEW_WORDS = 4

FENCE = re.compile(r"^ {0,3}```[^`\n]*+\n(.*?)(?:^ {0,3}```[ \t\r]*+$|\Z)", re.M | re.DOTALL)
_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox) ?\{)|\\.|[{}]", re.DOTALL)
_BETWEEN_BOXES = re.compile(
    r"(?=.*(?:(?<!\\),|\band\b|\bor\b))(?:[ ,$*{}]|and|or|\w(?:_\d)? ?=|\\(?:text|q?quad|\W))++"
)
_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.I | re.DOTALL)
_COLON = r"[*_]{0,2} ?[:\uff1a]"
_LINE_START = r"^(?:[^a-z\n]{0,12}|<answer>)"
# "Let me check the answer:" is none of these.
_LABEL = re.compile(
    rf"(?:{_LINE_START}|[.!?,] [*_]{{0,2}}|\bfinal )answer{_COLON}"
    rf"|{_LINE_START}(?:(?:final|correct) answer|(?<=[#*_ ])answer)[*_ \r]*+$"
    rf"|\b(?:my|correct|right|best) (?:answer|option|choice){_COLON}"
    rf"|\b(?:(?P<passing>the)|my|final|correct|right|best) (?:answer|option|choice) is\b"
    rf"(?! [*_]*+not\b)(?:{_COLON})?",
    re.I | re.M,
)
_AFTER_LABEL = re.compile(
    r"(?:[*_]{1,2}(?=\s))?\s*+(?:(?<=\n)(?P<list>(?:[-*•>] [^\n]*+\n?)++)"
    r"|```[^`\n]*+\n(?P<code>.*?)```|(?P<line>\$\$.*?\$\$|\\\[.*?\\\]|[^\n]*))",
    re.DOTALL,
)
_EXPLAINED = re.compile(r"(\S++(?: \S++){0,3})(?<!:)[ \r]*+\n[\s#*_]*+(?:explanation|reason)", re.I)
_SUPPOSING = re.compile(r"\b(?:if|whether|unless|(?:check|verify|sure|ensure)(?: that)?(?= $))\b")
_INSISTING = re.compile(r"answer\W{0,2}[:>]|\b(?:wait|actually|correction)\b")
_COMMENT = re.compile(r"(?:\w+ed|found|given) (?:on|by|from|in)\b|(?:consistent|correct|clear)\b")
_CORRECTION = re.compile(
    r"\bI(?: have|'ve)? (?:made an? (?:\w+ )?(?:mistake|error)|was wrong|mis(?:read|calculated))\b"
    r"|\b(?:wait|actually|oops)\W{1,3}(?:no\W{1,3})?that(?:'s| is| was) (?:wrong|incorrect)\b",
    re.I,
)


class _Weight(IntEnum):
    ASIDE = 0
    """As in "if so, the answer is 3" and "the answer is based on 3 facts"."""
    PASSING = 1
    FIRM = 2


@dataclass(frozen=True)
class Mark:
    """A place where a reply marks its answer: a label, a tag or a box."""

    start: int
    text: str
    weight: _Weight = _Weight.FIRM
    closed: bool = False
    """True of a tag or a box, all of which is the answer. A label's line may go on to explain."""

    def is_firm(self, reply: str, kind: HoldsAnswer | None) -> bool:
        """Whether this is plainly an answer, and no remark or heading."""
        words = self.text[:_NEARBY].split()
        if self.closed or self.weight == _Weight.ASIDE:
            return self.closed
        if kind:
            return kind(" ".join(words[:2]))
        is_short = len(re.split(r"[.,] | because ", " ".join(words))[0].split()) <= _FEW_WORDS
        return is_short and (self.weight == _Weight.FIRM or reply.endswith(self.text))


def tags(reply: str) -> list[Mark]:
    return [Mark(it.start(), it[1], closed=True) for it in _TAG.finditer(reply)]


def boxes(reply: str) -> list[Mark]:
    r"""Boxes side by side are one list. A last `\boxed{` that is never closed voids them all."""
    found: list[tuple[int, dict[str, None]]] = []
    depth = start = end = 0
    for brace in _BRACE.finditer(reply):
        if brace["box"]:
            if not (found and _BETWEEN_BOXES.fullmatch(reply[end : brace.start()][:_NEARBY])):
                found.append((brace.start(), {}))
            depth, start, end = 1, brace.end(), brace.end()
        elif depth:
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                found[-1][1][reply[start : brace.start()]] = None
                end = brace.end()
    return [] if depth else [Mark(at, ", ".join(items), closed=True) for at, items in found]


def labels(reply: str) -> list[Mark]:
    return [_label(reply, it) for it in list(_LABEL.finditer(reply))[-_MAX_LABELS:]]


def _label(reply: str, label: re.Match[str]) -> Mark:
    after = _AFTER_LABEL.match(reply, label.end())
    assert after
    items = ", ".join(it[2:].strip() for it in (after["list"] or "").splitlines())
    text = (items or after["code"] or after["line"] or "").partition("</answer>")[0].strip()
    # The label may have opened the emphasis that this closes.
    text = text.replace("**", "") if text.count("**") == 1 else text
    before = reply[max(label.start() - _NEARBY, 0) : label.start()].lower()
    sentence = re.split(r"[.!?] |\n", before)[-1]
    if label["passing"] and _SUPPOSING.search(sentence):
        return Mark(label.end(), text, _Weight.ASIDE)
    if label[0].lower().endswith(" is") and _COMMENT.match(text):
        return Mark(label.end(), text, _Weight.ASIDE)
    passing = label["passing"] and not _INSISTING.search(sentence)
    return Mark(label.end(), text, _Weight.PASSING if passing else _Weight.FIRM)


def all_marks(reply: str) -> list[Mark]:
    opening = _EXPLAINED.match(reply)
    first = [Mark(0, opening[1], _Weight.PASSING)] if opening else []
    return [*first, *labels(reply), *tags(reply), *boxes(reply)]


def final_mark(marks: list[Mark], kind: HoldsAnswer | None = None) -> Mark | None:
    """The mark that decides: the last of the firmest ones that hold an answer."""

    def opens_with_answer(mark: Mark) -> bool:
        return bool(kind and kind(" ".join(mark.text[:_NEARBY].split()[:2])))

    def rank(mark: Mark) -> tuple[int, int]:
        is_direct = mark.weight == _Weight.PASSING and opens_with_answer(mark)
        return _Weight.FIRM if is_direct else mark.weight, mark.start

    def only_retells(mark: Mark) -> bool:
        """A sentence that repeats what is boxed says it less clearly."""
        if mark.closed or not box or mark.text.count(" ") < 2 or opens_with_answer(mark):
            return False
        return bool(re.search(whole_word_pattern(box), mark.text))

    closed = sorted((it.start, it.text) for it in marks if it.closed)
    box = closed[-1][1].strip()[:_NEARBY] if closed else ""
    marks = [it for it in marks if it.text.strip() and not only_retells(it)]
    holding = [it for it in marks if it.closed or not kind or kind(it.text[:_NEARBY])]
    return max(holding or [it for it in marks if it.weight == _Weight.FIRM], key=rank, default=None)


def after_correction(reply: str, kind: HoldsAnswer | None = None) -> str:
    """What follows the reply's last admission of a mistake, if that gives an answer."""
    ends = [it.end() for it in _CORRECTION.finditer(reply) if not _is_supposed(reply, it.start())]
    rest = reply[ends[-1] :].strip() if ends else ""
    return rest if rest and (kind(rest) if kind else all_marks(rest)) else reply


def _is_supposed(reply: str, place: int) -> bool:
    return bool(_SUPPOSING.search(reply[max(place - 12, 0) : place].lower()))


# Stripping an answer's formatting, but no sign that can change what it says


def plain(text: str) -> str:
    """The text with ASCII forms of quotes, dashes and wide letters, and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN).split())


def unwrapped(text: str) -> str:
    """The text without a full stop, or quotes, emphasis or math delimiters around all of it."""
    for _ in range(_MAX_WRAPPERS):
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


def whole_word_pattern(text: str) -> str:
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
