"""What a sealed agent program gets of its user's: variables, a login and the files asked for."""

import asyncio
import json
import os
import re
import tempfile
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, file_hash
from skillrc.base.secrets import is_secret, without_credentials
from skillrc.sandbox.seal import read_plain

MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME", ".config": "XDG_CONFIG_HOME"}
"""The variables by which a user moves a folder out of the home."""
_SYNC_SECONDS = 0.1
_LONGEST_LOGIN = 1_000_000
_SHORTEST_TOKEN = 20
_LONG_TOKEN = 80
_RENEWED = re.compile(r"token|expir|refresh", re.I)
_SECRET = re.compile(r"token|key|secret", re.I)
_ACCOUNT = re.compile(r"account|user|email|organi[sz]ation", re.I)
_SETTINGS = ("", ".json", ".jsonc", ".toml", ".yaml", ".yml", ".env", ".ini", ".cfg", ".conf")
_SETTING = re.compile(
    r"""(?<![\w-])(?=([\w-]+)["']?\s*[:=,]\s*["']?(?:Bearer |Basic )?([^\s"'\\,{}]{12,}))"""
)
# A variable's name, a path, an address, or a word that may well belong in the agent's work.
_NO_KEY = re.compile(r"[A-Z\d]+_[A-Z\d_]+|[$~/<].*|\w+://[^@]*|[a-z_.-]{,19}")
_LOG = re.compile(r".*\.log|(nohup|slurm-.*)\.out")
_CREDENTIALS = re.compile(
    r"\.env(rc|\..*)?|.*\.(env|pem|key|p12|pfx)|\.(netrc|npmrc|pypirc|pgpass)"
    r"|(.*[._-])?(credentials?|creds|secrets?|token|password|auth|api_?key)"
    r"(\.(json|toml|ya?ml|ini|txt))?",
    re.I,
)
_PRIVATE_SETTING = re.compile(
    r"((?:pass(?:word|wd|phrase)|[_-](?:pass|pwd?|pat)|secret|token|authorization"
    r"|(?:api|access|secret|private)[_-]?key(?:_?id)?|expir[a-z_]{,12})"
    r"""["']?[ \t]*[:=][ \t]*)(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\d+(?=[,}])|[^\s{\[].*)""",
    re.I,
)
_PASSING_NAME = re.compile(
    r"PASS|SECRET|TOKEN$|EXPIR|SESSION|COOKIE|SLURM|VISIBLE_DEVICES|THREADS|^(GITHUB|LC)_"
    r"|(^|_)(PWD?|PAT|PIN|SALT|JOB|RUN_ID|RANK|HOST|HOSTNAME|ADDR|PORT|USER|LANG|TZ|TERM)(_|$)",
    re.I,
)
# A path, an address, a time, or what may be a key.
_PASSING_VALUE = re.compile(r"^(/|~|\.+/)|[:@=]|[A-Za-z\d]{12}")
_one_at_a_time = threading.Lock()
_backed_up: set[Path] = set()


class Needs(NamedTuple):
    variables: tuple[str, ...] = ()
    login: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    """Large Python modules that it imports late."""


def needs_of(output: str, model: str | None) -> Needs:
    """The variables and login files by which a known program reaches its model."""
    provider, has_one, _ = (model or "").partition("/")
    if not has_one:
        provider = "anthropic" if provider.startswith("claude") else "openai"
    return {
        "claude_code": Needs(
            ("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*"),
            ("~/.claude/.credentials.json",),
        ),
        "codex": Needs(("OPENAI_*", "CODEX_API_KEY"), ("~/.codex/auth.json",)),
        "gemini_cli": Needs(
            ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GEMINI_*", "GOOGLE_GENAI_*"),
            ("~/.gemini/oauth_creds.json", "~/.gemini/google_accounts.json"),
        ),
        "mini_swe_agent": Needs(
            (f"{provider.upper()}_*", "LITELLM_*", "MSWEA_MODEL_*"),
            ("~/.config/mini-swe-agent/.env", "~/Library/Application Support/mini-swe-agent/.env"),
            ("litellm", "openai.resources"),
        ),
    }.get(output, Needs())


