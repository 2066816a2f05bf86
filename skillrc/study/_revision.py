"""Decides what a command means for a study that already has results."""

from collections.abc import Callable

from skillrc._base.errors import InputError
from skillrc.store._plan import Cell, Notice, Plan


def revise(frozen: Plan, asked: Plan, ways_on: Callable[[], str]) -> Plan | None:
    """The plan to add if `asked` enlarges the study, or None if it lies within it."""
    if covers(frozen, asked):
        return None
    if not covers(asked, frozen):
        raise InputError(f"The study {frozen.study} {_difference(frozen, asked)} {ways_on()}")
    marks = [notice for notice in frozen.warnings if notice.kind == "enlarged"]
    marks.append(
        Notice(
            kind="enlarged",
            message=f"On {asked.created[:10]}, after results were in, the study grew from "
            f"{_size(frozen)} to {_size(asked)}. Adding tasks or repeats until a verdict "
            "appears makes false verdicts likelier.",
        )
    )
    return asked.model_copy(update={"warnings": (*asked.warnings, *marks)})


def covers(outer: Plan, inner: Plan) -> bool:
    size = len(inner.tasks)
    episodes = {(cell.levels["content"], cell.keys[:size]) for cell in outer.cells}
    return (
        (outer.analysis, outer.seed) == (inner.analysis, inner.seed)
        and {*outer.subset} & {task.id for task in inner.tasks} == {*inner.subset}
        and outer.placebo_seeds == inner.placebo_seeds
        and not _unseen_change(outer, inner)
        and outer.repeats >= inner.repeats
        and all((cell.levels["content"], cell.keys) in episodes for cell in inner.cells)
    )


def _unseen_change(frozen: Plan, asked: Plan) -> str | None:
    """One that leaves the episodes so far as they are, but not later ones or the results."""
    if None not in (frozen.irrelevant, asked.irrelevant) and frozen.irrelevant != asked.irrelevant:
        return "another text for the irrelevant control"
    twins = {str(cell.levels): cell for cell in frozen.cells}
    for cell in asked.cells:
        twin = twins.get(str(cell.levels), cell)
        if twin.recipe != cell.recipe and len(frozen.tasks) != len(asked.tasks):
            return "another skill: its text, or its budget, has changed"
        if twin.pool_method != cell.pool_method:
            return f"pool_method={twin.pool_method or 'null'}"
    return None


def _difference(frozen: Plan, asked: Plan) -> str:
    if change := _change(frozen, asked) or _unseen_change(frozen, asked):
        return f"was frozen with {change}. Change it back to resume."
    levels = " ".join(
        f"{factor}={','.join(dict.fromkeys(cell.levels[factor] for cell in frozen.cells))}"
        for factor in ("executor", "content", "presentation", "demo_pair")
    )
    return (
        f"has {levels} tasks={len(frozen.tasks)} repeats={frozen.repeats}. To enlarge it, ask for "
        "all of that as well, with the same skill and settings."
    )


def _change(frozen: Plan, asked: Plan) -> str | None:
    if frozen.seed != asked.seed:
        return f"seed={frozen.seed}"
    if frozen.placebo_seeds != asked.placebo_seeds:
        return f"placebo_seeds={frozen.placebo_seeds}"
    both = {task.id for task in frozen.tasks} & {task.id for task in asked.tasks}
    if both & {*frozen.subset} != both & {*asked.subset}:
        return "another subset"
    for name, value in frozen.analysis:
        if value != getattr(asked.analysis, name):
            return f"analysis.{name}={value}"
    for old, new in zip(frozen.tasks, asked.tasks, strict=False):
        if old != new:
            return f"other tasks, such as {old.id}: env.split or the game files differ"
    for name in frozen.executors.keys() & asked.executors.keys():
        before, after = frozen.executors[name].identity, asked.executors[name].identity
        for key in sorted(before.keys() | after.keys()):
            if before.get(key) != after.get(key):
                return f"{key}={before.get(key)} for {name}, which is now {after.get(key)}"
    for cell in asked.cells:
        for twin in frozen.cells:
            if twin.levels == cell.levels and (change := _cell_change(frozen, twin, asked, cell)):
                return change
    if frozen.cells[0].levels["representation"] not in {
        cell.levels["representation"] for cell in asked.cells
    }:
        return f"another skill, {frozen.cells[0].levels['representation']}"
    return None


def _cell_change(frozen: Plan, old: Cell, asked: Plan, new: Cell) -> str | None:
    for task, (before, after) in enumerate(zip(old.keys, new.keys, strict=False)):
        if frozen.block(old.selected[task]) != asked.block(new.selected[task]):
            return "another skill: its text, or what fits the budget, has changed"
        if frozen.block(old.sent[task]) != asked.block(new.sent[task]):
            return "another control: the tokenizer or the irrelevant text has changed"
        if before != after:
            return "other demonstrations, or other step or call limits"
    return None


def _size(plan: Plan) -> str:
    return f"{len(plan.cells)} cells, {len(plan.tasks)} tasks and {plan.repeats} repeat(s)"
