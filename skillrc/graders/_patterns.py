"""A user's regular expressions, which must not hang on a reply that makes them backtrack."""

from typing import Any

import regex

from skillrc.graders._protocol import GraderError

_SECONDS = 5


def compiled(pattern: str) -> Any:
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is not a regular expression ({error})") from None


def last_match(pattern: str, text: str) -> str | None:
    """Its first group that took part, or all of it."""
    try:
        matches = list(compiled(pattern).finditer(text, concurrent=True, timeout=_SECONDS))
    except TimeoutError:
        raise GraderError(
            f"The pattern {pattern} took over {_SECONDS} s on a reply. Rewrite it without a "
            "repeat inside a repeat."
        ) from None
    if not matches:
        return None
    last = next((it for it in reversed(matches) if it[0]), matches[-1])
    return str(next((it for it in last.groups() if it is not None), last[0]))