def places(names: Iterable[str], variables: Mapping[str, str], key: str) -> dict[Path, Path]:
    """The user's files, by their place in a run's own folder, which holds `home` and `work`."""
    moved = {it: variables[name] for it, name in MOVED_BY.items() if variables.get(name)}
    found = {}
    for name in names:
        path = Path(os.path.abspath(Path(name).expanduser()))  # noqa: PTH100
        if path.suffix == ".md" and Path.cwd().is_relative_to(path.parent):
            # An instruction file of the project or above it goes above the task's folder.
            found[Path(path.name)] = path
        elif Path.home() in path.parents:
            first, *rest = path.relative_to(Path.home()).parts
            source = Path(moved[first], *rest).expanduser().absolute() if first in moved else path
            found[Path("home", first, *rest)] = source
        else:
            raise InputError(
                f"{key} names {name}, which is not in your home. Write it as the program knows "
                "it, as in ~/.codex/config.toml, or show it where it is with executor.readable."
            )
    return found


def content_of(path: Path, *, with_skills: bool = True) -> str:
    """A hash of a file or folder that leaves out credentials, and what a study writes there."""
    if not path.exists():
        raise InputError(f"executor.inherit names {path}, which does not exist. Check the path.")
    found = sorted((path, *path.rglob("*")))
    marks = ("launches",) if with_skills else ("launches", "skill.md")
    apart = {it.parent for it in found if it.name.lower() in marks} - {path, path.parent}
    hashes = [
        (str(name), _hash_without_keys(file, is_named=file == path))
        for file in filter(Path.is_file, found)
        if not {".git", ".jobs", "__pycache__"} & {*(name := file.relative_to(path)).parts}
        if apart.isdisjoint(file.parents) and not _LOG.fullmatch(name.name)
        if not _CREDENTIALS.fullmatch(file.name)
    ]
    return digest(hashes)[:16]


def _hash_without_keys(file: Path, *, is_named: bool) -> str:
    is_settings = file.suffix in _SETTINGS
    if not (is_named or is_settings) or file.stat().st_size > _LONGEST_LOGIN:
        return file_hash(file)
    text = file.read_bytes().decode(errors="surrogateescape")
    if "PRIVATE KEY-----" in text:
        return ""
    for key in sorted({*keys_in_settings(file)}, key=len, reverse=True):
        text = text.replace(key, "")
    text = re.sub(r"://[^/\s]*@", "://", text)
    return digest(_PRIVATE_SETTING.sub(r"\1", text) if is_settings else text)


def identity_of(name: str) -> str:
    """What stands for an entry of `readable` in a key: its content, if it is the user's own.

    A folder outside the project is an install, and the project itself holds the study. Those
    count by their path as it was written.
    """
    path = Path(os.path.abspath(Path(name).expanduser()))  # noqa: PTH100
    if path.is_file() or (path.is_dir() and Path.cwd() in path.parents):
        # The audited skill may lie there, hidden, and must stay out of the baseline's key.
        return f"{path.name}@{content_of(path, with_skills=False)}"
    return os.path.normpath(name)


def values_of(patterns: Sequence[str]) -> JsonValue:
    """What stands for `variables` in a key: the patterns, and hashes of plain settings.

    Keys, addresses and a job's variables change while a study lasts, and a short hash gives a
    password away. A pattern may take in any of them, so only an exact name adds its value.
    """
    return dict.fromkeys(sorted(patterns)) | {
        name: digest(value)[:8]
        for name, value in sorted(without_credentials(os.environ).items())
        if name in patterns and not (_PASSING_NAME.search(name) or _PASSING_VALUE.search(value))
    }


def keys_in_settings(path: Path) -> Iterator[str]:
    """The keys in a file, or in the settings files below a folder."""
    for file in (path, *(it for it in path.rglob("*") if it.suffix in _SETTINGS)):
        if ".git" in file.parts or "node_modules" in file.parts:
            continue
        text = read_plain(file.resolve(), _LONGEST_LOGIN).decode(errors="replace")
        for name, value in _SETTING.findall(text):
            words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
            if is_secret(words, value) and not _NO_KEY.fullmatch(value):
                yield value


