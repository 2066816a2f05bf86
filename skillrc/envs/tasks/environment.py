"""A table of tasks as an environment, and the benchmarks whose rows need preparing."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import Field

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, uniform
from skillrc.base.secrets import redact
from skillrc.base.settings import Count
from skillrc.base.skill_files import Listed
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.answers import has_decimal_commas, with_decimal_points
from skillrc.envs.tasks.chat import Message
from skillrc.envs.tasks.columns import LETTERS, CellError
from skillrc.envs.tasks.grading import (
    AUTO,
    COMPARING,
    choose_grader,
    confirm_tells_apart,
    has_only_numbers,
    settings_from,
)
from skillrc.envs.tasks.loading import (
    Loaded,
    TaskFile,
    Use,
    has_assertions,
    has_evals,
    has_only_questions,
    load,
)
from skillrc.envs.tasks.private import Privacy, StudyPaths, absolute
from skillrc.envs.tasks.rows import Draft
from skillrc.envs.tasks.splits import SidedSuite
from skillrc.envs.tasks.table import shown
from skillrc.graders.expectations import Expectations
from skillrc.graders.protocol import Grader, Problem
from skillrc.graders.registry import load_grader
from skillrc.graders.user_code import Checks

_GRADER_OF_A_KEY = {"case_sensitive": "exact", "choices": "choice"}
_MOST_NAMED = 30
_BULLETINS = "treasury_bulletins_parsed/transformed"


class OwnTasks(TaskFile, SidedSuite):
    system: str = "Carry out the task that you are given."
    grader: str = "exact"
    grading: dict[str, Any] = Field(default_factory=dict)
    judge_sees_work: bool = False
    checks: Checks = Checks()
    max_tokens: Count = 2048
    note: str | None = None
    """Shown with every result."""
    hide: tuple[str, ...] = ()
    """Further files and folders that no task's folder shows."""
    private: StudyPaths = StudyPaths()

    sends_documents_whole = True

    @property
    def reply_tokens(self) -> int:
        return self.max_tokens

    @property
    def needs_judge(self) -> bool:
        return bool(self.path or self.grader != AUTO) and self.the_grader.needs_judge

    @property
    def scoring(self) -> str:
        source = self.path if str(self.path).startswith("hf:") else Path(self.path or "").name
        return f"The tasks are from {source}, scored by the grader {Path(self.grader_name).name}."

    @cached_property
    def grader_name(self) -> str:
        """`grader`, or for auto the one that suits the data."""
        if self.grader != AUTO:
            return self.grader
        if has_assertions(self):
            return "promptfoo"
        if not self.grading and has_only_questions(self):
            return "preference"
        if has_evals(self):
            return "expectations"
        if own := next((it for key, it in _GRADER_OF_A_KEY.items() if key in self.grading), None):
            return own
        return choose_grader(load(self, "compared", needs_answer=True))

    @cached_property
    def the_grader(self) -> Grader:
        takes_more = self.path and not self.grading.get("choices")
        if not (takes_more and self.grader_name in ("choice", "expectations", "promptfoo")):
            return self._named_grader
        more = settings_from(self._loaded, self.grader_name, self._named_grader)
        return load_grader(self.grader_name, self.grading | more)

    @cached_property
    def _named_grader(self) -> Grader:
        """The grader, before it has the settings that come from the tasks."""
        return load_grader(
            self.grader_name, self.grading, Path(self.path or "").expanduser().parent
        )

    def tasks(self) -> list[Task]:
        return list(self._chosen[0])

    def problem(self, task: Task) -> Problem:
        return self._loaded.problem(task)

    def should_trigger(self, task: Task) -> bool:
        """Whether an agent ought to open the skill for this task."""
        return self._loaded.drafts[task.id].should_trigger

    @property
    def listed(self) -> Listed:
        """The files of a skill's folder that the tasks list."""
        return self._loaded.listed

    def opening(self, task: Task) -> str:
        return self._loaded.drafts[task.id].prompt

    def conversation(self, task: Task) -> tuple[str, Sequence[Message]]:
        """The system message, and the messages after it."""
        draft = self._loaded.drafts[task.id]
        messages = draft.messages or ({"role": "user", "content": draft.prompt},)
        if messages[0]["role"] != "system" or "name" in messages[0]:
            return self.system, messages
        return "\n\n".join(filter(None, [self.own_system, messages[0]["content"]])), messages[1:]

    @property
    def own_system(self) -> str:
        """The system message if the user has set one. Ours gives way to a task's or an agent's."""
        return "" if self.system == OwnTasks.model_fields["system"].default else self.system

    @property
    def sets_the_form(self) -> bool:
        """Whether the tasks say how to reply, or call for working, so that we should not."""
        drafts = self._loaded.drafts.values()
        return self.grader_name in ("expectations", "preference", "promptfoo", "math") or any(
            it.messages or it.is_worked for it in drafts
        )

    def example(self) -> list[str]:
        """The first task and what is right for it, in two lines."""
        problem = self.problem(self.tasks()[0])
        right = (", " if problem.choices else " or ").join(problem.answers)
        if self.grader_name == "promptfoo":
            right = ", ".join(f"{it['type']} {it['value'] or ''}" for it in problem.row["assert"])
        elif isinstance(self.the_grader, Expectations):
            right = "; ".join(it.text for it in self.the_grader.read(problem)[1])
        elif self.grader_name == "preference":
            right = "whichever arm's work a judge prefers"
        elif labels := getattr(self.the_grader, "choices", ()):
            right += f" (of {', '.join(labels)})"
        # Its end too, since the question and its options may follow a long passage.
        task = " ".join(redact(problem.prompt).split())
        task = f"{task[:100]} ... {task[-200:]}" if len(task) > 305 else task
        return [f"Task:  {shown(task, 305)}", f"Right: {shown(right, 200)}"]

    def check(self, tasks: Sequence[Task]) -> None:
        for name, path in zip(self.hide, absolute(self.hide), strict=True):
            if not os.path.lexists(path):
                raise InputError(
                    f"env.hide names {shown(name, 200)}, which does not exist. Check the path."
                )
        for task in tasks:
            try:
                self.the_grader.check(self.problem(task))
            except InputError as error:
                raise InputError(f"{self._loaded.where(task)}: {error}") from None
        if self.grader_name in COMPARING:
            confirm_tells_apart(self.the_grader, self.grader_name, self._loaded, tasks)

    def notes(self) -> list[str]:
        notes = [*filter(None, [self.note]), *self._loaded.notes, *self._chosen[1]]
        if folders := self._loaded.attachments.hidden:
            names = sorted({name for names in folders.values() for name in names})
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            listed = ", ".join(shown(it, 200) for it in names[:_MOST_NAMED])
            notes.append(
                "Hidden from every arm and from the grader, in the tasks' folders and in their "
                f"git history: {listed or 'a copy of the skill that no branch holds'}{more}."
            )
        return notes

    def _load(self, use: Use) -> Loaded:
        """The tasks. With folders they are read twice, since their rows name the hidden checks."""
        read = partial(load, self, use, needs_answer=self._named_grader.needs_answer)
        loaded = read()
        if not any(it.folder for it in loaded.drafts.values()):
            return loaded
        return read(private=self._privacy_of(loaded).in_copies)

    @cached_property
    def privacy(self) -> Privacy:
        return self._privacy_of(self._loaded)

    def _privacy_of(self, loaded: Loaded) -> Privacy:
        return Privacy(self.private, self.hide, self.path, self._named_grader, self.grading, loaded)

    def origin(self, task: Task) -> Path | None:
        """The task's folder where the user has it, and not its copy without what is private."""
        folder = self._loaded.drafts[task.id].folder
        return folder and self._loaded.attachments.originals.get(folder, folder)

    @cached_property
    def _loaded(self) -> Loaded:
        uses: dict[str, Use] = {
            "judge": "judged",
            "promptfoo": "asserted",
            "expectations": "expected",
        }
        use = (
            "compared" if self.grader_name in COMPARING else uses.get(self.grader_name, "untouched")
        )
        loaded = self._load(use)
        if self.grader_name not in ("numeric", "math") or not self._has_decimal_commas(loaded):
            return loaded
        drafts = {key: with_decimal_points(it) for key, it in loaded.drafts.items()}
        note = "The answers have decimal commas, so 1.234,5 is read as 1234.5."
        return replace(loaded, drafts=drafts, notes=[*loaded.notes, note])

    def _has_decimal_commas(self, loaded: Loaded) -> bool:
        if self.decimal != "auto" or self.answers == "as_written":
            return self.decimal == "comma"
        # Among formulas, a comma parts the items of a list.
        is_maths = self.grader_name == "math"
        return (not is_maths or has_only_numbers(loaded)) and has_decimal_commas(
            loaded.table, loaded.drafts, may_be_lists=is_maths
        )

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
            place = loaded.columns.get("answer", "the assistant's last message")
            raise InputError(
                f"{loaded.where(empty[0])} has an empty answer under {place}"
                f"{others}. Fill it in, remove the row, or play another env.split."
            )
        return tasks, notes


