"""Trace2Skill: a patch from each trajectory, all against one frozen skill, merged into one."""

import asyncio
import math
import posixpath
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from skillrc.base.settings import Count
from skillrc.evolve.drafts import MAIN
from skillrc.evolve.lab import Lab, Method, Rollout
from skillrc.evolve.methods.editing import (
    GOOD_ADVICE,
    FanIn,
    Text,
    groups_of,
    merge_in_a_tree,
    merges_of,
)
from skillrc.skills.folder import mentions
from skillrc.skills.split import split
from skillrc.store.evolution import Draft

_Files = dict[str, str]

_HEADING = re.compile(r"(#{1,6})[ \t]")

_LESSONS = f"""
Then draw up to three lessons for the skill, each an instruction that stands on its own. Draw none
if there is nothing general to learn.
{GOOD_ADVICE}"""
_ANALYSE_SUCCESS = f"""
An agent that had this skill solved a task. Give the shortest path to its solution: the steps that
mattered, without detours and dead ends.
{_LESSONS}"""
_DIAGNOSIS = """
An agent that had this skill fell short on a task. Find the causes: the decisions that lost it the
score, and what it should have known or checked there. Rest each on the record, and say if the skill
misled it. The agent does not see the feedback while it works, so no lesson may depend on that.
"""
_DIAGNOSE = f"{_DIAGNOSIS}{_LESSONS}"
_DIAGNOSE_AND_REPAIR = f"""{_DIAGNOSIS}
Prove your diagnosis: write the replies that the agent should have given, changing only what your
causes call for. They are played from the task's start, one a turn, so give all of them, in the
form of the agent's own but without the >. A task of one turn takes one reply, the whole answer.
Your report counts only if they score higher than the agent did. If they do not, you will see what
happened as a "repair", and may revise both report and replies, so a try can also serve to explore.
To give up, give no replies.
{_LESSONS}"""
_EDITING = f"""{GOOD_ADVICE}
The skill is a folder. The section "skill" shows SKILL.md, which may be empty so far, and then each
side file. The operations are:
- insert_before, insert_after: content goes above or below the line that holds the anchor.
- replace: content takes the anchor's place. Empty content deletes it.
- append: content goes at the end of the section, or of the file if no section is named.
- add_section: a new section, with the heading in "section" and its text in "content".
- delete_section, create_file, delete_file.
Keep what most tasks need in SKILL.md, and that short. Detail for rare cases may go in a Markdown
file such as references/topic.md. A new file needs an edit that links to it from SKILL.md and says
when to read it; a file without a link is dropped, and so is an edit with a link to no file.
"""
_PATCH = f"""
Turn the lessons of an analyst's report into the smallest patch that teaches them. Put each where it
belongs, and mend advice that was wrong rather than adding its opposite. Give no edits if the skill
teaches the lessons already.
{_EDITING}"""
_MERGE = f"""
These patches were written against the same skill, each without sight of the others. Merge them into
one. Say each point once, in its best and most general wording: a point that many patches make is
likely to matter on new tasks. Where they conflict, keep the better grounded one, or say when each
holds. Keep a lesson that only one patch has. No two edits may touch the same text, and a new file
and its link stay or go together.
{_EDITING}"""
_CORRECT_ANCHOR = """
An edit names a section or an anchor that its file does not have in just that form. Find the place
that was meant, and copy its heading and its text exactly from the file. Leave the section empty for
the whole file. If the edit means nothing that is there, set found to false.
"""
_FIX_FORMAT = f"""
A patch left this skill with the problem that is shown. Give the edits that remove the problem, and
lose as little as you can. If the skill is too long, join what repeats and cut what is narrowest;
side files count towards a limit on tokens. To rename a file, delete it, create it under a plain
name such as references/topic.md, and mend its link.
{_EDITING}"""

_Lessons = Annotated[list[str], AfterValidator(lambda lessons: lessons[:3])]

_REPAIRS_SHOWN = 4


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


class TraceSuccess(BaseModel):
    solution_path: list[str] = Field(default_factory=list)
    lessons: _Lessons


class TraceDiagnosis(BaseModel):
    causes: list[str] = Field(default_factory=list)
    lessons: _Lessons


class TraceRepair(TraceDiagnosis):
    replies: list[str]


