"""Trace2Skill's edits to a skill's folder. They happen in memory, so a name touches no disk."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from skillrc.evolve._drafts import MAIN
from skillrc.evolve.methods._patching import Text
from skillrc.skills._mentions import mentions
from skillrc.skills._split import split
from skillrc.store._evolution import Draft

Files = dict[str, str]

_HEADING = re.compile(r"(#{1,6})[ \t]")


class FileEdit(BaseModel):
    model_config = ConfigDict(frozen=True)

    file: Text = MAIN
    op: Literal[
        "insert_before",
        "insert_after",
        "append",
        "replace",
        "add_section",
        "delete_section",
        "create_file",
        "delete_file",
    ]
    section: Text = Field("", description="A heading. Empty for the whole file.")
    anchor: Text = Field("", description="Text copied exactly from that section.")
    content: Text = ""

    @property
    def path(self) -> str:
        path = posixpath.normpath(self.file.strip() or MAIN)
        return MAIN if path.lower() == MAIN.lower() else path


@dataclass(frozen=True)
class Outcome:
    skill: Draft
    applied: int


def changed(files: Files, edit: FileEdit) -> Files | None:
    """None if the edit's file, section or anchor is not there."""
    content = re.sub(r"\r\n?", "\n", edit.content).strip("\n")
    if edit.op == "create_file":
        # Patches that each saw no such file must not overwrite one another.
        return files | {edit.path: _joined(files.get(edit.path, ""), content)}
    if edit.path not in files:
        return None
    if edit.op == "delete_file":
        return None if edit.path == MAIN else {k: v for k, v in files.items() if k != edit.path}
    text = _edited(files[edit.path], edit, content)
    return None if text is None else files | {edit.path: text}


def misplaced(skill: Draft, edits: Sequence[FileEdit]) -> dict[int, Files]:
    """The edits that point at no place in their file, each with the files as it met them."""
    files, found = _files_of(skill), {}
    for number, edit in enumerate(edits):
        if (after := changed(files, edit)) is not None:
            files = after
        elif edit.op != "delete_file" and files.get(edit.path):
            found[number] = files
    return found


def apply(skill: Draft, edits: Sequence[FileEdit]) -> Outcome:
    """Skips edits that have no place. A side file and its link stay or go together."""
    start = _files_of(skill)
    _, broken_before = _follow_links(start)
    while True:
        files, applied = start, []
        for edit in edits:
            if (after := changed(files, edit)) is not None:
                files = after
                applied.append(edit)
        linked, broken = _follow_links(files)
        kept = [it for it in edits if not _breaks(it, broken - broken_before)]
        if len(kept) == len(edits):
            sides = {name: text for name, text in files.items() if name in linked - {MAIN}}
            count = sum(it.path in linked or it.op == "delete_file" for it in applied)
            return Outcome(Draft(body=files[MAIN], files=sides), count)
        edits = kept


def _files_of(skill: Draft) -> Files:
    return {MAIN: skill.body, **skill.files}


def _edited(text: str, edit: FileEdit, content: str) -> str | None:
    span = _section(text, edit.section)
    if edit.op == "add_section" or (edit.op == "append" and not text):
        if span is None:
            named = edit.section.strip()
            heading = named if _HEADING.match(named) else f"## {named}"
            return _joined(text, heading, _below_heading(content, named))
        content = _below_heading(content, edit.section)
    if span is None:
        return None
    above, inside, below = text[: span[0]], text[span[0] : span[1]], text[span[1] :]
    if edit.op in ("append", "add_section"):
        return _joined(above + inside, content, below)
    if edit.op == "delete_section":
        return _joined(above, below) if _title(edit.section) else None
    if not (anchor := edit.anchor.strip()) or anchor not in inside:
        return None
    head, _, tail = inside.partition(anchor)
    before, after = above + head, tail + below
    if edit.op == "replace":
        # The anchor's indent was left standing.
        content = content.lstrip() if edit.anchor[0].isspace() else content
        emptied = not content and before[-1:] in ("", "\n")
        return before + content + (after.removeprefix("\n") if emptied else after)
    if edit.op == "insert_before":
        lines, newline, start_of_line = before.rpartition("\n")
        return f"{lines}{newline}{content}\n{start_of_line}{anchor}{after}"
    rest_of_line, newline, lines = after.partition("\n")
    return f"{before}{anchor}{rest_of_line}\n{content}{newline}{lines}"


def _joined(*blocks: str) -> str:
    return "\n\n".join(block.strip("\n") for block in blocks if block.strip())


def _title(heading: str) -> str:
    return heading.strip("# \t\n").casefold()


def _below_heading(content: str, section: str) -> str:
    first, _, rest = content.partition("\n")
    return rest if _HEADING.match(first) and _title(first) == _title(section) else content


def _section(text: str, heading: str) -> tuple[int, int] | None:
    """Where it starts and ends, with its subsections."""
    if not _title(heading):
        return 0, len(text)
    headings = _headings(text)
    for start, level, title in headings:
        if title == _title(heading):
            return start, next((at for at, depth, _ in headings if depth <= level), len(text))
    return None


def _headings(text: str) -> Iterator[tuple[int, int, str]]:
    fenced, offset = split(text).fenced, 0
    for number, line in enumerate(text.split("\n")):
        if number not in fenced and (marks := _HEADING.match(line)):
            yield offset, len(marks[1]), _title(line)
        offset += len(line) + 1


def _follow_links(files: Files) -> tuple[set[str], set[str]]:
    """The files that a reader of the main one is led to, and the targets that are missing."""
    linked, broken = [MAIN], set()
    for source in linked:
        for target, how, _ in mentions(files[source], split(files[source]).fenced):
            if name := _meant(target, source, files):
                linked += [] if name in linked else [name]
            # Advice may well name a task's README.md, which is no link.
            elif target.startswith("references/") or (how == "link" and target.endswith(".md")):
                broken.add(target)
    return set(linked), broken


def _meant(target: str, source: str, files: Files) -> str | None:
    """As the reader of skills finds it: beside its source, from the top, or by its name alone."""
    beside = posixpath.join(posixpath.dirname(source), target)
    for path in map(posixpath.normpath, (beside, target)):
        if path in files:
            return path
    named = [name for name in files if target.lower() in _names_of(name)]
    return named[0] if len(named) == 1 else None


def _names_of(path: str) -> tuple[str, str]:
    return path.lower(), posixpath.basename(path).lower()


def _breaks(edit: FileEdit, missing: set[str]) -> bool:
    if edit.op == "delete_file":
        return any(_names_of(it)[1] == _names_of(edit.path)[1] for it in missing)
    return any(it.target in missing for it in mentions(edit.content, frozenset()))
