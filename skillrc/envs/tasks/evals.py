"""Reads a skill's own tests, such as evals/evals.json: their expectations and input files."""

import filecmp
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.hashing import digest, file_hash
from skillrc.base.skill_files import Listed, is_input, is_surely_the_skills
from skillrc.base.tables import LIMIT_MB
from skillrc.envs.tasks.attachments import cache_folder, stamp
from skillrc.envs.tasks.columns import CellError, Column, Columns, Finder, heading_like, items_of
from skillrc.envs.tasks.rows import Draft
from skillrc.envs.tasks.table import Row, Table, listing, shown, squashed, text_of, unfolded
from skillrc.graders.expectations import EXPECTED, RULES, criteria_in
from skillrc.graders.protocol import Problem

_CHECKS = ("expectations", "assertions", "expected_behavior", "expected_behaviour")
UNSCORED = (
    *("name", "evalname", "title", "category", "tags"),
    *("expectedskill", "shouldtrigger", "writtenby"),
)
_LISTS_EVALS = re.compile(r'"evals"\s*:\s*\[')
# Enough to know a skill's file by, in a copy of the tests that came without it.
_OF_A_SKILL = re.compile(r"(assets|examples|templates)(/.*)?")
_PATH = re.compile(r"(?<![^\s(`'\"])(?:[\w.-]++/)++[\w-]++\.[a-z]\w{0,4}\b")
_TEXT_MB = 10
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def lists_evals(table: Table, path: Path) -> bool:
    """Whether the file is an evals.json, under any name."""
    fits = "prompt" in table.headings and "answer" not in table.headings and path.is_file()
    fits = fits and path.suffix.lower() == ".json"
    return fits and bool(_LISTS_EVALS.search(read_text(path, "file of tasks", limit_mb=LIMIT_MB)))


def holds_expectations(table: Table, given: Columns) -> bool:
    """Whether the tasks say what they expect in words or rules, and have no answer to compare."""
    names = {*map(squashed, table.headings)}
    if not names & {*map(squashed, (*_CHECKS, *RULES, "should_trigger"))}:
        return False
    answer = Finder(table, given).find("answer")
    is_described = answer and squashed(answer.heading) == "expectedoutput" and names & {*_CHECKS}
    return not answer or bool(is_described)


def with_expectations(table: Table) -> Table:
    """The table with each task's criteria under `EXPECTED`."""
    names = (*_CHECKS, *RULES)
    headings = {it: found for it in names if (found := heading_like(it, table.headings))}
    rows = []
    for index, row in enumerate(table.rows):
        criteria = []
        for name, heading in headings.items():
            cell = unfolded(row.get(heading))
            if name in RULES and cell:
                cell = {name: cell if isinstance(cell, list) else text_of(cell).splitlines()}
            try:
                criteria += criteria_in(cell)
            except ValueError as error:
                raise InputError(f"{table.where(index)} {error}") from None
        rows.append(row | {EXPECTED: [*dict.fromkeys(criteria)]})
    return replace(table, rows=rows)


def notes_on(table: Table, drafts: Sequence[Draft], used: Iterable[str]) -> Iterator[str]:
    """`used` are the headings that the tasks were read from."""
    read = {*map(squashed, (*used, *_CHECKS, *RULES, *UNSCORED))}
    if unread := [it for it in table.headings if squashed(it) not in read]:
        yield (
            f"These keys of the tasks are not read, and score nothing: {listing(unread)}. Put any "
            "check among them under expectations."
        )
    if count := sum(not (it.answers or table.rows[it.index][EXPECTED]) for it in drafts):
        yield (
            f"{count:,} task(s) expect nothing of their own. Unless env.grading.rubric says more, "
            "the judge scores whether the reply does what was asked."
        )
    named = (_PATH.search(it.question) for it in drafts if not it.folder)
    if paths := [it[0] for it in named if it]:
        yield (
            f"{len(paths):,} task(s) come with no files, but name one, such as {shown(paths[0])}. "
            "If they need it, every arm fails: put it under evals/, and list it under files."
        )
    if count := sum(not it.should_trigger for it in drafts):
        yield (
            f"{count:,} task(s) should not trigger the skill. An ordinary reply meets an "
            "expectation that it stays out, and whether an agent opened it is counted apart."
        )


def is_no_trigger(row: Row) -> bool:
    """Whether the row is marked in one of the ways that authors have besides `should_trigger`."""
    category = squashed(text_of(row.get("category")))
    is_named = re.fullmatch(r"(non?|(should|must)not)trigger(ing)?", category)
    return bool(is_named) or row.get("expected_skill", "") is None


def skill_folder(tasks: Path) -> Path:
    """The folder that the paths in a skill's tests start from."""
    folder = tasks.absolute().parent
    return folder.parent if folder.name == "evals" else folder


