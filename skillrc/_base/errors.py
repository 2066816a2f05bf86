import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user can put right. The message names the cause and the fix."""


def suggest(typed: str, options: Iterable[str]) -> str:
    """The end of a message about a mistyped name."""
    known = sorted(options)
    close = [it for it in known if it == f"0{typed}"] or difflib.get_close_matches(
        typed.lower(), known, n=1
    )
    guess = f"Did you mean {close[0]}? " if close else ""
    return f"{guess}Choose from: {', '.join(known)}."
