"""The `Executor` class, with its requests, replies and errors."""

import json
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import JsonValue, TypeAdapter

Limit = Literal["out_of_steps", "out_of_calls", "out_of_context", "out_of_time"]

ToolCalls = tuple[dict[str, JsonValue], ...]

_TAGGED = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)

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
    "prompt_cut",
]
"""What may go wrong with one attempt at a call, and right with the next."""
_TOOL_CALLS = TypeAdapter(ToolCalls)


@dataclass(frozen=True)
class Installed:
    """A file that is in the task's folder for the run only."""

    path: str
    content: bytes
    executable: bool = False
    is_link: bool = False
    """Whether it is a symlink to another installed file, whose relative path is the content."""


@dataclass(frozen=True)
class Assignment:
    """An agent program's task: the folder to copy, and where to keep what it changed."""

    folder: Path | None
    keep_in: Path
    files: tuple[Installed, ...] = ()
    """The files to install. Each is appended to a file of its name, if the task has one."""
    skill: str = ""
    """The text for the placeholder `{skill}`."""
    skill_names: tuple[str, ...] = ()
    """The skills that are installed in a skills folder, which the agent may or may not open."""
    private: tuple[Path, ...] = ()
    """The study's skills, task files and folders, which the program must not read."""
    withheld: tuple[Path, ...] = ()
    """The checks' data, which it gets only if it needs the same."""
    origin: Path | None = None
    """Where the user has the folder."""


@dataclass(frozen=True)
class Action:
    said: str = ""
    command: str | None = None
    result: str = ""


@dataclass(frozen=True)
class Run:
    """What is stored of an agent program's run."""

    limit: Limit | None = None
    """The limit that ended the run, if any."""
    steps: int | None = None
    actions: tuple[Action, ...] = ()
    changes: str | None = None
    """The name of the archive of what it changed in its folder, if it changed anything."""
    kept: bool = True
    """Whether the archive is in the study. Otherwise it is a temporary file, until it is graded."""
    loaded: bool | None = None
    """Whether the agent opened the skill. None where the program does not say."""


@dataclass(frozen=True, kw_only=True)
class _OurRequest:
    """Private: what only skillrc's own executors are told."""

    assignment: Assignment | None = None
    """Where and with which files an agent program works."""
    solution: str | None = None
    """A right reply. Only the simulated executor is told."""
    content: str | None = None
    """The arm, such as true or placebo. Only the simulated executor is told."""
    is_enough: Callable[[str], bool] | None = field(default=None, compare=False, repr=False)
    """Whether the start of a reply that was cut already holds all that will be read of it."""


@dataclass(frozen=True)
class Request(_OurRequest):
    """One call. It holds the whole episode so far, so an executor keeps no state."""

    system: str
    user: str
    admissible: Sequence[str] = ()
    """The answers that the game accepts, for executors that choose among them."""
    repeat: int = 0
    """Which play of the task this is, from 0. An executor that takes a seed should add it."""
    images: Sequence[str] = ()
    """Data URLs, which go with the user message."""
    chat: Mapping[str, JsonValue] | None = None
    """OpenAI's `messages`, `tools` and so on. `system` and `user` are then only their record."""
    max_tokens: int | None = None
    """A limit for this call in place of the executor's own. Set only under `max_tokens: auto`."""
    schema: Mapping[str, JsonValue] | None = None
    """A JSON schema to hold the reply to, where that can be done. The prompt asks for it too."""


PROBE = Request("This is a connection check.", "Reply with the word ready.")


@dataclass(frozen=True, kw_only=True)
class _OurReply:
    """Private: what only skillrc's own executors report."""

    run: Run | None = None


