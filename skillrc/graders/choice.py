"""Grades multiple-choice questions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from string import ascii_uppercase
from typing import Any

from pydantic import field_validator

from skillrc.base.errors import InputError
from skillrc.graders.feedback import any_of, make_grade, quoted
from skillrc.graders.marks import HoldsAnswer, normalised, plain, unwrapped, whole_word_pattern
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reference import ReferenceGrader

_ONLY_LETTER = re.compile(r"(?:option |choice )?[(\[]?([a-z])[)\]]?:?")
_LETTER = re.compile(
    r"(?i:\b(?:option|choice) )[(\[]?([A-Z])\b[)\]]?"
    r"|(?<![^\s(\[\"/,])(?:\(([A-Za-z])\)|([a-z])\)|([A-Z])(?![\w'+#]|[-.]\w)[)\]]?)"
)
# Words that cannot follow an article.
_GOES_ON = (
    "is|was|seems|or|and|but|because|since|as|so|though|although|based|according|due|given th\\w+"
    "|for|with|it|they|we|he|she|there|the|this|that|here"
)
# Followed by any other, these are the article, the pronoun, and the "no" of "no doubt".
_ORDINARY_WORD = re.compile(
    r"I(?:'| (?!(?:is|or|and|because|since)\b)\w)"
    rf"|(?:A|(?i:no|none))(?:'|-one| (?!(?:{_GOES_ON})\b)[\w\"])"
)
_DENIED = re.compile(
    r"(?:\b(?:can)?not|n't|\bneither|\bnor|rather than|instead of|whether)(?: be)? $", re.I
)
_THE_OTHERS = re.compile(
    r"^[^\w\n]*+(?:why (?:not|(?:the )?other)|(?:the )?other options)", re.I | re.M
)
_BOLD = re.compile(r"\*\*([^*\n]++)\*\*")
_DISMISSED = re.compile(r" (?:is|would be) (?:not|wrong|incorrect)\b| isn't\b", re.I)
_TALKED_OF = re.compile(r" (?:is|was|are|has)\b(?! (?:correct|right|the (?:answer|best|correct)))")
_UPHELD = re.compile(r" is (?:the )?(?:correct|best|right answer|answer)\b|, (?:because|since)\b")
_TAKEN_BACK = re.compile(r"[^.\n]{0,200}\b(?:but|however)\b")
_ENDS_A_STATEMENT = re.compile(r"[.,:;!\n]| ?[-(—]| (?:because|since|as|based|given)\b")
_JOINED = re.compile(r"(?:\W|\b(?:or|and|maybe|perhaps|possibly)\b)*+", re.I)
# Markup, and scripts that put no space around a letter.
_AROUND_A_LETTER = re.compile(r"[<>{}$`_\u3000-\ud7af]")

_LISTED = re.compile(r"^[ \t]*+\(?([A-Za-z])[).:] ++(\S.*)", re.M)
_LETTER_AND_TEXT = re.compile(r"\(?([A-Za-z])[).:] (.+)")


class Choice(ReferenceGrader):
    choices: tuple[str, ...] = ()
    """For tasks that have none of their own."""

    @field_validator("choices", mode="before")
    @classmethod
    def _as_text(cls, choices: Any) -> Any:
        if isinstance(choices, str):
            return [it.strip() for it in choices.split(",")]
        if not isinstance(choices, list | tuple):
            return choices
        if any(isinstance(it, bool | float) for it in choices):
            raise ValueError("put each choice in quotes, since yes, true and 1.10 are not text")
        return [str(it) if isinstance(it, int) else it for it in choices]

    def check(self, problem: Problem) -> None:
        super().check(problem)
        options = self._options(problem)
        if len(options.texts) < 2:
            raise InputError(
                f"The task {problem.id} has no choices. Give it a column of choices, or name them "
                "for all tasks, as in env.grading.choices=[yes,no,maybe]."
            )
        for answer in problem.answers:
            if _meant_by(answer, options) is None:
                raise InputError(
                    f"The answer {quoted(answer)} of the task {problem.id} is not among its "
                    f"choices, {any_of(options.texts)}. Write a choice's text or its letter."
                )

    def admissible(self, problem: Problem) -> Sequence[str]:
        options = self._options(problem)
        return tuple(options.letters if options.lettered and options.letters else options.texts)

    def solution(self, problem: Problem) -> str | None:
        return next((self.admissible(problem)[it] for it in self._right(problem)), None)

    def bare_answers(self, problem: Problem) -> Sequence[str]:
        options, admissible = self._options(problem), self.admissible(problem)
        right = self._right(problem)
        texts = [it for it in options.texts if options.named_by(it) in right]
        return [*super().bare_answers(problem), *texts, *(admissible[it] for it in right)]

    def expected(self, problem: Problem) -> str:
        options = self._options(problem)
        return any_of([_shown(it, options) for it in self._right(problem)])

    def kind(self, problem: Problem) -> HoldsAnswer:
        return self._options(problem).any_in

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        options, expected = self._options(problem), self.expected(problem)
        chosen = options.chosen_in(answer)
        if len(chosen) != 1:
            remark = f"It names {len(chosen) or 'none'} of the choices, and should name one."
            return make_grade(0, expected, answer, remark)
        option = chosen.pop()
        right = options.texts[option] in (options.texts[it] for it in self._right(problem))
        return make_grade(right, expected, _shown(option, options))

    def holds_reference(self, problem: Problem, text: str) -> bool:
        return not self._options(problem).candidates_in(text).isdisjoint(self._right(problem))

    def _options(self, problem: Problem) -> "_Options":
        if problem.choices:
            return _Options(problem.choices, lettered=True)
        if self.choices:
            return _Options(self.choices, lettered=False)
        return _Options(_listed_in(problem.prompt), lettered=True)

    def _right(self, problem: Problem) -> list[int]:
        options = self._options(problem)
        meant = (_meant_by(answer, options) for answer in problem.answers)
        return [it for it in meant if it is not None]


@dataclass(frozen=True)
class _Mention:
    start: int
    end: int
    option: int


@dataclass(frozen=True)
class _Options:
    """A question's options, and which of them a text names."""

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

    def any_in(self, text: str) -> bool:
        return self.named_by(text) is not None or bool(self._mentions(*_without_emphasis(text)))

    def chosen_in(self, text: str) -> set[int]:
        """One option if the text commits to it, and otherwise all that it names."""
        if (only := self.named_by(text)) is not None:
            return {only}
        verdict = _THE_OTHERS.split(text, 1)[0]
        if verdict != text and len(chosen := self.chosen_in(verdict)) == 1:
            return chosen
        text, bold = _without_emphasis(text)
        mentions = [it for it in self._mentions(text, bold) if not _is_denied(text, it)]
        named = {it.option for it in mentions}
        if len(named) < 2:
            return named
        if len(stressed := _stressed(text, mentions, bold)) == 1:
            return stressed
        # A line that opens with an option is a verdict if it is the only one, or else a list.
        openers = [it for it in mentions if _opens_a_line(text, it)]
        if len({it.option for it in openers}) == 1:
            if openers[0].start == 0 and _stands_by_its_first(text, mentions):
                return {openers[0].option}
            if self.named_by(text.rpartition("\n")[2]) == openers[0].option:
                return {openers[0].option}
        return named

    def candidates_in(self, text: str) -> set[int]:
        """The option that the text opens with and stands by, or else all that it may mean."""
        opening = _meant_by(text.partition("\n")[0].partition(". ")[0].strip("* "), self)
        if opening is not None and self.chosen_in(text) == {opening}:
            return {opening}
        found = {self.named_by(text)}
        for line, bold in map(_without_emphasis, (text, _AROUND_A_LETTER.sub(" ", text))):
            found |= {it.option for it in self._mentions(line, bold) if not _is_denied(line, it)}
        return {it for it in found if it is not None}

    def _mentions(self, text: str, bold: Mapping[int, int]) -> list[_Mention]:
        def is_ordinary(match: re.Match[str]) -> bool:
            alone = bold.get(match.start()) == match.end()
            return not alone and bool(_ORDINARY_WORD.match(text, match.start()))

        found: list[_Mention] = []
        rest = text
        # Longest first, and blanked once found: "York" is not in "New York", nor C in "vitamin C".
        for option, it in sorted(enumerate(self.texts), key=lambda it: -len(it[1])):
            said = unwrapped(plain(it))
            if not said or (len(said) == 1 and said.isalpha() and self.lettered):
                continue
            pattern = re.compile(whole_word_pattern(said), re.I if len(said) > 1 else 0)
            for match in pattern.finditer(rest):
                if " " in said or not is_ordinary(match):
                    found.append(_Mention(*match.span(), option))
            rest = pattern.sub(lambda match: "_" * len(match[0]), rest)
        for match in _LETTER.finditer(rest):
            letter = match[match.lastindex or 0].upper()
            if letter in self.letters and not is_ordinary(match):
                found.append(_Mention(*match.span(), self.letters.index(letter)))
        return sorted(found, key=lambda it: it.start)


