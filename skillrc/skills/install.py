"""Puts a skill, or its control, where an agent program looks for it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.text import printable
from skillrc.executors.programs.workspace import is_executable, walk
from skillrc.executors.protocol import Installed
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.folder import MARKDOWN, name_list, normalised, real_path
from skillrc.skills.read import UNTRUE_IN_A_SKILLS_FOLDER, read_skill
from skillrc.skills.skill import Skill, join

LIMIT_MB = 50
_LIMIT_FILES = 2000
_NAME = re.compile(r"^[\"']?name[\"']?[ \t]*:[ \t]*[\"']?([^\"'#\n]*)", re.MULTILINE)
_DESCRIPTION = re.compile(r"^[\"']?description[\"']?[ \t]*:", re.MULTILINE)
_ONLY_ON_REQUEST = re.compile(r"^disable-model-invocation:\s*true", re.MULTILINE)
_SUPPORT = ("scripts", "references", "reference", "assets", "templates", "examples")
# These hold a skill's tests and their answers.
_PRIVATE = ("evals", "outputs")

_PROMPT = "prompt"


class Package:
    """A skill as the files of a skills folder, with any items in the places of its own."""

    def __init__(self, skill: Skill, tasks: Path | None) -> None:
        """`tasks` is the task file, which must never be installed."""
        self._skill, self._tasks = skill, tasks and real_path(tasks)
        self._main = next(iter(skill.heads))
        self._folder = self._main.parent
        name = _declared_name(skill.heads[self._main]) or real_path(self._folder).name
        self.name = re.sub(r"[^\w-]+", "-", name).strip("-")[:64] or "skill"

    @staticmethod
    def suits(skill: Skill) -> bool:
        """Whether the skill has a description, by which agents choose from a skills folder."""
        main = next(iter(skill.heads), None)
        return bool(main and main.suffix != ".mdc" and _DESCRIPTION.search(skill.heads[main]))

    def files(self, items: Sequence[str]) -> list[Installed]:
        """The files to install. The nth item takes the place of the skill's nth, in every arm."""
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
        return [*texts, *self._unchanged_files]

    def notes(self) -> Iterator[str]:
        yield (
            "A control keeps the skill's front matter, so that it loads alike. The agent decides "
            "whether to read the rest."
        )
        if self._unchanged_files:
            names = name_list((file.path for file in self._unchanged_files), most=20)
            yield (
                "These side files are left as they are in the controls, so what they add counts "
                f"as context and not as content: {names}."
            )
        if self._shares_its_folder:
            yield (
                f"{name_list([self._main.name])} has no folder of its own, so besides its Markdown "
                f"side files only those that it names under {'/, '.join(_SUPPORT)}/ are "
                "installed. Move it to NAME/SKILL.md to install all that lies beside it."
            )
        if _ONLY_ON_REQUEST.search(self._skill.heads[self._main]):
            yield "With disable-model-invocation, the skill loads only if a task's prompt calls it."

    def _name_of(self, file: Path) -> str:
        return "SKILL.md" if file == self._main else os.path.relpath(file, self._folder)

    @cached_property
    def _shares_its_folder(self) -> bool:
        """Whether the folder is also a project's, whose answers and checks must stay out."""
        others = filter(None, (self._tasks, real_path(Path.cwd())))
        is_project = any(it.is_relative_to(real_path(self._folder)) for it in others)
        return is_project or self._main.name.lower() != "skill.md"

    @cached_property
    def _unchanged_files(self) -> list[Installed]:
        """The side files that hold no items, and so are the same in the controls."""
        files: list[Installed] = []
        size, taken = 0, {self._tasks, *map(real_path, self._skill.heads)}
        checkpoint = read_checkpoint(self._main)
        if checkpoint and checkpoint.recipe:
            # Each task's skill is prepared from them, and the agent gets only that.
            return files
        try:
            for name in self._candidates():
                path = real_path(self._folder / name)
                if (
                    path.is_file()
                    and path.is_relative_to(real_path(self._folder))
                    and path not in taken
                ):
                    size += path.stat().st_size
                    if size > LIMIT_MB * 1_000_000 or len(files) >= _LIMIT_FILES:
                        raise InputError(
                            f"The skill's folder {self._folder} is over the limit of {LIMIT_MB} MB "
                            f"or {_LIMIT_FILES:,} files. Move out what the agent does not need."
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


class Installer:
    """Delivers a skill's items to an agent program: in its prompt, a rules file or a folder."""

    def __init__(self, places: Sequence[str], source: Path | None, tasks: Path | None) -> None:
        """`source` is the user's skill, and `tasks` their task file."""
        self._places, self._source, self._tasks = places, source, tasks

    @cached_property
    def place(self) -> str:
        """The first of the executor's install locations that suits the skill."""
        for place in self._places:
            if not _is_a_folder(place):
                return place
            if self._skill and Package.suits(self._skill):
                return f"{place.rstrip('/')}/"
        raise InputError(
            f"executor.install={self._places[0]} is a skills folder, which takes a SKILL.md with a "
            "name and a description in its front matter. Add them, or set "
            "executor.install=AGENTS.md or executor.install=prompt."
        )

    def text(self, items: Sequence[str]) -> str:
        """The text that goes into the prompt. Empty if the skill is installed as files."""
        return join(items) if items and self.place == _PROMPT else ""

    def files(self, items: Sequence[str]) -> tuple[Installed, ...]:
        if not items or self.place == _PROMPT:
            return ()
        if package := self._package:
            return tuple(
                Installed(f"{self.place}{package.name}/{it.path}", it.content, it.executable)
                for it in package.files(items)
            )
        # A Cursor rule is loaded by its front matter too.
        heads = self._skill.heads.values() if self._skill and self.place.endswith(".mdc") else ()
        return (Installed(self.place, f"{next(iter(heads), '')}{join(items)}\n".encode()),)

    def names(self, items: Sequence[str]) -> tuple[str, ...]:
        """The skills that `files` puts in a skills folder."""
        return (self._package.name,) if items and self._package else ()

    def notes(self, folders: Iterable[Path]) -> Iterator[str]:
        """What the user should know about the installation. `folders` are the tasks' folders."""
        if self.place == _PROMPT:
            yield "The agent program gets the skill in its prompt."
        elif self._package:
            yield f"The skill is installed as {self.place}{self._package.name}."
            yield from self._package.notes()
        else:
            yield f"The skill is installed in {self.place}, after what a task has there."
        if self.place != _PROMPT and any((folder / ".git").is_dir() for folder in folders):
            yield (
                "In a task's git repository the installed skill is an uncommitted change. If the "
                "agent commits it, a check of git's status or history can fail in every arm but "
                "none, which lowers gain and context. executor.install=prompt avoids that."
            )

    def still_holds(self, note: str) -> bool:
        """Whether a note from reading the skill, which assumes a prompt, is true as installed."""
        return not (self._package and note.startswith(UNTRUE_IN_A_SKILLS_FOLDER))

    def confirm_room_in(self, folder: Path) -> None:
        """Refuses a task's folder where the skill cannot be installed, or is present already."""
        if self.place != _PROMPT and not real_path(folder / self.place).is_relative_to(
            real_path(folder)
        ):
            raise InputError(
                f"{folder / self.place} is a symlink that leaves the task's folder, so the skill "
                "cannot be installed there. Put a copy in its place."
            )
        if self._package and os.path.lexists(own := folder / self.place / self._package.name):
            raise _contamination(own)
        self.confirm_absent(folder)

    def confirm_absent(self, place: Path) -> None:
        """Refuses a copy of the skill in a file or folder that the agent reads in every arm."""
        try:
            if self._skill and place.exists():
                self._search(place)
        except OSError as error:
            raise InputError(f"{place} cannot be searched for the skill: {error}.") from None

    def _search(self, place: Path) -> None:
        files = [place]
        if place.is_dir():
            files = [place / name for name in walk(place, ".git", "node_modules")]
            # Skills are often linked into a skills folder.
            files += [link / "SKILL.md" for link in files if link.is_symlink()]
        for file in files:
            is_text = file.suffix.lower() in MARKDOWN or file.name == ".cursorrules"
            if is_text and file.is_file() and self._is_a_copy(file):
                raise _contamination(file)

    def _is_a_copy(self, file: Path) -> bool:
        assert self._skill
        try:
            text = normalised(read_text(file, "file", limit_mb=LIMIT_MB))
        except InputError:
            return False
        if file.name == "SKILL.md" and self._name and _declared_name(text) == self._name:
            return True
        main = self._skill.origins[0].file
        pairs = zip(self._skill.items, self._skill.origins, strict=True)
        items = [item for item, origin in pairs if origin.file == main]
        found = sum(len(item) for item in items if item in text)
        return real_path(file) == real_path(main) or found >= 0.9 * sum(map(len, items))

    @cached_property
    def _name(self) -> str | None:
        return _declared_name(next(iter(self._skill.heads.values()), "")) if self._skill else None

    @cached_property
    def _skill(self) -> Skill | None:
        """The skill as read, or None for a memory object or a pipe."""
        path = self._source and Path(os.path.expanduser(self._source))  # noqa: PTH111
        return read_skill(path) if path and (path.is_file() or path.is_dir()) else None

    @cached_property
    def _package(self) -> Package | None:
        return Package(self._skill, self._tasks) if self._skill and self.place[-1] == "/" else None


def _declared_name(text: str) -> str | None:
    found = _NAME.search(text)
    return found[1].strip() or None if found else None


def _is_a_folder(place: str) -> bool:
    return place.endswith("/") or PurePosixPath(place).name == "skills"


def _contamination(place: Path) -> InputError:
    return InputError(
        f"The skill is also at {printable(str(place), '?')}, where "
        "the agent would find it in every arm, the one without a skill included. Move it out "
        "for the time of the study."
    )
