"""SkillOpt: a few edits a step, kept only if validation improves, and a slow update an epoch."""

import asyncio
import math
from collections.abc import AsyncGenerator, Sequence
from functools import partial
from itertools import count
from typing import Self

from pydantic import model_validator

from skillrc._base.settings import Count
from skillrc.evolve._lab import Case, Lab, Rollout
from skillrc.evolve._method import Method
from skillrc.evolve.methods import _skillopt_calls as calls
from skillrc.evolve.methods._patching import FanIn, groups_of, merge_in_a_tree, merges_of
from skillrc.evolve.methods._skillopt_edits import Document, MergedEdit
from skillrc.store._evolution import Draft

Edits = Sequence[MergedEdit]

# Equal means of graded scores may differ in their last bits.
_TIE = 1e-9
_NO_CHANGE = "They changed nothing: a target must be editable text, copied exactly."


class SkillOpt(Method):
    tasks_per_step: Count = 40
    tasks_per_analyst: Count = 8
    patches_per_merge: FanIn = 8
    first_edits: Count = 4
    last_edits: Count = 2
    decay_epochs: Count = 4
    slow_update_tasks: Count = 20

    @model_validator(mode="after")
    def _decays(self) -> Self:
        if self.last_edits > self.first_edits:
            raise ValueError("method.last_edits is above method.first_edits. Lower it.")
        return self

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        optimizer, steps = _Optimizer(self, lab), count(1)
        for epoch in count(1):
            previous = optimizer.current
            optimizer.buffer.clear()
            order = lab.random("epoch", epoch).sample(lab.train, len(lab.train))
            batches = groups_of(self.tasks_per_step, order)
            for batch in batches:
                await optimizer.step(batch, self.edit_budget(next(steps), len(batches)))
            if epoch > 1:
                size = min(self.slow_update_tasks, len(lab.train))
                await optimizer.look_back(previous, lab.random("slow", epoch).sample(order, size))
            yield optimizer.best.draft

    def edit_budget(self, step: int, steps_per_epoch: int) -> int:
        """Steps count from 1, over all epochs."""
        progress = min(1, step / (self.decay_epochs * steps_per_epoch))
        share = (1 + math.cos(math.pi * progress)) / 2
        return round(self.last_edits + (self.first_edits - self.last_edits) * share)

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        batches = groups_of(self.tasks_per_step, range(train))
        analysts = [math.ceil(len(it) / self.tasks_per_analyst) + 1 for it in batches]
        # Besides its analysts and their tree, a step merges the two kinds and ranks.
        asked = sum(it + merges_of(it, self.patches_per_merge) + 2 for it in analysts) + 2
        compared = 2 * min(self.slow_update_tasks, train)
        return train + compared + (len(batches) + 1) * validation, asked


