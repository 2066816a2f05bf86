"""What the graders that compare a reply with a reference answer share."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from skillrc.graders.extraction import _EXPLANATION, Extract, extract, not_found, stated
from skillrc.graders.feedback import any_of, make_grade, require_answer
from skillrc.graders.judge import final_answer
from skillrc.graders.lenient import after_reasoning, mentions
from skillrc.graders.marks import (
    HoldsAnswer,
    after_correction,
    all_marks,
    final_mark,
    labels,
)
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem


class ReferenceGrader(Grader):
    """Base of the graders that compare the answer in a reply with a reference."""

    extract: Extract = "auto"

    can_settle = True

    async def settle(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade | None:
        answer = await final_answer(judge, problem.prompt, attempt.reply)
        return await self.grade(problem, Attempt(answer or ""), judge)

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
