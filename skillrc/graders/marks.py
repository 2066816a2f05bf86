"""Finds where a reply marks its answer: a box, a tag, a JSON field or a label."""

import json
import re
from contextlib import suppress
from typing import Literal, NamedTuple

_MOST = 40
_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox) ?\{)|\\.|[{}]", re.S)
_BETWEEN_BOXES = re.compile(r"(?:[\s,$*{}]|and|or|\w(?:_\d)? ?=|\\(?:text|q?quad|\W))++")
_OPENING = r"<(?:final[_ ]?)?answer>|\[answer\]|<\|begin_of_box\|>"
_TAG = re.compile(
    rf"(?:{_OPENING})((?:(?!{_OPENING}).)*?)(?:[<\[]/(?:final.?)?answer[>\]]|<\|end_of_box\|>)",
    re.I | re.S,
)
_ANSWER = (
    "answer|antwort|ergebnis|antwoord|r[ée]ponse|respuesta|resposta|risposta|svar(?:et)?|odpowiedź"
    "|odpověď|ответ|відповідь|cevap|yan.t|jawaban(?:nya)?|jibu|đáp án|απάντηση|उत्तर|উত্তর|الإجابة"
    "|الجواب|پاسخ|תשובה|คำตอบ|答案|答え|[回解]?答|正解|정?답"
)
_FINAL = r"(?:final|corre[ct]|right|best|richtig|endgültig|правильн|最[终終]|正确)\w*"
_IS = (
    r"(?:(?: (?:to|for) (?:th|your)\w*+ \w++)?(?: would| should| must)?"
    r" (?:is|be|are|ist|lautet|est?|[éè]|är|to|adalah|là|ni|هي|هو)\b| ?(?:应该?)?[是为為は은는]|คือ)"
)
_COLON = r"[*_]{0,2}(?:\(s\)|s)? ?[:\uff1a]"
_LABEL = re.compile(
    rf"(?:^[^a-z\n]{{0,12}}|[.!?,] [*_]{{0,2}}|(?P<sure>\b(?:{_FINAL}|my) ))(?:{_ANSWER})"
    rf"(?: {_FINAL})?{_COLON}"
    rf"|^[#*_ ]*+(?:{_FINAL} )?(?:{_ANSWER})[*_ \r]*+$"
    r"|^####(?= [^\n]*+\s*+\Z| -?[\d.,]*\d$)"
    rf"|(?:\b(?:{_FINAL}|my) (?:{_ANSWER}|option|choice)"
    rf"|(?P<passing>(?<![a-z])(?:{_ANSWER}))(?: {_FINAL})?)"
    rf"(?:{_IS}(?! \W*not\b)(?:{_COLON})?|(?(passing)(?!)):)",
    re.I | re.M,
)
_AFTER_LABEL = re.compile(
    r"(?:[*_]{1,2}(?=\s))?\s*+(?:(?<=\n)(?P<list>(?:[-*•>] [^\n]*+\n?)++)"
    r"|```[^`\n]*+\n(?P<code>.*?)```|(?P<line>\$\$.*?\$\$|\\\[.*?\\\]|[^\n]*))",
    re.S,
)
_NOT_MEANT = re.compile(
    r"(?i)\b(?:(?:whether|(?:check|verify|sure|ensure)(?: that| if)?) the"
    r"|wrong|incorrect|tempting|second|common) $"
)
_FIELD = re.compile(
    r"""[{,]\s*+(["'])([\w ]++)\1\s*+:\s*+("(?:[^"\\]|\\.)*+"|'[^']*+'|\[[^\[\]{]*+\]|[-\w.+]++)"""
)
_ANSWER_KEY = re.compile(rf"(?i)(?:{_FINAL}.?)?(?:{_ANSWER})s?(?:.(?:letter|choice))?")
_RESULT_KEY = re.compile("(?i)result|label|category|class|prediction|output|choice|verdict")
_OTHER_KEY = re.compile("(?i)reason|expla|though|think|step|work|confid|ration|justif|unit|note")


class Mark(NamedTuple):
    start: int
    text: str
    kind: Literal["closed", "label", "passing"] = "closed"
    """All of a closed mark is the answer. A passing one is a plain "the answer is"."""


def tags(reply: str) -> list[Mark]:
    return [Mark(it.start(), it[1]) for it in _TAG.finditer(reply)]


def boxes(reply: str) -> list[Mark]:
    r"""Boxes side by side are one list. A last `\boxed{` that is never closed voids them all."""
    found: list[tuple[int, dict[str, None]]] = []
    depth = start = end = 0
    for brace in _BRACE.finditer(reply):
        if brace["box"]:
            if not (found and _BETWEEN_BOXES.fullmatch(reply[end : brace.start()][:300])):
                found.append((brace.start(), {}))
            depth, start, end = 1, brace.end(), brace.end()
        elif depth and not (depth := depth + {"{": 1, "}": -1}.get(brace[0], 0)):
            found[-1][1][reply[start : brace.start()]], end = None, brace.end()
    return [] if depth else [Mark(at, ", ".join(items)) for at, items in found]


def labels(reply: str) -> list[Mark]:
    found = []
    for it in list(_LABEL.finditer(reply))[-_MOST:]:
        after = _AFTER_LABEL.match(reply, it.end())
        if after and not _NOT_MEANT.search(reply[max(it.start() - 30, 0) : it.start()]):
            items = ", ".join(line[2:].strip() for line in (after["list"] or "").splitlines())
            text = (items or after["code"] or after["line"] or "").strip()
            # The label may have opened the emphasis that this closes.
            text = text.replace("**", "") if text.count("**") == 1 else text
            found.append(Mark(it.end(), text, "passing" if it["passing"] else "label"))
    return found


def fields(reply: str) -> list[Mark]:
    """The answer of a reply in JSON, which may be cut off or in Python's quotes."""
    found = list(_FIELD.finditer(reply))
    named = [it for it in found if _ANSWER_KEY.fullmatch(it[2])]
    if not named and re.match(r"(?:```\w*+)?\s*+\{", reply):
        named = [it for it in found if not _OTHER_KEY.search(it[2])]
        named = [it for it in named if not named[1:] or _RESULT_KEY.fullmatch(it[2])]
    return [Mark(it.start(), _value(it[3])) for it in named[-1:]]


def _value(text: str) -> str:
    # A model seldom doubles the backslashes of LaTeX.
    with suppress(ValueError):
        value = json.loads(re.sub(r"\\(?=[bfrt][a-z])", r"\\\\", text), parse_float=str)
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return re.sub(r"""^\[|\]$|["']""", "", text)


def all_marks(reply: str) -> list[Mark]:
    """The last marks in order, without those that only lead up to another."""
    found = [*labels(reply), *tags(reply)[-_MOST:], *boxes(reply)[-_MOST:]]
    plain = (it for it in found if it.text.strip(" .…") and not _leads_up(it))
    return fields(reply) or sorted(plain)


def _leads_up(mark: Mark) -> bool:
    return bool(
        boxes(mark.text) or tags(mark.text) or (mark.kind == "closed" and labels(mark.text))
    )
