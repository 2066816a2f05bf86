"""Reads what an agent program prints, and decides whether the run counts."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pydantic import NonNegativeFloat, NonNegativeInt, ValidationError

from skillrc.base.secrets import redact
from skillrc.base.settings import Settings
from skillrc.base.text import printable
from skillrc.executors.protocol import Action, ExecutorError, FaultKind, Limit, Reply, Run
from skillrc.sandbox.processes import Finished

# What a program says of its run, and the plain way for any program to say it.

_NO_ACCESS = re.compile(
    r"(status|error|code|http)\W{1,12}401\b|401 unauthorized|authentication_?(error|failed)"
    r"|(invalid|incorrect|missing)[ _-](x-)?api[ _-]?key|api key not valid|not logged in"
    r"|insufficient_quota|credit balance is too low|missing environment variable",
    re.IGNORECASE,
)


@dataclass
class Account:
    answer: str = ""
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    model: str | None = None
    limit: Limit | None = None
    actions: list[Action] = field(default_factory=list)
    error: str | None = None
    """A failure that is not the agent's own."""
    fatal: bool = False
    concluded: bool = False
    """Whether the program itself said that the run was over."""

    def count(self, read: int, cached: int, written: int) -> None:
        self.prompt_tokens = (self.prompt_tokens or 0) + read
        self.cached_tokens = (self.cached_tokens or 0) + cached
        self.output_tokens = (self.output_tokens or 0) + written


class _Report(Settings):
    answer: str | int | float | None = None
    prompt_tokens: NonNegativeInt | None = None
    cached_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cost: NonNegativeFloat | None = None
    steps: NonNegativeInt | None = None
    model: str | None = None
    limit: Limit | None = None
    actions: list[Action] = []  # noqa: RUF012 (pydantic copies it)
    error: str | None = None


def read_plain(finished: Finished, report: str) -> Account:
    try:
        told = dict(_Report.model_validate_json(report.strip() or "{}"))
    except ValidationError as error:
        # It may have been stopped in the middle of writing.
        if finished.timed_out or finished.exit_code:
            return Account(finished.stdout)
        first = error.errors()[0]
        problem = " ".join([*map(str, first["loc"]), first["msg"]])
        keys = ", ".join(_Report.model_fields)
        return Account(error=f"Its report is wrong ({problem}). The keys are {keys}.", fatal=True)
    answer = told.pop("answer")
    return Account(finished.stdout if answer is None else str(answer), **told)


def shows_no_access(text: str) -> bool:
    return bool(_NO_ACCESS.search(text))


def events(output: str) -> Iterator[dict[str, Any]]:
    """The lines that are JSON objects."""
    for line in output.split("\n"):
        if line.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


# Reads the output of the common coding agents.

_CLAUDE_LIMITS: dict[str, Limit] = {
    "error_max_turns": "out_of_steps",
    "error_max_budget_usd": "out_of_calls",
}
_MINI_LIMITS: dict[str, Limit] = {
    "LimitsExceeded": "out_of_steps",
    "RepeatedFormatError": "out_of_calls",
    "TimeExceeded": "out_of_time",
}
_MINI_SETUP_ERRORS = re.compile(r"NotFoundError|UnsupportedParams|Error calculating cost")
_OVERFLOW = re.compile(r"prompt is too long|context.?window", re.IGNORECASE)
_GEMINI_NO_LOGIN, _GEMINI_OUT_OF_TURNS = 41, 53


def _claude_code(finished: Finished, report: str) -> Account:
    told = Account()
    usages: dict[str, dict[str, Any]] = {}
    calls: dict[str, int] = {}
    for event in events(finished.stdout):
        kind, message = event.get("type"), event.get("message")
        if kind == "assistant" and message and message.get("model") != "<synthetic>":
            usages[message["id"]] = message.get("usage") or {}
            told.model = told.model or message.get("model")
            for block in message["content"]:
                if block["type"] == "text":
                    told.answer = block["text"]
                    told.actions.append(Action(block["text"]))
                elif block["type"] == "tool_use":
                    calls[block["id"]] = len(told.actions)
                    told.actions.append(Action(command=_call(block["name"], block["input"])))
        elif kind == "user" and message and isinstance(message["content"], list):
            for block in message["content"]:
                _answer_call(told, calls.get(block.get("tool_use_id")), block.get("content", ""))
        elif kind == "result":
            told.concluded, told.cost = True, event.get("total_cost_usd")
            told.limit = _CLAUDE_LIMITS.get(event["subtype"])
            if not event.get("is_error"):
                told.answer = event.get("result", told.answer)
            elif not told.limit:
                told.error = as_text(event.get("result") or event.get("errors") or event["subtype"])
            # Unlike `usage`, this covers subagents. It is a running total.
            told.prompt_tokens = told.cached_tokens = told.output_tokens = None
            for it in (event.get("modelUsage") or {}).values():
                cached = it["cacheReadInputTokens"]
                read = it["inputTokens"] + it["cacheCreationInputTokens"] + cached
                told.count(read, cached, it["outputTokens"])
    for it in () if told.concluded else usages.values():
        cached = it.get("cache_read_input_tokens") or 0
        read = it.get("input_tokens", 0) + (it.get("cache_creation_input_tokens") or 0) + cached
        told.count(read, cached, it.get("output_tokens", 0))
    told.steps = len(usages)
    return _with_overflow(told)