class TracePatch(BaseModel):
    reasoning: Text = ""
    changelog: list[str] = Field(default_factory=list)
    edits: list[FileEdit]


class TraceMerge(TracePatch):
    pass


class TraceFormatFix(TracePatch):
    pass


class TraceAnchor(BaseModel):
    found: bool = True
    section: Text = ""
    anchor: Text = ""


_Report = TraceSuccess | TraceDiagnosis


class Trace2Skill(Method):
    analyst_turns: int = Field(20, strict=True, ge=0)
    reports_per_patch: Count = 1
    patches_per_merge: FanIn = 5
    max_lines: Count = 500
    format_fixes: int = Field(3, strict=True, ge=0)

    async def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        skill = lab.start
        # Tried once and up front, so that no analyst writes replies that cannot be played.
        proves = self.analyst_turns > 0 and await lab.try_out(lab.train[0], ()) is not None
        while True:
            skill = await self._round(lab, skill, proves)
            yield skill

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        patches = math.ceil(train / self.reports_per_patch)
        editing = patches + merges_of(patches, self.patches_per_merge) + self.format_fixes
        return train, train * max(1, self.analyst_turns) + editing

    async def _round(self, lab: Lab, skill: Draft, proves: bool) -> Draft:
        rollouts = await lab.run(skill, lab.train)
        analyses = await asyncio.gather(*(self._analyse(lab, skill, it, proves) for it in rollouts))
        reports = [it for it in analyses if it and it.lessons]
        written = await asyncio.gather(
            *(
                lab.ask(_PATCH, TracePatch, {"skill": skill, "report": group})
                for group in groups_of(self.reports_per_patch, reports)
            )
        )
        patches = [it for it in written if it and it.edits]
        tally = f"Tasks: {len(rollouts)}; reports: {len(reports)}; patches: {len(patches)}"
        merged = await merge_in_a_tree(patches, self.patches_per_merge, partial(_merge, lab, skill))
        if not (merged and merged.edits):
            lab.reject(f"No usable edit came of the round. {tally}.")
            return skill
        outcome = await _place_and_apply(lab, skill, merged.edits)
        draft = await self._fix_format(lab, outcome.skill)
        fault = self._fault(lab, draft)
        tally += f"; edits applied: {outcome.applied} of {len(merged.edits)}"
        reason = fault or f"The format is valid, and nothing else is asked. {tally}."
        return draft if await lab.decide(skill, draft, not fault, reason) else skill

    async def _analyse(
        self, lab: Lab, skill: Draft, rollout: Rollout, proves: bool
    ) -> _Report | None:
        material: dict[str, object] = {"skill": skill, "attempt": rollout}
        if rollout.won:
            return await lab.ask(_ANALYSE_SUCCESS, TraceSuccess, material)
        if not proves:
            return await lab.ask(_DIAGNOSE, TraceDiagnosis, material)
        tried: dict[tuple[str, ...], str] = {}
        for _ in range(self.analyst_turns):
            material["repair"] = [*tried.values()][-_REPAIRS_SHOWN:]
            report = await lab.ask(_DIAGNOSE_AND_REPAIR, TraceRepair, material)
            if not report or not report.replies or tuple(report.replies) in tried:
                return None
            diagnosis = TraceDiagnosis(causes=report.causes, lessons=report.lessons)
            repair = await lab.try_out(rollout.case, report.replies)
            # Where scores are 0 or 1, this is to pass the grader. A rubric may never give a 1.
            if repair is None or repair.score > rollout.score:
                return diagnosis
            tried[tuple(report.replies)] = (
                f"Your diagnosis: {' '.join(report.causes)}\n{repair.trace}\n"
                f"Score: {repair.score:g}. {repair.feedback}"
            )
        return None

    async def _fix_format(self, lab: Lab, draft: Draft) -> Draft:
        for _ in range(self.format_fixes):
            if not (fault := self._fault(lab, draft)):
                break
            material = {"skill": draft, "problem": fault}
            if not (fix := await lab.ask(_FIX_FORMAT, TraceFormatFix, material)):
                break
            draft = (await _place_and_apply(lab, draft, fix.edits)).skill
        return draft

    def _fault(self, lab: Lab, draft: Draft) -> str | None:
        if fault := lab.fault(draft):
            return fault
        if (lines := draft.body.count("\n") + 1) > self.max_lines:
            return f"{MAIN} has {lines} lines, over the limit of {self.max_lines}."
        others = (name for name in draft.files if not name.endswith(".md"))
        return next((f"The side file {name} does not end in .md." for name in others), None)


