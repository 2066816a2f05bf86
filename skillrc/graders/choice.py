"""Grades multiple-choice questions."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_letters, ascii_uppercase
from typing import Any

from pydantic import Field, field_validator

from skillrc.base.errors import InputError
from skillrc.graders.feedback import any_of, make_grade, quoted
from skillrc.graders.forms import normalised, plain, unwrapped, whole_word
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reading import Found, Reader, is_a_statement
from skillrc.graders.reference import ALIKE, ReferenceGrader

_ONLY_LETTER = re.compile(r"(?:option |choice )?[(\[]?([a-z])[)\]]?:?")
_LETTER = r"(?<![A-Za-zÀ-ž\d'°.\\-])(?:\(?[a-z]\)|\(?[A-Z](?![A-Za-zÀ-ž\d'+#]|[-.]\w)\)?)"
# Unless a word follows that cannot follow an article, these are no options.
_ORDINARY = re.compile(
    r"(?:(?:^|(?<=[.!?:] ))A|I|(?i:no|none))(?:-one| (?!(?:is|was|seems|or|and|but|because|since"
    r"|as|so|though|based|according|due|given|for|with|it|they|we|there|th[ei]s?|that|ist|est?)\b)\w)"
)
_AND = re.compile(r"(?i)(?:[ ,;&+]|and|und|et|y|和)++")
_LISTED = re.compile(r"^[ \t]*+\(?([A-Za-z])[).:] ++(\S.*)", re.M)


class Choice(ReferenceGrader):
    choices: tuple[str, ...] = ()
    """For tasks that have none of their own."""
    any_of: bool = Field(default=False, exclude_if=lambda it: not it)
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
        found = {it.answer for line in text.splitlines()[-200:] for it in find(line)}
        if not found:
            # It may say "both are" for yes, or have "A" where an article could stand.
            return is_a_statement(text) and not any(options.find(plain(text[:2000])))
        named = {it for one in found for it in options.named_by(one)}
        return not options.named_by(text) and any(it <= named for it in self._right(problem))

    def _options(self, problem: Problem) -> "_Options":
        if self.choices and not problem.choices:
            # Letters mean nothing unless the prompt or the reference uses them.
            uses_letters = _listed_in(problem.prompt) or any(len(it) == 1 for it in problem.answers)
            return _Options(self.choices, lettered=False, has_letters=bool(uses_letters))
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
    has_letters: bool = True

    @property
    def letters(self) -> str:
        return ascii_uppercase[: len(self.texts)] * (self.has_letters and len(self.texts) <= 26)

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
        text = unwrapped(plain(re.sub("(?<=[A-Z])['\"]|['\"](?=[A-Z])", "", text))).strip("[]")
        if list(text) == sorted({*text} & {*self.letters}):
            text = ", ".join(text)
        whole = (it for start, end, it in self._groups(text) if (start, end) == (0, len(text)))
        return next(whole, set())

    def find(self, line: str) -> Iterator[Found]:
        whole = self.named_by(line)
        for start, end, chosen in [(0, len(line), whole)] if whole else self._groups(line):
            before, after = line[:start], line[end:]
            if not after[200:] and self._one(after.lstrip(".: -")) not in (None, *chosen):
                before += "a letter with another option's text"
            is_heading = line[end - 1] == ")" and not after.startswith(" is ")
            yield Found(self.name(chosen), before, "." * is_heading + after)

    def _groups(self, line: str) -> list[tuple[int, int, set[int]]]:
        """Where the line names options. Those that are listed together are one answer."""
        groups: list[tuple[int, int, set[int]]] = []
        was_letter = False
        for it in self._pattern.finditer(line):
            option = self._one(it[0])
            if option is None or (len(it[0]) < 5 and _ORDINARY.match(line, it.start())):
                continue
            start, end, chosen = groups[-1] if groups else (0, 0, set())
            gap = line[end : it.start()]
            is_text_of_letter = was_letter and not it["letter"] and not gap.strip(" .:-(")
            is_listed = _AND.fullmatch(gap) and not re.match(r" (is|was|has)\b", line[it.end() :])
            if groups and (option in chosen if is_text_of_letter else is_listed):
                groups[-1] = (start, it.end(), chosen | {option})
            else:
                groups.append((*it.span(), {option}))
            was_letter = bool(it["letter"])
        return groups

    def _one(self, text: str) -> int | None:
        letter = _ONLY_LETTER.fullmatch(normalised(text))
        place = self.letters.find(letter[1].upper()) if letter else -1
        # Normalising may merge options, such as Co and CO, so the closest form decides.
        for form, places in self._places:
            if len(same := places.get(form(text), ())) == 1 and not (self.lettered and place >= 0):
                return min(same)
        return self.texts.index(self.texts[place]) if place >= 0 else None

    @cached_property
    def _places(self) -> list[tuple[Callable[[str], str], dict[str, set[int]]]]:
        """For each way of writing the options, the closest first, those that a text then means."""
        each: list[tuple[Callable[[str], str], dict[str, set[int]]]] = []
        for form in (str.strip, lambda it: unwrapped(plain(it)), normalised):
            places: dict[str, set[int]] = {}
            each.append((form, places))
            for it in self.texts:
                places.setdefault(form(it), set()).add(self.texts.index(it))
        if len(places) == 2 and places.keys() <= ALIKE.keys():
            each.append((normalised, {ALIKE[it]: places[it] for it in places}))
        return each

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        forms = {it for _, places in self._places[1:] for it in places if it}
        forms -= {*ascii_letters} if self.lettered else set()
        texts = "|".join(map(whole_word, sorted(forms, key=len, reverse=True))) or "(?!)"
        return re.compile(f"(?i:{texts})|(?P<letter>{_LETTER})")


def is_lettered(problem: Problem) -> bool:
    """Whether the references are the letters of options that the task lists."""
    letters = _Options(problem.choices or _listed_in(problem.prompt), True).letters
    return {it.strip("()") for it in problem.answers} <= {*letters} and bool(letters)


def _listed_in(prompt: str) -> list[str]:
    """The prompt's last run of lines that open with A), B) and so on."""
    runs: list[list[str]] = [[]]
    for letter, text in _LISTED.findall(prompt):
        if letter in "Aa":
            runs.append([])
        if ascii_uppercase.index(letter.upper()) == len(runs[-1]):
            runs[-1].append(text.strip())
    return next((it for it in reversed(runs) if len(it) > 1), [])
