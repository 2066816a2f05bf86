"""Makes a copy of a task's folder that lacks the study's skills, answers and results.

It is made once and cached. Agents and graders then take it for the task's folder.
"""

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from skillrc.base.errors import InputError
from skillrc.base.files import remove
from skillrc.base.hashing import digest, file_hash
from skillrc.base.paths import real_path
from skillrc.envs.tasks.copies import Likeness, Original, Text, is_a_document, is_a_main_file
from skillrc.envs.tasks.history import History, Version, state_of
from skillrc.executors.programs.git import GitError
from skillrc.executors.programs.workspace import (
    copy_entry,
    is_copied_in,
    is_executable,
    link_target,
    walk,
)

# Part of the cache's keys. Raise it when the copies change.
_VERSION = 1
_UNUSED_SECONDS = 7 * 24 * 3600
_FEWEST_WORDS = 10
# Of a study, and of a virtual environment, which leads back to the original folder.
_SIGNS = ("launches/0001.json", "pyvenv.cfg")
_LOG_OF_A_JOB = re.compile(r"nohup\.out|slurm-[\d_]+\.out")
_LARGEST_DOCUMENT = 50_000_000


@dataclass(frozen=True)
class Private:
    """What no task's folder may show."""

    skills: tuple[tuple[Path, ...], ...] = ()
    """Of each, the main file and then its other files and folders."""
    paths: tuple[Path, ...] = ()
    of_the_project: tuple[Path, ...] = ()
    """Hidden only where the task file is. In another folder they are part of the task."""


@dataclass(frozen=True)
class Cleaned:
    folder: Path
    content: str | None
    """The hash of its files. None if only its history differs from the original's."""
    hidden: list[str]


