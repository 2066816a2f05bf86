"""Loads a task file's tasks, and caches them until the file changes."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from skillrc.base.errors import InputError
from skillrc.base.settings import Settings
from skillrc.base.skill_files import Listed
from skillrc.envs.protocol import Task
from skillrc.envs.tasks import evals, promptfoo
from skillrc.envs.tasks.answers import (
    DecimalMark,
    Reading,
    read_alternatives,
    read_indexes,
    read_solutions,
)
from skillrc.envs.tasks.attachments import Attachments, cache_folder, stamp
from skillrc.envs.tasks.columns import Column, Columns, Finder, Name
from skillrc.envs.tasks.folders import read_splits, split_files
from skillrc.envs.tasks.hiding import Private
from skillrc.envs.tasks.layouts import Layout, endings_column, with_parts
from skillrc.envs.tasks.rows import (
    RENDERED,
    Draft,
    Drafter,
    Template,
    clusters,
    confirm_ids,
    name_by_content,
    name_by_split,
    unify_spellings,
)
from skillrc.envs.tasks.table import HUB_PREFIX, Table, read_data_set, read_table, squashed
from skillrc.graders.protocol import Problem

_KEPT = 8
_SMALL = 1 << 16

_T = TypeVar("_T")

Use = Literal["compared", "judged", "asserted", "expected", "untouched"]
"""What the grader does with the answers. A user's code and a pattern get them as they stand."""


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
    # The YAML file says auto for these. The defaults are for studies that were stored without them.
    layout: Layout = "plain"
    answers: Reading = "as_written"
    decimal: DecimalMark = "point"


@dataclass(frozen=True)
class Loaded:
    """A task file, and all that was read from it."""

    table: Table
    columns: dict[str, Column]
    attachments: Attachments
    drafts: dict[str, Draft]
    tasks: list[Task]
    notes: list[str]
    stamps: dict[Path, object] = field(default_factory=dict)
    """Those of the input files."""
    listed: Listed = field(default_factory=Listed)

    def unchanged(self) -> bool:
        stamps = self.stamps.items()
        return self.attachments.unchanged() and all(stamp(path) == it for path, it in stamps)

    def problem(self, task: Task) -> Problem:
        it = self.drafts[task.id]
        row, home = self.table.rows[it.index], self.attachments.home
        fields = it.id, it.prompt, it.answers, it.choices, row, home, it.images, it.folder
        return Problem(
            *fields,
            all_answers=self._all_answers,
            inputs=it.inputs,
            should_trigger=it.should_trigger,
        )

    @cached_property
    def _all_answers(self) -> frozenset[str]:
        return frozenset(answer for it in self.drafts.values() for answer in it.answers)

    def where(self, task: Task) -> str:
        return self.table.where(self.drafts[task.id].index)


_cache: dict[object, Any] = {}
_lock = threading.RLock()


def load(file: TaskFile, use: Use, *, needs_answer: bool, private: Private | None = None) -> Loaded:
    """Without `private`, the tasks' folders are not read, and their hashes are not final."""
    make = partial(_load, file, use, needs_answer, private)
    return _cached(file, (use, needs_answer, private), make, Loaded.unchanged)


def table_of(file: TaskFile) -> Table:
    return _cached(file, None, partial(_read, file), lambda _: True)


def has_assertions(file: TaskFile) -> bool:
    """Whether these are promptfoo's tests, and the user has named no column of answers."""
    return not file.columns.answer and promptfoo.holds_tests(table_of(file))


def has_evals(file: TaskFile) -> bool:
    """Whether these are a skill's own tests, with expectations in place of answers."""
    if file.layout != "auto" or file.columns.answer or has_assertions(file):
        return False
    table = table_of(file)
    return evals.lists_evals(table, _path(file)) or evals.holds_expectations(table, file.columns)


def has_only_questions(file: TaskFile) -> bool:
    """Whether no column could hold an answer, a rubric or an expectation, under any name."""
    table = table_of(file)
    names = {*map(squashed, table.headings)}
    # Such tests have always been scored one by one, unless they were drafted to be compared.
    if file.columns.answer or (has_evals(file) and "writtenby" not in names):
        return False
    try:
        loaded = load(file, "untouched", needs_answer=False)
    except InputError:
        return False
    read = [it.heading for role, it in loaded.columns.items() if role not in ("answer", "choices")]
    read += Template(file.prompt).names if file.prompt else ()
    is_all_read = names <= {*map(squashed, (*read, *evals.UNSCORED))}
    return is_all_read and not any(it.answers for it in loaded.drafts.values())


def _cached(
    file: TaskFile, part: object, make: Callable[[], _T], holds: Callable[[_T], bool]
) -> _T:
    settings = file.model_dump_json(include=set(TaskFile.model_fields))
    key = settings, Path.cwd(), part, tuple(map(_version, _split_files(file) or [_path(file)]))
    with _lock:
        if key not in _cache or not holds(_cache[key]):
            with _collector_paused():
                _cache[key] = make()
            for old in list(_cache)[:-_KEPT]:
                del _cache[old]
        found: _T = _cache[key]
        return found


