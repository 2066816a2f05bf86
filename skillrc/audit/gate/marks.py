"""Marks: what could have been chosen after a look at the results. Each needs `--allow`."""

from collections.abc import Iterator, Sequence

from skillrc.audit.gate.arms import Arms
from skillrc.audit.gate.task_changes import TESTS_CHANGED
from skillrc.audit.gate.versions import UNTESTED, is_unchanged, untested_marks
from skillrc.audit.leave_out import whole_libraries
from skillrc.audit.panel import Part
from skillrc.audit.results import Analysis
from skillrc.sources.twins import came_first, took_replies
from skillrc.store.marks import OF_A_PLAN
from skillrc.store.plan import Notice

UNSEALED = "unsealed"
MISSING = "missing"
MARKS = (
    "enlarged",
    "regraded",
    "plan_changed",
    "several_studies",
    "duplicates",
    "chosen",
    UNTESTED,
    TESTS_CHANGED,
    UNSEALED,
    MISSING,
)
_OF_AN_ANALYSIS = ("plan_changed", "several_studies", "duplicates")


def all_marks(analysis: Analysis, pairs: Sequence[tuple[Arms, Arms | None]]) -> Iterator[Notice]:
    """All marks. A version that is the previous one unchanged has that one's marks."""
    own = []
    for new, old in pairs:
        yield from untested_marks(new, old) if old else ()
        if (
            old is not None
            and old.analysis is not analysis
            and is_unchanged(new, old)
            and old.analysis.results["analysis"] == analysis.results["analysis"]
        ):
            yield from _marks_of(old.analysis, [old])
        else:
            own.append(new)
    yield from _marks_of(analysis, own)


def _marks_of(analysis: Analysis, judged: Sequence[Arms]) -> Iterator[Notice]:
    """A study's marks. `judged` lacks the previous version, whose episodes may be reused."""
    outcomes = analysis.outcomes
    for _, plan in outcomes.studies:
        yield from (it for it in plan.warnings if it.kind in (*OF_A_PLAN, UNSEALED))
    yield from (
        Notice(**it) for it in analysis.results["warnings"] if it["kind"] in _OF_AN_ANALYSIS
    )
    if outcomes.studies and len(outcomes.sources) > len(outcomes.studies):
        message = "Tables or logs were added to a study, whose frozen plan does not cover them."
        yield Notice(kind="several_studies", message=message)
    if _were_reused(analysis, judged):
        yield Notice(
            kind="enlarged",
            message="This skill's replies come from an earlier study, so they were in before "
            "these tasks, this grader and this rule were frozen.",
        )


def chosen_mark(judged: list[Part], candidates: list[Part]) -> Iterator[Notice]:
    # Libraries that lack a skill were no choice, unless one of them is judged.
    candidates = whole_libraries(candidates) if whole_libraries(judged) else candidates
    if len(judged) < len(candidates):
        yield Notice(
            kind="chosen",
            message=f"Only {len(judged)} of {len(candidates)} skills or levels are judged. The "
            "best of several passes by luck more often than one that was named beforehand.",
        )


def _were_reused(analysis: Analysis, judged: Sequence[Arms]) -> bool:
    """Whether the skill's replies were in before the tasks, the grader and the rule were frozen."""
    studies = analysis.outcomes.studies
    for arms in judged:
        for (source,), rows in arms.skill_rows.group_by("reused_from"):
            if source is None:
                if any(took_replies(it, rows) for it, plan in studies if it and plan.scoring):
                    return True
            elif len(studies) != 1 or came_first(source, rows, *studies[0]):
                return True
    return False
