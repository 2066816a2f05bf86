"""Gathers what an agent did, for rules to check and, without the signs of its arm, for a judge."""

import difflib
import filecmp
import html
import re
import shlex
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from skillrc.base.text import printable
from skillrc.base.workbooks import as_displayed, read_sheets
from skillrc.executors.programs import shell
from skillrc.executors.programs.loads import (
    SKILLS_TEXT,
    documents_of,
    long_lines,
    shows,
    without_lines_of,
)
from skillrc.executors.programs.shell import CUT, Command
from skillrc.executors.programs.workspace import snapshot
from skillrc.executors.protocol import Action, Assignment, Run
from skillrc.graders.protocol import Problem, Work
from skillrc.skills.stand_ins import stand_in

# Part of the key of every grade that a judge gives with it. Raise it when what is shown changes.
VERSION = 2
SHOWN_FILE = "shown-to-the-judge.txt"

# In characters. Together they are about 30,000 tokens.
_ROOM_FOR_FILES, _ROOM_FOR_ACTIONS, _ROOM_FOR_INPUTS = 60_000, 40_000, 20_000
MOST_SHOWN = _ROOM_FOR_FILES + _ROOM_FOR_ACTIONS
_MOST_FILES = 100
_LARGEST_READ = 2_000_000
_LONGEST_DIFFED = 5000
_LEFT_OUT = re.compile(r"\[\d+ steps left out\]")
_SKILL_TOOLS = ("Skill", "activate_skill")
_SEARCHERS = ("awk", "find")
_LISTERS = ("ls", "tree", "wc")
_FILTERS = r"( *\| *(cat|head|tail|nl|wc|sed|grep|sort)( +([\w,=-]+|'[^']*'|\"[^\"]*\"))*)*"
_STAND_IN = stand_in("", b"", False).decode().strip()
# The message, with what Python, Node.js and the agent print around an error.
_TRACE = (
    r"(?:[ \t].*|Traceback .*|Exit code \d+|Node\.js v.*|Execution halted"
    r"|\S*/\S*:\d+|throw .*|\^|)\n"
)
_FAILURE = re.compile(rf"^(?:{_TRACE})*+(?:.*{re.escape(_STAND_IN)}.*\n(?:{_TRACE})*+)?", re.M)
_LONGEST_LISTING = 200
# In `ls -la`, these count the skill's folder too.
_TOTALS = re.compile(r"^(total [\d.]+[KMG]?\n(?=[-dl][-r][-w])|d[-rwxst]{9}.* \.\.?(\n|\Z))", re.M)
_OFFICE_TEXT = re.compile(r"word/document\.xml|ppt/slides/slide\d+\.xml")
# A workbook is read into a grid that reaches its furthest cell.
_FAR_CELL = re.compile(rb"""<(\w+:)?c [^>]{0,200}?r=["']([A-Z]{3}|[A-Z]+\d{5})""")


