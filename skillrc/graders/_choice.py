import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from pydantic import field_validator

from skillrc._base.errors import InputError
from skillrc.graders._marks import Kind
from skillrc.graders._normalising import plain
from skillrc.graders._options import Options
from skillrc.graders._protocol import Grade, Problem
from skillrc.graders._reference import Comparing, any_of, quoted, told

_LISTED = re.compile(r"^[ \t]*+\(?([A-Za-z])[).:] ++(\S.*)", re.M)
_LETTER_AND_TEXT = re.compile(r"\(?([A-Za-z])[).:] (.+)")


class Choice(Comparing):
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

    def kind(self, problem: Problem) -> Kind:
        return self._options(problem).any_in

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        options, expected = self._options(problem), self.expected(problem)
        chosen = options.chosen_in(answer)
        if len(chosen) != 1:
            remark = f"It names {len(chosen) or 'none'} of the choices, and should name one."
            return told(0, expected, answer, remark)
        option = chosen.pop()
        right = options.texts[option] in (options.texts[it] for it in self._right(problem))
        return told(right, expected, _shown(option, options))

    def _options(self, problem: Problem) -> Options:
        if problem.choices:
            return Options(problem.choices, lettered=True)
        if self.choices:
            return Options(self.choices, lettered=False)
        return Options(_listed_in(problem.prompt), lettered=True)

    def _right(self, problem: Problem) -> list[int]:
        options = self._options(problem)
        meant = (_meant_by(answer, options) for answer in problem.answers)
        return [it for it in meant if it is not None]


def _meant_by(answer: str, options: Options) -> int | None:
    option = options.named_by(answer)
    if option is None and (both := _LETTER_AND_TEXT.fullmatch(plain(answer))):
        option = options.named_by(both[1])
        return option if option == options.named_by(both[2]) else None
    return option


def _shown(option: int, options: Options) -> str:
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
