"""Where the looks that a study has taken stopped each of its cells."""

from collections import defaultdict

from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Cell, Plan
from skillrc.store.records import attempt_of


def last_looks(folder: StudyFolder, plan: Plan) -> dict[int, int]:
    """For each of the study's cells that has stopped early, the look at which it did."""
    found: dict[int, int] = {}
    for number in range(1, len(plan.stopping.looks)) if plan.stopping else ():
        if look := folder.look(plan, number):
            for n in range(len(plan.cells)) if look.reason else look.stopped_cells:
                found.setdefault(n, number)
    for n, cell in enumerate(plan.cells):
        if plan.stopping and cell.stopped_at:
            kept = plan.stopping.looks.index(cell.stopped_at) + 1
            found[n] = min(found.get(n, kept), kept)
    return found


def with_earlier_stops(folder: StudyFolder, frozen: Plan, asked: Plan) -> Plan:
    """An arm that stopped before its executor's others stays so when the looks are taken anew.

    To go on, it would need a replay of the others. That is worth it only for an executor that
    gains a cell, and so needs one anyway.
    """
    old, new = frozen.stopping, asked.stopping
    if not (old and new and new.early and old.looks == new.looks):
        return asked
    had = {_attempts(it): it.stopped_at for it in as_stopped(folder, frozen).cells}
    by_executor = defaultdict(list)
    for cell in asked.cells:
        by_executor[cell.levels["executor"]].append(had.get(_attempts(cell)))
    cells = []
    for cell in asked.cells:
        end, ends = had.get(_attempts(cell)), by_executor[cell.levels["executor"]]
        stays = end and all(ends) and end < max(filter(None, ends))
        cells.append(cell.model_copy(update={"stopped_at": end if stays else None}))
    return asked.model_copy(update={"cells": tuple(cells)})


def _attempts(cell: Cell) -> tuple[str, ...]:
    return cell.levels["content"], *map(attempt_of, cell.keys)


def as_stopped(folder: StudyFolder, asked: Plan) -> Plan:
    """The study's plan, or a part of it, without the episodes that its looks have spared."""
    return _cut(folder, folder.plan() if asked.stopping else None, asked)


def as_it_stopped(folder: StudyFolder, launched: Plan) -> Plan:
    """The same for an earlier launch, by the looks of the plan that the study had then."""
    if not (launched.stopping and launched.stopping.early):
        return launched
    with_looks = (it for it in folder.plans() if it.stopping and it.stopping.early)
    then = [it for it in with_looks if it.created <= launched.created]
    return _cut(folder, then[-1] if then else None, launched)


def _cut(folder: StudyFolder, whole: Plan | None, asked: Plan) -> Plan:
    if not (whole and whole.stopping and (looks := last_looks(folder, whole))):
        return asked
    sizes, ends = whole.stopping.looks, dict[object, int]()
    # A part may number and name its cells otherwise.
    for number, cell in enumerate(whole.cells):
        own = cell.levels["content"], cell.keys[: len(asked.tasks)]
        ends[own] = max(ends.get(own, 0), sizes[looks.get(number, len(sizes)) - 1])
    cells = (
        it.model_copy(update={"stopped_at": ends.get((it.levels["content"], it.keys))})
        for it in asked.cells
    )
    return asked.model_copy(update={"cells": tuple(cells)})
