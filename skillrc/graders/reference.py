"""What the graders that compare a reply with a reference answer share."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import regex
from pydantic import AfterValidator

from skillrc.base.errors import InputError, suggest
from skillrc.base.text import printable
from skillrc.graders.marks import (
    FENCE,
    Kind,
    Mark,
    all_marks,
    boxes,
    corrected,
    deciding,
    labels,
    tags,
)
from skillrc.graders.protocol import Attempt, Grade, Grader, GraderError, Judge, Problem

# A user's regular expressions, which must not hang on a reply that makes them backtrack.

_SECONDS = 5


def compiled(pattern: str) -> Any:
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is not a regular expression ({error})") from None


def last_match(pattern: str, text: str) -> str | None:
    """Its first group that took part, or all of it."""
    try:
        matches = list(compiled(pattern).finditer(text, concurrent=True, timeout=_SECONDS))
    except TimeoutError:
        raise GraderError(
            f"The pattern {pattern} took over {_SECONDS} s on a reply. Rewrite it without a "
            "repeat inside a repeat."
        ) from None
    if not matches:
        return None
    last = next((it for it in reversed(matches) if it[0]), matches[-1])
    return str(next((it for it in last.groups() if it is not None), last[0]))


# Pulls the answer out of a reply, as `env.grading.extract` says.


def boxed(reply: str) -> str | None:
    return _text(boxes(reply))


def _text(marks: list[Mark]) -> str | None:
    mark = deciding(marks)
    return mark.text if mark else None


def _last(found: list[str]) -> str | None:
    return found[-1] if found else None


_WAYS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "auto": (lambda reply: _text(all_marks(corrected(reply))) or reply, "text"),
    "whole": (lambda reply: reply, "text"),
    "last_line": (lambda reply: _last(reply.strip().splitlines()), "text"),
    "boxed": (boxed, r"\boxed{...}"),
    "tag": (lambda reply: _text(tags(reply)), "<answer>...</answer>"),
    "label": (lambda reply: _text(labels(reply)), 'line "Answer: ..."'),
    "code": (lambda reply: _last(FENCE.findall(reply)) or reply, "code"),
}


def extract(way: str, reply: str) -> str | None:
    """None if the reply lacks the mark that `way` asks for."""
    return _WAYS[way][0](reply) if way in _WAYS else last_match(way, reply)


def not_found(way: str) -> str:
    mark = _WAYS[way][1] if way in _WAYS else f"match of the pattern {way}"
    return f"The reply has no {mark} to read the answer from."


def _valid(way: str) -> str:
    if way not in _WAYS and not compiled(way).groups:
        names = suggest(way, _WAYS).removesuffix(".")
        raise ValueError(f"it is neither a name nor a pattern with a (group). {names}")
    return way


Extract = Annotated[str, AfterValidator(_valid)]


_MOST_QUOTED = 300
_MOST_LISTED = 5
# The stops of "St. Louis" and "John F. Kennedy" end no sentence, and "Or maybe" explains nothing.
_EXPLANATION = re.compile(
    r"(?:(?:(?<=[a-z]{4})|(?<=[\d*\"`)$])|(?<=\b[a-z]{3}))\. (?=[A-Z])"
    r"|\. (?=(?:It|This|That|They|These|I|We|Let)\b)"
    r"|,? (?=because |since (?!\d{4}\b))|, (?=as |which |since )| ?— ?| \(not )"
    r"(?!(?i:or|maybe|perhaps)\b)"
)


def quoted(text: str) -> str:
    text = printable(" ".join(text[: 4 * _MOST_QUOTED].split()), "")
    return f'"{text}"' if len(text) <= _MOST_QUOTED else f'"{text[:_MOST_QUOTED]}..."'


def any_of(answers: Sequence[str]) -> str:
    return " or ".join(map(quoted, answers[:_MOST_LISTED]))


def told(score: float, expected: str, read: str | None, remark: str = "") -> Grade:
    verdict = "Right." if score >= 1 else f"Partly right ({score:.2f})." if score else "Wrong."
    reading = "" if read is None else f"Read {quoted(read)} from the reply."
    parts = (verdict, f"Expected {expected}.", reading, remark)
    return Grade(float(score), " ".join(filter(None, parts)))


def require_answer(problem: Problem) -> None:
    if not problem.answers or not all(map(str.strip, problem.answers)):
        raise InputError(
            f"The task {problem.id} has an empty reference answer. Give it one, or use a grader "
            "that needs none, such as env.grader=rubric."
        )


class Comparing(Grader):
    extract: Extract = "auto"

    @abstractmethod
    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        """Grade the `answer` that was pulled out of `reply`. It runs in a thread."""

    def expected(self, problem: Problem) -> str:
        return any_of(problem.answers)

    def kind(self, problem: Problem) -> Kind | None:
        """None if any text could be an answer."""
        return None

    def bare_answers(self, problem: Problem) -> Sequence[str]:
        """Replies that are right as they stand, whatever mark `extract` asks for."""
        return [it.strip() for it in problem.answers]

    def check(self, problem: Problem) -> None:
        require_answer(problem)

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        return await asyncio.to_thread(self.grade_reply, problem, attempt.reply.strip())

    def grade_reply(self, problem: Problem, reply: str) -> Grade:
        if reply in self.bare_answers(problem):
            return told(1, self.expected(problem), reply)
        if self.extract in ("auto", "label"):
            reply = corrected(reply, self.kind(problem))
            answer = self._marked(problem, reply)
        else:
            answer = extract(self.extract, reply)
        if answer is None:
            return told(0, self.expected(problem), None, not_found(self.extract))
        return self.compare(problem, answer.strip(), reply)

    def _marked(self, problem: Problem, reply: str) -> str | None:
        kind, anywhere = self.kind(problem), self.extract == "auto"
        mark = deciding(all_marks(reply) if anywhere else labels(reply), kind)
        if mark is None:
            return reply if anywhere else None
        if mark.closed:
            return mark.text
        if kind:
            # An "Answer:" that opens the working marks nothing.
            rest = reply[mark.start :]
            is_heading = anywhere and re.match(r"[*_ \r]*\n", rest)
            return reply if is_heading and not kind(mark.text) and kind(rest) else mark.text
        if any(map(_EXPLANATION.search, problem.answers)):
            return mark.text
        return _EXPLANATION.split(mark.text, 1)[0]
