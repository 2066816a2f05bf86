"""Finds the other tries of a skill: the studies beside this one that asked the same question."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import NamedTuple

from skillrc.audit.schema import BARS, OTHER_CONTROL, UNLOADED_CONTROL
from skillrc.base.errors import InputError
from skillrc.sources.twins import sizes_of
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import AUDIT, Cell, Plan
from skillrc.store.records import OUR_LIMITS, Episode, attempt_of

_SHARED_TASKS, _SHARED_WORDS = 0.5, 0.8


class Try(NamedTuple):
    study: str
    passed: bool


def share_of_alpha(tries: list[Try]) -> float:
    """After k - 1 tries that failed, a skill gets 1/k² of the error rate. Those sum to 1.64."""
    return 1 / (1 + sum(not it.passed for it in tries)) ** 2


class Tries:
    def __init__(
        self, folder: StudyFolder, plan: Plan, previous: Sequence[tuple[StudyFolder | None, Plan]]
    ) -> None:
        """The `previous` version is a yardstick and no try, unless it is this one again."""
        self._folder, self._plan, self._previous = folder, plan, previous
        alone = (it for _, it in previous if len([*_skill_cells(it)]) == len(it.cells))
        self._no_tries = {plan.hash, *(it.hash for it in alone)}

    def of(self, executor: str, levels: Mapping[str, str], *, these_tasks: bool) -> list[Try]:
        """The other tries of the skill at these levels, on this executor's model."""
        wanted = {**levels, "executor": executor}.items()
        own = next((it for it in _skill_cells(self._plan) if it.levels.items() >= wanted), None)
        found, looked_at = [], _looks(self._plan)
        for folder, plan in self._others if own else ():
            cells = [
                it
                for it in _skill_cells(plan)
                if own and self._is_alike(own, plan, it) and not self._is_yardstick(own, plan, it)
            ]
            # The same replies are a further try if they were judged with other tasks or repeats.
            # This study's own earlier sizes are none: its levels allow for them.
            is_a_look = not _looks(plan) <= looked_at and any(
                own and self._shares_replies(own, it) for it in cells
            )
            looked_at |= _looks(plan) if is_a_look else set()
            if is_a_look or (cells and self._drew_luck(folder, plan, cells)):
                passes = {_passed(folder, it, these_tasks) for it in cells} - {None}
                found += [Try(folder.path.name, any(passes))] if passes else []
        return found

    def _is_alike(self, own: Cell, plan: Plan, cell: Cell) -> bool:
        """Whether it has the same model, and a skill of the same name or nearly the same words."""
        if _model(self._plan, own) != _model(plan, cell):
            return False
        if own.levels["representation"] == cell.levels["representation"]:
            return True
        ours, theirs = _words(self._plan, own), _words(plan, cell)
        return len(ours & theirs) >= _SHARED_WORDS * len(ours | theirs)

    def _is_yardstick(self, own: Cell, plan: Plan, cell: Cell) -> bool:
        """Whether it played the previous version's episodes, which are not this version's too."""
        attempts = {f"{attempt_of(key)}-0" for key in cell.keys}
        is_previous = not attempts.isdisjoint(self._of_the_previous.get(plan.study, ()))
        return is_previous and attempts.isdisjoint(f"{attempt_of(key)}-0" for key in own.keys)

    @cached_property
    def _of_the_previous(self) -> dict[str, set[str]]:
        """The previous version's attempts, by the study that played them."""
        found: dict[str, set[str]] = {}
        for folder, plan in self._previous:
            for it in folder.reader(Episode) if folder else ():
                found.setdefault(it.reused_from or plan.study, set()).add(attempt_of(it.key))
        return found

    def _shares_replies(self, own: Cell, cell: Cell) -> bool:
        """Whether this study took over half of its replies or more, and that cell has them too."""
        taken = {attempt_of(it.key) for it in self._episodes if it.reused_from}
        shared = taken & {f"{attempt_of(key)}-0" for key in cell.keys}
        return self._has_most([f"{attempt_of(key)}-0" in shared for key in own.keys])

    def _has_most(self, by_task: Sequence[bool]) -> bool:
        """Whether that holds for half the tasks, at any of its sizes. So a top-up sheds no try."""
        sizes = sizes_of(self._plan)
        return any(sum(by_task[: it.tasks]) >= _SHARED_TASKS * it.tasks for it in sizes)

    def _drew_luck(self, folder: StudyFolder, plan: Plan, cells: list[Cell]) -> bool:
        """Whether it had a chance of its own, on episodes of the skill that this study lacks."""
        # A copy keeps its times, whether it was reused or its whole folder was copied.
        ours = {(it.key, it.ended, it.seconds) for it in self._episodes}
        played = [it for it in folder.reader(Episode) if it.finished and not it.reused_from]
        fresh = {it.key for it in played}
        fresh -= {it.key for it in played if (it.key, it.ended, it.seconds) in ours}
        return any(len(fresh & it) >= _SHARED_TASKS * len(it) for it in _chances(plan, cells))

    @cached_property
    def _episodes(self) -> list[Episode]:
        return [*self._folder.reader(Episode)]

    @cached_property
    def _others(self) -> list[tuple[StudyFolder, Plan]]:
        """The audits that hold most of this one's tasks, whenever they were made."""
        found = []
        for path in sorted(self._folder.path.resolve().parent.glob("*/plans")):
            with suppress(InputError, OSError):
                folder = StudyFolder(path.parent)
                if (
                    (plan := folder.plan())
                    and plan.kind == AUDIT
                    and plan.hash not in self._no_tries
                    and (tasks := {it.content_hash for it in plan.tasks})
                    and self._has_most([it.content_hash in tasks for it in self._plan.tasks])
                ):
                    found.append((folder, plan))
        # Of two that judged the same replies and tasks, the first is the try.
        return sorted(found, key=lambda it: it[1].created)


