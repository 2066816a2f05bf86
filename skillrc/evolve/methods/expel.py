"""ExpeL: critiques vote on a list of rules, and each task gets the solved tasks most like it."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from random import Random
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from skillrc.base.errors import InputError
from skillrc.base.settings import Count
from skillrc.evolve.lab import Case, Desk, Lab, Method, Rollout
from skillrc.evolve.purchases import clipped
from skillrc.store.evolution import Draft
from skillrc.store.records import Frozen

_MOST_OPERATIONS = 4
_FIRST_VOTES = 2
_OVERFLOW = 5
"""So many rules past the wanted number, a removal takes three votes."""
_ORDER = ("remove", "agree", "edit", "add")

_REFLECT = """
An agent failed a task, and will try it again from the start. It will remember nothing but your
note. Find the step at which the attempt went wrong, and why: a wrong belief, a missed requirement,
a loop, an answer in the wrong form. Then say concretely what to do instead. If there are earlier
notes, they did not suffice, so do not repeat them. Write a few sentences, addressed to the agent.
"""
_HINT = "## Notes from your failed attempts at this task"
_CHANCES = 2

FILE = "assets/demonstrations.json"
MOST_CHARACTERS = 500_000
_QUERY_CHARACTERS = 8000
_TRIED_FOR_EACH = 4
_HEADING = "## Similar tasks that were solved"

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
Give at most {_MOST_OPERATIONS} operations, the most important first, and at most one for each rule:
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


class Operation(BaseModel):
    op: Literal["add", "agree", "edit", "remove"]
    rule: int | None = Field(None, description="The rule's number. Not for add.")
    text: str | None = Field(None, max_length=1000, description="The whole rule, for add and edit.")

    @field_validator("op", mode="before")
    @classmethod
    def _in_lower_case(cls, op: object) -> object:
        return op.lower() if isinstance(op, str) else op

    @model_validator(mode="after")
    def _has_its_parts(self) -> Self:
        self.text = " ".join((self.text or "").split()) if self.op in ("add", "edit") else None
        if self.text == "":
            raise ValueError(f"{self.op} needs a text")
        if self.op != "add" and self.rule is None:
            raise ValueError(f"{self.op} needs a rule's number")
        return self


class ExpelCritique(BaseModel):
    operations: list[Operation] = Field(description=f"At most {_MOST_OPERATIONS}. May be empty.")


class ExpelReflection(BaseModel):
    reflection: str = Field(min_length=1, max_length=4000)


class Rule(NamedTuple):
    text: str
    votes: int


@dataclass(frozen=True)
class _Evidence:
    """What one critique sees: a failure and a success of one task, or a group of successes."""

    successes: tuple[Rollout, ...]
    failure: Rollout | None = None

    @property
    def subjects(self) -> list[tuple[str, str]]:
        return [_trajectory_key(it) for it in ([self.failure] if self.failure else self.successes)]


class Expel(Method):
    retries: int = Field(3, strict=True, ge=0)
    success_group: Count = 8
    rules: Count = 20
    demonstrations: int = Field(2, strict=True, ge=0)
    pass_score: float = Field(1, gt=0, le=1)

    needs_embeddings = True

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        skill, experience = lab.start, _Experience(lab, self.retries, self.pass_score)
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
        return await _with_demonstrations(skill, task, desk, self.demonstrations)

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        reflections, pairs = train * self.retries, train * max(self.retries, 1)
        return train * (1 + self.retries), reflections + pairs - (-train // self.success_group)

    async def _critique(
        self, lab: Lab, rules: Sequence[Rule], evidence: _Evidence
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


def voted(rules: Sequence[Rule], operations: Sequence[Operation], wanted: int) -> list[Rule]:
    """The rules after one critique, sorted by votes. Operations number `rules` from 1."""
    texts, votes = [it.text for it in rules], [it.votes for it in rules]
    removal = 3 if len(rules) >= wanted + _OVERFLOW else 1
    for it in sorted(operations[:_MOST_OPERATIONS], key=lambda it: _ORDER.index(it.op)):
        at, text = (it.rule or 0) - 1, it.text or ""
        twin = next((n for n, old in enumerate(texts) if _gist(old) == _gist(text)), None)
        if it.op == "add":
            if twin is None:
                texts.append(text)
                votes.append(_FIRST_VOTES)
        elif it.op == "edit" and twin is not None:
            votes[twin] += 1
        elif 0 <= at < len(rules):
            votes[at] += -removal if it.op == "remove" else 1
            texts[at] = text or texts[at]
    kept = [Rule(*it) for it in zip(texts, votes, strict=True) if it[1] > 0]
    return sorted(kept, key=lambda rule: -rule.votes)


def _gist(text: str) -> str:
    return text.casefold().removesuffix(".") or text


# Trajectories


class _Experience:
    """Gathers tries, reflections and retries, and tracks which still await a critique."""

    def __init__(self, lab: Lab, retries: int, pass_score: float) -> None:
        self.successes: dict[Case, Rollout] = {}
        """The first success of each task."""
        self._lab, self._retries, self._pass_score = lab, retries, pass_score
        self._failures: dict[Case, dict[tuple[str, str], Rollout]] = {it: {} for it in lab.train}
        self._reflections: dict[tuple[object, ...], ExpelReflection | None] = {}
        self._chances_used: Counter[tuple[str, str]] = Counter()

    async def gather(self, skill: Draft) -> None:
        await asyncio.gather(*(self._attempt(skill, case) for case in self._lab.train))

    def unseen(self, group: int, random: Random) -> list[_Evidence]:
        """What awaits a critique: failure-success pairs, then successes in groups of even size."""
        solved = [self.successes[case] for case in self._lab.train if case in self.successes]
        pairs = [
            _Evidence((success,), failure)
            for success in solved
            for failure in filter(self._is_unseen, self._failures[success.case].values())
        ]
        random.shuffle(fresh := [*filter(self._is_unseen, solved)])
        groups = -(-len(fresh) // group)
        return pairs + [_Evidence(tuple(fresh[n::groups])) for n in range(groups)]

    def mark(self, critiqued: Iterable[_Evidence], *, counted: bool) -> None:
        """Marks evidence as critiqued. If the critique was not `counted`, it gets one more try."""
        for evidence in critiqued:
            self._chances_used.update(dict.fromkeys(evidence.subjects, _CHANCES if counted else 1))

    def _is_unseen(self, rollout: Rollout) -> bool:
        return self._chances_used[_trajectory_key(rollout)] < _CHANCES

    async def _attempt(self, skill: Draft, case: Case) -> None:
        notes: list[str] = []
        [rollout] = await self._lab.run(skill, [case])
        prepared = rollout.skill
        for attempt in range(1, self._retries + 1):
            # A retry is there to find a success to compare with, and one is enough.
            if rollout.score >= self._pass_score or case in self.successes:
                break
            self._keep(rollout)
            if note := await self._reflect(rollout, notes):
                notes.append(" ".join(note.reflection.split()))
            hint = "\n\n".join([_HINT, *notes]) if notes else ""
            base = self._leaving_room(skill, prepared, hint)
            [rollout] = await self._lab.run(base, [case], attempt=attempt, hint=hint)
        self._keep(rollout)

    def _leaving_room(self, skill: Draft, prepared: Draft, hint: str) -> Draft:
        """The skill, less its demonstrations and then its rules if the hint would not fit."""
        rules = Draft(body=skill.body)
        for base, sent in ((skill, prepared), (rules, rules), (Draft(), Draft())):
            if not (hint and self._lab.fault(sent.with_body(f"{sent.body}\n\n{hint}"))):
                return base
        return skill

    def _keep(self, rollout: Rollout) -> None:
        if rollout.score >= self._pass_score:
            self.successes.setdefault(rollout.case, rollout)
            return
        failures = self._failures[rollout.case]
        failures[_trajectory_key(rollout)] = rollout
        # A task that is solved late would otherwise bring the failures of all rounds with it.
        if len(failures) > self._retries + 1:
            del failures[next(iter(failures))]

    async def _reflect(self, failure: Rollout, notes: list[str]) -> ExpelReflection | None:
        if (key := (*_trajectory_key(failure), *notes)) not in self._reflections:
            # Two tasks may read alike, and a resume must tell their replies apart.
            number = self._lab.train.index(failure.case) + 1
            material = {"task_number": number, "failed_attempt": failure, "earlier_note": notes}
            self._reflections[key] = await self._lab.ask(_REFLECT, ExpelReflection, material)
        return self._reflections[key]


def _trajectory_key(rollout: Rollout) -> tuple[str, str]:
    """Identifies a trajectory by its task, moves and score, whichever skill led to it."""
    return rollout.case.id, f"{rollout.trace}\n{rollout.score}"


# Demonstrations


class _Demonstration(Frozen):
    task: str
    trace: str

    def is_of(self, task: str) -> bool:
        """Whether this demonstrates the task. A long task was stored without its middle."""
        head, cut, tail = self.task.partition("\n[...]\n")
        return task == self.task or bool(cut and task.startswith(head) and task.endswith(tail))

    def __str__(self) -> str:
        # As code, a link in it is only text, and its own headings do not pass for the skill's.
        text = f"Task: {self.task}\n{self.trace}"
        fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
        return f"{fence}\n{text}\n{fence}"


class _Stored(Frozen):
    format: Literal[1]
    demonstrations: tuple[_Demonstration, ...]


def files_of(successes: Iterable[Rollout]) -> dict[str, str]:
    """The side file of demonstrations, with as many of the first successes as fit."""
    kept = []
    room = MOST_CHARACTERS - len(_Stored(format=1, demonstrations=()).model_dump_json())
    for success in successes:
        one = _Demonstration(task=success.case.text, trace=success.trace)
        if (size := len(one.model_dump_json()) + 1) <= room:
            kept.append(one)
            room -= size
    return {FILE: _Stored(format=1, demonstrations=tuple(kept)).model_dump_json()} if kept else {}


async def _with_demonstrations(skill: Draft, task: str, desk: Desk, count: int) -> Draft:
    """The rules, and in place of the side file, up to `count` other tasks that are most alike."""
    if FILE not in skill.files:
        return skill
    others = [it for it in _read(skill.files[FILE]) if not it.is_of(task)]
    rules = Draft(body=skill.body, files={k: v for k, v in skill.files.items() if k != FILE})
    if not (others and count):
        return rules
    vectors = await desk.embed([clipped(task, _QUERY_CHARACTERS), *(it.task for it in others)])
    # Rounded, so that a tie falls the same way on every machine.
    order = np.argsort(-(vectors[1:] @ vectors[0]).round(9), kind="stable")
    nearest = [others[n] for n in order[: count * _TRIED_FOR_EACH]]
    if not desk.fault(whole := _shown(rules, nearest[:count])):
        return whole
    fitting: list[_Demonstration] = []
    for it in nearest:
        if len(fitting) < count and not desk.fault(_shown(rules, [*fitting, it])):
            fitting.append(it)
    return _shown(rules, fitting) if fitting else rules


def _shown(rules: Draft, demonstrations: Sequence[_Demonstration]) -> Draft:
    return rules.with_body("\n\n".join([rules.body, _HEADING, *map(str, demonstrations)]))


@lru_cache(maxsize=4)
def _read(text: str) -> tuple[_Demonstration, ...]:
    try:
        return _Stored.model_validate_json(text).demonstrations
    except ValidationError:
        raise InputError(
            f"The skill's {FILE} is damaged, or of a newer format. Copy the checkpoint from its "
            "study again, or upgrade skillrc."
        ) from None
