"""What the players of a user's own tasks share: the grader has the last word."""

from collections.abc import Sequence

from pydantic import JsonValue

from skillrc.agent._player import Calls, Player, Playthrough
from skillrc.envs._protocol import Task
from skillrc.envs.tasks._environment import OwnTasks
from skillrc.graders._protocol import Attempt, Grade, GraderError
from skillrc.store._records import End, Turn

_MOST_FEEDBACK = 4000


class GradedPlayer(Player):
    def __init__(self, env: OwnTasks) -> None:
        self.env = env

    def grading(self, task: Task) -> JsonValue:
        return self.env.the_grader.identity(self.env.problem(task))

    async def grade(self, task: Task, attempt: Attempt, calls: Calls) -> Grade:
        try:
            grade = await self.env.the_grader.grade(self.env.problem(task), attempt, calls.judge)
        except OSError as error:
            # To the runner, this would mean that the study cannot be written.
            raise GraderError(f"The grader failed on {task.id}: {error}") from None
        if not 0 <= grade.score <= 1:
            raise GraderError(f"The grader gave {task.id} {grade.score}. Scores run from 0 to 1.")
        feedback = grade.feedback.encode(errors="replace").decode()[:_MOST_FEEDBACK]
        return Grade(float(grade.score), feedback)

    def ending(
        self, task: Task, grade: Grade, turns: Sequence[Turn], end: End | None = None
    ) -> Playthrough:
        end = end or ("won" if grade.score >= 1 else "lost")
        return Playthrough(end, grade.score, self.env.opening(task), turns, grade.feedback)
