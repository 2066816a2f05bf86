from skillrc.graders._protocol import Attempt, Grade, Grader, Judge, Problem


class Exact(Grader):
    async def grade(self, problem: Problem, attempt: Attempt, judge: Judge) -> Grade:
        if attempt.reply.strip().casefold() in map(str.casefold, problem.answers):
            return Grade(1, "Right.")
        return Grade(0, f"Wrong. The answer is: {problem.answers[0]}")
