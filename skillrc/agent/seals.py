"""Decides how a study's checks are sealed, what is private, and whether the study is marked."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs import home
from skillrc.executors.programs.program import Program
from skillrc.graders.user_code import UsersCheck
from skillrc.sandbox.installs import searched_by
from skillrc.sandbox.seal import Seal, confirm_works, existing, leads_to_copies
from skillrc.store.marks import UNSEALED
from skillrc.store.plan import Notice

_UNSEALED_CHECK = Notice(
    kind="unsealed",
    message="The grader ran in no sandbox, so code that it ran could read the answers and your "
    "home. It is sealed with env.checks.sandbox=auto, unless it is a class that asks a judge.",
)


class Seals:
    """`program` is None for a model. `private` holds the study's skills and folders."""

    def __init__(
        self, env: OwnTasks, program: Program | None = None, private: Sequence[Path] = ()
    ) -> None:
        self._env, self._program, self._of_the_study = env, program, private

    @cached_property
    def private(self) -> tuple[Path, ...]:
        """What no agent program may read."""
        privacy = self._env.privacy
        return (*self._from_all, *privacy.from_agents)

    @cached_property
    def withheld(self) -> tuple[Path, ...]:
        """What an agent program gets only if it needs the same."""
        return (*self._env.privacy.settings, *self._env.privacy.data_of_checks)

    @property
    def _from_all(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((*self._of_the_study, *self._env.privacy.from_all)))

    @cached_property
    def of_checks(self) -> Seal | None:
        checks, grader = self._env.checks, self._env.the_grader
        is_wanted = checks.sandbox != "none" and (not self._program or self._program.is_sealed)
        if not (is_wanted and self._runs_code) or grader.needs_judge:
            return None
        readable = existing(checks.readable, "env.checks.readable")
        withheld = (*self._env.privacy.settings, *self._env.privacy.from_agents)
        return Seal(
            checks.sandbox,
            self._from_all,
            readable,
            checks.variables,
            withheld=withheld,
            is_check=True,
        )

    def of_check(self, task: Task) -> Seal | None:
        return self.of_checks and replace(self.of_checks, origin=self._env.origin(task))

    def identity(self, grading: JsonValue) -> JsonValue:
        """A grade's identity with its seal, so that mending the seal grades anew."""
        return [grading, *self._given_to_checks] if self.of_checks else grading

    @cached_property
    def _given_to_checks(self) -> list[JsonValue]:
        checks = self._env.checks
        variables = home.values_of(checks.variables) or []
        return [[*sorted(map(home.identity_of, checks.readable))], variables]

    def notices(self) -> Iterator[Notice]:
        """The study's mark, if any. Raises if its checks cannot be sealed here."""
        self._confirm_copies_are_run()
        self._confirm_checks_are_originals()
        if self._program and not self._program.is_sealed:
            yield UNSEALED
        elif self.of_checks:
            if self._program:
                confirm_works(self._program.sandbox, "executor.sandbox")
            confirm_works(self.of_checks.kind, "env.checks.sandbox")
        elif self._runs_code:
            yield _UNSEALED_CHECK

    def _confirm_copies_are_run(self) -> None:
        """Raise if a search path leads into a task's folder, and cannot be led into the copy."""
        if not self._program:
            return
        kinds = [self._program.sandbox, *[self._env.checks.sandbox] * self._runs_code]
        # A study from before the sandbox must resume. It has its mark.
        if not self._program.is_sealed or all(map(leads_to_copies, kinds)):
            return
        folders = {*map(self._env.origin, self._env.tasks())}
        for path in sorted(
            searched_by([Path(sys.executable)], {**os.environ, **self._program.env})
        ):
            if path.exists() and folders & {path.resolve(), *path.resolve().parents}:
                raise InputError(
                    f"{path} is in a task's folder and on a search path, as after pip install -e, "
                    "so it would be run in place of the agent's copy. Only bubblewrap, for both "
                    "the agent and its checks, can mend that. Uninstall it or take it off PATH and "
                    "PYTHONPATH, and let the check find the copy, as with pytest -o pythonpath=src."
                )

    def _confirm_checks_are_originals(self) -> None:
        """Raise if a search path would lead a check's own module or data into the agent's copy."""
        if not (self._program and (seal := self.of_checks)):
            return
        named = {it.resolve() for it in seal.readable}
        hidden = {it.resolve() for it in self.private}
        for folder in filter(None, {*map(self._env.origin, self._env.tasks())}):
            for path, is_module in self._env.privacy.beside_checks.items():
                way = [it for it in (path, *path.parents) if it.is_relative_to(folder)]
                if not way or path in named or hidden.intersection(way[:-1]):
                    continue
                searched = searched_by([Path(sys.executable)], os.environ, folder)
                # What is on a search path itself, and only named, is the code under test.
                if {it.resolve() for it in searched}.intersection(way if is_module else way[1:]):
                    raise InputError(
                        f"The check uses {path}, which is in a task's folder and on a search path, "
                        "so it would get the agent's copy. If that is part of the check, name it "
                        "in env.hide or env.checks.readable. If it is the code under test, move "
                        "the check to a folder of its own."
                    )

    @property
    def _runs_code(self) -> bool:
        grader = self._env.the_grader
        return isinstance(grader, UsersCheck) and (bool(self._program) or grader.runs_replies)
