"""The exact match of the MRQA shared task, which is SQuAD's."""

from skillrc.graders._protocol import Grade, Problem
from skillrc.graders._reference import Comparing, told
from skillrc.graders._text import squad_tokens


class SearchQa(Comparing):
    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        right = squad_tokens(answer) in map(squad_tokens, problem.answers)
        return told(right, self.expected(problem), answer)
