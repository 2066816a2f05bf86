"""Chooses a skill's items for a task: retrievers, and memory systems written in Python."""

import importlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, Self

from skillrc.base.errors import InputError
from skillrc.base.settings import OBJECT, Settings, described, import_file

_EXAMPLE = "as in skill=memory.py:MyMemory or skill=package.module:memory"


class Retriever(Protocol):
    def rank(self, items: Sequence[str], query: str) -> list[int]:
        """The items' indices, best first. The query is the task's first observation."""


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


class AsWritten(Settings):
    def rank(self, items: Sequence[str], query: str) -> list[int]:
        return list(range(len(items)))


class Bm25(Settings):
    """Okapi BM25 over lower-cased words, split at whitespace. Ties keep the skill's order."""

    def rank(self, items: Sequence[str], query: str) -> list[int]:
        scores = _index(tuple(items)).get_scores(query.lower().split())
        return sorted(range(len(items)), key=lambda index: -scores[index])


@lru_cache(maxsize=8)
def _index(items: tuple[str, ...]) -> Any:
    from rank_bm25 import BM25Okapi

    return BM25Okapi([item.lower().split() for item in items])


def names_an_object(skill: Path) -> bool:
    """Whether the skill is a Python object, given as FILE.py:NAME or MODULE:NAME."""
    return bool(OBJECT.fullmatch(str(skill))) and not skill.expanduser().exists()


def refuse_source_code(skill: Path) -> None:
    """Refuses a .py file without an object's name, which would be audited as if it were advice."""
    if skill.suffix == ".py":
        raise InputError(
            f"{skill} is Python code. Name the object that retrieves, as in "
            f"skill={skill}:MyMemory. If the code itself is the skill, save it as Markdown."
        )


class LoadedMemory:
    """A user's memory system. Its modules are kept apart from those of a copy of its folder."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._modules: dict[str, ModuleType] = {}
        self.memory: Memory

    def retrieve(self, task: Query) -> list[object]:
        with self.imports():
            found = self.memory.retrieve(task)
            if isinstance(found, set | frozenset):
                return sorted(found)
            return [found] if isinstance(found, str | bytes | dict) else list(found or ())

    @contextmanager
    def imports(self) -> Iterator[None]:
        folder, before = self._folder or Path.cwd(), set(sys.modules)
        sys.modules.update(self._modules)
        sys.path.append(str(folder))
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            for name in sys.modules.keys() - before if self._folder else ():
                top = folder / name.partition(".")[0]
                if name in self._modules or top.is_dir() or top.with_suffix(".py").is_file():
                    self._modules[name] = sys.modules.pop(name)


def load_memory(skill: Path) -> LoadedMemory:
    """Imports the memory object. A class or a factory function is called without arguments."""
    source, _, name = str(skill).rpartition(":")
    file = Path(source).expanduser().absolute() if source.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"The skill's file {file} does not exist. Check the path.")
    loaded = LoadedMemory(file and file.parent)
    try:
        with loaded.imports():
            found = getattr(import_file(file) if file else importlib.import_module(source), name)
            made = isinstance(found, type) or (callable(found) and not hasattr(found, "retrieve"))
            loaded.memory = found() if made else found
    except Exception as error:
        raise InputError(
            f"skill={skill} cannot be loaded ({described(error)}). Name an object, or a class "
            f"that takes no arguments, {_EXAMPLE}"
        ) from None
    if not callable(getattr(loaded.memory, "retrieve", None)):
        raise InputError(f"skill={skill} has no method retrieve(task). Give it one.")
    return loaded


def retrieve(memory: LoadedMemory, query: Query) -> tuple[str, ...]:
    """The memory's items for a task. Its failures become input errors."""
    try:
        items = memory.retrieve(query)
    except Exception as error:
        raise InputError(
            f"The skill's retrieve failed on the task {query.id} ({described(error)}). Mend it; "
            "no episode was played."
        ) from None
    if wrong := [item for item in items if not isinstance(item, str)]:
        raise InputError(
            f"The skill's retrieve gave a {type(wrong[0]).__name__} for the task {query.id}. "
            "Return a string, or a list of strings."
        )
    texts = (str(item).encode(errors="replace").decode().strip() for item in items)
    return tuple(filter(None, texts))