def _without_emphasis(text: str) -> tuple[str, dict[int, int]]:
    """The text without emphasis, and where each bold stretch of it starts and ends."""
    text = "\n".join(plain(it) for it in text.splitlines() if it.strip())
    pieces = [it.replace("**", "") for it in _BOLD.split(text)]
    ends = list(accumulate(map(len, pieces)))
    return "".join(pieces), dict(zip(ends[::2], ends[1::2], strict=False))


def _stressed(text: str, mentions: list[_Mention], bold: Mapping[int, int]) -> set[int]:
    """The options that are called right, given a reason, or put in bold within a sentence."""
    stressed = set()
    for place, it in enumerate(mentions):
        # Bold that opens a line may head an item of a list.
        before = text[max(it.start - 9, 0) : it.start].rpartition("\n")[2]
        is_within = it.start in bold and re.search(r"[^\W\d]", before)
        is_bold = is_within and not _TALKED_OF.match(text, bold[it.start])
        if not (is_bold or _UPHELD.match(text, it.end)) or _TAKEN_BACK.match(text, it.end):
            continue
        for left, right in pairwise(mentions[max(place - 1, 0) : place + 3]):
            between = text[left.end : right.start]
            is_hedge = "\n" not in between and left.option != right.option
            if is_hedge and it.option in (left.option, right.option) and _JOINED.fullmatch(between):
                return set()
        stressed.add(it.option)
    return stressed


