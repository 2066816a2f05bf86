"""Tells whether a file is a copy of a skill, by its name or by its text."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

from skillrc.base.errors import InputError
from skillrc.base.files import decode
from skillrc.base.front_matter import declared_name, head_and_body
from skillrc.base.skill_files import MARKDOWN

Likeness = Literal["copy", "pasted", "part"]
"""The skill and little else; the skill amid other text; or half of the skill."""

_DOCUMENTS = (*MARKDOWN, ".cursorrules")
# Quoted, indented or wrapped anew, it is the same text.
_MARKS = str.maketrans(">#*`-", "     ")
_RUN = 4
_NEARLY_ALL, _HALF = 0.9, 0.5


def is_a_document(path: str) -> bool:
    return path.lower().endswith(_DOCUMENTS)


def is_a_main_file(path: str) -> bool:
    return PurePosixPath(path).name.lower() == "skill.md"


class Text:
    def __init__(self, raw: bytes) -> None:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = ""
            with suppress(InputError):
                text = decode(raw, "A file")
        head, body = head_and_body(text)
        self.name = declared_name(head)
        self.words = tuple(body.translate(_MARKS).split())

    def runs(self, length: int) -> set[tuple[str, ...]]:
        return set(zip(*(self.words[n:] for n in range(length)), strict=False))


class Original:
    """A skill's main file, and the paths from its folder that belong to it."""

    def __init__(self, main: Path, others: list[str]) -> None:
        self.main, self.others = main, others
        text = Text(main.read_bytes())
        self.name = text.name or (main.parent.name if is_a_main_file(main.name) else None)
        self.words = text.words
        self._length = min(_RUN, len(text.words))
        self._runs, self._vocabulary = text.runs(self._length), set(text.words)
        sides = (main.parent / it for it in others if is_a_document(it))
        texts = (Text(it.read_bytes()) for it in sides if it.is_file())
        self._all_runs = self._runs.union(*(it.runs(self._length) for it in texts))

    def named_part(self, path: str) -> str | None:
        """The start of a path that bears the skill's name: installed, packed, or its results."""
        if not self.name or self.name not in path:
            return None
        name = re.escape(self.name)
        found = re.match(rf"(.*/)?(\.[^/]+/skills/{name}|{name}(\.skill|-workspace))(?=/|$)", path)
        return found[0] if found else None

    def likeness(self, text: Text, *, may_be_named: bool) -> Likeness | None:
        if may_be_named and self.name and text.name == self.name:
            return "copy"
        if not self._runs or len(self._vocabulary.intersection(text.words)) < _HALF * len(
            self._vocabulary
        ):
            return None
        runs = text.runs(self._length)
        found = len(runs & self._runs) / len(self._runs)
        if found < _NEARLY_ALL:
            return "part" if found >= _HALF else None
        return "copy" if len(runs & self._all_runs) >= _NEARLY_ALL * len(runs) else "pasted"
