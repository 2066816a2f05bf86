"""A fresh copy of a task's folder for one run, and an archive of what the run changed."""

import asyncio
import fcntl
import io
import json
import os
import re
import shutil
import socket
import stat
import tarfile
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path, PurePosixPath

from skillrc.base.errors import InputError
from skillrc.base.files import remove, write_atomically
from skillrc.base.hashing import digest
from skillrc.base.paths import real_path
from skillrc.executors.programs.git import git
from skillrc.executors.protocol import Installed, Run

_IGNORED = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store")
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
_GIT_CONFIG = re.compile(r"(^|/)\.git/(modules/.+/)?config$")
# The login in a remote's URL, and the header in which CI systems keep theirs.
_GIT_LOGIN = re.compile(rb"(?<=://)[^/\s]+@|^\s*extraheader\s*=.*", re.I | re.M)

_FORMAT = 1
LIMIT_MB = 50
_MANIFEST = "changes.json"
_FILES = "files/"
_LARGEST_SEARCHED = 20_000_000

_Snapshot = dict[str, tuple[int, ...]]


def confirm_no_instructions_above() -> None:
    """Raise if a folder above the copies has an instruction file, which agents would read."""
    place = real_path(Path(tempfile.gettempdir()))
    for file in (folder / name for folder in (place, *place.parents) for name in _INSTRUCTIONS):
        if file.is_file():
            raise InputError(
                f"Agents run under {place}, where every arm would read {file}. Set TMPDIR to a "
                "folder elsewhere."
            )


@asynccontextmanager
async def fresh_copy(folder: Path | None) -> AsyncIterator[Path]:
    """A temporary copy of the folder. Its parent is private too, for files beside the task."""
    place = tempfile.TemporaryDirectory(prefix=_prefix(), ignore_cleanup_errors=True)
    lock = os.open(place.name, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_SH)
        workspace = real_path(Path(place.name)) / "work"
        await asyncio.to_thread(_copy, folder, workspace)
        yield workspace
    finally:
        os.close(lock)
        await asyncio.to_thread(place.cleanup)


def remove_abandoned_copies() -> None:
    """Remove the copies that killed jobs have left, which may hold the skill or a key."""
    # A copy is locked before it gets its `work`.
    for workspace in Path(tempfile.gettempdir()).glob(f"{_prefix()}*/work"):
        with suppress(OSError), ExitStack() as stack:
            lock = os.open(workspace.parent, os.O_RDONLY | os.O_NOFOLLOW)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(workspace.parent, ignore_errors=True)


def _prefix() -> str:
    """Marks the copies of this user and machine, as others may not see our locks."""
    return f"run-{digest(socket.gethostname(), os.getuid())[:12]}-"


def walk(folder: Path, *skipped: str, skips: Callable[[str], bool] | None = None) -> Iterator[str]:
    """Files, links and folders, each after its parent. No link is followed."""
    waiting = [""]
    while waiting:
        parent = waiting.pop()
        with os.scandir(folder / parent) as entries:
            found = sorted(entries, key=lambda entry: entry.name)
        for entry in found:
            if entry.name in (*_IGNORED, *skipped) or (skips and skips(parent + entry.name)):
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.append(f"{parent}{entry.name}/")
            elif not (entry.is_symlink() or entry.is_file()):
                continue
            yield parent + entry.name


def link_target(link: Path, folder: Path) -> str:
    """A link's target, made relative if it leads into the folder, so that it holds in a copy."""
    if real_path(link).is_relative_to(real_path(folder)):
        return os.path.relpath(real_path(link), real_path(link.parent))
    return str(link.readlink())


