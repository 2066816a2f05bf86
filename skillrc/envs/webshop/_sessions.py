"""A session is a goal's place in the official shuffle."""

import re
import sys

from skillrc._base.errors import InputError
from skillrc._base.hashing import digest
from skillrc.envs._protocol import Task

SPLITS = {"test": range(500), "validation": range(500, 1500), "train": range(1500, sys.maxsize)}
# Part of every task's identity. Raise it when a page, the search or the reward changes.
_VERSION = 1


def chosen_sessions(split: str | None, sessions: str) -> range:
    if sessions == "all":
        return SPLITS[split or "test"]
    ends = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", sessions)
    if not ends or not (chosen := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
        raise InputError(f"env.sessions={sessions} is not valid. Give a range, as in 0-99, or all.")
    if split and not (chosen[0] in SPLITS[split] and chosen[-1] in SPLITS[split]):
        raise InputError(
            f"env.sessions={sessions} is not within env.split={split}. Sessions 0-499 are test, "
            "500-1499 validation and the rest train. Give one of the two settings."
        )
    return chosen


def task_of(session: int, content: object, cluster: str) -> Task:
    return Task(f"session-{session}", digest("webshop", _VERSION, content), "buy", cluster)


def session_of(task: Task) -> int:
    return int(task.id.rpartition("-")[2])
