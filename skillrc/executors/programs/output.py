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
from skillrc.executors.programs.loads import (
    ToolUse,
    documents_of,
    listed_skills,
    shows,
    was_opened,
    without_lines_of,
)
from skillrc.executors.protocol import Action, ExecutorError, FaultKind, Limit, Reply, Request, Run
from skillrc.sandbox.processes import ProcessResult

_NO_ACCESS = re.compile(
    r"(status|error|code|http)\W{1,12}401\b|401 unauthorized|authentication_?(error|failed)"
    r"|(invalid|incorrect|missing)[ _-](x-)?api[ _-]?key|api key not valid|not logged in"
    r"|insufficient_quota|credit balance is too low|missing environment variable",
    re.IGNORECASE,
)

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

_OPENAI = ("OPENAI_BASE_URL", "OPENAI_API_BASE")

LONGEST_ANSWER = 200_000
_LONGEST_PART = 2000
_MAX_ACTIONS = 200
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class _RunSummary:
    """What a program has said of its run."""

    answer: str = ""
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    model: str | None = None
    limit: Limit | None = None
    actions: list[Action] = field(default_factory=list)
    loaded: bool | None = None
    uses: list[ToolUse] = field(default_factory=list)
    delegated: bool = False
    """Whether it started a subagent whose tool calls are not in its output."""
    error: str | None = None
    """A failure that is not the agent's own."""
    fatal: bool = False
    concluded: bool = False
    """Whether the program itself said that the run was over."""

    def count(self, read: int, cached: int, written: int) -> None:
        self.prompt_tokens = (self.prompt_tokens or 0) + read
        self.cached_tokens = (self.cached_tokens or 0) + cached
        self.output_tokens = (self.output_tokens or 0) + written


def reply_of(
    name: str,
    finished: ProcessResult,
    report: str,
    output: str,
    outage: re.Pattern[str] | None,
    secrets: Sequence[str],
    request: Request | None = None,
) -> Reply:
    """The reply that is stored for a run. Raises `ExecutorError` if it must not be scored."""
    try:
        summary = DIALECTS[output].read(finished, report)
    except (AttributeError, LookupError, TypeError) as error:
        summary = _RunSummary(
            error=f"Its output is not as output={output} expects: {error!r}", fatal=True
        )
    if request and DIALECTS[output].has_skills:
        summary.loaded = _loaded(summary, request, output)
    documents = documents_of(request.assignment) if request and request.assignment else []
    reply = _reply(summary, finished, secrets, documents)
    if finished.interrupted:
        message = f"{name} was interrupted, as by a scheduler."
        raise ExecutorError(message, fault="cut_connection", reply=reply)
    if not (failure := _failure(summary, finished, output == "plain", outage)):
        return reply
    why, evidence = failure
    is_fatal = summary.fatal or bool(_NO_ACCESS.search(evidence))
    evidence = _shortened(" ".join(redact(_ESCAPE.sub("", evidence), *secrets).split()), 600)
    # Only some kinds of fault are charged to the cap, and those are tried fewer times.
    is_free = summary.steps == 0 and not (summary.cost or summary.prompt_tokens)
    fault: FaultKind = "server_error" if is_free else "no_content"
    message = printable(f"{name} {why}. {evidence}".strip(), "")
    raise ExecutorError(message, fatal=is_fatal, fault=fault, reply=reply)


def _loaded(summary: _RunSummary, request: Request, output: str) -> bool | None:
    """Whether any installed skill was opened before the run ended. None if nothing can tell."""
    skills = list(listed_skills(request.assignment)) if request.assignment else []
    if any(it.is_called_in(request.user, output) or was_opened(it, summary.uses) for it in skills):
        return True
    return False if skills and not summary.delegated else None


