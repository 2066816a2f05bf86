"""Errors that reach the user, and the hints that their messages end with."""

import difflib
import re
import shlex
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


class InputError(ValueError):
    """Something that the user can put right. The message names the cause and the fix."""


class UnfinishedError(Exception):
    """The work cannot go on for now. What was bought is kept."""


class CappedError(UnfinishedError):
    """`max_cost` is spent."""


def suggest(typed: str, options: Iterable[str]) -> str:
    """The closest match and the valid options, to end a message about a mistyped name."""
    known = sorted(options)
    close = [it for it in known if it == f"0{typed}"] or difflib.get_close_matches(
        typed.lower(), known, n=1
    )
    guess = f"Did you mean {close[0]}? " if close else ""
    return f"{guess}Choose from: {', '.join(known)}."


def install_command(extra: str) -> str:
    """The command that adds an extra to this installation, however it was made.

    It never asks an index for `skillrc`: a package of that name there is not ours.
    """
    ours = next(iter(metadata.distributions(name="skillrc")), None)
    # Only a wheel carries the configs inside the package.
    if ours and (_PACKAGE / "conf").is_dir():
        marked = re.compile(rf"(.*?) *; extra == ['\"]{extra}['\"]")
        wanted = [found[1] for it in ours.requires or () if (found := marked.fullmatch(it))]
    else:
        wanted = ["-e", f"{_PACKAGE.parent}[{extra}]"]
    # An environment that uv made has no pip, and that of a tool is not the one on PATH.
    if ours and (ours.read_text("INSTALLER") or "").strip() == "uv":
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *wanted])
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])
