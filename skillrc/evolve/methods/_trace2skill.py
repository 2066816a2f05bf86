"""Trace2Skill: a patch from each trajectory, all against one frozen skill, merged into one."""

import asyncio
import math
from collections.abc import AsyncGenerator, Sequence
from functools import partial

from pydantic import Field

from skillrc._base.settings import Count
from skillrc.evolve._drafts import MAIN
from skillrc.evolve._lab import Lab, Rollout
from skillrc.evolve._method import Method
from skillrc.evolve.methods import _trace2skill_calls as calls
from skillrc.evolve.methods._patching import FanIn, groups_of, merge_in_a_tree, merges_of
from skillrc.evolve.methods._trace2skill_edits import (
    FileEdit,
    Files,
    Outcome,
    apply,
    changed,
    misplaced,
)
from skillrc.store._evolution import Draft

Report = calls.TraceSuccess | calls.TraceDiagnosis

_REPAIRS_SHOWN = 4


class Trace2Skill(Method):
    analyst_turns: int = Field(20, strict=True, ge=0)
    reports_per_patch: Count = 1
    patches_per_merge: FanIn = 5
    max_lines: Count = 500
    format_fixes: int = Field(3, strict=True, ge=0)

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        skill = lab.start
        # Tried once and up front, so that no analyst writes replies that cannot be played.
        proves = self.analyst_turns > 0 and await lab.try_out(lab.train[0], ()) is not None
        while True:
            skill = await self._round(lab, skill, proves)
            yield skill

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        patches = math.ceil(train / self.reports_per_patch)
        editing = patches + merges_of(patches, self.patches_per_merge) + self.format_fixes
        return train, train * max(1, self.analyst_turns) + editing

    async def _round(self, lab: Lab, skill: Draft, proves: bool) -> Draft:
        rollouts = await lab.run(skill, lab.train)
        analyses = await asyncio.gather(*(self._analyse(lab, skill, it, proves) for it in rollouts))
        reports = [it for it in analyses if it and it.lessons]
        written = await asyncio.gather(
            *(
                lab.ask(calls.PATCH, calls.TracePatch, {"skill": skill, "report": group})
                for group in groups_of(self.reports_per_patch, reports)
            )
        )
        patches = [it for it in written if it and it.edits]
        tally = f"Tasks: {len(rollouts)}; reports: {len(reports)}; patches: {len(patches)}"
        merged = await merge_in_a_tree(patches, self.patches_per_merge, partial(_merge, lab, skill))
        if not (merged and merged.edits):
            lab.reject(f"No usable edit came of the round. {tally}.")
            return skill
        outcome = await _place_and_apply(lab, skill, merged.edits)
        draft = await self._fix_format(lab, outcome.skill)
        fault = self._fault(lab, draft)
        tally += f"; edits applied: {outcome.applied} of {len(merged.edits)}"
        reason = fault or f"The format is valid, and nothing else is asked. {tally}."
        return draft if await lab.decide(skill, draft, not fault, reason) else skill

    async def _analyse(
        self, lab: Lab, skill: Draft, rollout: Rollout, proves: bool
    ) -> Report | None:
        material: dict[str, object] = {"skill": skill, "attempt": rollout}
        if rollout.won:
            return await lab.ask(calls.ANALYSE_SUCCESS, calls.TraceSuccess, material)
        if not proves:
            return await lab.ask(calls.DIAGNOSE, calls.TraceDiagnosis, material)
        tried: dict[tuple[str, ...], str] = {}
        for _ in range(self.analyst_turns):
            material["repair"] = [*tried.values()][-_REPAIRS_SHOWN:]
            report = await lab.ask(calls.DIAGNOSE_AND_REPAIR, calls.TraceRepair, material)
            if not report or not report.replies or tuple(report.replies) in tried:
                return None
            diagnosis = calls.TraceDiagnosis(causes=report.causes, lessons=report.lessons)
            repair = await lab.try_out(rollout.case, report.replies)
            # Where scores are 0 or 1, this is to pass the grader. A rubric may never give a 1.
            if repair is None or repair.score > rollout.score:
                return diagnosis
            tried[tuple(report.replies)] = (
                f"Your diagnosis: {' '.join(report.causes)}\n{repair.trace}\n"
                f"Score: {repair.score:g}. {repair.feedback}"
            )
        return None

    async def _fix_format(self, lab: Lab, draft: Draft) -> Draft:
        for _ in range(self.format_fixes):
            if not (fault := self._fault(lab, draft)):
                break
            material = {"skill": draft, "problem": fault}
            if not (fix := await lab.ask(calls.FIX_FORMAT, calls.TraceFormatFix, material)):
                break
            draft = (await _place_and_apply(lab, draft, fix.edits)).skill
        return draft

    def _fault(self, lab: Lab, draft: Draft) -> str | None:
        if fault := lab.fault(draft):
            return fault
        if (lines := draft.body.count("\n") + 1) > self.max_lines:
            return f"{MAIN} has {lines} lines, over the limit of {self.max_lines}."
        others = (name for name in draft.files if not name.endswith(".md"))
        return next((f"The side file {name} does not end in .md." for name in others), None)


async def _merge(lab: Lab, skill: Draft, patches: Sequence[calls.TracePatch]) -> calls.TracePatch:
    if merged := await lab.ask(calls.MERGE, calls.TraceMerge, {"skill": skill, "patch": patches}):
        return merged
    return calls.TracePatch(edits=[*dict.fromkeys(edit for it in patches for edit in it.edits)])


async def _place_and_apply(lab: Lab, skill: Draft, edits: Sequence[FileEdit]) -> Outcome:
    lost = misplaced(skill, edits)
    placed = await asyncio.gather(*(_place(lab, edits[n], files) for n, files in lost.items()))
    corrected = dict(zip(lost, placed, strict=True))
    return apply(skill, [corrected.get(number, edit) for number, edit in enumerate(edits)])


async def _place(lab: Lab, edit: FileEdit, files: Files) -> FileEdit:
    """The corrector can move an edit, but cannot change what it says."""

    def moved(reply: calls.TraceAnchor) -> FileEdit:
        return edit.model_copy(update={"section": reply.section, "anchor": reply.anchor})

    def is_exact(reply: calls.TraceAnchor) -> None:
        if reply.found and changed(files, moved(reply)) is None:
            raise ValueError("The file has no such section, or the section no such anchor.")

    material = {"file": files[edit.path], "edit": edit}
    reply = await lab.ask(calls.CORRECT_ANCHOR, calls.TraceAnchor, material, is_exact)
    return moved(reply) if reply and reply.found else edit
