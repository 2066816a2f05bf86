"""What the graders that compare a reply with a reference answer share."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from skillrc.graders.extraction import Extract, extract, not_found
from skillrc.graders.feedback import any_of, make_grade, require_answer
from skillrc.graders.forms import mentions, words
from skillrc.graders.judge import final_answer
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem
from skillrc.graders.reading import EXPLANATION, Found, Reader, Reading, is_a_statement

_LONGEST_REPLY = 1_000_000
_MOST_READINGS, _ASKED = 12, 2000
_SHORT_ANSWER, LONG_ANSWER = 6, 9
"""In words. A reply is searched for a short answer, and compared whole with a long one."""
_NO_ANSWER = re.compile(
    r"(?i)^\W*(?:I|let|hope|sure|ok|okay|here|hmm|not|consistent|correct"
    r"|(?:[a-z]+ed|found|given) (?:by|on|in|from))\b|[:?]\W*$"
)
ALIKE = {"yes": "true", "true": "yes", "no": "false", "false": "no"}
_FILLERS = {"it", "s", "that", "this", "they", "i", "think", "answer", "of"}
IS = r"\b(?:is|was|are|were|be|ist|est|es|é|è)\b|(?<=\bit)'s|是|(?<=[a-z]): "


class ReferenceGrader(Grader):
    """Base of the graders that compare the answer in a reply with a reference."""

    extract: Extract = "auto"

    can_settle = True

    @abstractmethod
    def compare(self, problem: Problem, answer: str) -> Grade:
        """Grades an answer that was read from a reply. It runs in a thread."""

    def expected(self, problem: Problem) -> str:
        return any_of(problem.answers)

    def bare_answers(self, problem: Problem) -> Sequence[str]:
        """Replies that are right as they stand, whatever mark `extract` asks for."""
        return [it.strip() for it in problem.answers]

    def reader(self, problem: Problem) -> Reader:
        return Reader(problem.prompt, partial(_phrase, problem), finds_all=False)

    def could_be_right(self, problem: Problem, text: str) -> bool:
        """Whether a lenient reading of the text finds the reference."""
        if (wanted := words(problem.answers[0]) if problem.answers else "") in ALIKE:
            said = words(text[:20]).partition(" ")[0]
            if said == ALIKE[wanted] or (said not in ALIKE and is_a_statement(text)):
                return True
        return any(mentions(text, it) for it in problem.answers)

    def check(self, problem: Problem) -> None:
        require_answer(problem)

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        return await asyncio.to_thread(self.grade_reply, problem, attempt.reply.strip())

    async def settle(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade | None:
        answer = await final_answer(judge, problem.prompt, attempt.reply)
        as_read = replace(problem, answers=(answer or "",))
        # The judge may have given up, or answered the question itself.
        if not answer or not (
            mentions(attempt.reply, answer)
            or await asyncio.to_thread(self.could_be_right, as_read, attempt.reply)
        ):
            return None
        reading = self.model_copy(update={"extract": "auto"})
        grade = await reading.grade(problem, Attempt(answer), judge)
        return None if grade.doubt else grade

    def grade_reply(self, problem: Problem, reply: str) -> Grade:
        """The grade of the likeliest reading, in doubt if another could score differently."""
        if reply in self.bare_answers(problem):
            return make_grade(1, self.expected(problem), reply)
        if len(reply) > _LONGEST_REPLY:
            return Grade(0, f"It has over {_LONGEST_REPLY:,} characters.", "unsure_grader")
        reader = self.reader(problem)
        if self.extract == "auto":
            grade = self._graded(problem, reader.read(reply))
            # The reference may itself hold what looks like a mark.
            is_all = words(reply) in map(words, problem.answers) and not reader.finds_all
            whole = [self._graded(problem, Reading([reply], reply))] if is_all else []
            return max([*whole, grade], key=attrgetter("score"))
        part = extract(self.extract, reply)
        if part is None:
            grade = make_grade(0, self.expected(problem), None, not_found(self.extract))
        elif reader.finds_all or self.extract == "label":
            grade = self._graded(problem, reader.read(f"Answer: {part}"))
        else:
            grade = self._graded(problem, Reading([part], part))
        if grade.score < 1 and (part is None or self.extract in ("last_line", "code")):
            other = self._graded(problem, reader.read(reply))
            return replace(grade, doubt="reading") if other.score or other.doubt else grade
        return grade

    def _graded(self, problem: Problem, reading: Reading) -> Grade:
        answers = list(dict.fromkeys(reading.answers))[:_MOST_READINGS]
        first, *others = (self.compare(problem, it.strip()) for it in answers)
        is_unsure = any(it.score != first.score for it in others) or (
            first.score < 1 and not first.doubt and self.could_be_right(problem, reading.context)
        )
        return replace(first, doubt="reading") if is_unsure else first


def _phrase(problem: Problem, line: str) -> Iterable[Found]:
    """A short answer in free text, without its reasons and the words that repeat the question."""
    has_reasons = any(map(EXPLANATION.search, problem.answers))
    head = line if has_reasons else EXPLANATION.split(line, 1)[0]
    asked = {*words(problem.prompt[-_ASKED:]).split(), *_FILLERS}
    sides = re.split(IS, head, maxsplit=1, flags=re.I)
    answer = head
    if sides[1:] and not any(re.search(IS, it, re.I) for it in problem.answers):
        new = [it for it in sides if {*words(it).split()} - asked]
        is_named = re.fullmatch(r"(?i)the(?: \w+){1,3} |\w+(?: \w+)?(?<! )", sides[0])
        answer = new[0] if len(new) == 1 else sides[1] * bool(is_named)
    size = max(len(it.split()) for it in problem.answers)
    is_sentence = answer == head and head.endswith(".") and len(head.split()) > max(3, size)
    is_short = 0 < len(answer.split()) <= max(_SHORT_ANSWER, 2 * size) and size < LONG_ANSWER
    if is_short and not is_sentence and not _NO_ANSWER.search(answer):
        yield Found(answer.strip(), after="." + line[len(head) :])
