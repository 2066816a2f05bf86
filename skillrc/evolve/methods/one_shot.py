"""The plain baseline: one call writes a skill from a look at the training tasks."""

from collections.abc import AsyncGenerator

from pydantic import BaseModel, Field

from skillrc.base.settings import Count
from skillrc.evolve.lab import Lab, Method
from skillrc.store.evolution import Draft

_WRITE = """
You write a skill: instructions that an agent will read before each task of one kind. You are shown
some of its attempts, with their feedback. Write what would help it on new tasks of this kind.
"""


class OneShotSkill(BaseModel):
    skill: str = Field(min_length=1, description="The whole skill, in Markdown.")


class OneShot(Method):
    examples: Count = 16

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        shown = lab.random("examples").sample(lab.train, min(self.examples, len(lab.train)))
        material = {"current_skill": lab.start, "attempt": await lab.run(lab.start, shown)}
        skill = lab.start
        if not (written := await lab.ask(_WRITE, OneShotSkill, material)):
            lab.reject("The writer gave no usable reply.")
        elif await lab.decide(skill, draft := Draft(body=written.skill), True, "It has no gate."):
            skill = draft
        yield skill

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        return 0, 1
