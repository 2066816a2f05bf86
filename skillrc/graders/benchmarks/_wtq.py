import re

from pydantic import JsonValue

from skillrc._base.errors import InputError
from skillrc.graders._protocol import Grade, Problem
from skillrc.graders._reference import Comparing, quoted, told
from skillrc.graders.benchmarks._wtq_canonical import canonical
from skillrc.graders.benchmarks._wtq_values import distinct_values

_MARKUP = re.compile(r"\*\*([^*]++)\*\*|\\text(?:bf)?\{([^{}]++)\}")


class WikiTableQuestions(Comparing):
    """Denotation accuracy. A task's answers are the items of one answer, and all are needed."""

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if len(_items(problem)) != len(_canonical_items(problem)):
            raise InputError(
                f"The task {problem.id} has more or fewer items in targetCanon than in its answer. "
                "Mend one, or remove the column targetCanon."
            )

    def identity(self, problem: Problem) -> JsonValue:
        return [super().identity(problem), [*_canonical_items(problem)]]

    def solution(self, problem: Problem) -> str:
        return " | ".join(problem.answers)

    def bare_answers(self, problem: Problem) -> list[str]:
        return ["|".join(problem.answers)]

    def expected(self, problem: Problem) -> str:
        return quoted(" | ".join(_items(problem)))

    def compare(self, problem: Problem, answer: str, reply: str) -> Grade:
        # Quotes and full stops are left to the metric, which has its own rules for them.
        bare = _MARKUP.sub(lambda it: it[1] or it[2], answer)
        items = [item.strip() for item in bare.split("|")]
        wanted = distinct_values(zip(_items(problem), _canonical_items(problem), strict=True))
        given = distinct_values((item, item) for item in items)
        if len(given) != len(wanted):
            remark = f"Items needed: {len(wanted)}. Items given: {len(given)}."
            return told(0, self.expected(problem), answer, remark)
        right = all(any(map(value.matches, given)) for value in wanted)
        return told(right, self.expected(problem), answer)


def _items(problem: Problem) -> list[str]:
    return _unescaped("|".join(problem.answers))


def _canonical_items(problem: Problem) -> list[str]:
    if tagged := problem.row.get("targetCanon"):
        return _unescaped(str(tagged))
    return [canonical(item) for item in _items(problem)]


def _unescaped(cell: str) -> list[str]:
    items = cell.split("|")
    return [it.replace(r"\n", "\n").replace(r"\p", "|").replace("\\\\", "\\") for it in items]
