"""Graders that compare text."""

import re
import string
from collections import Counter
from typing import Annotated

from pydantic import AfterValidator

from skillrc.base.errors import InputError
from skillrc.graders.extraction import Extract, compiled, last_match, stated
from skillrc.graders.feedback import any_of, make_grade, quoted, require_answer
from skillrc.graders.lenient import is_one_guess_of_several, mentions
from skillrc.graders.marks import FENCE, normalised, plain, unwrapped, whole_word_pattern
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reference import ReferenceGrader

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")
_UNDERSCORED = re.compile(r"\A(__?)([^_].*)\1\Z")
_MIN_SIMILARITY = 0.5
_SENTENCE_WORDS = 3


class _Cased(ReferenceGrader):
    case_sensitive: bool = False

    def holds_reference(self, problem: Problem, text: str) -> bool:
        return any(mentions(text, it, self.case_sensitive) for it in problem.answers)


class Exact(_Cased):
    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        fenced = FENCE.fullmatch(answer)
        bare = fenced[1] if fenced else _UNDERSCORED.sub(r"\2", unwrapped(answer))
        # The reference may itself hold what looks like a mark, or like emphasis: __init__.
        read = {normalised(it, self.case_sensitive) for it in (bare, answer, reply)}
        right = any(normalised(it, self.case_sensitive) in read for it in problem.answers)
        return make_grade(right, self.expected(problem), answer)


class Contains(_Cased):
    extract: Extract = "whole"

    def credits_a_guess(self, problem: Problem, answer: str) -> bool:
        text = "\n".join(stated(answer))
        is_stated = text == answer or self.compare(problem, text, answer).score
        return not is_stated or is_one_guess_of_several(problem, text)

    def expected(self, problem: Problem) -> str:
        return f"a reply that contains {any_of(problem.answers)}"

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        text = plain(answer) if self.case_sensitive else plain(answer).casefold()
        sought = filter(None, (normalised(it, self.case_sensitive) for it in problem.answers))
        right = any(re.search(whole_word_pattern(it), text) for it in sought)
        return make_grade(right, self.expected(problem), answer)


def _valid(pattern: str) -> str:
    compiled(pattern)
    return pattern


class Regex(ReferenceGrader):
    extract: Extract = "whole"
    pattern: Annotated[str, AfterValidator(_valid)] | None = None
    """Without it, each task's answer is its pattern."""

    needs_answer = False

    def is_in_doubt(self, problem: Problem, reply: str, answer: str | None, score: float) -> bool:
        """Never, since the form of the reply is the task."""
        return False

    def expected(self, problem: Problem) -> str:
        if not self.pattern:
            return f"a match of {any_of(problem.answers)}"
        found = f"a match of {quoted(self.pattern)}"
        return f"{any_of(problem.answers)} as {found}" if problem.answers else found

    def check(self, problem: Problem) -> None:
        if self.pattern:
            return
        if not problem.answers:
            raise InputError(
                f"The task {problem.id} has no pattern. Put one in its answer, or give one for "
                "all tasks with env.grading.pattern=PATTERN."
            )
        require_answer(problem)
        for pattern in problem.answers:
            try:
                compiled(pattern)
            except ValueError as error:
                raise InputError(
                    f"The answer {quoted(pattern)} of the task {problem.id} cannot be used: "
                    f"{error}. Mend it, or use env.grader=contains for plain text."
                ) from None

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        if not self.pattern:
            right = any(last_match(it, answer) is not None for it in problem.answers)
            return make_grade(right, self.expected(problem), answer)
        found = last_match(self.pattern, answer)
        if found is None:
            return make_grade(0, self.expected(problem), answer, "Nothing in it matches.")
        right = not problem.answers or normalised(found) in map(normalised, problem.answers)
        return make_grade(right, self.expected(problem), found)


class F1(ReferenceGrader):
    def holds_reference(self, problem: Problem, text: str) -> bool:
        return super().holds_reference(problem, text) or buries_a_part(problem, text)

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        answer = _without_emphasis(problem, answer, reply)
        best = max(problem.answers, key=lambda it: token_f1(it, answer))
        wanted, given = Counter(squad_tokens(best)), Counter(squad_tokens(answer))
        faults = (("Missing", wanted - given), ("Extra", given - wanted))
        remarks = [f"{kind} words: {quoted(' '.join(words))}." for kind, words in faults if words]
        return make_grade(token_f1(best, answer), quoted(best), answer, " ".join(remarks))


class Anls(ReferenceGrader):
    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        answer = _without_emphasis(problem, answer, reply)
        score = max(_similarity(it, answer) for it in problem.answers)
        return make_grade(score, self.expected(problem), answer)


def _without_emphasis(problem: Problem, answer: str, reply: str) -> str:
    """Drop the emphasis and full stop that belong to a sentence around the answer."""
    return answer if answer == reply or answer in problem.answers else unwrapped(answer)


def squad_tokens(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def token_f1(reference: str, answer: str) -> float:
    wanted, given = squad_tokens(reference), squad_tokens(answer)
    if not wanted:
        # A reference such as "A" has no tokens, and must not be met by every reply without any.
        return float(normalised(reference) == normalised(answer))
    return 2 * (Counter(wanted) & Counter(given)).total() / (len(wanted) + len(given))


def buries_a_part(problem: Problem, text: str) -> bool:
    """Whether a word of a reference is in a sentence, whose other words lower its F1."""
    given = squad_tokens(text)
    return any(
        sum(it not in wanted for it in given) >= max(len(wanted), _SENTENCE_WORDS)
        and any(len(it) > 3 for it in {*wanted} & {*given})
        for wanted in map(squad_tokens, problem.answers)
    )


def _similarity(reference: str, answer: str) -> float:
    """One less the normalised Levenshtein distance, or 0 where that is under a half."""
    first, second = (" ".join(it.lower().split()) for it in (reference, answer))
    shorter, longer = sorted((len(first), len(second)))
    if not shorter or shorter < _MIN_SIMILARITY * longer:
        return 0.0
    score = 1 - _edit_distance(first, second) / longer
    return score if score >= _MIN_SIMILARITY else 0.0


def _edit_distance(first: str, second: str) -> int:
    above = list(range(len(second) + 1))
    for number, letter in enumerate(first, 1):
        row = [number]
        for place, other in enumerate(second):
            row.append(min(above[place] + (letter != other), above[place + 1] + 1, row[-1] + 1))
        above = row
    return above[-1]
