"""Reads a skill from a file or a folder."""

import os
import re
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path

from skillrc.base.errors import InputError, suggest
from skillrc.base.paths import real_path
from skillrc.base.records import excess
from skillrc.base.skill_files import MARKDOWN
from skillrc.skills.folder import (
    Folder,
    Mention,
    TextReader,
    is_file,
    is_paperwork,
    mentions,
    name_list,
    without_front_matter,
)
from skillrc.skills.library import notes_on, passed_over, skills_in
from skillrc.skills.pools import DELIMITED, PACKED, YAML, pool_rows, read_pool
from skillrc.skills.skill import Origin, Skill
from skillrc.skills.split import Piece, split

_LIMIT_LINES = 50_000
_LIMIT_MENTIONS = 5000
_MOST_LINKED = 20

# These speak of a repository's files in passing, so a bare name there means no side file.
OF_A_REPOSITORY = re.compile(r"(agents|claude|gemini|readme|copilot-instructions)\b|.*\.mdc$|\.")
# Each bullet of "- - - a" costs the parser as much as a line does.
_STACKED_BULLET = re.compile(r"[-*+.)][ \t]{1,4}(?=(?:[-*+]|\d{1,9}[.)])[ \t])")
_FRONT_MATTER = "The front matter is not sent"
_FOLLOWING = "These side files follow the body"
_MISSING = "These files are mentioned but were not found, so they are not sent"
_NOT_MARKDOWN = "Scripts and other files that are not Markdown are not sent"
_OUTSIDE = "These files lie outside the skill's folder, and are not sent"
_IN_THE_LIBRARY = "These files lie elsewhere in the library, and are not sent"
_PAPERWORK = "Licences, change logs and guides for contributors are not sent"
_UNMENTIONED = "The skill does not mention these Markdown files, so they are not sent"
_TOO_MANY = (
    f"The skill points at more than {_MOST_LINKED} Markdown files, as an index does, so these are "
    "not sent (import those that should be, as in @docs/testing.md)"
)

UNTRUE_IN_A_SKILLS_FOLDER = (
    _FRONT_MATTER,
    _FOLLOWING,
    _NOT_MARKDOWN,
    _PAPERWORK,
    _UNMENTIONED,
    _IN_THE_LIBRARY,
)


