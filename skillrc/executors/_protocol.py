from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import JsonValue


@dataclass(frozen=True)
class Request:
    system: str
    user: str
    admissible: Sequence[str] = ()
    """The answers that the game accepts, for executors that choose among them."""
    repeat: int = 0


@dataclass(frozen=True)
class Reply:
    """A token count is None where the executor did not report it."""

    text: str
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    truncated: bool = False
    model: str | None = None


class ExecutorError(Exception):
    """No reply came. The episode is left unfinished, and is never scored.

    `fatal` means that every other call would fail too, as with a bad key.
    """

    def __init__(self, message: str, *, fatal: bool = False) -> None:
        super().__init__(message)
        self.fatal = fatal


class ContextOverflowError(Exception):
    """The prompt has outgrown the context window. The episode ends, and is scored."""


class Executor(Protocol):
    def identity(self) -> Mapping[str, JsonValue]:
        """All that can change a reply, and nothing else. It is stored, so it holds no secret."""

    async def check(self) -> None:
        """Raise `InputError` unless a call would work."""

    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
