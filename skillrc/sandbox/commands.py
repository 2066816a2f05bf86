"""Builds the bubblewrap and container commands that start Python in a sandbox."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

WORK_FOLDER = "/work"
_FOLDER_BYTES = 500_000_000
_SYSTEM = (
    *(f"{top}/{it}" for top in ("/usr", "") for it in ("bin", "lib", "lib64")),
    *("/usr/libexec", "/usr/share", "/etc/alternatives", "/etc/ld.so.cache"),
)
_VARIABLES = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def bubblewrap(readable: Sequence[Path], hidden: Sequence[Path]) -> list[str]:
    """The command for an empty root, with read-only programs and two folders in memory."""
    scratch = ("--size", str(_FOLDER_BYTES), "--tmpfs")
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox"),
        *("--die-with-parent", "--new-session", "--as-pid-1"),
        *("--proc", "/proc", "--dev", "/dev", *scratch, "/tmp", *scratch, WORK_FOLDER),
        *_mounts(readable, hidden),
        *("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/"),
        *("--chdir", WORK_FOLDER, python()),
    ]


def container(
    runtime: str, image: str, memory_mb: int, processes: int, variables: Mapping[str, str]
) -> list[str]:
    """The command for Docker or Podman. Its limits only back up the warden's, which are lower."""
    return [
        *(runtime, "run", "--rm", "--interactive", "--pull=never", "--network=none"),
        *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
        *("--user=65534:65534", "--log-driver=none", f"--pids-limit={4 * processes}"),
        f"--memory={2 * memory_mb + 2 * _FOLDER_BYTES // 10**6}m",
        *(f"--tmpfs={it}:rw,mode=1777,size={_FOLDER_BYTES}" for it in ("/tmp", WORK_FOLDER)),
        *(f"--env={name}={value}" for name, value in {**_VARIABLES, **variables}.items()),
        # Podman would pass on the user's proxies, which may hold passwords.
        *(["--http-proxy=false"] if runtime == "podman" else []),
        *(f"--workdir={WORK_FOLDER}", "--entrypoint=python3", image),
    ]


def host_variables() -> dict[str, str]:
    """The environment of a sandbox that uses the host's Python. It has none of the user's own."""
    return {**_VARIABLES, "PATH": "/usr/bin:/bin", "PYTHONPATH": os.pathsep.join(package_folders())}


def python() -> str:
    return str(Path(sys.executable).resolve())


def package_folders() -> list[str]:
    folders = (Path(it).resolve() for it in sys.path if it)
    return [str(it) for it in folders if it.name in ("site-packages", "dist-packages")]


def _mounts(readable: Sequence[Path], hidden: Sequence[Path]) -> Iterator[str]:
    # Never Python's whole prefix, as a virtual environment may be made in a project's own folder.
    libraries = Path(sysconfig.get_path("stdlib")).resolve().parent
    needed = (*map(Path, (*_SYSTEM, python(), *package_folders())), libraries, *readable)
    shown = {path for path in needed if path.exists()}
    for link in sorted(path for path in shown if path.is_symlink() and path.parent == Path("/")):
        shown.remove(link)
        yield from ("--symlink", str(link.readlink()), str(link))
    covered = {
        path
        for path in (it.resolve() for it in hidden)
        if path.is_dir() and path not in shown and shown.intersection(path.parents)
    }
    # Parents first, so that what is needed shows even below what is covered.
    for path in sorted(shown | covered):
        yield from ("--tmpfs", str(path)) if path in covered else ("--ro-bind", *[str(path)] * 2)
    for path in sorted(covered):
        yield from ("--remount-ro", str(path))
