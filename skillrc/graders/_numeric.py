import re
from fractions import Fraction

from pydantic import Field

from skillrc._base.errors import InputError
from skillrc.graders._marks import Kind
from skillrc.graders._numbers import Number, only_number
from skillrc.graders._protocol import Grade, Problem
from skillrc.graders._reference import Comparing, any_of, quoted, told
from skillrc.graders._stated import has_number, stated_number

# A spreadsheet may have saved 0.3 as 0.30000000000000004.
_FLOAT_NOISE = Fraction(1, 10**12)
# Outside a formula, "42!" is only glad.
_FACTORIAL = re.compile(r"\d! ?(?:[}$]|\\[)\]])")


class Numeric(Comparing):
    abs_tol: float = Field(0, ge=0)
    rel_tol: float = Field(0, ge=0)
    """A share of the reference."""

    def expected(self, problem: Problem) -> str:
        limits = ((self.abs_tol, f"{self.abs_tol:g}"), (self.rel_tol, f"{self.rel_tol * 100:g}%"))
        within = " or ".join(text for limit, text in limits if limit)
        return any_of(problem.answers) + (within and f", to within {within}")

    def check(self, problem: Problem) -> None:
        super().check(problem)
        for answer in problem.answers:
            if only_number(answer) is None:
                raise InputError(
                    f"The answer {quoted(answer)} of the task {problem.id} is not one number. "
                    "Write it like -1234.5, 3/4, 12% or $1.2M, and name any unit in the question. "
                    "Or use env.grader=math or exact."
                )

    def kind(self, problem: Problem) -> Kind:
        return has_number

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        marked = answer != reply and self.extract != "last_line"
        said = (
            answer
            if _FACTORIAL.search(reply)
            else re.sub(r"(?<=\d)!(?= [A-Z]|\W*$)", ".", answer, flags=re.M)
        )
        given = stated_number(said, marked, problem.prompt)
        if given is None:
            return told(0, self.expected(problem), answer, "It does not give one plain number.")
        references = filter(None, map(only_number, problem.answers))
        right = any(self._is_close(given, it) for it in references)
        return told(right, self.expected(problem), given.text)

    def _is_close(self, given: Number, reference: Number) -> bool:
        readings = [given.value]
        if given.percent != reference.percent:
            readings.append(given.value / 100 if given.percent else given.value * 100)
        noise = _FLOAT_NOISE if reference.value.denominator > 10**6 else 0
        relative = max(Fraction(str(self.rel_tol)), noise) * abs(reference.value)
        allowed = max(Fraction(str(self.abs_tol)), relative)
        return any(abs(it - reference.value) <= allowed for it in readings)
