"""Runs a program that sees only its own folders and install, with bubblewrap or Seatbelt.

Unlike `box`, it keeps the network, and works in a folder of the host.
"""

import asyncio
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal

from skillrc.base.errors import InputError
from skillrc.base.secrets import without_credentials
from skillrc.sandbox.installs import CERTIFICATES, needed_by, searched_by
from skillrc.sandbox.processes import KEEPER, ProcessResult, run_process
from skillrc.sandbox.view import View, view_of, whole_view

SealKind = Literal["auto", "bubblewrap", "seatbelt", "none"]

_USUAL_VARIABLES = (
    *("PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "SHELL", "USER", "LOGNAME", "NO_COLOR"),
    *("PYTHONPATH", "PYTHONUTF8", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION", "NODE_PATH"),
    *("JAVA_HOME", "LD_LIBRARY_PATH", "*_NUM_THREADS", "SSL_CERT_DIR", *CERTIFICATES),
    *(f"{it}_PROXY" for it in ("HTTP", "HTTPS", "ALL", "NO")),
    *(f"{it}_proxy" for it in ("http", "https", "all", "no")),
)
_NEVER_PASSED = ("SKILLRC_", "SUBMITIT_", "HYDRA_", "WANDB_", "XDG_")
_OF_THE_REAL_HOME = ("CODEX_HOME", "CLAUDE_CONFIG_DIR")
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_NOBODY = "65534"
# Without it, `git commit` fails in a fresh home.
_GIT_CONFIG = "[user]\n\tname = Agent\n\temail = agent@localhost\n"

_MACH_SERVICES = (
    # Users and groups, logging and notifications
    *("system.opendirectoryd.libinfo", "system.opendirectoryd.membership", "bsd.dirhelper"),
    *("logd", "system.logger", "system.notification_center", "PowerManagement.control"),
    # Host names and certificates
    *("SystemConfiguration.configd", "SystemConfiguration.DNSConfiguration", "networkd"),
    *("SecurityServer", "trustd.agent", "ocspd"),
)
_SEATBELT_RULES = (
    "(version 1)",
    "(deny default)",
    "(allow process-fork process-exec pseudo-tty ipc-posix-sem ipc-posix-shm system-socket)",
    "(allow signal process-info* (target same-sandbox))",
    "(allow sysctl-read file-read-metadata)",
    # Other processes' arguments and variables.
    '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))',
    '(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
    *(f'(allow mach-lookup (global-name "com.apple.{it}"))' for it in _MACH_SERVICES),
    # No other socket file, since Docker's is a way out.
    '(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))',
    "(allow network-bind network-inbound (local ip))",
    '(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))',
    '(allow file-read* file-write-data file-ioctl (regex #"^/dev/(null|zero|tty|ptmx|fd/.*)$"))',
    "(allow file-read* file-write* file-ioctl "
    '(require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))',
)
_ONLY_LOOPBACK = """
(deny network-outbound (remote ip))
(allow network-outbound (remote ip "localhost:*"))"""


@dataclass(frozen=True)
class Seal:
    kind: SealKind
    private: tuple[Path, ...] = ()
    """What stays unreadable, even within what is shown."""
    readable: tuple[Path, ...] = ()
    """What the user has asked to show."""
    variables: tuple[str, ...] = ()
    """Names or patterns of the variables to pass, besides those that any program needs."""
    offline: bool = False
    """Whether it can reach no other machine."""
    withheld: tuple[Path, ...] = ()
    """What is shown only if it is needed itself, and not with a folder around it."""
    origin: Path | None = None
    """The task's folder, of which the program works on a copy."""
    is_check: bool = False
    """Whether `readable` may name what is private."""
    shows_all: bool = False
    """Whether it reads all the user's files and variables, but no key. Bubblewrap only, offline."""

    async def run(
        self,
        arguments: Sequence[str],
        *,
        programs: Sequence[Path],
        files: Iterable[Path] = (),
        scratch: Path,
        writable: Sequence[Path] = (),
        cwd: Path,
        env: Mapping[str, str],
        stdin: str = "",
        seconds: float | None = None,
        max_bytes: int = 1_000_000,
    ) -> ProcessResult:
        """Like `run_process`. It may write in `writable`, and in `scratch`, which gets its home.

        It may read `programs` with all that they need, and those of `files` that are not private.
        `env` is added to the variables that are passed.
        """
        folders = [str(it.resolve()) for it in (scratch, *writable)]
        env = {**_passed(self.variables), **_fresh_folders(Path(folders[0])), **env}
        if self.shows_all:
            users = without_credentials(_passed(["*"]))
            env = {name: it for name, it in users.items() if name not in _OF_THE_REAL_HOME} | env

        def look() -> View:
            started = [*programs, Path(sys.executable)]
            found = {*needed_by(started, env), *files, Path(site.getuserbase(), "lib")}
            # An agent works in `cwd`, and a check on what it may write to.
            copies = (
                it for it in map(Path.resolve, (*writable, cwd)) if it.is_relative_to(folders[-1])
            )
            return view_of(
                [*started, KEEPER],
                found,
                self.readable,
                self.private,
                withheld=self.withheld,
                searched=searched_by(started, env, self.origin),
                origin=self.origin,
                copy=next(copies, None) if leads_to_copies(self.kind) else None,
                is_check=self.is_check,
            )

        view, around = await asyncio.to_thread(look), []
        if _resolved(self.kind) == "seatbelt":
            profile = seatbelt_profile(view, folders) + _ONLY_LOOPBACK * self.offline
            arguments = [_SANDBOX_EXEC, "-p", profile, *arguments]
        else:
            view = whole_view(view) if self.shows_all else view
            around = _bubblewrap(view, folders, str(cwd), on_host=self.shows_all)
            if self.offline or self.shows_all:
                around.remove("--share-net")
        return await run_process(
            arguments,
            stdin=stdin,
            cwd=cwd,
            env=env,
            seconds=seconds,
            max_bytes=max_bytes,
            within=around,
        )


def _passed(names: Iterable[str]) -> dict[str, str]:
    patterns = (*_USUAL_VARIABLES, *names)
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_NEVER_PASSED) and any(fnmatchcase(name, it) for it in patterns)
    }


