"""Which files of a skill's folder are the skill, and which are a study's or nobody's."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, file_hash
from skillrc.executors.programs.workspace import is_executable
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.folder import is_file, real_path
from skillrc.skills.skill import Skill

LIMIT_MB = 50
_LIMIT_FILES = 10_000
_LARGEST_SEARCHED = 1_000_000

LICENCE = re.compile(r"(licen[cs]e|copying|notice)(\.\w+)?", re.IGNORECASE)
# These patterns are for a path within the skill's folder.
_LITTER = re.compile(
    r"(.*/)?(\.git|\.hg|\.svn|\.venv|__pycache__|\.\w+_cache|\.DS_Store|\._.*|.*\.swp|.*~)"
    r"|\.(github|idea|vscode|claude|agents|codex|gemini|cursor|\w+-plugin|skillrc.*)"
    r"|[^/]*\.log|nohup\.out"
)
_PRIVATE = re.compile(
    r"(evals|outputs|[^/]*-workspace)(/.*)?"
    r"|(.*/)?(evals\.json|skillrc\.yaml|\.(envrc|netrc|npmrc|pypirc|ssh|aws))"
    r"|(.*/)?\.env(\.(?!example|sample|template)[^/]*)?"
)
_USUAL = re.compile(
    r"scripts|references?|assets|templates|examples|agents|requirements\.txt|package\.json"
    r"|.*/__init__\.py"
)
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts")


class StudyFiles(NamedTuple):
    """The files of a study, which may lie inside the skill's folder."""

    tasks: Path | None = None
    checks: tuple[Path, ...] = ()
    """The grader's scripts."""
    private: tuple[Path, ...] = ()
    """Hidden tests and the studies' folders."""
    whole_skill: bool = True
    """The executor's setting of that name."""


class Contents:
    """The files of one skill: all of its folder, but for tests, answers, keys and caches.

    Answers tend to lie beside the task file and the checks. So a folder that holds one of those
    gives only what the skill names, in its text or in a file that is already part of it.
    """

    def __init__(self, skill: Skill, study: StudyFiles, library: Path | None = None) -> None:
        self._main = next(iter(skill.heads))
        self.folder = self._main.parent
        study = _with_copies(study, real_path(self.folder))
        self._root = real_path(library or self.folder)
        self._private = {real_path(it) for it in (study.tasks, *study.private) if it}
        self._shared = {real_path(it).parent for it in (study.tasks, *study.checks) if it}
        self._owns_folder = self._main.name.lower() == "skill.md"
        if not self._owns_folder:
            self._shared.add(real_path(self.folder))
        if real_path(self.folder) in self._shared:
            # A project keeps its own scripts there too.
            self._shared.add(real_path(self.folder / "scripts"))
        self.files: dict[str, Path] = {}
        """By the path at which each is installed."""
        self.private: list[str] = []
        self.unnamed: list[str] = []
        """What lies in a shared folder, and is not known to be the skill's."""
        self.outside: list[str] = []
        """Links that leave the folder that the user named."""
        self._size = 0
        try:
            self._collect(skill)
        except OSError as error:
            raise InputError(f"A file of the skill cannot be read: {error}.") from None

    def name_of(self, file: Path) -> str:
        return "SKILL.md" if file == self._main else os.path.relpath(file, self.folder)

    @cached_property
    def hash(self) -> str:
        files = sorted(self.files.items())
        return digest([(name, file_hash(it), is_executable(it)) for name, it in files])

    def _collect(self, skill: Skill) -> None:
        for file in skill.heads:
            if not self._is_private(self.name_of(file)):
                self.files[self.name_of(file)] = file
        checkpoint = read_checkpoint(self._main)
        if checkpoint and checkpoint.recipe:
            # Each task's skill is prepared from the other files, and the agent gets only that.
            return
        self._enter("", (real_path(self.folder),))
        searched: set[str] = set()
        while self.unnamed and (new := self.files.keys() - searched):
            searched |= new
            text = "\n".join(_text(self.files[it]) for it in new if not LICENCE.fullmatch(it))
            for name in [it for it in self.unnamed if _is_named(self.folder / it, text)]:
                self.unnamed.remove(name)
                self._take(name, (real_path(self.folder),))

    def _enter(self, prefix: str, parents: tuple[Path, ...]) -> None:
        for path in sorted((self.folder / prefix).iterdir()):
            name = prefix + path.name
            if _LITTER.fullmatch(name) or self.name_of(path) in self.files:
                continue
            is_usual = self._owns_folder and (_USUAL.fullmatch(name) or LICENCE.fullmatch(name))
            if self._is_private(name):
                self.private.append(name)
            elif parents[-1] in self._shared and not is_usual:
                self.unnamed.append(name)
            else:
                self._take(name, parents)

    def _take(self, name: str, parents: tuple[Path, ...]) -> None:
        path, real = self.folder / name, real_path(self.folder / name)
        if real in parents or not real.exists() or (real / "pyvenv.cfg").exists():
            return
        if not (real.is_relative_to(self._root) or real.is_relative_to(parents[0])):
            self.outside.append(name)
        elif real.is_dir():
            self._enter(f"{name}/", (*parents, real))
        elif real.is_file():
            self.files[name] = path
            self._size += real.stat().st_size
            if self._size > LIMIT_MB * 1_000_000 or len(self.files) > _LIMIT_FILES:
                raise InputError(
                    f"The skill's folder {self.folder} is over the limit of {LIMIT_MB} MB or "
                    f"{_LIMIT_FILES:,} files. Move out what the agent does not need."
                )

    def _is_private(self, name: str) -> bool:
        own, real = real_path(self.folder), real_path(self.folder / name)
        # A link gives nothing that its target would not.
        names = (name, os.path.relpath(real, own))
        inside = (it for it in (real, *real.parents) if not own.is_relative_to(it))
        is_a_study = any(real.glob("launches/0001.*"))
        return any(map(_PRIVATE.fullmatch, names)) or is_a_study or bool(self._private & {*inside})


