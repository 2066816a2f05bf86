"""Graders that compare text."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Annotated

import regex
from pydantic import AfterValidator

from skillrc.base.errors import InputError
from skillrc.graders.choice import Choice, is_lettered
from skillrc.graders.extraction import FENCE, Extract, compiled, last_match
from skillrc.graders.feedback import any_of, make_grade, quoted, require_answer
from skillrc.graders.forms import UNSPACED, mentions, normalised, unwrapped, whole_word, words
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reference import IS, LONG_ANSWER, ReferenceGrader

_PUNCTUATION = regex.compile(r"[\p{P}$+<=>^`|~]")
_ARTICLE = re.compile(r"\b(a|an|the)\b")
_TOKEN = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_MIN_SIMILARITY = 0.5
_SENTENCE_WORDS = 3


class _Cased(ReferenceGrader):
    case_sensitive: bool = False

    def grade_reply(self, problem: Problem, reply: str) -> Grade:
        if is_lettered(problem):
            # As text, the reference A would be found in "B) A shark".
            mode = "auto" if self.extract == "whole" else self.extract
            return Choice(extract=mode, any_of=True).grade_reply(problem, reply)
        return super().grade_reply(problem, reply)

    def could_be_right(self, problem: Problem, text: str) -> bool:
        if self.case_sensitive:
            return any(mentions(text, it, case_sensitive=True) for it in problem.answers)
        return super().could_be_right(problem, text)


class Exact(_Cased):
    def compare(self, problem: Problem, answer: str) -> Grade:
        fenced = FENCE.fullmatch(answer)
        bare = fenced["code"] if fenced else re.sub(r"^(__?)([^_].*)\1$", r"\2", unwrapped(answer))
        # The reference may itself look like emphasis: __init__.
        read = {normalised(it, self.case_sensitive) for it in (bare, answer)}
        right = any(normalised(it, self.case_sensitive) in read for it in problem.answers)
        return make_grade(right, self.expected(problem), answer)


class Contains(_Cased):
    extract: Extract = "whole"

    def grade_reply(self, problem: Problem, reply: str) -> Grade:
        """A find is in doubt if the reply withdraws it, or has it as one guess of several."""
        grade, reader = super().grade_reply(problem, reply), self.reader(problem)
        if grade.score and not is_lettered(problem) and reply not in self.bare_answers(problem):
            text = reader.own_words(reply)
            said = marked.context if (marked := reader.marked(text)) else text
            if not self.compare(problem, said).score or _is_one_guess_of_several(problem, said):
                return replace(grade, doubt="reading")
        return grade

    def expected(self, problem: Problem) -> str:
        return f"a reply that contains {any_of(problem.answers)}"

    def compare(self, problem: Problem, answer: str) -> Grade:
        text = normalised(f"; {answer} ;", self.case_sensitive)
        text += re.sub("[*`]", "", text)
        sought = filter(None, (normalised(it, self.case_sensitive) for it in problem.answers))
        right = any(re.search(whole_word(it), text) for it in sought)
        return make_grade(right, self.expected(problem), answer)


def _is_one_guess_of_several(problem: Problem, text: str) -> bool:
    """Whether the text denies the reference, lists it among guesses, or names a rival too."""
    right = [it for it in problem.answers if mentions(text, it)]
    pattern = "|".join(re.escape(words(it)) for it in right) or "(?!)"
    asked, said = (re.sub(rf"\b(?:{pattern})\b", "_", words(it)) for it in (problem.prompt, text))
    # As in "Which is older, X or Y?"
    offered = map("".join, re.findall(r"(\S+) (?:or|and) _|_ (?:or|and) (\S+)", asked))
    rivals = {*offered, *_in_words(problem.all_answers), *map(words, problem.choices)} - {"_"}
    # A reply may repeat the question, unless the answer is to be picked out of it.
    named = (it for it in rivals if f" {it} " in f" {said} " and ("_" in asked or it not in asked))
    # Beside a longer answer, "no" or "US" is more likely an ordinary word.
    is_short = min(map(len, problem.answers)) < 4
    items = {words(it.rpartition(": ")[2]) for it in re.split(r"[,;|\n]| / | and ", text)}
    size = max(words(it).count(" ") for it in problem.answers) + 1
    is_listed = items & {*map(words, right)} - {"yes", "no"}
    guesses = [it for it in items if is_listed and it and it.count(" ") <= size]
    has_rival = any(it[3:] or it.isdigit() or is_short for it in named)
    return not right or has_rival or len(guesses) > 2


@cache
def _in_words(answers: frozenset[str]) -> set[str]:
    return {*map(words, answers)} - {""}


class Regex(ReferenceGrader):
    extract: Extract = "whole"
    pattern: Annotated[str, AfterValidator(lambda it: compiled(it).pattern)] | None = None
    """Without it, each task's answer is its pattern."""

    needs_answer = False
    can_settle = False

    def grade_reply(self, problem: Problem, reply: str) -> Grade:
        """Never in doubt, since the form of the reply is the task."""
        return replace(super().grade_reply(problem, reply), doubt=None)

    def expected(self, problem: Problem) -> str:
        found = f"a match of {any_of([self.pattern] if self.pattern else problem.answers)}"
        return f"{any_of(problem.answers)} as " * bool(self.pattern and problem.answers) + found

    def check(self, problem: Problem) -> None:
        if self.pattern:
            return
        require_answer(problem, "a pattern for all tasks, with env.grading.pattern=PATTERN")
        for pattern in problem.answers:
            try:
                compiled(pattern)
            except ValueError as error:
                raise InputError(
                    f"The answer {quoted(pattern)} of the task {problem.id} cannot be used: "
                    f"{error}. Mend it, or use env.grader=contains for plain text."
                ) from None

    def compare(self, problem: Problem, answer: str) -> Grade:
        if not self.pattern:
            right = any(last_match(it, answer) is not None for it in problem.answers)
            return make_grade(right, self.expected(problem), answer)
        found = last_match(self.pattern, answer)
        if found is None:
            return make_grade(0, self.expected(problem), answer, "Nothing in it matches.")
        right = not problem.answers or normalised(found) in map(normalised, problem.answers)
        return make_grade(right, self.expected(problem), found)


