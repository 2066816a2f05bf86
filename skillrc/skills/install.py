"""Puts a skill, or its control, where an agent program looks for it."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.front_matter import declared_name
from skillrc.base.paths import real_path
from skillrc.base.skill_files import MARKDOWN
from skillrc.base.text import printable
from skillrc.executors.programs.workspace import is_executable, walk
from skillrc.executors.protocol import Installed
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.contents import LIMIT_MB, PLUGIN_PATH, Contents, StudyFiles
from skillrc.skills.folder import name_list, normalised
from skillrc.skills.library import INSTALLED_APART
from skillrc.skills.read import UNTRUE_IN_A_SKILLS_FOLDER, read_skill
from skillrc.skills.skill import Skill, join
from skillrc.skills.stand_ins import inert, is_kept, stand_in, without_hooks

_ONLY_ON_REQUEST = re.compile(r"^disable-model-invocation:\s*true", re.MULTILINE)
_NEVER_ON_REQUEST = re.compile(r"^user-invocable:\s*false", re.MULTILINE)
_SUPPORT = ("scripts", "references", "reference", "assets", "templates", "examples")
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CONTROLS = ("placebo", "irrelevant")

_PROMPT = "prompt"


class Package:
    """One skill as the files of its folder, with any items in the places of its own."""

    def __init__(self, skill: Skill, study: StudyFiles, content: str, library: Path | None) -> None:
        self._skill, self._study, self._content, self._library = skill, study, content, library
        self._main = next(iter(skill.heads))
        self.name = skill.name if study.whole_skill else skill.declared_name
        self.head, self.size = skill.heads[self._main], len(skill.items)

    def files(self, items: Sequence[str]) -> list[Installed]:
        """The files to install. The nth item takes the place of the skill's nth, in every arm."""
        files, own = dict(self._unchanged), self._bodies(self._skill.as_written)
        for file, body in self._bodies(items).items():
            name = self._contents.name_of(file)
            if name in files and (body != own[file] or self._content in _CONTROLS):
                # A side file's front matter loads nothing, and may hold data.
                is_dropped = self._content in _CONTROLS and file.name.lower() != "skill.md"
                head = "" if is_dropped and file != self._main else self._skill.heads[file]
                head = without_hooks(head) if self._content in _CONTROLS else head
                text = _saved_like(self._own[name].content, f"{head}{body}\n")
                files[name] = Installed(name, text, files[name].executable)
        return list(files.values())

    def placed(self, items: Sequence[str], place: str) -> Iterator[Installed]:
        """The files, by their paths in the task's folder."""
        for file in self.files(items):
            content = file.content
            if self._study.whole_skill and file.path.lower().endswith(MARKDOWN):
                # Claude Code fills this in only for a plugin, and these are a project's skills.
                text = content.decode(errors="surrogateescape")
                text = PLUGIN_PATH.sub(lambda it: self._plugin_path(it, place), text)
                content = text.encode(errors="surrogateescape")
            yield replace(file, path=self._path(place, file.path), content=content)

    def _plugin_path(self, found: re.Match[str], place: str) -> str:
        target = self._contents.root / found[1].lstrip("/")
        if not (found[1] and os.path.exists(target)):  # noqa: PTH110
            return found[0]
        return self._path(place, os.path.relpath(target, real_path(self._main.parent)))

    def _path(self, place: str, name: str) -> str:
        path = f"{place}{self.name}/{name}"
        if not (self._study.whole_skill and name.startswith("../")):
            return path
        if not (path := os.path.normpath(path)).startswith(f"{place.partition('/')[0]}/"):
            raise InputError(
                f"{self.name} needs {name_list([name])}, which would lie among the task's own "
                f"files once the skill is in {place}. Move it into the skill's folder."
            )
        return path

    def notes(self) -> Iterator[str]:
        """Each arm has notes of its own, on what it keeps."""
        found, of = self._contents, f"of {self.name}"
        texts = set(map(found.name_of, self._skill.heads))
        others = [it for name, it in self._own.items() if name not in texts and not it.is_link]
        if self._content in _CONTROLS:
            kept = [it.path for it in others if self._is_kept(it)]
            note = f"The {self._content} control {of} keeps its front matter and its files' names"
            note += f", and these files as they are: {name_list(kept)}." if kept else "."
            if replaced := [it.path for it in others if it.path not in kept]:
                note += (
                    f" {len(replaced):,} script(s) and other file(s) are stand-ins of like size, "
                    f"which say that they are not available: {name_list(replaced)}."
                )
            yield note
        elif self._content == "mixed" and others:
            yield (
                f"Every mix has the {len(others):,} other file(s) {of} as they are, so a passage's "
                f"effect is that with the scripts at hand: {name_list(it.path for it in others)}."
            )
        if found.private:
            yield f"No arm gets these tests, results or keys {of}: {name_list(found.private)}."
        if found.of_the_agent:
            yield (
                f"{self.name} names {name_list(found.of_the_agent)}, which no arm gets, since an "
                "agent would load it unasked. Move what the skill needs into its own folder."
            )
        if found.unnamed:
            yield (
                f"These are not installed, since {self.name} does not name them and they lie among "
                f"tests, inputs or results: {name_list(found.unnamed)}. To install one, give its "
                "path in the skill, or keep the tests and their inputs in evals/."
            )
        if _ONLY_ON_REQUEST.search(self.head):
            yield f"With disable-model-invocation, {self.name} loads only if a prompt calls it."

    def _bodies(self, items: Sequence[str]) -> dict[Path, str]:
        homes = [origin.file for origin in self._skill.origins]
        bodies: dict[Path, list[str]] = {file: [] for file in self._skill.heads}
        for index, item in enumerate(items):
            bodies[homes[min(index, len(homes) - 1)]].append(item)
        return {file: join(body) for file, body in bodies.items()}

    @cached_property
    def _contents(self) -> Contents:
        found = Contents(self._skill, self._study, self._library)
        if found.outside:
            raise InputError(
                f"{name_list(found.outside)} in {found.folder} is a symlink that leaves the "
                "skill's folder. Put a copy in its place, or remove it."
            )
        return found

    @cached_property
    def _own(self) -> dict[str, Installed]:
        files = self._contents.files
        names = {real_path(it): name for name, it in files.items() if not it.is_symlink()}
        own = {name: _read(name, file) for name, file in files.items()}
        # A script finds its imports from where it really lies, so a link to one stays a link.
        for name, file in files.items():
            target = file.is_symlink() and file not in self._skill.heads and real_path(file)
            if target and target in names and files[names[target]] not in self._skill.heads:
                link = os.path.relpath(names[target], PurePosixPath(name).parent)
                own[name] = Installed(name, link.encode(), is_link=True)
        return own

    @cached_property
    def _unchanged(self) -> dict[str, Installed]:
        """This arm's files, before any items are put in."""
        if self._content not in _CONTROLS:
            return self._own
        return {
            name: it
            if it.is_link or self._is_kept(it)
            else Installed(name, stand_in(name, it.content, it.executable), it.executable)
            for name, it in self._own.items()
        }

    def _is_kept(self, file: Installed) -> bool:
        return file.path in self._contents.inputs or is_kept(file.path, file.content)


