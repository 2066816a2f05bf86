"""What SkillOpt asks the refiner, and the forms of the replies."""

from pydantic import BaseModel, Field

from skillrc.evolve._lab import Rollout
from skillrc.evolve.methods._patching import GOOD_ADVICE
from skillrc.evolve.methods._skillopt_edits import MergedEdit, StepEdit

_EDITING = f"""{GOOD_ADVICE}
An edit appends to the skill, inserts after the line that holds its target, replaces its target, or
deletes it. Only the section "skill" can be edited, and it may be empty so far. The agent also reads
"protected_guidance", which no edit can touch. "optimizer_memory" holds notes on which edits have
worked in this run; the agent never sees it.
"""
_ANALYSIS = """
Propose no more edits than "edit_budget", and none if the skill needs none. Mend or delete advice
that misled the agent before you add to it. "earlier_step" tells what was seen and tried in this
epoch: put failures that keep coming back first, and do not propose a rejected edit again. If there
is a "format_warning", a recent proposal was refused for that reason, so avoid it; if the skill was
too long, make room.
"""
ANALYSE = {
    "failure": f"""
You improve a skill from attempts that fell short. Read all of them, and find the causes that
several share: missing knowledge, a wrong or skipped step, a misread task, a badly formed answer.
Sum up each pattern in a sentence, and propose edits that would remove the commonest causes.
{_EDITING}{_ANALYSIS}""",
    "success": f"""
You improve a skill from attempts that succeeded. Read all of them, and find the habits that several
share, that made them succeed, and that the skill does not teach yet. Sum up each in a sentence, and
propose edits that would make the agent keep to them.
{_EDITING}{_ANALYSIS}""",
}
_MERGING = """
Join edits that make the same point into one, in the best wording, and add up their support. Keep a
point that only one patch makes, if it is general. No two edits may touch the same text. Keep each
edit's origin, copy targets exactly, and put the most valuable edits first.
"""
MERGE = f"""
Analysts proposed patches to one skill, each from other attempts. Merge them into one patch. Where
edits conflict, keep the one with more support.
{_MERGING}{_EDITING}"""
MERGE_KINDS = f"""
Merge two patches to one skill. The first comes from failures and has priority: keep an edit of the
second, which comes from successes, only if it neither repeats nor contradicts the first.
{_MERGING}{_EDITING}"""
RANK = f"""
More edits to a skill were proposed than "edit_budget" allows. Give the numbers of those to keep,
best first. Prefer edits that remove a frequent cause of failure, have much support, fill a real gap
in the skill, and will carry over to new tasks.
{_EDITING}"""
_COMPARISON = """
An epoch of small edits turned "previous_skill" into "skill". Each "comparison" is one training task
under both.
"""
GUIDE = f"""
You write the standing guidance at the end of a skill, which small edits cannot change.
{_COMPARISON}
Look for what single edits miss: what the epoch broke, what still fails, and what it gained that
must not be lost, in this order. Your text replaces "protected_guidance", so carry over what of that
helped and drop the rest. Address the agent directly, in a few points that add to the skill.
{GOOD_ADVICE}"""
REMEMBER = f"""
You keep notes for the analysts who will edit a skill in the next epoch. The agent never sees them.
{_COMPARISON}
Say which kinds of edit helped, which were vague, too narrow or harmful, and what to try next. Write
about editing, and not about solving tasks. Your text replaces "optimizer_memory", so carry over
what the evidence still supports. Be brief.
{GOOD_ADVICE}"""


class SkillOptAnalysis(BaseModel):
    patterns: list[str] = Field(default_factory=list)
    edits: list[StepEdit]


class SkillOptPatch(BaseModel):
    edits: list[MergedEdit]


class SkillOptRanking(BaseModel):
    numbers: list[int] = Field(min_length=1, description="The edits' numbers, which start at 1.")


class SkillOptGuidance(BaseModel):
    guidance: str = Field(min_length=1, description="Markdown, without a heading.")


class SkillOptMemory(BaseModel):
    memory: str = Field(min_length=1)


def comparison(old: Rollout, new: Rollout) -> str:
    """Both attempts are shown only where the score moved, which keeps the request short."""
    if new.score != old.score:
        change = "Improved" if new.score > old.score else "Regressed"
        return f"{change}.\nWith the previous skill:\n{old}\nWith the current skill:\n{new}"
    if new.won:
        return f"Solved with both.\n{new.case.text}"
    return f"Short of success with both. With the current skill:\n{new}"