class Hider:
    """Finds what is private in one folder. Names are relative to it."""

    def __init__(self, folder: Path, private: Private, task_files: Iterable[Path]) -> None:
        self._folder, task_files = folder, tuple(task_files)
        self._is_project = any(it.is_relative_to(folder) for it in task_files)
        self._skills = [
            Original(
                real_path(main),
                [os.path.relpath(real_path(it), real_path(main).parent) for it in others],
            )
            for main, *others in private.skills
            if main.is_file()
        ]
        paths = [*task_files, *private.paths, *(it for skill in private.skills for it in skill)]
        paths += private.of_the_project if self._is_project else ()
        paths += [it for skill in private.skills for path in skill for it in _twins(path, folder)]
        # A link is hidden as well as its target. A task's folder may lie in a skill's.
        places = {
            place for it in paths for place in (real_path(it), real_path(it.parent) / it.name)
        }
        self._places = {it for it in places if not folder.is_relative_to(it)}
        self._hidden = {
            it.relative_to(folder).as_posix() for it in self._places if it.is_relative_to(folder)
        }
        self._repositories: list[str] = []
        self.entries = dict(self._walk(folder, ""))
        """What the folder holds, but for git's files and the private paths."""

    def cleaned(self, cache_root: Path, confirm_link: Callable[[Path], None]) -> Cleaned | None:
        """None if there is nothing to hide."""
        pasted = self._find_copies()
        states = {it: state_of(self._folder / it / ".git") for it in self._repositories}
        is_in_the_files = bool(self._hidden)
        # A .git that is a file is never copied, so neither is the history that it points to.
        has_history = any(it and (self._folder / k / ".git").is_dir() for k, it in states.items())
        if not (is_in_the_files or pasted or (self._skills and has_history)):
            return None
        files = {k: self._entry(it) for k, it in self._shown().items()}
        texts = [(it.name, it.words, it.others, it.main.name) for it in self._skills]
        key = digest(_VERSION, files, states, sorted(self._hidden), texts)
        place = cache_root / digest(str(self._folder)) / key
        if not _is_whole(place):
            self._make(place, [it for it in states if states[it]], pasted, confirm_link)
        with suppress(OSError):
            place.touch()
        found = json.loads((place / "found.json").read_bytes())
        return found and Cleaned(place / "folder", *found)

    def _make(
        self,
        place: Path,
        repositories: list[str],
        pasted: list[str],
        confirm_link: Callable[[Path], None],
    ) -> None:
        place.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if place.exists() and not _is_whole(place):
            remove(place)
        for old in place.parent.parent.glob("*/*"):
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    shutil.rmtree(old)
        with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
            made = Path(scratch, "made")
            (made / "folder").mkdir(parents=True)
            try:
                found = self._fill(made / "folder", repositories, pasted, confirm_link)
            except GitError as error:
                raise InputError(
                    f"The git history of {self._folder} cannot be copied without the skill and "
                    f"the answers: {error}. Use a full clone, or leave it out with "
                    f"env.hide=[{os.path.relpath(self._folder / '.git')}]."
                ) from None
            if not found:
                remove(made / "folder")
            (made / "found.json").write_text(json.dumps(found))
            (made / "count").write_text(str(len([*walk(made)])))
            try:
                made.rename(place)
            except OSError:
                # Another job may have been quicker.
                if not _is_whole(place):
                    raise

    def _fill(
        self,
        to: Path,
        repositories: list[str],
        pasted: list[str],
        confirm_link: Callable[[Path], None],
    ) -> tuple[str | None, list[str]] | None:
        is_in_the_files = bool(self._hidden)
        histories = {
            it: History(self._folder / it / ".git", to / it / ".git")
            for it in sorted(repositories, key=len, reverse=True)
            if not self._is_hidden(it)
        }
        versions: set[tuple[str, str]] = set()
        for at, history in histories.items():
            versions |= self._search(history, at)
        for name in pasted:
            if not self._is_hidden(name):
                raise InputError(
                    f"{self._folder / name} holds the skill's text amid other text, so every arm "
                    "would read it, the one without a skill included. Take the skill out of that "
                    f"file, or hide the whole file with env.hide=[{name}]."
                )
        shown = self._shown()
        is_in_the_files = is_in_the_files or shown.keys() != self.entries.keys()
        if not (self._hidden or versions or any(map(self._has_strays, histories.values()))):
            return None
        for name, source in shown.items():
            if source.is_symlink():
                confirm_link(source)
            if source.is_dir() and (not source.is_symlink() or is_copied_in(source, self._folder)):
                (to / name).mkdir(exist_ok=True)
            else:
                copy_entry(source, to / name, self._folder)

        def is_hidden(at: str, it: Version) -> bool:
            return self._is_hidden(at + it.path) or (at + it.path, it.id) in versions

        # A submodule comes before the repository that names its commits.
        ids: dict[str, str] = {}
        for at, history in histories.items():
            ids |= history.write(partial(is_hidden, at), ids)
        content = digest({k: self._entry(it) for k, it in shown.items()})
        past = {at + it.path for at, history in histories.items() for it in history.versions}
        return content if is_in_the_files else None, self._names(past, versions)

    def _names(self, past: set[str], versions: set[tuple[str, str]]) -> list[str]:
        """What is hidden, as the user is told. `past` has every path of the history."""
        past = {it for it in past if self._is_hidden(it)}
        past |= {str(it) for name in past for it in PurePosixPath(name).parents}
        outermost = (it for it in self._hidden if not self._is_hidden(it.rpartition("/")[0]))
        found = (it for it in outermost if it in past or os.path.lexists(self._folder / it))
        earlier = {f"earlier versions of {k}" for k, _ in versions if not self._is_hidden(k)}
        return [*sorted(found), *sorted(earlier)]

    # The files

    def _walk(self, folder: Path, prefix: str) -> Iterator[tuple[str, Path]]:
        def skips(name: str) -> bool:
            path, name = folder / name, prefix + name
            if path.name == ".git":
                if name not in self._hidden:
                    self._repositories.append(name.removesuffix(".git"))
                return True
            is_stray = self._is_project and (
                any((path / it).exists() for it in _SIGNS)
                if path.is_dir()
                else bool(_LOG_OF_A_JOB.fullmatch(name))
            )
            is_linked = path.is_symlink() and any(map(real_path(path).is_relative_to, self._places))
            is_named = any(it.named_part(name) for it in self._skills)
            if is_stray or is_linked or is_named or path in self._places:
                self._hidden.add(name)
            return name in self._hidden

        for name in walk(folder, skips=skips):
            yield prefix + name, (path := folder / name)
            if path.is_symlink() and path.is_dir() and is_copied_in(path, self._folder):
                yield from self._walk(real_path(path), f"{prefix}{name}/")

    def _find_copies(self) -> list[str]:
        """Hide the copies of a skill. It returns the files that hold one amid other text."""
        pasted = []
        for name, text in self._documents.items():
            for skill, likeness in self._likenesses(name, text):
                if likeness == "copy" or (likeness == "pasted" and is_a_main_file(name)):
                    self._hide_copy(name, skill)
                elif likeness == "pasted":
                    pasted.append(name)
        return pasted

    @cached_property
    def _documents(self) -> dict[str, Text]:
        if not self._skills:
            return {}
        # Skills are often linked into a skills folder.
        linked = {
            f"{k}/SKILL.md": it / "SKILL.md" for k, it in self.entries.items() if it.is_symlink()
        }
        return {
            name: Text(path.read_bytes())
            for name, path in (self.entries | linked).items()
            if is_a_document(name) and path.is_file() and path.stat().st_size < _LARGEST_DOCUMENT
        }

    def _likenesses(self, name: str, text: Text) -> Iterator[tuple[Original, Likeness]]:
        for skill in self._skills:
            if likeness := skill.likeness(text, may_be_named=is_a_main_file(name)):
                yield skill, likeness

    def _hide_copy(self, name: str, skill: Original | None, at: str = "") -> None:
        """Hide it with its side files. `at` is the repository, whose root is no skill's own."""
        path = PurePosixPath(name)
        parent, beside = path.parent, list[str]()
        if is_a_main_file(name) and parent != PurePosixPath(at):
            is_named = "skills" in parent.parent.parts or (skill and parent.name == skill.name)
            if is_named or str(parent) not in self.entries:
                self._hidden.add(str(parent))
            elif skill and is_a_main_file(skill.main.name):
                beside = [it.name for it in skill.main.parent.iterdir()]
        elif skill and path.name == skill.main.name:
            beside = [it for it in skill.others if it.partition("/")[0] not in (".", "..")]
        self._hidden |= {name, *(str(parent / it) for it in beside)}

    def _is_hidden(self, name: str) -> bool:
        name = name.rstrip("/")
        while name and name not in self._hidden:
            name = name.rpartition("/")[0]
        return bool(name)

    def _shown(self) -> dict[str, Path]:
        """The entries that stay: no link to a hidden one, nor a folder of nothing else."""
        if not self._hidden:
            return self.entries
        for name, path in self.entries.items():
            if path.is_symlink() and self._is_hidden(
                os.path.relpath(real_path(path), self._folder)
            ):
                self._hidden.add(name)
        shown = {k: it for k, it in self.entries.items() if not self._is_hidden(k)}
        emptied = {str(it) for name in self._hidden for it in PurePosixPath(name).parents}
        emptied = {it for it in emptied & shown.keys() if not shown[it].is_symlink()}
        for name in shown.keys() - emptied:
            emptied -= {*map(str, PurePosixPath(name).parents)} if emptied else set()
        return {name: path for name, path in shown.items() if name not in emptied}

    def _entry(self, path: Path) -> list[object]:
        link = link_target(path, self._folder) if path.is_symlink() else None
        if not path.is_file():
            return [link]
        if path not in self._hashes:
            self._hashes[path] = file_hash(path)
        return [link, self._hashes[path], is_executable(path)]

    @cached_property
    def _hashes(self) -> dict[Path, str]:
        return {}

    # The history

    def _search(self, history: History, at: str) -> set[tuple[str, str]]:
        """Hide the paths that private files have had. It returns single versions to hide too."""
        versions: set[tuple[str, str]] = set()
        paths: dict[str, set[str]] = {}
        for it in history.versions:
            if is_a_document(it.path) and self._skills:
                paths.setdefault(it.id, set()).add(at + it.path)
        for name in {at + it.path for it in history.versions}:
            self._hidden.update(filter(None, (it.named_part(name) for it in self._skills)))
        for content, raw in history.read(paths):
            text = Text(raw)
            for name in paths[content]:
                now = self._documents.get(name)
                is_current = now and now.words == text.words
                for skill, likeness in self._likenesses(name, text):
                    # AGENTS.md is still the skill if we are given another of its versions.
                    is_its_place = not is_a_main_file(name) and Path(name).name == skill.main.name
                    if likeness == "copy" and (now is None or is_its_place):
                        self._hide_copy(name, skill, at)
                    # Skills that are written from one template are partly alike.
                    elif likeness != "part" or not (is_a_main_file(name) or is_current):
                        versions.add((name, content))
        versions |= self._follow_renames(history, at)
        self._hide_stale_copies(history, paths)
        return versions

    def _follow_renames(self, history: History, at: str) -> set[tuple[str, str]]:
        versions, known = set(), -1
        while known < len(self._hidden):
            known = len(self._hidden)
            for old in list(history.renames(lambda it: self._is_hidden(at + it))):
                name = at + old.path
                if name in self.entries:
                    versions.add((name, old.id))
                else:
                    self._hide_copy(name, None, at)
        return versions

    def _hide_stale_copies(self, history: History, paths: dict[str, set[str]]) -> None:
        """Hide a file that is an earlier version of a skill, as CLAUDE.md may be of AGENTS.md."""
        mains = {it.main.name for it in self._skills}
        ids = [
            content
            for content, names in paths.items()
            if any(Path(it).name in mains and self._is_hidden(it) for it in names)
        ]
        earlier = {Text(raw).words for _, raw in history.read(ids)}
        for name, text in self._documents.items():
            if len(text.words) >= _FEWEST_WORDS and text.words in earlier:
                self._hide_copy(name, None)

    def _has_strays(self, history: History) -> bool:
        texts = (Text(raw) for _, raw in history.read(history.strays()) if b"\0" not in raw)
        return any(any(self._likenesses("SKILL.md", it)) for it in texts)


def _twins(path: Path, folder: Path) -> Iterator[Path]:
    """For a path in another worktree of the folder's repository, the same path in the folder."""
    for root in (real_path(path), *real_path(path).parents):
        if (root / ".git").is_file():
            git_dir = os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
            if real_path(root / git_dir).is_relative_to(folder / ".git/worktrees"):
                yield folder / real_path(path).relative_to(root)
            return


def _is_whole(place: Path) -> bool:
    """Whether a copy is cached. A cleaner of old files may have taken some of it."""
    try:
        return int((place / "count").read_text()) == len([*walk(place, skips="count".__eq__)])
    except (OSError, ValueError):
        return False
