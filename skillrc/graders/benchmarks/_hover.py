"""The accuracy of HoVer's verdicts."""

import re

from skillrc.graders._choice import Choice
from skillrc.graders._protocol import Grade, Problem


class Verdict(Choice):
    choices: tuple[str, ...] = ("SUPPORTED", "NOT_SUPPORTED")

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        # Or a model's spelling would cost it points on one label only.
        answer = re.sub(r"(?i)\b(not\\?[ _-]|un)supported", "NOT_SUPPORTED", answer)
        return super().compare(problem, answer, reply)
