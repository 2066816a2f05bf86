from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from skillrc._base.errors import InputError
from skillrc._base.settings import Count
from skillrc.envs._protocol import Task
from skillrc.envs.tasks._loading import Loaded, TaskFile, load
from skillrc.envs.tasks._sided import SidedSuite
from skillrc.graders._protocol import Grader, Problem
from skillrc.graders._registry import load_grader


class OwnTasks(TaskFile, SidedSuite):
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

    @property
    def scoring(self) -> str:
        source = self.path if str(self.path).startswith("hf:") else Path(self.path or "").name
        return f"The tasks are from {source}, scored by the grader {Path(self.grader).name}."

    @cached_property
    def the_grader(self) -> Grader:
        return load_grader(self.grader, self.grading, Path(self.path or "").expanduser().parent)

    def tasks(self) -> list[Task]:
        return list(self._chosen[0])

    def problem(self, task: Task) -> Problem:
        return self._loaded.problem(task)

    def opening(self, task: Task) -> str:
        return self._loaded.drafts[task.id].prompt

    def check(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            try:
                self.the_grader.check(self.problem(task))
            except InputError as error:
                raise InputError(f"{self._loaded.where(task)}: {error}") from None

    def notes(self) -> list[str]:
        return [*filter(None, [self.note]), *self._loaded.notes, *self._chosen[1]]

    @cached_property
    def _loaded(self) -> Loaded:
        return load(self, needs_answer=self.the_grader.needs_answer)

    def _labelled(self) -> tuple[list[Task], Mapping[str, str]]:
        labels = {it.id: it.split for it in self._loaded.drafts.values() if it.split}
        return list(self._loaded.tasks), labels

    @cached_property
    def _chosen(self) -> tuple[list[Task], list[str]]:
        loaded = self._loaded
        tasks, notes = self._splits.choose(self.split)
        # Only of the tasks in play, since a published test split often has no answers.
        empty = [task for task in tasks if not loaded.drafts[task.id].answers]
        if empty and self.the_grader.needs_answer:
            others = f", as have {len(empty) - 1:,} more" if empty[1:] else ""
            raise InputError(
                f"{loaded.where(empty[0])} has an empty answer under {loaded.columns['answer']}"
                f"{others}. Fill it in, remove the row, or play another env.split."
            )
        return tasks, notes