@contextmanager
def installed(workspace: Path, files: Sequence[Installed]) -> Iterator[None]:
    """Add the files for the length of a run. Only the agent's own edits to them remain."""
    added: list[tuple[Path, bytes, bytes | None]] = []
    made: list[Path] = []
    links: list[Path] = []
    names = [os.path.relpath(real_path(workspace / it.path), workspace) for it in files]
    is_in_git = bool(files) and _is_inside_git(workspace)
    if is_in_git:
        # Python leaves its cache beside a script that is imported.
        caches = {str(Path(it).with_name("__pycache__")) for it in names if it.endswith(".py")}
        patterns = "".join(
            "/" + re.sub(r"([^\w/.])", r"\\\1", it) + "\n" for it in (*names, *sorted(caches))
        )
        files = [*files, Installed(".git/info/exclude", os.fsencode(patterns))]
    tracked = [it for it in names if is_in_git and (workspace / it).is_file()]
    for file in files:
        path = real_path(workspace / file.path)
        if not path.is_relative_to(workspace):
            raise InputError(f"{file.path} is a symlink that leaves the task's folder. Remove it.")
        made += [parent for parent in reversed(path.parents) if not parent.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.is_link:
            path.symlink_to(file.content.decode())
            links.append(path)
            continue
        own = path.read_bytes() if path.exists() else b""
        gap = b"\n" * (2 - own[-2:].count(b"\n")) if own else b""
        added.append((path, gap + file.content, own if path.exists() else None))
        path.write_bytes(own + gap + file.content)
        if file.executable:
            path.chmod(0o755)
    _flag(workspace, tracked, "--skip-worktree")
    yield
    _flag(workspace, tracked, "--no-skip-worktree")
    # The agent may have put anything in their place.
    for path in links:
        with suppress(OSError):
            if real_path(path.parent) == path.parent and path.is_symlink():
                path.unlink()
    for path, content, original in added:
        with suppress(OSError):
            if real_path(path) == path and path.is_file():
                _take_out(path, content, original)
    for folder in reversed(made):
        with suppress(OSError):
            if real_path(folder) == folder:
                shutil.rmtree(folder / "__pycache__", ignore_errors=True)
                folder.rmdir()


def _is_inside_git(workspace: Path) -> bool:
    """Whether the folder has a repository, and no link leads from there to another."""
    paths = [workspace / ".git" / it for it in ("index", "info/exclude")]
    return (workspace / ".git").is_dir() and all(real_path(it) == it for it in paths)


def _flag(workspace: Path, names: Sequence[str], flag: str) -> None:
    """Set or clear the flag by which git overlooks changes to those files that it tracks."""
    if not (names and _is_inside_git(workspace) and (workspace / ".git/index").is_file()):
        return
    # From an empty repository, since the settings of the agent's own can name programs to run.
    with tempfile.TemporaryDirectory(dir=workspace.parent) as empty, suppress(OSError):
        git(Path(empty, ".git"), "init", "--quiet", "--template=")
        for name in names:
            with suppress(OSError):
                index = workspace / ".git/index"
                git(Path(empty, ".git"), "update-index", flag, "--", name, index=index)


def is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IXUSR)


def _take_out(path: Path, content: bytes, original: bytes | None) -> None:
    left = path.read_bytes()
    # An empty file, such as an __init__.py, is no separator.
    before, found, after = left.rpartition(content) if content else (b"", b"", left)
    if not found:
        theirs = set(filter(bytes.strip, content.splitlines())) - {*(original or b"").splitlines()}
        lines = after.splitlines(keepends=True)
        after = b"".join(line for line in lines if line.rstrip(b"\r\n") not in theirs)
    if original is not None or (before + after).strip():
        path.write_bytes(before + after)
    else:
        path.unlink()


def is_copied_in(link: Path, folder: Path) -> bool:
    """Whether a link's target must be copied, since it is relative and leaves the folder."""
    target, home = real_path(link), real_path(folder)
    is_apart = not target.is_relative_to(home) and not home.is_relative_to(target)
    return is_apart and not link.readlink().is_absolute() and target.exists()


def _copy(folder: Path | None, to: Path) -> None:
    to.mkdir()
    if folder is None:
        return
    for name in walk(folder):
        source, copy = folder / name, to / name
        # A worktree's .git is a file, through which the agent would commit to the real repository.
        if name != ".git" or source.is_dir():
            copy_entry(source, copy, folder)
        if _GIT_CONFIG.search(name) and not copy.is_symlink() and copy.is_file():
            copy.write_bytes(_GIT_LOGIN.sub(b"", copy.read_bytes()))


def copy_entry(source: Path, copy: Path, folder: Path) -> None:
    """Copy one of the entries that `walk` finds in the folder."""
    if source.is_symlink() and not is_copied_in(source, folder):
        copy.symlink_to(link_target(source, folder))
    elif source.is_dir():
        _copy(real_path(source) if source.is_symlink() else None, copy)
    else:
        shutil.copy2(source, copy)
        copy.chmod(copy.stat().st_mode | stat.S_IWUSR)


