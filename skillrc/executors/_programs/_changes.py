"""What a run changed in its folder, as an archive from which the folder can be made again."""

import io
import json
import os
import shutil
import stat
import tarfile
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from skillrc._base.atomic import write_atomically
from skillrc.executors._assignment import Run
from skillrc.executors._programs._workspace import link_target, real, walk

FORMAT = 1
LIMIT_MB = 50
_MANIFEST = "changes.json"
_FILES = "files/"
_LARGEST_SEARCHED = 20_000_000

Snapshot = dict[str, tuple[int, ...]]


def snapshot(workspace: Path) -> Snapshot:
    found: Snapshot = {}
    for name in walk(workspace):
        it = (path := workspace / name).lstat()
        is_folder = stat.S_ISDIR(it.st_mode)
        found[name] = () if is_folder else (it.st_size, it.st_mtime_ns, it.st_ctime_ns, it.st_ino)
        needed = stat.S_IRWXU if is_folder else stat.S_IRUSR
        if it.st_mode & needed != needed:
            path.chmod(it.st_mode | needed)
    return found


def save(
    workspace: Path, before: Snapshot, keep_in: Path, secrets: Sequence[str]
) -> tuple[str | None, bool]:
    """`Run.changes` and `Run.kept`."""
    after = snapshot(workspace) if workspace.is_dir() and not workspace.is_symlink() else {}
    changed = [name for name, state in after.items() if before.get(name) != state]
    removed = [name for name in before if name not in after]
    if not (changed or removed):
        return None, True
    name = f"changes-{uuid.uuid4().hex}.tar.gz"
    scratch = _temporary(name)
    scratch.touch(0o600, exist_ok=False)
    with tarfile.open(scratch, "w:gz", compresslevel=3) as archive:
        manifest = json.dumps({"format": FORMAT, "removed": removed}).encode()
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
    """Onto a fresh copy. Nothing is written or removed through a link."""
    with tarfile.open(path, "r:gz") as archive:
        manifest = json.load(archive.extractfile(_MANIFEST) or io.BytesIO())
        if manifest["format"] > FORMAT:
            raise ValueError("a newer skillrc wrote it")
        for name in reversed(manifest["removed"]):
            _remove(_place(workspace, name))
        for member in archive.getmembers()[1:]:
            place = _place(workspace, member.name.removeprefix(_FILES))
            _remove(place)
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
    if not is_below or real(place.parent) != place.parent:
        raise ValueError(f"{name!r} lies outside the folder")
    return place


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
