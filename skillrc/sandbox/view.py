"""Works out which of the host's files a sealed program sees."""

import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from skillrc.base.errors import InputError

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/snap"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup", "/var/lib/texmf", "/var/lib/libreoffice"),
    # Often a link into /run.
    "/etc/resolv.conf",
    # macOS. Not /System, whose Volumes/Data is a second way to every home.
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/Applications", "/var/db/timezone", "/var/db/dyld", "/var/select"),
)
# A history holds every file that was ever committed.
_NEVER_SHOWN = (".git", ".env")
_OF_THE_KERNEL = re.compile(r"/(proc|dev(?!/shm/))(/|$)")
_MOST_LINKS = 40


@dataclass(frozen=True)
class View:
    layers: tuple[tuple[str, bool], ...]
    """Real paths, each after its parents, and whether it is shown or covered."""
    links: tuple[tuple[str, str], ...]
    """The links that lead to what is shown and do not lie in it, with their targets."""


def view_of(
    own: Sequence[Path] = (),
    found: Iterable[Path] = (),
    named: Iterable[Path] = (),
    private: tuple[Path, ...] = (),
) -> View:
    """The system, a command's `own` files, what we `found` they need, and what the user `named`.

    Nothing private is shown. The home and the project show only what is needed of them, even if
    they lie among the system's programs.
    """
    home, here, temporary = _real(Path.home()), _real(Path.cwd()), _real(tempfile.gettempdir())
    system = {it: _real(it) for it in SYSTEM if os.path.exists(it)}  # noqa: PTH110
    asked = {str(it): _real(it) for it in named if it.exists()}
    projects = {here, *_repositories((Path(here), *private))} - {*system.values()}
    wanted = {str(it): _real(it) for it in (*own, *found) if os.path.exists(it)}  # noqa: PTH110
    wanted = {k: it for k, it in wanted.items() if not _any_within((home, *projects), it)}
    secret = _real_paths(private) - {*map(_real, own)}
    # A skill's folder may hold the agent, its virtual environment or the check.
    holding = {
        str(it) for path in (Path(here), *(it.parent for it in own)) for it in _and_above(path)
    }
    sealed = _as_folders(secret - holding)
    for name, it in asked.items():
        if it in secret or f"{it}/".startswith(sealed):
            raise InputError(
                f"{name} cannot be shown in the sandbox, as it belongs to the skill, the tasks, a "
                "check or a study. Take it out of `readable` or `inherit`."
            )
    wanted = {k: it for k, it in (wanted | asked).items() if not f"{it}/".startswith(sealed)}
    # The sandbox has these of its own, and a command may well name /dev/null.
    wanted = {k: it for k, it in wanted.items() if not any(map(_OF_THE_KERNEL.match, (k, it)))}

    covered = {*secret, *_not_public(), temporary}
    covered |= {f"{it}/{name}" for it in wanted.values() for name in _NEVER_SHOWN}
    covered |= {it for it in projects if not f"{it}/".startswith(_as_folders(asked.values()))}
    covered |= {home} - {*asked.values()}
    covered -= {"/", *system.values()}
    shown = {*system.values(), *wanted.values()}
    below = _as_folders(shown)
    states = dict.fromkeys(shown, True) | {
        it: False
        for it in covered
        if f"{it}/".startswith(below) and os.path.exists(it) and _real(it) == it  # noqa: PTH110
    }
    layers: dict[str, bool] = {}
    for path in sorted(states, key=lambda it: it.split("/")):
        if states[path] != _is_shown(path, layers):
            layers[path] = states[path]
    linked = [path for path, real in (system | wanted).items() if path != real]
    links = {it: to for path in linked for it, to in links_to(path)}
    missing = sorted(it for it in links.items() if not _is_shown(it[0], layers))
    return View(tuple(layers.items()), tuple(missing))


def links_to(path: str) -> Iterator[tuple[str, str]]:
    """Each link that is followed on the way to an absolute path, with its target."""
    at, waiting, followed = "/", path.split("/"), 0
    while waiting and followed < _MOST_LINKS:
        step = Path(os.path.normpath(Path(at, waiting.pop(0))))
        if step.is_symlink():
            target, followed = str(step.readlink()), followed + 1
            yield str(step), target
            at, waiting = "/" if target.startswith("/") else at, target.split("/") + waiting
        else:
            at = str(step)


def _is_shown(path: str, layers: dict[str, bool]) -> bool:
    while path and path not in layers:
        path = path.rpartition("/")[0]
    return layers.get(path or "/", False)


def _real(path: Path | str) -> str:
    return os.path.realpath(path)


def _and_above(path: Path) -> list[Path]:
    real = Path(_real(path))
    return [real, *real.parents]


def _as_folders(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{it.rstrip('/')}/" for it in paths)


def _any_within(paths: Iterable[str], folder: str) -> bool:
    return any(f"{it}/".startswith(_as_folders([folder])) for it in paths)


@lru_cache(maxsize=16)
def _real_paths(paths: tuple[Path, ...]) -> frozenset[str]:
    return frozenset(map(_real, paths))


@lru_cache(maxsize=16)
def _repositories(paths: tuple[Path, ...]) -> list[str]:
    above = {folder for it in _real_paths(paths) for folder in Path(it).parents}
    return [str(it) for it in above if os.path.exists(it / ".git")]  # noqa: PTH110


@cache
def _not_public() -> list[str]:
    """What in /etc this user may read and others may not, such as root's keys."""
    found = []
    for parent, folders, names in os.walk(_real("/etc")):
        for name in (*folders, *names):
            path = Path(parent, name)
            if os.access(path, os.R_OK) and not path.lstat().st_mode & stat.S_IROTH:
                found.append(str(path))
    return found
