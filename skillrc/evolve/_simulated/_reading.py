"""What the simulated refiner takes from one request."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

from skillrc._base.hashing import uniform
from skillrc.executors._depot import ADVICE

_FEEDBACK = re.compile(rf"Wrong\. (?P<case>{ADVICE.pattern}) (?P<rule>{ADVICE.pattern})")
_FAILURE = re.compile(r"^Task: (.*?)\nScore: 0", re.S | re.M)
_STOCK = re.compile(r"Take care with tasks that mention the word \w+, and check the result\.")


@dataclass(frozen=True)
class Reading:
    sections: dict[str, list[str]]
    learns: Literal["rules", "cases"]
    blunders: float
    luck: float

    def text(self, *names: str) -> str:
        """Of these sections, or of all."""
        return "\n\n".join(
            it for name in names or self.sections for it in self.sections.get(name, ())
        )

    def lessons(self, *names: str) -> list[str]:
        """Sentences for a skill: those in the sections, and those that failures teach."""
        return self.lessons_in(self.text(*names))

    def lessons_in(self, text: str) -> list[str]:
        taught = _FEEDBACK.sub(self._learn, text)
        found = [it[0] for pattern in (ADVICE, _STOCK) for it in pattern.finditer(taught)]
        # Away from the depot there is nothing to learn, but a method should still see a proposal.
        return list(dict.fromkeys(found if taught != text else [*found, *_stock_advice(text)]))

    def _learn(self, feedback: re.Match[str]) -> str:
        if uniform(self.luck, feedback[0]) < self.blunders:
            return re.sub(r"Parcel \w+ goes", "All parcels go", feedback["case"])
        return feedback["rule" if self.learns == "rules" else "case"]


Answer = Callable[[Reading], JsonValue]
"""Fills in one form."""


def bullets(lessons: Iterable[str]) -> str:
    return "\n".join(f"- {lesson}" for lesson in dict.fromkeys(lessons))


def _stock_advice(text: str) -> list[str]:
    words = [re.findall(r"[a-z]{4,}", it.partition("\n>")[0]) for it in _FAILURE.findall(text)]
    return [
        f"Take care with tasks that mention the word {it[-1]}, and check the result."
        for it in words[:2]
        if it
    ]
