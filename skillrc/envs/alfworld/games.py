"""Downloads and reads ALFWorld's game files."""

import json
import sys
import tempfile
import traceback
import zipfile
from dataclasses import dataclass
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.hashing import digest
from skillrc.base.secrets import public_url, redact_error

FILE_NAME = "game.tw-pddl"
GAMES_FOLDER = "json_2.1.1"
_GAMES = f"{GAMES_FOLDER}/*/*/*/{FILE_NAME}"
_UNFINISHED = ".unfinished-download"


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


def has_games(data: Path) -> bool:
    """Whether all games are there. ALFWorld's other archives make the folders, but no games."""
    # In this order, since a download that is running sets the mark before it moves a game.
    return any(data.glob(_GAMES)) and not (data / _UNFINISHED).exists()


def download_games(url: str, sha256: str | None, data: Path) -> None:
    """Adds the archive's games to `data/json_2.1.1`. Files that are there already stay."""
    import pooch

    # It would log the whole URL, with any login.
    pooch.get_logger().setLevel("WARNING")
    print("Downloading the ALFWorld games.", file=sys.stderr)
    try:
        data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=data) as scratch:
            unzip = pooch.Unzip(extract_dir=".")
            pooch.retrieve(url, sha256 or None, "games.zip", scratch, unzip, progressbar=True)
            if not (games := list(Path(scratch).glob(_GAMES))):
                raise ValueError(f"it holds no {_GAMES}")
            # If we are stopped half way, the games so far must not pass for the whole set.
            (data / _UNFINISHED).touch()
            for game in games:
                if not (target := data / game.relative_to(scratch)).exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    game.replace(target)
            (data / _UNFINISHED).unlink(missing_ok=True)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        # The innermost error is the plainest.
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        # Frees pooch's progress bar, which would else be drawn again below our message.
        traceback.clear_frames(error.__traceback__)
        raise InputError(
            f"The ALFWorld games are not in {data}, and downloading {public_url(url)} failed: "
            f"{redact_error(str(cause), url).rstrip('.')}. Try again, or unpack that archive into "
            "a new folder and set env.data to it. ALFWorld is played unless env= names another "
            "environment: for your own tasks, or an example that needs no download, run "
            "skillrc init."
        ) from None
