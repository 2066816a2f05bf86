"""Benchmarks whose published rows are not yet tasks as they stand."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property

from skillrc._base.errors import InputError
from skillrc._base.hashing import digest, uniform
from skillrc.envs.tasks._cells import LETTERS, CellError
from skillrc.envs.tasks._environment import OwnTasks
from skillrc.envs.tasks._identity import Draft
from skillrc.envs.tasks._loading import Loaded, load

_BULLETINS = "treasury_bulletins_parsed/transformed"


class _Amended(OwnTasks):
    @abstractmethod
    def _amend(self, draft: Draft, loaded: Loaded) -> Draft | None:
        """None leaves the task out."""

    @cached_property
    def _loaded(self) -> Loaded:
        loaded = load(self, needs_answer=self.the_grader.needs_answer)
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
    """A few of its problems were published without an answer."""

    def _amend(self, draft: Draft, loaded: Loaded) -> Draft | None:
        return draft if draft.answers else None


class LiveMathematicianBench(_Amended):
    """A row keeps the right option apart from the wrong ones, so they must be shuffled."""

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
    """Every task's folder is the whole corpus."""

    def _amend(self, draft: Draft, loaded: Loaded) -> Draft:
        try:
            folder, content = loaded.attachments.folder(_BULLETINS)
        except CellError as error:
            raise InputError(f"OfficeQA needs its documents, and {error}") from None
        return replace(draft, folder=folder, content_hash=digest(draft.content_hash, content))
