"""Loads a task file's tasks, and caches them until the file changes."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from skillrc.base.errors import InputError
from skillrc.base.settings import Settings
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.attachments import Attachments, cache_folder, stamp
from skillrc.envs.tasks.columns import Column, Columns
from skillrc.envs.tasks.rows import (
    Draft,
    Drafter,
    Template,
    clusters,
    confirm_ids,
    name_by_content,
    unify_spellings,
)
from skillrc.envs.tasks.table import HUB_PREFIX, Table, read_data_set, read_table, squashed
from skillrc.graders.protocol import Problem

_KEPT = 4
_SMALL = 1 << 16

Name = Annotated[str | None, BeforeValidator(lambda it: str(it) if type(it) is int else it)]
"""Text, though it may be all digits."""


class TaskFile(Settings):
    """The settings that decide what the tasks are."""

    path: str | None = None
    sheet: Name = None
    hf_config: Name = None
    hf_split: Name = None
    hf_revision: Name = None
    root: str | None = None
    """A further folder in which the paths in cells may lie."""
    columns: Columns = Columns()
    prompt: str | None = None


@dataclass(frozen=True)
class Loaded:
    """A task file, and all that was read from it."""

    table: Table
    columns: dict[str, Column]
    attachments: Attachments
    drafts: dict[str, Draft]
    tasks: list[Task]
    notes: list[str]

    def problem(self, task: Task) -> Problem:
        it = self.drafts[task.id]
        row, home = self.table.rows[it.index], self.attachments.home
        fields = it.id, it.prompt, it.answers, it.choices, row, home, it.images, it.folder
        return Problem(*fields, all_answers=self._all_answers)

    @cached_property
    def _all_answers(self) -> frozenset[str]:
        return frozenset(answer for it in self.drafts.values() for answer in it.answers)

    def where(self, task: Task) -> str:
        return self.table.where(self.drafts[task.id].index)


_loaded: dict[object, Loaded] = {}
_lock = threading.Lock()


def load(file: TaskFile, *, needs_answer: bool) -> Loaded:
    if not file.path:
        raise InputError("This environment needs a file of tasks. Name it with env.path=FILE.")
    path = Path(file.path.removeprefix(HUB_PREFIX)).expanduser()
    settings = file.model_dump_json(include=set(TaskFile.model_fields))
    key = settings, Path.cwd(), needs_answer, _version(path)
    with _lock:
        if key not in _loaded or not _loaded[key].attachments.unchanged():
            with _collector_paused():
                _loaded[key] = _load(file, path, needs_answer)
            for old in list(_loaded)[:-_KEPT]:
                del _loaded[old]
        return _loaded[key]


def _load(file: TaskFile, path: Path, needs_answer: bool) -> Loaded:
    template = None if file.prompt is None else Template(file.prompt)
    root = Path(file.root).expanduser() if file.root else None
    if root and not root.is_dir():
        raise InputError(f"env.root={root} is not a folder. Check the path.")
    if path.is_dir() or (file.path or "").startswith(HUB_PREFIX):
        name = str(path) if path.is_dir() else f"{HUB_PREFIX}{path}"
        table = read_data_set(name, file.hf_config, file.hf_split, file.hf_revision)
        # Cells from the hub have no business with the user's files.
        attachments = Attachments(path.absolute() if path.is_dir() else cache_folder(), root, None)
    else:
        names = map(squashed, template.names if template else ())
        table = read_table(path, {*file.columns.known(), *names}, file.sheet)
        attachments = Attachments(path.absolute().parent, root, path)
    if not table.rows:
        raise InputError(f"{table.name} has no tasks. It needs a header, and a row for each.")
    drafter = Drafter(table, file.columns, template, attachments, needs_answer=needs_answer)
    drafts, notes = drafter.drafts(), drafter.notes
    if "split" in drafter.columns:
        for draft in (it for it in drafts if not it.split):
            raise InputError(f"{table.where(draft.index)} has no split. Give it train or test.")
    if "id" in drafter.columns:
        confirm_ids(table, drafts)
    else:
        drafts = name_by_content(table, drafts)
        if repeats := len(table.rows) - len(drafts):
            notes.append(f"Rows that repeat another are left out: {repeats:,}.")
    unify_spellings(drafts)
    tasks = [
        Task(it.id, it.content_hash, it.family, cluster)
        for it, cluster in zip(drafts, clusters(drafts), strict=True)
    ]
    return Loaded(table, drafter.columns, attachments, {it.id: it for it in drafts}, tasks, notes)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses garbage collection, which would walk the rows often and free nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _version(path: Path) -> object:
    """A value that changes with the file: a small one's bytes, as the clock may not tick."""
    if path.is_dir():
        return tuple(map(stamp, sorted(path.rglob("*"))))
    found = stamp(path)
    try:
        return path.read_bytes() if found and found[0] < _SMALL and path.is_file() else found
    except OSError:
        return None
