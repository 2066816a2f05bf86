"""Where the looks that a study has taken stopped each of its cells."""

from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan


def last_looks(folder: StudyFolder, plan: Plan) -> dict[int, int]:
    """For each of the study's cells that has stopped early, the look at which it did."""
    found: dict[int, int] = {}
    for number in range(1, len(plan.stopping.looks)) if plan.stopping else ():
        if look := folder.look(plan, number):
            for cell in range(len(plan.cells)) if look.reason else look.stopped_cells:
                found.setdefault(cell, number)
    return found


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