def version_of(skill: Skill, study: StudyFiles) -> str:
    """A hash of the whole skill: its files, their modes and its front matter, sent or not."""
    return digest([*_parts(skill, study)])


def _parts(skill: Skill, study: StudyFiles) -> Iterator[object]:
    for one in skill.members.values() or [skill]:
        yield one.as_written, [*one.heads.values()]
        main = next(iter(one.heads), Path())
        # A pipe can be read only once.
        if is_file(main) and (one.has_description or main.name.lower() == "skill.md"):
            try:
                yield Contents(one, study, skill.library).hash
            except (InputError, OSError):
                # Such a folder cannot be installed, so only its text can reach an executor.
                continue


def _with_copies(study: StudyFiles, folder: Path) -> StudyFiles:
    """Adds the copies of the study's files, for a skill from another checkout of the project."""
    signs = (it / sign for it in (folder, *folder.parents) for sign in ("skillrc.yaml", ".git"))
    root = next((it.parent for it in filter(os.path.exists, signs)), Path())

    def copies(*paths: Path | None) -> tuple[Path, ...]:
        return tuple(filter(os.path.exists, (root / os.path.relpath(it) for it in paths if it)))

    return study._replace(
        checks=study.checks + copies(study.tasks, *study.checks),
        private=study.private + copies(study.tasks, *study.private),
    )


def _text(file: Path) -> str:
    is_small = file.stat().st_size <= _LARGEST_SEARCHED
    return file.read_bytes().decode(errors="replace") if is_small else ""


def _is_named(path: Path, text: str) -> bool:
    """Whether the text has the file's name, a path into the folder, or an import of either."""
    name, stem = re.escape(path.name), re.escape(path.stem)
    forms = [rf"(?<![\w.-]){name}" + ("/" if path.is_dir() else r"(?![\w-]|\.\w)")]
    if path.is_dir() or path.suffix in _CODE:
        forms += [
            rf"^[ \t]*(from|import) +([\w.]*\.)?{stem}\b",
            rf"(\./|\b{re.escape(path.absolute().parent.name)}[./]){stem}(?![\w-])",
            rf"(/ ?|join\([^\n]{{0,100}})['\"]{name}['\"]",
        ]
    # The plain search first, since it is far quicker.
    return path.stem in text and bool(re.search("|".join(forms), text, re.MULTILINE))
