"""ScienceWorld's tasks and games."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, JsonValue, ValidationError, field_validator

from skillrc.base.errors import InputError, suggest
from skillrc.base.files import write_atomically
from skillrc.base.hashing import digest, file_hash
from skillrc.base.settings import Count
from skillrc.envs.protocol import Environment, Game, Split, Step, Task
from skillrc.envs.scienceworld.jvm import (
    Claim,
    EngineError,
    Jvm,
    Pool,
    find_jar,
    find_java,
    shared_pool,
)

DEMONSTRATIONS = Path(__file__).with_name("demonstrations.yaml")

_INSTRUCTION = (
    "You are doing a science task in a text game. On each turn, reply with exactly one line: "
    'either a command for the game, or your own reasoning after the word "think:".\n\n'
    "The rooms are the hallway, kitchen, bathroom, bedroom, living room, art studio, workshop, "
    "greenhouse, foundry and outside. In a command, OBJ is a thing that you see or carry."
)
_TELEPORT = "teleport to ROOM: go to any room at once"
_ELECTRICAL = (
    "connect OBJ to OBJ: join two terminals, as in battery anode to red wire terminal 1",
    "disconnect OBJ",
)
_COMMANDS = (
    "go to ROOM: walk through an open door",
    "look around, look at OBJ, look in OBJ, read OBJ, inventory, task",
    "open OBJ, close OBJ: a container, or the door to a room",
    "pick up OBJ, put down OBJ, move OBJ to OBJ",
    "pour OBJ in OBJ, dunk OBJ in OBJ, mix OBJ: for containers and liquids",
    "activate OBJ, deactivate OBJ, use OBJ on OBJ, eat OBJ, flush OBJ",
    "wait: let ten moments pass; wait1: let one pass",
    "focus on OBJ: name a thing that the task asks for. Focusing on any other fails the task",
)
_CLOSING = "If the game lists numbered meanings of a command, reply with the number alone."
_ANNOUNCEMENT = "Your own task comes in the next message."

_CATALOGUE_FORMAT = 1

_MENU = "Ambiguous request"
_CHOICE = re.compile(r"^(\d+):\t", re.MULTILINE)
_NOT_UNDERSTOOD = ("No known action matches", "Unknown action.")

# Part of every task's hash. Raise it when the JVM's options or the game's rules change a result.
_VERSION = 2
_EASY = ("noElectricalAction", "openDoors", "selfWateringFlowerPots", "teleportAction")
_PRESETS = {"easy": _EASY, "none": ()}
_SIMPLIFICATIONS = (*_PRESETS, *_EASY, "openContainers")
_ELECTRICAL_TYPES = ("power-component", "test-conductivity")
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
        return _write_briefing(self._world(task.id).simplifications.split(","), demonstrations)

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

    def _world(self, task_id: str) -> "World":
        name, _, variation = task_id.rpartition("/")
        chosen = {it for given in self.simplifications for it in _PRESETS.get(given, [given])}
        if name.startswith(_ELECTRICAL_TYPES):
            # As the simulator's own preset does, since these tasks need wires.
            chosen.discard("noElectricalAction")
        return World(name, int(variation), ",".join(sorted(chosen)))

    def _hash(self, world: "World") -> str:
        jar = self._catalogue.jar
        return digest(_VERSION, jar, world.type, world.variation, world.simplifications)

    @cached_property
    def _catalogue(self) -> "_Catalogue":
        jar = find_jar()
        find_java()
        try:
            return _catalogue_of(jar)
        except EngineError as error:
            raise InputError(str(error)) from None


def _require_known(key: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"env.{key} has no {name}. {suggest(name, known)}")


@dataclass(frozen=True)
class World:
    type: str
    variation: int
    simplifications: str


class ScienceGame:
    def __init__(self, pool: Pool, world: World, *, keeps_score: bool = False) -> None:
        self._pool, self._world, self._keeps_score = pool, world, keeps_score
        self._claim = Claim()
        self._moves: list[tuple[str, Step]] = []

    def reset(self) -> Step:
        with self._pool.lend(self._claim) as (jvm, _), jvm.simulator() as simulator:
            self._moves = [("", self._load(simulator))]
        return self._moves[0][1]

    def step(self, command: str) -> Step:
        with self._simulator() as simulator:
            step = self._play(simulator, command, self._moves[-1][1])
        self._moves.append((command, step))
        return step

    def close(self) -> None:
        self._claim.active = False

    @contextmanager
    def _simulator(self) -> Iterator[Any]:
        """A simulator in this game's state. The moves are replayed if its JVM was taken."""
        with self._pool.lend(self._claim) as (jvm, is_own):
            step = None
            for command, before in [] if is_own else self._moves:
                with jvm.simulator() as simulator:
                    step = self._play(simulator, command, step) if step else self._load(simulator)
                if step != before:
                    raise EngineError("ScienceWorld gave another world for the same actions.")
            with jvm.simulator() as simulator:
                yield simulator

    def _load(self, simulator: Any) -> Step:
        world = self._world
        if error := simulator.load(world.type, world.variation, world.simplifications, False):
            raise EngineError(f"ScienceWorld cannot load {world}: {error}")
        # The package's reset makes this move too.
        room = self._play(simulator, "look around", Step("", [], done=False, score=0.0))
        goal = simulator.getTaskDescription().strip()
        return Step(f"{goal}\n\n{room.observation}", [], room.done, room.score)

    def _play(self, simulator: Any, command: str, last: Step) -> Step:
        if last.admissible and command not in last.admissible:
            # An open menu would swallow the command. Closing it takes no time.
            simulator.step("")
        observation = simulator.step(command.encode(errors="replace").decode()).strip()
        # The simulator catches its own crashes, and would then score them like a wrong focus.
        if not (state := simulator.freeActionTaskDesc()).startswith("Task Description"):
            raise EngineError(f"ScienceWorld broke on {command[:100]!r}: {state}")
        points = round(100 * simulator.getScore())
        failed = points < 0
        return Step(
            observation,
            _CHOICE.findall(observation) if observation.startswith(_MENU) else [],
            done=failed or simulator.getCompleted(),
            score=(last.score if self._keeps_score else 0.0) if failed else points / 100,
            understood=not observation.startswith(_NOT_UNDERSTOOD),
        )


