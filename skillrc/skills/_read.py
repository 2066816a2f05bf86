import os
import re
from dataclasses import replace
from pathlib import Path

from skillrc._base.errors import InputError
from skillrc.skills._documents import read_documents
from skillrc.skills._folder import POOLS, Folder, listed, real
from skillrc.skills._mentions import MARKDOWN
from skillrc.skills._pools import is_json, read_pool
from skillrc.skills._skill import Skill
from skillrc.skills._texts import Texts

# tiktoken overflows its stack on a long enough run.
LIMIT_SPACES = 50_000
_TOO_MUCH_SPACE = re.compile(rf"(?<!\s)\s{{{LIMIT_SPACES + 1}}}")


def read_skill(path: Path) -> Skill:
    """A pool or a document, from its file or its folder. docs/skills.md gives the rules."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on a name like ~draft.md)
    skill = _read(path)
    for item, (file, line) in zip(skill.as_written, skill.origins, strict=True):
        if _TOO_MUCH_SPACE.search(item):
            raise InputError(
                f"The item at line {line} of {listed([file.name])} is over the limit of "
                f"{LIMIT_SPACES:,} spaces in a row. Remove them."
            )
    return skill


def _read(path: Path) -> Skill:
    mains, folder = _main_files(path)
    main, texts = mains[0], Texts(path)
    text, suffix = texts.read(main), main.suffix.lower()
    if suffix in POOLS or is_json(text):
        pool = read_pool(main, text)
        return replace(pool, notes=(*texts.notes, *pool.notes))
    if suffix not in (*MARKDOWN, ".txt", ""):
        texts.notes.append(f"{listed([main.name])} was read as Markdown or plain text.")
    return read_documents(mains, folder, texts)


def _main_files(path: Path) -> tuple[list[Path], Folder]:
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a name that is too long)
        mains = Folder(path).main_files()
    elif path.name.lower() == "skill.md":
        mains = [path]
    else:
        # The user chose this file. If it is a symlink, its side files lie beside its target.
        is_moved = real(path).parent != real(path.parent) and path.is_file()
        main = real(path) if is_moved and real(path).suffix else path
        return [main], Folder(main.parent)
    folder = Folder(mains[0].parent)
    for main in mains:
        if not folder.holds(main):
            raise InputError(
                f"{listed([main.name])} in {folder.path} is a symlink to a file outside the "
                "skill's folder. Copy that file in, or name it in place of the symlink."
            )
    return mains, folder
