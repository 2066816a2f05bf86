"""Hands a user's own task to an agent program, and has the folder that it leaves graded."""

import asyncio
import tarfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from pydantic import JsonValue

from skillrc.agent.answerer import GradedPlayer
from skillrc.agent.player import Arm, Calls, Playthrough, answer_of, doubt_of_a_loss
from skillrc.agent.seals import Seals
from skillrc.agent.work import Blinder, work_of
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs.command_line import LONGEST_ARGUMENT
from skillrc.executors.programs.output import DIALECTS, LONGEST_ANSWER
from skillrc.executors.programs.program import Program
from skillrc.executors.programs.workspace import archive_of, fresh_copy, restore, snapshot
from skillrc.executors.protocol import Assignment, Installed, Request, Run
from skillrc.graders.expectations import Expectations
from skillrc.graders.protocol import Attempt, Grade, GraderError, Problem, Work
from skillrc.graders.user_code import code_of
from skillrc.graders.withheld import variables_withheld
from skillrc.skills.install import Installer
from skillrc.skills.skill import Skill, join
from skillrc.store.plan import Notice
from skillrc.store.records import DOUBT_OF_AN_END, Doubt, Turn

# Part of every episode key. Raise it when the prompt or the way of installing changes.
_VERSION = 1


class AgentProgramPlayer(GradedPlayer):
    def __init__(self, env: OwnTasks, program: Program, arm: Arm, has_judge: bool = False) -> None:
        super().__init__(env, has_judge)
        self.seals = Seals(env, program, arm.private)
        self._program, self._arm, self._has_skill = program, arm, arm.skill is not None
        self._installer = Installer(
            program.install, arm.skill, arm.study, arm.content, arm.leave_out
        )
        self._call = self._installer.call(program.output) if arm.content == "forced" else ""
        self._confirm_room_in = cache(self._installer.confirm_room_in)
        self._skill_identity = cache(self._hash_skill)

    @property
    def program(self) -> Program:
        return self._program

    @property
    def calls(self) -> tuple[int, int]:
        # One call of ours. A forecast must allow for the program's many.
        return 1, 50

    @property
    def sends_only_text(self) -> bool:
        return not self._installer.place.endswith(("/", ".mdc"))

    def first_prompt(self, task: Task) -> tuple[str, str]:
        return "", self._prompt(task)

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        if self._program.line.uses("prompt"):
            _confirm_fits_an_argument(self._call + self._prompt(task), f"The prompt of {task.id}")
        if self._has_skill and (folder := self.env.problem(task).folder):
            self._confirm_room_in(folder)
        return {"player": f"delegate/{_VERSION}", "system": self._system}

    def skill_identity(self, skill: Sequence[str]) -> str:
        return self._skill_identity(tuple(skill)) if skill else ""

    def skill_notes(self, skill: Skill) -> Sequence[str]:
        return list(filter(self._installer.still_holds, skill.notes))

    def notices(self) -> Sequence[Notice]:
        if not self._has_skill:
            return [*super().notices(), *self._lacks()]
        place = self._installer.place
        users = (*self._program.user_files, *[f"~/{place}"] * place.endswith("/"))
        for path in self._program.inherited.values() if self._program.is_sealed else users:
            self._installer.confirm_absent(Path(path).expanduser())
        notes = (Notice(kind="skill", message=note) for note in self._installer.notes())
        return [*super().notices(), *self._lacks(), *notes]

    def _lacks(self) -> list[Notice]:
        """No refusal, since to keep a variable from the agent may be just what the user wants."""
        program = self._program
        scripts = code_of(program.scripts()) if program.is_sealed else []
        names = sorted({*variables_withheld(scripts, program.passed)} - program.env.keys())
        message = (
            f"The agent's code reads {', '.join(names)}, which the sandbox withholds. If it needs "
            "that, name it in executor.variables, in a new study."
        )
        return [Notice(kind="withheld", message=message)] if names else []

    def _untouched(self, problem: Problem) -> AbstractAsyncContextManager[Path | None]:
        return fresh_copy(problem.folder)

    def request(self, task: Task, skill: Sequence[str], keep_in: Path) -> Request:
        problem, text = self.env.problem(task), self._installer.text(skill)
        has_placeholder = self._program.line.uses("skill")
        images = (Installed(name, file.read_bytes()) for name, file in self._images(task).items())
        return Request(
            # Only a record, for the transcript.
            join(skill) if has_placeholder or not text else "",
            f"{text}\n\n{self._prompt(task)}"
            if text and not has_placeholder
            else self._call + self._prompt(task),
            assignment=Assignment(
                problem.folder,
                keep_in,
                (*self._installer.files(skill), *images),
                text,
                self._installer.names(skill),
                self.seals.private,
                self.seals.withheld,
                self.env.origin(task),
            ),
        )

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        request = self.request(task, skill, calls.files)
        while True:
            reply = await calls.ask(request)
            run = reply.run or Run()
            archive = archive_of(run, calls.files)
            # Changes that were too large to keep can be had again only by another run.
            if run.kept or not self.env.the_grader.needs_workspace or _exists(archive):
                break
        answer = answer_of(reply.text)
        attempt, work = Attempt(answer, actions=run.actions), self._work(task, request, run)
        grade = await self._grade_folder(task, attempt, archive, calls, work)
        if archive and not run.kept:
            archive.unlink(missing_ok=True)
        turns = [
            Turn(reply=it.said, command=it.command, observation=it.result) for it in run.actions
        ]
        if turns and turns[-1].command is None and turns[-1].reply.strip() == reply.text:
            turns.pop()
        turns.append(Turn(reply=reply.text, command=answer, observation=grade.feedback))
        played = self.ending(task, grade, turns, run.limit)
        doubt = self._doubt_of(run, reply.text, grade)
        # An agent loads a skill that is called by name without an event. It may ignore a request.
        loaded = True if self._call.startswith(("/", "$")) else run.loaded
        return replace(played, steps=run.steps, doubt=doubt, loaded=loaded)

    def _doubt_of(self, run: Run, answer: str, grade: Grade) -> Doubt | None:
        """A program's limits are settings of the executor, so none is part of the task."""
        causes: list[Doubt | None] = []
        if run.limit and run.limit != DIALECTS[self._program.output].gives_up_as:
            causes.append(DOUBT_OF_AN_END.get(run.limit, "call_cap"))
        if len(answer) > LONGEST_ANSWER:
            # The grader did not get its middle.
            causes.append("unsure_grader")
        return doubt_of_a_loss(grade.score, causes) or grade.doubt

    def _work(self, task: Task, request: Request, run: Run) -> Callable[..., Work] | None:
        """What gives the run's work from its folder, if the grader looks at that."""
        if not (self.shows_work(task) or isinstance(self.env.the_grader, Expectations)):
            return None
        assert request.assignment
        blinder = Blinder(self._program.install, request.assignment)
        return partial(
            work_of,
            run,
            self.env.problem(task),
            reports_actions=self._program.output != "plain",
            blinder=blinder if self.shows_work(task) else None,
        )

    async def _grade_folder(
        self,
        task: Task,
        attempt: Attempt,
        archive: Path | None,
        calls: Calls,
        work: Callable[..., Work] | None,
    ) -> Grade:
        if archive and not _exists(archive) and not self.env.the_grader.needs_workspace:
            attempt = replace(attempt, work=work(None, {})) if work else attempt
            return await self.grade(task, attempt, calls)
        try:
            async with fresh_copy(self.env.problem(task).folder) as workspace:
                before = await asyncio.to_thread(snapshot, workspace) if work else {}
                try:
                    if archive:
                        await asyncio.to_thread(restore, archive, workspace)
                except (tarfile.TarError, zlib.error, EOFError, KeyError, ValueError) as error:
                    raise OSError(f"{archive} cannot be read ({error})") from None
                if work:
                    attempt = replace(
                        attempt, work=await asyncio.to_thread(work, workspace, before)
                    )
                return await self.grade(task, replace(attempt, workspace=workspace), calls)
        except OSError as error:
            raise GraderError(f"The folder of {task.id} cannot be restored: {error}") from None

    @property
    def _system(self) -> str:
        """The system message if the user has set one, since an agent program has its own."""
        return self.env.own_system

    def _prompt(self, task: Task) -> str:
        images = ", ".join(self._images(task))
        parts = (self._system, self.env.opening(task), images and f"Attached images: {images}")
        return "\n\n".join(filter(None, parts))

    def _images(self, task: Task) -> dict[str, Path]:
        images = enumerate(self.env.problem(task).images, 1)
        return {f"attached-{number}{image.suffix}": image for number, image in images}

    def _hash_skill(self, skill: tuple[str, ...]) -> str:
        text, line = self._installer.text(skill), self._program.line
        if line.uses("skill") or line.uses("prompt"):
            _confirm_fits_an_argument(text, "The skill")
        files = self._installer.files(skill)
        return digest(
            self._call + text,
            [(it.path, sha256(it.content).hexdigest(), it.executable) for it in files],
        )


def _exists(archive: Path | None) -> bool:
    return bool(archive and archive.is_file())


def _confirm_fits_an_argument(text: str, what: str) -> None:
    if len(text.encode(errors="replace")) > LONGEST_ARGUMENT or "\0" in text:
        raise InputError(
            f"{what} cannot be an argument, which has at most {LONGEST_ARGUMENT:,} bytes and no "
            "NUL. In executor.command, use {prompt_file}, or no {prompt} for standard input."
        )
