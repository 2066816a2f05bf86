"""EvoSkill: failures suggest a skill, a builder writes it, and the best few programs are kept."""

import json
import random
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, zip_longest
from math import ceil
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from skillrc.base.settings import Count
from skillrc.base.text import printable
from skillrc.evolve.lab import Case, Lab, Method, Rollout
from skillrc.evolve.methods.editing import SkillCheck, under_heading
from skillrc.store.evolution import Draft

_MOST_IN_A_NAME = 64
_MOST_IN_A_DESCRIPTION = 1024

_PASS_MARK = 0.8
_MOST_REMEMBERED = 20

_PROPOSE = """
An agent has a library of skills, each for one capability. You are shown its instructions and
skills, tasks that it failed, with feedback, and the history of earlier proposals. Find the missing
or faulty capability that explains the most failures, and propose one change: edit a skill if one
already covers that capability, and otherwise create one. Someone else will write the skill from
your proposal alone, without seeing the failures. So state when it applies, what it must make the
agent do, and every general fact from the feedback that it needs. Leave out names, values and
answers that belong to a single task. Do not repeat a discarded proposal: if yours resembles one,
cite its iteration and say what is different.
"""
_BUILD = """
You write one skill for an agent's library, from a proposal. The agent reads all of its skills
before each task. The description says in a sentence or two what the skill does and when to use it.
The text gives the steps, facts and checks, each with the condition under which it applies, so that
it does no harm on other tasks. If the skill exists, give its whole new text, and keep what the
proposal does not ask to change. Do not repeat or contradict the other skills, invent no facts or
tools, and refer to no other file. Be concrete and brief.
"""


class EvoSkillProposal(BaseModel):
    justification: str = Field("", description="The cause of the failures, and the evidence.")
    action: Literal["create", "edit"]
    skill: str = Field(description="Its name, in lowercase ASCII words joined by hyphens.")
    proposal: str = Field(min_length=1)
    related_iterations: list[int] = Field(default_factory=list)


class EvoSkillFolder(BaseModel):
    reasoning: str = ""
    description: str = Field(pattern=r"\w")
    text: str = Field(pattern=r"\w", description="In Markdown, with no front matter.")


class EvoSkill(Method):
    frontier: Count = 3
    parent: Literal["best", "random", "round_robin"] = "best"
    families: Count = 3
    per_family: Count = 2
    patience: Count | None = 5

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        search = _Search(self, lab, await lab.validate(lab.start))
        for number in count(1):
            for batch in self._batches(lab.train, lab.random("batches", number)):
                await search.iterate(batch)
                if search.misses_in_a_row == self.patience:
                    yield search.best
                    return
            yield search.best

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        iterations = ceil(train / (self.families * self.per_family))
        return train + (1 + iterations) * validation, 2 * iterations

    def _batches(self, train: Sequence[Case], order: random.Random) -> list[list[Case]]:
        """The batches of one pass. Families take turns, until each has run out of tasks."""
        families: dict[str, list[Case]] = {}
        for case in order.sample(train, len(train)):
            families.setdefault(case.family, []).append(case)
        size = self.per_family
        queues = [[it[n : n + size] for n in range(0, len(it), size)] for it in families.values()]
        turns = [turn for cycle in zip_longest(*queues) for turn in cycle if turn]
        return [
            [case for turn in turns[n : n + self.families] for case in turn]
            for n in range(0, len(turns), self.families)
        ]


@dataclass(frozen=True)
class _Folder:
    description: str
    text: str


@dataclass(frozen=True)
class Program:
    """What EvoSkill evolves: a system prompt and skill folders."""

    prompt: str
    skills: Mapping[str, _Folder] = field(default_factory=dict)

    def with_skill(self, name: str, description: str, text: str) -> "Program":
        line = printable(" ".join(description.split()), "?")[:_MOST_IN_A_DESCRIPTION]
        return Program(self.prompt, {**self.skills, name: _Folder(line, text)})

    @cached_property
    def draft(self) -> Draft:
        """The program as a skill, whose body links to each folder so that all are sent."""
        index, files = [], {}
        for name, skill in self.skills.items():
            path = f"skills/{name}/SKILL.md"
            # The extra gate keeps a line that has a link, so the description gets its own.
            index.append(f"- [{name}]({path})\n  {skill.description}")
            # A JSON string is YAML too. Unquoted, a name such as 12 or null would be no string.
            quoted = json.dumps(skill.description, ensure_ascii=False)
            front_matter = f'---\nname: "{name}"\ndescription: {quoted}\n---'
            files[path] = f"{front_matter}\n\n# {name}\n\n{skill.text}\n"
        listing = "\n".join(["## Skills\n", *index]) if index else ""
        return Draft(body=f"{self.prompt}\n\n{listing}", files=files)


class _Member(NamedTuple):
    program: Program
    score: float