class _PartialPackage(Package):
    """`executor.whole_skill=false`, which studies that began with it keep, or their keys would
    change: Markdown is always rebuilt from items, and other files are the same in every arm.
    """

    def files(self, items: Sequence[str]) -> list[Installed]:
        texts = [
            Installed(
                "SKILL.md" if file == self._main else os.path.relpath(file, self._main.parent),
                f"{self._skill.heads[file]}{body}\n".encode(),
            )
            for file, body in self._bodies(items).items()
        ]
        return [*texts, *self._own.values()]

    def notes(self) -> Iterator[str]:
        yield (
            "With executor.whole_skill=false, files of the skill may be missing, and a control "
            "keeps the front matter and these files as they are, so what they add counts as "
            f"context and not as content: {name_list(self._own, most=20) or 'none'}."
        )

    @cached_property
    def _own(self) -> dict[str, Installed]:
        folder, tasks = self._main.parent, self._study.tasks and real_path(self._study.tasks)
        if (checkpoint := read_checkpoint(self._main)) and checkpoint.recipe:
            return {}
        others = filter(None, (tasks, real_path(Path.cwd())))
        is_project = any(it.is_relative_to(real_path(folder)) for it in others)
        if is_project or self._main.name.lower() != "skill.md":
            text, tops = join(self._skill.items), (it for it in _SUPPORT if (folder / it).is_dir())
            names = [
                n for it in tops for name in walk(folder / it) if (n := f"{it}/{name}") in text
            ]
        else:
            names = [it for it in walk(folder, ".git", ".venv") if "/." not in f"/{it}"]
            names = [it for it in names if it.partition("/")[0] not in ("evals", "outputs")]
        taken = {tasks, *map(real_path, self._skill.heads)}
        return {
            name: _read(name, path)
            for name in names
            if (path := real_path(folder / name)).is_file()
            and path.is_relative_to(real_path(folder))
            and path not in taken
        }


