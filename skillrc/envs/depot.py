"""The depot, a suite on which overfitting has a known answer.

Parcels go to docks by what they hold. A skill can learn those rules, or the parcels by heart.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import Field

from skillrc.base.hashing import digest, uniform
from skillrc.envs.protocol import Environment, Game, Step, Task

DOCKS = ("amber", "blue", "green", "red")
PARCEL = re.compile(r"Parcel (P\d+) holds (\w+)\.")
"""The start of a task. Its groups are the parcel's number and goods."""
ADVICE = re.compile(
    r"(?:Parcel (P\d+) goes|Parcels of (\w+) go|All parcels go) to the (\w+) dock\."
)
"""A sentence of feedback or of a skill. Its groups are the number, the goods and the dock."""
_GOODS = (
    *("glass", "timber", "flour", "wool", "copper", "paper", "soap", "rope", "coffee", "leather"),
    *("salt", "paint", "rubber", "honey", "chalk", "cork", "rice", "wax", "tin", "silk"),
)
_PARCELS = 1200


@dataclass(frozen=True)
class _Parcel:
    number: str
    goods: str
    dock: str

    def reset(self) -> Step:
        question = f"Parcel {self.number} holds {self.goods}. Which dock does it go to?"
        return Step(question, [*DOCKS], done=False, score=0.0)

    def step(self, command: str) -> Step:
        right = command == self.dock
        why = (
            f"Parcel {self.number} goes to the {self.dock} dock. "
            f"Parcels of {self.goods} go to the {self.dock} dock."
        )
        return Step("Right." if right else f"Wrong. {why}", [], done=True, score=float(right))

    def close(self) -> None:
        pass


class Depot(Environment):
    goods: int = Field(12, ge=2, le=len(_GOODS))

    lists_admissible = False
    single_step = True
    caveat = (
        "This suite is built so that a rule carries to new tasks, and a memorised one does not."
    )

    def tasks(self) -> list[Task]:
        return [
            Task(number, digest(number, parcel.goods, parcel.dock), parcel.goods, number)
            for number, parcel in self._parcels.items()
        ]

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        return f"You sort parcels at a depot. Name one dock: {', '.join(DOCKS)}."

    def command(self, task: Task, line: str) -> str:
        named = set(re.findall(r"\w+", line.lower())).intersection(DOCKS)
        return named.pop() if len(named) == 1 else line

    def open(self, task: Task) -> Game:
        return self._parcels[task.id]

    @cached_property
    def _parcels(self) -> dict[str, _Parcel]:
        numbers = sorted((f"P{n}" for n in range(1000, 1000 + _PARCELS)), key=uniform)
        return {
            number: _Parcel(number, _GOODS[n % self.goods], DOCKS[n % self.goods % len(DOCKS)])
            for n, number in enumerate(numbers)
        }
