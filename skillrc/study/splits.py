"""The order in which tasks are played, and an environment's three splits as one suite."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import JsonValue

from skillrc.agent.player import Calls, Player, Playthrough
from skillrc.base.errors import InputError
from skillrc.base.hashing import uniform
from skillrc.base.settings import build
from skillrc.envs.protocol import Split, Suite, Task
from skillrc.skills.skill import Skill
from skillrc.store.evolution import SPLITS, own_id, split_of
from skillrc.store.plan import Notice

_FEWEST = 2


def playing_order(tasks: Iterable[Task], seed: int) -> list[Task]:
    """Families take turns, so every prefix is a balanced sample. The given order plays no part."""
    families = defaultdict(list)
    for task in sorted(tasks, key=lambda task: uniform(seed, task.id)):
        families[task.family].append(task)
    turns = {
        task: (turn, uniform(seed, family, turn))
        for family, members in families.items()
        for turn, task in enumerate(members)
    }
    return sorted(turns, key=turns.__getitem__)


def proportional_order(tasks: Iterable[Task], seed: int) -> list[Task]:
    """Each family is spread evenly, so that every prefix estimates the mean of the whole."""
    families = defaultdict(list)
    for task in sorted(tasks, key=lambda task: uniform(seed, task.id)):
        families[task.family].append(task)
    places = {
        task: (turn + uniform(seed, family, turn)) / len(members)
        for family, members in families.items()
        for turn, task in enumerate(members)
    }
    return sorted(places, key=places.__getitem__)


class Splits(Suite):
    """An environment's training, validation and held-out tasks, as one suite."""

    env: dict[str, Any]
    sizes: dict[Split, int]
    seed: int

    @cached_property
    def whole(self) -> Suite:
        whole: Suite = build("env", self.env)
        return whole

    @cached_property
    def suites(self) -> dict[Split, Suite]:
        whole = self.whole
        settings = whole.split_settings()
        return {
            split: build("env", {**self.env, **settings[split]}) if settings else whole
            for split in SPLITS
        }

    @property
    def blocks(self) -> bool:
        return self.suites["train"].blocks

    @property
    def scoring(self) -> str | None:
        return self.whole.scoring

    def tasks(self) -> list[Task]:
        return self._chosen[0]

    def opening(self, task: Task) -> str:
        return self.suites[split_of(task)].opening(own_task(task))

    def check(self, tasks: Sequence[Task]) -> None:
        for split, suite in self.suites.items():
            suite.check([own_task(task) for task in tasks if split_of(task) == split])

    def notes(self) -> list[str]:
        notes = [note for suite in self.suites.values() for note in suite.notes()]
        if left_out := self._chosen[1]:
            notes.append(
                f"{left_out:,} task(s) could not be drawn for training or validation, being "
                "near-duplicates of a task in a later split."
            )
        return list(dict.fromkeys(notes))

    def draw_from(self, other: "Splits") -> None:
        """Takes over the tasks of a suite that differs only in its sizes, to read them once."""
        self._pools.update(other._pools)

    @cached_property
    def _pools(self) -> dict[Split, list[Task]]:
        return {}

    @cached_property
    def _chosen(self) -> tuple[list[Task], int]:
        chosen: list[Task] = []
        left_out = 0
        # Held-out tasks come first, so that keeping the splits apart never changes them.
        for split in filter(self.sizes.get, reversed(SPLITS)):
            taken = {it for task in chosen for it in (task.cluster, task.content_hash)}
            pool = self._pools[split] = self._pools.get(split) or self._pool(split)
            free = [it for it in pool if not {it.cluster, it.content_hash} & taken]
            if len(free) < _FEWEST:
                raise InputError(
                    f"Only {len(free)} task(s) are left for the {split} split, once "
                    "near-duplicates are kept apart. Give more tasks, or more groups."
                )
            left_out += len(pool) - len(free)
            drawn = playing_order(free, self.seed)[: self.sizes[split]]
            chosen += [replace(task, id=f"{split}/{task.id}") for task in drawn]
        return chosen, left_out

    def _pool(self, split: Split) -> list[Task]:
        tasks = self.suites[split].tasks()
        if self.whole.split_settings():
            return tasks
        groups = sorted({task.cluster for task in tasks}, key=lambda it: uniform(self.seed, it))
        own = set(groups[SPLITS.index(split) :: len(SPLITS)])
        return [task for task in tasks if task.cluster in own]


class SplitPlayer(Player):
    """Plays each task with the player of its own split."""

    def __init__(self, splits: Splits, player_of: Callable[[Suite], Player]) -> None:
        self._players = {split: player_of(suite) for split, suite in splits.suites.items()}
        self.takes_any_replies = self._players["train"].takes_any_replies

    @property
    def calls(self) -> tuple[int, int]:
        return self._players["train"].calls

    def first_prompt(self, task: Task) -> tuple[str, str]:
        return self._of(task).first_prompt(own_task(task))

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        return self._of(task).identity(own_task(task))

    def grading(self, task: Task) -> JsonValue:
        return self._of(task).grading(own_task(task))

    def skill_identity(self, skill: Sequence[str]) -> str:
        return self._players["train"].skill_identity(skill)

    def skill_notes(self, skill: Skill) -> Sequence[str]:
        return self._players["train"].skill_notes(skill)

    def notices(self) -> Sequence[Notice]:
        return [notice for player in self._players.values() for notice in player.notices()]

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        return await self._of(task).play(own_task(task), skill, calls)

    async def close(self) -> None:
        for player in self._players.values():
            await player.close()

    def _of(self, task: Task) -> Player:
        return self._players[split_of(task)]


def own_task(task: Task) -> Task:
    return Task(own_id(task), task.content_hash, task.family, task.cluster)
