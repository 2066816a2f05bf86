"""Works out what is private in a table of tasks, for the tasks' copies and for the sandbox."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillrc.base.paths import real_path
from skillrc.base.settings import Settings
from skillrc.envs.tasks.hiding import Private
from skillrc.envs.tasks.loading import Loaded
from skillrc.graders.command import Command
from skillrc.graders.protocol import Grader
from skillrc.graders.user_code import UsersCheck, beside_tasks
from skillrc.sandbox.installs import mentioned_in, modules_of

_PROJECT_FILES = ("skillrc.yaml", ".env")


class StudyPaths(Settings):
    """What a study must hide. It is worked out, and no key of the user's."""

    skills: tuple[tuple[str, ...], ...] = ()
    """Of each, the main file and then its other files and folders."""
    folders: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
    """The files that its launches have printed to."""

    def with_hidden(self, hide: Iterable[str], of_the_project: Iterable[Path] = ()) -> Private:
        return Private(
            tuple(map(absolute, self.skills)),
            absolute((*self.folders, *self.logs, *hide)),
            absolute(sorted(of_the_project)),
        )


@dataclass(frozen=True)
class Privacy:
    """What the copies go without. The sandbox hides the same where it lies, and more."""

    study: StudyPaths
    hide: Sequence[str]
    task_file: str | None
    grader: Grader
    grading: Mapping[str, object]
    loaded: Loaded

    @property
    def in_copies(self) -> Private:
        return self.study.with_hidden(self.hide, {*self._graded_with, *self.settings})

    @cached_property
    def from_all(self) -> tuple[Path, ...]:
        """The skills, studies, tasks and checks. A check gets only its own files of these."""
        private, attachments = self.study.with_hidden(()), self.loaded.attachments
        paths = [*absolute(filter(None, [self.task_file])), *private.paths, *self._graded_with]
        paths += [*(it for skill in private.skills for it in skill), *self._checks]
        paths += filter(None, (it.folder for it in self.loaded.drafts.values()))
        paths += attachments.originals.values()
        found = (folder / it for folder, names in attachments.hidden.items() for it in names)
        others = {*map(real_path, (*self.from_agents, *self.settings))}
        # A virtual environment is left out of a copy only since it would not work there.
        paths += (it for it in found if real_path(it) not in others and not _has(it, "pyvenv.cfg"))
        return tuple(
            dict.fromkeys(it for path in absolute(paths) for it in (path, real_path(path)))
        )

    @property
    def from_agents(self) -> tuple[Path, ...]:
        """`env.hide`. A check gets what it names or imports of it."""
        return tuple(it for it in absolute(self.hide) if not _has(it, "pyvenv.cfg"))

    @property
    def settings(self) -> tuple[Path, ...]:
        folders = (Path(), self.loaded.attachments.home)
        return absolute(it / name for it in folders for name in _PROJECT_FILES)

    @cached_property
    def data_of_checks(self) -> tuple[Path, ...]:
        """What the checks import or name. An agent may need the same, so a package is left."""
        home = real_path(self.loaded.attachments.home)
        scripts = [it for it in modules_of(self._checks) if it.is_file()]
        scripts = [it for it in scripts if it.parent == home or not _has(it.parent, "__init__.py")]
        named = (
            it for file in scripts for at in {file.parent, home} for it in mentioned_in(file, at)
        )
        return tuple({*scripts, *(it for it in named if not _has(it, "__init__.py"))})

    @cached_property
    def beside_checks(self) -> dict[Path, bool]:
        """The data and modules that the checks find beside them, and whether each is imported."""
        scripts = {*map(real_path, self._checks)}
        folders, modules = {it.parent for it in scripts}, modules_of(scripts)
        found = {*map(real_path, self.data_of_checks)} - scripts
        return {it: it in modules for it in sorted(found) if it.parent in folders}

    @cached_property
    def _checks(self) -> set[Path]:
        if not isinstance(grader := self.grader, UsersCheck):
            return set()
        problems = map(self.loaded.problem, self.loaded.tasks)
        return {it for problem in problems for it in grader.private_files(problem)}

    @cached_property
    def _graded_with(self) -> set[Path]:
        return set(self._grader_files())

    def _grader_files(self) -> Iterator[Path]:
        # A command's script may be the task's own, which only the command can tell.
        yield from () if isinstance(self.grader, Command) else self._checks
        problems = [self.loaded.problem(it) for it in self.loaded.tasks]
        yield from (it for problem in problems for it in self.grader.own_files(problem))
        if problems and isinstance(name := self.grading.get("rubric"), str):
            file = beside_tasks(name, problems[0], or_here=True)
            yield from [file] if file and file.is_file() else ()


def absolute(names: Iterable[str | Path]) -> tuple[Path, ...]:
    return tuple(Path(os.path.expanduser(it)).absolute() for it in names)  # noqa: PTH111


def _has(folder: Path, name: str) -> bool:
    return os.path.exists(folder / name)  # noqa: PTH110 (Path's raises on a long name)
