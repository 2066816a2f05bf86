"""The rules that need only the skill: orders without a condition, and values of single tasks."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from skillrc.lint.lines import (
    CODE,
    CONDITION,
    EXAMPLE,
    SENTENCE_END,
    SPECIAL_CASE,
    Finding,
    Line,
    pattern,
    quoted,
)

# Orders that do not say when they apply.
_CHECK = pattern(
    r"(?:^|: |\*\* ?)(?:always |also |then |first )?(verify|validate|check|double-check|re-?check"
    r"|confirm|scan|remove|strip|convert (?:all|every)|deduplicate"
    r"|recalculate|unmerge|unhide)\b",
    r"^(检查|验证|删除)",
)
_ABSOLUTE = pattern(
    r"\b(?:[Aa]lways|ALWAYS|[Nn]ever|NEVER|MUST|DO NOT|[Mm]ust always|[Mm]andatory|MANDATORY)\b",
    r"总是|始终|一律|永远",
    cased=True,
)
_EVERYWHERE = pattern(
    r"\b(?:for|in|on|after|with) (?:every|all|each|any) (?:task|question|problem|episode|case)s?\b",
    r"\b(?:no matter what|without exception|regardless of (?:the task|whether))\b",
    r"\beven (?:if|when) (?:it is |it's )?not (?:asked|requested|needed|required)\b",
    r"所有任务|每个任务",
)
_AFTERTHOUGHT = pattern(
    r"when.to.(?:apply|use)|\b(?:this only|only (?:if|when|for)|skip|applies)\b"
)
_EXTRA_WORK = pattern(r"\b(?:create|write|add|save|append|include|generate|produce)\b|生成|创建")
_REMEDY = pattern(
    r"^\W{0,4}(?:also |first )?(?:create|write|add|save|append|include|generate|produce|call"
    r"|convert|round|remove|delete|drop|skip|strip|multiply|divide|subtract|treat)\b",
    r"^(?:生成|创建|调用|删除)",
)
_REPEATED = pattern(r"\b(?:twice|(?:two|three|\d) times|a second time)\b")
# So common that checking them is ordinary care.
_EVERYDAY = pattern(r"null|date|decimal|formula|regex|case-")
_AS_THE_TASK_SAYS = pattern(r"\b(?:require\w{0,5}|specified|implied|requested)\b")
_DESCRIPTION = pattern(r"\b(?:is|are|was|almost|not|it|they|will|may|can) $")
# A project's own conventions are meant to hold everywhere in it.
_PROJECT_RULES = pattern(r"^(?:agents|claude|gemini|copilot-instructions)\b|\.mdc$|rules$")

# Values that belong to particular tasks.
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

_PLACEHOLDER_NEXT = ("<", "{", "$", "*", "[")
_DENIAL = pattern(r"\b(?:never|not|don't|avoid|no longer)\b")

Rule = Callable[[Line], Iterable[Finding]]


class _Value(NamedTuple):
    """A kind of task-specific value, and how to recognise it."""

    what: str
    shape: re.Pattern[str]
    in_code: bool = False
    as_example: bool = False
    """Whether the value gives its task away even when it is offered as an example."""
    stand_in: re.Pattern[str] | None = _STAND_IN
    """Words that show the value to be made up."""
    cue: re.Pattern[str] | None = None
    """What must come before the value in its sentence."""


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


def _unconfined(line: Line) -> Iterator[Finding]:
    """Finds an order that does not say when it applies."""
    if line.role != "prose" or line.text.startswith("|"):
        return
    sentences = SENTENCE_END.split(line.text)
    confined = bool(CONDITION.search(line.context) or CONDITION.search(line.headings))
    confined |= bool(_PROJECT_RULES.search(line.file.name))
    confined |= bool(_AFTERTHOUGHT.search(line.text))
    for sentence in sentences:
        # A condition governs what follows it. A later "if" is mostly about the step's result.
        confined = confined or bool(CONDITION.search(sentence))
        if message := _for_every_task(sentence) or (not confined and _absolute(sentence, line)):
            yield Finding("global_rule", line.file, line.number, message)
            return
        if not confined and (message := _check(sentence, line)):
            yield Finding("unconditioned", line.file, line.number, message)
            return


def _for_every_task(sentence: str) -> str | None:
    reach = _EVERYWHERE.search(sentence)
    if not reach or CONDITION.search(_EVERYWHERE.sub("", sentence)):
        return None
    subject = SPECIAL_CASE.search(sentence) or CODE.search(sentence)
    if subject and (_ABSOLUTE.search(sentence) or _EXTRA_WORK.search(sentence)):
        return _too_wide(reach[0], subject[0])
    return None


def _absolute(sentence: str, line: Line) -> str | None:
    word = _ABSOLUTE.search(sentence)
    if not word or _DESCRIPTION.search(sentence[: word.start()][-10:]):
        return None
    order = sentence[word.end() :]
    if not _REMEDY.match(order) or _is_under_its_topic(order, line):
        return None
    subject = SPECIAL_CASE.search(order) or CODE.search(order)
    return _too_wide(word[0], subject[0]) if subject else None


def _check(sentence: str, line: Line) -> str | None:
    verb = _CHECK.search(sentence)
    if not verb or _AS_THE_TASK_SAYS.search(sentence) or _is_under_its_topic(sentence, line):
        return None
    cases = (it for it in SPECIAL_CASE.finditer(sentence, verb.end()) if not _EVERYDAY.match(it[0]))
    if not (subject := next(cases, None) or _REPEATED.search(sentence)):
        return None
    return (
        f"This orders extra work ({quoted(subject[0])}) and does not say when it applies, so it "
        "will also be run where it is useless or wrong. Name the sign that calls for it."
    )


def _is_under_its_topic(order: str, line: Line) -> bool:
    """Whether the heading or context names the order's subject, which is then its condition."""
    topics = {it.lower()[:4] for it in SPECIAL_CASE.findall(f"{line.headings} {line.context}")}
    return any(it.lower()[:4] in topics for it in SPECIAL_CASE.findall(order))


def _too_wide(word: str, subject: str) -> str:
    return (
        f"{quoted(word)} makes something as narrow as {quoted(subject)} a rule for every task. If "
        "it mended one kind of task, name that kind."
    )


def _hard_coded(line: Line) -> Iterator[Finding]:
    """Finds a value that belongs to particular tasks."""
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


FAILURE_MODES: tuple[Rule, ...] = (_hard_coded, _unconfined)


def apply(lines: Sequence[Line], rules: Sequence[Rule] = FAILURE_MODES) -> list[Finding]:
    return [finding for line in lines for rule in rules for finding in rule(line)]


def in_order(findings: Iterable[Finding], lines: Sequence[Line]) -> list[Finding]:
    """The findings in the skill's order, without repeats."""
    files = {file: place for place, file in enumerate(dict.fromkeys(it.file for it in lines))}
    return sorted(dict.fromkeys(findings), key=lambda it: (files[it.file], it.line))
