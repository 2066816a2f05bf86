"""Plays a user's own task in one call, and has the reply graded."""

import base64
import mimetypes
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from skillrc.agent import work
from skillrc.agent.player import (
    MAX_FEEDBACK,
    Calls,
    Player,
    Playthrough,
    answer_of,
    ask_until_answered,
    first_prompt_error,
    lapse_of,
    system_message,
)
from skillrc.agent.seals import Seals
from skillrc.base.errors import InputError
from skillrc.base.files import write_atomically
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.chat import transcript
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.envs.tasks.evals import IMAGES, inputs_as_text
from skillrc.executors.protocol import ContextOverflowError, ExecutorError, Reply, Request, chat_of
from skillrc.graders.expectations import Expectations
from skillrc.graders.preference import Entered, Preference
from skillrc.graders.protocol import Attempt, Grade, GraderError, Problem, Work
from skillrc.graders.user_code import UsersCheck
from skillrc.graders.withheld import confirm_lacks_nothing
from skillrc.sandbox.seal import Seal
from skillrc.skills.skill import Skill
from skillrc.store.plan import Notice
from skillrc.store.records import End, Turn

# Part of every episode key. Raise it when the prompt changes.
_VERSION = 1
_UNANSWERED = "The reply was cut off by the token limit before it gave an answer."


class GradedPlayer(Player):
    """Base of the players of a user's own tasks, which the environment's grader scores."""

    def __init__(self, env: OwnTasks, has_judge: bool = False) -> None:
        self.env, self._has_judge = env, has_judge
        self.seals = Seals(env)

    def notices(self) -> Sequence[Notice]:
        return list(self.seals.notices())

    async def confirm_check(self) -> None:
        """Raise `InputError` if the sandbox changes what the check does with an untouched task."""
        grader, tasks = self.env.the_grader, self.env.tasks()
        seal = self.seals.of_check(tasks[0]) if tasks else None
        if not (seal and isinstance(grader, UsersCheck)):
            return
        problems = [*map(self.env.problem, tasks)]
        grader.confirm_has_variables(problems, seal.variables)

        async def grade(problem: Problem, within: Seal) -> Grade:
            async with self._untouched(problem) as workspace:
                attempt = Attempt(grader.solution(problem) or "", workspace)
                return await grader.grade(replace(problem, seal=within), attempt, _no_judge)

        await confirm_lacks_nothing(seal, partial(grade, problems[0]), problems[0].id)

    def _untouched(self, problem: Problem) -> AbstractAsyncContextManager[Path | None]:
        return nullcontext()

    def grading(self, task: Task) -> JsonValue:
        own = self.seals.identity(self.env.the_grader.identity(self.env.problem(task)))
        return [own, f"work/{work.VERSION}"] if self.shows_work(task) else own

    def shows_work(self, task: Task) -> bool:
        """Whether a judge gets more than the reply."""
        return self.env.judge_sees_work and self.env.needs_judge

    async def grade(self, task: Task, attempt: Attempt, calls: Calls) -> Grade:
        grader = self.env.the_grader
        problem = replace(self.env.problem(task), seal=self.seals.of_check(task))
        if attempt.work.shown:
            write_atomically(calls.files / work.SHOWN_FILE, work.as_text(attempt.work.shown))
        try:
            grade = await grader.grade(problem, attempt, calls.judge)
            if grade.doubt == "reading" and grader.can_settle and self._has_judge:
                grade = await if_usable(grader.settle(problem, attempt, calls.judge)) or grade
        except OSError as error:
            # To the runner, this would mean that the study cannot be written.
            raise GraderError(f"The grader failed on {task.id}: {error}") from None
        if isinstance(grade, Entered):
            return grade
        if not 0 <= grade.score <= 1:
            raise GraderError(f"The grader gave {task.id} {grade.score}. Scores run from 0 to 1.")
        feedback = grade.feedback.encode(errors="replace").decode()[:MAX_FEEDBACK]
        return Grade(float(grade.score), feedback, grade.doubt)

    def ending(
        self, task: Task, grade: Grade, turns: Sequence[Turn], end: End | None = None
    ) -> Playthrough:
        opening = self.env.opening(task)
        if isinstance(grade, Entered):
            return Playthrough(end or "answered", 0, opening, turns, entry=grade.entry)
        end = end or ("won" if grade.score >= 1 else "lost")
        return Playthrough(end, grade.score, opening, turns, grade.feedback, doubt=grade.doubt)


