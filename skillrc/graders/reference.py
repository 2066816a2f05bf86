"""What the graders that compare a reply with a reference answer share."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import regex
from pydantic import AfterValidator

from skillrc.base.errors import InputError, suggest
from skillrc.base.text import printable
from skillrc.graders.lenient import after_reasoning, mentions
from skillrc.graders.marks import (
    FENCE,
    HoldsAnswer,
    Mark,
    after_correction,
    all_marks,
    boxes,
    final_mark,
    labels,
    tags,
)
from skillrc.graders.protocol import Attempt, Grade, Grader, GraderError, Judge, Problem

_PATTERN_SECONDS = 5

_MAX_QUOTED = 300
_MAX_LISTED = 5
# The stops of "St. Louis" and "John F. Kennedy" end no sentence, and "Or maybe" explains nothing.
_EXPLANATION = re.compile(
    r"(?:(?:(?<=[a-z]{4})|(?<=[\d*\"`)$])|(?<=\b[a-z]{3}))\. (?=[A-Z])"
    r"|\. (?=(?:It|This|That|They|These|I|We|Let)\b)"
    r"|,? (?=because |since (?!\d{4}\b))|, (?=as |which |since )| ?— ?| \(not )"
    r"(?!(?i:or|maybe|perhaps)\b)"
)
_NUMBERING = re.compile(r"^[ #*]*+\d++[.)](?= \S)|\bstep \d++", re.I | re.M)


# Extracting the answer


def compiled(pattern: str) -> Any:
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is not a regular expression ({error})") from None


def last_match(pattern: str, text: str) -> str | None:
    """The last match's first group, or all of it. A pattern that backtracks is timed out."""
    try:
        matches = list(compiled(pattern).finditer(text, concurrent=True, timeout=_PATTERN_SECONDS))
    except TimeoutError:
        raise GraderError(
            f"The pattern {pattern} took over {_PATTERN_SECONDS} s on a reply. Rewrite it "
            "without a repeat inside a repeat."
        ) from None
    if not matches:
        return None
    last = next((it for it in reversed(matches) if it[0]), matches[-1])
    return str(next((it for it in last.groups() if it is not None), last[0]))


def boxed(reply: str) -> str | None:
    return _text(boxes(reply))


def _text(marks: list[Mark]) -> str | None:
    mark = final_mark(marks)
    return mark.text if mark else None


def _last(found: list[str]) -> str | None:
    return found[-1] if found else None


_EXTRACTORS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "auto": (lambda reply: _text(all_marks(after_correction(reply))) or reply, "text"),
    "whole": (lambda reply: reply, "text"),
    "last_line": (lambda reply: _last(reply.strip().splitlines()), "text"),
    "boxed": (boxed, r"\boxed{...}"),
    "tag": (lambda reply: _text(tags(reply)), "<answer>...</answer>"),
    "label": (lambda reply: _text(labels(reply)), 'line "Answer: ..."'),
    "code": (lambda reply: _last(FENCE.findall(reply)) or reply, "code"),
}


def extract(mode: str, reply: str) -> str | None:
    """The answer in a reply, as `env.grading.extract` says, or None if its mark is missing."""
    return _EXTRACTORS[mode][0](reply) if mode in _EXTRACTORS else last_match(mode, reply)


def not_found(mode: str) -> str:
    mark = _EXTRACTORS[mode][1] if mode in _EXTRACTORS else f"match of the pattern {mode}"
    return f"The reply has no {mark} to read the answer from."


def stated(reply: str, kind: HoldsAnswer | None = None) -> list[str]:
    """The texts that may hold a reply's answer: its marks if they are firm, or else all of it."""
    reply = after_correction(reply, kind)
    marks = all_marks(reply)
    if (final := final_mark(marks, kind)) and final.is_firm(reply, kind):
        firm = (it for it in marks if it.is_firm(reply, kind))
        return [it.text if it.closed else _EXPLANATION.split(it.text, 1)[0] for it in firm]
    return [_NUMBERING.sub("", reply)]


