"""Which files of a skill's folder are the skill, and which are a study's or nobody's."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skillrc.base.drafts import CALLS, is_drafted
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, file_hash
from skillrc.base.paths import real_path
from skillrc.base.skill_files import OF_THE_TESTS, PRIVATE, Listed, is_surely_the_skills
from skillrc.executors.programs.workspace import is_executable
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.folder import is_file
from skillrc.skills.library import plugin_of
from skillrc.skills.skill import Skill

LIMIT_MB = 50
_LIMIT_FILES = 10_000
_LARGEST_SEARCHED = 1_000_000

LICENCE = re.compile(r"((?i:licen[cs]e)|COPYING|NOTICE)(\.(txt|md|rst))?")
PLUGIN_PATH = re.compile(r"\$\{?CLAUDE_PLUGIN_ROOT\}?((?:/[\w.-]*[\w-])*)")
_PATH_ABOVE = re.compile(r"(?<![\w.])(?:\.\./){1,9}[\w./-]{0,200}[\w-]")
# Beside a skills folder, an agent would load these by itself.
_LOADED_UNASKED = re.compile(
    r"(\.\./)+\.[^.].*"
    r"|\.\./\.\./(agents|commands|rules|output-styles|(CLAUDE|AGENTS|settings|config)\..*)"
)
# These patterns are for a path within the skill's folder.
_LITTER = re.compile(
    r"(.*/)?(\.git|\.hg|\.svn|\.venv|__pycache__|\.\w+_cache|\.DS_Store|\._.*|.*\.swp|.*~)"
    r"|\.(github|idea|vscode|claude|agents|codex|gemini|cursor|\w+-plugin|skillrc.*)"
    r"|nohup\.out"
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
    listed: Listed = Listed()


class Contents:
    """The files of one skill: all of its folder, but for tests, answers, keys and caches.

    Answers tend to lie beside the task file and the checks. So a folder that holds one of those
    gives only what the skill names, in its text or in a file that is already part of it. Among
    tests and inputs that takes a file's path, since an answer may be named as the skill's output.
    What it names elsewhere in its library or plugin comes too, under names that start with `..`.
    """

    def __init__(self, skill: Skill, study: StudyFiles, library: Path | None = None) -> None:
        self._main = next(iter(skill.heads))
        self.folder = self._main.parent
        study = _with_copies(study, real_path(self.folder))
        self.root = real_path(library or plugin_of(self.folder) or self.folder)
        self._private = {real_path(it) for it in (study.tasks, *study.private) if it}
        # Drafted tasks have no answers that could lie beside them.
        graded = (it for it in (study.tasks, *study.checks) if it and not is_drafted(it))
        self._shared = {real_path(it).parent for it in graded}
        self._owns_folder = self._main.name.lower() == "skill.md"
        if not self._owns_folder:
            self._shared.add(real_path(self.folder))
        if real_path(self.folder) in self._shared:
            # A project keeps its own scripts there too.
            self._shared.add(real_path(self.folder / "scripts"))
        listed = Listed(
            *(tuple(it for it in of if is_file(self.folder / it)) for of in study.listed)
        )
        self.inputs = set(listed.inputs)
        """These are the same in every arm that has them."""
        self._listed = {it for of in listed for it in of if not is_surely_the_skills(it)}
        self._of_inputs: set[str] = set()
        for name in self.inputs & self._listed:
            if (top := name.partition("/")[0]) in (name, "assets", "templates"):
                # Scripts load these without spelling out a path.
                self._shared.add(real_path((self.folder / name).parent))
            else:
                self._of_inputs.add(top)
        self.files: dict[str, Path] = {}
        """By the path at which each is installed."""
        self.private: list[str] = []
        self.unnamed: list[str] = []
        """What lies in a shared folder, and is not known to be the skill's."""
        self.of_the_agent: list[str] = []
        """What the skill names in its library, and would set up the agent if it were installed."""
        self.outside: list[str] = []
        """Links that leave the folder that the user named."""
        self._size = 0
        self._taken: set[str] = set()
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
            name = self.name_of(file)
            if not (self._is_private(name) or OF_THE_TESTS.fullmatch(name)):
                self.files[name] = file
        checkpoint = read_checkpoint(self._main)
        if checkpoint and checkpoint.recipe:
            # Each task's skill is prepared from the other files, and the agent gets only that.
            return
        self._enter("", (real_path(self.folder),))
        searched: set[str] = set()
        text = ""
        while True:
            new = sorted(self.files.keys() - searched)
            searched.update(new)
            for name in (it for it in new if not LICENCE.fullmatch(it)):
                if self.unnamed or self.root != real_path(self.folder):
                    text += (own := _text(self.files[name])) + "\n"
                    self._take_from_library(name, own)
            named = [it for it in self.unnamed if self._is_wanted(it, text)]
            for name in named:
                self.unnamed.remove(name)
                self._take(name, (real_path(self.folder),))
            if not (new or named):
                return

    def _is_wanted(self, name: str, text: str) -> bool:
        path = self.folder / name
        if not self._is_of_the_tests(name):
            return _is_named(path, text)
        if path.is_dir():
            return f"{name}/" in text
        # A skill names its outputs in order to write them, so there it takes a link.
        before = r"(\]\(|@)(\./)?" if name.startswith("outputs/") else r"(?<![\w.-])"
        if name in text and re.search(rf"{before}{re.escape(name)}(?![\w-]|\.\w)", text):
            return True
        return path.suffix in _CODE and f"import {path.stem}\n" in text

    def _take_from_library(self, source: str, text: str) -> None:
        """Takes the outermost folder of each file that it names, so that imports come too."""
        own = real_path(self.folder)
        places = [self.root / it.lstrip("/") for it in PLUGIN_PATH.findall(text)]
        starts = (own, (own / source).parent)
        places += [start / it for it in _PATH_ABOVE.findall(text) for start in starts]
        for place in sorted({Path(os.path.normpath(it)) for it in places}):
            apart = [it for it in (place, *place.parents) if not own.is_relative_to(it)]
            if not (apart and place.is_relative_to(self.root) and os.path.exists(place)):  # noqa: PTH110
                continue
            # Another skill is installed as itself, or is left out on purpose.
            if place.is_relative_to(own) or any(is_file(it / "SKILL.md") for it in apart):
                continue
            top = next((it for it in reversed(apart) if not any(it.glob("**/SKILL.md"))), None)
            if top and (name := os.path.relpath(top, own)) not in self._taken:
                self._taken.add(name)
                if _LOADED_UNASKED.fullmatch(name):
                    self.of_the_agent.append(name)
                else:
                    self._consider(name, (own,), is_named=True)

    def _enter(self, prefix: str, parents: tuple[Path, ...]) -> None:
        for path in sorted((self.folder / prefix).iterdir()):
            name = prefix + path.name
            is_litter = _LITTER.fullmatch(name) or _is_of_drafting(path)
            if not (is_litter or self.name_of(path) in self.files):
                self._consider(name, parents)

    def _consider(self, name: str, parents: tuple[Path, ...], *, is_named: bool = False) -> None:
        is_usual = self._owns_folder and (_USUAL.fullmatch(name) or LICENCE.fullmatch(name))
        is_shared = parents[-1] in self._shared and not (is_usual or is_named)
        if self._is_private(name):
            self.private.append(name)
        elif is_shared or name in self._listed or self._is_of_the_tests(name):
            self.unnamed.append(name)
        else:
            self._take(name, parents)

    def _take(self, name: str, parents: tuple[Path, ...]) -> None:
        path, real = self.folder / name, real_path(self.folder / name)
        if real in parents or not real.exists() or (real / "pyvenv.cfg").exists():
            return
        if not (real.is_relative_to(self.root) or real.is_relative_to(parents[0])):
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
        inside = (it for it in (real, *real.parents) if not own.is_relative_to(it))
        # skill-creator keeps its runs and earlier versions in NAME-workspace.
        is_a_study = any(real.glob("launches/0001.*")) or (
            name.endswith("workspace")
            and any((*real.glob("iteration-*"), *real.glob("*/SKILL.md")))
        )
        is_known = any(map(PRIVATE.fullmatch, self._names(name)))
        return is_known or is_a_study or bool(self._private & {*inside})

    def _is_of_the_tests(self, name: str) -> bool:
        return any(
            OF_THE_TESTS.fullmatch(it) or it.partition("/")[0] in self._of_inputs
            for it in self._names(name)
        )

    def _names(self, name: str) -> list[str]:
        """A link gives nothing that its target would not, and a library has tests of its own."""
        target = os.path.relpath(real_path(self.folder / name), real_path(self.folder))
        return [re.sub(r"^(\.\./)+", "", it) for it in (name, target)]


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


def _is_of_drafting(path: Path) -> bool:
    """Whether it is a draft, its stored calls, or a folder that holds nothing else."""
    if path.name == CALLS or is_drafted(path):
        return True
    inside = [*path.iterdir()] if os.path.isdir(path / CALLS) else []  # noqa: PTH112
    return bool(inside) and all(it.name == CALLS or is_drafted(it) for it in inside)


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
