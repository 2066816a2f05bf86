"""ExpeL's trajectories: tries, reflections and retries, and which of them await a critique."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from pydantic import BaseModel, Field

from skillrc.evolve._lab import Case, Lab, Rollout
from skillrc.store._evolution import Draft

_REFLECT = """
An agent failed a task, and will try it again from the start. It will remember nothing but your
note. Find the step at which the attempt went wrong, and why: a wrong belief, a missed requirement,
a loop, an answer in the wrong form. Then say concretely what to do instead. If there are earlier
notes, they did not suffice, so do not repeat them. Write a few sentences, addressed to the agent.
"""
_HINT = "## Notes from your failed attempts at this task"
_CHANCES = 2


class ExpelReflection(BaseModel):
    reflection: str = Field(min_length=1, max_length=4000)


@dataclass(frozen=True)
class Evidence:
    """For one critique: a failure and a success of one task, or a group of successes."""

    successes: tuple[Rollout, ...]
    failure: Rollout | None = None

    @property
    def subjects(self) -> list[tuple[str, str]]:
        return [_name(it) for it in ([self.failure] if self.failure else self.successes)]


class Experience:
    def __init__(self, lab: Lab, retries: int, pass_score: float) -> None:
        self.successes: dict[Case, Rollout] = {}
        """The first of each task."""
        self._lab, self._retries, self._pass_score = lab, retries, pass_score
        self._failures: dict[Case, dict[tuple[str, str], Rollout]] = {it: {} for it in lab.train}
        self._reflections: dict[tuple[object, ...], ExpelReflection | None] = {}
        self._chances_used: Counter[tuple[str, str]] = Counter()

    async def gather(self, skill: Draft) -> None:
        await asyncio.gather(*(self._attempt(skill, case) for case in self._lab.train))

    def unseen(self, group: int, random: Random) -> list[Evidence]:
        """The pairs, and then the successes in groups of even size."""
        solved = [self.successes[case] for case in self._lab.train if case in self.successes]
        pairs = [
            Evidence((success,), failure)
            for success in solved
            for failure in filter(self._is_unseen, self._failures[success.case].values())
        ]
        random.shuffle(fresh := [*filter(self._is_unseen, solved)])
        groups = -(-len(fresh) // group)
        return pairs + [Evidence(tuple(fresh[n::groups])) for n in range(groups)]

    def mark(self, critiqued: Iterable[Evidence], *, counted: bool) -> None:
        """What was critiqued in vain, with no reply or with its votes undone, gets one more try."""
        for evidence in critiqued:
            self._chances_used.update(dict.fromkeys(evidence.subjects, _CHANCES if counted else 1))

    def _is_unseen(self, rollout: Rollout) -> bool:
        return self._chances_used[_name(rollout)] < _CHANCES

    async def _attempt(self, skill: Draft, case: Case) -> None:
        notes: list[str] = []
        [rollout] = await self._lab.run(skill, [case])
        prepared = rollout.skill
        for attempt in range(1, self._retries + 1):
            # A retry is there to find a success to compare with, and one is enough.
            if rollout.score >= self._pass_score or case in self.successes:
                break
            self._keep(rollout)
            if note := await self._reflect(rollout, notes):
                notes.append(" ".join(note.reflection.split()))
            hint = "\n\n".join([_HINT, *notes]) if notes else ""
            base = self._leaving_room(skill, prepared, hint)
            [rollout] = await self._lab.run(base, [case], attempt=attempt, hint=hint)
        self._keep(rollout)

    def _leaving_room(self, skill: Draft, prepared: Draft, hint: str) -> Draft:
        """At the token limit the demonstrations give way to the notes, and then the rules."""
        rules = Draft(body=skill.body)
        for base, sent in ((skill, prepared), (rules, rules), (Draft(), Draft())):
            if not (hint and self._lab.fault(sent.with_body(f"{sent.body}\n\n{hint}"))):
                return base
        return skill

    def _keep(self, rollout: Rollout) -> None:
        if rollout.score >= self._pass_score:
            self.successes.setdefault(rollout.case, rollout)
            return
        failures = self._failures[rollout.case]
        failures[_name(rollout)] = rollout
        # A task that is solved late would otherwise bring the failures of all rounds with it.
        if len(failures) > self._retries + 1:
            del failures[next(iter(failures))]

    async def _reflect(self, failure: Rollout, notes: list[str]) -> ExpelReflection | None:
        if (key := (*_name(failure), *notes)) not in self._reflections:
            # Two tasks may read alike, and a resume must tell their replies apart.
            number = self._lab.train.index(failure.case) + 1
            material = {"task_number": number, "failed_attempt": failure, "earlier_note": notes}
            self._reflections[key] = await self._lab.ask(_REFLECT, ExpelReflection, material)
        return self._reflections[key]


def _name(rollout: Rollout) -> tuple[str, str]:
    """The same moves are the same trajectory, whichever skill led to them."""
    return rollout.case.id, f"{rollout.trace}\n{rollout.score}"
