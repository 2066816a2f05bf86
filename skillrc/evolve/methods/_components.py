"""A skill made of named parts, of which a method rewrites one at a time."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic

from skillrc.evolve._forms import Form
from skillrc.evolve._lab import Desk
from skillrc.store._evolution import Draft


def assembled(components: Mapping[str, str], opening: str = "") -> Draft:
    """Each under its name as a heading. An empty one is left out."""
    sections = [f"## {name}\n\n{text}" for name, text in components.items() if text]
    return Draft(body="\n\n".join([opening, *sections]))


def under_heading(name: str, written: str) -> str:
    """A model's text, without the front matter or the heading that it may have repeated."""
    heading = rf"\A#+[ \t]*{re.escape(name)}[ \t]*$"
    return re.sub(heading, "", Draft(body=written).body, flags=re.I | re.M).strip()


@dataclass
class SkillCheck(Generic[Form]):
    """Has the refiner try again when its reply would make a skill that may not be run."""

    desk: Desk
    skill_of: Callable[[Form], Draft]
    _fault: str | None = None

    def __call__(self, reply: Form) -> None:
        self._fault = self.desk.fault(self.skill_of(reply))
        if self._fault:
            raise ValueError(self._fault)

    def failure(self, role: str) -> str:
        return f"The {role} gave no usable reply. {self._fault or ''}".strip()
