"""The file of drafted tasks: its place, its columns, and how it is told from a skill's files."""

import os
import re
from contextlib import suppress
from pathlib import Path

DRAFT = "evals/drafted.csv"
CALLS = ".skillrc-drafting"
"""The folder beside a draft that stores the calls."""
WRITTEN_BY, BY_A_MODEL = "written_by", "model:"
COLUMNS = ("question", "should_trigger", WRITTEN_BY)


def is_drafted(path: Path) -> bool:
    """Whether it is a CSV file with just a draft's columns, under any name and separator."""
    if path.suffix.lower() == ".csv" and os.path.isfile(path):  # noqa: PTH113
        with suppress(OSError), path.open("rb") as file:
            header = re.split(rb"[\r\n]", file.read(200))[0].decode("ascii", "ignore")
            return sorted(re.findall(r"\w+", header)) == sorted(COLUMNS)
    return False