class Blinder:
    """Tells the skill's part in a run from the rest. `places` are the same in every arm."""

    def __init__(self, places: Iterable[str], task: Assignment) -> None:
        paths = [PurePosixPath(it) for it in places if it != "prompt"]
        folders = "|".join(re.escape(str(it)) for it in paths) or "(?!)"
        tops = "|".join(re.escape(it.parts[0]) for it in paths if it.parts) or "(?!)"
        self._place = re.compile(rf"(?<![\w.-])(({folders})(?![\w-])|({tops})/?(?![\w/.-]))")
        self._prefix = re.compile(rf"""(?<![^\s'"=])[^\s'"=]*?({folders})/[^\s'"/]+/""")
        self._documents = documents_of(task)
        self._files = {it.path: it.content.decode(errors="replace") for it in task.files}
        self._names = {part for it in self._files for part in it.split("/")}

    def is_the_skills(self, path: str) -> bool:
        return bool(self._prefix.match(path))

    def file(self, text: str) -> str:
        """What a judge sees of a new file, which may be a copy of one of the skill's."""
        lines = long_lines(text)
        if any(len(lines & it) > 0.9 * len(lines | it) for it in map(long_lines, self._documents)):
            return CUT
        return "" if _STAND_IN in text else text

    def action(self, action: Action) -> str:
        """The action and its result for a judge. Empty if all that it did was to open the skill."""
        command, result = action.command or "", _TOTALS.sub("", action.result)
        read = [it for it in self._documents if shows(result, it)]
        if tool := shell.tool_of(command):
            writes = re.search("write|edit|replace|file_change", tool, re.IGNORECASE)
            if tool in _SKILL_TOOLS or (not writes and self._place.search(command)):
                return ""
        else:
            commands = [it for it in shell.commands_of(command) if it.words]
            command = shell.script_of(command)
            for it in commands:
                own = [word for word in it.words[1:] if self._is_own(word, it.folder, result)]
                is_within = self._place.search(it.folder) and not any(
                    word.startswith(("/", "..")) for word in it.words[1:]
                )
                if _only_looks(it) and (own or is_within):
                    command = self._without(command, it, own)
                    read += (text for word in own for text in self._named(word.split("/")[-1]))
                    if it.words[0] in _LISTERS:
                        result = self._unlisted(result)
                elif _STAND_IN in result and (own or self._is_own(it.words[0], it.folder, result)):
                    command = self._without(command, it, ())
            if all(it.words[:1] == ("cd",) for it in shell.commands_of(command)) and (
                command != shell.script_of(action.command or "")
            ):
                return ""
        lines = without_lines_of(read, _without_failures(result)).split("\n")
        # A short line that names the skill's folder is a listing's. A long one may say more.
        # Beside a cut there may be a part of one of the skill's lines.
        lines = [
            CUT
            if (it[_LONGEST_LISTING:] and self._place.search(it)) or (read and CUT in it)
            else it
            for it in lines
        ]
        kept = (it for it in lines if it != SKILLS_TEXT and not self._place.search(it))
        return _block(f"action: {self._prefix.sub('', command)}", "\n".join(kept).strip())

    def _is_own(self, word: str, folder: str, result: str) -> bool:
        """Whether an argument names a file of the skill, even by a glob or from within it."""
        if self._place.search(word):
            return True
        if self._place.search(folder):
            return not word.startswith(("/", "..", "-"))
        documents = (it for it in self._named(word) if it in self._documents)
        is_main = word.endswith("SKILL.md") or SKILLS_TEXT in result
        return any(is_main or shows(result, it) for it in documents)

    def _named(self, pattern: str) -> list[str]:
        return [it for path, it in self._files.items() if fnmatchcase(f"/{path}", f"*/{pattern}")]

    def _without(self, script: str, command: Command, own: Sequence[str]) -> str:
        """The script without the command, or only without `own` if it shows other files too."""
        others = [it for it in command.words[1:] if it not in own and re.search(r"\w\.\w+$", it)]
        if others and command.words[0] not in ("grep", "rg", *_SEARCHERS) and _only_looks(command):
            rest = shlex.join(it for it in command.words if it not in own)
            return script.replace(command.source, rest, 1)
        part, between = re.escape(command.source) + _FILTERS, r"\s*(&&|\|\|?|;|\n)\s*"
        alone = rf"(^|(?<=\())\s*{part}({between}|\s*$|(?=\)))"
        script = re.sub(rf"{alone}|{between}{part}(?= *([&|;)\n]|$))", "", script, count=1)
        script = re.sub(rf"^\(\)({between})?|{between}\(\)", "", script.strip())
        return re.sub(r"^\(([^()]*)\)$", r"\1", script)

    def _unlisted(self, result: str) -> str:
        names, lines = self._names | {".", "..", "total"}, result.split("\n")
        return "\n".join(it for it in lines if it.rpartition(" ")[2].rstrip("/*") not in names)


def _without_failures(result: str) -> str:
    """Without what a control's stand-ins print, which would name the arm."""
    if _STAND_IN not in result:
        return result
    return _FAILURE.sub(lambda it: "" if _STAND_IN in it[0] else it[0], f"{result}\n")


def _only_looks(command: Command) -> bool:
    writes = re.search(r"(?<![\d&])>(?! ?/dev/null|&)| -exec |^sed -i", command.source)
    return PurePosixPath(command.words[0]).name in (*shell.VIEWERS, *_SEARCHERS) and not writes


def work_of(
    run: Run,
    problem: Problem,
    workspace: Path | None,
    before: Mapping[str, object],
    *,
    reports_actions: bool,
    blinder: Blinder | None,
) -> Work:
    """`before` is a snapshot of `workspace` without the run's changes.

    `workspace` is None if they are lost. Without a `blinder`, nothing is shown to a judge.
    """
    actions = [it.command for it in run.actions if it.command]
    # A command that was still running when time ran out may be in no event.
    lacks_some = (
        run.limit == "out_of_time"
        or any(_LEFT_OUT.fullmatch(it.said) for it in run.actions)
        or "collab_tool_call" in map(shell.tool_of, actions)
    )
    is_shortened = any(f" {CUT} " in it and not shell.tool_of(it) for it in actions)
    has_all = (reports_actions or bool(run.actions)) and not (lacks_some or is_shortened)
    commands = tuple(shell.commands_of(*actions))
    changed, removed = _changes(problem.folder, workspace, before) if workspace else ([], [])
    shown = {}
    if blinder:
        steps = [blinder.action(it) for it in run.actions if it.command]
        steps += [_block("more actions", CUT)] * lacks_some
        files = [_block("files", CUT)]
        if workspace:
            names = [it for it in changed if not blinder.is_the_skills(it)]
            files = [*_files(names, workspace, problem.folder, blinder)]
            files += (_block(f"removed: {it}", "") for it in removed)
        shown = {
            **inputs_of(problem).shown,
            "actions": _fitted(steps, _ROOM_FOR_ACTIONS) or ("" if has_all else "Not reported."),
            "files": _fitted(files, _ROOM_FOR_FILES),
        }
    return Work(commands, has_all, tuple(changed) if workspace else None, tuple(removed), shown)