def _codex(finished: Finished, report: str) -> Account:
    told = Account(steps=0)
    for event in events(finished.stdout):
        kind, item = event.get("type"), event.get("item") or {}
        if kind == "turn.completed":
            it, told.concluded = event["usage"], True
            told.count(it["input_tokens"], it.get("cached_input_tokens", 0), it["output_tokens"])
        elif kind == "turn.failed":
            told.error = event["error"]["message"]
        elif kind == "item.started":
            # A command that never ends has still been chosen by the agent.
            told.steps = len(told.actions) + 1
        elif kind == "item.completed" and item["type"] not in ("error", "reasoning"):
            if item["type"] == "agent_message":
                told.answer = item["text"]
                told.actions.append(Action(item["text"]))
            else:
                command = item.get("command") or as_text(item)
                told.actions.append(Action("", command, item.get("aggregated_output", "")))
            told.steps = len(told.actions)
    return _with_overflow(told)


def _gemini_cli(finished: Finished, report: str) -> Account:
    told = Account(fatal=finished.exit_code == _GEMINI_NO_LOGIN)
    calls: dict[str, int] = {}
    for event in events(finished.stdout):
        kind = event.get("type")
        if kind == "init":
            told.model = event.get("model")
        elif kind == "message" and event["role"] == "assistant":
            told.answer += event["content"]
        elif kind == "tool_use":
            calls[event["tool_id"]] = len(told.actions)
            told.actions.append(Action(told.answer, _call(event["tool_name"], event["parameters"])))
            told.answer = ""
        elif kind == "tool_result":
            _answer_call(told, calls.get(event["tool_id"]), event.get("output", ""))
        elif kind == "result":
            told.concluded = True
            if it := event.get("stats"):
                # Thinking is billed as output, and shows only in the total.
                written = max(it["output_tokens"], it["total_tokens"] - it["input_tokens"])
                told.count(it["input_tokens"], it.get("cached", 0), written)
            if event["status"] != "success":
                status = re.findall(r"status: \d{3}", finished.stderr)[-1:]
                told.error = " ".join([as_text(event.get("error", "It failed.")), *status])
    if finished.exit_code == _GEMINI_OUT_OF_TURNS:
        told.limit, told.error = "out_of_steps", None
    told.steps = len(told.actions) + bool(told.answer)
    return told