def link_into(scratch: Path, files: Mapping[Path, Path]) -> None:
    for place, source in sorted(files.items()):
        if not any(it in files for it in place.parents):
            (scratch / place).parent.mkdir(parents=True, exist_ok=True)
            (scratch / place).symlink_to(source)


@asynccontextmanager
async def logged_in(scratch: Path, files: Mapping[Path, Path]) -> AsyncIterator[set[str]]:
    """Lend copies of the login files for a run. Gives the secrets that they have held.

    A refresh token works only once. So a renewed one goes to the user's file at once, and from
    there to the other runs.
    """
    secrets: set[str] = set()
    logins = [_Login(it, scratch / place, secrets) for place, it in files.items() if it.is_file()]

    def sync() -> None:
        for login in logins:
            with _one_at_a_time, suppress(OSError):
                login.sync()

    async def keep_in_step() -> None:
        while logins:
            await asyncio.sleep(_SYNC_SECONDS)
            sync()

    watcher = asyncio.create_task(keep_in_step())
    try:
        yield secrets
    finally:
        watcher.cancel()
        sync()


class _Login:
    def __init__(self, source: Path, copy: Path, secrets: set[str]) -> None:
        self._source, self._name, self._secrets = source.resolve(), copy.name, secrets
        copy.parent.mkdir(parents=True, exist_ok=True)
        self._folder, self._agreed = copy.parent, b""
        self._lend(source.read_bytes())

    def sync(self) -> None:
        theirs, users = read_plain(self._folder / self._name, _LONGEST_LOGIN), self._read_source()
        self._secrets.update(_secrets_in(theirs))
        if users != self._agreed:
            self._lend(users)
        elif theirs != users:
            with suppress(ValueError, RecursionError):
                old = json.loads(users)
                if (new := _renewed(old, json.loads(theirs))) != old:
                    content = json.dumps(new, indent=2).encode()
                    # Nothing tells a good forgery from a renewal, so the user can go back.
                    if self._source not in _backed_up:
                        with suppress(OSError):
                            _write_privately(Path(f"{self._source}.skillrc.bak"), users)
                            _backed_up.add(self._source)
                    try:
                        _write_privately(self._source, content)
                    except OSError:
                        # As where the file alone is mounted into a container.
                        self._source.write_bytes(content)
                    self._agreed = content

    def _read_source(self) -> bytes:
        # Empty while the user's own agent is writing it.
        return self._source.read_bytes() or self._agreed

    def _lend(self, content: bytes) -> None:
        self._secrets.update(_secrets_in(content))
        # The program may have put a link in the place of its folder.
        if self._folder.resolve() == self._folder:
            _write_privately(self._folder / self._name, content)
        self._agreed = content


def _write_privately(file: Path, content: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        (new := Path(folder, file.name)).touch(0o600)
        new.write_bytes(content)
        new.replace(file)


def _renewed(old: Any, new: Any, name: str = "") -> Any:
    """`old` with the tokens of `new`. A program can add nothing else, and cannot log out.

    `ValueError` means that `new` is no renewal, but another account's login or a test's.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _renewed(it, new.get(key, it), key) for key, it in old.items()}
    if not (old and isinstance(old, str | int | float)):
        return old
    if _RENEWED.search(name):
        is_alike = isinstance(new, str if isinstance(old, str) else int | float)
        if new and not (is_alike and 2 * len(str(new)) >= min(len(str(old)), _LONG_TOKEN)):
            raise ValueError(name)
        return new or old
    if _ACCOUNT.search(name) and new != old:
        raise ValueError(name)
    return old


def _secrets_in(content: bytes) -> Iterator[str]:
    pairs: Sequence[tuple[str, str]] = re.findall(
        r"""([\w-]+)["']?\s*[:=]\s*["']?([^\s"',{}]+)""", content.decode(errors="replace")
    )
    return (it for name, it in pairs if _SECRET.search(name) and len(it) >= _SHORTEST_TOKEN)