class Inputs:
    """Gives each task a folder with the files that it names, but for the skill's own."""

    def __init__(self, tasks: Path, root: Path | None) -> None:
        self._tasks, self._skill = tasks.resolve(), skill_folder(tasks).resolve()
        self._trees = [it.resolve() for it in (self._skill, tasks.absolute().parent, root) if it]
        self._withheld: dict[str, None] = {}
        self._listed: dict[str, bool] = {}
        self.stamps: dict[Path, object] = {}

    @property
    def listed(self) -> Listed:
        names = sorted(self._listed)
        inputs = tuple(filter(self._listed.get, names))
        return Listed(inputs, tuple(it for it in names if not self._listed[it]))

    def add_to(self, drafts: Sequence[Draft], table: Table, column: Column) -> list[str]:
        """Changes the drafts, and returns notes."""
        for draft in drafts:
            try:
                names = map(text_of, items_of(column.of(table.rows[draft.index])))
                found = (self._files(name, draft.prompt) for name in names if name)
                if files := dict(chain.from_iterable(found)):
                    self._give(draft, files)
            except CellError as error:
                raise InputError(f"{table.where(draft.index)} {error}") from None
            except OSError as error:
                raise InputError(
                    f"{table.where(draft.index)} has a file that cannot be copied to "
                    f"{cache_folder().parent} ({error}). Mend it, or set XDG_CACHE_HOME."
                ) from None
        note = (
            "These files of the tasks are taken for the skill's documents or scripts, and are no "
            f"inputs: {listing([*self._withheld], 80)}. Only an arm with the skill may have them. "
            "Keep a real input under evals/."
        )
        return [note] * bool(self._withheld)

    def _files(self, name: str, prompt: str) -> Iterator[tuple[str, Path]]:
        """Each file that the name stands for, with its place in the task's folder."""
        plain = os.path.normpath(name.replace("\\", "/").replace("\0", ""))
        place = re.sub(r"^(\.\.(/|$)|/)+", "", plain)
        paths = [tree / plain for tree in self._trees]
        if not (found := next((it for it in paths if os.path.exists(it)), None)):  # noqa: PTH110
            if not (_OF_A_SKILL.fullmatch(place) or is_surely_the_skills(place)):
                raise CellError(
                    f"names the file {shown(name, 200)}, which is not in {self._skill}. Give its "
                    "path from there, or name the folder that it is in with env.root=FOLDER."
                )
            self._withheld[place] = None
            return
        for path in sorted(found.rglob("*")) if found.is_dir() else [found]:
            real = Path(os.path.realpath(path))
            if not any(map(real.is_relative_to, self._trees)):
                raise CellError(
                    f"names {shown(name, 200)}, which leads outside {self._skill}. Move it there, "
                    "or allow a wider tree with env.root=FOLDER."
                )
            if real == self._tasks:
                raise CellError(f"names {shown(name)}, and so the expectations. Name only inputs.")
            self.stamps[path] = stamp(path)
            inner = PurePosixPath(place, path.relative_to(found)).as_posix()
            if real.is_file() and not self._is_input(real, prompt):
                self._withheld[inner] = None
            elif real.is_file():
                yield inner, real

    def _is_input(self, file: Path, prompt: str) -> bool:
        if file.parent == self._skill and is_surely_the_skills(file.name):
            return False
        size = file.stat().st_size
        is_a_copy = size and any(
            it != file and filecmp.cmp(file, it, False) for it in self._own.get(size, ())
        )
        # The outermost, since a skill's tests may have another skill as their input.
        for folder in reversed(file.parents):
            if any(map(folder.is_relative_to, self._trees)) and _holds_a_skill(folder):
                name = file.relative_to(folder).as_posix()
                is_given = is_input(name, prompt) and not is_a_copy
                self._listed[name] = is_given or self._listed.get(name, False)
                return is_given
        return not is_a_copy

    @cached_property
    def _own(self) -> dict[int, list[Path]]:
        """The skill's documents and scripts by their size, to know a copy among the inputs."""
        own: dict[int, list[Path]] = {}
        for top in self._skill.iterdir() if _holds_a_skill(self._skill) else ():
            files = [top, *top.rglob("*")] if is_surely_the_skills(top.name) else []
            for file in filter(Path.is_file, files or [top] * (top.suffix.lower() == ".md")):
                # Data may be an input too, so a copy of it is one.
                if not is_input(file.name, prompt=""):
                    own.setdefault(file.stat().st_size, []).append(file)
        return own

    def _give(self, draft: Draft, files: dict[str, Path]) -> None:
        if draft.folder or draft.messages:
            raise CellError("has files beside a folder or a conversation. Put them in a folder.")
        content = digest({k: [file_hash(it), os.access(it, os.X_OK)] for k, it in files.items()})
        folder = cache_folder().with_name("inputs-1") / content
        if not all((folder / it).is_file() for it in files):
            _fill(folder, files)
        self.stamps |= {folder / it: stamp(folder / it) for it in files}
        draft.prompt += f"\n\nInput files: {', '.join(files)}"
        draft.content_hash = digest(draft.content_hash, content, [*files])
        draft.folder, draft.inputs = folder, tuple(files)


def _holds_a_skill(folder: Path) -> bool:
    return any((folder / it).is_file() for it in ("SKILL.md", "skill.md"))


def _fill(folder: Path, files: dict[str, Path]) -> None:
    """Other jobs may fill it at the same time, so each file appears whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copy(file, Path(scratch, "copy"))).replace(folder / name)


def inputs_as_text(problem: Problem) -> str:
    """A task's input files, other than images, for the prompt of a model, which has no folder."""
    parts = []
    for name in (it for it in problem.inputs if not it.lower().endswith(IMAGES)):
        assert problem.folder
        text = "\0"
        with suppress(InputError):
            text = read_text(problem.folder / name, "file", limit_mb=_TEXT_MB)
        if "\0" in text or text.startswith("%PDF"):
            raise InputError(
                f"The task {problem.id} comes with {shown(name, 200)}, which is no text of up to "
                f"{_TEXT_MB} MB, so a model cannot be sent it. Name an agent program, as with "
                "executor=claude_code."
            )
        parts.append(f'<file name="{name}">\n{text.rstrip()}\n</file>\n\n')
    return "".join(parts)
