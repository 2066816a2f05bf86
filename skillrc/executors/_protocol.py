from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import JsonValue

from skillrc.executors._assignment import Assignment, Run

FaultKind = Literal[
    "rate_limit",
    "overloaded",
    "server_error",
    "unreachable",
    "timeout",
    "cut_connection",
    "malformed",
    "no_content",
    "cut_short",
    "refusal",
    "overflow",
]
"""What may go wrong with one attempt at a call, and right with the next."""


@dataclass(frozen=True)
class Request:
    system: str
    user: str
    admissible: Sequence[str] = ()
    """The answers that the game accepts, for executors that choose among them."""
    repeat: int = 0
    images: Sequence[str] = ()
    """Data URLs, which go with the user message."""
    chat: Mapping[str, JsonValue] | None = None
    """OpenAI's `messages`, `tools` and so on. `system` and `user` are then only their record."""
    assignment: Assignment | None = None
    """Only for an agent program."""
    solution: str | None = None
    """A right reply. Only the simulated executor is told."""
    is_true_skill: bool = False
    """With `solution`: whether the skill block is the skill itself, and not a control."""


@dataclass(frozen=True)
class Reply:
    """A token count is None where the executor did not report it."""

    text: str
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    truncated: bool = False
    model: str | None = None
    refused: bool = False
    tool_calls: tuple[dict[str, JsonValue], ...] = ()
    """As OpenAI sends them."""
    cost: float | None = None
    """Dollars, where the executor itself reports them."""
    run: Run | None = None


@dataclass(frozen=True)
class Findings:
    """What a check has learned about a server."""

    reply: Reply | None = None
    context_window: int | None = None
    adjustments: Mapping[str, JsonValue] = field(default_factory=dict)
    """Settings that the executor needs on this server. They are frozen in the plan."""
    notes: Sequence[str] = ()


class ExecutorError(Exception):
    """No usable reply came. The episode is left unfinished, and is never scored.

    `fatal` means that every other call would fail too, as with a bad key. With a `fault`, the call
    is first tried again, after `retry_after` seconds at the least. `reply` is what did come.
    """

    def __init__(
        self,
        message: str,
        *,
        fatal: bool = False,
        fault: FaultKind | None = None,
        retry_after: float | None = None,
        reply: Reply | None = None,
    ) -> None:
        super().__init__(message)
        self.fatal, self.fault, self.retry_after, self.reply = fatal, fault, retry_after, reply


class ContextOverflowError(ExecutorError):
    """The prompt has outgrown the context window. The episode ends, and is scored."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message, fault="overflow")


class StoppedError(Exception):
    """The job is ending. The episode goes on from its journalled calls next time."""


class Executor(Protocol):
    def identity(self) -> Mapping[str, JsonValue]:
        """All that can change a reply, and nothing else. It is stored, so it holds no secret."""

    async def check(self) -> Findings | None:
        """Raise `InputError` or `ExecutorError` unless a call would work."""

    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