class _Optimizer:
    def __init__(self, settings: SkillOpt, lab: Lab) -> None:
        self._settings, self._lab = settings, lab
        self.current = self.best = Document.of(lab.start)
        self.buffer: list[str] = []
        self._memory = ""
        self._fault: str | None = None

    async def step(self, batch: Sequence[Case], budget: int) -> None:
        rollouts = await self._lab.run(self.current.draft, batch)
        lost = [it for it in rollouts if not it.won]
        (patterns, fixes), (_, habits) = await asyncio.gather(
            self._analyse("failure", lost, budget),
            self._analyse("success", [it for it in rollouts if it.won], budget),
        )
        edits = fixes or habits
        if fixes and habits:
            edits = await self._merge(calls.MERGE_KINDS, [fixes, habits])
        edits = await self._cut(edits, budget)
        notes = [f"{len(lost)} of {len(batch)} tasks fell short.", *patterns]
        if edits:
            accepted, reason = await self._propose(self.current.edited(edits), gated=True)
            notes.append(f"The edits were {'accepted' if accepted else 'rejected'}. {reason}")
            notes += [] if accepted else [edit.model_dump_json() for edit in edits]
        else:
            self._lab.reject("The analysts gave no usable edit.")
        self.buffer.append("\n".join(notes))

    async def look_back(self, previous: Document, cases: Sequence[Case]) -> None:
        lab, current = self._lab, self.current
        old, new = await asyncio.gather(*(lab.run(it.draft, cases) for it in (previous, current)))
        material = {
            "previous_skill": previous.text,
            "skill": current.text,
            "protected_guidance": current.guidance,
            "comparison": list(map(calls.comparison, old, new)),
        }

        def fits(reply: calls.SkillOptGuidance) -> None:
            if fault := lab.fault(current.guided(reply.guidance).draft):
                raise ValueError(fault)

        noted = material | {"optimizer_memory": self._memory}
        guide, notes = await asyncio.gather(
            lab.ask(calls.GUIDE, calls.SkillOptGuidance, material, fits),
            lab.ask(calls.REMEMBER, calls.SkillOptMemory, noted),
        )
        self._memory = notes.memory if notes else self._memory
        if guide:
            await self._propose(current.guided(guide.guidance), gated=False)
        else:
            lab.reject("The slow update gave no usable guidance.")

    async def _propose(self, candidate: Document, *, gated: bool) -> tuple[bool, str]:
        """Whether it was accepted, and what the next analysts are told."""
        lab, before, after = self._lab, self.current.draft, candidate.draft
        if after == before:
            return await lab.decide(before, after, False, _NO_CHANGE), _NO_CHANGE
        if fault := lab.fault(after):
            self._fault = fault
            return await lab.decide(before, after, False, fault), fault
        old, new = await asyncio.gather(lab.validate(before), lab.validate(after))
        best = await lab.validate(self.best.draft)
        passes = not gated or new > old + _TIE
        reason = f"Validation went from {old:.3f} to {new:.3f}, and the best so far is {best:.3f}."
        if not gated:
            reason = f"The slow update need not improve validation. {reason}"
        if accepted := await lab.decide(before, after, passes, reason, lab.validation):
            self.current, self._fault = candidate, None
            self.best = candidate if new > best + _TIE else self.best
        elif passes:
            reason += " That gain may be noise."
        return accepted, reason

    async def _analyse(
        self, origin: str, rollouts: Sequence[Rollout], budget: int
    ) -> tuple[list[str], Edits]:
        """The patterns in these rollouts, and one patch for them all."""
        material = self._context() | {"edit_budget": budget, "earlier_step": self.buffer}
        if self._fault:
            material["format_warning"] = self._fault
        ask = partial(self._lab.ask, calls.ANALYSE[origin], calls.SkillOptAnalysis)
        groups = groups_of(self._settings.tasks_per_analyst, rollouts)
        replies = await asyncio.gather(*(ask(material | {"attempt": it}) for it in groups))
        analyses = [it for it in replies if it]
        patches: list[Edits] = [
            [MergedEdit(**edit.model_dump(), origin=origin) for edit in it.edits]
            for it in analyses
            if it.edits
        ]
        merge = partial(self._merge, calls.MERGE)
        merged = await merge_in_a_tree(patches, self._settings.patches_per_merge, merge)
        return [pattern for it in analyses for pattern in it.patterns], merged or []

    async def _merge(self, instruction: str, patches: Sequence[Edits]) -> Edits:
        material = self._context() | {"patch": [calls.SkillOptPatch(edits=it) for it in patches]}
        if merged := await self._lab.ask(instruction, calls.SkillOptPatch, material):
            return merged.edits
        return list(dict.fromkeys(edit for patch in patches for edit in patch))

    async def _cut(self, edits: Edits, budget: int) -> Edits:
        if len(edits) <= budget:
            return edits

        def names_edits(reply: calls.SkillOptRanking) -> None:
            if not all(1 <= number <= len(edits) for number in reply.numbers):
                raise ValueError(f"The edits are numbered from 1 to {len(edits)}.")

        material = self._context() | {"edit_budget": budget, "edit": edits}
        if ranking := await self._lab.ask(calls.RANK, calls.SkillOptRanking, material, names_edits):
            edits = [edits[number - 1] for number in dict.fromkeys(ranking.numbers)]
        return edits[:budget]

    def _context(self) -> dict[str, object]:
        return {
            "skill": self.current.text,
            "protected_guidance": self.current.guidance,
            "optimizer_memory": self._memory,
        }
