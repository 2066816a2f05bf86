"""A skill as the files of a skills folder, with any items in the places of its own."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from skillrc._base.errors import InputError
from skillrc.executors._assignment import Installed
from skillrc.executors._programs._workspace import is_executable, walk
from skillrc.skills._block import join
from skillrc.skills._checkpoint import read_checkpoint
from skillrc.skills._folder import listed, real
from skillrc.skills._skill import Skill

LIMIT_MB = 50
LIMIT_FILES = 2000
_NAME = re.compile(r"^[\"']?name[\"']?[ \t]*:[ \t]*[\"']?([^\"'#\n]*)", re.MULTILINE)
_DESCRIPTION = re.compile(r"^[\"']?description[\"']?[ \t]*:", re.MULTILINE)
_ONLY_ON_REQUEST = re.compile(r"^disable-model-invocation:\s*true", re.MULTILINE)
_SUPPORT = ("scripts", "references", "reference", "assets", "templates", "examples")
# These hold a skill's tests and their answers.
_PRIVATE = ("evals", "outputs")


def declared_name(text: str) -> str | None:
    found = _NAME.search(text)
    return found[1].strip() or None if found else None


class Package:
    def __init__(self, skill: Skill, tasks: Path | None) -> None:
        """`tasks` is the task file, which must never be installed."""
        self._skill, self._tasks = skill, tasks and real(tasks)
        self._main = next(iter(skill.heads))
        self._folder = self._main.parent
        name = declared_name(skill.heads[self._main]) or real(self._folder).name
        self.name = re.sub(r"[^\w-]+", "-", name).strip("-")[:64] or "skill"

    @staticmethod
    def suits(skill: Skill) -> bool:
        """Agents choose a skill by its description."""
        main = next(iter(skill.heads), None)
        return bool(main and main.suffix != ".mdc" and _DESCRIPTION.search(skill.heads[main]))

    def files(self, items: Sequence[str]) -> list[Installed]:
        """The nth item stands where the skill's own nth does, so all arms have one layout."""
        homes = [origin.file for origin in self._skill.origins]
        own = (self._skill.as_written, self._skill.items)
        is_in_order = any(tuple(items) == it[: len(items)] for it in own)
        if len(set(homes)) > 1 and not is_in_order and set(items) <= {*own[0], *own[1]}:
            raise InputError(
                "Ranked items cannot be put back into the side files of a skills folder. Use "
                "presentation=as_written, or executor.install=AGENTS.md."
            )
        bodies: dict[Path, list[str]] = {file: [] for file in self._skill.heads}
        for index, item in enumerate(items):
            bodies[homes[min(index, len(homes) - 1)]].append(item)
        texts = [
            Installed(self._name_of(file), f"{self._skill.heads[file]}{join(body)}\n".encode())
            for file, body in bodies.items()
        ]
        return [*texts, *self._as_they_are]

    def notes(self) -> Iterator[str]:
        yield (
            "A control keeps the skill's front matter, so that it loads alike. The agent decides "
            "whether to read the rest."
        )
        if self._as_they_are:
            names = listed((file.path for file in self._as_they_are), most=20)
            yield (
                "These side files are left as they are in the controls, so what they add counts "
                f"as context and not as content: {names}."
            )
        if self._shares_its_folder:
            yield (
                f"{listed([self._main.name])} has no folder of its own, so besides its Markdown "
                f"side files only those that it names under {'/, '.join(_SUPPORT)}/ are "
                "installed. Move it to NAME/SKILL.md to install all that lies beside it."
            )
        if _ONLY_ON_REQUEST.search(self._skill.heads[self._main]):
            yield "With disable-model-invocation, the skill loads only if a task's prompt calls it."

    def _name_of(self, file: Path) -> str:
        return "SKILL.md" if file == self._main else os.path.relpath(file, self._folder)

    @cached_property
    def _shares_its_folder(self) -> bool:
        """With a project, whose answers and checks are no part of the skill."""
        others = filter(None, (self._tasks, real(Path.cwd())))
        is_project = any(it.is_relative_to(real(self._folder)) for it in others)
        return is_project or self._main.name.lower() != "skill.md"

    @cached_property
    def _as_they_are(self) -> list[Installed]:
        files: list[Installed] = []
        size, taken = 0, {self._tasks, *map(real, self._skill.heads)}
        checkpoint = read_checkpoint(self._main)
        if checkpoint and checkpoint.recipe:
            # Each task's skill is prepared from them, and the agent gets only that.
            return files
        try:
            for name in self._candidates():
                path = real(self._folder / name)
                if path.is_file() and path.is_relative_to(real(self._folder)) and path not in taken:
                    size += path.stat().st_size
                    if size > LIMIT_MB * 1_000_000 or len(files) >= LIMIT_FILES:
                        raise InputError(
                            f"The skill's folder {self._folder} is over the limit of {LIMIT_MB} MB "
                            f"or {LIMIT_FILES:,} files. Move out what the agent does not need."
                        )
                    files.append(Installed(name, path.read_bytes(), is_executable(path)))
        except OSError as error:
            raise InputError(f"A side file of the skill cannot be read: {error}.") from None
        return files

    def _candidates(self) -> Iterator[str]:
        if self._shares_its_folder:
            text = join(self._skill.items)
            tops = (top for top in _SUPPORT if (self._folder / top).is_dir())
            names = (f"{top}/{name}" for top in tops for name in walk(self._folder / top))
            return (name for name in names if name in text)
        return (
            name
            for name in walk(self._folder, ".git", ".venv")
            if "/." not in f"/{name}" and name.partition("/")[0] not in _PRIVATE
        )
