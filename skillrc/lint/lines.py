"""A skill as numbered lines, each with its headings and context, and a finding on a line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from skillrc.base.text import one_line
from skillrc.skills.skill import Skill

Kind = Literal["hard_coded", "unconditioned", "global_rule", "leak", "refused_command"]
Role = Literal["prose", "code", "heading"]

SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s|[。\uff01\uff1f]")
_FENCE = re.compile(r"(`{3,}+|~{3,}+)[^`]*+$")
_HEADING = re.compile(r"(#{1,6}) ")
_BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)]) ++(?:\[[ xX]\] ++)?|\[[\w-]{1,30}\] ++")
_CONTEXT = 400
_SHORT_RECORD = 5


def pattern(*choices: str, cased: bool = False) -> re.Pattern[str]:
    """Compiles alternatives. Lint bounds every repetition, so a search takes linear time."""
    # ASCII, so that a word has a boundary where it meets a script without spaces.
    return re.compile("|".join(choices), re.ASCII | (0 if cased else re.IGNORECASE))


# Every task comes to these steps, so "before saving" confines nothing.
_EVERY_TASK = r"(?:sav|finish|finaliz|finalis|submitt|mark|answer|complet|return|writ|end|start)ing"
CONDITION = pattern(
    r"\b(?:if|when|whenever|unless|except|where|wherever|once|while|during|in case|otherwise)\b",
    r"\b(?:as|only) (?:needed|required|requested|specified|appropriate|necessary|for|on|in)\b",
    rf"\b(?:before|after|for) (?!{_EVERY_TASK})\w{{2,20}}ing\b",
    r"(?:^|[.:(*] ?)(?:for|after|before|in|on|upon|with) "
    rf"(?!all\b|every\b|each\b|any\b|example|instance|{_EVERY_TASK})[^.:,()]{{2,160}}[:,()]",
    r"\b(?:for|in|on) (?!all\b|every\b|each\b|any\b)[^.:,]{2,60} (?:tasks|questions|problems)\b",
    r"when_to_|applies to|如果|若|当|除非|假如|只有|仅|遇到|对于|时[\uff0c,\uff1a:]",
)
EXAMPLE = pattern(
    r"\be\.g\b|\b(?:examples?|for instance|such as|like|say|says|sample|templates?)\b",
    r"\b(?:wrong|bad|incorrect|instead of|rather than|hard-?cod\w{1,4})\b|❌|例如|比如|示例",
)
CODE = pattern(
    r"`[^`]{2,80}`",
    r"\b[a-z][a-z0-9]{0,30}(?:_[a-z0-9]{1,30}){1,6}\b",
    r"\b[A-Za-z][\w.]{1,60}\(\)",
    r"\b[\w-]{1,60}\.(?:csv|tsv|xlsx?|json|txt|md|pdf|log|ya?ml)\b",
    cased=True,
)
# Things that some tasks have and most do not.
SPECIAL_CASE = pattern(
    r"\b(?:duplicates?|dedup\w{0,10}|nulls?|nan|blanks?|time ?zones?|utc|leap years?|dates?)\b",
    r"\b(?:merged|hidden|currenc\w{1,3}|percent\w{0,4}|decimals?|rounding|negative|outliers?)\b",
    r"\b(?:formulas?|macros?|colou?rs?|fonts?|encoding|whitespace|(?:upper|lower) ?case)\b",
    r"\b(?:min/max|footnotes?|subtotals?|totals? row|pivot|paginat\w{1,3}|heredocs?|regex)\b",
    r"\bsummary (?:file|sheet|row|table)\b|\bcase-(?:in)?sensitiv\w{1,3}",
    r"重复值|空值|时区|合并单元格",
)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    file: Path
    line: int
    message: str
    model_judged: bool = False


@dataclass(frozen=True)
class Line:
    file: Path
    number: int
    text: str
    """The line without its bullet or id."""
    role: Role = "prose"
    headings: str = ""
    context: str = ""
    """What leads into the line, and the rest of its paragraph or record."""


def lines_of(skill: Skill) -> list[Line]:
    lines: list[Line] = []
    pairs = zip(skill.items, skill.origins, strict=True)
    for file, group in groupby(pairs, key=lambda pair: pair[1].file):
        items = [(item.split("\n"), origin.line) for item, origin in group]
        if skill.is_document:
            rows = [(first + n, text) for texts, first in items for n, text in enumerate(texts)]
            lines += _outline(file, rows)
            continue
        for texts, first in items:
            # A short record's other fields may say when it applies. A long one is a document.
            record = " ".join(texts)[-_CONTEXT:] if 1 < len(texts) <= _SHORT_RECORD else ""
            lines += _outline(file, [(first, text) for text in texts], record)
    return lines


def quoted(text: str) -> str:
    return '"' + one_line(text.strip("`'\"“”‘’* "), 60) + '"'  # noqa: RUF001


def _outline(file: Path, rows: list[tuple[int, str]], record: str = "") -> Iterator[Line]:
    headings: dict[int, str] = {}
    parents: list[tuple[int, str]] = []
    lead_in = fence = ""
    for block in _blocks(rows):
        raw = block[0][1]
        text, indent = raw.strip(), len(raw) - len(raw.lstrip())
        over = " | ".join(headings.values())
        if fence:
            for place, (number, code) in enumerate(block):
                if code.strip().startswith(fence) and not code.strip().strip(fence[0]):
                    fence = ""
                elif code.strip():
                    comment = block[place - 1][1][:_CONTEXT] if place else ""
                    yield Line(file, number, code.strip(), "code", over, f"{lead_in} {comment}")
        elif opening := _FENCE.match(text):
            fence = opening[1]
        elif heading := _HEADING.match(text):
            level = len(heading[1])
            headings = {n: it for n, it in headings.items() if n < level}
            headings[level] = text[heading.end() :][:100]
            parents, lead_in = [], ""
            yield Line(file, block[0][0], text[heading.end() :], "heading", over)
        else:
            texts = [_without_bullet(row.strip()) for _, row in block]
            whole = " ".join(texts)[:_CONTEXT]
            if _BULLET.match(text):
                parents = [it for it in parents if it[0] < indent][-3:]
                above = [lead_in, *(parent for _, parent in parents)]
                parents.append((indent, whole))
            else:
                above, parents = [], []
                lead_in = whole if texts[-1].rstrip("* ").endswith((":", "\uff1a")) else ""
            for place, (number, _) in enumerate(block):
                beside = texts[max(0, place - 2) : place] + texts[place + 1 : place + 2]
                around = [*above, *(it[:_CONTEXT] for it in beside), record]
                context = ". ".join(filter(None, around))
                yield Line(file, number, texts[place], "prose", over, context)


def _blocks(rows: list[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    """Groups the lines of each paragraph or bullet. Fences and headings stand alone."""
    block: list[tuple[int, str]] = []
    for number, raw in rows:
        text = raw.strip()
        alone = bool(_FENCE.match(text) or _HEADING.match(text) or text.startswith("|"))
        if block and (alone or not text or _BULLET.match(text) or number > block[-1][0] + 1):
            yield block
            block = []
        if alone:
            yield [(number, raw)]
        elif text:
            block.append((number, raw))
    if block:
        yield block


def _without_bullet(text: str) -> str:
    bullet = _BULLET.match(text)
    return text[bullet.end() :] if bullet else text
