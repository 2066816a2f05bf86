"""The accuracy of HoVer's verdicts."""

import re

from skillrc.graders._choice import Choice
from skillrc.graders._marks import Kind
from skillrc.graders._protocol import Grade, Problem


class Verdict(Choice):
    choices: tuple[str, ...] = ("SUPPORTED", "NOT_SUPPORTED")

    def kind(self, problem: Problem) -> Kind:
        is_a_choice = super().kind(problem)
        return lambda text: is_a_choice(_respelled(text))

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        return super().compare(problem, _respelled(answer), reply)


def _respelled(text: str) -> str:
    """Or a model's spelling would cost it points on one label only."""
    return re.sub(r"(?i)\b(not\\?[ _-]|un)supported", "NOT_SUPPORTED", text)
