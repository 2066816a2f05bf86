"""The `Method` class, and the `Lab` that is all it can reach. Held-out tasks are no part of it."""

import asyncio
import random
from abc import abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from skillrc.base.hashing import digest
from skillrc.base.settings import Settings
from skillrc.evolve.drafts import diff
from skillrc.evolve.forms import Complete, Form, fill_in
from skillrc.store.evolution import Decision, Draft

Gate = Callable[["Lab", Draft, Draft], Awaitable[str | None]]
"""Returns the reason to reject an edit, or None to let it pass."""


@dataclass(frozen=True)
class Case:
    """A training or validation task."""

    id: str
    family: str
    text: str


@dataclass(frozen=True)
class Rollout:
    """An episode, as a method sees it."""

    case: Case
    score: float
    trace: str
    """What the executor did and was told. A long one lacks its middle."""
    feedback: str
    skill: Draft
    """The skill as it was prepared for this task."""
    doubt: str | None = None
    """What, other than the agent, may have set the score."""

    @property
    def won(self) -> bool:
        return self.score >= 1

    def __str__(self) -> str:
        return f"Task: {self.case.text}\n{self.trace}\nScore: {self.score:g}. {self.feedback}"


@dataclass
class Desk:
    """What a method has when it prepares a skill for one task."""

    _complete: Complete
    embed: Callable[[Sequence[str]], Awaitable[NDArray[np.float64]]]
    """Returns a unit vector for each text."""
    fault: Callable[[Draft], str | None]
    """Returns why a draft is invalid or too long, or None. Only then may it be run."""

    async def ask(
        self,
        instruction: str,
        form: type[Form],
        material: Mapping[str, object],
        check: Callable[[Form], object] | None = None,
    ) -> Form | None:
        """Has the refiner fill in a form. Returns None if it could not, even when asked again.

        The form is a pydantic model. Each value of `material` is shown under its key, and a list
        member by member. `check` may raise `ValueError` to say what is wrong with a reply that fits
        the form.
        """
        return await fill_in(self._complete, instruction, form, material, check)


class _Bench(Protocol):
    """Plays the training and validation tasks, and no others."""

    async def roll(self, skill: Draft, case: Case, attempt: int, hint: str) -> Rollout: ...

    async def try_out(self, case: Case, replies: Sequence[str]) -> Rollout | None: ...


@dataclass
class Lab(Desk):
    """What a method has while it learns. skillrc makes it, and stores all that it buys."""

    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    start: Draft
    """The skill to begin with. Empty unless the user gave one."""
    _bench: _Bench
    _seed: int
    _record: Callable[[Decision], None]
    _gate: Gate | None = None

    def random(self, *purpose: object) -> random.Random:
        """A generator seeded by its purpose, such as a name and a round."""
        return random.Random(digest(self._seed, *purpose))

    async def run(
        self, skill: Draft, cases: Sequence[Case], *, attempt: int = 0, hint: str = ""
    ) -> list[Rollout]:
        """Plays the cases with the skill. A stored episode is reused, unless `attempt` differs.

        `hint` follows the skill, and is no part of it.
        """
        if strangers := set(cases).difference(self.train, self.validation):
            raise ValueError(f"{strangers.pop().id} is no training or validation task.")
        return await asyncio.gather(*(self._bench.roll(skill, it, attempt, hint) for it in cases))

    async def validate(self, skill: Draft) -> float:
        """The mean score on the validation tasks."""
        return fmean(rollout.score for rollout in await self.run(skill, self.validation))

    async def try_out(self, case: Case, replies: Sequence[str]) -> Rollout | None:
        """Plays a training task with these in place of the executor's replies, one a turn.

        None where that cannot be done, as with an agent program.
        """
        if case not in self.train:
            raise ValueError(f"{case.id} is no training task.")
        return await self._bench.try_out(case, replies)

    async def decide(
        self, before: Draft, after: Draft, accepted: bool, reason: str, on: Sequence[Case] = ()
    ) -> bool:
        """Records the method's verdict on an edit, and returns whether the edit is accepted.

        The extra gate may turn an acceptance down. `on` are the tasks that both were run on.
        """
        stop = None
        if (fault := self.fault(after)) or after == before:
            accepted, reason, on = False, fault or "The proposal changes nothing.", ()
        elif accepted and self._gate:
            stop = await self._gate(self, before, after)
        pairs = list(zip(await self.run(before, on), await self.run(after, on), strict=True))
        self._record(
            Decision(
                accepted=accepted and not stop,
                reason=f"{reason} {stop}" if stop else reason,
                diff=diff(before, after),
                compared=len(pairs),
                repairs=sum(new.score > old.score for old, new in pairs),
                regressions=sum(new.score < old.score for old, new in pairs),
                gate=("stopped" if stop else "passed") if accepted and self._gate else None,
            )
        )
        return accepted and not stop

    def reject(self, reason: str) -> None:
        """Records that a step came to no proposal."""
        self._record(Decision(accepted=False, reason=reason))


class Method(Settings):
    """A way to evolve a skill. A subclass's fields are the keys of its YAML file.

    A resume runs `evolve` again from its start, and answers it from the store. So all that it does
    must follow from what the lab gives it: no clock, no randomness but the lab's, and nothing that
    depends on which of several calls ends first.
    """

    version: ClassVar[int] = 1
    """Raise this when a prompt or a rule changes."""
    needs_embeddings: ClassVar[bool] = False

    @abstractmethod
    def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        """Yields a checkpoint after each pass over the training tasks. To return is to stop."""

    async def prepare(self, skill: Draft, task: str, desk: Desk) -> Draft:
        """Returns the skill for one task. The task may be held out, so keep nothing of it."""
        return skill

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        """About the most rollouts and refiner calls that a round takes, for a dry run."""
        return train + validation, train
