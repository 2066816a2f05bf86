"""For tasks with no reference: a judge says which of two arms' work is the better."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pydantic import BaseModel, field_validator

from skillrc.base.hashing import digest
from skillrc.graders.judge import FENCE_INSTRUCTION, ask_about_cuts, fenced
from skillrc.graders.protocol import Attempt, Grade, Grader, Judge, Problem

Entry = Mapping[str, str]
"""An episode as its judge will see it: the task, its inputs, and then the parts of the work."""
_OF_THE_TASK = ("task", "inputs")
_SCORES = {"A": 1.0, "B": 0.0, "tie": 0.5}

_SYSTEM = f"""Two assistants, A and B, were given the same task. You decide whose work the person \
who set it would rather have.

What counts most is that the work is correct and does all that was asked. Then, that it is clear \
and ready to use. The order of the two is arbitrary. Length is no merit: words that add nothing \
make a work no better. Give no credit or blame for mentioning a skill, a guide or instructions. If \
neither is better in a way that this person would care about, it is a tie.

Besides each REPLY there may be INPUTS, the files that the task came with; ACTIONS, what an \
assistant ran, with the results; and FILES, those that it made or changed. Where a reply claims \
what its actions and files do not bear out, go by them.

{FENCE_INSTRUCTION}

Reply with one JSON object:
{{"reason": "one or two sentences", "better": "A" or "B" or "tie"}}"""


class _Choice(BaseModel):
    reason: str = ""
    better: Literal["A", "B", "tie"]

    @field_validator("better", mode="before")
    @classmethod
    def _in_any_case(cls, said: object) -> object:
        return next((it for it in _SCORES if it.lower() == str(said).strip().lower()), said)


@dataclass(frozen=True)
class Entered(Grade):
    """In place of a grade: the work, which is scored only against another arm's."""

    entry: Entry = field(default_factory=dict)


class Preference(Grader):
    version: ClassVar[int] = 1
    needs_answer: ClassVar[bool] = False

    @property
    def needs_judge(self) -> bool:
        return True

    def solution(self, problem: Problem) -> None:
        """No reply is known to win."""

    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        entry = {"task": problem.prompt, **attempt.work.shown, "reply": attempt.reply}
        cleaned = {name: it.encode(errors="replace").decode().strip() for name, it in entry.items()}
        return Entered(0, "", entry=cleaned)


def entry_hash(entry: Entry) -> str:
    return digest(Preference.version, entry)


def length_of(entry: Entry) -> int:
    """The characters of the work."""
    return sum(len(text) for name, text in entry.items() if name not in _OF_THE_TASK)


async def compare(judge: Judge, first: Entry, second: Entry) -> Grade:
    """The score of `first` when it is shown first: 1 if it is preferred, and 0.5 for a tie."""
    parts = {name: first.get(name, "") for name in _OF_THE_TASK}
    for letter, entry in (("a", first), ("b", second)):
        work = {**entry, "reply": entry["reply"] or "(empty)"}
        parts |= {f"{name}_{letter}": it for name, it in work.items() if name not in _OF_THE_TASK}
    shown = [it for name, it in parts.items() if not name.startswith(("task", "reply"))]
    found, doubt = await ask_about_cuts(judge, _SYSTEM, fenced(**parts), shown, _Choice)
    return Grade(_SCORES[found.better], found.reason, doubt)
