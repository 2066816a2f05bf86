"""ExpeL's solved tasks: their file in a checkpoint, and finding those that suit a task."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import ValidationError

from skillrc._base.errors import InputError
from skillrc.evolve._lab import Desk, Rollout
from skillrc.evolve._purchases import clipped
from skillrc.store._evolution import Draft
from skillrc.store._records import Frozen

FILE = "assets/demonstrations.json"
MOST_CHARACTERS = 500_000
_QUERY_CHARACTERS = 8000
_TRIED_FOR_EACH = 4
_HEADING = "## Similar tasks that were solved"


class _Demonstration(Frozen):
    task: str
    trace: str

    def is_of(self, task: str) -> bool:
        """A long task was stored without its middle."""
        head, cut, tail = self.task.partition("\n[...]\n")
        return task == self.task or bool(cut and task.startswith(head) and task.endswith(tail))

    def __str__(self) -> str:
        # As code, a link in it is only text, and its own headings do not pass for the skill's.
        text = f"Task: {self.task}\n{self.trace}"
        fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
        return f"{fence}\n{text}\n{fence}"


class _Stored(Frozen):
    format: Literal[1]
    demonstrations: tuple[_Demonstration, ...]


def files_of(successes: Iterable[Rollout]) -> dict[str, str]:
    """The side file, with as many of these as its size allows, from the first."""
    kept = []
    room = MOST_CHARACTERS - len(_Stored(format=1, demonstrations=()).model_dump_json())
    for success in successes:
        one = _Demonstration(task=success.case.text, trace=success.trace)
        if (size := len(one.model_dump_json()) + 1) <= room:
            kept.append(one)
            room -= size
    return {FILE: _Stored(format=1, demonstrations=tuple(kept)).model_dump_json()} if kept else {}


async def with_demonstrations(skill: Draft, task: str, desk: Desk, count: int) -> Draft:
    """The rules, and in place of the side file, up to `count` other tasks that are most alike."""
    if FILE not in skill.files:
        return skill
    others = [it for it in _read(skill.files[FILE]) if not it.is_of(task)]
    rules = Draft(body=skill.body, files={k: v for k, v in skill.files.items() if k != FILE})
    if not (others and count):
        return rules
    vectors = await desk.embed([clipped(task, _QUERY_CHARACTERS), *(it.task for it in others)])
    # Rounded, so that a tie falls the same way on every machine.
    order = np.argsort(-(vectors[1:] @ vectors[0]).round(9), kind="stable")
    nearest = [others[n] for n in order[: count * _TRIED_FOR_EACH]]
    if not desk.fault(whole := _shown(rules, nearest[:count])):
        return whole
    fitting: list[_Demonstration] = []
    for it in nearest:
        if len(fitting) < count and not desk.fault(_shown(rules, [*fitting, it])):
            fitting.append(it)
    return _shown(rules, fitting) if fitting else rules


def _shown(rules: Draft, demonstrations: Sequence[_Demonstration]) -> Draft:
    return rules.with_body("\n\n".join([rules.body, _HEADING, *map(str, demonstrations)]))


@lru_cache(maxsize=4)
def _read(text: str) -> tuple[_Demonstration, ...]:
    try:
        return _Stored.model_validate_json(text).demonstrations
    except ValidationError:
        raise InputError(
            f"The skill's {FILE} is damaged, or of a newer format. Copy the checkpoint from its "
            "study again, or upgrade skillrc."
        ) from None