class Answerer(GradedPlayer):
    takes_any_replies = True

    def __init__(self, env: OwnTasks, *, simulated: bool, has_judge: bool = False) -> None:
        super().__init__(env, has_judge and not simulated)
        self._simulated = simulated

    @property
    def calls(self) -> tuple[int, int]:
        return 1, 1

    def first_prompt(self, task: Task) -> tuple[str, str]:
        request = self._request(task, ())
        return request.system, request.user

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        grader = self.env.the_grader
        has_rules = isinstance(grader, Expectations) and grader.rules(self.env.problem(task))
        if has_rules and not self._simulated:
            raise InputError(
                f"The task {task.id} has a rule on what an agent does, and a model only replies. "
                "Name an agent program, as with executor=claude_code."
            )
        # It refuses a file that is no text.
        self._inputs(task)
        return {"player": f"answerer/{_VERSION}", "system": self.env.system}

    def shows_work(self, task: Task) -> bool:
        return super().shows_work(task) and bool(self.env.problem(task).inputs)

    def _inputs(self, task: Task) -> str:
        return "" if self._simulated else inputs_as_text(self.env.problem(task))

    def skill_notes(self, skill: Skill) -> Sequence[str]:
        """Drop the note on the task file, which may lie beside a SKILL.md but is not sent."""
        name = Path(self.env.path or "").name
        return [note for note in skill.notes if not (name and name in note)]

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        problem, grader = self.env.problem(task), self.env.the_grader
        solution = grader.solution(problem) if self._simulated else None
        inputs = (Path(problem.folder or "", it) for it in problem.inputs)
        images = [*problem.images, *(it for it in inputs if it.suffix.lower() in IMAGES)]
        request = replace(
            self._request(task, skill, tuple(map(_data_url, images))),
            admissible=grader.admissible(problem),
            solution=(solution or "A right reply.") if self._simulated else None,
        )
        try:
            reply = await ask_until_answered(calls.ask, request)
        except ContextOverflowError as error:
            raise first_prompt_error(error, task) from None
        answer = answer_of(reply.text)
        lapse = lapse_of(reply, answer)
        grade = Grade(0, _UNANSWERED)
        # A refusal may be just what a rubric asks for.
        if self._simulated and (grader.needs_judge or not solution):
            grade = Grade(float(answer == request.solution), "No judge is asked in a rehearsal.")
        elif lapse != "no_answer" or isinstance(grader, Preference):
            given = work.inputs_of(problem) if self.shows_work(task) else Work()
            grade = await self.grade(task, Attempt(answer, work=given), calls)
        turn = Turn(reply=reply.text, command=answer, observation=grade.feedback, lapse=lapse)
        played = self.ending(task, grade, [turn])
        if reply.truncated:
            # Even a win, since the rest of the reply may have changed its answer.
            return replace(played, doubt="cut_reply")
        if grade.score < 1 and "<think>" in reply.text.rpartition("</think>")[2]:
            # What was dropped as reasoning may have been the answer.
            return replace(played, doubt="reading")
        return played

    def _request(self, task: Task, skill: Sequence[str], images: Sequence[str] = ()) -> Request:
        briefing, (*earlier, last) = self.env.conversation(task)
        user = self._inputs(task) + last["content"]
        request = Request(system_message(briefing, skill), user, images=images)
        if not earlier and last.keys() == {"role", "content"} and last["role"] == "user":
            return request
        system, shown = chat_of(request)["messages"]
        chat = {"messages": [system, *earlier, last | {"content": shown["content"]}]}
        return replace(request, user=transcript([*earlier, last]), chat=chat)


async def if_usable(judging: Awaitable[Grade | None]) -> Grade | None:
    """None if the judge can make nothing of this reply. An outage is raised, to be resumed."""
    try:
        return await judging
    except GraderError:
        return None
    except ExecutorError as error:
        if error.fatal or error.fault not in (None, "no_content"):
            raise
        return None


async def _no_judge(request: Request) -> Reply:
    raise GraderError("A sealed check has no judge.")


def _data_url(image: Path) -> str:
    kind = mimetypes.guess_type(image.name)[0] or "image/png"
    return f"data:{kind};base64,{base64.b64encode(image.read_bytes()).decode()}"
