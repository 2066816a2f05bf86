"""SkillGen's one analysis of the training tasks, as played without a skill."""

import asyncio
from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from scipy.cluster.vq import kmeans, vq

from skillrc.evolve._forms import Form, Material
from skillrc.evolve._lab import Lab, Rollout
from skillrc.evolve._purchases import clipped

Vectors = NDArray[np.float64]

_FEWEST_CLUSTERS, MOST_CLUSTERS = 2, 8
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


async def analyse(
    lab: Lab, failures: Sequence[Rollout], successes: Sequence[Rollout], size: int, pairs: int
) -> Material:
    """All that the planner and the writer learn of the training tasks."""

    async def patterns(
        instruction: str, form: type[Form], summaries: list[str], vectors: Vectors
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


def clusters(vectors: Vectors, size: int, random: Random) -> list[list[int]]:
    """By k-means, of about `size` rows each. The largest is first, and in each the most typical."""
    if not len(vectors):
        return []
    distinct = np.unique(vectors, axis=0)
    wanted = min(max(len(vectors) // size, _FEWEST_CLUSTERS), MOST_CLUSTERS, len(distinct))
    # The starts are drawn here, since how scipy draws them may change with its version.
    starts = (distinct[random.sample(range(len(distinct)), wanted)] for _ in range(_RESTARTS))
    centres, _ = min((kmeans(vectors, it) for it in starts), key=lambda fit: round(fit[1], 6))
    labels, distances = vq(vectors, centres)
    members: dict[int, list[int]] = {}
    for row in np.argsort(distances.round(6), kind="stable").tolist():
        members.setdefault(int(labels[row]), []).append(row)
    return sorted(members.values(), key=lambda rows: (-len(rows), min(rows)))


def nearest_pairs(failures: Vectors, successes: Vectors) -> list[tuple[int, int]]:
    """Each failure's row with that of its nearest success. The closest pair is first."""
    if not (len(failures) and len(successes)):
        return []
    likeness = (failures @ successes.T).round(9)
    order = np.argsort(-likeness.max(axis=1), kind="stable")
    return [(int(row), int(likeness[row].argmax())) for row in order]


async def _summarised(lab: Lab, rollouts: Sequence[Rollout]) -> tuple[list[str], Vectors]:
    replies = await asyncio.gather(
        *(lab.ask(_SUMMARISE, SkillGenSummary, {"attempt": it}) for it in rollouts)
    )
    summaries = [
        clipped(reply.summary if reply else str(rollout), _SUMMARY_CHARACTERS)
        for reply, rollout in zip(replies, rollouts, strict=True)
    ]
    texts = [f"{summary}\n{it.case.text}" for summary, it in zip(summaries, rollouts, strict=True)]
    return summaries, await lab.embed(texts) if texts else np.empty((0, 0))
