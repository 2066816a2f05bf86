"""SkillGen: a skill from clusters of trajectories, deployed only once it beats having none."""

import asyncio
import math
from collections.abc import AsyncGenerator, Sequence
from random import Random
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from skillrc.base.settings import Count
from skillrc.evolve.forms import Form, Material
from skillrc.evolve.lab import Lab, Method, Rollout
from skillrc.evolve.purchases import clipped
from skillrc.store.evolution import Draft

_Vectors = NDArray[np.float64]

_FEWEST_CLUSTERS, _MOST_CLUSTERS = 2, 8
_RESTARTS = 10
_TASKS_SHOWN = 6
_MEMBERS_SHOWN = 30
_SUMMARY_CHARACTERS = 2000

_OVERVIEW = """
You are shown a sample of the tasks that an agent must solve. Describe the kind of task in one
paragraph: what is given, what is asked for and in what form, what varies from task to task, and
what makes it hard. Do not solve any of them.
"""
_SUMMARISE = """
Summarise an agent's attempt at a task in two to four sentences. Say what approach it took. If it
fell short, say at which step and why, and keep what the feedback teaches. If it did well, say which
step or check made it work. Your summary will be grouped with those of like attempts, so name the
mechanism in plain, general words.
"""
_FAILURES = """
These are summaries of an agent's failed attempts, which were grouped since they are alike. Find the
cause that they share, and not merely the symptom; if there are several, name each. Say by what
signs the agent could notice the danger while it works, and what it should do then.
"""
_SUCCESSES = """
These are summaries of an agent's successful attempts, which were grouped since they are alike. Name
the technique that they share, give it as steps that would work on a new task, and list the checks
that kept it from going wrong. Leave out what any attempt would have done.
"""
_CONTRAST = """
You are shown an agent's failed attempt, and the successful attempt that is most like it, at another
task. First decide whether the two tasks call for the same approach. If so, say what the success did
that the failure did not, as a lesson for new tasks. If not, leave the analysis empty.
"""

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


class SkillGenOverview(BaseModel):
    overview: str = Field(min_length=1)


class SkillGenSummary(BaseModel):
    summary: str = Field(min_length=1)


class SkillGenFailurePattern(BaseModel):
    cause: str = Field(min_length=1)
    signals: list[str] = []
    correct_behaviour: str


class SkillGenSuccessPattern(BaseModel):
    technique: str = Field(min_length=1)
    procedure: str
    checks: list[str] = []


class SkillGenContrast(BaseModel):
    same_type: bool
    analysis: str = ""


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
            _analyse(lab, failures, successes, self.cluster_size, self.contrasts),
        )
        needed = max(self.min_gain, math.ceil(round(self.min_gain_share * len(sample), 9)))
        room = round(math.fsum(1 - it.score for it in baseline), 9)
        latest, reviewed, feedback = no_skill, no_skill, dict[str, object]()
        for _ in range(self.candidates):
            # Reviewed only now, so that the last candidate's review is never bought in vain.
            if latest != reviewed:
                pairs = [*zip(baseline, await lab.run(latest, sample), strict=True)]
                found = await _review(lab, latest, pairs, self.pass_score)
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
        first = train + min(self.contrasts, train) + min(2 * _MOST_CLUSTERS, train) + 3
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
    """Whether the net gain is enough, and why. With scores of 0 and 1, repairs less regressions."""
    changes = [with_it.score - without.score for without, with_it in pairs]
    gain = round(math.fsum(changes), 9)
    repairs, regressions = sum(it > 0 for it in changes), sum(it < 0 for it in changes)
    return gain >= needed, (
        f"Against no skill, it repaired {repairs} and regressed {regressions} of {len(pairs)} "
        f"validation tasks: a net gain of {gain:g}, where {needed} is needed."
    )