def existing(paths: Iterable[str], key: str) -> tuple[Path, ...]:
    """The absolute paths that a setting names."""
    found = tuple(Path(it).expanduser().absolute() for it in paths)
    if missing := [it for it in found if not it.exists()]:
        raise InputError(f"{key} names {missing[0]}, which does not exist. Check the path.")
    return found


def confirm_works(kind: SealKind, key: str) -> None:
    """Raise unless a sealed program can be started here. `key` is the setting that opts out."""
    if not (problem := _problem(_resolved(kind), shutil.which("bwrap"))):
        return
    fix = (
        "It needs macOS, and cannot start within another sandbox."
        if _resolved(kind) == "seatbelt"
        else "Install bubblewrap (on Debian or Ubuntu: apt install bubblewrap), and allow it user "
        "namespaces, as docs/sandbox.md shows."
    )
    raise InputError(
        f"The sandbox does not work here: {problem}. {fix} To run with all your rights instead, "
        f"which marks the study, set {key}=none."
    )


def leads_to_copies(kind: SealKind) -> bool:
    """Whether a path into a task's folder can be made to lead into its copy."""
    return _resolved(kind) == "bubblewrap"


@cache
def can_nest(kind: SealKind) -> bool:
    """Whether a sealed program can start a sandbox of its own."""
    if _resolved(kind) == "seatbelt":
        return False
    inner = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
    return not _failure_of([*_bubblewrap(view_of([Path(inner[0])]), []), *inner])


def read_plain(file: Path, most: int) -> bytes:
    """The start of a file that a sealed program wrote. Empty if a link leads to it."""
    if Path(os.path.realpath(file)) != file or not file.is_file():
        return b""
    with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        return opened.read(most)


