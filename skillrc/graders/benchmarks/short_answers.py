"""The metrics of ChemLLMBench, HotpotQA, HoVer and SearchQA."""

import re
from importlib.util import find_spec
from typing import Literal

from skillrc.base.errors import InputError, install_command
from skillrc.graders.choice import Choice
from skillrc.graders.feedback import make_grade
from skillrc.graders.marks import HoldsAnswer, unwrapped
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reference import ReferenceGrader
from skillrc.graders.text import buries_a_part, squad_tokens, token_f1

# RDKit recurses along a chain of atoms, and a reply that loops could overflow its stack.
_LONGEST = 2000

_VERDICTS = (["yes"], ["no"], ["noanswer"])


class ReactionProduct(ReferenceGrader):
    """ChemLLMBench's reaction prediction: the product is among the molecules of the reply."""

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if find_spec("rdkit") is None:
            raise InputError(
                f"Comparing molecules needs RDKit. Run: {install_command('chemistry')}"
            )
        if not _molecules(problem.answers[0]):
            raise InputError(f"The answer of task {problem.id} is not valid SMILES. Mend it.")

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        given = _molecules(answer)
        right = bool(given) and _molecules(problem.answers[0]) <= given
        return make_grade(
            right, self.expected(problem), answer, "" if given else "It is not SMILES."
        )

    def holds_reference(self, problem: Problem, text: str) -> bool:
        wanted = _molecules(problem.answers[0])
        words = {it.strip("*`\"'.,:;") for it in re.split(r"[\s>]+", text)}
        return any(wanted <= _molecules(it) for it in words)

    def credits_a_guess(self, problem: Problem, answer: str) -> bool:
        """One further molecule is taken for a by-product."""
        return len(_molecules(answer) - _molecules(problem.answers[0])) > 1


def _molecules(smiles: str) -> set[str]:
    """The molecules in their canonical spelling. Empty if the text is not SMILES."""
    from rdkit import Chem, rdBase

    if len(smiles) > _LONGEST:
        return set()
    with rdBase.BlockLogs():
        parsed = Chem.MolFromSmiles(smiles.strip().encode("ascii", "replace").decode())
        return set(Chem.MolToSmiles(parsed).split(".")) - {""} if parsed else set()


class HotpotQA(ReferenceGrader):
    """SQuAD's metrics, except that a yes or a no earns no partial credit."""

    metric: Literal["f1", "em"] = "f1"

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        answer = answer if answer == reply else unwrapped(answer)
        score = max(self._score(reference, answer) for reference in problem.answers)
        return make_grade(score, self.expected(problem), answer)

    def holds_reference(self, problem: Problem, text: str) -> bool:
        has_a_part = self.metric == "f1" and buries_a_part(problem, text)
        return has_a_part or super().holds_reference(problem, text)

    def _score(self, reference: str, answer: str) -> float:
        wanted, given = squad_tokens(reference), squad_tokens(answer)
        if self.metric == "em" or wanted in _VERDICTS or given in _VERDICTS:
            return wanted == given
        return token_f1(reference, answer)


class Verdict(Choice):
    """The accuracy of HoVer's verdicts."""

    choices: tuple[str, ...] = ("SUPPORTED", "NOT_SUPPORTED")

    def kind(self, problem: Problem) -> HoldsAnswer:
        is_a_choice = super().kind(problem)
        return lambda text: is_a_choice(_respelled(text))

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        return super().compare(problem, _respelled(answer), reply)

    def holds_reference(self, problem: Problem, text: str) -> bool:
        return super().holds_reference(problem, _respelled(text))


def _respelled(text: str) -> str:
    """Unify the spellings of NOT_SUPPORTED, or they would cost points on that label only."""
    return re.sub(r"(?i)\b(not\\?[ _-]|un)supported", "NOT_SUPPORTED", text)


class SearchQa(ReferenceGrader):
    """The exact match of the MRQA shared task, which is SQuAD's."""

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        right = squad_tokens(answer) in map(squad_tokens, problem.answers)
        return make_grade(right, self.expected(problem), answer)
