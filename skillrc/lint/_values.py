"""Finds values that belong to particular tasks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from skillrc.lint._finding import Finding, quoted
from skillrc.lint._lines import Line
from skillrc.lint._wording import EXAMPLE, SENTENCE_END, pattern

_OPEN, _CLOSE = "['\"`\u2018\u201c]", "['\"`\u2019\u201d]"
_NAME = rf"{_OPEN}[A-Z\u4e00-\u9fff][\w /%&\u4e00-\u9fff-]{{1,40}}{_CLOSE}"
_CELL = r"\$?[A-Z]{1,2}\$?[1-9]\d{0,4}"
_THINGS = (
    "cabinet|drawer|shelf|countertop|desk|desklamp|fridge|microwave|sinkbasin|stoveburner|sofa|bed"
    "|(?:dining|side|coffee)table|dresser|safe|garbagecan|toilet|armchair|unit|room|account|ticket"
)
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_REACH = 120
_STAND_IN = pattern(
    r"(?<![a-z])(?:example|sample|your|my|foo|bar|test|dummy|input|output|file|filename|name"
    r"|path|user|username|title|new|old|temp|tmp|template|expected|source|target|result|results"
    r"|form|blank|filled|value|category|noreply|git|xxx|doe|not found|bad request|error)(?![a-z])",
    r"\b(?:data|workbook|report|document|out|in|model)\.|\W(?:sheet|col|column) ?[\dA-C]?['\"`]",
)


class _Value(NamedTuple):
    what: str
    shape: re.Pattern[str]
    in_code: bool = False
    as_example: bool = False
    """Whether it gives its task away even when it is offered as an example."""
    stand_in: re.Pattern[str] | None = _STAND_IN
    """Words that show the value to be made up."""
    cue: re.Pattern[str] | None = None
    """What must come before it in its sentence."""


_VALUES = (
    _Value(
        "a fixed answer",
        pattern(
            r"\b(?:answer|output|result|total) (?:is|will be|should be|must be|=) (?:always )?"
            rf"(?:\$?-?\d[\d,.]{{1,20}}\b(?! ?(?:char|word|line|sent|sec|token|digit|%))|{_NAME})",
            rf"\b[Aa]lways (?:answer|output|reply|choose|select) (?:\d{{1,20}}\b|{_OPEN}\w{{1,20}}"
            rf"{_CLOSE}|(?:option )?[A-E]\b|yes\b|no\b)",
            r"答案(?:总是|是|为) ?\d{1,20}",
            cased=True,
        ),
        stand_in=None,
    ),
    _Value(
        "a path on one machine",
        pattern(
            r"(?<![\w./])(?:/(?:home|Users|root|app|mnt|data|scratch|workspace)|~)/\w[\w./-]{2,120}",
            r"\b[A-Z]:\\[\w\\.-]{3,120}",
            cased=True,
        ),
        in_code=True,
        stand_in=pattern(r"\b(?:path|user|username|you|me|your\w{0,20}|example|foo|project)\b"),
    ),
    _Value(
        "one task's file",
        pattern(r"(?<![\w>}*-])\w[\w-]{1,60}\.(?:csv|tsv|xls[xm]?|parquet|pdf|docx|sqlite)\b"),
        in_code=True,
        # A list of a data set's files, or a command's usage, also names files.
        cue=pattern(r"\b(?:load|read|open(?!\()|save|write)|读取|打开|保存"),
    ),
    _Value(
        "one table's column or sheet",
        pattern(
            rf"\b(?:[Cc]olumn|[Ss]heet|[Ww]orksheet|tab|header)s? (?:named |called )?{_NAME}",
            rf"{_NAME} (?:column|sheet|worksheet|tab)\b",
            rf"\b(?:df|wb|workbook)\[{_NAME}\]|\bsheet_name ?= ?{_NAME}",
            cased=True,
        ),
        in_code=True,
    ),
    _Value(
        "a fixed place in a table",
        pattern(
            rf"\b(?:cells?|range|in|into|to|from) {_CELL}:{_CELL}\b|\b[Cc]ells? {_CELL}\b",
            r"\b(?:in|into|to|from|[Uu]se|is) column [A-Z]{1,2}\b(?<! [XYN])",
            r"\b(?:at|in|on|from) row (?:[3-9]|\d{2,5})\b",
            cased=True,
        ),
    ),
    _Value(
        "a fixed range of one workbook",
        pattern(rf"\b(?!Sheet\d)[A-Z]\w{{1,30}}'?!{_CELL}:{_CELL}", cased=True),
        in_code=True,
    ),
    _Value("one numbered object", pattern(rf"\b(?:{_THINGS}) \d{{1,5}}\b")),
    _Value("one record's id", pattern(r"\b[a-z]{2,20}[_ ]id ?(?:=|is|:)? ?\d{2,20}\b"), True),
    _Value(
        "a fixed date",
        pattern(rf"\b(?:19|20)\d\d-\d\d-\d\d|\b(?:{_MONTHS}) (?:\d\d?, )?20\d\d\b", cased=True),
    ),
    _Value(
        "one person's address",
        pattern(r"(?<![\w.+-])[\w.+-]{2,40}@[a-z][\w-]{1,40}\.(?:com|org|net|edu)\b"),
        in_code=True,
        as_example=True,
    ),
    _Value(
        "a fixed amount",
        pattern(r"(?<![\w$<>])(?<![<>] )[$€£]\d[\d,]{1,12}(?:\.\d\d)?\b(?![$^\\]| ?[-+=*/] ?\w)"),
    ),
    _Value(
        "a marker in one task's data",
        pattern(r"(?<=[ (])'(?: ?- \w{2,20}:|[a-z]{2,20} ?=> ?)'(?!\w)"),
        as_example=True,
    ),
    _Value(
        "a name from one task",
        pattern(
            rf"(?<!\w)['\"\u2018\u201c][A-Z][a-z]{{1,20}}(?: [A-Z][a-z]{{1,20}}){{1,4}}"
            rf"[ ,:-]{{0,4}}{_CLOSE}",
            cased=True,
        ),
        cue=pattern(r"\be\.g\b|\b(?:like|such as|search\w{0,3}|named|titled|called|answer)\b"),
        as_example=True,
    ),
)
_PLACEHOLDER_NEXT = ("<", "{", "$", "*", "[")
_DENIAL = pattern(r"\b(?:never|not|don't|avoid|no longer)\b")


def hard_coded(line: Line) -> Iterator[Finding]:
    if line.role == "heading":
        return
    for value in _VALUES:
        if line.role == "code" and not value.in_code:
            continue
        for match in value.shape.finditer(line.text):
            if not _is_harmless(line, match, value):
                message = (
                    f"{quoted(match[0])} looks like {value.what}, which other tasks will not "
                    "share. Say how to find the value, or use a placeholder."
                )
                yield Finding("hard_coded", line.file, line.number, message)
                return


def _is_harmless(line: Line, match: re.Match[str], value: _Value) -> bool:
    if value.stand_in and value.stand_in.search(match[0]):
        return True
    if line.text.startswith(_PLACEHOLDER_NEXT, match.end()) and match[0].endswith(("/", "\\")):
        return True
    before = SENTENCE_END.split(line.text[max(0, match.start() - _REACH) : match.start()])[-1]
    if value.cue and not value.cue.search(before):
        return True
    if value.as_example:
        return False
    return bool(
        EXAMPLE.search(f"{line.headings} {line.context} {before}") or _DENIAL.search(before)
    )
