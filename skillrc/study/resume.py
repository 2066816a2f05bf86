"""Decides what a command means for a study that already has results."""

from collections.abc import Callable

from skillrc.base.errors import InputError
from skillrc.store.marks import OF_A_PLAN
from skillrc.store.plan import Cell, Notice, Plan
from skillrc.store.records import attempt_of

_LASTING = (*OF_A_PLAN, "played_on")
_ONLY_WHOLE = (
    "was graded in another way. To grade its stored replies anew, ask for all of its cells, tasks "
    "and repeats."
)


def revise(
    frozen: Plan, asked: Plan, ways_on: Callable[[], str], *, may_top_up: bool = False
) -> Plan | None:
    """The plan to add if `asked` enlarges or regrades the study, or None if it lies within it.

    With `may_top_up`, the analysis allows for more tasks and repeats, and only more cells mark it.
    """
    regraded = _regraded_tasks(frozen, asked)
    if covers(frozen, asked) and not regraded:
        return None
    if not covers(asked, frozen):
        why = _ONLY_WHOLE if covers(frozen, asked) else _difference(frozen, asked)
        raise InputError(f"The study {frozen.study} {why} {ways_on()}")
    marks = [notice for notice in frozen.warnings if notice.kind in _LASTING]
    if not covers(frozen, _at_the_size_of(frozen, asked) if may_top_up else asked):
        message = (
            f"On {asked.created[:10]}, after results were in, the study grew from "
            f"{_size(frozen)} to {_size(asked)}. Adding to a study until a verdict "
            "appears makes false verdicts likelier."
        )
        marks.append(Notice(kind="enlarged", message=message))
    if regraded:
        message = (
            f"On {asked.created[:10]}, after replies were in, the grader, the judge or the answers "
            f"changed for {regraded} task(s). Their stored replies were graded anew."
        )
        marks.append(Notice(kind="regraded", message=message))
    return asked.model_copy(update={"warnings": (*asked.warnings, *marks)})


def _at_the_size_of(frozen: Plan, asked: Plan) -> Plan:
    size = {"repeats": frozen.repeats, "subset": frozen.subset}
    return asked.first(len(frozen.tasks)).model_copy(update=size)


def covers(outer: Plan, inner: Plan) -> bool:
    """Whether `outer` has all the replies that `inner` needs, however they are graded."""
    size = len(inner.tasks)
    episodes = {(cell.levels["content"], _attempts(cell)[:size]) for cell in outer.cells}
    return (
        (outer.analysis, outer.seed) == (inner.analysis, inner.seed)
        and {*outer.subset} & {task.id for task in inner.tasks} == {*inner.subset}
        and outer.placebo_seeds == inner.placebo_seeds
        and not _unseen_change(outer, inner)
        and outer.repeats >= inner.repeats
        and all((cell.levels["content"], _attempts(cell)) in episodes for cell in inner.cells)
    )


def _attempts(cell: Cell) -> tuple[str, ...]:
    return tuple(map(attempt_of, cell.keys))


def _regraded_tasks(frozen: Plan, asked: Plan) -> int:
    keys = {key for cell in frozen.cells for key in cell.keys}
    attempts = set(map(attempt_of, keys))
    return len(
        {
            task
            for cell in asked.cells
            for task, key in enumerate(cell.keys)
            if key not in keys and attempt_of(key) in attempts
        }
    )


def _unseen_change(frozen: Plan, asked: Plan) -> str | None:
    """A change that leaves the episodes so far as they are, but alters later ones or results."""
    if None not in (frozen.irrelevant, asked.irrelevant) and frozen.irrelevant != asked.irrelevant:
        return "another text for the irrelevant control"
    if change := _regrouping(frozen, asked):
        return change
    twins = {str(cell.levels): cell for cell in frozen.cells}
    for cell in asked.cells:
        twin = twins.get(str(cell.levels), cell)
        if twin.recipe != cell.recipe and len(frozen.tasks) != len(asked.tasks):
            return "another skill: its text, or its budget, has changed"
        if twin.pool_method != cell.pool_method:
            return f"pool_method={twin.pool_method or 'null'}"
    return None


def _regrouping(frozen: Plan, asked: Plan) -> str | None:
    tasks = {(task.id, task.content_hash): task for task in asked.tasks}
    for old in frozen.tasks:
        new = tasks.get((old.id, old.content_hash), old)
        for name in ("family", "cluster"):
            if (before := getattr(old, name)) != (after := getattr(new, name)):
                return f"{old.id} in the {name} {before!r}, which is now {after!r}"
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
    if change := _regrouping(frozen, asked):
        return change
    both = {task.id for task in frozen.tasks} & {task.id for task in asked.tasks}
    if both & {*frozen.subset} != both & {*asked.subset}:
        return "another subset"
    for name, value in frozen.analysis:
        if value != getattr(asked.analysis, name):
            return f"analysis.{name}={value}"
    for old, new in zip(frozen.tasks, asked.tasks, strict=False):
        if old != new:
            old = min({*frozen.tasks} - {*asked.tasks}, key=lambda it: it.id, default=old)
            return f"other tasks, such as {old.id}: env.split, or their files or prompts, differ"
    for name in frozen.executors.keys() & asked.executors.keys():
        before, after = frozen.executors[name].identity, asked.executors[name].identity
        # Another model brings other settings along, so it is named first.
        for key in ("model", *sorted(before.keys() | after.keys())):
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
    for task, (before, after) in enumerate(zip(_attempts(old), _attempts(new), strict=False)):
        if frozen.block(old.selected[task]) != asked.block(new.selected[task]):
            return "another skill: its text, or what fits the budget, has changed"
        if frozen.block(old.sent[task]) != asked.block(new.sent[task]):
            return "another control: the tokenizer or the irrelevant text has changed"
        if before != after:
            return (
                "other instructions, demonstrations or side files, another front matter, or other "
                "step or call limits"
            )
    return None


def _size(plan: Plan) -> str:
    return f"{len(plan.cells)} cells, {len(plan.tasks)} tasks and {plan.repeats} repeat(s)"