def _write_briefing(simplifications: Collection[str], demonstrations: Sequence[int]) -> str:
    teleports = "teleportAction" in simplifications
    commands = [
        *[_TELEPORT] * teleports,
        *_COMMANDS,
        *(() if "noElectricalAction" in simplifications else _ELECTRICAL),
    ]
    examples = [
        f"Example {place}:\n{_transcripts()[number]['teleporting' if teleports else 'walking']}"
        for place, number in enumerate(demonstrations, start=1)
    ]
    return "\n\n".join([_INSTRUCTION, "\n".join(commands), _CLOSING, *examples, _ANNOUNCEMENT])


@cache
def _transcripts() -> list[dict[str, str]]:
    transcripts: list[dict[str, str]] = yaml.safe_load(DEMONSTRATIONS.read_text(encoding="utf-8"))
    return transcripts


# The catalogue of tasks


class _TaskType(BaseModel):
    splits: dict[str, list[int]]
    goals: list[str]
    """The goal of each variation."""


class _Catalogue(BaseModel):
    jar: str
    """The hash of the jar."""
    types: dict[str, _TaskType]


@cache
def _catalogue_of(jar: Path) -> _Catalogue:
    """The jar's task types, with their splits and goals. They are cached on disk."""
    name = file_hash(jar)[:24]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skillrc")
    path = folder / f"scienceworld-{_CATALOGUE_FORMAT}" / f"{name}.json"
    with suppress(OSError, ValidationError):
        return _Catalogue.model_validate_json(path.read_bytes())
    catalogue = _Catalogue(jar=name, types=_list_task_types())
    with suppress(OSError):
        write_atomically(path, catalogue.model_dump_json())
    return catalogue


def _list_task_types() -> dict[str, _TaskType]:
    jvm, types = Jvm(), {}
    try:
        with jvm.simulator() as simulator:
            # Loading seeds the generator, by which some goals shuffle the things that they name.
            simulator.load("boil", 0, "", False)
            for name in list(simulator.getTaskNames()):
                # The splits are those of the current type. Setting it spares us a world's loading.
                getattr(simulator, "taskStr_$eq")(name)
                splits = {
                    split: _numbers(getattr(simulator, f"getVariations{split.title()}")())
                    for split in ("train", "dev", "test")
                }
                maker = simulator.taskMaker().getTask(name).get()
                set_up = maker.setupGoals
                goals = [set_up(n).description().strip() for n in range(maker.numCombinations())]
                types[name] = _TaskType(splits=splits, goals=goals)
    finally:
        jvm.stop()
    return types


def _numbers(java_list: Any) -> list[int]:
    """Read a Java list in one call, where iterating would take a call for each item."""
    return [int(it) for it in json.loads(java_list.toString())]
