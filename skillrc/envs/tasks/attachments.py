"""The files, images and folders that a task's cells name."""

import base64
import binascii
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.files import read_bytes, read_text, write_atomically
from skillrc.base.hashing import digest, file_hash
from skillrc.envs.tasks.columns import CellError
from skillrc.envs.tasks.hiding import Hider, Private
from skillrc.envs.tasks.table import shown, text_of

_TEXT_MB = 10
_IMAGE_MB = 50
_IMAGE_KINDS = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpg", b"GIF8": "gif", b"RIFF": "webp"}

_Stamp = tuple[int, int, int] | None
# Running the tests in a task's folder, or git status, must not make it another task.
_STRAY = re.compile(
    r"(^|/)((__pycache__|\.(pytest|mypy|ruff)_cache|\.DS_Store)(/|$)|\.git/(?!HEAD$|refs/heads/))"
)


class Attachments:
    def __init__(
        self,
        home: Path,
        root: Path | None,
        task_files: Iterable[Path] = (),
        private: Private | None = None,
    ) -> None:
        """Without `private`, folders are found but not read, and their hashes are not final."""
        self.home, self._private = home, private
        self.hidden: dict[Path, list[str]] = {}
        """What the copy of each folder goes without."""
        self.originals: dict[Path, Path] = {}
        """The folder that each copy was made from."""
        self._trees = [it.resolve() for it in (home, root) if it]
        self._task_files = [it.resolve() for it in task_files]
        self._texts: dict[str, str] = {}
        self._images: dict[str, tuple[Path, str]] = {}
        self._folders: dict[str, tuple[Path, str]] = {}
        self._stamps: dict[Path, _Stamp] = {}

    def unchanged(self) -> bool:
        return all(stamp(path) == before for path, before in self._stamps.items())

    def edited_since(self, seconds: float) -> dict[Path, int]:
        """The tasks' files that changed after this time, each with when it did."""
        mains = {skill[0] for skill in self._private.skills} if self._private else set()
        times = {k: it[2] for k, it in self._stamps.items() if it and k not in mains}
        return {k: it for k, it in times.items() if it > seconds * 1e9 and k.is_file()}

    def text(self, cell: object) -> str:
        if (name := text_of(cell)) not in self._texts:
            try:
                self._texts[name] = read_text(self._find(name), "file", limit_mb=_TEXT_MB)
            except CellError:
                raise
            except InputError as error:
                raise CellError(f"names a file that cannot go in a prompt. {error}") from None
        return self._texts[name]

    def image(self, cell: Any) -> tuple[Path, str]:
        """The image's file, and the hash of its bytes."""
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes):
            return self._stored(cell)
        if (name := text_of(cell)).startswith("data:"):
            try:
                return self._stored(base64.b64decode(name.partition(",")[2]))
            except (binascii.Error, ValueError):
                return self._stored(b"")
        if name not in self._images:
            path = self._find(name)
            raw = read_bytes(path, "image", limit_mb=_IMAGE_MB)
            # The name tells a server what kind of image it is.
            is_named_right = path.suffix.lower().replace("jpeg", "jpg") == f".{_kind(raw)}"
            self._images[name] = (path, _hash(raw)) if is_named_right else self._stored(raw)
        return self._images[name]

    def folder(self, name: str) -> tuple[Path, str]:
        """The folder, or a copy without what is private, and the hash of all that it holds."""
        if name not in self._folders:
            folder = self._find(name, is_folder=True)
            try:
                self._folders[name] = self._without_private(folder)
            except OSError as error:
                raise CellError(
                    f"names a folder that cannot be read, or copied to {cache_folder().parent} "
                    f"({error}). Mend it, or set XDG_CACHE_HOME to a folder that you can write to."
                ) from None
        return self._folders[name]

    def _without_private(self, folder: Path) -> tuple[Path, str]:
        if self._private is None:
            return folder, digest(str(folder))
        hider = Hider(folder, self._private, self._task_files)
        cleaned = hider.cleaned(cache_folder().with_name("folders"), self._confirm_link)
        if not cleaned:
            return folder, self._hash_folder(folder)
        self.hidden[folder], self.originals[cleaned.folder] = cleaned.hidden, folder
        mains = (skill[0] for skill in self._private.skills)
        watched = (*hider.entries.values(), *mains, cleaned.folder, folder / ".git")
        self._stamps |= {path: stamp(path) for path in watched}
        return cleaned.folder, cleaned.content or self._hash_folder(folder)

    def _hash_folder(self, folder: Path) -> str:
        names = {it.relative_to(folder).as_posix(): it for it in folder.rglob("*")}
        return digest({k: self._entry(it) for k, it in names.items() if not _STRAY.search(k)})

    def _entry(self, path: Path) -> list[object]:
        self._stamps[path] = stamp(path)
        if link := str(path.readlink()) if path.is_symlink() else None:
            self._confirm_link(path)
        if not path.is_file():
            return [link]
        return [link, file_hash(path), bool(path.stat().st_mode & 0o100)]

    def _confirm_link(self, path: Path) -> None:
        if not self._is_inside(Path(os.path.realpath(path))):
            raise CellError(
                f"has a link that leaves the task file's folder: {shown(path, 200)}. Remove it, "
                "or allow a wider tree with env.root=FOLDER."
            )

    def _find(self, name: str, *, is_folder: bool = False) -> Path:
        kind = "folder" if is_folder else "file"
        spellings = dict.fromkeys([name, name.replace("\\", "/")] if "\0" not in name else [])
        places = [Path(os.path.realpath(tree / it)) for tree in self._trees for it in spellings]
        if places and not any(map(self._is_inside, places)):
            raise CellError(
                f"names {shown(name, 200)}, which is outside {self.home}. Move it there, or allow "
                "a wider tree with env.root=FOLDER."
            )
        for path in filter(self._is_inside, places):
            if (found := stamp(path)) and (path.is_dir() if is_folder else path.is_file()):
                self._stamps[path] = found
                return path
        raise CellError(
            f"names the {kind} {shown(name, 200) or '(empty)'}, which is not in {self.home}. Give "
            "its path from there, or name the folder that it is in with env.root=FOLDER. If the "
            "column holds no paths, say so, as in env.columns.files=[]."
        )

    def _is_inside(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._trees))

    def _stored(self, raw: bytes) -> tuple[Path, str]:
        content = _hash(raw)
        path = cache_folder() / f"{content}.{_kind(raw)}"
        if (stamp(path) or [None])[0] != len(raw):
            try:
                write_atomically(path, raw)
            except OSError as error:
                raise CellError(
                    f"has an image that cannot be written to {path.parent} ({error.strerror}). "
                    "Set XDG_CACHE_HOME to a folder that you can write to."
                ) from None
        self._stamps[path] = stamp(path)
        return path, content


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skillrc", "images-1")


def stamp(path: Path) -> _Stamp:
    """A file's size and times, which change when it does. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash(raw: bytes) -> str:
    return hashlib.sha256(raw).hexdigest()[:32]


def _kind(raw: bytes) -> str:
    for magic, kind in _IMAGE_KINDS.items():
        if raw.startswith(magic) and (kind != "webp" or raw[8:12] == b"WEBP"):
            return kind
    raise CellError("has an image that is not PNG, JPEG, GIF or WebP. Convert it to one of those.")
