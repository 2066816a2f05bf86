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
# As /opt/app or /usr/src/app, where an image's project is often copied.
_AMONG_THE_SYSTEM = re.compile(
    r"/opt/[^/]+|/usr(/local|/src|/share)*+/(?!(s?bin|lib(32|64|exec)?|include|etc)(/|$))[^/]+"
)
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
    *,
    withheld: tuple[Path, ...] = (),
    searched: Iterable[Path] = (),
    origin: Path | None = None,
    copy: Path | None = None,
    is_check: bool = False,
) -> View:
    """The system, a command's `own` files, what we `found` they need, and what the user `named`.

    Nothing private is shown, but to a check for which the user names it. The home, the project
    and what is `withheld` show only what is needed of them, even among the system's programs.
    `searched` is the code on the search paths. What of it lies in `origin`, the task's folder,
    leads to the `copy` that is worked on.
    """
    home, here, temporary = _real(Path.home()), _real(Path.cwd()), _real(tempfile.gettempdir())
    system = {it: _real(it) for it in SYSTEM if os.path.exists(it)}  # noqa: PTH110
    asked = {str(it): _real(it) for it in named if it.exists()}
    projects = {here, *_repositories((Path(here), *private))} - {*system.values()}
    found, searched = {*found}, {it for it in searched if os.path.exists(it)}  # noqa: PTH110
    folder = origin and _real(origin)
    secret = _real_paths(private) - {*map(_real, own), *([folder, *asked.values()] * is_check)}
    # No private folder lends its code, even one that holds the agent.
    closed = _as_folders(it for it in secret if not _any_within([home], it))
    lent = (it for it in searched if not f"{_real(it)}/".startswith(closed))
    wanted = {str(it): _real(it) for it in (*own, *found, *lent) if os.path.exists(it)}  # noqa: PTH110
    wanted = {k: it for k, it in wanted.items() if not _any_within((home, *projects), it)}
    # A skill's or a task's folder may hold the agent, its virtual environment or the check.
    venvs = (it for it in found if it.name == "pyvenv.cfg" and os.path.exists(it))  # noqa: PTH110
    held = (Path(here), *(it.parent for it in (*own, *venvs)))
    sealed = _as_folders(secret - {str(it) for path in held for it in _and_above(path)})
    for name, it in asked.items():
        if not is_check and (it in secret or f"{it}/".startswith(sealed)):
            raise InputError(
                f"{name} cannot be shown in the sandbox, as it belongs to the skill, the tasks, a "
                "check, a study or env.hide. Take it out of `readable` or `inherit`."
            )
    wanted = {k: it for k, it in wanted.items() if not f"{it}/".startswith(sealed)} | asked
    # The sandbox has these of its own, and a command may well name /dev/null.
    wanted = {k: it for k, it in wanted.items() if not any(map(_OF_THE_KERNEL.match, (k, it)))}

    covered = {*secret, *_not_public(), temporary}
    covered |= {f"{it}/{name}" for it in wanted.values() for name in _NEVER_SHOWN}
    apart = {*_real_paths(withheld)}
    # A folder that is shown to an agent does not bring a check's answers with it.
    covered |= set() if is_check else apart - {*wanted.values()}
    apart |= {it[0] for it in map(_AMONG_THE_SYSTEM.match, (here, *apart)) if it}
    apart = projects | (apart - {*wanted.values()})
    covered |= {it for it in apart if not f"{it}/".startswith(_as_folders(asked.values()))}
    # Python leaves a module's compiled text beside it.
    covered |= {f"{it.rpartition('/')[0]}/__pycache__" for it in covered if it.endswith(".py")}
    covered |= {home} - {*asked.values()}
    covered -= {"/", *system.values()}
    shown = {*system.values(), *wanted.values()}
    below = _as_folders(shown)
    states = dict.fromkeys(shown, True) | {
        it: False
        for it in covered
        if f"{it}/".startswith(below) and os.path.exists(it) and _real(it) == it  # noqa: PTH110
    }
    linked = [path for path, real in (system | wanted).items() if path != real]
    links = {it: to for path in linked for it, to in links_to(path)}
    if folder and copy:
        # What the copy lacks stays as it is, and so does a folder that the command names.
        hidden = _real_paths(private + withheld * is_check)
        lacking = _as_folders(it for it in hidden if not _any_within([folder], it))
        needed = (it for it in map(_real, (*own, *found)) if it in shown)
        kept = {it for it in needed if f"{it}/".startswith(lacking)}
        kept |= {*asked.values(), *(_real(it) for it in own if it.is_dir())} - {folder}
        for real, name in sorted((_real(it), str(it)) for it in searched):
            if _any_above(real, [folder]):
                links |= {k: to for k, to in links_to(name) if not _any_above(k, links)}
                if not _any_above(real, links):
                    _redirect(Path(real), copy / os.path.relpath(real, folder), kept, states, links)
    layers: dict[str, bool] = {}
    for path in sorted(states, key=lambda it: it.split("/")):
        if states[path] != _is_shown(path, layers):
            layers[path] = states[path]
    missing = sorted(it for it in links.items() if not _is_shown(it[0], layers))
    return View(tuple(layers.items()), tuple(missing))


def whole_view(view: View) -> View:
    """What to lay over all the host's files, with /tmp, /var/tmp and /run empty, to hold `view`."""
    shown = {_real(Path.home()), _real(Path.cwd()), *(it for it, seen in view.layers if seen)}
    # A project in /tmp comes with what lies around it.
    shown = {re.sub(r"^((/var)?/tmp/[^/]+).*", r"\1", it) for it in shown}
    emptied = ("/tmp/", "/var/tmp/", "/run/")
    layers = {it: True for it in sorted(shown) if it.startswith(emptied)}

    def is_there(path: str) -> bool:
        return not path.startswith(emptied) or _is_shown(path, layers)

    # A read-only mount does not close a socket, and one such as Docker's is a way out.
    listed = os.fsdecode(Path("/proc/net/unix").read_bytes())
    sockets = {*map(_real, re.findall(r" (/.*)", listed))}
    closed = [it for it in sockets if is_there(it) and not _OF_THE_KERNEL.match(it)]
    layers |= {it: False for it in closed if os.access(it, os.W_OK)}
    return View(tuple(layers.items()), tuple(it for it in view.links if not is_there(it[0])))


def _redirect(
    path: Path, to: Path, kept: set[str], states: dict[str, bool], links: dict[str, str]
) -> None:
    """Put a link to `to` in the place of `path`, or around what is `kept` within it.

    A link, since a mount would follow whatever link an agent has left at `to`.
    """
    if str(path) in kept:
        return
    if _any_within(kept, str(path)):
        names = {it.name for it in path.iterdir()}
        names |= {it.name for it in to.glob("*")} if _real(to) == str(to) else set()
        for name in sorted(names):
            _redirect(path / name, to / name, kept, states, links)
        return
    if _is_shown(str(path.parent), states):
        # No link can be made in a folder of the host's, so that is shown entry by entry.
        states[str(path.parent)] = False
        for it in path.parent.iterdir():
            if it.is_symlink():
                links[str(it)] = str(it.readlink())
            else:
                states.setdefault(str(it), True)
    for known in (states, links):
        for name in [it for it in known if _any_within([it], str(path))]:
            del known[name]
    links[str(path)] = str(to)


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


def _any_above(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(_as_folders(folders))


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