class Installer:
    """Delivers a skill's items to an agent program: in its prompt, a rules file or a folder."""

    def __init__(
        self,
        places: Sequence[str],
        source: Path | None,
        study: StudyFiles,
        content: str = "true",
        leave_out: str | None = None,
    ) -> None:
        """`source` is the user's skill or library, and `content` the arm."""
        self._places, self._source, self._study = places, source, study
        self._content, self._leave_out = content, leave_out

    @cached_property
    def place(self) -> str:
        """The first of the executor's install locations that suits the skill."""
        for place in self._places:
            if not _is_a_folder(place):
                return place
            if self._skill and self._skill.has_description:
                return f"{place.rstrip('/')}/"
        raise InputError(
            f"executor.install={self._places[0]} is a skills folder, which takes a SKILL.md with a "
            "name and a description in its front matter. Add them, or set "
            "executor.install=AGENTS.md or executor.install=prompt."
        )

    def text(self, items: Sequence[str]) -> str:
        """The text that goes into the prompt. Empty if the skill is installed as files."""
        return join(self._inert(items)) if items and self.place == _PROMPT else ""

    def files(self, items: Sequence[str]) -> tuple[Installed, ...]:
        if not items or self.place == _PROMPT:
            return ()
        if self._packages:
            shares = self._shares(self._inert(items))
            placed = (it for package, own in shares for it in package.placed(own, self.place))
            # Several skills may need the same file of their library.
            return tuple({it.path: it for it in placed}.values())
        # A Cursor rule is loaded by its front matter too.
        heads = self._skill.heads.values() if self._skill and self.place.endswith(".mdc") else ()
        text = f"{next(iter(heads), '')}{join(self._inert(items))}\n"
        return (Installed(self.place, text.encode()),)

    def _inert(self, items: Sequence[str]) -> Sequence[str]:
        """The items, of which only the skill's own may have the agent run or read anything."""
        if not (self._study.whole_skill and self._content in (*_CONTROLS, "mixed")):
            return items
        skill = self._skill if self._content == "mixed" else None
        own = {*skill.as_written, *skill.items} if skill else set()
        return [it if it in own else inert(it) for it in items]

    def names(self, items: Sequence[str]) -> tuple[str, ...]:
        """The skills that `files` puts in a skills folder."""
        return tuple(package.name for package, _ in self._shares(items))

    def call(self, program: str) -> str:
        """The words that open a prompt to make the agent load the skill. `program` is a preset."""
        if len(self._packages) != 1:
            raise InputError(
                "content=forced calls one skill, and this is a library of several. Name one of "
                "them as skill=, or leave forced out."
                if self._packages
                else f"content=forced calls a skill in a skills folder, and this one goes to "
                f"{self.place}, where it is always loaded. Leave forced out, or give a SKILL.md "
                "with a description and set executor.install to a skills folder."
            )
        (package,) = self._packages
        if program == "claude_code" and not _NEVER_ON_REQUEST.search(package.head):
            return f"/{package.name} "
        # Codex knows a skill by the name in its front matter.
        if program == "codex" and declared_name(package.head) == package.name:
            return f"${package.name} "
        return f"First read {self.place}{package.name}/SKILL.md, and follow it.\n\n"

    def notes(self) -> Iterator[str]:
        """What the user should know about the installation."""
        if self.place == _PROMPT:
            yield "The agent program gets the skill in its prompt."
        elif self._packages:
            if self._skill and self._skill.library:
                yield f"{INSTALLED_APART} in {self.place}."
            else:
                yield f"The skill is installed as {self.place}{self._packages[0].name}."
            yield from (note for package in self._packages for note in package.notes())
        else:
            yield f"The skill is installed in {self.place}, after what a task has there."

    def still_holds(self, note: str) -> bool:
        """Whether a note from reading the skill, which assumes a prompt, is true as installed."""
        return not (self._packages and any(it in note for it in UNTRUE_IN_A_SKILLS_FOLDER))

    def confirm_room_in(self, folder: Path) -> None:
        """Refuses a task's folder where the skill cannot be installed."""
        if self.place != _PROMPT and not real_path(folder / self.place).is_relative_to(
            real_path(folder)
        ):
            raise InputError(
                f"{self.place} is a symlink that leaves a task's folder, so the skill "
                "cannot be installed there. Put a copy in its place."
            )
        for package in self._packages:
            if os.path.lexists(folder / self.place / package.name):
                raise InputError(
                    f"A task's folder has another {self.place}{package.name}, where the skill "
                    "would go. Rename one of them, or add that path to env.hide."
                )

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
        if file.name == "SKILL.md" and self._name and declared_name(text) == self._name:
            return True
        main = self._skill.origins[0].file
        pairs = zip(self._skill.items, self._skill.origins, strict=True)
        items = [item for item, origin in pairs if origin.file == main]
        found = sum(len(item) for item in items if item in text)
        return real_path(file) == real_path(main) or found >= 0.9 * sum(map(len, items))

    @cached_property
    def _name(self) -> str | None:
        return declared_name(next(iter(self._skill.heads.values()), "")) if self._skill else None

    @cached_property
    def _skill(self) -> Skill | None:
        """The skill as read, or None for a memory object or a pipe."""
        path = self._source and Path(os.path.expanduser(self._source))  # noqa: PTH111
        return (
            read_skill(path, self._leave_out)
            if path and (path.is_file() or path.is_dir())
            else None
        )

    @cached_property
    def _packages(self) -> list[Package]:
        if not (self._skill and self.place[-1] == "/"):
            return []
        kind = Package if self._study.whole_skill else _PartialPackage
        skills = self._skill.members.values() or [self._skill]
        return [kind(it, self._study, self._content, self._skill.library) for it in skills]

    def _shares(self, items: Sequence[str]) -> Iterator[tuple[Package, Sequence[str]]]:
        """Each skill with its items. A skill that a budget has left no item is not installed."""
        if not (self._skill and self._packages):
            return
        own = (self._skill.as_written, self._skill.items)
        is_in_order = any(tuple(items) == it[: len(items)] for it in own)
        is_spread = len({origin.file for origin in self._skill.origins}) > 1
        if is_spread and not is_in_order and set(items) <= {*own[0], *own[1]}:
            raise InputError(
                "Ranked items cannot be put back into the side files of a skills folder. Use "
                "presentation=as_written, or executor.install=AGENTS.md."
            )
        for package in self._packages:
            size = len(items) if package is self._packages[-1] else package.size
            if items:
                yield package, items[:size]
            items = items[size:]