async def grade_extracted(
    mode: str, problem: Problem, reply: str, grade: Callable[[str], Awaitable[Grade]]
) -> Grade:
    """Grade what `mode` extracts. It is in doubt if a lenient extraction would score more."""
    answer = await asyncio.to_thread(extract, mode, reply)
    if answer is None and reply.strip() in problem.answers:
        answer = reply
    first = Grade(0, not_found(mode)) if answer is None else await grade(answer)
    if first.score < 1 and not first.doubt and (answer is None or mode in ("code", "last_line")):
        # The longest block, since the last is often an example of its use.
        other = max(FENCE.findall(reply), key=len, default=None) or extract("auto", reply)
        with suppress(GraderError):
            if other and other != answer and (await grade(other)).score > first.score:
                return replace(first, doubt="reading")
    return first


def _valid_mode(mode: str) -> str:
    if mode not in _EXTRACTORS and not compiled(mode).groups:
        names = suggest(mode, _EXTRACTORS).removesuffix(".")
        raise ValueError(f"it is neither a name nor a pattern with a (group). {names}")
    return mode


Extract = Annotated[str, AfterValidator(_valid_mode)]


# Grading


def quoted(text: str) -> str:
    text = printable(" ".join(text[: 4 * _MAX_QUOTED].split()), "")
    return f'"{text}"' if len(text) <= _MAX_QUOTED else f'"{text[:_MAX_QUOTED]}..."'


def any_of(answers: Sequence[str]) -> str:
    return " or ".join(map(quoted, answers[:_MAX_LISTED]))


def make_grade(score: float, expected: str, read: str | None, remark: str = "") -> Grade:
    """A grade whose feedback says what was expected and what was read."""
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


class ReferenceGrader(Grader):
    """Base of the graders that compare the answer in a reply with a reference."""

    extract: Extract = "auto"

    @abstractmethod
    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        """Grade the `answer` that was pulled out of `reply`. It runs in a thread."""

    def expected(self, problem: Problem) -> str:
        return any_of(problem.answers)

    def kind(self, problem: Problem) -> HoldsAnswer | None:
        """A test of whether a text holds this kind of answer, or None if any text does."""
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
            return make_grade(1, self.expected(problem), reply)
        grade, answer = self._read(problem, reply)
        if grade.doubt or not self.is_in_doubt(problem, reply, answer, grade.score):
            return grade
        return replace(grade, doubt="reading")

    def is_in_doubt(self, problem: Problem, reply: str, answer: str | None, score: float) -> bool:
        """Whether another reading of the reply than `answer` may score differently."""
        if (rest := after_reasoning(reply)) != reply:
            other = self.grade_reply(problem, rest)
            return other.score != score or bool(other.doubt)
        if score >= 1:
            return self.credits_a_guess(problem, answer or reply)
        if answer is None or self.extract in ("auto", "label", "whole", "last_line", "code"):
            texts = stated(reply, self.kind(problem))
        else:
            texts = [answer]
        return any(self.holds_reference(problem, it) for it in dict.fromkeys(texts))

    def holds_reference(self, problem: Problem, text: str) -> bool:
        """Whether the reference is among the answers that can be read from this text."""
        return any(mentions(text, it) for it in problem.answers)

    def credits_a_guess(self, problem: Problem, answer: str) -> bool:
        """Whether an answer that scored 1 may owe it to being several answers."""
        return False

    def _read(self, problem: Problem, reply: str) -> tuple[Grade, str | None]:
        """The grade, and the answer that was extracted for it."""
        if self.extract in ("auto", "label"):
            reply = after_correction(reply, self.kind(problem))
            answer = self._marked(problem, reply)
        else:
            answer = extract(self.extract, reply)
        if answer is None:
            return make_grade(0, self.expected(problem), None, not_found(self.extract)), None
        return self.compare(problem, answer.strip(), reply), answer

    def _marked(self, problem: Problem, reply: str) -> str | None:
        kind, anywhere = self.kind(problem), self.extract == "auto"
        mark = final_mark(all_marks(reply) if anywhere else labels(reply), kind)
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
