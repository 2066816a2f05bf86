"""Converts our requests and replies, in OpenAI's shape, to and from Pydantic AI's messages.

A model that thinks before a tool call wants its signed thoughts back with that call. They are kept
in the call's `extra_content`: Gemini's signature under `google`, as its OpenAI-style API has it,
and Claude's blocks under `thinking`, beside the `id` that the service gave the call.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import JsonValue
from pydantic_ai.messages import (
    BinaryContent,
    ImageUrl,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from skillrc.executors.protocol import ExecutorError, Reply, Request, ToolCalls, tool_call
from skillrc.executors.schemas import response_format
from skillrc.executors.service import PromptRejectedError

_FINISHED = ("stop", "length", "tool_call")


def write_request(
    request: Request, provider: str
) -> tuple[list[ModelMessage], ModelRequestParameters, dict[str, Any]]:
    """The messages, the tools and reply format, and the settings that the request itself makes."""
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in request.images]
    user = [{"type": "text", "text": request.user}, *pictures]
    chat: Any = request.chat or {
        "messages": [
            {"role": "system", "content": request.system},
            {"role": "user", "content": user},
        ]
    }
    chat = {**chat, **response_format(request.schema)}
    try:
        choices = {key: chat[key] for key in ("tool_choice", "parallel_tool_calls") if key in chat}
        if isinstance(choices.get("tool_choice"), dict):
            choices["tool_choice"] = [chat["tool_choice"]["function"]["name"]]
        return _messages(chat["messages"], provider), _parameters(chat), choices
    except (LookupError, TypeError, ValueError) as error:
        raise PromptRejectedError(f"This request cannot be translated: {error!r:.200}.") from None


def read_response(response: ModelResponse, model: str) -> Reply:
    details, usage = response.provider_details or {}, response.usage
    ending = details.get("finish_reason")
    text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
    if refused := ending == "refusal":
        text = text or details.get("refusal", "")
    # No prompt is empty: a service that says so has not counted.
    counted = usage.input_tokens > 0
    reply = Reply(
        # JSON can carry half a surrogate pair, which cannot be stored or sent back.
        text=text.encode(errors="replace").decode(),
        prompt_tokens=usage.input_tokens if counted else None,
        cached_tokens=usage.cache_read_tokens if counted else None,
        cache_write_tokens=usage.cache_write_tokens if counted else None,
        output_tokens=usage.output_tokens if counted else None,
        truncated=response.finish_reason == "length",
        model=response.model_name,
        refused=refused,
        tool_calls=_tool_calls(response.parts),
        cost=None if usage.cost is None else float(usage.cost),
    )
    if reason := details.get("block_reason"):
        raise PromptRejectedError(f"{model} blocked the prompt ({reason}).", reply=reply)
    if refused:
        problem = f"{model} refused to answer: {reply.text[:200] or 'it gave no reason.'}"
        raise ExecutorError(problem, fault="refusal", reply=reply)
    if response.finish_reason == "content_filter":
        # With a fault it is priced and tried again, since the next reply may pass.
        problem = f"The service's filter stopped {model}'s reply ({ending})."
        raise PromptRejectedError(problem, fault="no_content", reply=reply)
    if response.finish_reason not in _FINISHED:
        problem = f"The service broke off {model}'s reply ({ending})."
        raise ExecutorError(problem, fault="no_content", reply=reply)
    if ending == "model_context_window_exceeded":
        problem = f"{model}'s reply was cut off at the end of its context window."
        raise ExecutorError(problem, fault="cut_short", reply=reply)
    return reply


def _messages(chat: Sequence[Any], provider: str) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    calls: dict[str, ToolCallPart] = {}
    for message in chat:
        if message["role"] == "assistant":
            parts = _assistant_parts(message, calls, provider)
            messages.append(ModelResponse(parts, provider_name=provider))
        elif part := _request_part(message, calls):
            # The results of parallel calls must share a turn.
            if messages and isinstance(last := messages[-1], ModelRequest):
                last.parts = [*last.parts, part]
            else:
                messages.append(ModelRequest([part]))
    return messages


def _request_part(message: Any, calls: Mapping[str, ToolCallPart]) -> ModelRequestPart | None:
    role, content = message["role"], message["content"]
    if role == "user":
        return UserPromptPart(content if isinstance(content, str) else [*map(_content, content)])
    if role == "tool":
        call = calls[message["tool_call_id"]]
        return ToolReturnPart(call.tool_name, _text(content), call.tool_call_id)
    # The services refuse a blank one.
    return SystemPromptPart(text) if (text := _text(content)).strip() else None


def _assistant_parts(
    message: Any, calls: dict[str, ToolCallPart], provider: str
) -> list[ModelResponsePart]:
    """Adds the message's tool calls to `calls`, by the id that their results name."""
    text = _text(message.get("content"))
    said: list[ModelResponsePart] = [TextPart(text)] if text.strip() else []
    parts: list[ModelResponsePart] = []
    for call in message.get("tool_calls") or ():
        extra = call.get("extra_content") or {}
        calls[call["id"]] = ToolCallPart(
            call["function"]["name"],
            call["function"]["arguments"],
            extra.get("id", call["id"]),
            provider_name=provider,
            provider_details=extra.get("google"),
        )
        thoughts = [ThinkingPart(**it, provider_name=provider) for it in extra.get("thinking", ())]
        parts += [*thoughts, *said, calls[call["id"]]]
        said = []
    return parts + said


def _tool_calls(parts: Sequence[ModelResponsePart]) -> ToolCalls:
    calls: list[dict[str, JsonValue]] = []
    thoughts: list[JsonValue] = []
    signed = any(isinstance(part, ThinkingPart) and part.signature for part in parts)
    for part in parts:
        if isinstance(part, ThinkingPart) and part.signature:
            thoughts.append({"id": part.id, "content": part.content, "signature": part.signature})
        elif isinstance(part, ToolCallPart):
            # A signature may cover all that came before it, the ids of calls included.
            extra: dict[str, JsonValue] = (
                {"id": part.tool_call_id, "thinking": thoughts} if signed else {}
            )
            if signature := (part.provider_details or {}).get("thought_signature"):
                extra["google"] = {"thought_signature": signature}
            call = tool_call(len(calls), part.tool_name, part.args, part.tool_call_id)
            calls.append({**call, "extra_content": extra} if extra else call)
            thoughts = []
    return tuple(calls)


def _parameters(chat: Any) -> ModelRequestParameters:
    tools = [
        ToolDefinition(
            name=function["name"],
            description=function.get("description"),
            parameters_json_schema=function.get("parameters") or {"type": "object"},
            strict=bool(function.get("strict")),
        )
        for function in (tool["function"] for tool in chat.get("tools") or ())
    ]
    wanted = chat.get("response_format") or {"type": "text"}
    if wanted["type"] == "text":
        return ModelRequestParameters(function_tools=tools)
    if wanted["type"] != "json_schema":
        raise ValueError("a response_format needs a JSON schema")
    schema = wanted["json_schema"]
    output = OutputObjectDefinition(schema["schema"], schema.get("name"), schema.get("description"))
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=output)


def _content(part: Any) -> UserContent:
    if part["type"] == "text":
        return str(part["text"])
    url = part["image_url"]["url"]
    return BinaryContent.from_data_uri(url) if url.startswith("data:") else ImageUrl(url)


def _text(content: Any) -> str:
    return "".join(it["text"] for it in content) if isinstance(content, list) else content or ""
