"""ExpeL: critiques vote on a list of rules, and each task gets the solved tasks most like it."""

from collections.abc import AsyncGenerator, Sequence
from itertools import count

from pydantic import Field

from skillrc._base.settings import Count
from skillrc.evolve._lab import Desk, Lab
from skillrc.evolve._method import Method
from skillrc.evolve.methods._expel_demonstrations import files_of, with_demonstrations
from skillrc.evolve.methods._expel_experience import Evidence, Experience
from skillrc.evolve.methods._expel_rules import MOST_OPERATIONS, ExpelCritique, Rule, voted
from skillrc.store._evolution import Draft

_COMPARE = """
You keep the rules that an agent reads before each task of one kind. You are shown a failed and a
successful attempt at the same task. Find where they part, and what the success did or knew that
the failure did not. Then revise the rules, so that the agent avoids such failures on other tasks.
"""
_GENERALISE = """
You keep the rules that an agent reads before each task of one kind. You are shown successful
attempts at different tasks. Find the habits that recur in them and that explain their success.
Then revise the rules, so that the agent does the same on other tasks.
"""
_OPERATIONS = f"""
Give at most {MOST_OPERATIONS} operations, the most important first, and at most one for each rule:
- agree: these attempts bear a rule out.
- remove: they contradict a rule, or it repeats another.
- edit: a rule is too narrow, too broad or unclear. Give its whole new text.
- add: they teach something that no rule covers.
A rule that you leave alone stays. A good rule is a sentence or two that says when it applies and
what to do then. It will be read for tasks that you have not seen, so it holds no name, number or
answer that belongs to one task, and does not refer to these attempts. Any fixed text comes before
the rules: you cannot change it, and need not repeat it.
"""
_FULL = "The list is full. Remove and merge rules first, and add one only if it matters greatly."
_NO_RULES = "No rules have been learned yet."


class Expel(Method):
    retries: int = Field(3, strict=True, ge=0)
    success_group: Count = 8
    rules: Count = 20
    demonstrations: int = Field(2, strict=True, ge=0)
    pass_score: float = Field(1, gt=0, le=1)

    needs_embeddings = True

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        skill, experience = lab.start, Experience(lab, self.retries, self.pass_score)
        rules: list[Rule] = []
        # If the side file cannot hold all successes, it holds a fair sample.
        shuffled = lab.random("demonstrations").sample(lab.train, len(lab.train))
        for number in count(1):
            await experience.gather(skill)
            if not (unseen := experience.unseen(self.success_group, lab.random("groups", number))):
                # The skill stays, so every later round would bring these same trajectories.
                lab.reject("No solved task has a trajectory that is still to be critiqued.")
                return
            revised, critiqued = rules, []
            for evidence in unseen:
                if critique := await self._critique(lab, revised, evidence):
                    revised = voted(revised, critique.operations, self.rules)
                    critiqued.append(evidence)
                else:
                    experience.mark([evidence], counted=False)
            solved = (experience.successes[it] for it in shuffled if it in experience.successes)
            files = files_of(solved) if self.demonstrations else {}
            while revised and lab.fault(_draft(lab.start, revised, {})):
                revised = revised[:-1]
            draft = _draft(lab.start, revised, files)
            done = f"{len(critiqued)} of {len(unseen)} critiques were usable"
            if not critiqued or draft == skill:
                lab.reject(f"{done}, and the skill stays as it is.")
                holds = True
            elif holds := await lab.decide(skill, draft, True, f"{done}. It has no gate."):
                skill = draft
            rules = revised if holds else rules
            experience.mark(critiqued, counted=holds)
            yield skill

    async def prepare(self, skill: Draft, task: str, desk: Desk) -> Draft:
        return await with_demonstrations(skill, task, desk, self.demonstrations)

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        reflections, pairs = train * self.retries, train * max(self.retries, 1)
        return train * (1 + self.retries), reflections + pairs - (-train // self.success_group)

    async def _critique(
        self, lab: Lab, rules: Sequence[Rule], evidence: Evidence
    ) -> ExpelCritique | None:
        def check(critique: ExpelCritique) -> None:
            for text in filter(None, (it.text for it in critique.operations)):
                if fault := lab.fault(Draft(body=f"- {text}")):
                    raise ValueError(fault)

        full = _FULL if len(rules) >= self.rules else ""
        instruction = f"{_COMPARE if evidence.failure else _GENERALISE}{_OPERATIONS}{full}"
        material = {
            "fixed_text": lab.start or [],
            "failed_attempt": evidence.failure or [],
            "successful_attempt": evidence.successes,
            "rule": [rule.text for rule in rules],
        }
        return await lab.ask(instruction, ExpelCritique, material, check)


def _draft(start: Draft, rules: Sequence[Rule], files: dict[str, str]) -> Draft:
    # Bullets, since numbers would make a diff of every line below a rule that moves.
    listed = "\n".join(f"- {rule.text}" for rule in rules)
    body = f"{start.body}\n\n## Rules from experience\n\n{listed}" if rules else start.body
    return Draft(body=body or (_NO_RULES if files else ""), files=start.files | files)
