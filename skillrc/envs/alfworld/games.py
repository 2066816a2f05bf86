"""Downloads and reads ALFWorld's game files."""

import hashlib
import http.client
import json
import tempfile
import urllib.request
import zipfile
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.hashing import digest
from skillrc.base.secrets import public_url

FILE_NAME = "game.tw-pddl"


@dataclass(frozen=True)
class GameFile:
    path: Path
    domain: str
    grammar: str
    problem: str
    solvable: bool

    @property
    def content_hash(self) -> str:
        return digest(self.domain, self.grammar, self.problem)


def read_game_file(path: Path) -> GameFile:
    if path.is_dir():
        path /= FILE_NAME
    text = read_text(path, "game file", limit_mb=10)
    try:
        fields = json.loads(text)
        parts = [fields[name] for name in ("pddl_domain", "grammar", "pddl_problem")]
    except (ValueError, KeyError, TypeError):
        parts = [None]
    if not all(isinstance(part, str) for part in parts):
        raise InputError(
            f"The game file {path} is damaged: it is not JSON with pddl_domain, grammar and "
            "pddl_problem. Replace it with a fresh copy."
        )
    return GameFile(path, parts[0], parts[1], parts[2], solvable=bool(fields.get("solvable")))


GAMES_FOLDER = "json_2.1.1"
_GAMES = f"{GAMES_FOLDER}/*/*/*/{FILE_NAME}"
_UNFINISHED = ".unfinished-download"


def has_games(data: Path) -> bool:
    """ALFWorld's other archives make the same folders, with no games in them."""
    # In this order, since a download that is running sets the mark before it moves a game.
    return any(data.glob(_GAMES)) and not (data / _UNFINISHED).exists()


def download_games(url: str, sha256: str | None, data: Path) -> None:
    """Add the archive's games to `data/json_2.1.1`. Files that are there already stay."""
    try:
        data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=data) as scratch:
            archive = Path(scratch, "games.zip")
            received = _fetch(url, archive)
            if sha256 and received != sha256:
                raise ValueError(f"its SHA-256 is {received}, not env.download_sha256")
            with zipfile.ZipFile(archive) as files:
                files.extractall(scratch, [it for it in files.namelist() if it.endswith(FILE_NAME)])
            if not (games := list(Path(scratch).glob(_GAMES))):
                raise ValueError(f"it holds no {_GAMES}")
            # If we are stopped half way, the games so far must not pass for the whole set.
            (data / _UNFINISHED).touch()
            for game in games:
                if not (target := data / game.relative_to(scratch)).exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    game.replace(target)
            (data / _UNFINISHED).unlink(missing_ok=True)
    except (OSError, ValueError, zipfile.BadZipFile, http.client.HTTPException) as error:
        raise InputError(
            f"The ALFWorld games are not in {data}, and downloading {public_url(url)} failed: "
            f"{error}. Try again, or unpack that archive into a new folder and set env.data to it."
        ) from None


def _fetch(url: str, target: Path) -> str:
    checksum = hashlib.sha256()
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with (
        urllib.request.urlopen(url, timeout=30) as response,
        target.open("wb") as file,
        Progress(*columns, console=Console(stderr=True)) as progress,
    ):
        size = int(response.headers.get("Content-Length") or 0) or None
        bar = progress.add_task("Downloading the ALFWorld games", total=size)
        while chunk := response.read(1 << 16):
            file.write(chunk)
            checksum.update(chunk)
            progress.advance(bar, len(chunk))
        if size and file.tell() < size:
            raise OSError(f"the connection closed after {file.tell():,} of {size:,} bytes")
    return checksum.hexdigest()
