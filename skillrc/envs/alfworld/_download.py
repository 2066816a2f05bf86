import hashlib
import http.client
import tempfile
import urllib.request
import zipfile
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from skillrc._base.errors import InputError
from skillrc._base.secrets import public_url

GAMES_FOLDER = "json_2.1.1"


def download_games(url: str, sha256: str | None, data: Path) -> None:
    """Create `data/json_2.1.1` whole, or not at all."""
    try:
        data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=data) as scratch:
            archive = Path(scratch, "games.zip")
            received = _fetch(url, archive)
            if sha256 and received != sha256:
                raise ValueError(f"its SHA-256 is {received}, not env.download_sha256")
            with zipfile.ZipFile(archive) as files:
                files.extractall(scratch)
            unpacked = Path(scratch, GAMES_FOLDER)
            if not unpacked.is_dir():
                raise ValueError(f"it holds no {GAMES_FOLDER} folder")
            try:
                unpacked.rename(data / GAMES_FOLDER)
            except OSError:
                # Another process may have finished the same download first.
                if not (data / GAMES_FOLDER).is_dir():
                    raise
    except (OSError, ValueError, zipfile.BadZipFile, http.client.HTTPException) as error:
        raise InputError(
            f"The ALFWorld games are not in {data}, and downloading {public_url(url)} failed: "
            f"{error}. Try again, or unpack that archive yourself and set env.data to the folder "
            f"that holds {GAMES_FOLDER}."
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
