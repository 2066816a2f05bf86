import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, field_validator

from skillrc._base.errors import InputError, suggest
from skillrc._base.hashing import digest
from skillrc._base.settings import Count
from skillrc.envs._protocol import Environment, Game, Split, Task
from skillrc.envs.scienceworld._briefing import write_briefing
from skillrc.envs.scienceworld._catalogue import Catalogue, catalogue_of
from skillrc.envs.scienceworld._game import ScienceGame, World
from skillrc.envs.scienceworld._jvm import EngineError, find_jar, find_java
from skillrc.envs.scienceworld._pool import shared_pool

# Part of every task's hash. Raise it when the JVM's options or the game's rules change a result.
_VERSION = 2
_EASY = ("noElectricalAction", "openDoors", "selfWateringFlowerPots", "teleportAction")
_PRESETS = {"easy": _EASY, "none": ()}
_SIMPLIFICATIONS = (*_PRESETS, *_EASY, "openContainers")
_ELECTRICAL = ("power-component", "test-conductivity")
# No command starts or ends with one of these, and chat models like to put them around it.
_WRAPPING = " \t>*`.\"'\u201c\u201d"
_LABEL = re.compile(r"\A(?:action|command)\**:", re.IGNORECASE)


class ScienceWorld(Environment):
    split: Literal["train", "dev", "test"] = "test"
    types: tuple[str, ...] = ()
    simplifications: tuple[str, ...] = ("easy",)
    wrong_focus: Literal["zero", "keep"] = "zero"
    jvms: Count = 8
    max_steps: Count = 100
    max_calls: Count = 200

    has_demonstrations = True
    lists_admissible = False
    fewest_steps = 4

    @field_validator("types", "simplifications", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return given.replace(",", " ").split() if isinstance(given, str) else given or ()

    @property
    def blocks(self) -> bool:
        return True

    def tasks(self) -> list[Task]:
        _require_known("simplifications", self.simplifications, _SIMPLIFICATIONS)
        types = self._catalogue.types
        _require_known("types", self.types, [*types])
        tasks = []
        for name in sorted({*self.types} or types):
            # Goals of the same words differ only in the order of two planes, or of two boxes.
            goals = [" ".join(sorted(re.findall(r"-?\w+", it))) for it in types[name].goals]
            # The find and life-span tasks repeat a few goals, and differ in what there is to find.
            goals_differ = not name.startswith(("find-", "lifespan-"))
            for variation in types[name].splits[self.split]:
                task_id = f"{name}/{variation}"
                cluster = f"{name}/{goals.index(goals[variation])}" if goals_differ else task_id
                tasks.append(Task(task_id, self._hash(self._world(task_id)), name, cluster))
        return tasks

    def check(self, tasks: Sequence[Task]) -> None:
        for task in tasks[:1]:
            try:
                with closing(self.open(task)) as game:
                    game.reset()
            except EngineError as error:
                raise InputError(str(error)) from None

    def opening(self, task: Task) -> str:
        """The goal, without the first room, which would take a JVM to see."""
        world = self._world(task.id)
        return self._catalogue.types[world.type].goals[world.variation]

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        return write_briefing(self._world(task.id).simplifications.split(","), demonstrations)

    def open(self, task: Task) -> Game:
        if self._hash(world := self._world(task.id)) != task.content_hash:
            raise InputError(
                "The scienceworld package changed after the study was planned. Install the "
                "version that it began with, or start another study."
            )
        return ScienceGame(shared_pool(self.jvms), world, keeps_score=self.wrong_focus == "keep")

    def command(self, task: Task, line: str) -> str:
        return _LABEL.sub("", line.strip(_WRAPPING)).strip(_WRAPPING)

    def seat(self) -> AbstractAsyncContextManager[object]:
        return shared_pool(self.jvms).seats()

    def grading(self) -> JsonValue:
        return {"wrong_focus": self.wrong_focus}

    def default_skill(self, representation: str) -> Path:
        if representation != "insights":
            raise InputError(
                f"ScienceWorld has no default {representation}. Use representation=insights, or "
                "name a skill with skill=PATH: `skillrc skill distill` makes one."
            )
        return Path(__file__).with_name("insights.jsonl")

    def is_for_training(self, task: Task) -> bool | None:
        name, _, variation = task.id.rpartition("/")
        if not (variation.isdecimal() and (known := self._catalogue.types.get(name))):
            return None
        return int(variation) in known.splits["train"]

    def training_settings(self) -> Mapping[str, str]:
        return {} if self.split == "train" else {"split": "train"}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]]:
        if self.split != "test":
            raise InputError(f"env.split={self.split} is not held out in evolution. Leave it out.")
        return {"train": {"split": "train"}, "validation": {"split": "dev"}, "held_out": {}}

    def _world(self, task_id: str) -> World:
        name, _, variation = task_id.rpartition("/")
        chosen = {it for given in self.simplifications for it in _PRESETS.get(given, [given])}
        if name.startswith(_ELECTRICAL):
            # As the simulator's own preset does, since these tasks need wires.
            chosen.discard("noElectricalAction")
        return World(name, int(variation), ",".join(sorted(chosen)))

    def _hash(self, world: World) -> str:
        jar = self._catalogue.jar
        return digest(_VERSION, jar, world.type, world.variation, world.simplifications)

    @cached_property
    def _catalogue(self) -> Catalogue:
        jar = find_jar()
        find_java()
        try:
            return catalogue_of(jar)
        except EngineError as error:
            raise InputError(str(error)) from None


def _require_known(key: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"env.{key} has no {name}. {suggest(name, known)}")
