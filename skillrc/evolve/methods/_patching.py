"""What the methods that edit a skill by patches have in common."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field

T = TypeVar("T")

Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
"""Models write null for a field that their operation does not use."""
FanIn = Annotated[int, Field(strict=True, ge=2)]

GOOD_ADVICE = """
A skill is a set of instructions that an agent reads before each task of one kind. It will be used
on new tasks, so it must hold no answer, name or value that is true of only one task. Good advice
is short and concrete, says when it applies, and does not repeat what the skill says already.
Scores run from 0 to 1, and 1 is a full success. In an attempt, > marks the agent's replies.
"""


def groups_of(size: int, items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


async def merge_in_a_tree(
    patches: Sequence[T], fan_in: int, merge: Callable[[Sequence[T]], Awaitable[T]]
) -> T | None:
    """None if there are no patches. One that is alone in its group moves up as it is."""

    async def merged(group: Sequence[T]) -> T:
        return await merge(group) if len(group) > 1 else group[0]

    while len(patches) > 1:
        patches = await asyncio.gather(*map(merged, groups_of(fan_in, patches)))
    return patches[0] if patches else None


def merges_of(patches: int, fan_in: int) -> int:
    """How many calls the tree takes."""
    if patches < 2:
        return 0
    full, rest = divmod(patches, fan_in)
    return full + (rest > 1) + merges_of(full + (rest > 0), fan_in)