def read_skill(path: Path, leave_out: str | None = None) -> Skill:
    """Reads a pool, a document or a library of skills. docs/skills.md has the rules.

    `leave_out` names one of a library's skills.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on a name like ~draft.md)
    mains = skills_in(path)
    skill = _read_library(path, mains, leave_out) if mains else _read(path)
    for item, (file, line) in zip(skill.as_written, skill.origins, strict=True):
        if problem := excess(item):
            raise InputError(f"The item at line {line} of {name_list([file.name])} {problem}")
    return skill


def _read_library(path: Path, mains: list[Path], leave_out: str | None) -> Skill:
    members: dict[str, Skill] = {}
    named: dict[str, Path] = {}
    for main in mains:
        skill = _DocumentReader(*_main_files(main), TextReader(main), Folder(path)).skill()
        # Claude Code knows a skill by its folder, and Codex by its front matter.
        for name in (skill.name, skill.declared_name):
            if (twin := named.setdefault(name, main)) != main:
                files = name_list(os.path.relpath(it, path) for it in (twin, main))
                raise InputError(
                    f"Two skills in {path} are both called {name}: {files}. Rename one, or "
                    "name a folder that holds only one of them."
                )
        members[skill.name] = skill
    notes = [f"The skills of {name_list([real_path(path).name])}: {name_list(members, most=50)}."]
    notes += [f"{name}: {note}" for name, it in members.items() for note in it.notes]
    if leave_out and not members.pop(leave_out, None):
        raise InputError(f"{path} has no skill {leave_out}. {suggest(leave_out, members)}")
    skills = members.values()
    return Skill(
        items=tuple(item for it in skills for item in it.items),
        origins=tuple(origin for it in skills for origin in it.origins),
        gaps=tuple(gap for it in skills for gap in it.gaps),
        notes=(*notes, *notes_on(path)),
        heads={file: head for it in skills for file, head in it.heads.items()},
        members=members,
        library=path,
    )


def _read(path: Path) -> Skill:
    mains, folder = _main_files(path)
    main, texts = mains[0], TextReader(path)
    suffix = main.suffix.lower()
    if rows := pool_rows(main, None if suffix in PACKED else texts.read(main)):
        return read_pool(main, rows)
    skill = _DocumentReader(mains, folder, texts).skill()
    if main.name.lower() != "skill.md":
        skill = replace(skill, notes=(*passed_over(path), *skill.notes))
    if suffix in (*MARKDOWN, ".txt", ""):
        return skill
    note = f"{name_list([main.name])} was read as Markdown or plain text."
    if suffix in (*DELIMITED, *YAML):
        note += ' To be a pool, it needs a column "text", and no other but ids, tags or sources.'
    return replace(skill, notes=(note, *skill.notes))


def _main_files(path: Path) -> tuple[list[Path], Folder]:
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a name that is too long)
        mains = Folder(path).main_files()
    elif path.name.lower() == "skill.md":
        mains = [path]
    else:
        # The user chose this file. If it is a symlink, its side files lie beside its target.
        is_moved = real_path(path).parent != real_path(path.parent) and path.is_file()
        main = real_path(path) if is_moved and real_path(path).suffix else path
        return [main], Folder(main.parent)
    folder = Folder(mains[0].parent)
    for main in mains:
        if not folder.holds(main):
            raise InputError(
                f"{name_list([main.name])} in {folder.path} is a symlink to a file outside the "
                "skill's folder. Copy that file in, or name it in place of the symlink."
            )
    return mains, folder


class _DocumentReader:
    """Reads a document and then its side files, and notes what it leaves out."""

    def __init__(
        self, mains: list[Path], folder: Folder, texts: TextReader, library: Folder | None = None
    ) -> None:
        self._mains, self._folder, self._texts, self._library = mains, folder, texts, library
        self._owns_folder = mains[0].name.lower() == "skill.md"
        self._follows_names = not OF_A_REPOSITORY.match(mains[0].name.lower())
        self._seen = set(map(real_path, mains))
        self._lines = self._mentions = 0
        self._notes: defaultdict[str, list[str]] = defaultdict(list)

    def skill(self) -> Skill:
        pieces: list[tuple[Path, Piece]] = []
        heads: dict[Path, str] = {}
        waiting = deque(self._mains)
        while waiting:
            file = waiting.popleft()
            text = self._body(file)
            document = split(text)
            pieces += [(file, piece) for piece in document.pieces]
            lines = self._texts.read(file).split("\n")
            start = document.pieces[0].line if document.pieces else len(lines)
            heads[file] = "".join(f"{line}\n" for line in lines[:start])
            side_files = self._side_files(file, self._distinct(file, text, document.fenced))
            self._notes[_FOLLOWING] += map(self._folder.name, side_files)
            waiting += side_files
        if not pieces:
            but = " but for its front matter" if any(self._notes.values()) else ""
            raise InputError(f"The skill {self._mains[0]} is empty{but}. Write its text there.")
        if self._owns_folder:
            self._note_the_rest()
        notes = [f"{note}: {name_list(names)}." for note, names in self._notes.items() if names]
        return Skill(
            items=tuple(piece.text for _, piece in pieces),
            origins=tuple(Origin(file, piece.line + 1) for file, piece in pieces),
            gaps=tuple(piece.gap for _, piece in pieces),
            notes=tuple(notes),
            heads=heads,
        )

    def _body(self, file: Path) -> str:
        text = self._texts.read(file)
        self._lines += text.rstrip().count("\n") + 1 + len(_STACKED_BULLET.findall(text))
        if self._lines > _LIMIT_LINES:
            raise InputError(
                f"The skill {self._mains[0]} is over the limit of {_LIMIT_LINES:,} lines and "
                "nested bullets, side files included. Shorten it, or save it as a JSONL pool."
            )
        body, keys = without_front_matter(text.rstrip())
        self._notes[_FRONT_MATTER] += keys
        return body

    def _distinct(self, file: Path, text: str, fenced: frozenset[int]) -> list[Mention]:
        """The mentions in a file that may lead to a side file, each once."""
        is_followed = self._owns_folder or file in self._mains
        found: dict[tuple[str, str], Mention] = {}
        for mention in mentions(text, fenced):
            is_wanted = is_followed and (mention.how != "name" or self._follows_names)
            if is_wanted or mention.how == "import":
                found.setdefault((mention.target, mention.how), mention)
            if self._mentions + len(found) > _LIMIT_MENTIONS:
                raise InputError(
                    f"The skill {self._mains[0]} is over the limit of {_LIMIT_MENTIONS:,} links "
                    f"and file names, in {name_list([file.name])}. Shorten it."
                )
        self._mentions += len(found)
        return list(found.values())

    def _side_files(self, source: Path, found: list[Mention]) -> list[Path]:
        files: dict[Path, Path] = {}
        imported = set()
        for mention in found:
            file = self._side_file(source, mention)
            if file and real_path(file) not in self._seen:
                files.setdefault(real_path(file), file)
                if mention.how == "import":
                    imported.add(real_path(file))
        linked = [key for key in files if key not in imported]
        if not self._owns_folder and len(linked) > _MOST_LINKED:
            self._notes[_TOO_MANY] += [self._folder.name(files.pop(key)) for key in linked]
        self._seen.update(files)
        return list(files.values())

    def _side_file(self, source: Path, mention: Mention) -> Path | None:
        folder = self._folder
        file = folder.locate(mention, source, search=self._owns_folder)
        is_markdown, exists = file.suffix.lower() in MARKDOWN, is_file(file)
        if not (is_markdown or exists):
            # A page of a web site, a folder, or a person's @name.
            return None
        is_text = is_markdown or (
            mention.how == "import" and (file.suffix.lower() == ".txt" or file.name == "README")
        )
        if not folder.holds(file):
            is_symlink = not os.path.relpath(file, folder.path).startswith("..")
            is_meant = mention.how in ("link", "import") or (is_symlink and is_text)
            # The skills of a library point at each other.
            is_in_library = bool(self._library and self._library.holds(file))
            if is_meant and not is_in_library:
                raise self._refusal(source, mention, is_symlink)
            is_of_plugin = self._library and is_file(
                self._library.path / mention.target.lstrip("/")
            )
            note = _IN_THE_LIBRARY if is_in_library or is_of_plugin else _OUTSIDE
            self._notes[note].append(mention.target)
        elif not exists:
            self._notes[_MISSING].append(mention.target)
        elif not is_text:
            self._notes[_NOT_MARKDOWN].append(folder.name(file))
        elif is_paperwork(file) and mention.how != "import":
            self._notes[_PAPERWORK].append(folder.name(file))
        else:
            return file
        return None

    def _refusal(self, source: Path, mention: Mention, is_symlink: bool) -> InputError:
        where = "a symlink to a file outside" if is_symlink else "outside"
        return InputError(
            f"Line {mention.line + 1} of {name_list([self._folder.name(source)])} points at "
            f"{name_list([mention.target])}, which is {where} the skill's folder "
            f"{self._folder.path.absolute()}. Copy that file into the folder, or remove the link."
        )

    def _note_the_rest(self) -> None:
        for file in self._folder.files:
            if real_path(file) not in self._seen and not is_paperwork(file):
                note = _UNMENTIONED if file.suffix.lower() in MARKDOWN else _NOT_MARKDOWN
                self._notes[note].append(self._folder.name(file))
