"""A skill's folder: its main file, the files that it mentions, and their text.

Every pattern here takes linear time.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from skillrc.base.drafts import is_drafted
from skillrc.base.errors import InputError
from skillrc.base.files import decode, read_bytes
from skillrc.base.paths import real_path
from skillrc.base.skill_files import MAIN_NAMES, MARKDOWN
from skillrc.base.text import printable

# Mentions of files.
_CODE = re.compile(r"``[^\n]{1,300}?``|`[^`]+`")
_BARE = r"(?:[^\s()<>\[\]]|\([^\s()]{0,50}\)){1,300}+"
# Markdown allows a space only between angle brackets, but people write it anyway.
_TARGET = rf"(?:<([^<>]{{1,300}})>|([\w ./-]{{1,100}}\.md(?=[)#])|{_BARE}))"
_LINK = re.compile(rf"(!\[[^\[\]]*)?\]\( ?{_TARGET}")
_DEFINITION = re.compile(rf"^() {{0,3}}\[[^\[\]^]+\]: *{_TARGET}")
_IMPORT = re.compile(r"(?<![^\s(*])@((?:[\w./~-]|\\ ){1,300})")
_NAME = re.compile(r"(?<![\w./~\\-])[\w./~\\-]{1,200}\.(?:md|markdown|mdc|mdx)(?![a-z\d])", re.I)
_WEB = re.compile(r"://[^\s)>`]+")
_SCHEME = re.compile(r"[a-z][a-z\d+.-]+:|//|www\.", re.I)
_OWN_FOLDER = re.compile(r"\$?\{(?:baseDir|CLAUDE_SKILL_DIR|SKILL_DIR)\}/")

POOLS = (".json", ".jsonl", ".ndjson")
_PAPERWORK = re.compile(r"(licen[cs]e|copying|notice|changelog|contributing|code.of.conduct)(\.|$)")
_IGNORED = ("node_modules", "outputs", "skillrc.yaml")
_MOST_LISTED = 2000

LIMIT_MB = 5
# Python orders a run of combining marks in quadratic time, so it gets a stretch at a time.
_STRETCH = re.compile(r".{1,1000}(?:\s|\Z)|.{1,1000}", re.DOTALL)

# Front matter, which tells an agent when to load a skill, and is no part of what is loaded.
_OPENING = re.compile(
    r"\s*+(?:<!--(?:(?!-->).)*+-->\s*+)*+(-{3,}+|\+{3})[ \t]*+(?:ya?ml|toml|json|#[^\n]*+)?\n",
    re.DOTALL,
)
_CLOSING = re.compile(r"^(?:-{3,}+|\+{3}|\.{3})[ \t]*+(?:#.*)?$", re.MULTILINE)
_BODY = re.compile(r"\n[ \t]*+\n(?![ \t]|[a-z][\w-]*+:)|\n#|\Z")
_KEY = re.compile(r"^[\"']?([\w-]++)[\"']?[ \t]*+:", re.MULTILINE)
# Also indented, of a few words, and as JSON or TOML write it.
_ANY_KEY = re.compile(r"^[ \t{]*+[\"']?((?:[\w.$-]++ ?){1,3}+)[\"']?[ \t]*+[:=]", re.MULTILINE)
_USUAL_KEYS = {"name", "description", "globs", "alwaysApply", "applyTo", "paths"}


class Mention(NamedTuple):
    """A place where a document names, links or imports a file."""

    target: str
    how: Literal["import", "link", "image", "name"]
    line: int


class Folder:
    """Lists a skill's folder, and finds the files that its documents mention."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._real = real_path(path)

    @cached_property
    def files(self) -> list[Path]:
        """The folder's files. Of a whole repository, only the first ones are listed."""
        return list(islice(filter(None, islice(self._walk(), 5 * _MOST_LISTED)), _MOST_LISTED))

    def main_files(self) -> list[Path]:
        """The file that the folder stands for, or all of its Cursor rules."""
        top = [file for file in self.files if file.parent == self.path]
        for name in MAIN_NAMES:
            if named := [file for file in top if file.name.lower() == name]:
                return named[:1]
        nested = [file for file in self.files if file.name.lower() == "skill.md"]
        readable = [
            file
            for file in top
            if file.suffix.lower() in (*MARKDOWN, *POOLS, ".txt") and not is_paperwork(file)
        ]
        choices = nested or [file for file in readable if file.stem.lower() != "readme"] or readable
        if not choices:
            raise InputError(
                f"The folder {self.path} has no SKILL.md, AGENTS.md or CLAUDE.md. "
                "Name the skill's file."
            )
        if len(choices) > 1 and any(file.suffix.lower() != ".mdc" for file in choices):
            names = name_list(map(self.name, choices))
            raise InputError(f"The folder {self.path} holds several skills. Name one: {names}.")
        return choices

    def holds(self, path: Path) -> bool:
        return real_path(path).is_relative_to(self._real)

    def name(self, path: Path) -> str:
        return os.path.relpath(path, self.path)

    def locate(self, mention: Mention, source: Path, *, search: bool) -> Path:
        """The path that a mention points to, whether or not a file is there.

        With `search`, a file is also found in another case, or by a name that only it has.
        """
        target = mention.target.replace("\\", "/").replace("\0", "")
        if target.startswith("~/"):
            return Path.home() / target[2:]
        beside = Path(os.path.normpath(source.parent / target))
        # As on GitHub, a leading slash may stand for the folder itself.
        for path in (beside, self.path / target.lstrip("/")):
            if is_file(path) and (path is beside or self.holds(path)):
                return path
        if not search or not self.holds(beside):
            return beside
        # In a script without spaces, the words before a name run into it.
        names = (self.name(beside), target, re.sub(r"^[^\0-\x7f]+", "", target))
        return next(filter(None, (self._by_name.get(_folded(name)) for name in names)), beside)

    @cached_property
    def _by_name(self) -> dict[str, Path | None]:
        found: dict[str, Path | None] = {}
        for file in self.files:
            found[_folded(file.name)] = None if _folded(file.name) in found else file
        return found | {_folded(self.name(file)): file for file in self.files}

    def _walk(self) -> Iterator[Path | None]:
        for parent, folders, names in os.walk(self.path):
            folders[:] = sorted(it for it in folders if it[0] not in "._" and it not in _IGNORED)
            # Folders count towards the limit too.
            yield None
            for name in sorted(names):
                is_listed = (name[0] != "." and name not in _IGNORED) or name in MAIN_NAMES
                if is_listed and not is_drafted(Path(parent, name)):
                    yield Path(parent, name)


