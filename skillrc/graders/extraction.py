"""Takes the part of a reply that `env.grading.extract` names."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import regex
from pydantic import AfterValidator

from skillrc.base.errors import suggest
from skillrc.graders.marks import (
    FENCE,
    HoldsAnswer,
    Mark,
    after_correction,
    all_marks,
    boxes,
    final_mark,
    labels,
    tags,
)
from skillrc.graders.protocol import Grade, GraderError, Problem

_PATTERN_SECONDS = 5

# The stops of "St. Louis" and "John F. Kennedy" end no sentence, and "Or maybe" explains nothing.
_EXPLANATION = re.compile(
    r"(?:(?:(?<=[a-z]{4})|(?<=[\d*\"`)$])|(?<=\b[a-z]{3}))\. (?=[A-Z])"
    r"|\. (?=(?:It|This|That|They|These|I|We|Let)\b)"
    r"|,? (?=because |since (?!\d{4}\b))|, (?=as |which |since )| ?— ?| \(not )"
    r"(?!(?i:or|maybe|perhaps)\b)"
)
_NUMBERING = re.compile(r"^[ #*]*+\d++[.)](?= \S)|\bstep \d++", re.I | re.M)


def compiled(pattern: str) -> Any:
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is not a regular expression ({error})") from None


def last_match(pattern: str, text: str) -> str | None:
    """The last match's first group, or all of it. A pattern that backtracks is timed out."""
    try:
        matches = list(compiled(pattern).finditer(text, concurrent=True, timeout=_PATTERN_SECONDS))
    except TimeoutError:
        raise GraderError(
            f"The pattern {pattern} took over {_PATTERN_SECONDS} s on a reply. Rewrite it "
            "without a repeat inside a repeat."
        ) from None
    if not matches:
        return None
    last = next((it for it in reversed(matches) if it[0]), matches[-1])
    return str(next((it for it in last.groups() if it is not None), last[0]))


def boxed(reply: str) -> str | None:
    return _text(boxes(reply))


def _text(marks: list[Mark]) -> str | None:
    mark = final_mark(marks)
    return mark.text if mark else None


def _last(found: list[str]) -> str | None:
    return found[-1] if found else None


_EXTRACTORS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "auto": (lambda reply: _text(all_marks(after_correction(reply))) or reply, "text"),
    "whole": (lambda reply: reply, "text"),
    "last_line": (lambda reply: _last(reply.strip().splitlines()), "text"),
    "boxed": (boxed, r"\boxed{...}"),
    "tag": (lambda reply: _text(tags(reply)), "<answer>...</answer>"),
    "label": (lambda reply: _text(labels(reply)), 'line "Answer: ..."'),
    "code": (lambda reply: _last(FENCE.findall(reply)) or reply, "code"),
}


def extract(mode: str, reply: str) -> str | None:
    """The answer in a reply, as `env.grading.extract` says, or None if its mark is missing."""
    return _EXTRACTORS[mode][0](reply) if mode in _EXTRACTORS else last_match(mode, reply)


def not_found(mode: str) -> str:
    mark = _EXTRACTORS[mode][1] if mode in _EXTRACTORS else f"match of the pattern {mode}"
    return f"The reply has no {mark} to read the answer from."


def stated(reply: str, kind: HoldsAnswer | None = None) -> list[str]:
    """The texts that may hold a reply's answer: its marks if they are firm, or else all of it."""
    reply = after_correction(reply, kind)
    marks = all_marks(reply)
    if (final := final_mark(marks, kind)) and final.is_firm(reply, kind):
        firm = (it for it in marks if it.is_firm(reply, kind))
        return [it.text if it.closed else _EXPLANATION.split(it.text, 1)[0] for it in firm]
    return [_NUMBERING.sub("", reply)]


async def grade_extracted(
    mode: str, problem: Problem, reply: str, grade: Callable[[str], Awaitable[Grade]]
) -> Grade:
    """Grade what `mode` extracts. It is in doubt if a lenient extraction would score more."""
    answer = await asyncio.to_thread(extract, mode, reply)
    if answer is None and reply.strip() in problem.answers:
        answer = reply
    first = Grade(0, not_found(mode)) if answer is None else await grade(answer)
    if first.score < 1 and not first.doubt and (answer is None or mode in ("code", "last_line")):
        # The longest block, since the last is often an example of its use.
        other = max(FENCE.findall(reply), key=len, default=None) or extract("auto", reply)
        with suppress(GraderError):
            if other and other != answer and (await grade(other)).score > first.score:
                return replace(first, doubt="reading")
    return first


def _valid_mode(mode: str) -> str:
    if mode not in _EXTRACTORS and not compiled(mode).groups:
        names = suggest(mode, _EXTRACTORS).removesuffix(".")
        raise ValueError(f"it is neither a name nor a pattern with a (group). {names}")
    return mode


Extract = Annotated[str, AfterValidator(_valid_mode)]
