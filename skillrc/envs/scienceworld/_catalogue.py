"""The jar's task types, with their splits and goals. One JVM lists them, once for each jar."""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from skillrc._base.atomic import write_atomically
from skillrc.envs.scienceworld._jvm import Jvm

_FORMAT = 1


class TaskType(BaseModel):
    splits: dict[str, list[int]]
    goals: list[str]
    """By variation."""


class Catalogue(BaseModel):
    jar: str
    """Its hash."""
    types: dict[str, TaskType]


@cache
def catalogue_of(jar: Path) -> Catalogue:
    name = hashlib.sha256(jar.read_bytes()).hexdigest()[:24]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skillrc")
    path = folder / f"scienceworld-{_FORMAT}" / f"{name}.json"
    with suppress(OSError, ValidationError):
        return Catalogue.model_validate_json(path.read_bytes())
    catalogue = Catalogue(jar=name, types=_ask_the_simulator())
    with suppress(OSError):
        write_atomically(path, catalogue.model_dump_json())
    return catalogue


def _ask_the_simulator() -> dict[str, TaskType]:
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
                types[name] = TaskType(splits=splits, goals=goals)
    finally:
        jvm.stop()
    return types


def _numbers(java_list: Any) -> list[int]:
    """In one call, where iterating would take one for each."""
    return [int(it) for it in json.loads(java_list.toString())]
