import asyncio

from pydantic import BaseModel

from skillrc.graders._extract import Extract, extract, not_found
from skillrc.graders._judging import FENCES, ask_judge, fenced
from skillrc.graders._protocol import Attempt, Grade, Grader, Judge, Problem
from skillrc.graders._reference import any_of, require_answer, told

_SYSTEM = f"""You decide whether a reply to a task gives the same final answer as a reference.

Take the reference as true, and do not solve the task yourself. Where there are several \
references, matching one is enough. Wording, notation, language and harmless extra detail do not \
matter. The reply is not correct if it leaves out part of what the task asks for, contradicts the \
reference, offers several answers without settling on one, or gives none.

{FENCES}

Reply with one JSON object:
{{"answer": "the reply's final answer, in brief", "reason": "one sentence", \
"correct": true or false}}"""


class _Verdict(BaseModel):
    answer: object = None
    reason: str = ""
    correct: bool


class Judged(Grader):
    extract: Extract = "whole"

    @property
    def needs_judge(self) -> bool:
        return True

    def check(self, problem: Problem) -> None:
        require_answer(problem)

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        expected, reply = any_of(problem.answers), attempt.reply.strip()
        if reply in map(str.strip, problem.answers):
            return told(1, expected, reply)
        answer = await asyncio.to_thread(extract, self.extract, reply)
        if not answer:
            return told(0, expected, None, not_found(self.extract))
        message = fenced(task=problem.prompt, **references(problem), reply=answer)
        verdict = await ask_judge(judge, _SYSTEM, message, _Verdict)
        read = answer if verdict.answer is None else str(verdict.answer)
        return told(verdict.correct, expected, read, verdict.reason)


def references(problem: Problem) -> dict[str, str]:
    if len(problem.answers) == 1:
        return {"reference": problem.answers[0]}
    return {f"reference_{number}": it for number, it in enumerate(problem.answers, 1)}
