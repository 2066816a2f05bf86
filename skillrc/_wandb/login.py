"""Whether someone is logged in to W&B. Its own check would prompt, or call home."""

import configparser
import netrc
import os
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from skillrc._base.errors import InputError

Mode = Literal["online", "offline", "disabled"]
# The client's default address has moved, and it takes a key that was stored for either.
_HOSTED = {"api.wandb.ai", "api.forge.coreweave.com"}


def default_mode() -> Mode:
    asked = os.environ.get("WANDB_MODE")
    if asked == "disabled":
        return "disabled"
    if asked in ("offline", "dryrun"):
        return "offline"
    return "online" if logged_in() else "offline"


def require_login(what: str) -> None:
    if not logged_in():
        raise InputError(f"{what} needs a login to W&B. Run wandb login, or set WANDB_API_KEY.")


def logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL") or _saved_url()).netloc
    try:
        known = netrc.netrc(Path(os.environ.get("NETRC") or "~/.netrc").expanduser()).hosts
    except (OSError, UnicodeError, netrc.NetrcParseError):
        return False
    return not (_HOSTED if not host or host in _HOSTED else {host}).isdisjoint(known)


def _saved_url() -> str:
    """What `wandb login --host` wrote down."""
    folder = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    settings = configparser.ConfigParser(interpolation=None)
    try:
        settings.read(folder / "settings")
    except (UnicodeError, configparser.Error):
        return ""
    return settings.get("default", "base_url", fallback="")
