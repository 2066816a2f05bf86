"""Grades multiple-choice questions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any

from pydantic import field_validator

from skillrc.base.errors import InputError
from skillrc.graders.feedback import any_of, make_grade, quoted
from skillrc.graders.forms import normalised, plain, unwrapped, whole_word_pattern
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reading import Found, Reader
from skillrc.graders.reference import ReferenceGrader

_ONLY_LETTER = re.compile(r"(?:option |choice )?[(\[]?([a-z])[)\]]?:?")
_LETTER = r"(?<![A-Za-zÀ-ž\d'°.\\-])(?:\(?[a-z]\)|\(?[A-Z](?![A-Za-zÀ-ž\d'+#]|[-.]\w)\)?)"
# Unless a word follows that cannot follow an article, these are no options.
_ORDINARY = re.compile(
    r"(?:(?:^|(?<=[.!?:] ))A|I|(?i:no|none))(?:-one| (?!(?:is|was|seems|or|and|but|because|since|as|so"
    r"|though|based|according|due|given|for|with|it|they|we|there|the|this|that|here|ist?|est?)\b)\w)"
)
_AND = re.compile(r"(?i)(?:[ ,;&+]|and|und|et|y|和)++")
_LISTED = re.compile(r"^[ \t]*+\(?([A-Za-z])[).:] ++(\S.*)", re.M)


class Choice(ReferenceGrader):
    choices: tuple[str, ...] = ()
    """For tasks that have none of their own."""
    any_of: bool = False
    """Whether one of several right options is enough. Otherwise a reply must name them all."""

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
            if not options.named_by(answer):
                raise InputError(
                    f"The answer {quoted(answer)} of the task {problem.id} is not among its "
                    f"choices, {any_of(options.texts)}. Write a choice's text or its letter."
                )

    def admissible(self, problem: Problem) -> Sequence[str]:
        options, right = self._options(problem), self._right(problem)
        singles = [options.name({it}) for it in range(len(options.texts))]
        return (*singles, *(options.name(it) for it in right if len(it) > 1))

    def solution(self, problem: Problem) -> str | None:
        return self._options(problem).name(self._right(problem)[0])

    def bare_answers(self, problem: Problem) -> Sequence[str]:
        options, right = self._options(problem), self._right(problem)
        forms = (*problem.answers, *options.texts, *map(options.name, right))
        return [it for it in forms if options.named_by(it) in right]

    def expected(self, problem: Problem) -> str:
        return any_of([*map(self._options(problem).shown, self._right(problem))])

    def reader(self, problem: Problem) -> Reader:
        return Reader(problem.prompt, self._options(problem).find)

    def compare(self, problem: Problem, answer: str) -> Grade:
        options, expected = self._options(problem), self.expected(problem)
        if not (chosen := options.named_by(answer)):
            return make_grade(0, expected, answer, "It settles on none of the choices.")
        return make_grade(chosen in self._right(problem), expected, options.shown(chosen))

    def could_be_right(self, problem: Problem, text: str) -> bool:
        options, find = self._options(problem), self.reader(problem).find
        found = [it.answer for line in text.splitlines() for it in find(line)]
        # An option may have been taken for an ordinary word.
        found = found or re.findall(r"^\W*(A|(?i:no))\b", text)
        named = {it for one in found for it in options.named_by(one)}
        return not options.named_by(text) and any(it <= named for it in self._right(problem))

    def _options(self, problem: Problem) -> "_Options":
        if self.choices and not problem.choices:
            return _Options(self.choices, lettered=False)
        return _Options(problem.choices or _listed_in(problem.prompt), lettered=True)

    def _right(self, problem: Problem) -> list[set[int]]:
        each = [self._options(problem).named_by(it) for it in problem.answers]
        return each if self.any_of else [set().union(*each)]


@dataclass(frozen=True)
class _Options:
    """A question's options, and which of them a text names."""

    texts: Sequence[str]
    lettered: bool
    """Whether the prompt shows letters, so that B is the second option even if the first is "B"."""

    @property
    def letters(self) -> str:
        return ascii_uppercase[: len(self.texts)] * (len(self.texts) <= 26)

    def name(self, chosen: set[int]) -> str:
        names = self.letters if self.lettered and self.letters else self.texts
        return ", ".join(names[it] for it in sorted(chosen))

    def shown(self, chosen: set[int]) -> str:
        names = (dict.fromkeys((self.name({it}), self.texts[it])) for it in sorted(chosen))
        return ", ".join(map(") ".join, names))

    def named_by(self, text: str) -> set[int]:
        """The options that are all that `text` says."""
        if (one := self._one(text)) is not None:
            return {one}
        text = unwrapped(plain(text)).strip("[]")
        text = (
            " ".join(text)
            if re.fullmatch("[A-Z]+", text) and text == "".join(sorted({*text}))
            else text
        )
        spans = list(self._spans(text))
        gaps = (
            text[a:b]
            for a, b in zip(
                [0, *(it[1] for it in spans)], [*(it[0] for it in spans), None], strict=True
            )
        )
        is_all = all(_AND.fullmatch(re.sub("['\"]", "", f" {it}")) for it in gaps)
        return {it[2] for it in spans if is_all}

    def find(self, line: str) -> Iterator[Found]:
        """Each option in the line. Those that are listed together are one answer."""
        if whole := self.named_by(line):
            yield Found(self.name(whole))
            return
        groups: list[tuple[int, int, set[int]]] = []
        for start, end, option in self._spans(line):
            is_subject = re.match(r" (?:is|was|has)\b", line[end:])
            if groups and _AND.fullmatch(line[groups[-1][1] : start]) and not is_subject:
                groups[-1] = (groups[-1][0], end, groups[-1][2] | {option})
            else:
                groups.append((start, end, {option}))
        for start, end, chosen in groups:
            after = "." * (line[end - 1] == ")" and " is " not in line[end : end + 4]) + line[end:]
            yield Found(self.name(chosen), line[:start], after)

    def _one(self, text: str) -> int | None:
        letter = _ONLY_LETTER.fullmatch(normalised(text))
        place = self.letters.find(letter[1].upper()) if letter else -1
        # Normalising may merge options, such as Co and CO, so the closest form decides.
        for form in (str.strip, lambda it: unwrapped(plain(it)), normalised):
            same = [it for it in self.texts if form(it) == form(text)]
            if len({*same}) == 1 and not (self.lettered and place >= 0):
                return self.texts.index(same[0])
        return self.texts.index(self.texts[place]) if place >= 0 else None

    def _spans(self, line: str) -> Iterator[tuple[int, int, int]]:
        for it in self._pattern.finditer(line):
            option = self._one(it["letter"] or it["text"])
            is_ordinary = len(it[0]) < 5 and _ORDINARY.match(line, it.start())
            if option is not None and not is_ordinary:
                yield it.start(), it.end(), option
                if it["after"] and (other := self._one(it["after"])) not in (None, option):
                    yield it.end() + 1, it.end(), other or 0

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        forms = {
            form for it in self.texts for form in (unwrapped(plain(it)), normalised(it)) if form
        }
        forms = {it for it in forms if not (self.lettered and re.fullmatch("[A-Za-z]", it))}
        texts = "|".join(map(whole_word_pattern, sorted(forms, key=len, reverse=True))) or "(?!)"
        return re.compile(
            rf"(?P<text>(?i:{texts}))"
            rf"|(?P<letter>{_LETTER})(?:[.:]?(?: -)? \(?(?P<after>(?i:{texts}))(?:\)|(?! \w)))?"
        )


def is_lettered(problem: Problem) -> bool:
    """Whether the references are the letters of options that the task lists."""
    letters = _Options(problem.choices or _listed_in(problem.prompt), True).letters
    return {*problem.answers} <= {*letters} and bool(letters)


def _listed_in(prompt: str) -> list[str]:
    """The prompt's last run of lines that open with A), B) and so on."""
    runs: list[list[str]] = [[]]
    for letter, text in _LISTED.findall(prompt):
        if letter in "Aa":
            runs.append([])
        if ascii_uppercase.index(letter.upper()) == len(runs[-1]):
            runs[-1].append(text.strip())
    return next((it for it in reversed(runs) if len(it) > 1), [])
