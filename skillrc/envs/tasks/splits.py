"""Assigns tasks to the train, validation and test splits, which are called sides here."""

import bisect
import itertools
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Annotated

from pydantic import Field, NonNegativeFloat, field_validator

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import uniform
from skillrc.envs.protocol import Split, Suite, Task
from skillrc.envs.tasks.columns import Name
from skillrc.envs.tasks.table import shown

_SIDES = _TRAIN, _VALIDATION, _TEST = "train", "validation", "test"
_ALL = "all"
_SPELLINGS = {
    _TRAIN: r"train(ing)?",
    _VALIDATION: r"val|valid|validation|dev|development",
    _TEST: r"test(ing)?|eval|evaluation|heldout|holdout",
}


class SidedSuite(Suite):
    """A suite whose tasks are split into train, validation and test."""

    split: Name = None
    split_shares: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.4, 0.2, 0.4)
    """The shares of train, validation and test, where the source gives no split."""
    split_seed: Annotated[int, Field(strict=True)] = 0

    @field_validator("split_shares")
    @classmethod
    def _not_all_zero(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        if not any(shares):
            raise ValueError("at least one should be above 0")
        return shares

    def is_for_training(self, task: Task) -> bool | None:
        return self._splits.sides.get(task.id) == _TRAIN

    def training_settings(self) -> Mapping[str, str]:
        return {"split": _TRAIN}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]]:
        if self.split and _side_of(self.split) != _TEST:
            raise InputError(f"env.split={self.split} is not held out in evolution. Leave it out.")
        return {
            "train": {"split": _TRAIN},
            "validation": {"split": _VALIDATION},
            "held_out": {"split": self.split or _TEST},
        }

    @abstractmethod
    def _labelled(self) -> tuple[list[Task], Mapping[str, str]]:
        """All the tasks, and by id the split that the source gives any of them."""

    @cached_property
    def _splits(self) -> "_Splits":
        return _Splits(*self._labelled(), self.split_shares, self.split_seed)


class _Splits:
    """The splits of some tasks. `labels` has the split that their source gives, by id."""

    def __init__(
        self, tasks: Sequence[Task], labels: Mapping[str, str], shares: Sequence[float], seed: int
    ) -> None:
        self._tasks, self._labels, self._seed = tasks, labels, seed
        self._shares = dict(zip(_SIDES, shares, strict=True))
        self._given = {task.id: _side_of(labels.get(task.id, "")) for task in tasks}
        self._present = set(self._given.values())
        # The sides that the file lacks are taken from the least held-out part that it has.
        self._donor = next(it for it in (_TRAIN, _VALIDATION, None, _TEST) if it in self._present)
        self._dealt = [it for it in _SIDES if it == self._donor or it not in self._present]

    def choose(self, name: str | None) -> tuple[list[Task], list[str]]:
        """The tasks of a split, and notes on how they were chosen."""
        tasks, total = self._tasks, f"of the {len(self._tasks):,} tasks"
        if name is None and _TEST in self._present and len(self._present) > 1:
            held_out = [task for task in tasks if self._given[task.id] == _TEST]
            return held_out, [
                f"Only the test split is played: {len(held_out):,} {total}. See env.split."
            ]
        if name is None or name.lower() == _ALL:
            return list(tasks), []
        if (side := side_named(name)) is None:
            wanted = name.casefold()
            if chosen := [it for it in tasks if self._labels.get(it.id, "").casefold() == wanted]:
                return chosen, []
            names = {_ALL, *_SIDES, *itertools.islice(map(shown, set(self._labels.values())), 30)}
            raise InputError(f"There is no env.split={name}. {suggest(name, names)}")
        if not (chosen := [task for task in tasks if self.sides[task.id] == side]):
            raise InputError(
                f"None {total} is left for env.split={name}, as near-duplicates stay together. "
                "Add tasks, or change env.split_shares or env.columns.cluster."
            )
        notes = []
        if side in self._dealt and len(self._dealt) > 1:
            source = f", from those marked {self._donor}" if self._donor else ""
            notes.append(
                f"The {side} split is {len(chosen):,} {total}, drawn with "
                f"env.split_seed={self._seed}{source}."
            )
        if barred := sum(self._given[it.id] == side and not self.sides[it.id] for it in tasks):
            notes.append(
                f"{barred:,} of the {side} tasks are left out, as each shares its prompt or its "
                "cluster with a held-out task."
            )
        return chosen, notes

    @cached_property
    def sides(self) -> dict[str, str | None]:
        """Each task's side, by id. None if its cluster has a task that is more held out."""
        donors = {it.cluster for it in self._tasks if self._given[it.id] == self._donor}
        drawn = self._deal(donors)
        sides = {
            it.id: drawn[it.cluster] if self._given[it.id] == self._donor else self._given[it.id]
            for it in self._tasks
        }
        strictest: dict[str, str | None] = {}
        for side in _SIDES:
            strictest |= {it.cluster: side for it in self._tasks if sides[it.id] == side}
        return {
            it.id: sides[it.id] if sides[it.id] == strictest.get(it.cluster) else None
            for it in self._tasks
        }

    def _deal(self, clusters: set[str]) -> dict[str, str]:
        """Each cluster's side, by its own draw: new tasks move none, unless a side was empty."""
        sides = [it for it in self._dealt if self._shares[it]] or self._dealt[:1]
        draws = sorted((uniform("split", self._seed, it), it) for it in clusters)
        total = sum(self._shares[it] for it in sides) or 1
        dealt: dict[str, str] = {}
        start = 0
        for place, share in enumerate(itertools.accumulate(self._shares[it] for it in sides)):
            later = len(sides) - place - 1
            end = bisect.bisect(draws, (share / total, "")) if later else len(draws)
            end = max(start + 1, min(end, len(draws) - later))
            dealt |= {cluster: sides[place] for _, cluster in draws[start:end]}
            start = end
        return dealt


@cache
def side_named(label: str) -> str | None:
    name = re.sub(r"[\W_]+", "", label.lower()).removesuffix("set")
    return next((side for side, it in _SPELLINGS.items() if re.fullmatch(it, name)), None)


@cache
def _side_of(label: str) -> str | None:
    """The side that a label stands for. One such as test_unseen counts by its first word."""
    return side_named(label) or side_named(re.split(r"[\W_\d]", label)[0])
