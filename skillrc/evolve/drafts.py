"""A draft as a SKILL.md folder: checking it, writing it, and showing what an edit changed."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from skillrc.base.errors import InputError
from skillrc.skills.read import read_skill
from skillrc.skills.skill import block_tokens
from skillrc.skills.tokenizers import CountTokens
from skillrc.store.evolution import Draft

MAIN = "SKILL.md"
_PATH = re.compile(r"(?:[\w][\w.-]{0,63}/){0,3}[\w][\w.-]{0,63}", re.ASCII)
_MOST_FILES = 100
_MOST_CHARACTERS = 900_000
_DESCRIPTION = "What was learned from earlier tasks of this kind. Use it for every task here."
_NAME_IN_PLAY = "learned-skill"


class DraftReader:
    """Reads drafts as an audit will read their checkpoints, so that both send the same text."""

    def __init__(self, scratch: Path, count: CountTokens, most_tokens: int) -> None:
        self._scratch, self._count, self._most_tokens = scratch, count, most_tokens
        self._items: dict[str, tuple[str, ...]] = {}

    def folder(self, draft: Draft) -> Path:
        if not (folder := self._scratch / draft.hash / _NAME_IN_PLAY).exists():
            write_draft(draft, folder)
        return folder

    def items(self, draft: Draft) -> tuple[str, ...]:
        if draft.hash not in self._items:
            self._items[draft.hash] = read_skill(self.folder(draft)).as_written if draft else ()
        return self._items[draft.hash]

    def tokens(self, draft: Draft) -> int:
        return block_tokens(self.items(draft), self._count)

    def fault(self, draft: Draft) -> str | None:
        """Why the draft is invalid or too long, or None."""
        if fault := next(_faults_of_shape(draft), None):
            return fault
        try:
            tokens = self.tokens(draft)
        except InputError as error:
            # The scratch folder's name would make a resume ask other questions.
            return str(error).replace(str(self._scratch / draft.hash), "")
        if tokens > self._most_tokens:
            return f"The skill takes {tokens} tokens, over the limit of {self._most_tokens}."
        return None


def write_draft(draft: Draft, folder: Path) -> None:
    """Writes the draft into a new folder, whose name becomes the skill's."""
    if fault := next(_faults_of_shape(draft), None):
        raise ValueError(fault)
    main = f"---\nname: {folder.name}\ndescription: {_DESCRIPTION}\n---\n\n{draft.body}\n"
    for name, text in {MAIN: main, **draft.files}.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def diff(before: Draft, after: Draft) -> str:
    old, new = markdown_of(before), markdown_of(after)
    return "\n".join(
        line
        for name in old | new
        for line in difflib.unified_diff(
            old.get(name, "").splitlines(), new.get(name, "").splitlines(), name, name, lineterm=""
        )
    )


def markdown_of(draft: Draft) -> dict[str, str]:
    """The draft's Markdown files by name, SKILL.md first."""
    sides = {name: it for name, it in draft.files.items() if name.endswith(".md") and name != MAIN}
    return {MAIN: draft.body, **sides}


def _faults_of_shape(draft: Draft) -> Iterator[str]:
    if draft.files and not draft.body:
        yield f"{MAIN} is empty."
    if len(draft.files) > _MOST_FILES:
        yield f"The skill has more than {_MOST_FILES} files."
    if len(draft.body) + sum(map(len, draft.files.values())) > _MOST_CHARACTERS:
        yield f"The skill has more than {_MOST_CHARACTERS:,} characters."
    for name in draft.files:
        if not _PATH.fullmatch(name):
            yield f"{name[:80]!r} is no plain path inside the skill's folder."
    names = [name.lower() for name in (MAIN, *draft.files)]
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    if len(set(names)) < len(names) or folders.intersection(names):
        yield "Two files, or a file and a folder, have one name."
