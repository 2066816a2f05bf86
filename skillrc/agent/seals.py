"""Decides how a study's checks are sealed, what is private, and whether the study is marked."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs.program import Program
from skillrc.graders.user_code import UsersCheck
from skillrc.sandbox.seal import Seal, confirm_works, existing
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
        """The study's own files, every task's folder and the checks."""
        env, grader = self._env, self._env.the_grader
        paths = [*self._of_the_study, *[Path(env.path or "").expanduser()] * bool(env.path)]
        paths += [it.parent for it in paths if it.name == "SKILL.md"]
        for problem in map(env.problem, env.tasks()):
            paths += filter(None, [problem.folder])
            paths += grader.private_files(problem) if isinstance(grader, UsersCheck) else ()
        return tuple(dict.fromkeys(it.absolute() for it in paths))

    @cached_property
    def of_checks(self) -> Seal | None:
        checks, grader = self._env.checks, self._env.the_grader
        is_wanted = checks.sandbox != "none" and (not self._program or self._program.is_sealed)
        if not (is_wanted and self._runs_code) or grader.needs_judge:
            return None
        readable = existing(checks.readable, "env.checks.readable")
        return Seal(checks.sandbox, self.private, readable, checks.variables)

    def identity(self, grading: JsonValue) -> JsonValue:
        """A grade's identity with its seal, so that mending the seal grades anew."""
        if not (seal := self.of_checks):
            return grading
        return [grading, [*sorted(it.name for it in seal.readable)], [*sorted(seal.variables)]]

    def notices(self) -> Iterator[Notice]:
        """The study's mark, if any. Raises if its checks cannot be sealed here."""
        if self._program and not self._program.is_sealed:
            yield UNSEALED
        elif self.of_checks:
            if self._program:
                confirm_works(self._program.sandbox, "executor.sandbox")
            confirm_works(self.of_checks.kind, "env.checks.sandbox")
        elif self._runs_code:
            yield _UNSEALED_CHECK

    @property
    def _runs_code(self) -> bool:
        grader = self._env.the_grader
        return isinstance(grader, UsersCheck) and (bool(self._program) or grader.runs_replies)