def mentions(text: str, fenced: frozenset[int]) -> Iterator[Mention]:
    """Yields the files that a text mentions, in order. In code, only a plain name counts."""
    for index, line in enumerate(text.split("\n")):
        line = _OWN_FOLDER.sub("", line)
        prose = "" if index in fenced else _CODE.sub(_blank, line)
        found: list[tuple[int, Mention]] = []
        for link in (*_LINK.finditer(prose), *_DEFINITION.finditer(prose)):
            target = (link[2] or link[3]).removeprefix("file://")
            if not _SCHEME.match(target) and (path := unquote(re.split("[#?]", target)[0])):
                found.append((link.start(), Mention(path, "image" if link[1] else "link", index)))
        for imported in _IMPORT.finditer(prose):
            path = imported[1].rstrip(".").replace("\\ ", " ")
            found.append((imported.start(), Mention(path, "import", index)))
        for name in _NAME.finditer(_WEB.sub(_blank, _LINK.sub(_blank, line))):
            found.append((name.start(), Mention(name[0], "name", index)))
        yield from (mention for _, mention in sorted(found))


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


class TextReader:
    """Reads and decodes a skill's files, under one size limit for them all."""

    def __init__(self, skill: Path) -> None:
        self._skill = skill
        self._size = 0
        self._read: dict[Path, str] = {}

    def read(self, file: Path) -> str:
        """The file's text. Each file is read only once, since it may be a pipe."""
        if file not in self._read:
            try:
                self._read[file] = self._decode(file)
            except InputError as error:
                # A side file's name is its author's text.
                raise InputError(printable(str(error), "?")) from None
        return self._read[file]

    def _decode(self, file: Path) -> str:
        raw = read_bytes(file, "skill", limit_mb=LIMIT_MB)
        self._size += len(raw)
        if self._size > LIMIT_MB * 1_000_000:
            raise InputError(
                f"The skill {self._skill} is over the limit of {LIMIT_MB} MB, side files "
                "included. Shorten it, or link fewer files."
            )
        text = decode(raw, f"The skill {file}")
        if text.startswith("{\\rtf") or "\0" in text:
            raise InputError(
                f"The skill {file} is not text: it is RTF, or has NUL bytes. Save it as plain text."
            )
        return normalised(text)


def normalised(text: str) -> str:
    """The same text whichever system saved it: `\\n` line ends, composed accents and no marks."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joining two files leaves a byte-order mark at the start of a line.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").encode(errors="replace").decode()
    if text.isascii():
        return text
    return _STRETCH.sub(lambda stretch: unicodedata.normalize("NFC", stretch[0]), text)


def without_front_matter(text: str) -> tuple[str, list[str]]:
    """The text with its front matter blanked, so that lines keep their numbers, and the keys.

    Front matter is recognised by its shape, since Cursor's `globs: **/*` and many descriptions are
    not YAML.
    """
    if not (opening := _OPENING.match(text)):
        return text, []
    closing = _CLOSING.search(text, opening.end())
    end = closing or _BODY.search(text, opening.end())
    assert end
    inside = text[opening.end() : end.start()]
    keys = _KEY.findall(inside) or [it.strip() for it in _ANY_KEY.findall(inside)]
    lines = [it for it in inside.split("\n") if it.strip() and it[0] not in " \t#-"]
    has_code = "\n```" in inside
    key = _KEY if has_code else _ANY_KEY
    opens_with_key = bool(keys) and (not lines or bool(key.match(lines[0])))
    is_named = {"name", "description"} <= {it.lower() for it in keys} and not has_code
    is_usual = is_named or (opens_with_key and bool(_USUAL_KEYS.intersection(keys)))
    # Prose between two rules may open with "Note:", but hardly with a key in lower case.
    is_lower = opens_with_key and bool(lines) and keys[0].islower()
    has_only_keys = not inside.strip() or 0 < len(_KEY.findall(inside)) == len(lines)
    is_fenced_at_top = closing and "<!--" not in opening[0]
    if not (is_usual or (is_fenced_at_top and (is_lower or has_only_keys))):
        return text, []
    stop = closing.end() if closing else end.start()
    return "\n" * text.count("\n", 0, stop) + text[stop:], keys


def is_paperwork(path: Path) -> bool:
    """Whether the file is a licence, a change log or a guide for contributors."""
    return bool(_PAPERWORK.match(path.name.lower()))


def is_file(path: Path) -> bool:
    # Unlike Path.is_file, this takes a name that the system could not hold.
    return os.path.isfile(path)  # noqa: PTH113


def name_list(names: Iterable[str], most: int = 8) -> str:
    """Joins names from a user's file for a message, shortened and without control codes."""
    unique = list(dict.fromkeys(names))
    shown = ", ".join(name[:100] for name in unique[:most])
    more = f" and {len(unique) - most:,} more" if len(unique) > most else ""
    return printable(shown, "?") + more


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
