"""Any server with OpenAI's API: chat completions, or Responses for the models that need it."""

import asyncio
import json
import math
import re
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeFloat

from skillrc.base.errors import InputError
from skillrc.base.secrets import public_url, without_secrets
from skillrc.base.settings import Count
from skillrc.executors.protocol import (
    PROBE,
    ContextOverflowError,
    ExecutorError,
    Findings,
    Reply,
    Request,
    chat_of,
    read_tool_calls,
)
from skillrc.executors.schemas import response_format
from skillrc.executors.service import ParameterRefusedError, Rejection, Service, timeout_for

if TYPE_CHECKING:
    from skillrc.executors.connection import Connection

# Some servers report their own failure only here, beside whatever text they had so far.
_BROKEN_OFF = ("abort", "error", "content_filter", "server_interrupted", "network_error")
_TRUNCATED = ("length", "model_length", "repetition")

_Json = dict[str, Any]
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_MIN_OUTPUT_TOKENS = 16
_SCHEMA_TRIES = 2
_FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}

_TOKENIZE_SECONDS = 30
_TOKENIZE_ATTEMPTS = 4

_LISTING_SECONDS = 5
# Enough to load a large model, and less than a long reply may take.
_PROBE_SECONDS = 300
_SHORT_REPLY = 16
_PROBE_TOOL: JsonValue = {
    "type": "function",
    "function": {
        "name": "wait",
        "description": "Waits for a moment.",
        "parameters": {"type": "object", "properties": {}},
    },
}
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_Refusable = Literal[
    "temperature",
    "stop",
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "cache breakpoints",
    "chat completions",
]
_EFFECT_OF_REFUSAL: dict[str, str] = {
    "temperature": "it samples at the server's default, and its gaps include that difference",
    "stop": "replies are cut at the stop text after they arrive",
    "max_tokens": "the limit is sent as max_completion_tokens, which counts reasoning too",
    "max_completion_tokens": "its replies have no limit",
    "reasoning_effort": "its reasoning, if it has any, cannot be turned off",
    "cache breakpoints": "its prompts may cost more",
    "chat completions": "it is called through the Responses API",
}
# What an error may call the things that a server can refuse.
_OTHER_NAMES = {
    "reasoning_effort": r"reasoning\.effort",
    "cache breakpoints": "prompt_cache_breakpoint|prompt_cache_options|cache_control",
}
_NEEDS_RESPONSES = re.compile(r"v1/responses|chatCompletion operation does not work")
_ONLY_RESPONSES = re.compile(r"(gpt-\d|o\d).*-(pro|codex|deep-research)\b|codex-")
_GPT_VERSION = re.compile(r"(?:^|/)gpt-(\d)(?:\.(\d+))?(?!\d)")
_StopTexts = Annotated[
    list[Annotated[str, Field(min_length=1)]] | None,
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class ChatService(Service):
    """Base of the executors that call a server, and whose check finds the settings it refuses."""

    temperature: NonNegativeFloat | None = 0
    max_tokens: Count | None = 256
    stop: _StopTexts = None

    _takes_schemas: bool | None = None

    async def complete(self, request: Request) -> Reply:
        """A server that turns down the first schema twice, and answers without, is sent no more."""
        for _ in range(_SCHEMA_TRIES if request.schema and self._takes_schemas is not False else 0):
            try:
                reply = await self._ask(request)
            except ExecutorError as error:
                # Servers word it in many ways, and one answers with a 500. None bills it.
                if self._takes_schemas or error.fault not in (None, "server_error"):
                    raise
            else:
                self._takes_schemas = True
                return reply
        reply = await self._ask(replace(request, schema=None))
        if request.schema and self._takes_schemas is None:
            self._takes_schemas = False
        return reply

    async def check(self) -> Findings:
        return await self._check(PROBE)

    async def check_with_tools(self) -> Findings:
        """A second check, since a server may take a plain request and refuse it with a tool."""
        return await self._check(replace(PROBE, chat={**chat_of(PROBE), "tools": [_PROBE_TOOL]}))

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _ask(self, request: Request) -> Reply: ...

    @abstractmethod
    async def _check(self, probe: Request) -> Findings: ...

    async def _check_refusing(self, probe: Request, *refuses: str) -> Findings:
        """Check a copy of this executor that does not send these settings."""
        adjusted = self.model_validate({**dict(self), "refuses": refuses})
        try:
            return await adjusted._check(probe)
        finally:
            await adjusted.close()


class OpenAIChat(ChatService):
    extra_body: dict[str, JsonValue] | None = None
    reasoning_effort: Effort | None = None
    api: Literal["chat", "responses", "auto"] = "chat"
    refuses: tuple[_Refusable, ...] = ()
    """The settings that the check has found the server to refuse."""

    def identity(self) -> Mapping[str, JsonValue]:
        identity: dict[str, Any] = {"url": public_url(self._url)}
        identity |= without_secrets(self._parameters)
        if self.stop and "stop" in self.refuses:
            identity["stop_on_arrival"] = self.stop
        if self._uses_responses(tools=False):
            identity["api"] = "responses"
        return identity

    async def _ask(self, request: Request) -> Reply:
        return await self._complete(request, timeout_for(request, self.timeout))

    async def close(self) -> None:
        if connection := self.__dict__.pop("_connection", None):
            await connection.aclose()

    def tokenizer(self) -> "_ServerTokenizer":
        return _ServerTokenizer(lambda: self._connect(self._root_url), self.model)

    async def _check(self, probe: Request) -> Findings:
        self._confirm_key()
        try:
            reply = await self._complete(probe, min(self.timeout, _PROBE_SECONDS))
        except ParameterRefusedError as error:
            return await self._check_refusing(probe, *self.refuses, error.parameter)
        except ContextOverflowError:
            # The limit alone is past the window, which the launch goes on to find and to judge.
            if probe.max_tokens:
                raise
            return await self._check(replace(probe, max_tokens=_SHORT_REPLY))
        except ExecutorError as error:
            if not (error.fault == "cut_short" and error.reply):
                raise
            reply = error.reply
        return Findings(
            reply,
            await self._context_window(),
            {"refuses": list(self.refuses)} if self.refuses else {},
            [
                f"{self.model} refuses {name}, so {_EFFECT_OF_REFUSAL[name]}."
                for name in self.refuses
            ],
        )

    async def _complete(self, request: Request, seconds: float) -> Reply:
        body = self._body(request)
        tools, limit = "tools" in body, body.get("max_tokens") or body.get("max_completion_tokens")
        # Past the usual limit, a reply that ends early has met the server's own, and would again.
        limit = limit and min(limit, self.max_tokens or limit)
        responses = self._uses_responses(tools)
        if responses:
            response = await self._connection.send("/responses", _responses_request(body), seconds)
        else:
            response = await self._connection.send("/chat/completions", body, seconds)
        if response.status >= 300:
            text = response.body.decode(errors="replace")
            return self._rejected(Rejection(response.status, response.headers, text), responses)
        return self._read(response.body, limit, tools=tools, responses=responses)

    def _body(self, request: Request) -> dict[str, Any]:
        """The body of a chat completion."""
        body = {**chat_of(request), **response_format(request.schema), **self._parameters}
        for name in _LIMIT_NAMES:
            if request.max_tokens and name in body:
                body[name] = request.max_tokens
        if self._cache_marker:
            body["messages"] = _with_breakpoint(body["messages"], self._cache_marker)
            # Our own loop rewrites its last message, so a cache of it would never be read.
            if "prompt_cache_breakpoint" in self._cache_marker and not request.chat:
                body["prompt_cache_options"] = {"mode": "explicit"}
        extra: dict[str, Any] = body.pop("extra_body", {})
        return body | extra

    def _read(self, raw: bytes, limit: int | None, *, tools: bool, responses: bool) -> Reply:
        try:
            body = json.loads(raw)
            # A gateway that has already sent its 200 can only put an error in the body.
            if (error := body.get("error")) and not body.get("choices"):
                code = error.get("code") if isinstance(error, dict) else None
                status = code if isinstance(code, int) else 500
                return self._rejected(Rejection(status, {}, raw.decode()), responses)
            completion = _chat_completion(body) if responses else body
            reply = read_completion(completion, self.model, limit, tools)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise ExecutorError(
                f"{public_url(self._url)} answered with something other than a chat completion. "
                f"Check {self._url_setting}, which usually ends in /v1.",
                fault="malformed",
            ) from None
        if self.stop and (responses or "stop" in self.refuses):
            shortest = min((reply.text.partition(text)[0] for text in self.stop), key=len)
            return replace(reply, text=shortest)
        return reply

    def _rejected(self, rejection: Rejection, responses: bool) -> Reply:
        if rejection.ran_out_of_tokens:
            return Reply("", truncated=True)
        if rejection.status < 500 and not responses and _NEEDS_RESPONSES.search(rejection.body):
            problem = self._describe(rejection)
            if self.api == "auto":
                raise ParameterRefusedError(problem, "chat completions") from None
            raise ExecutorError(f"{problem} Set executor.api=responses.", fatal=True) from None
        sent = [name for name in _EFFECT_OF_REFUSAL if name in self._parameters]
        sent += ["cache breakpoints"] * bool(self._cache_marker)
        body = rejection.body
        for name, pattern in _OTHER_NAMES.items():
            body = re.sub(pattern, name, body)
        error = replace(rejection, body=body).error(
            self._describe(rejection), sent, self.api_key_env, self._url_setting
        )
        # To drop an effort that was asked for would be to study another model.
        refused = error.parameter if isinstance(error, ParameterRefusedError) else None
        if refused == "reasoning_effort" and self.reasoning_effort != "none":
            error = ExecutorError(f"{error} Change executor.reasoning_effort.", fatal=True)
        raise error from None

    async def _context_window(self) -> int | None:
        """The context window, or None, since many servers do not say."""
        with suppress(Exception):
            listing = await self._connection.send("/models", None, _LISTING_SECONDS)
            if window := _read_context_window(json.loads(listing.body), self.model):
                return window
        # Ollama tells it only of a model that is loaded, as this one is after the probe.
        with suppress(Exception):
            async with aclosing(self._connect(self._root_url)) as connection:
                running = await connection.send("/api/ps", None, _LISTING_SECONDS)
            return _read_ollama_window(json.loads(running.body), self.model)
        return None

    def _uses_responses(self, tools: bool) -> bool:
        if self.api != "auto":
            return self.api == "responses"
        if "chat completions" in self.refuses or _ONLY_RESPONSES.match(self.model):
            return True
        # From gpt-5.4, tools do not go with reasoning in a chat. From 5.6 it is on by default.
        effort, version = self._parameters.get("reasoning_effort"), self._gpt_version
        return tools and effort != "none" and version >= ((5, 4) if effort else (5, 6))

    @cached_property
    def _gpt_version(self) -> tuple[int, ...]:
        """The GPT version, such as (5, 4). Empty for other models."""
        found = _GPT_VERSION.search(self.model)
        return (int(found[1]), int(found[2] or 0)) if found else ()

    @cached_property
    def _cache_marker(self) -> dict[str, JsonValue]:
        """What marks the end of a shared prefix, for the models that cache none without it."""
        if "cache breakpoints" in self.refuses:
            return {}
        if self._gpt_version >= (5, 6):
            return {"prompt_cache_breakpoint": {"mode": "explicit"}}
        return {"cache_control": {"type": "ephemeral"}} if "claude" in self.model.lower() else {}

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        """The model's name and the decoding settings, as they are sent."""
        wanted = self.model_dump(
            include={"model", "temperature", "max_tokens", "stop", "extra_body", "reasoning_effort"}
        )
        if self.reasoning_effort == "none" and () < self._gpt_version < (5, 0):
            del wanted["reasoning_effort"]
        elif self.reasoning_effort:
            # Models that are served with a chat template take the switch there.
            template = (wanted["extra_body"] or {}).get("chat_template_kwargs") or {}
            if "enable_thinking" in template:
                template["enable_thinking"] = self.reasoning_effort != "none"
        if "max_tokens" in self.refuses or (self.reasoning_effort and self._gpt_version >= (5, 0)):
            wanted["max_completion_tokens"] = wanted.pop("max_tokens")
        return {k: v for k, v in wanted.items() if v not in (None, []) and k not in self.refuses}

    @cached_property
    def _root_url(self) -> str:
        parts = urlsplit(self._url)
        return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1")).geturl()

    @cached_property
    def _connection(self) -> "Connection":
        return self._connect(self._url)


def _with_breakpoint(messages: list[Any], marker: dict[str, JsonValue]) -> list[Any]:
    """Put the cache marker at the end of the opening system messages, which hold the skill."""
    last = next((n for n, it in enumerate(messages) if it["role"] != "system"), len(messages)) - 1
    if last < 0 or not (text := messages[last]["content"]):
        return messages
    marked = {"role": "system", "content": [{"type": "text", "text": text, **marker}]}
    return [*messages[:last], marked, *messages[last + 1 :]]


# Reading a server's replies


def read_completion(body: Any, model: str, max_tokens: int | None, tools: bool = False) -> Reply:
    """The reply in a chat completion. Other JSON raises a lookup, type or attribute error."""
    choice, usage = body["choices"][0], body.get("usage") or {}
    message, ending = choice["message"], choice.get("finish_reason")
    content = _text(message.get("content"))
    prompt_tokens = _count(usage, "prompt_tokens")
    details = usage.get("prompt_tokens_details") or {}
    cached, stored = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
    if cached is None:
        cached = _count(usage, "prompt_cache_hit_tokens")
    cached = cached and min(cached, prompt_tokens or 0)
    # Some services bill hidden reasoning, and count it only in the total.
    written = _count(usage, "completion_tokens") if prompt_tokens else None
    if written is not None:
        written = max(written, (_count(usage, "total_tokens") or 0) - (prompt_tokens or 0))
    text = content or message.get("refusal") or ""
    reply = Reply(
        # JSON can carry half a surrogate pair, which cannot be stored or sent back.
        text=text.encode(errors="replace").decode(),
        prompt_tokens=prompt_tokens,
        cached_tokens=cached,
        cache_write_tokens=stored and min(stored, (prompt_tokens or 0) - (cached or 0)),
        cost=_cost(usage),
        output_tokens=written,
        truncated=ending in _TRUNCATED,
        model=str(body["model"]) if body.get("model") else None,
        refused=bool(text and not content),
        tool_calls=read_tool_calls(message.get("tool_calls")) if tools else (),
    )
    if ending in _BROKEN_OFF:
        problem = f"The server broke off {model}'s reply ({ending}). See its log."
        raise ExecutorError(problem, fault="no_content", reply=reply)
    if reply.refused:
        problem = f"{model} refused to answer: {reply.text[:200]}"
        raise ExecutorError(problem, fault="refusal", reply=reply)
    # A reply that used all its tokens is the model's own. This one was cut by something else.
    if ending == "length" and written and written < (max_tokens or 0):
        problem = (
            f"{model}'s reply was cut off after {written} of {max_tokens} tokens. "
            "Raise executor.max_tokens or the server's own limits, or turn its thinking off."
        )
        raise ExecutorError(problem, fault="cut_short", reply=reply)
    if not (text.strip() or reply.truncated or reply.tool_calls):
        if message.get("reasoning_content") or message.get("reasoning"):
            problem = (
                f"{model} sent reasoning but no answer. Restart the server without its "
                "reasoning parser, or with the one made for this model."
            )
            raise ExecutorError(problem, fault="no_content", reply=reply)
        if content is None:
            problem = f"{model} sent no content (finish reason: {ending}). See the server's log."
            raise ExecutorError(problem, fault="no_content", reply=reply)
    return reply


def _read_context_window(listing: Any, model: str) -> int | None:
    """The context window in a server's list of models. OpenAI's list does not have it."""
    entries = listing["data"]
    # llama.cpp answers to any name with the one model that it has.
    entry = entries[0] if len(entries) == 1 else next(it for it in entries if it["id"] == model)
    sizes = [_count(entry, name) for name in ("max_model_len", "context_window", "context_length")]
    return next(filter(None, [_count(entry.get("meta") or {}, "n_ctx"), *sizes]), None)


def _read_ollama_window(running: Any, model: str) -> int | None:
    """The context window in Ollama's list of the models that are loaded."""
    names = {model.lower(), f"{model.lower()}:latest"}
    entry = next(it for it in running["models"] if it["name"].lower() in names)
    return _count(entry, "context_length") or None


def _cost(usage: dict[str, Any]) -> float | None:
    """The dollars that OpenRouter reports. With the user's own key, `cost` is only its fee."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    dollars = [it for it in parts if isinstance(it, int | float) and 0 <= it < 1e9]
    return math.fsum(dollars) if len(dollars) == len(parts) else None


def _text(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text") or None
    return content


def _count(fields: dict[str, Any], name: str) -> int | None:
    value = fields.get(name)
    # No prompt is empty: a server that says so has not counted.
    least = 1 if name == "prompt_tokens" else 0
    return int(value) if isinstance(value, int | float) and least <= value < 1e9 else None


# The Responses API


def _responses_request(chat: _Json) -> _Json:
    """The body for `/responses` that asks what this body for `/chat/completions` asks."""
    # Nothing is kept at the service, so each request carries the whole conversation.
    body: _Json = {"store": False}
    for name, value in chat.items():
        if name == "messages":
            body["input"] = [item for message in value for item in _responses_items(message)]
        elif name in _LIMIT_NAMES:
            body["max_output_tokens"] = max(value, _MIN_OUTPUT_TOKENS)
        elif name == "reasoning_effort":
            body["reasoning"] = {"effort": value}
        elif name == "tools":
            body["tools"] = [
                {"type": "function", "strict": False, **it["function"]} for it in value
            ]
            body["include"] = ["reasoning.encrypted_content"]
        elif name == "tool_choice" and isinstance(value, dict):
            body["tool_choice"] = {"type": "function", **value["function"]}
        elif name == "response_format":
            body["text"] = {"format": {"type": value["type"], **value.get("json_schema", {})}}
        elif name != "stop":
            body[name] = value
    return body


def _chat_completion(response: _Json) -> _Json:
    """The reply of `/responses` in the shape of a chat completion."""
    output = response["output"]
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    calls: list[_Json] = [
        {"id": it["call_id"], "function": {"name": it["name"], "arguments": it["arguments"]}}
        for it in output
        if it["type"] == "function_call"
    ]
    # The model goes on from its reasoning only if that comes back with the tool's result.
    reasoning = [it for it in output if it["type"] == "reasoning" and it.get("encrypted_content")]
    if calls and reasoning:
        kept = ("type", "id", "summary", "encrypted_content")
        items = [{name: it[name] for name in kept} for it in reasoning]
        calls[0]["extra_content"] = {"openai": {"reasoning": items}}
    ending = "stop"
    if response.get("status") not in (None, "completed"):
        reason = (response.get("incomplete_details") or {}).get("reason", "")
        ending = _FINISH_REASONS.get(reason, "error")
    message = {
        "content": "".join(it["text"] for it in parts if it["type"] == "output_text"),
        "refusal": "".join(it["refusal"] for it in parts if it["type"] == "refusal"),
        "tool_calls": calls,
    }
    usage = response.get("usage") or {}
    return {
        "model": response.get("model"),
        "choices": [{"message": message, "finish_reason": ending}],
        "usage": {
            **usage,
            "prompt_tokens": usage.get("input_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens": usage.get("output_tokens"),
        },
    }


def _responses_items(message: _Json) -> Iterator[_Json]:
    content, calls = message["content"], message.get("tool_calls", ())
    if message["role"] == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": content,
        }
        return
    for call in calls:
        yield from call.get("extra_content", {}).get("openai", {}).get("reasoning", ())
    if content or not calls:
        parts = [*map(_responses_part, content)] if isinstance(content, list) else content
        yield {"role": message["role"], "content": parts}
    for call in calls:
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _responses_part(part: _Json) -> _Json:
    if part["type"] == "text":
        return {**part, "type": "input_text"}
    image = part["image_url"]
    return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}


# Counting tokens


class _ServerTokenizer:
    """Counts tokens with a server's `/tokenize`."""

    def __init__(self, connect: Callable[[], "Connection"], model: str) -> None:
        async def connected() -> "Connection":
            return connect()

        self._model, self._loop = model, asyncio.new_event_loop()
        self._connection = self._loop.run_until_complete(connected())
        weakref.finalize(self, _close, self._loop, self._connection)
        # vLLM and SGLang read `prompt`. llama.cpp reads `content`, and finds no tokens without it.
        self._field = "prompt"
        if not self("A test."):
            self._field = "content"
            if not self("A test."):
                raise self._refusal("it counted no tokens")

    def __call__(self, text: str) -> int:
        return self._loop.run_until_complete(self._count(text))

    async def _count(self, text: str) -> int:
        body: dict[str, Any] = {"model": self._model, self._field: text}
        body["add_special_tokens" if self._field == "prompt" else "add_special"] = False
        for attempt in range(_TOKENIZE_ATTEMPTS):
            await asyncio.sleep(0.25 * attempt)
            try:
                response = await self._connection.send("/tokenize", body, _TOKENIZE_SECONDS)
                why = f"it answered {response.status}"
                if response.status not in (429, 500, 502, 503):
                    return len(json.loads(response.body)["tokens"])
            except ExecutorError as error:
                why = str(error).rstrip(".")
            except (ValueError, LookupError, TypeError):
                break
        raise self._refusal(why)

    def _refusal(self, why: str) -> InputError:
        return InputError(
            f"The server's /tokenize cannot count for {self._model}: {why}. Set executor.tokenizer "
            "to a Hugging Face name or a folder."
        )


def _close(loop: asyncio.AbstractEventLoop, connection: "Connection") -> None:
    """Close them in a thread, since the collector may call this while another loop runs."""

    def close() -> None:
        loop.run_until_complete(connection.aclose())
        loop.close()

    thread = threading.Thread(target=close)
    thread.start()
    thread.join()