@dataclass(frozen=True)
class Reply(_OurReply):
    """A token count is None where the executor did not report it."""

    text: str
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    truncated: bool = False
    model: str | None = None
    refused: bool = False
    tool_calls: tuple[dict[str, JsonValue], ...] = ()
    """The tool calls, as OpenAI sends them."""
    cost: float | None = None
    """Dollars, where the executor itself reports them."""
    cache_write_tokens: int | None = None
    """Like `cached_tokens`, a part of `prompt_tokens`."""

    def __post_init__(self) -> None:
        # A reply is stored as it is, and one that could not be read back would close the study.
        if not (isinstance(self.text, str) and isinstance(self.model, str | None)):
            raise TypeError("A reply's text is a string, and its model a string or None.")
        for name in ("prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"):
            if type(count := getattr(self, name)) is not int and count is not None:
                object.__setattr__(self, name, round(float(count)))
        for name in ("truncated", "refused"):
            object.__setattr__(self, name, bool(getattr(self, name)))
        object.__setattr__(self, "tool_calls", _TOOL_CALLS.validate_python(self.tool_calls or ()))
        if self.cost is not None:
            object.__setattr__(self, "cost", cost := float(self.cost))
            if not 0 <= cost < math.inf:
                raise ValueError(f"A reply cannot cost {cost}. Give dollars, or None.")


@dataclass(frozen=True)
class Findings:
    """What a check has learned about a server."""

    reply: Reply | None = None
    """The reply to a call that the check made, so that its cost is counted."""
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
    """A model. The class gets its YAML file's keys as keyword arguments.

    It is made many times, in several processes, so load or connect at the first call. Calls
    overlap, and one that blocks belongs in `asyncio.to_thread`.
    """

    @abstractmethod
    def identity(self) -> Mapping[str, JsonValue]:
        """All that can change a reply, and nothing else. It is stored, so it holds no secret."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Raise `ExecutorError` if no reply came. A reply that tells of an error is scored."""

    async def check(self) -> Findings | None:
        """Runs before a launch. Raise `InputError` or `ExecutorError` unless a call would work."""
        return None

    async def close(self) -> None:
        """Release connections and models. It is called after a check, and at the end of a job."""
        return


def is_simulated(executor: Executor) -> bool:
    """Whether this is our simulated executor, the only one that may be told the answers."""
    # A user's executor may well have a setting called `simulated`.
    return getattr(type(executor), "_is_told_the_answers", False)


# Messages and tool calls, in OpenAI's shape


def chat_of(request: Request) -> Mapping[str, Any]:
    """The request's messages and tools, as the body of a chat completion has them."""
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in request.images]
    user = [{"type": "text", "text": request.user}, *pictures] if pictures else request.user
    messages = [{"role": "system", "content": request.system}, {"role": "user", "content": user}]
    return request.chat or {"messages": messages}


def tool_call(number: int, name: str, arguments: Any, id_: object = None) -> dict[str, JsonValue]:
    """A tool call in OpenAI's shape. Some servers send no id, or the arguments as an object."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    function: JsonValue = {"name": _storable(name), "arguments": _storable(text)}
    return {"id": _storable(str(id_ or f"call{number}")), "type": "function", "function": function}


def read_tool_calls(sent: Any) -> ToolCalls:
    calls = []
    for number, call in enumerate(sent or ()):
        function = call["function"]
        calls.append(tool_call(number, function["name"], function.get("arguments"), call.get("id")))
        # Gemini refuses a conversation unless the signature in here comes back with the call.
        if isinstance(extra := call.get("extra_content"), dict):
            calls[-1]["extra_content"] = extra
    return tuple(calls)


def split_tagged_calls(text: str) -> tuple[str, ToolCalls]:
    """Take the <tool_call> tags of Qwen and Hermes out of a text. A garbled one stays in."""
    calls: list[dict[str, JsonValue]] = []

    def take(match: re.Match[str]) -> str:
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            written = json.loads(match[1])
            calls.append(tool_call(len(calls), written["name"], written.get("arguments")))
            return ""
        return match[0]

    return _TAGGED.sub(take, text).strip(), tuple(calls)


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