async def _merge(lab: Lab, skill: Draft, patches: Sequence[TracePatch]) -> TracePatch:
    if merged := await lab.ask(_MERGE, TraceMerge, {"skill": skill, "patch": patches}):
        return merged
    return TracePatch(edits=[*dict.fromkeys(edit for it in patches for edit in it.edits)])


@dataclass(frozen=True)
class _Outcome:
    skill: Draft
    applied: int


async def _place_and_apply(lab: Lab, skill: Draft, edits: Sequence[FileEdit]) -> _Outcome:
    lost = _misplaced(skill, edits)
    placed = await asyncio.gather(*(_place(lab, edits[n], files) for n, files in lost.items()))
    corrected = dict(zip(lost, placed, strict=True))
    return apply(skill, [corrected.get(number, edit) for number, edit in enumerate(edits)])


async def _place(lab: Lab, edit: FileEdit, files: _Files) -> FileEdit:
    """Has the refiner find the edit's place. It cannot change what the edit says."""

    def moved(reply: TraceAnchor) -> FileEdit:
        return edit.model_copy(update={"section": reply.section, "anchor": reply.anchor})

    def is_exact(reply: TraceAnchor) -> None:
        if reply.found and _with_edit(files, moved(reply)) is None:
            raise ValueError("The file has no such section, or the section no such anchor.")

    material = {"file": files[edit.path], "edit": edit}
    reply = await lab.ask(_CORRECT_ANCHOR, TraceAnchor, material, is_exact)
    return moved(reply) if reply and reply.found else edit


# Edits to a skill's folder. They happen in memory, so a file's name touches no disk.


def apply(skill: Draft, edits: Sequence[FileEdit]) -> _Outcome:
    """Applies the edits that have a place. A side file and its link stay or go together."""
    start = _files_of(skill)
    _, broken_before = _follow_links(start)
    while True:
        files, applied = start, []
        for edit in edits:
            if (after := _with_edit(files, edit)) is not None:
                files = after
                applied.append(edit)
        linked, broken = _follow_links(files)
        kept = [it for it in edits if not _breaks(it, broken - broken_before)]
        if len(kept) == len(edits):
            sides = {name: text for name, text in files.items() if name in linked - {MAIN}}
            count = sum(it.path in linked or it.op == "delete_file" for it in applied)
            return _Outcome(Draft(body=files[MAIN], files=sides), count)
        edits = kept


def _with_edit(files: _Files, edit: FileEdit) -> _Files | None:
    """The files after the edit, or None if its file, section or anchor is not there."""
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


def _misplaced(skill: Draft, edits: Sequence[FileEdit]) -> dict[int, _Files]:
    """The edits that point at no place in their file, by index, each with the files that it met."""
    files, found = _files_of(skill), {}
    for number, edit in enumerate(edits):
        if (after := _with_edit(files, edit)) is not None:
            files = after
        elif edit.op != "delete_file" and files.get(edit.path):
            found[number] = files
    return found


def _files_of(skill: Draft) -> _Files:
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
    """Where a section starts and ends, with its subsections."""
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


def _follow_links(files: _Files) -> tuple[set[str], set[str]]:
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


def _meant(target: str, source: str, files: _Files) -> str | None:
    """The file that a link means: beside its source, from the top, or by its name alone."""
    beside = posixpath.join(posixpath.dirname(source), target)
    for path in map(posixpath.normpath, (beside, target)):
        if path in files:
            return path
    named = [name for name in files if target.lower() in _names_of(name)]
    return named[0] if len(named) == 1 else None


def _names_of(path: str) -> tuple[str, str]:
    return path.lower(), posixpath.basename(path).lower()


def _breaks(edit: FileEdit, missing: set[str]) -> bool:
    """Whether the edit causes one of these broken links."""
    if edit.op == "delete_file":
        return any(_names_of(it)[1] == _names_of(edit.path)[1] for it in missing)
    return any(it.target in missing for it in mentions(edit.content, frozenset()))
