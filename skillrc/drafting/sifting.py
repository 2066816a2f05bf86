"""Keeps the requests that are new and can stand alone, until there are enough."""

import re
from collections import Counter
from functools import cache

from skillrc.drafting.brief import Brief, runs, words
from skillrc.drafting.replies import requests_in
from skillrc.executors.protocol import Reply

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
_NEAR_MISSES = 0.2
_REPEATED = "repeated a draft or a sample"


class Sieve:
    def __init__(self, brief: Brief, count: int) -> None:
        self._brief, misses = brief, round(count * _NEAR_MISSES)
        self.room = {True: count - misses, False: misses}
        """How many more requests should trigger the skill, and how many should not."""
        self.kept: dict[str, bool] = {}
        """Each request, and whether it should trigger the skill."""
        self.dropped: Counter[str] = Counter()
        """By reason."""
        self.repeats = {True: 0, False: 0}
        """For each kind of call, how many have come since it last gave a request that was kept."""
        # Also those that had no room, lest they come back as the other kind.
        self._seen = [*brief.samples]

    def add(self, reply: Reply, should_trigger: bool) -> None:
        """`should_trigger` is what was asked for, and holds unless a request states otherwise."""
        items = [("", None)] if reply.refused else requests_in(reply.text, reply.truncated)
        for number, (text, stated) in enumerate(items, 1):
            kind = should_trigger if stated is None else stated
            if reason := self._fault(text, is_cut=reply.truncated and number == len(items)):
                self.dropped[reason] += 1
                self.repeats[should_trigger] += reason == _REPEATED
                continue
            self._seen.append(text)
            if self.room[kind]:
                self.kept[text], self.repeats[should_trigger] = kind, 0
                self.room[kind] -= 1
            else:
                self.dropped["were not needed"] += 1

    def _fault(self, text: str, is_cut: bool) -> str | None:
        brief = self._brief
        if len(words(text)) < _FEWEST_WORDS or _ANSWERS.search(text):
            return "held no request"
        if {*words(text)} <= {*_NO_SUBJECT.split()}:
            return "had no subject"
        if _echoes(text, brief.description):
            return "echoed the description"
        if is_cut:
            return "hit the token limit"
        if _names(text, brief):
            return "named the skill"
        if _LACKS.search(text) or ("\n" not in text and _FILE.search(text)):
            return "needed a missing file or text"
        if any(_are_alike(text, it) for it in self._seen):
            return _REPEATED
        return None


@cache
def _words_and_pairs(text: str) -> tuple[set[str], set[tuple[str, ...]]]:
    return {*words(text)}, runs(text, 2)


def _are_alike(one: str, other: str) -> bool:
    """Whether most of the shorter is in the longer, or they have nearly the same words."""
    (own, pairs), (theirs, others) = _words_and_pairs(one), _words_and_pairs(other)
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
