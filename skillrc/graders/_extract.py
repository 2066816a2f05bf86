"""Pulls the answer out of a reply, as `env.grading.extract` says."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator

from skillrc._base.errors import suggest
from skillrc.graders._marks import FENCE, Mark, all_marks, boxes, corrected, deciding, labels, tags
from skillrc.graders._patterns import compiled, last_match


def boxed(reply: str) -> str | None:
    return _text(boxes(reply))


def _text(marks: list[Mark]) -> str | None:
    mark = deciding(marks)
    return mark.text if mark else None


def _last(found: list[str]) -> str | None:
    return found[-1] if found else None


_WAYS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "auto": (lambda reply: _text(all_marks(corrected(reply))) or reply, "text"),
    "whole": (lambda reply: reply, "text"),
    "last_line": (lambda reply: _last(reply.strip().splitlines()), "text"),
    "boxed": (boxed, r"\boxed{...}"),
    "tag": (lambda reply: _text(tags(reply)), "<answer>...</answer>"),
    "label": (lambda reply: _text(labels(reply)), 'line "Answer: ..."'),
    "code": (lambda reply: _last(FENCE.findall(reply)) or reply, "code"),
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