# The archive of a run's changes


def snapshot(workspace: Path) -> _Snapshot:
    found: _Snapshot = {}
    for name in walk(workspace):
        it = (path := workspace / name).lstat()
        is_folder = stat.S_ISDIR(it.st_mode)
        found[name] = () if is_folder else (it.st_size, it.st_mtime_ns, it.st_ctime_ns, it.st_ino)
        needed = stat.S_IRWXU if is_folder else stat.S_IRUSR
        if it.st_mode & needed != needed:
            path.chmod(it.st_mode | needed)
    return found


def save(
    workspace: Path, before: _Snapshot, keep_in: Path, secrets: Sequence[str]
) -> tuple[str | None, bool]:
    """Archive what changed since `before`. Returns the values of `Run.changes` and `Run.kept`."""
    after = snapshot(workspace) if workspace.is_dir() and not workspace.is_symlink() else {}
    changed = [name for name, state in after.items() if before.get(name) != state]
    removed = [name for name in before if name not in after]
    if not (changed or removed):
        return None, True
    name = f"changes-{uuid.uuid4().hex}.tar.gz"
    scratch = _temporary(name)
    scratch.touch(0o600, exist_ok=False)
    with tarfile.open(scratch, "w:gz", compresslevel=3) as archive:
        manifest = json.dumps({"format": _FORMAT, "removed": removed}).encode()
        _add_bytes(archive, tarfile.TarInfo(_MANIFEST), manifest)
        for entry in changed:
            _add(archive, workspace, entry, secrets)
    if scratch.stat().st_size <= LIMIT_MB * 1_000_000:
        with suppress(OSError):
            write_atomically(keep_in / name, scratch.read_bytes())
            scratch.unlink()
            return name, True
    return name, False


def archive_of(run: Run, keep_in: Path) -> Path | None:
    if run.changes is None:
        return None
    name = Path(run.changes).name
    return keep_in / name if run.kept else _temporary(name)


def restore(path: Path, workspace: Path) -> None:
    """Apply an archive to a fresh copy. Nothing is written or removed through a link."""
    with tarfile.open(path, "r:gz") as archive:
        manifest = json.load(archive.extractfile(_MANIFEST) or io.BytesIO())
        if manifest["format"] > _FORMAT:
            raise ValueError("a newer skillrc wrote it")
        for name in reversed(manifest["removed"]):
            remove(_place(workspace, name))
        for member in archive.getmembers()[1:]:
            place = _place(workspace, member.name.removeprefix(_FILES))
            remove(place)
            if member.isdir():
                place.mkdir()
            elif member.issym():
                place.symlink_to(member.linkname)
            elif member.isfile():
                with place.open("xb") as file:
                    shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)
                place.chmod(member.mode & 0o777)
                os.utime(place, (member.mtime, member.mtime))


def _temporary(name: str) -> Path:
    return Path(tempfile.gettempdir()) / f"skillrc-{name}"


def _add(archive: tarfile.TarFile, workspace: Path, name: str, secrets: Sequence[str]) -> None:
    path, member = workspace / name, tarfile.TarInfo(_FILES + name)
    state = path.lstat()
    member.mode, member.mtime = stat.S_IMODE(state.st_mode), state.st_mtime
    if path.is_symlink():
        member.type, member.linkname = tarfile.SYMTYPE, link_target(path, workspace)
        archive.addfile(member)
    elif path.is_dir():
        member.type = tarfile.DIRTYPE
        archive.addfile(member)
    elif state.st_size <= _LARGEST_SEARCHED:
        content = path.read_bytes()
        for secret in secrets:
            content = content.replace(os.fsencode(secret), b"***")
        _add_bytes(archive, member, content)
    else:
        member.size = state.st_size
        with path.open("rb") as file:
            archive.addfile(member, file)


def _add_bytes(archive: tarfile.TarFile, member: tarfile.TarInfo, content: bytes) -> None:
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


def _place(workspace: Path, name: str) -> Path:
    relative = PurePosixPath(name)
    place = workspace / relative
    is_below = relative.parts and not relative.is_absolute() and ".." not in relative.parts
    if not is_below or real_path(place.parent) != place.parent:
        raise ValueError(f"{name!r} lies outside the folder")
    return place
