"""Reads the requests in a reply. One is asked for, but models often give a list."""

import re
from collections.abc import Iterator
from contextlib import suppress
from textwrap import dedent

from pydantic_core import from_json

from skillrc.agent.player import answer_of
from skillrc.base.secrets import redact
from skillrc.base.text import json_objects, printable
from skillrc.envs.tasks.table import squashed

Item = tuple[str, bool | None]
"""A request, and whether it should trigger the skill, if the model said."""

_PREAMBLE = re.compile(
    r"\A(?:(?:sure|certainly|here(?:.s| is) [^\n]{0,40}(?:message|request)|好的)"
    r"[^\n]{0,120}[:\uff1a][ \t]*\n"
    r"|[*#\s]*(?:message|request|user|消息|请求)\**[:\uff1a]\**)",
    re.IGNORECASE,
)
# What a model says before and after a list of its own. A user speaks of "my" list, asks, or adds
# a clause that says what to do.
_INTRO = re.compile(
    r"\A(?:(?:sure|certainly|of course|absolutely|okay|好的)\W+)?(?![^\n]*(?:\b(?:my|our)\b|\?))"
    r"(?:(?:here|below|the following|以下|下面)[^\n.,;\uff0c。]{0,80}"
    r"|[*# ]*(?:(?:sample|example|user|test) )*)"
    r"(?:requests|messages|prompts|tasks|examples|questions|queries|json|请求|消息)"
    r"[^\n.,;\uff0c。]{0,120}[.。]?\**[ \t]*\n\s*(?=(?:[-*•]|1[.)]) |1、|```|[\[{])",
    re.IGNORECASE,
)
_OUTRO = re.compile(
    r"\n\s*\n(?:let me know if|(?:I )?hope th|feel free|would you like|these \w+s |希望)[^\n]*\Z",
    re.IGNORECASE,
)
_FENCED = re.compile(r"```\w*\n(.*?)(?:\n?```)?", re.DOTALL)
_JSON = re.compile(r"(?:\[\s*)*\{\s*[\"']|\[\s*[\"'\d]")
_MARKERS = (r"\d+(?:[.)] +|、)", r"[-*•] +")
_TITLE = re.compile(r"\A\*\*[^*\n]+(?::\*\*|\*\*:|\*\*(?=\s*\n))\s*")
_STATED = re.compile(r"[-\s(\[*|]{0,8}should_trigger\W+(\w+)\W*\Z", re.IGNORECASE)
_KEYS = ("prompt", "question", "query", "request", "message", "input", "task", "text", "content")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WRAPPED = re.compile(r"```\w*\n((?:(?!```).)*)```|\"(.*)\"|“([^“]*)”|「([^「]*)」", re.DOTALL)
_BULLET = re.compile(r"\A(?:[-*•>]|1[.)]) +(?=[^\n]*\Z)")


def requests_in(reply: str, is_cut: bool = False) -> list[Item]:
    """At least one, which is empty if the reply is JSON that holds none."""
    whole = answer_of(reply).replace("\r\n", "\n")
    text = _OUTRO.sub("", _PREAMBLE.sub("", _INTRO.sub("", whole))).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    if _JSON.match(text) and (is_cut or text.endswith(("]", "}"))):
        items = [*_in_json(_parsed(text, is_cut), None)] or [("", None)]
    else:
        items = [*_in_list(text)] or [(whole, None)]
    return [(cleaned(it), stated) for it, stated in items]


def _parsed(text: str, is_cut: bool) -> object:
    if is_cut:
        with suppress(ValueError):
            return from_json(text, allow_partial=True)
    return [*json_objects(f'{{"all": {text}}}')] or [*json_objects(text)]


def _in_json(value: object, stated: bool | None) -> Iterator[Item]:
    if isinstance(value, str):
        yield value, stated
    elif isinstance(value, list):
        for it in value:
            yield from _in_json(it, stated)
    elif isinstance(value, dict):
        fields = {squashed(key): it for key, it in value.items()}
        stated = _TRUTH.get(str(fields.get("shouldtrigger")).casefold(), stated)
        named = (
            [it for key, it in fields.items() if re.fullmatch(rf"(user)?{name}\d*", key)]
            for name in _KEYS
        )
        nested = [it for it in fields.values() if isinstance(it, list | dict)]
        others = [it for key, it in fields.items() if key != "shouldtrigger"]
        unnamed = nested or (others if len(others) == 1 else [])
        yield from _in_json(next(filter(None, named), unnamed), stated)


def _in_list(text: str) -> Iterator[Item]:
    """Nothing if text comes before or after the list, which is then a part of one request."""
    for marker in _MARKERS:
        before, *items = re.split(f"^{marker}", text, flags=re.MULTILINE)
        if before or not items or re.search(r"\n(?![-*•] )\S", items[-1]):
            continue
        for item in items:
            first, _, rest = item.partition("\n")
            own = _TITLE.sub("", f"{first}\n{dedent(rest)}".strip())
            mark = _STATED.search(own)
            yield _STATED.sub("", own), _TRUTH.get(mark[1].casefold()) if mark else None


def cleaned(request: str) -> str:
    """Without what models put around it, and without control codes or keys."""
    text = _PREAMBLE.sub("", request).strip()
    if found := _WRAPPED.fullmatch(text):
        inner = (found[found.lastindex or 0]).strip()
        # Not so in: "Done" is in the log, but what is "Failed"
        text = text if found[2] and re.match(r'[^"]*\S"', inner) else inner
    lines = _BULLET.sub("", redact(text)).expandtabs(4).splitlines()
    # Persian, and some scripts of India, are spelt with these joiners.
    spelt = (re.sub("[^\u200c\u200d]+", lambda it: printable(it[0]), line) for line in lines)
    return "\n".join(map(str.rstrip, spelt)).strip()