class _Search:
    """The frontier of the best programs, and the history of proposals."""

    def __init__(self, settings: EvoSkill, lab: Lab, score: float) -> None:
        self.misses_in_a_row = 0
        self._settings, self._lab, self._iteration = settings, lab, 0
        self._frontier = [_Member(Program(lab.start.body), score)]
        """Sorted by score, and among equals by age."""
        self._history: list[str] = []

    @property
    def best(self) -> Draft:
        return self._frontier[0].program.draft

    async def iterate(self, batch: Sequence[Case]) -> None:
        self._iteration += 1
        parent = self._parent()
        rollouts = await self._lab.run(parent.program.draft, batch)
        if not (failures := [it for it in rollouts if it.score < _PASS_MARK]):
            return
        self.misses_in_a_row += 1
        if not (proposal := await self._propose(parent.program, failures)):
            self._lab.reject("The proposer gave no usable reply.")
            return
        title = f"{proposal.action.capitalize()} {folder_name(proposal.skill)}"
        child = await self._build(parent.program, proposal)
        outcome = await self._judge(parent, child, title) if child else "It could not be built."
        self._history.append(
            f"Iteration {self._iteration}. {title}: {proposal.proposal}\n"
            f"Why: {proposal.justification}\n{outcome}"
        )

    def _parent(self) -> _Member:
        if self._settings.parent == "random":
            return self._lab.random("parent", self._iteration).choice(self._frontier)
        turn = self._iteration if self._settings.parent == "round_robin" else 0
        return self._frontier[turn % len(self._frontier)]

    async def _propose(self, parent: Program, failures: list[Rollout]) -> EvoSkillProposal | None:
        def check(reply: EvoSkillProposal) -> None:
            if not (name := folder_name(reply.skill)):
                raise ValueError("The skill's name has no ASCII letter or digit.")
            if reply.action == "create" and name in parent.skills:
                raise ValueError(f"The skill {name} exists. Edit it, or choose another name.")
            if reply.action == "edit" and name not in parent.skills:
                raise ValueError(f"There is no skill {name}. Create it, or name one that exists.")

        async def ask(shown: list[Rollout], history: list[str]) -> EvoSkillProposal | None:
            material = {"library": parent.draft, "failure": shown, "history": history}
            return await self._lab.ask(_PROPOSE, EvoSkillProposal, material, check)

        proposal = await ask(failures, self._history[-_MOST_REMEMBERED:])
        if proposal or (len(failures) == 1 and len(self._history) <= 1):
            return proposal
        # The request may have been too long.
        return await ask([min(failures, key=lambda it: len(str(it)))], self._history[-1:])

    async def _build(self, parent: Program, proposal: EvoSkillProposal) -> Program | None:
        name = folder_name(proposal.skill)

        def child(folder: EvoSkillFolder) -> Program:
            return parent.with_skill(name, folder.description, under_heading(name, folder.text))

        material = {
            "library": parent.draft,
            "name": name,
            "text": parent.skills[name].text if name in parent.skills else "(a new skill)",
            "proposal": proposal.proposal,
            "justification": proposal.justification,
        }
        check = SkillCheck[EvoSkillFolder](self._lab, lambda it: child(it).draft)
        if folder := await self._lab.ask(_BUILD, EvoSkillFolder, material, check):
            return child(folder)
        self._lab.reject(check.failure("builder"))
        return None

    async def _judge(self, parent: _Member, child: Program, title: str) -> str:
        """Admits the child or discards it, and says which, for the history."""
        lab, frontier, size = self._lab, self._frontier, self._settings.frontier
        score, worst = await lab.validate(child.draft), frontier[-1].score
        if any(child.draft == it.program.draft for it in frontier):
            admitted, why = False, "The frontier holds this program already."
        elif len(frontier) < size:
            admitted, why = True, "The frontier has room."
        else:
            # Rounded, so that the last bit of a graded score cannot break a tie.
            admitted = round(score - worst, 9) > 0
            why = (
                f"It {'beats' if admitted else 'does not beat'} the frontier's worst, {worst:.3f}."
            )
        scores = f"{score:.3f} on validation, and its parent {parent.score:.3f}."
        reason = f"{title}: {scores} {why}"
        if not await lab.decide(
            parent.program.draft, child.draft, admitted, reason, lab.validation
        ):
            return f"Discarded. It scored {scores}"
        members = [*frontier[: size - 1], _Member(child, score)]
        self._frontier = sorted(members, key=lambda it: -round(it.score, 9))
        self.misses_in_a_row = 0
        return f"Kept. It scored {scores}"


def folder_name(written: str) -> str:
    """The text as a valid skill name, which cannot be a path. Empty if nothing is left."""
    return "-".join(re.findall(r"[a-z0-9]+", written.lower()))[:_MOST_IN_A_NAME].strip("-")
