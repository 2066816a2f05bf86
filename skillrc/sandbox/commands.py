"""The command lines that put a Python process behind walls."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

FOLDER = "/work"
_FOLDER_BYTES = 500_000_000
_SYSTEM = (
    *(f"{top}/{it}" for top in ("/usr", "") for it in ("bin", "lib", "lib64")),
    *("/usr/libexec", "/usr/share"),
    *(f"/etc/{it}" for it in ("alternatives", "fonts", "ld.so.cache", "libreoffice")),
    "/var/lib/libreoffice",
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
    "MAX_CONCURRENCY": "1",  # LibreOffice's threads
}


def office() -> Path | None:
    found = shutil.which("soffice") or shutil.which("libreoffice")
    found = found or shutil.which("/Applications/LibreOffice.app/Contents/MacOS/soffice")
    return Path(found).resolve() if found else None


def package_folders() -> list[str]:
    folders = (Path(it).resolve() for it in sys.path if it)
    return [str(it) for it in folders if it.name in ("site-packages", "dist-packages")]


def host_variables() -> dict[str, str]:
    """All that a script is given. None of the user's own is among them."""
    return {
        **_VARIABLES,
        "PATH": "/usr/bin:/bin",
        "PYTHONPATH": os.pathsep.join(package_folders()),
        "SOFFICE": str(office()),
    }


def python() -> str:
    return str(Path(sys.executable).resolve())


def bubblewrap(hidden: Sequence[Path]) -> list[str]:
    """An empty root, with programs and libraries read-only, and two folders in memory."""
    scratch = ("--size", str(_FOLDER_BYTES), "--tmpfs")
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox"),
        *("--die-with-parent", "--new-session", "--as-pid-1"),
        *("--proc", "/proc", "--dev", "/dev", *scratch, "/tmp", *scratch, FOLDER),
        *_mounts(hidden),
        *("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/"),
        *("--chdir", FOLDER, python()),
    ]


def container(runtime: str, image: str, memory_mb: int, processes: int) -> list[str]:
    """Its own limits are backstops above the warden's, which can tell the agent what happened."""
    variables = {**_VARIABLES, "SOFFICE": "soffice"}
    return [
        *(runtime, "run", "--rm", "--interactive", "--pull=never", "--network=none"),
        *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
        *("--user=65534:65534", "--log-driver=none", f"--pids-limit={4 * processes}"),
        f"--memory={2 * memory_mb + 2 * _FOLDER_BYTES // 10**6}m",
        *(f"--tmpfs={it}:rw,mode=1777,size={_FOLDER_BYTES}" for it in ("/tmp", FOLDER)),
        *(f"--env={name}={value}" for name, value in variables.items()),
        # Podman would pass on the user's proxies, which may hold passwords.
        *(["--http-proxy=false"] if runtime == "podman" else []),
        *(f"--workdir={FOLDER}", "--entrypoint=python3", image),
    ]


def _mounts(hidden: Sequence[Path]) -> Iterator[str]:
    shown = {path for path in map(Path, _needed()) if path.exists()}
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


def _needed() -> Iterator[str]:
    """Never a whole prefix, as a virtual environment may be made in a project's own folder."""
    yield from _SYSTEM
    yield python()
    yield from package_folders()
    yield str(Path(sysconfig.get_path("stdlib")).resolve().parent)
    if program := office():
        yield str(program.parents[1] if program.parent.name == "program" else program)