class _Amended(OwnTasks):
    """A benchmark whose published rows need changing before they are tasks."""

    @abstractmethod
    def _amend(self, draft: Draft, loaded: Loaded) -> Draft | None:
        """The changed draft, or None to leave the task out."""

    @cached_property
    def _loaded(self) -> Loaded:
        private = self.private.with_hidden(self.hide)
        loaded = load(
            self, "untouched", needs_answer=self._named_grader.needs_answer, private=private
        )
        amended = (self._amend(it, loaded) for it in loaded.drafts.values())
        drafts = {it.id: it for it in amended if it}
        if not drafts:
            raise InputError(f"No row of {loaded.table.name} has an answer. Check env.path.")
        tasks = [
            replace(it, content_hash=drafts[it.id].content_hash)
            for it in loaded.tasks
            if it.id in drafts
        ]
        notes = list(loaded.notes)
        if left_out := len(loaded.tasks) - len(tasks):
            notes.append(f"Rows without an answer are left out: {left_out:,}.")
        return replace(loaded, drafts=drafts, tasks=tasks, notes=notes)


class OmniMath(_Amended):
    """Leaves out the few problems that were published without an answer."""

    def _amend(self, draft: Draft, loaded: Loaded) -> Draft | None:
        return draft if draft.answers else None


class LiveMathematicianBench(_Amended):
    """Shuffles the right option in among the wrong ones, which a row keeps apart."""

    def _amend(self, draft: Draft, loaded: Loaded) -> Draft:
        if not draft.answers:
            return draft
        right = draft.answers[0]
        options = sorted({right, *draft.choices}, key=lambda it: uniform(draft.question, it))
        prompt = "\n\n".join([draft.prompt, *map("{}. {}".format, LETTERS, options)])
        return replace(
            draft,
            prompt=prompt,
            content_hash=digest(draft.content_hash, prompt),
            answers=(LETTERS[options.index(right)],),
            choices=tuple(options),
        )


class OfficeQa(_Amended):
    """Gives every task the whole corpus as its folder."""

    def _amend(self, draft: Draft, loaded: Loaded) -> Draft:
        try:
            folder, content = loaded.attachments.folder(_BULLETINS)
        except CellError as error:
            raise InputError(f"OfficeQA needs its documents, and {error}") from None
        return replace(draft, folder=folder, content_hash=digest(draft.content_hash, content))
