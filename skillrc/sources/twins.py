"""Whether a skill's replies were in before the study that judges them was frozen."""

from contextlib import suppress

import polars as pl

from skillrc.base.errors import InputError
from skillrc.store.folder import StudyFolder
from skillrc.store.marks import marks_of
from skillrc.store.plan import Plan, Size
from skillrc.store.records import attempt_of


def sizes_of(plan: Plan) -> list[Size]:
    """Each size at which the study had its chance of a verdict, in order."""
    return [*plan.top_ups, plan.size]


def came_first(source: str, rows: pl.DataFrame, folder: StudyFolder | None, plan: Plan) -> bool:
    """Whether these rows, reused from that study, could have guided the tasks, grader or rule.

    They could not if it is a twin: a study beside this one that asked the very same, unmarked.
    """
    with suppress(InputError, OSError):
        other = folder and StudyFolder(folder.path.resolve().parent / source)
        if other and (its := other.plan()) and _are_twins(its, plan):
            return bool(marks_of(its)) or took_replies(other, rows)
    return True


def took_replies(folder: StudyFolder, rows: pl.DataFrame) -> bool:
    """Whether the study made any of these episodes by grading another study's replies anew."""
    attempts = {attempt_of(key.rpartition("/")[2]) for key in rows["episode"].drop_nulls()}
    return any(it.reused and attempt_of(it.episode) in attempts for it in folder.replies())


def _are_twins(one: Plan, other: Plan) -> bool:
    """Whether both asked the same at each size that both reached, and so at the same level.

    A study that starts at the size to which another was topped up would have that look at 95%.
    """
    rules = [it.stopping for it in (one, other)]
    if one.top_ups or other.top_ups:
        # A top-up keeps only this much of the rule.
        same_rule = len({it and (it.verdicts, it.looks) for it in rules}) == 1
    else:
        same_rule = rules[0] == rules[1]
    sizes = zip(sizes_of(one), sizes_of(other), strict=False)
    same_questions = all(_question(one, a) == _question(other, b) for a, b in sizes)
    return same_rule and same_questions and one.analysis == other.analysis


def _question(plan: Plan, size: Size) -> object:
    cells = (it for it in plan.cells if it.levels["content"] == "true")
    keys = {key for cell in cells for key in cell.keys[: size.tasks]}
    return keys, {*plan.tasks[: size.tasks]}, size.repeats