def _resolved(kind: SealKind) -> SealKind:
    return kind if kind != "auto" else "seatbelt" if sys.platform == "darwin" else "bubblewrap"


@cache
def _problem(kind: SealKind, bwrap: str | None) -> str | None:
    view = view_of()
    if kind == "seatbelt":
        return _failure_of([_SANDBOX_EXEC, "-p", seatbelt_profile(view, []), "/bin/sh", "-c", ":"])
    return _failure_of([*_bubblewrap(view, []), "/bin/sh", "-c", ":"])


def _failure_of(command: Sequence[str]) -> str | None:
    try:
        ran = subprocess.run(command, input=b"", capture_output=True, timeout=120, cwd="/")
    except FileNotFoundError:
        return f"there is no {command[0]}"
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} did not run ({type(error).__name__})"
    said = ran.stderr.decode(errors="replace").strip().rstrip(".")[-300:]
    return (said or f"exit code {ran.returncode}") if ran.returncode else None


def _fresh_folders(scratch: Path) -> dict[str, str]:
    home, temporary = scratch / "home", scratch / "tmp"
    for folder in (home, temporary):
        folder.mkdir(exist_ok=True)
    if not os.path.lexists(home / ".gitconfig"):
        (home / ".gitconfig").write_text(_GIT_CONFIG)
    has_user_site = Path(site.getuserbase(), "lib").is_dir()
    user_site = {"PYTHONUSERBASE": site.getuserbase()} if has_user_site else {}
    return {"HOME": str(home), "TMPDIR": str(temporary), **user_site}


def _bubblewrap(
    view: View, writable: Sequence[str], cwd: str = "/", *, on_host: bool = False
) -> list[str]:
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--share-net", "--unshare-user", "--cap-drop", "ALL"),
        # As root, Claude Code refuses some modes, and Codex cannot start its own sandbox.
        *(("--uid", _NOBODY, "--gid", _NOBODY) if os.getuid() == 0 else ()),
        *(("--ro-bind", "/", "/", "--tmpfs", "/run") if on_host else ()),
        *("--die-with-parent", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"),
        *("--tmpfs", "/tmp", "--tmpfs", "/var/tmp"),
        *_mounts(view, writable, cwd),
        *("--remount-ro", "/", "--"),
    ]


def _mounts(view: View, writable: Sequence[str], cwd: str) -> Iterator[str]:
    covered = [path for path, is_shown in view.layers if not is_shown and Path(path).is_dir()]
    # The way to what is shown is read-only everywhere, though /tmp is not.
    ways = {"/".join(it.split("/")[:3]) for it, _ in view.layers if it.startswith("/tmp/")}
    ways -= dict(view.layers).keys()
    for path in ways:
        yield from ("--tmpfs", path)
    for path, is_shown in view.layers:
        if path in covered:
            yield from ("--tmpfs", path)
        else:
            yield from ("--ro-bind", path if is_shown else os.devnull, path)
    for link, target in view.links:
        yield from ("--symlink", target, link)
    for path in writable:
        yield from ("--bind", path, path)
    yield from ("--dir", cwd, "--chdir", cwd)
    for path in (*ways, *covered):
        if path not in writable:
            yield from ("--remount-ro", path)


def seatbelt_profile(view: View, writable: Sequence[str]) -> str:
    """The profile for macOS's sandbox-exec, in which the last rule that matches decides."""

    def below(path: str) -> str:
        return '(subpath "{}")'.format(path.replace("\\", "\\\\").replace('"', '\\"'))

    rules = list(_SEATBELT_RULES)
    for path, is_shown in view.layers:
        # A covered folder may lie on the way to something that is shown, so it can be looked up.
        verb = "allow" if is_shown else "deny"
        rules.append(f"({verb} file-read-data file-read-xattr file-map-executable {below(path)})")
    for path in writable:
        rules.append(f"(allow file-read* file-write* file-map-executable network* {below(path)})")
        rules.append(f"(allow file-read-data file-read-xattr {below(path)})")
    return "\n".join(rules)
