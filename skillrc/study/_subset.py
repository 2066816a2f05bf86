"""The tasks that a plan names for an analysis of their own, such as the paper's frozen 60."""

import re
from collections.abc import Sequence
from pathlib import Path

from skillrc._base.errors import InputError
from skillrc._base.text_files import read_text
from skillrc.envs._protocol import Task
from skillrc.study._design import Design

_FIELD = re.compile(r'[^,;\t"]+')


def choose_subset(design: Design, tasks: Sequence[Task]) -> tuple[tuple[str, ...], int]:
    """Their ids, and how many more its file names that the study does not play."""
    if not isinstance(design.subset, Path):
        # Families take turns in the playing order, so its start is balanced.
        return tuple(task.id for task in tasks[: design.subset or 0]), 0
    known = {task.id for task in design.environment(design.cells[0]).tasks()}
    text = read_text(design.subset.expanduser(), "subset", limit_mb=10)
    named: set[str] = set()
    for number, line in enumerate(text.split("\n"), 1):
        fields = {field.strip().replace("\\", "/") for field in [line, *_FIELD.findall(line)]}
        # The first line may be a heading.
        if not fields & known and line.strip(" ,;\t") and number > 1:
            raise InputError(
                f"Line {number} of {design.subset} names no task of this environment. Give an id "
                f"on each line, alone or in a column, such as {tasks[0].id}"
            )
        named |= fields & known
    if not (chosen := tuple(task.id for task in tasks if task.id in named)):
        raise InputError(
            f"{design.subset} names no task that is played. Give ids such as {tasks[0].id}"
        )
    return chosen, len(named) - len(chosen)
