"""Why a SkillGen candidate did not pass, case by case, and what its next version should change."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from skillrc.evolve._forms import Material
from skillrc.evolve._lab import Lab, Rollout
from skillrc.store._evolution import Draft

_REVIEW = """
An agent tried one task twice: without a skill, and with it. The skill is a set of instructions for
all tasks of this kind. Compare the two attempts, and judge from what the agent did whether the
skill helped, hurt or made no difference; if chance explains the scores as well, it is unclear. Name
the passage that mattered, or the one that is missing. Make one suggestion that would serve other
tasks too, and that holds no name, number or answer of this one.
"""
_ADVISE = """
A skill, which is a set of instructions for an agent, did not do enough better than no skill. You
are shown it, and reviews of the cases that it repaired, made worse, or left failing. Advise its
writer. Keep: passages that led to repairs. Soften: passages that did harm, with the condition that
they need, or that they should go. Add: what the failing cases lack. Cite the reviews' numbers, give
most weight to what several of them show, and do not propose a patch for a single task.
"""


class SkillGenReview(BaseModel):
    reason: str
    effect: Literal["helped", "hurt", "neutral", "unclear"]
    suggestion: str


class Point(BaseModel):
    advice: str = Field(min_length=1)
    cases: list[int] = Field([], description="The numbers of the reviews that show it.")


class SkillGenAdvice(BaseModel):
    keep: list[Point] = []
    soften: list[Point] = []
    add: list[Point] = []


async def review(
    lab: Lab, candidate: Draft, pairs: Sequence[tuple[Rollout, Rollout]], pass_score: float
) -> Material:
    """`pairs` are of one task, without the candidate and with it."""

    async def of(without: Rollout, with_it: Rollout) -> str | None:
        if with_it.score != without.score:
            outcome = "repaired" if with_it.score > without.score else "regressed"
        elif with_it.score < pass_score:
            outcome = "still failing"
        else:
            return None
        material = {
            "skill": candidate,
            "outcome": outcome,
            "attempt_without_skill": without,
            "attempt_with_skill": with_it,
        }
        found = await lab.ask(_REVIEW, SkillGenReview, material)
        return f"Outcome: {outcome}. {found.model_dump_json()}" if found else None

    if not (reviews := [*filter(None, await asyncio.gather(*(of(*it) for it in pairs)))]):
        return {}
    advice = await lab.ask(_ADVISE, SkillGenAdvice, {"skill": candidate, "review": reviews})
    return {"advice": advice} if advice else {"review": reviews}
