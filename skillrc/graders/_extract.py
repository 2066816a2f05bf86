"""Pulls the answer out of a reply, as `env.grading.extract` says."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator

from skillrc._base.errors import suggest
from skillrc.graders._patterns import compiled, last_match

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.I | re.DOTALL)
_FENCE = re.compile(r"^ {0,3}```[^`\n]*+\n(.*?)(?:^ {0,3}```[ \t\r]*+$|\Z)", re.M | re.DOTALL)
_COLON = r"[*_]{0,2} ?[:\uff1a]"
# From the surest to the least sure. "Let me check the answer:" is none of them.
_LABELS = (
    re.compile(rf"(?:^[ \t#>*_-]{{0,9}}|[.!?] [*_]{{0,2}}|\bfinal )answer{_COLON}", re.I | re.M),
    re.compile(
        rf"\b(?:the|my|final|correct|right|best) (?:answer|option|choice) is\b(?! not\b)"
        rf"(?:{_COLON})?|\b(?:my|correct|right|best) (?:answer|option|choice){_COLON}",
        re.I,
    ),
)
_AFTER_LABEL = re.compile(r"(?:[*_]{1,2}(?=\s))?\s*+(\$\$.*?\$\$|\\\[.*?\\\]|[^\n]*)", re.DOTALL)


def boxed(reply: str) -> str | None:
    r"""What the last `\boxed{}` holds. One that is never closed holds nothing."""
    if not (boxes := list(_BOX.finditer(reply))):
        return None
    depth, start = 1, boxes[-1].end()
    for brace in _BRACE.finditer(reply, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return reply[start : brace.start()]
    return None


def tag(reply: str) -> str | None:
    return _last(_TAG.findall(reply))


def label(reply: str) -> str | None:
    """The rest of the line after the last "Answer:", or the next line if there is no rest."""
    for pattern in _LABELS:
        if labels := list(pattern.finditer(reply)):
            after = _AFTER_LABEL.match(reply, labels[-1].end())
            assert after
            line = after[1].strip()
            # The label may have opened the emphasis that this closes.
            return line.replace("**", "") if line.count("**") == 1 else line
    return None


def marked(reply: str) -> str | None:
    """The answer, if the reply marks one in any way. Marks may be nested."""
    found = None
    for way in (tag, boxed, label):
        found = way(found or reply) or found
    return found


def _last(found: list[str]) -> str | None:
    return found[-1] if found else None


_WAYS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "auto": (lambda reply: marked(reply) or reply, "text"),
    "whole": (lambda reply: reply, "text"),
    "last_line": (lambda reply: _last(reply.strip().splitlines()), "text"),
    "boxed": (boxed, r"\boxed{...}"),
    "tag": (tag, "<answer>...</answer>"),
    "label": (label, 'line "Answer: ..."'),
    "code": (lambda reply: _last(_FENCE.findall(reply)) or reply, "code"),
}


def extract(way: str, reply: str) -> str | None:
    """None if the reply lacks the mark that `way` asks for."""
    return _WAYS[way][0](reply) if way in _WAYS else last_match(way, reply)


def not_found(way: str) -> str:
    mark = _WAYS[way][1] if way in _WAYS else f"match of the pattern {way}"
    return f"The reply has no {mark} to read the answer from."


def _valid(way: str) -> str:
    if way not in _WAYS and not compiled(way).groups:
        names = suggest(way, _WAYS).removesuffix(".")
        raise ValueError(f"it is neither a name nor a pattern with a (group). {names}")
    return way


Extract = Annotated[str, AfterValidator(_valid)]
