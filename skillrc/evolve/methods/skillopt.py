"""SkillOpt: a few edits a step, kept only if validation improves, and a slow update an epoch."""

import asyncio
import math
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from skillrc.base.settings import Count
from skillrc.evolve.lab import Case, Lab, Method, Rollout
from skillrc.evolve.methods.editing import (
    GOOD_ADVICE,
    FanIn,
    Text,
    groups_of,
    merge_in_a_tree,
    merges_of,
)
from skillrc.store.evolution import Draft

_GUIDANCE_HEADING = "## Standing guidance"

_EDITING = f"""{GOOD_ADVICE}
An edit appends to the skill, inserts after the line that holds its target, replaces its target, or
deletes it. Only the section "skill" can be edited, and it may be empty so far. The agent also reads
"protected_guidance", which no edit can touch. "optimizer_memory" holds notes on which edits have
worked in this run; the agent never sees it.
"""
_ANALYSIS = """
Propose no more edits than "edit_budget", and none if the skill needs none. Mend or delete advice
that misled the agent before you add to it. "earlier_step" tells what was seen and tried in this
epoch: put failures that keep coming back first, and do not propose a rejected edit again. If there
is a "format_warning", a recent proposal was refused for that reason, so avoid it; if the skill was
too long, make room.
"""
_ANALYSE = {
    "failure": f"""
You improve a skill from attempts that fell short. Read all of them, and find the causes that
several share: missing knowledge, a wrong or skipped step, a misread task, a badly formed answer.
Sum up each pattern in a sentence, and propose edits that would remove the commonest causes.
{_EDITING}{_ANALYSIS}""",
    "success": f"""
You improve a skill from attempts that succeeded. Read all of them, and find the habits that several
share, that made them succeed, and that the skill does not teach yet. Sum up each in a sentence, and
propose edits that would make the agent keep to them.
{_EDITING}{_ANALYSIS}""",
}
_MERGING = """
Join edits that make the same point into one, in the best wording, and add up their support. Keep a
point that only one patch makes, if it is general. No two edits may touch the same text. Keep each
edit's origin, copy targets exactly, and put the most valuable edits first.
"""
_MERGE = f"""
Analysts proposed patches to one skill, each from other attempts. Merge them into one patch. Where
edits conflict, keep the one with more support.
{_MERGING}{_EDITING}"""
_MERGE_KINDS = f"""
Merge two patches to one skill. The first comes from failures and has priority: keep an edit of the
second, which comes from successes, only if it neither repeats nor contradicts the first.
{_MERGING}{_EDITING}"""
_RANK = f"""
More edits to a skill were proposed than "edit_budget" allows. Give the numbers of those to keep,
best first. Prefer edits that remove a frequent cause of failure, have much support, fill a real gap
in the skill, and will carry over to new tasks.
{_EDITING}"""
_EPOCH = """
An epoch of small edits turned "previous_skill" into "skill". Each "comparison" is one training task
under both.
"""
_GUIDE = f"""
You write the standing guidance at the end of a skill, which small edits cannot change.
{_EPOCH}
Look for what single edits miss: what the epoch broke, what still fails, and what it gained that
must not be lost, in this order. Your text replaces "protected_guidance", so carry over what of that
helped and drop the rest. Address the agent directly, in a few points that add to the skill.
{GOOD_ADVICE}"""
_REMEMBER = f"""
You keep notes for the analysts who will edit a skill in the next epoch. The agent never sees them.
{_EPOCH}
Say which kinds of edit helped, which were vague, too narrow or harmful, and what to try next. Write
about editing, and not about solving tasks. Your text replaces "optimizer_memory", so carry over
what the evidence still supports. Be brief.
{GOOD_ADVICE}"""

# Equal means of graded scores may differ in their last bits.
_TIE = 1e-9
_NO_CHANGE = "They changed nothing: a target must be editable text, copied exactly."


class StepEdit(BaseModel):
    model_config = ConfigDict(frozen=True)

    op: Literal["append", "insert_after", "replace", "delete"]
    target: Text = Field("", description="Copied exactly from the skill. Empty for append.")
    content: Text = Field("", description="The new Markdown. Empty for delete.")


class MergedEdit(StepEdit):
    support: int = Field(1, description="How many of the analysts proposed it, in any wording.")
    origin: Literal["failure", "success"] = "failure"


_Edits = Sequence[MergedEdit]


class SkillOptAnalysis(BaseModel):
    patterns: list[str] = Field(default_factory=list)
    edits: list[StepEdit]


class SkillOptPatch(BaseModel):
    edits: list[MergedEdit]


class SkillOptRanking(BaseModel):
    numbers: list[int] = Field(min_length=1, description="The edits' numbers, which start at 1.")


class SkillOptGuidance(BaseModel):
    guidance: str = Field(min_length=1, description="Markdown, without a heading.")


class SkillOptMemory(BaseModel):
    memory: str = Field(min_length=1)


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
        """The most edits in a step, on a cosine decay. Steps count from 1, over all epochs."""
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


