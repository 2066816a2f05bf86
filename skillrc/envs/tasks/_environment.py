import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from skillrc._base.hashing import digest
from skillrc._base.settings import Count
from skillrc.envs._protocol import Suite, Task
from skillrc.graders._protocol import Grader, Problem
from skillrc.graders._registry import load_grader


class OwnTasks(Suite):
    path: str | None = None
    system: str = "Carry out the task that you are given."
    grader: str = "exact"
    grading: dict[str, Any] = Field(default_factory=dict)
    max_tokens: Count = 2048
    note: str | None = None
    """Shown with every result."""

    sends_documents_whole = True

    @property
    def reply_tokens(self) -> int:
        return self.max_tokens

    @property
    def needs_judge(self) -> bool:
        return self.the_grader.needs_judge

    @cached_property
    def the_grader(self) -> Grader:
        return load_grader(self.grader, self.grading)

    def tasks(self) -> list[Task]:
        # The hash covers what the executor sees. A mended answer only calls for grading anew.
        return [Task(it.id, digest(it.prompt), "all", it.id) for it in self._problems.values()]

    def problem(self, task: Task) -> Problem:
        return self._problems[task.id]

    def opening(self, task: Task) -> str:
        return self.problem(task).prompt

    def check(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self.the_grader.check(self.problem(task))

    def notes(self) -> list[str]:
        return [self.note] if self.note else []

    @cached_property
    def _problems(self) -> dict[str, Problem]:
        path = Path(self.path or "")
        return {
            row["id"]: Problem(
                row["id"],
                row["question"],
                (row["answer"],) if "answer" in row else (),
                row=row,
                home=path.parent,
                folder=path.parent / row["folder"] if "folder" in row else None,
            )
            for row in map(json.loads, path.read_text().splitlines())
        }
