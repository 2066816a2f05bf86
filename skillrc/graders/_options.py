"""Tells which option of a multiple-choice question a text names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from skillrc.graders._normalising import normalised, plain, standing_alone, unwrapped

_ONLY_LETTER = re.compile(r"(?:option |choice )?[(\[]?([a-z])[)\]]?:?")
_LETTER = re.compile(
    r"(?i:\b(?:option|choice) )[(\[]?([A-Z])\b[)\]]?"
    r"|(?<![^\s(\[\"/,])(?:\(([A-Za-z])\)|([a-z])\)|([A-Z])(?![\w'+#]|[-.]\w)[)\]]?)"
)
# Followed by a word, these are the article, the pronoun, and the "no" of "no doubt".
_ORDINARY_WORD = re.compile(
    r"(?:A|I|(?i:no|none))(?:'| (?!(?:is|or|and|because|since)\b)[\w\"])",
)
_DENIED = re.compile(r"(?:\bnot|n't|\bneither|\bnor) $", re.I)
_DISMISSED = re.compile(r" (?:is|would be) (?:not|wrong|incorrect)\b| isn't\b", re.I)
_ENDS_A_STATEMENT = re.compile(r"[.,:;!\n]| ?[-(—]| (?:because|since)\b")
_JOINED = re.compile(r"(?:\W|\b(?:or|and|maybe|perhaps|possibly)\b)*+", re.I)


@dataclass(frozen=True)
class _Mention:
    start: int
    end: int
    option: int


@dataclass(frozen=True)
class Options:
    texts: Sequence[str]
    lettered: bool
    """Whether the prompt shows letters, so that B is the second option even if the first is "B"."""

    @property
    def letters(self) -> str:
        return ascii_uppercase[: len(self.texts)] if len(self.texts) <= 26 else ""

    def named_by(self, text: str) -> int | None:
        """The option whose letter or text is all that `text` says."""
        as_written, said = unwrapped(plain(text)), normalised(text)
        same = [place for place, it in enumerate(self.texts) if normalised(it) == said]
        # Options such as Co and CO differ in case alone.
        same = [it for it in same if unwrapped(plain(self.texts[it])) == as_written] or same
        letter = _ONLY_LETTER.fullmatch(said)
        if letter and letter[1].upper() in self.letters and (self.lettered or not same):
            return self.letters.index(letter[1].upper())
        return same[0] if same else None

    def chosen_in(self, text: str) -> set[int]:
        """One option if the text commits to it, and otherwise all that it names."""
        if (only := self.named_by(text)) is not None:
            return {only}
        lines = [plain(it).replace("**", "") for it in text.splitlines() if it.strip()]
        text = "\n".join(lines)
        mentions = self._mentions(text)
        named = {it.option for it in mentions}
        if len(named) < 2:
            return named
        # A line that opens with an option is a verdict if it is the only one, or else a list.
        openers = [it for it in mentions if _opens_a_line(text, it)]
        if len({it.option for it in openers}) == 1:
            if openers[0].start == 0 and _stands_by_its_first(text, mentions):
                return {openers[0].option}
            if self.named_by(lines[-1]) == openers[0].option:
                return {openers[0].option}
        return named

    def _mentions(self, text: str) -> list[_Mention]:
        found: list[_Mention] = []
        rest = text
        # Longest first, and blanked once found: "York" is not in "New York", nor C in "vitamin C".
        for option, it in sorted(enumerate(self.texts), key=lambda it: -len(it[1])):
            said = unwrapped(plain(it))
            if not said or (len(said) == 1 and said.isalpha() and self.lettered):
                continue
            pattern = re.compile(standing_alone(said), re.I if len(said) > 1 else 0)
            for match in pattern.finditer(rest):
                if " " in said or not _ORDINARY_WORD.match(text, match.start()):
                    found.append(_Mention(*match.span(), option))
            rest = pattern.sub(lambda match: "_" * len(match[0]), rest)
        for match in _LETTER.finditer(rest):
            letter = match[match.lastindex or 0].upper()
            if letter in self.letters and not _ORDINARY_WORD.match(text, match.start()):
                found.append(_Mention(*match.span(), self.letters.index(letter)))
        return sorted((it for it in found if not _is_denied(text, it)), key=lambda it: it.start)


def _is_denied(text: str, mention: _Mention) -> bool:
    before = text[max(mention.start - 9, 0) : mention.start]
    return bool(_DENIED.search(before) or _DISMISSED.match(text, mention.end))


def _opens_a_line(text: str, mention: _Mention) -> bool:
    if mention.start and text[mention.start - 1] != "\n":
        return False
    ends = mention.end == len(text) or text[mention.end - 1] in ")]"
    return ends or bool(_ENDS_A_STATEMENT.match(text, mention.end))


def _stands_by_its_first(text: str, mentions: list[_Mention]) -> bool:
    """True of "Yes, it is no worse than B", and false of "B, or maybe C"."""
    other = next(place for place, it in enumerate(mentions) if it.option != mentions[0].option)
    return not _JOINED.fullmatch(text, mentions[other - 1].end, mentions[other].start)