def _skill_cells(plan: Plan) -> Iterator[Cell]:
    return (cell for cell in plan.cells if cell.levels["content"] == "true")


def _looks(plan: Plan) -> set[tuple[frozenset[str], int]]:
    """The tasks and repeats at each of its sizes."""
    tasks = [it.content_hash for it in plan.tasks]
    return {(frozenset(tasks[: it.tasks]), it.repeats) for it in sizes_of(plan)}


def _chances(plan: Plan, cells: Sequence[Cell]) -> Iterator[set[str]]:
    """For each skill, the episodes that it began with, and those of each top-up.

    A study that may stop early has had a chance at its first look already.
    """
    found: dict[object, set[str]] = defaultdict(set)
    sizes, rule = sizes_of(plan), plan.stopping
    for cell in cells:
        skill = str(cell.levels | {"demo_pair": ""})
        for (task, key), repeat in product(enumerate(cell.keys), range(plan.repeats)):
            size = next(it for it in sizes if task < it.tasks and repeat < it.repeats)
            found[skill, size].add(f"{key}-{repeat}")
            pair = cell.levels["demo_pair"]
            if rule and size == sizes[0] and rule.step(task, pair, repeat) < rule.looks[0]:
                found[skill].add(f"{key}-{repeat}")
    yield from found.values()


def _model(plan: Plan, cell: Cell) -> object:
    identity = plan.executors[cell.levels["executor"]].identity
    return identity.get("model") or identity.get("simulated") or identity


def _words(plan: Plan, cell: Cell) -> set[str]:
    items = {item for block in set(cell.selected) for item in plan.block(block)}
    return {word for item in items for word in item.lower().split()}


def _passed(folder: StudyFolder, cell: Cell, these_tasks: bool) -> bool | None:
    """Whether its report had the skill beat every arm that it ran. None if our limits hid that."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        bars = [
            row.get("these_tasks", row) if these_tasks else row
            for row in json.loads((folder.path / "results.json").read_bytes())["effects"]
            if row["effect"] in BARS
            and cell.levels.items() >= {**row.get("where", {}), "executor": row["executor"]}.items()
        ]
        causes = {it.get("withheld", {}).get("cause") for it in bars if it["verdict"] != "helps"}
        if causes - {OTHER_CONTROL} and causes <= {*OUR_LIMITS, UNLOADED_CONTROL, OTHER_CONTROL}:
            return None
        return bool(bars) and not causes
    return False