def _failure(
    summary: _RunSummary, finished: ProcessResult, is_plain: bool, outage: re.Pattern[str] | None
) -> tuple[str, str] | None:
    """What went wrong, and the output that shows it."""
    if summary.error:
        return "failed", summary.error
    # Once a program has said how its run ended, what it retried on the way is no matter.
    if outage and (not summary.concluded or summary.limit == "out_of_time"):
        for line in reversed(f"{finished.stdout}\n{finished.stderr}".split("\n")):
            if outage.search(line):
                return "met an outage", line
    last_words = (finished.stderr.strip() or finished.stdout)[-_LONGEST_PART:]
    if finished.timed_out:
        return ("timed out before its first step", last_words) if summary.steps == 0 else None
    if summary.limit:
        return None
    if finished.exit_code:
        return f"exited with code {finished.exit_code}", last_words
    return None if is_plain or summary.concluded else ("ended without a result", last_words)


def _reply(
    summary: _RunSummary, finished: ProcessResult, secrets: Sequence[str], documents: Sequence[str]
) -> Reply:
    def stored(text: str) -> str:
        return _shortened(redact(_ESCAPE.sub("", text), *secrets), _LONGEST_PART)

    def result(text: str) -> str:
        # The skill's text must not take the room that other arms have for their evidence.
        shown = [it for it in documents if text[_LONGEST_PART:] and shows(text, it)]
        return stored(without_lines_of(shown, text) if shown else text)

    actions = summary.actions
    if (extra := len(actions) - _MAX_ACTIONS) > 0:
        half = _MAX_ACTIONS // 2
        actions = [*actions[:half], Action(f"[{extra} steps left out]"), *actions[-half:]]
    # Not with `redact`, which would also rewrite a right answer such as ssh://git@host.
    answer = _ESCAPE.sub("", summary.answer)
    for secret in secrets:
        answer = answer.replace(secret, "***")
    return Reply(
        _shortened(answer.strip(), LONGEST_ANSWER),
        summary.prompt_tokens,
        summary.cached_tokens,
        summary.output_tokens,
        model=summary.model and stored(summary.model),
        cost=summary.cost,
        run=Run(
            summary.limit
            or ("out_of_time" if finished.timed_out and not summary.concluded else None),
            summary.steps,
            tuple(
                Action(stored(it.said), it.command and stored(it.command), result(it.result))
                for it in actions
            ),
            loaded=summary.loaded,
        ),
    )


def _shortened(text: str, most: int) -> str:
    text = text.encode(errors="replace").decode()
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"


# The readers of each program's output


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
    loaded: bool | None = None
    error: str | None = None


def _read_plain(finished: ProcessResult, report: str) -> _RunSummary:
    try:
        summary = dict(_Report.model_validate_json(report.strip() or "{}"))
    except ValidationError as error:
        # It may have been stopped in the middle of writing.
        if finished.timed_out or finished.exit_code:
            return _RunSummary(finished.stdout)
        first = error.errors()[0]
        problem = " ".join([*map(str, first["loc"]), first["msg"]])
        keys = ", ".join(_Report.model_fields)
        return _RunSummary(
            error=f"Its report is wrong ({problem}). The keys are {keys}.", fatal=True
        )
    answer = summary.pop("answer")
    return _RunSummary(finished.stdout if answer is None else str(answer), **summary)


