"""Takes the part of a reply that `env.grading.extract` names."""

import asyncio
import re
import textwrap
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import regex
from pydantic import AfterValidator

from skillrc.base.errors import suggest
from skillrc.graders.marks import Mark, all_marks, boxes, labels, tags
from skillrc.graders.protocol import Grade, GraderError, Problem

_PATTERN_SECONDS = 5
FENCE = re.compile(
    r"(?<![`~])(?P<fence>`{3,}+|~{3,}+) *+(?P<language>[\w+#-]*+)[^`\n]{0,80}\n"
    r"(?P<code>.*?)(?:(?<![\"'`])(?P=fence)[ \t\r]*+$|\Z)",
    re.M | re.S,
)
_NOT_CODE = re.compile("(?i)text|plain(text)?|txt|output|console|pycon|log")
_DEFINITION = re.compile(
    r"(?m)^(?:(?:async|export|pub|public|static) )*+(?:def|class|function|fn|func) (?!test)(\w+)"
)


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


def _code(reply: str) -> str:
    """The blocks that define what no later one defines anew, or else the last that is no output."""
    found = list(FENCE.finditer(reply))
    found = [it for it in found if not _NOT_CODE.fullmatch(it["language"])] or found
    blocks = [textwrap.dedent(it["code"]) for it in found if it["code"].strip()]
    kept: list[str] = []
    defined: set[str] = set()
    for block in reversed(blocks):
        if (names := {*_DEFINITION.findall(block)}) and not names & defined:
            kept.insert(0, block)
            defined |= names
    return "\n".join(kept or blocks[-1:]) or reply


def _last(marks: list[Mark]) -> str | None:
    """The last mark's text. A passing one counts only if there is no other."""
    return max(marks, key=lambda it: (it.kind != "passing", it.start)).text if marks else None


_EXTRACTORS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "auto": (lambda reply: _last(all_marks(reply)) or reply, "text"),
    "whole": (lambda reply: reply, "text"),
    "last_line": (lambda reply: reply.strip().rpartition("\n")[2], "text"),
    "boxed": (lambda reply: _last(boxes(reply)), r"\boxed{...}"),
    "tag": (lambda reply: _last(tags(reply)), "<answer>...</answer>"),
    "label": (lambda reply: _last(labels(reply)), 'line "Answer: ..."'),
    "code": (_code, "code"),
}


def extract(mode: str, reply: str) -> str | None:
    """The answer in a reply, as `env.grading.extract` says, or None if its mark is missing."""
    return _EXTRACTORS[mode][0](reply) if mode in _EXTRACTORS else last_match(mode, reply)


def not_found(mode: str) -> str:
    mark = _EXTRACTORS[mode][1] if mode in _EXTRACTORS else f"match of the pattern {mode}"
    return f"The reply has no {mark} to read the answer from."


async def grade_extracted(
    mode: str, problem: Problem, reply: str, grade: Callable[[str], Awaitable[Grade]]
) -> Grade:
    """Grade what `mode` extracts. It is in doubt if a lenient extraction would score more."""
    answer = await asyncio.to_thread(extract, mode, reply)
    if answer is None and reply.strip() in problem.answers:
        answer = reply
    first = Grade(0, not_found(mode)) if answer is None else await grade(answer)
    if first.score < 1 and not first.doubt and (answer is None or mode in ("code", "last_line")):
        blocks = (it["code"] for it in FENCE.finditer(reply))
        other = max(blocks, key=len, default=None) or extract("auto", reply)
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
