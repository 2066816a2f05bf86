from typing import Literal

from skillrc.graders._normalising import unwrapped
from skillrc.graders._protocol import Grade, Problem
from skillrc.graders._reference import Comparing, told
from skillrc.graders._text import squad_tokens, token_f1

_VERDICTS = (["yes"], ["no"], ["noanswer"])


class HotpotQA(Comparing):
    """SQuAD's metrics, except that a yes or a no earns no partial credit."""

    metric: Literal["f1", "em"] = "f1"

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        answer = answer if answer == reply else unwrapped(answer)
        score = max(self._score(reference, answer) for reference in problem.answers)
        return told(score, self.expected(problem), answer)

    def _score(self, reference: str, answer: str) -> float:
        wanted, given = squad_tokens(reference), squad_tokens(answer)
        if self.metric == "em" or wanted in _VERDICTS or given in _VERDICTS:
            return wanted == given
        return token_f1(reference, answer)