def _mini_swe_agent(finished: Finished, report: str) -> Account:
    try:
        trajectory = json.loads(report)
    except ValueError:
        # It writes the file after each step, so it may have been stopped within the first.
        return Account(steps=0)
    info = trajectory["info"]
    told, replies = Account(cost=info["model_stats"]["instance_cost"] or None), 0
    for message in trajectory["messages"]:
        extra = message.get("extra") or {}
        if isinstance(response := extra.get("response"), dict):
            replies, told.model = replies + 1, response.get("model")
            if it := response.get("usage"):
                cached = (it.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
                told.count(it["prompt_tokens"], cached, it["completion_tokens"])
        if message.get("role") == "assistant":
            told.answer = as_text(message.get("content") or "")
            commands = "\n".join(action["command"] for action in extra.get("actions", ()))
            told.actions.append(Action(told.answer, commands))
        elif "raw_output" in extra and told.actions:
            _answer_call(told, -1, told.actions[-1].result + extra["raw_output"])
    status, told.steps = info["exit_status"], replies
    told.answer = info["submission"].strip() or told.answer
    told.limit, told.concluded = _MINI_LIMITS.get(status), bool(status)
    if status not in ("", "Submitted", *_MINI_LIMITS):
        told.error = f"{status}: {trajectory['messages'][-1].get('content')}"
        told.fatal = bool(_MINI_SETUP_ERRORS.search(told.error))
    return _with_overflow(told)


def _call(tool: str, arguments: object) -> str:
    return f"{tool} {as_text(arguments)}"


def _answer_call(told: Account, index: int | None, result: object) -> None:
    if index is not None:
        told.actions[index] = replace(told.actions[index], result=as_text(result))


def _with_overflow(told: Account) -> Account:
    """Before its first step, a prompt that is too long is the set-up's failure."""
    if told.error and told.steps and _OVERFLOW.search(told.error):
        told.limit, told.error = "out_of_context", None
    return told


class Dialect(NamedTuple):
    read: Callable[[Finished, str], Account]
    addresses: tuple[str, ...] = ()
    """The variables that say which server it talks to."""
    package: str | None = None
    """On PyPI, for a program that has no --version."""


_OPENAI = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
DIALECTS = {
    "plain": Dialect(read_plain),
    "claude_code": Dialect(_claude_code, ("ANTHROPIC_BASE_URL",)),
    "codex": Dialect(_codex, _OPENAI),
    "gemini_cli": Dialect(_gemini_cli, ("GOOGLE_GEMINI_BASE_URL",)),
    "mini_swe_agent": Dialect(_mini_swe_agent, _OPENAI, "mini_swe_agent"),
}


# Decides whether a run is the agent's own work, and what is stored of it.

_LONGEST_ANSWER = 200_000
_LONGEST_PART = 2000
_MOST_ACTIONS = 200
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def reply_of(
    name: str,
    finished: Finished,
    report: str,
    output: str,
    outage: re.Pattern[str] | None,
    secrets: Sequence[str],
) -> Reply:
    """Raises `ExecutorError` for a run that must not be scored."""
    try:
        told = DIALECTS[output].read(finished, report)
    except (AttributeError, LookupError, TypeError) as error:
        told = Account(error=f"Its output is not as output={output} expects: {error!r}", fatal=True)
    reply = _reply(told, finished, secrets)
    if finished.interrupted:
        message = f"{name} was interrupted, as by a scheduler."
        raise ExecutorError(message, fault="cut_connection", reply=reply)
    if not (failure := _failure(told, finished, output == "plain", outage)):
        return reply
    why, evidence = failure
    is_fatal = told.fatal or shows_no_access(evidence)
    evidence = _shortened(" ".join(redact(_ESCAPE.sub("", evidence), *secrets).split()), 600)
    # Only some kinds of fault are charged to the cap, and those are tried fewer times.
    is_free = told.steps == 0 and not (told.cost or told.prompt_tokens)
    fault: FaultKind = "server_error" if is_free else "no_content"
    message = printable(f"{name} {why}. {evidence}".strip(), "")
    raise ExecutorError(message, fatal=is_fatal, fault=fault, reply=reply)


def _failure(
    told: Account, finished: Finished, is_plain: bool, outage: re.Pattern[str] | None
) -> tuple[str, str] | None:
    """What went wrong, and the output that shows it."""
    if told.error:
        return "failed", told.error
    # Once a program has said how its run ended, what it retried on the way is no matter.
    if outage and (not told.concluded or told.limit == "out_of_time"):
        for line in reversed(f"{finished.stdout}\n{finished.stderr}".split("\n")):
            if outage.search(line):
                return "met an outage", line
    last_words = (finished.stderr.strip() or finished.stdout)[-_LONGEST_PART:]
    if finished.timed_out:
        return ("timed out before its first step", last_words) if told.steps == 0 else None
    if told.limit:
        return None
    if finished.exit_code:
        return f"exited with code {finished.exit_code}", last_words
    return None if is_plain or told.concluded else ("ended without a result", last_words)


def _reply(told: Account, finished: Finished, secrets: Sequence[str]) -> Reply:
    def stored(text: str) -> str:
        return _shortened(redact(_ESCAPE.sub("", text), *secrets), _LONGEST_PART)

    actions = told.actions
    if (extra := len(actions) - _MOST_ACTIONS) > 0:
        half = _MOST_ACTIONS // 2
        actions = [*actions[:half], Action(f"[{extra} steps left out]"), *actions[-half:]]
    # Not with `redact`, which would also rewrite a right answer such as ssh://git@host.
    answer = _ESCAPE.sub("", told.answer)
    for secret in secrets:
        answer = answer.replace(secret, "***")
    return Reply(
        _shortened(answer.strip(), _LONGEST_ANSWER),
        told.prompt_tokens,
        told.cached_tokens,
        told.output_tokens,
        model=told.model and stored(told.model),
        cost=told.cost,
        run=Run(
            told.limit or ("out_of_time" if finished.timed_out and not told.concluded else None),
            told.steps,
            tuple(
                Action(stored(it.said), it.command and stored(it.command), stored(it.result))
                for it in actions
            ),
        ),
    )


def _shortened(text: str, most: int) -> str:
    text = text.encode(errors="replace").decode()
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"
