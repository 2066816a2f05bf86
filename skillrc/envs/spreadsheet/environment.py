"""SpreadsheetBench's tasks, their splits and their settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, uniform
from skillrc.base.settings import Count
from skillrc.envs.protocol import Split, Suite, Task
from skillrc.envs.spreadsheet import prompts
from skillrc.envs.spreadsheet.dataset import INDEX, Problem, clusters_of, find_root, read_problems
from skillrc.envs.spreadsheet.grading import Screening, screen
from skillrc.envs.spreadsheet.sandbox import (
    Tools,
    confirm_tools_work,
    find_tools,
    office_sandbox,
    run_blocking,
)
from skillrc.sandbox.box import Kind, Limits, Sandbox, SandboxError

_SKILLRC_FOLDER = Path(__file__).parents[2]
_SHARES = (("train", 0.2), ("validation", 0.4), ("test", 1.0))
_MAX_NAMED = 30
_UNSANDBOXED = (
    "With env.sandbox=none, the model's code ran without a sandbox. It could reach the network "
    "and read the golden workbooks, so a score may not be honest."
)


class Spreadsheets(Suite):
    data: Path | None = None
    split: Literal["train", "validation", "test", "all"] = "test"
    grading: Literal["hard", "soft"] = "hard"
    max_steps: Count = 5
    sandbox: Kind = "bubblewrap"
    image: str | None = Field(None, pattern=r"^\w\S*$")
    seconds: float = Field(60, gt=0, le=3600)
    memory_mb: Count = 2000

    @model_validator(mode="after")
    def _a_container_has_an_image(self) -> Self:
        if (self.sandbox in ("docker", "podman")) != bool(self.image):
            raise ValueError(
                "env.sandbox=docker or podman, and env.image=NAME, go together. Set both or "
                "neither. docs/spreadsheet.md shows how to build the image."
            )
        return self

    @property
    def reply_tokens(self) -> int:
        return 4096

    @property
    def scoring(self) -> str:
        share = {
            "hard": "A task scores 1 if all its test cases pass, and 0 otherwise.",
            "soft": "A task scores the share of its test cases that pass.",
        }[self.grading]
        return (
            "Workbooks are recalculated with LibreOffice, and compared at the answer position by "
            f"SpreadsheetBench's rules. {share}"
        )

    @property
    def limits(self) -> Limits:
        return Limits(self.seconds, self.memory_mb)

    @cached_property
    def box(self) -> Sandbox:
        hidden = (self._root, Path.home(), Path.cwd(), _SKILLRC_FOLDER)
        return office_sandbox(self.sandbox, self.image, hidden)

    @property
    def tools(self) -> Tools:
        return find_tools(self.box, self._root / INDEX)

    def problem(self, task: Task) -> Problem:
        problem = self._problems.get(task.id)
        if not problem or not problem.cases or _content_hash(problem) != task.content_hash:
            raise InputError(f"Task {task.id} changed after the study was planned. Restore it.")
        return problem

    def tasks(self) -> list[Task]:
        screenings = self._screenings
        tasks = [
            Task(it.id, _content_hash(it), it.kind.partition(" ")[0].lower(), self._clusters[it.id])
            for it in self._chosen
            if not screenings[it.id].left_out
        ]
        if not tasks:
            why = " ".join(self.notes())
            raise InputError(f"No task is left to play. {why} Add tasks, or change env.split.")
        return tasks

    def opening(self, task: Task) -> str:
        if task not in self._openings:
            self._openings[task] = prompts.opening(self.problem(task))
        return self._openings[task]

    def check(self, tasks: Sequence[Task]) -> None:
        _ = self.tools
        confirm_tools_work(self.box, self.limits)
        for task in tasks:
            self.opening(task)

    def notes(self) -> list[str]:
        notes = [_UNSANDBOXED] if self.sandbox == "none" else []
        if self.split != "all":
            notes.append(
                f"The {self.split} split has {len(self._chosen):,} of the {len(self._problems):,} "
                "tasks. It is skillrc's own, as SpreadsheetBench has none. See env.split."
            )
        groups = defaultdict(list)
        for problem in self._chosen:
            screening = self._screenings[problem.id]
            if screening.left_out:
                groups[f"Left out, as {screening.left_out}"].append(problem.id)
            elif screening.doubt:
                groups[f"Kept, though {screening.doubt}"].append(problem.id)
        for reason, ids in groups.items():
            more = f" and {len(ids) - _MAX_NAMED:,} more" if len(ids) > _MAX_NAMED else ""
            notes.append(f"{reason}: task(s) {', '.join(ids[:_MAX_NAMED])}{more}.")
        return notes

    def default_skill(self, representation: str) -> Path:
        if representation != "insights":
            raise InputError(
                f"env=spreadsheet has no {representation} of its own. Use "
                "representation=insights, or name a skill with skill=PATH."
            )
        return Path(__file__).with_name("insights.jsonl")

    def is_for_training(self, task: Task) -> bool:
        return _split_of(task.cluster) != "test"

    def training_settings(self) -> Mapping[str, str]:
        return {} if self.split in ("train", "validation") else {"split": "train"}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]]:
        if self.split != "test":
            raise InputError(f"env.split={self.split} is not held out in evolution. Leave it out.")
        return {"train": {"split": "train"}, "validation": {"split": "validation"}, "held_out": {}}

    @cached_property
    def _root(self) -> Path:
        return find_root(self.data)

    @cached_property
    def _problems(self) -> dict[str, Problem]:
        return read_problems(self._root)

    @cached_property
    def _clusters(self) -> dict[str, str]:
        return clusters_of(list(self._problems.values()))

    @cached_property
    def _chosen(self) -> list[Problem]:
        problems = self._problems.values()
        return [it for it in problems if self.split in ("all", _split_of(self._clusters[it.id]))]

    @cached_property
    def _screenings(self) -> dict[str, Screening]:
        problems = self._chosen
        try:
            return run_blocking(screen(self.box, self.tools.office, problems))
        except SandboxError as error:
            raise InputError(f"{error} docs/spreadsheet.md shows what to install.") from None

    @cached_property
    def _openings(self) -> dict[Task, str]:
        return {}


def _split_of(cluster: str) -> str:
    """The split of a cluster. It depends on the id alone, so it is the same in every edition."""
    # The default skill was written from this training split, with numbers as dataset.json has them.
    draw = uniform("spreadsheet", int(cluster) if cluster.isdecimal() else cluster)
    return next(name for name, bound in _SHARES if draw < bound)


def _content_hash(problem: Problem) -> str:
    given = problem.cases[0].given
    return digest(problem.instruction, problem.kind, problem.position, given.sha256)
