"""Reads a request from each reply, and keeps those that are new and can stand alone."""

import re
from collections import Counter
from contextlib import suppress

from skillrc.agent.player import answer_of
from skillrc.base.secrets import redact
from skillrc.base.text import json_objects, printable
from skillrc.drafting.brief import Brief, runs, words
from skillrc.executors.protocol import Reply

_PREAMBLE = re.compile(
    r"\A(?:(?:sure|certainly|here(?:.s| is) [^\n]{0,40}(?:message|request)|好的)"
    r"[^\n]{0,120}[:\uff1a][ \t]*\n"
    r"|[*#\s]*(?:message|request|user|消息|请求)\**[:\uff1a]\**)",
    re.IGNORECASE,
)
_WRAPPED = re.compile(r"```\w*\n((?:(?!```).)*)```|\"(.*)\"|“([^“]*)”|「([^「]*)」", re.DOTALL)
_BULLET = re.compile(r"\A(?:[-*•>]|1[.)]) +(?=[^\n]*\Z)")
_ANSWERS = re.compile(
    r"\bI(?:\Wd| would|\Wm| am)(?: be)? (?:happy|glad) to (?:help|assist)"
    r"|\bI can(?:not|\Wt)? (?:help|assist) (?:you|with that)\b|\bas an AI\b|我(?:可以|来)帮[你您]",
    re.IGNORECASE,
)
_LACKS = re.compile(
    r"\b(?:I(?:\Wve| have)?|see(?: the)?|find) (?:attached|uploaded|enclosed)\b"
    r"|\b(?:the|this|is|are) (?:attached|uploaded|enclosed)\b(?! to)|附件|我上传的"
    r"|\[(?:(?:insert|paste) [^\]\n]*|[^\]\n]* here)\]|[:\uff1a]\Z",
    re.IGNORECASE,
)
# A file to be read. One that is to be written, or whose text follows, is no obstacle.
_FILE = re.compile(
    r"\b(?:my|our|this|in|from|open|read|review|fix) (?:the )?(?:file )?[`'\"]?[\w./~-]+"
    r"\.(?:csv|tsv|xlsx?|docx?|pptx?|pdf|json|ya?ml|txt|md|log|py|ts|sql|png|jpe?g|zip)\b",
    re.IGNORECASE,
)
# All that a small model writes when it has not understood the description.
_NO_SUBJECT = (
    "a about an and any assist assistance assistant be can complete completing could do does done "
    "field for frame get given hard hello help hi history how i in invented is it job kind limit "
    "me mean my need of on one please salary should small strict such task that the this time to "
    "unusual what who why with within word work would you"
)
_FEWEST_WORDS = 4
# Shares of a text's pairs of words, from which it is taken for the other text.
_ALIKE, _ECHO = 0.6, 0.5
_RECITED_WORDS = 12


class Sieve:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self.kept: dict[str, bool] = {}
        """Each request, and whether it should trigger the skill."""
        self.dropped: Counter[str] = Counter()
        """By reason."""

    def add(self, reply: Reply, should_trigger: bool) -> None:
        text = request_in(reply.text)
        if reason := self._fault(reply, text):
            self.dropped[reason] += 1
        else:
            self.kept[text] = should_trigger

    def _fault(self, reply: Reply, text: str) -> str | None:
        brief = self._brief
        if reply.refused or len(words(text)) < _FEWEST_WORDS or _ANSWERS.search(text):
            return "held no request"
        if {*words(text)} <= {*_NO_SUBJECT.split()}:
            return "had no subject"
        if _echoes(text, brief.description):
            return "echoed the description"
        if reply.truncated:
            return "hit the token limit"
        if _names(text, brief):
            return "named the skill"
        if _LACKS.search(text) or ("\n" not in text and _FILE.search(text)):
            return "needed a missing file or text"
        if any(_are_alike(text, it) for it in (*brief.samples, *self.kept)):
            return "repeated a draft or a sample"
        return None


def request_in(reply: str) -> str:
    """The reply without what models put around it, and without control codes or keys."""
    text = _PREAMBLE.sub("", answer_of(reply)).strip()
    if found := _WRAPPED.fullmatch(text):
        inner = (found[found.lastindex or 0]).strip()
        # Not so in: "Done" is in the log, but what is "Failed"
        text = text if found[2] and re.match(r'[^"]*\S"', inner) else inner
    if text.startswith("{") and text.endswith("}"):
        with suppress(ValueError):
            (fields,) = json_objects(text)
            (text,) = map(str, fields.values())
    lines = _BULLET.sub("", redact(text)).expandtabs(4).splitlines()
    # Persian, and some scripts of India, are spelt with these joiners.
    spelt = (re.sub("[^\u200c\u200d]+", lambda it: printable(it[0]), line) for line in lines)
    return "\n".join(map(str.rstrip, spelt)).strip()


def _are_alike(one: str, other: str) -> bool:
    """Whether most of the shorter is in the longer, or they have nearly the same words."""
    pairs, others = runs(one, 2), runs(other, 2)
    own, theirs = {*words(one)}, {*words(other)}
    shared = len(pairs & others)
    is_within = shared >= 0.9 * min(len(pairs), len(others)) >= _FEWEST_WORDS
    is_reordered = len(own & theirs) >= 0.8 * len(own | theirs)
    return 2 * shared >= _ALIKE * (len(pairs) + len(others)) or is_within or is_reordered


def _echoes(text: str, description: str) -> bool:
    pairs = runs(text, 2)
    is_recited = runs(text, _RECITED_WORDS) & runs(description, _RECITED_WORDS)
    return bool(is_recited) or len(pairs & runs(description, 2)) >= _ECHO * len(pairs)


def _names(text: str, brief: Brief) -> bool:
    """A name such as pdf, or one that the description uses, is also the word for the subject."""
    name = re.escape(brief.name)
    spoken = "[-_ ]".join(map(re.escape, re.split("[-_]", brief.name)))
    forms = [rf"{spoken}\W{{0,2}}(skill|技能)", rf"(?<!\S)[/$]{name}\b", r"\b(this|your) skill\b"]
    if re.search("[-_]", brief.name) and brief.name.lower() not in brief.description.lower():
        forms.append(name)
    return bool(re.search("|".join(forms), text, re.IGNORECASE))