def _events(output: str) -> Iterator[dict[str, Any]]:
    """The lines that are JSON objects."""
    for line in output.split("\n"):
        if line.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _claude_code(finished: ProcessResult, report: str) -> _RunSummary:
    summary = _RunSummary()
    usages: dict[str, dict[str, Any]] = {}
    calls: dict[str, int] = {}
    asked: dict[str, ToolUse] = {}
    for event in _events(finished.stdout):
        kind, message = event.get("type"), event.get("message")
        if kind == "assistant" and message and message.get("model") != "<synthetic>":
            usages[message["id"]] = message.get("usage") or {}
            summary.model = summary.model or message.get("model")
            for block in message["content"]:
                if block["type"] == "text":
                    summary.answer = block["text"]
                    summary.actions.append(Action(block["text"]))
                elif block["type"] == "tool_use":
                    calls[block["id"]] = len(summary.actions)
                    summary.actions.append(Action(command=_call(block["name"], block["input"])))
                    asked[block["id"]] = _use(block["name"], block["input"])
        elif kind == "user" and message and isinstance(message["content"], list):
            for block in message["content"]:
                _set_result(summary, calls.get(block.get("tool_use_id")), block.get("content", ""))
                if use := asked.get(block.get("tool_use_id")):
                    succeeded, output = not block.get("is_error"), _text_of(block.get("content"))
                    summary.uses.append(use._replace(succeeded=succeeded, output=output))
        elif kind == "result":
            summary.concluded, summary.cost = True, event.get("total_cost_usd")
            summary.limit = _CLAUDE_LIMITS.get(event["subtype"])
            if not event.get("is_error"):
                summary.answer = event.get("result", summary.answer)
            elif not summary.limit:
                summary.error = _as_text(
                    event.get("result") or event.get("errors") or event["subtype"]
                )
            # Unlike `usage`, this covers subagents. It is a running total.
            summary.prompt_tokens = summary.cached_tokens = summary.output_tokens = None
            for it in (event.get("modelUsage") or {}).values():
                cached = it["cacheReadInputTokens"]
                read = it["inputTokens"] + it["cacheCreationInputTokens"] + cached
                summary.count(read, cached, it["outputTokens"])
    for it in () if summary.concluded else usages.values():
        cached = it.get("cache_read_input_tokens") or 0
        read = it.get("input_tokens", 0) + (it.get("cache_creation_input_tokens") or 0) + cached
        summary.count(read, cached, it.get("output_tokens", 0))
    summary.steps = len(usages)
    return _with_overflow(summary)


def _codex(finished: ProcessResult, report: str) -> _RunSummary:
    summary = _RunSummary(steps=0)
    for event in _events(finished.stdout):
        kind, item = event.get("type"), event.get("item") or {}
        summary.delegated |= item.get("type") == "collab_tool_call"
        if kind == "turn.completed":
            it, summary.concluded = event["usage"], True
            summary.count(it["input_tokens"], it.get("cached_input_tokens", 0), it["output_tokens"])
        elif kind == "turn.failed":
            summary.error = event["error"]["message"]
        elif kind == "item.started":
            # A command that never ends has still been chosen by the agent.
            summary.steps = len(summary.actions) + 1
        elif kind == "item.completed" and item["type"] not in ("error", "reasoning"):
            if item["type"] == "agent_message":
                summary.answer = item["text"]
                summary.actions.append(Action(item["text"]))
            else:
                command, output = item.get("command"), item.get("aggregated_output", "")
                summary.actions.append(Action("", command or _as_text(item), output))
                if command:
                    summary.uses.append(
                        ToolUse(item.get("exit_code") == 0, output, command=command)
                    )
            summary.steps = len(summary.actions)
    return _with_overflow(summary)


def _gemini_cli(finished: ProcessResult, report: str) -> _RunSummary:
    summary = _RunSummary(fatal=finished.exit_code == _GEMINI_NO_LOGIN)
    calls: dict[str, int] = {}
    asked: dict[str, ToolUse] = {}
    for event in _events(finished.stdout):
        kind = event.get("type")
        if kind == "init":
            summary.model = event.get("model")
        elif kind == "message" and event["role"] == "assistant":
            summary.answer += event["content"]
        elif kind == "tool_use":
            calls[event["tool_id"]] = len(summary.actions)
            summary.actions.append(
                Action(summary.answer, _call(event["tool_name"], event["parameters"]))
            )
            summary.answer = ""
            asked[event["tool_id"]] = _use(event["tool_name"], event["parameters"])
            summary.delegated |= event["tool_name"] == "invoke_agent"
        elif kind == "tool_result":
            _set_result(summary, calls.get(event["tool_id"]), event.get("output", ""))
            if use := asked.get(event["tool_id"]):
                succeeded, output = event.get("status") == "success", _text_of(event.get("output"))
                summary.uses.append(use._replace(succeeded=succeeded, output=output))
        elif kind == "result":
            summary.concluded = True
            if it := event.get("stats"):
                # Thinking is billed as output, and shows only in the total.
                written = max(it["output_tokens"], it["total_tokens"] - it["input_tokens"])
                summary.count(it["input_tokens"], it.get("cached", 0), written)
            if event["status"] != "success":
                status = re.findall(r"status: \d{3}", finished.stderr)[-1:]
                summary.error = " ".join([_as_text(event.get("error", "It failed.")), *status])
    if finished.exit_code == _GEMINI_OUT_OF_TURNS:
        summary.limit, summary.error = "out_of_steps", None
    summary.steps = len(summary.actions) + bool(summary.answer)
    return summary


