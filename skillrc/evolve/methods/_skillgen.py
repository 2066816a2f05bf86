"""SkillGen: a skill from clusters of trajectories, deployed only once it beats having none."""

import asyncio
import math
from collections.abc import AsyncGenerator, Sequence

from pydantic import BaseModel, Field

from skillrc._base.settings import Count
from skillrc.evolve._forms import Material
from skillrc.evolve._lab import Lab, Rollout
from skillrc.evolve._method import Method
from skillrc.evolve.methods._skillgen_analysis import MOST_CLUSTERS, analyse
from skillrc.evolve.methods._skillgen_review import review
from skillrc.store._evolution import Draft

_PLAN = """
You plan a skill: instructions that an agent will read before each task of one kind. You are shown
an analysis of its attempts without one. Outline what the skill should say, the most valuable first.
Favour lessons that many attempts support, and that the agent does not follow by itself already.
Note where a lesson could spoil tasks that it now solves. Keep what is sound in any starting skill.
"""
_WRITE = """
You write a skill: instructions that an agent will read before each task of one kind. You are shown
an analysis of its attempts without one, and perhaps an outline to follow and a starting skill, of
which you keep what is sound.
"""
_REFINE = """
You revise a skill: instructions that an agent reads before each task of one kind. Its latest
version did not do enough better than no skill. You are shown it, the analysis that it was written
from, its result, and what reviews of its cases found. Keep what led to repairs, narrow or remove
what did harm, and add what is missing. Give the whole new skill, and not only the changes.
"""
_STYLE = """
The skill is used only if it repairs more tasks than it spoils, on tasks that the analysis did not
cover. So be brief and concrete, say when each instruction applies, and leave alone what works. Put
in no name, number or answer that belongs to one task. The agent sees nothing but the skill, so do
not refer to the analysis. Write each part in Markdown, without its heading.
"""


class SkillGenOutline(BaseModel):
    outline: list[str] = Field(min_length=1)


class SkillGenSkill(BaseModel):
    abstract: str = Field(min_length=1, description="What it is for, in a sentence or two.")
    context: str = Field(description="What these tasks are like, and what they ask for.")
    successes: str = Field(description="The procedures and checks that work.")
    failure_lessons: str = Field(description="Each mistake, its signs, and what to do instead.")

    def draft(self) -> Draft:
        parts = {
            "Context": self.context,
            "What works": self.successes,
            "Lessons from failures": self.failure_lessons,
        }
        sections = [f"## {name}\n\n{it.strip()}" for name, it in parts.items() if it.strip()]
        return Draft(body="\n\n".join([self.abstract.strip(), *sections]))


class SkillGen(Method):
    candidates: Count = 8
    sample: Count = 120
    min_gain: Count = 3
    min_gain_share: float = Field(0.05, ge=0, le=1)
    cluster_size: Count = 15
    contrasts: int = Field(20, strict=True, ge=0)
    pass_score: float = Field(1, gt=0, le=1)

    needs_embeddings = True

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        no_skill = Draft()
        played = await lab.run(no_skill, lab.train)
        if not (failures := [it for it in played if it.score < self.pass_score]):
            lab.reject("No training task fails without a skill, so there is nothing to learn.")
            yield no_skill
            return
        successes = [it for it in played if it.score >= self.pass_score]
        sample = lab.random("sample").sample(lab.validation, min(self.sample, len(lab.validation)))
        baseline, analysis = await asyncio.gather(
            lab.run(no_skill, sample),
            analyse(lab, failures, successes, self.cluster_size, self.contrasts),
        )
        needed = max(self.min_gain, math.ceil(round(self.min_gain_share * len(sample), 9)))
        room = round(math.fsum(1 - it.score for it in baseline), 9)
        latest, reviewed, feedback = no_skill, no_skill, dict[str, object]()
        for _ in range(self.candidates):
            # Reviewed only now, so that the last candidate's review is never bought in vain.
            if latest != reviewed:
                pairs = [*zip(baseline, await lab.run(latest, sample), strict=True)]
                found = await review(lab, latest, pairs, self.pass_score)
                reviewed, feedback = latest, {"result": _verdict(pairs, needed)[1], **found}
            if written := await _write(lab, analysis, latest, feedback):
                latest = written.draft()
                pairs = [*zip(baseline, await lab.run(latest, sample), strict=True)]
                passes, reason = _verdict(pairs, needed)
                if room < needed:
                    reason += f" No skill can pass, since only {room:g} is left to gain."
                if await lab.decide(no_skill, latest, passes, reason, sample):
                    yield latest
                    return
            else:
                lab.reject("The writer gave no usable reply.")
            yield no_skill
            if room < needed:
                return

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        sample = min(self.sample, validation)
        first = train + min(self.contrasts, train) + min(2 * MOST_CLUSTERS, train) + 3
        return sample, max(first, sample + 2)


async def _write(
    lab: Lab, analysis: Material, latest: Draft, feedback: Material
) -> SkillGenSkill | None:
    def check(written: SkillGenSkill) -> None:
        if not (draft := written.draft()):
            raise ValueError("The skill was empty.")
        if fault := lab.fault(draft):
            raise ValueError(fault)

    if latest:
        material = {**analysis, "latest_skill": latest, **feedback}
        return await lab.ask(_REFINE + _STYLE, SkillGenSkill, material, check)
    material = {**analysis, "starting_skill": lab.start or []}
    if plan := await lab.ask(_PLAN, SkillGenOutline, material):
        material["outline"] = "\n".join(f"- {point}" for point in plan.outline)
    return await lab.ask(_WRITE + _STYLE, SkillGenSkill, material, check)


def _verdict(pairs: Sequence[tuple[Rollout, Rollout]], needed: int) -> tuple[bool, str]:
    """With scores of 0 and 1, the net gain is repairs less regressions."""
    changes = [with_it.score - without.score for without, with_it in pairs]
    gain = round(math.fsum(changes), 9)
    repairs, regressions = sum(it > 0 for it in changes), sum(it < 0 for it in changes)
    return gain >= needed, (
        f"Against no skill, it repaired {repairs} and regressed {regressions} of {len(pairs)} "
        f"validation tasks: a net gain of {gain:g}, where {needed} is needed."
    )