def other_files(skill: Skill, study: StudyFiles) -> list[str]:
    """The files without items that an agent is given with the skill."""
    if not study.whole_skill:
        files = _PartialPackage(skill, study, "true", None).files(skill.as_written)
        return [file.path for file in files[len(skill.heads) :]]
    found = Contents(skill, study).files.items()
    return [name for name, it in found if it not in skill.heads and not name.startswith("../")]


def _read(name: str, file: Path) -> Installed:
    try:
        return Installed(name, file.read_bytes(), is_executable(file))
    except OSError as error:
        raise InputError(f"A file of the skill cannot be read: {error}.") from None


def _saved_like(original: bytes, text: str) -> bytes:
    """The text with the file's byte-order mark and line ends, on which an agent may stumble."""
    mark = next(filter(original.startswith, _MARKS), b"")
    encoding = _MARKS.get(mark, "utf-8")
    if "\r\n".encode(encoding) in original:
        text = text.replace("\n", "\r\n")
    return mark + text.encode(encoding)


def _is_a_folder(place: str) -> bool:
    return place.endswith("/") or PurePosixPath(place).name == "skills"


def _contamination(place: Path) -> InputError:
    return InputError(
        f"The skill is also at {printable(str(place), '?')}, where "
        "the agent would find it in every arm, the one without a skill included. Move it out "
        "for the time of the study."
    )
