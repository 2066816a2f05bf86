"""The metrics of ChemLLMBench, HotpotQA, HoVer and SearchQA."""

import re
from dataclasses import replace
from importlib.util import find_spec
from typing import Literal

from skillrc.base.errors import InputError, install_command
from skillrc.graders.choice import Choice
from skillrc.graders.feedback import make_grade
from skillrc.graders.forms import unwrapped
from skillrc.graders.protocol import Grade, Problem
from skillrc.graders.reference import ReferenceGrader
from skillrc.graders.text import F1, squad_tokens, token_f1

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

    def compare(self, problem: Problem, answer: str) -> Grade:
        given, wanted = _molecules(unwrapped(answer)), _molecules(problem.answers[0])
        remark = "" if given else "It is not SMILES."
        grade = make_grade(bool(given) and wanted <= given, self.expected(problem), answer, remark)
        # One further molecule is taken for a by-product, and more for guesses.
        return replace(grade, doubt="reading") if grade.score and len(given - wanted) > 1 else grade

    def could_be_right(self, problem: Problem, text: str) -> bool:
        wanted = _molecules(problem.answers[0])
        words = {it.strip("*`\"'.,:;") for it in re.split(r"[\s>]+", text)}
        return any(wanted <= _molecules(it) for it in words)


def _molecules(smiles: str) -> set[str]:
    """The molecules in their canonical spelling. Empty if the text is not SMILES."""
    from rdkit import Chem, rdBase

    if len(smiles) > _LONGEST:
        return set()
    with rdBase.BlockLogs():
        parsed = Chem.MolFromSmiles(smiles.strip().encode("ascii", "replace").decode())
        return set(Chem.MolToSmiles(parsed).split(".")) - {""} if parsed else set()


class HotpotQA(F1):
    """SQuAD's metrics, except that a yes or a no earns no partial credit."""

    metric: Literal["f1", "em"] = "f1"

    def compare(self, problem: Problem, answer: str) -> Grade:
        score = max(self._score(reference, answer) for reference in problem.answers)
        return make_grade(score, self.expected(problem), answer)

    def could_be_right(self, problem: Problem, text: str) -> bool:
        is_whole = self.metric == "em" or squad_tokens(problem.answers[0]) in _VERDICTS
        return (ReferenceGrader if is_whole else F1).could_be_right(self, problem, text)

    def _score(self, reference: str, answer: str) -> float:
        wanted, given = squad_tokens(reference), squad_tokens(answer)
        if self.metric == "em" or wanted in _VERDICTS or given in _VERDICTS:
            return wanted == given
        return token_f1(reference, answer)


class Verdict(Choice):
    """The accuracy of HoVer's verdicts."""

    choices: tuple[str, ...] = ("SUPPORTED", "NOT_SUPPORTED")

    def grade_reply(self, problem: Problem, reply: str) -> Grade:
        """Unifies the spellings of NOT_SUPPORTED, or they would cost points on that label only."""
        reply = re.sub(r"(?i)\b(not\\?[ _-]|un)supported", "NOT_SUPPORTED", reply)
        return super().grade_reply(problem, reply)


class SearchQa(ReferenceGrader):
    """The exact match of the MRQA shared task, which is SQuAD's."""

    def compare(self, problem: Problem, answer: str) -> Grade:
        right = squad_tokens(answer) in map(squad_tokens, problem.answers)
        return make_grade(right, self.expected(problem), answer)
