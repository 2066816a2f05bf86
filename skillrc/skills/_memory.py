"""A Python object that stands in for a skill's file."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, Self

from skillrc._base.errors import InputError
from skillrc._base.secrets import redact

_OBJECT = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<name>\w+)")
_EXAMPLE = "as in skill=memory.py:MyMemory or skill=package.module:memory"


class Query(str):
    """A task's first observation, which also knows the task's `id` and `family`."""

    id: str
    family: str

    @classmethod
    def _of(cls, text: str, id: str, family: str) -> Self:
        query = cls(text)
        query.id, query.family = id, family
        return query


class Memory(Protocol):
    def retrieve(self, task: Query) -> str | Iterable[str] | None:
        """The items for this task, best first. The same task must always get the same ones."""


def names_an_object(skill: Path) -> bool:
    return bool(_OBJECT.fullmatch(str(skill))) and not skill.expanduser().exists()


def load_memory(skill: Path) -> Memory:
    """A class, or a function that makes the object, is called without arguments."""
    module_name, _, name = str(skill).rpartition(":")
    folder = Path.cwd()
    if module_name.endswith(".py"):
        file = Path(module_name).expanduser().absolute()
        if not file.is_file():
            raise InputError(f"The skill's file {file} does not exist. Check the path.")
        folder, module_name = file.parent, f"_skill_{file.stem}"
    sys.path.append(str(folder))
    try:
        if module_name.startswith("_skill_"):
            # By path, since a file called memory.py or random.py must not meet another of its name.
            spec = importlib.util.spec_from_file_location(module_name, file)
            assert spec
            assert spec.loader
            sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(module_name)
        found = getattr(module, name)
        made = isinstance(found, type) or (callable(found) and not hasattr(found, "retrieve"))
        memory: Memory = found() if made else found
    except Exception as error:
        raise InputError(
            f"skill={skill} cannot be loaded ({_described(error)}). Name an object, or a class "
            f"that takes no arguments, {_EXAMPLE}"
        ) from None
    if not callable(getattr(memory, "retrieve", None)):
        raise InputError(f"skill={skill} has no method retrieve(task). Give it one.")
    return memory


def retrieve(memory: Memory, query: Query) -> tuple[str, ...]:
    try:
        found = memory.retrieve(query)
        items = [found] if isinstance(found, str | bytes | dict) else list(found or ())
    except Exception as error:
        raise InputError(
            f"The skill's retrieve failed on the task {query.id} ({_described(error)}). Mend it; "
            "no episode was played."
        ) from None
    if wrong := [item for item in items if not isinstance(item, str)]:
        raise InputError(
            f"The skill's retrieve gave a {type(wrong[0]).__name__} for the task {query.id}. "
            "Return a string, or a list of strings."
        )
    texts = (str(item).encode(errors="replace").decode().strip() for item in items)
    return tuple(filter(None, texts))


def _described(error: Exception) -> str:
    return redact(f"{type(error).__name__}: {error}")[:300]