def _mini_swe_agent(finished: ProcessResult, report: str) -> _RunSummary:
    try:
        trajectory = json.loads(report)
    except ValueError:
        # It writes the file after each step, so it may have been stopped within the first.
        return _RunSummary(steps=0)
    info = trajectory["info"]
    summary, replies = _RunSummary(cost=info["model_stats"]["instance_cost"] or None), 0
    for message in trajectory["messages"]:
        extra = message.get("extra") or {}
        if isinstance(response := extra.get("response"), dict):
            replies, summary.model = replies + 1, response.get("model")
            if it := response.get("usage"):
                cached = (it.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
                summary.count(it["prompt_tokens"], cached, it["completion_tokens"])
        if message.get("role") == "assistant":
            summary.answer = _as_text(message.get("content") or "")
            commands = "\n".join(action["command"] for action in extra.get("actions", ()))
            summary.actions.append(Action(summary.answer, commands))
        elif "raw_output" in extra and summary.actions:
            _set_result(summary, -1, summary.actions[-1].result + extra["raw_output"])
    status, summary.steps = info["exit_status"], replies
    summary.answer = info["submission"].strip() or summary.answer
    summary.limit, summary.concluded = _MINI_LIMITS.get(status), bool(status)
    if status not in ("", "Submitted", *_MINI_LIMITS):
        summary.error = f"{status}: {trajectory['messages'][-1].get('content')}"
        summary.fatal = bool(_MINI_SETUP_ERRORS.search(summary.error))
    return _with_overflow(summary)


def _call(tool: str, arguments: object) -> str:
    return f"{tool} {_as_text(arguments)}"


def _use(tool: str, arguments: object) -> ToolUse:
    """A call of one of Claude Code's or Gemini CLI's tools, before its result."""
    given = {k: str(v) for k, v in arguments.items()} if isinstance(arguments, dict) else {}
    match tool:
        case "Skill" | "activate_skill":
            return ToolUse(False, skill=given.get("skill") or given.get("name", ""))
        case "Read" | "read_file":
            return ToolUse(False, path=given.get("file_path", ""))
        case "Bash" | "run_shell_command":
            return ToolUse(False, command=given.get("command", ""))
    return ToolUse(False)


def _text_of(result: object) -> str:
    if isinstance(result, list):
        return "\n".join(str(it.get("text", "")) for it in result if isinstance(it, dict))
    return str(result or "")


def _set_result(summary: _RunSummary, index: int | None, result: object) -> None:
    if index is not None:
        summary.actions[index] = replace(summary.actions[index], result=_as_text(result))


def _with_overflow(summary: _RunSummary) -> _RunSummary:
    """Count a prompt that grew too long as a limit. At the first step it stays an error."""
    if summary.error and summary.steps and _OVERFLOW.search(summary.error):
        summary.limit, summary.error = "out_of_context", None
    return summary


class _Dialect(NamedTuple):
    read: Callable[[ProcessResult, str], _RunSummary]
    addresses: tuple[str, ...] = ()
    """The variables that say which server it talks to."""
    package: str | None = None
    """Its Python package, which has the version of a program without --version."""
    gives_up_as: Limit | None = None
    """The ending that is the agent's own failure, and no cap that a setting could raise."""
    has_skills: bool = False
    """Whether it lists a skills folder for its model, and its events show what was opened."""


DIALECTS = {
    "plain": _Dialect(_read_plain),
    "claude_code": _Dialect(_claude_code, ("ANTHROPIC_BASE_URL",), has_skills=True),
    "codex": _Dialect(_codex, _OPENAI, has_skills=True),
    "gemini_cli": _Dialect(_gemini_cli, ("GOOGLE_GEMINI_BASE_URL",), has_skills=True),
    "mini_swe_agent": _Dialect(_mini_swe_agent, _OPENAI, "mini_swe_agent", "out_of_calls"),
}
