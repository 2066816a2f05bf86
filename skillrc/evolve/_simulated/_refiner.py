import json
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Literal

from pydantic import Field

from skillrc._base.hashing import uniform
from skillrc._base.words import count_words
from skillrc.evolve import _simulated
from skillrc.evolve._forms import FORM_LINE, sections_of
from skillrc.evolve._simulated._reading import Answer, Reading
from skillrc.executors._protocol import ExecutorError, Reply, Request
from skillrc.executors._simulated import Simulation


class SimulatedRefiner(Simulation):
    learns: Literal["rules", "cases"] = "rules"
    blunders: float = Field(0, ge=0, le=1)
    """The share of failures from which it draws a rule for all tasks."""
    seed: int = 0

    async def complete(self, request: Request) -> Reply:
        text = self.answer(request)
        read = count_words(request.system) + count_words(request.user)
        return Reply(text, read, 0, count_words(text), model="simulated")

    def answer(self, request: Request) -> str:
        form = json.loads(request.system.rpartition(FORM_LINE)[2])["title"]
        if form not in _answers():
            raise ExecutorError(f"The simulated refiner cannot fill in {form}.", fatal=True)
        luck = uniform(self.seed, request.user)
        reading = Reading(sections_of(request.user), self.learns, self.blunders, luck)
        return json.dumps(_answers()[form](reading))


@cache
def _answers() -> dict[str, Answer]:
    """Each method has a module here, whose `ANSWERS` are by the name of the form."""
    modules = (
        import_module(it.name) for it in iter_modules(_simulated.__path__, f"{__package__}.")
    )
    return {form: it for module in modules for form, it in getattr(module, "ANSWERS", {}).items()}
