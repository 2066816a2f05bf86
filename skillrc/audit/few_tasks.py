"""Which answer leads a report on few tasks or episodes. This module is cheap to import."""

from typing import cast

from skillrc.audit.schema import FEW_TASKS, Effect, Results
from skillrc.report.labels import AnyRow


def has_few_tasks(results: Results) -> bool:
    """Whether the answer on these tasks leads. An earlier release's results have none."""
    rows, looks = results["effects"], (results["stopping"] or {}).get("looks", ())
    # A study that stopped after a few of its many tasks had asked about tasks like them.
    tasks = max([results["tasks"], *(it["tasks"] for it in looks)])
    return tasks < FEW_TASKS and bool(rows) and all("these_tasks" in it for it in rows)


def on_these_tasks(row: Effect) -> Effect:
    """The row, with its answer on these tasks in place of the one on tasks like them."""
    rest = {key: it for key, it in row.items() if key not in ("small", "withheld")}
    return cast(Effect, {**rest, **row["these_tasks"]})


def was_not_waited_for(results: Results, row: AnyRow) -> bool:
    """Whether this effect's arms were stopped early, for the verdicts on other effects."""
    stopping = results["stopping"]
    if not (stopping and stopping["verdicts"] and (stopping["reason"] or "arms" in stopping)):
        return False
    is_early = row.get("look", stopping["look"]) < len(stopping["looks"])
    return is_early and row["effect"] not in stopping["verdicts"]


def these(tasks: int) -> str:
    return "this one task" if tasks == 1 else f"these {tasks:,} tasks"