def _is_denied(text: str, mention: _Mention) -> bool:
    before = text[max(mention.start - 16, 0) : mention.start]
    return bool(_DENIED.search(before) or _DISMISSED.match(text, mention.end))


def _opens_a_line(text: str, mention: _Mention) -> bool:
    if mention.start and text[mention.start - 1] != "\n":
        return False
    ends = mention.end == len(text) or text[mention.end - 1] in ")]"
    return ends or bool(_ENDS_A_STATEMENT.match(text, mention.end))


def _stands_by_its_first(text: str, mentions: list[_Mention]) -> bool:
    """True of "Yes, it is no worse than B", and false of "B, or maybe C"."""
    if len({it.option for it in mentions if text[it.end - 1] in ")]"}) > 1:
        return False
    other = next(place for place, it in enumerate(mentions) if it.option != mentions[0].option)
    between = text[mentions[other - 1].end : mentions[other].start]
    starts_a_sentence = between in (". ", "\n", ".\n") and _TALKED_OF.match(
        text, mentions[other].end
    )
    return bool(starts_a_sentence) or not _JOINED.fullmatch(between)


def _meant_by(answer: str, options: _Options) -> int | None:
    option = options.named_by(answer)
    if option is None and (both := _LETTER_AND_TEXT.fullmatch(plain(answer))):
        option = options.named_by(both[1])
        return option if option == options.named_by(both[2]) else None
    return option


def _shown(option: int, options: _Options) -> str:
    text = options.texts[option]
    return f"{options.letters[option]}) {text}" if options.lettered and options.letters else text


def _listed_in(prompt: str) -> list[str]:
    """The prompt's last run of lines that open with A), B) and so on."""
    runs: list[list[str]] = [[]]
    for letter, text in _LISTED.findall(prompt):
        if letter in "Aa":
            runs.append([])
        if ascii_uppercase.index(letter.upper()) == len(runs[-1]):
            runs[-1].append(text.strip())
    return next((it for it in reversed(runs) if len(it) > 1), [])