def inputs_of(problem: Problem) -> Work:
    """What a judge is shown of the files that a task comes with."""
    if not (problem.folder and problem.inputs):
        return Work()
    files = _files(problem.inputs, problem.folder, None, None)
    return Work(shown={"inputs": _fitted([*files], _ROOM_FOR_INPUTS)})


def as_text(shown: Mapping[str, str]) -> str:
    return "\n\n".join(f"{name.upper()}\n{text}" for name, text in shown.items() if text)


def _changes(
    folder: Path | None, workspace: Path, snapped: Mapping[str, object]
) -> tuple[list[str], list[str]]:
    """The files with new content, and those removed. Installing a skill touches some, too."""
    # A folder's entry is empty.
    before, after = (
        {name: it for name, it in each.items() if it and "/.git/" not in f"/{name}"}
        for each in (snapped, snapshot(workspace))
    )

    def is_same(name: str) -> bool:
        if not (folder and name in before) or (workspace / name).is_symlink():
            return False
        return (folder / name).is_file() and filecmp.cmp(folder / name, workspace / name, False)

    changed = [name for name, it in after.items() if it != before.get(name) and not is_same(name)]
    return sorted(changed), sorted(before.keys() - after.keys())


def _files(
    names: Sequence[str], folder: Path, original: Path | None, blinder: Blinder | None
) -> Iterator[str]:
    # The shallowest first, since a tool such as npm leaves thousands of deep ones.
    for name in sorted(names, key=lambda it: it.count("/"))[:_MOST_FILES]:
        if (path := folder / name).is_symlink():
            yield _block(f"link: {name}", "")
            continue
        text, what = _text_of(path), "file"
        if original and (original / name).is_file():
            old, new, what = _text_of(original / name).split("\n"), text.split("\n"), "changed file"
            if CUT not in text and len(old) + len(new) < _LONGEST_DIFFED:
                around = len(old) if len(text) < _ROOM_FOR_FILES / 4 else 3
                text = "\n".join([*difflib.unified_diff(old, new, n=around, lineterm="")][2:])
                what = "diff of"
        elif blinder:
            text = blinder.file(text)
        yield _block(f"{what}: {name} ({path.stat().st_size:,} bytes)", text)
    if names[_MOST_FILES:]:
        yield _block(f"{len(names) - _MOST_FILES:,} more files", CUT)


def _text_of(path: Path) -> str:
    """A file's text, with `CUT` for all that is not text or is not read."""
    with path.open("rb") as file:
        raw = file.read(_LARGEST_READ + 1)
    if path.suffix.lower() in (".docx", ".pptx", ".xlsx"):
        # Its readers have errors of their own, and a broken file is the agent's doing.
        with suppress(Exception):
            return f"{_office_text(path, raw)}\n{CUT} formulas, pictures and formatting"
    text = raw.decode(errors="replace")
    if "\0" in text or raw.startswith(b"%PDF") or text.count("\ufffd") > len(text) / 10:
        return CUT
    return text + CUT * (len(raw) > _LARGEST_READ)


def _office_text(path: Path, raw: bytes) -> str:
    with zipfile.ZipFile(path) as archive:
        if sum(it.file_size for it in archive.infolist()) > 10 * _LARGEST_READ:
            return ""
        names = sorted(archive.namelist(), key=lambda it: (len(it), it))
        parts = {it: archive.read(it) for it in names if it.endswith(".xml")}
    if path.suffix.lower() != ".xlsx":
        xml = "".join(it.decode() for name, it in parts.items() if _OFFICE_TEXT.fullmatch(name))
        return html.unescape(re.sub(r"<[^<>]*>", "", re.sub(r"</[wa]:p>", "\n", xml))).strip()
    if any(map(_FAR_CELL.search, parts.values())):
        return ""
    sheets = read_sheets(path, raw, None).items()
    rows = (row for name, it in sheets for row in ([f"[{name}]"], *as_displayed(path, raw, it)[0]))
    return "\n".join(map("\t".join, rows))


def _block(title: str, text: str) -> str:
    """Every line but the first is indented, so that no file or result can pass for another."""
    first, *more = title.splitlines()
    lines = [printable(first, "?"), *(f"  > {it}" for it in more)]
    return "\n".join([*lines, *(f"  | {it}" for it in text.splitlines())])


def _fitted(blocks: Sequence[str], room: int) -> str:
    """Short blocks stay whole, and the long ones share what room is left."""
    blocks = [it.encode(errors="replace").decode() for it in blocks if it]
    most = room
    for place, size in enumerate(sorted(map(len, blocks))):
        if size > (most := room // (len(blocks) - place)):
            break
        room -= size
    half = max(most // 2, 40)
    return "\n".join(
        it if len(it) <= max(most, 2 * half) else f"{it[:half]} {CUT} {it[-half:]}" for it in blocks
    )
