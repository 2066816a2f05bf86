"""GSO: what evolves is a guide to writing skills, from which each task gets a skill of its own."""

from collections.abc import AsyncGenerator, Sequence
from itertools import count
from math import fsum
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from skillrc.base.settings import Count
from skillrc.evolve.lab import Desk, Lab, Method, Rollout
from skillrc.evolve.methods.editing import SkillCheck, assembled, under_heading
from skillrc.store.evolution import Draft

_Component = Literal[
    "Task interpretation",
    "Tool and source choice",
    "Procedure writing",
    "Result checking",
    "Failure diagnosis",
    "Bounded repair",
]
NEUTRAL: dict[str, str] = {
    "Task interpretation": "State the task's goal, its constraints and the form of its result.",
    "Tool and source choice": "Name the actions, tools and sources of facts that the task needs.",
    "Procedure writing": "Give a few steps in order, and say when each optional one applies.",
    "Result checking": "Say how to check the result against the task before finishing.",
    "Failure diagnosis": "Name the signs that a step went wrong, and their likely causes.",
    "Bounded repair": "Allow one repair of a step that failed, and say when to stop.",
}
_MOST_REMEMBERED = 10

_WRITE = """
You write a skill: short instructions that an agent will read just before it does one task. Write it
in the way that the meta-skill describes. The agent will not see the meta-skill, so carry over
whatever in it bears on this task, and leave out the rest. Be specific to the task, but do not do
it, and do not invent facts, commands or tools that neither the task nor the meta-skill gives. The
agent's own instructions set the format of its replies: do not change that. Stay under 300 words
unless the task needs more. The caution below applies to the task, and not to the meta-skill.
"""
_DIAGNOSE = """
A writer follows a meta-skill to write a fresh skill for each task, seeing only that task. An agent
then does the task with that skill. You are shown attempts that fell short of the full score of 1,
each after the skill that was written for it. Trace each back: what did the agent do wrong, what in
its skill allowed that, and what in the meta-skill led the writer to it? Then name the one component
of the meta-skill whose revision would prevent the most such failures on new tasks. Give the
evidence: the shared cause, and where it shows. Earlier revisions are listed with their outcomes; do
not lead back to one that was rejected.
"""
_REVISE = """
A writer follows a meta-skill to write a fresh skill for each task, seeing only that task. Rewrite
the one named component of the meta-skill so that the diagnosed failures do not recur. Address the
writer: say what to look for in a task, and what the skill should then tell the agent. Include what
the feedback shows to hold across tasks, since the writer has no other way to know it. Give each
rule its condition, and leave out names, values and answers that belong to a single task. Keep what
already works, and do not repeat the other components: on other tasks, your text must repair far
more than it breaks.
"""


class GsoTaskSkill(BaseModel):
    skill: str = Field(min_length=1, description="The skill for this task, in Markdown.")


class GsoDiagnosis(BaseModel):
    evidence: str = Field(min_length=1)
    component: _Component

    @field_validator("component", mode="before")
    @classmethod
    def _in_any_case(cls, name: object) -> object:
        return name.replace("_", " ").strip("# ").capitalize() if isinstance(name, str) else name


class GsoRevision(BaseModel):
    text: str = Field(min_length=1, description="The component's whole new text, with no heading.")


class Gso(Method):
    failures: Count = 8
    regression_weight: float = Field(2, ge=0)

    async def prepare(self, skill: Draft, task: str, desk: Desk) -> Draft:
        check = SkillCheck[GsoTaskSkill](desk, lambda it: Draft(body=it.skill))
        written = await desk.ask(_WRITE, GsoTaskSkill, {"meta_skill": skill, "task": task}, check)
        return check.skill_of(written) if written else Draft()

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        components = dict(NEUTRAL)
        if lab.fault(assembled(components, lab.start.body)):
            # The token limit leaves no room for it beside the user's skill.
            components = dict.fromkeys(NEUTRAL, "")
        history: list[str] = []
        for number in count(1):
            meta_skill = assembled(components, lab.start.body)
            failed = [it for it in await lab.run(meta_skill, lab.train) if not it.won]
            if not failed:
                lab.reject("No training task failed, so there is nothing to diagnose.")
                yield meta_skill
                return
            shown = lab.random("failures", number).sample(failed, min(self.failures, len(failed)))
            components = await self._revised(lab, components, shown, history)
            yield assembled(components, lab.start.body)

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        rollouts = train + 2 * validation
        return rollouts, rollouts + 2

    async def _revised(
        self, lab: Lab, components: dict[str, str], failed: Sequence[Rollout], history: list[str]
    ) -> dict[str, str]:
        """Proposes one revision, adds it to the history, and returns the components that hold."""
        before = assembled(components, lab.start.body)
        material = {
            "meta_skill": before,
            "failure": [f"Skill written for it:\n{it.skill or '(none)'}\n\n{it}" for it in failed],
            "earlier_revision": history[-_MOST_REMEMBERED:],
        }
        if not (diagnosis := await lab.ask(_DIAGNOSE, GsoDiagnosis, material)):
            lab.reject("The diagnoser gave no usable reply.")
            return components
        name: str = diagnosis.component

        def changed(revision: GsoRevision) -> dict[str, str]:
            return components | {name: under_heading(name, revision.text)}

        check = SkillCheck[GsoRevision](lab, lambda it: assembled(changed(it), lab.start.body))
        target = {"component": name, "text": components[name], "diagnosis": diagnosis.evidence}
        if not (revision := await lab.ask(_REVISE, GsoRevision, material | target, check)):
            lab.reject(check.failure("reviser"))
            return components
        accepted, reason = await self._compare(lab, before, check.skill_of(revision), name)
        history.append(f"{'Accepted' if accepted else 'Rejected'}. {reason}\n{revision.text}")
        return changed(revision) if accepted else components

    async def _compare(self, lab: Lab, before: Draft, after: Draft, name: str) -> tuple[bool, str]:
        old, new = await lab.run(before, lab.validation), await lab.run(after, lab.validation)
        changes = [b.score - a.score for a, b in zip(old, new, strict=True)]
        gains, losses = fsum(max(0, it) for it in changes), fsum(max(0, -it) for it in changes)
        # Rounded, so that the last bit of a graded score cannot break a tie.
        passes = round(gains - self.regression_weight * losses, 9) > 0
        reason = (
            f"{name}: on validation, gains of {gains:.4g} {'exceed' if passes else 'do not exceed'}"
            f" {self.regression_weight:g} times the losses of {losses:.4g}."
        )
        return await lab.decide(before, after, passes, reason, lab.validation), reason