class F1(ReferenceGrader):
    def could_be_right(self, problem: Problem, text: str) -> bool:
        """Whether a sentence holds a part of a reference, or the text differs only trivially."""
        given = squad_tokens(text)
        fewest = 1 if re.search(rf"{IS}|\w \w+\.$", text) else _SENTENCE_WORDS
        return words(text) in map(words, problem.answers) or any(
            sum(it not in wanted for it in given) >= fewest
            and (mentions(text, answer) or any(len(it) > 3 for it in {*wanted} & {*given}))
            for answer in problem.answers
            if len(wanted := squad_tokens(answer)) < LONG_ANSWER
        )

    def compare(self, problem: Problem, answer: str) -> Grade:
        best = max(problem.answers, key=lambda it: token_f1(it, answer))
        wanted, given = Counter(squad_tokens(best)), Counter(squad_tokens(answer))
        faults = (("Missing", wanted - given), ("Extra", given - wanted))
        remarks = [f"{kind} words: {quoted(' '.join(it))}." for kind, it in faults if it]
        return make_grade(token_f1(best, answer), quoted(best), answer, " ".join(remarks))


class Anls(F1):
    def compare(self, problem: Problem, answer: str) -> Grade:
        forms = (answer, unwrapped(answer))
        score = max(_similarity(it, form) for it in problem.answers for form in forms)
        return make_grade(score, self.expected(problem), answer)


def squad_tokens(text: str) -> list[str]:
    """Words, or characters in the scripts without spaces, as in MLQA."""
    return _TOKEN.findall(_ARTICLE.sub(" ", _PUNCTUATION.sub("", normalised(text))))


def token_f1(reference: str, answer: str) -> float:
    wanted, given = squad_tokens(reference), squad_tokens(answer)
    if not wanted:
        # A reference such as "A" has no tokens, and must not be met by every reply without any.
        return float(normalised(reference) == normalised(answer))
    return 2 * (Counter(wanted) & Counter(given)).total() / (len(wanted) + len(given))


def _similarity(reference: str, answer: str) -> float:
    """One less the normalised Levenshtein distance, or 0 where that is under a half."""
    first, second = sorted((" ".join(it.lower().split()) for it in (reference, answer)), key=len)
    if not first or len(first) < _MIN_SIMILARITY * len(second):
        return 0.0
    row = list(range(len(second) + 1))
    for number, letter in enumerate(first, 1):
        above, row = row, [number]
        for place, other in enumerate(second):
            row.append(min(above[place] + (letter != other), above[place + 1] + 1, row[-1] + 1))
    return score if (score := 1 - row[-1] / len(second)) >= _MIN_SIMILARITY else 0.0