def _path(file: TaskFile) -> Path:
    if not file.path:
        raise InputError("This environment needs a file of tasks. Name it with env.path=FILE.")
    return Path(file.path.removeprefix(HUB_PREFIX)).expanduser()


def _split_files(file: TaskFile) -> dict[Path, str]:
    is_data_set = file.hf_config or file.hf_split or str(file.path).startswith(HUB_PREFIX)
    return split_files(_path(file)) if _path(file).is_dir() and not is_data_set else {}


def _read(file: TaskFile) -> Table:
    path, names = _path(file), map(squashed, Template(file.prompt).names if file.prompt else ())
    known = {*file.columns.known(), *names, "vars", "assert"}

    read = partial(read_table, known=known, sheet=file.sheet)
    if files := _split_files(file):
        table = read_splits(path, files, read)
    elif path.is_dir() or str(file.path).startswith(HUB_PREFIX):
        name = str(path) if path.is_dir() else f"{HUB_PREFIX}{path}"
        table = read_data_set(name, file.hf_config, file.hf_split, file.hf_revision)
    elif config := promptfoo.config_in(path):
        table = promptfoo.read_config(path, config, read)
    else:
        table = read(path)
    if not table.rows:
        raise InputError(f"{table.name} has no tasks. It needs a header, and a row for each.")
    return table


def _attachments(file: TaskFile, private: Private | None) -> Attachments:
    path, root = _path(file), Path(file.root).expanduser() if file.root else None
    if root and not root.is_dir():
        raise InputError(f"env.root={root} is not a folder. Check the path.")
    if path.is_dir():
        return Attachments(path.absolute(), root, _split_files(file), private)
    if str(file.path).startswith(HUB_PREFIX):
        # Cells from the hub have no business with the user's files.
        return Attachments(cache_folder(), root, (), private)
    return Attachments(path.absolute().parent, root, [path], private)


def _load(file: TaskFile, use: Use, needs_answer: bool, private: Private | None) -> Loaded:
    attachments, table, columns = _attachments(file, private), table_of(file), file.columns
    template = None if file.prompt is None else Template(file.prompt)
    reads = file.answers != "as_written" and use in ("compared", "judged")
    if use == "asserted":
        table = promptfoo.read_tests(table, _path(file), file.prompt, columns, attachments)
        # Variables reach the model through the prompt alone, whatever they are called.
        unused = dict.fromkeys(("answer", "choices", "folder", "images", "files"), ())
        given = columns.model_dump(exclude_none=True) | {"question": RENDERED}
        template, columns = None, Columns(**unused | given)
    elif reads and has_assertions(file) and not promptfoo.is_plain(table):
        raise InputError(
            f"{table.name} has promptfoo's assertions in place of answers. Grade them with "
            "env.grader=promptfoo, or name a column of answers with env.columns.answer=NAME."
        )
    is_listed = file.layout == "auto" and evals.lists_evals(table, _path(file))
    is_evals, inputs = is_listed or use == "expected", None
    if use == "expected":
        table = evals.with_expectations(table)
    if is_evals:
        inputs = Finder(table, columns).find("files", needed=True)
        columns = columns.model_copy(update={"files": ()})
    # A template says for itself what the model sees.
    completes = file.layout == "auto" and file.prompt is None and use != "asserted"
    table, columns, notes = with_parts(table, columns) if completes else (table, columns, [])
    if file.layout == "auto" and (endings := endings_column(table, columns)):
        columns = columns.model_copy(update={"choices": endings})
        notes.append(f"Each task's choices are from the column {endings}.")
    drafter = Drafter(
        table,
        columns,
        template,
        attachments,
        needs_answer=needs_answer,
        reads_labels=reads,
        completes=completes,
    )
    drafts, notes = drafter.drafts(), notes + drafter.notes
    if (odd := drafter.odd_trigger) and use == "expected":
        raise InputError(f"{odd} Write true or false.")
    notes += [f"{odd} Any value but false or no counts as true."] if odd else ()
    for draft in drafts if is_evals else ():
        draft.should_trigger &= not evals.is_no_trigger(table.rows[draft.index])
    files = evals.Inputs(_path(file), Path(file.root).expanduser() if file.root else None)
    notes += files.add_to(drafts, table, inputs) if inputs else ()
    if use == "expected":
        notes += evals.notes_on(
            table, drafts, [*drafter.used, *([inputs.heading] if inputs else ())]
        )
    answer = drafter.columns.get("answer")
    if reads and answer:
        notes += read_indexes(table, answer, drafts, file.answers)
    if reads and use == "compared":
        notes += read_solutions(table, drafts)
        notes += read_alternatives(table, answer, drafts, file.answers) if answer else ()
    if "split" in drafter.columns:
        for draft in (it for it in drafts if not it.split):
            raise InputError(f"{table.where(draft.index)} has no split. Give it train or test.")
    if "id" in drafter.columns:
        if _split_files(file):
            name_by_split(drafts)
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
    by_id = {it.id: it for it in drafts}
    return Loaded(
        table, drafter.columns, attachments, by_id, tasks, notes, files.stamps, files.listed
    )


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