async def _analyse(
    lab: Lab, failures: Sequence[Rollout], successes: Sequence[Rollout], size: int, pairs: int
) -> Material:
    """Analyses the attempts without a skill, once, for the planner and the writer."""

    async def patterns(
        instruction: str, form: type[Form], summaries: list[str], vectors: _Vectors
    ) -> list[str]:
        async def of(members: list[int]) -> str:
            shown = [summaries[n] for n in members[:_MEMBERS_SHOWN]]
            found = await lab.ask(instruction, form, {"summary": shown})
            # Without a pattern, the most typical member speaks for the cluster.
            return f"In {len(members)} attempts: {found.model_dump_json() if found else shown[0]}"

        found = clusters(vectors, size, lab.random("clusters", form.__name__))
        return await asyncio.gather(*map(of, found))

    async def contrasts() -> list[str]:
        found = await asyncio.gather(
            *(
                lab.ask(
                    _CONTRAST,
                    SkillGenContrast,
                    {"failed_attempt": failures[failure], "successful_attempt": successes[success]},
                )
                for failure, success in nearest_pairs(of_failures, of_successes)[:pairs]
            )
        )
        return [it.analysis for it in found if it and it.same_type and it.analysis]

    sample = lab.random("overview").sample(lab.train, min(_TASKS_SHOWN, len(lab.train)))
    overview, (failed, of_failures), (succeeded, of_successes) = await asyncio.gather(
        lab.ask(_OVERVIEW, SkillGenOverview, {"task": [it.text for it in sample]}),
        _summarised(lab, failures),
        _summarised(lab, successes),
    )
    found = await asyncio.gather(
        patterns(_FAILURES, SkillGenFailurePattern, failed, of_failures),
        patterns(_SUCCESSES, SkillGenSuccessPattern, succeeded, of_successes),
        contrasts(),
    )
    return {
        "overview": overview.overview if overview else [],
        **dict(zip(("failure_pattern", "success_pattern", "contrast"), found, strict=True)),
    }


def clusters(vectors: _Vectors, size: int, random: Random) -> list[list[int]]:
    """K-means clusters of about `size` rows. The largest is first, and in each the most typical."""
    from scipy.cluster.vq import kmeans, vq

    if not len(vectors):
        return []
    distinct = np.unique(vectors, axis=0)
    wanted = min(max(len(vectors) // size, _FEWEST_CLUSTERS), _MOST_CLUSTERS, len(distinct))
    # The starts are drawn here, since how scipy draws them may change with its version.
    starts = (distinct[random.sample(range(len(distinct)), wanted)] for _ in range(_RESTARTS))
    centres, _ = min((kmeans(vectors, it) for it in starts), key=lambda fit: round(fit[1], 6))
    labels, distances = vq(vectors, centres)
    members: dict[int, list[int]] = {}
    for row in np.argsort(distances.round(6), kind="stable").tolist():
        members.setdefault(int(labels[row]), []).append(row)
    return sorted(members.values(), key=lambda rows: (-len(rows), min(rows)))


def nearest_pairs(failures: _Vectors, successes: _Vectors) -> list[tuple[int, int]]:
    """Each failure's row with that of its nearest success. The closest pair is first."""
    if not (len(failures) and len(successes)):
        return []
    likeness = (failures @ successes.T).round(9)
    order = np.argsort(-likeness.max(axis=1), kind="stable")
    return [(int(row), int(likeness[row].argmax())) for row in order]


async def _summarised(lab: Lab, rollouts: Sequence[Rollout]) -> tuple[list[str], _Vectors]:
    replies = await asyncio.gather(
        *(lab.ask(_SUMMARISE, SkillGenSummary, {"attempt": it}) for it in rollouts)
    )
    summaries = [
        clipped(reply.summary if reply else str(rollout), _SUMMARY_CHARACTERS)
        for reply, rollout in zip(replies, rollouts, strict=True)
    ]
    texts = [f"{summary}\n{it.case.text}" for summary, it in zip(summaries, rollouts, strict=True)]
    return summaries, await lab.embed(texts) if texts else np.empty((0, 0))


async def _review(
    lab: Lab, candidate: Draft, pairs: Sequence[tuple[Rollout, Rollout]], pass_score: float
) -> Material:
    """Advice on a candidate that failed, from `pairs` of attempts without it and with it."""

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
