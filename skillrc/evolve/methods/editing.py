"""Two ways to edit a skill that methods share: by named parts, and by patches."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from pydantic import BeforeValidator, Field

from skillrc.evolve.forms import Form
from skillrc.evolve.lab import Desk
from skillrc.store.evolution import Draft

_T = TypeVar("_T")

Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
"""A string that may be null, as models write for a field that their operation does not use."""
FanIn = Annotated[int, Field(strict=True, ge=2)]

GOOD_ADVICE = """
A skill is a set of instructions that an agent reads before each task of one kind. It will be used
on new tasks, so it must hold no answer, name or value that is true of only one task. Good advice
is short and concrete, says when it applies, and does not repeat what the skill says already.
Scores run from 0 to 1, and 1 is a full success. In an attempt, > marks the agent's replies.
"""


def assembled(components: Mapping[str, str], opening: str = "") -> Draft:
    """A skill with each component under its name as a heading. An empty one is left out."""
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


def groups_of(size: int, items: Sequence[_T]) -> list[Sequence[_T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


async def merge_in_a_tree(
    patches: Sequence[_T], fan_in: int, merge: Callable[[Sequence[_T]], Awaitable[_T]]
) -> _T | None:
    """Merges patches in groups of `fan_in` until one is left. None if there are none."""

    async def merged(group: Sequence[_T]) -> _T:
        return await merge(group) if len(group) > 1 else group[0]

    while len(patches) > 1:
        patches = await asyncio.gather(*map(merged, groups_of(fan_in, patches)))
    return patches[0] if patches else None


def merges_of(patches: int, fan_in: int) -> int:
    """How many calls `merge_in_a_tree` makes."""
    if patches < 2:
        return 0
    full, rest = divmod(patches, fan_in)
    return full + (rest > 1) + merges_of(full + (rest > 0), fan_in)