@dataclass(frozen=True)
class Document:
    """A skill as editable text, and standing guidance that no step's edit can reach."""

    text: str
    guidance: str = ""

    @classmethod
    def of(cls, skill: Draft) -> "Document":
        """Splits a skill, so that a run which starts from a checkpoint takes over its guidance."""
        text, _, guidance = f"\n{skill.body}".partition(f"\n{_GUIDANCE_HEADING}\n")
        return cls(text.strip(), guidance.strip())

    @property
    def draft(self) -> Draft:
        block = f"{_GUIDANCE_HEADING}\n\n{self.guidance}" if self.guidance else ""
        return Draft(body=f"{self.text}\n\n{block}")

    def guided(self, guidance: str) -> "Document":
        return replace(self, guidance=_without_heading(guidance))

    def edited(self, edits: Iterable[StepEdit]) -> "Document":
        text = self.text
        for edit in edits:
            target = edit.target.strip()
            if not target or target in text or target not in self.guidance:
                text = _apply(text, edit.op, target, _without_heading(edit.content))
        return replace(self, text=Draft(body=text).body)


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
            edits = await self._merge(_MERGE_KINDS, [fixes, habits])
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
        """The slow update: compares two epochs, and rewrites the guidance and the memory."""
        lab, current = self._lab, self.current
        old, new = await asyncio.gather(*(lab.run(it.draft, cases) for it in (previous, current)))
        material = {
            "previous_skill": previous.text,
            "skill": current.text,
            "protected_guidance": current.guidance,
            "comparison": list(map(_comparison, old, new)),
        }

        def fits(reply: SkillOptGuidance) -> None:
            if fault := lab.fault(current.guided(reply.guidance).draft):
                raise ValueError(fault)

        noted = material | {"optimizer_memory": self._memory}
        guide, notes = await asyncio.gather(
            lab.ask(_GUIDE, SkillOptGuidance, material, fits),
            lab.ask(_REMEMBER, SkillOptMemory, noted),
        )
        self._memory = notes.memory if notes else self._memory
        if guide:
            await self._propose(current.guided(guide.guidance), gated=False)
        else:
            lab.reject("The slow update gave no usable guidance.")

    async def _propose(self, candidate: Document, *, gated: bool) -> tuple[bool, str]:
        """Returns whether the candidate was accepted, and what the next analysts are told."""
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
    ) -> tuple[list[str], _Edits]:
        """The patterns in these rollouts, and one patch for them all."""
        material = self._context() | {"edit_budget": budget, "earlier_step": self.buffer}
        if self._fault:
            material["format_warning"] = self._fault
        ask = partial(self._lab.ask, _ANALYSE[origin], SkillOptAnalysis)
        groups = groups_of(self._settings.tasks_per_analyst, rollouts)
        replies = await asyncio.gather(*(ask(material | {"attempt": it}) for it in groups))
        analyses = [it for it in replies if it]
        patches: list[_Edits] = [
            [MergedEdit(**edit.model_dump(), origin=origin) for edit in it.edits]
            for it in analyses
            if it.edits
        ]
        merge = partial(self._merge, _MERGE)
        merged = await merge_in_a_tree(patches, self._settings.patches_per_merge, merge)
        return [pattern for it in analyses for pattern in it.patterns], merged or []

    async def _merge(self, instruction: str, patches: Sequence[_Edits]) -> _Edits:
        material = self._context() | {"patch": [SkillOptPatch(edits=it) for it in patches]}
        if merged := await self._lab.ask(instruction, SkillOptPatch, material):
            return merged.edits
        return list(dict.fromkeys(edit for patch in patches for edit in patch))

    async def _cut(self, edits: _Edits, budget: int) -> _Edits:
        if len(edits) <= budget:
            return edits

        def names_edits(reply: SkillOptRanking) -> None:
            if not all(1 <= number <= len(edits) for number in reply.numbers):
                raise ValueError(f"The edits are numbered from 1 to {len(edits)}.")

        material = self._context() | {"edit_budget": budget, "edit": edits}
        if ranking := await self._lab.ask(_RANK, SkillOptRanking, material, names_edits):
            edits = [edits[number - 1] for number in dict.fromkeys(ranking.numbers)]
        return edits[:budget]

    def _context(self) -> dict[str, object]:
        return {
            "skill": self.current.text,
            "protected_guidance": self.current.guidance,
            "optimizer_memory": self._memory,
        }


def _without_heading(content: str) -> str:
    return content.replace(_GUIDANCE_HEADING, "").strip()


def _apply(text: str, op: str, target: str, content: str) -> str:
    before, found, after = text.partition(target) if target else (text, "", "")
    if op in ("replace", "delete"):
        if not found:
            return text
        if op == "replace" and content:
            return before + content + after
        took_whole_lines = before[-1:] in ("", "\n")
        return before + (after.removeprefix("\n") if took_whole_lines else after)
    if not content:
        return text
    if op == "insert_after" and found:
        rest_of_line, newline, below = after.partition("\n")
        return f"{before}{found}{rest_of_line}\n{content}{newline}{below}"
    return f"{text.rstrip()}\n\n{content}"


def _comparison(old: Rollout, new: Rollout) -> str:
    """Describes a task under both skills. Both attempts are shown only if the score moved."""
    if new.score != old.score:
        change = "Improved" if new.score > old.score else "Regressed"
        return f"{change}.\nWith the previous skill:\n{old}\nWith the current skill:\n{new}"
    if new.won:
        return f"Solved with both.\n{new.case.text}"
    return f"Short of success with both. With the current skill:\n{new}"
