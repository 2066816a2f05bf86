"""The only model provider in this process: it hands every call to the study."""

import asyncio
import itertools
import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar

from inspect_ai.log._samples import sample_active
from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessage,
    ChatMessageAssistant,
    Content,
    GenerateConfig,
    Model,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    _model,
    get_model,
    modelapi,
)
from inspect_ai.model._call_tools import parse_tool_call
from inspect_ai.tool import ToolChoice, ToolFunction, ToolInfo
from inspect_ai.util import LimitExceededError

from skillrc.envs.inspect.wire import Json, ModelCall, ModelReply

_extra_content: dict[str, Json] = {}
"""What a service wants back with a tool call, by the call's id. Inspect has no place for it."""

EXECUTOR, _JUDGE = "skillrc/executor", "skillrc/judge"
_BYTES_PER_TOKEN = 4
_call_numbers = itertools.count(1)

scoring = ContextVar("scoring", default=False)


def _too_early(question: ModelCall) -> ModelReply:
    raise RuntimeError("A task cannot call a model while it is loaded. Do that in a solver.")


class Provider(ModelAPI):
    ask: ClassVar[Callable[[ModelCall], ModelReply]] = _too_early
    others: ClassVar[set[str]] = set()
    """The models that the task has asked for by name or by role."""

    def __init__(self, model_name: str, **_: Any) -> None:
        super().__init__(model_name)
        self._under_test = f"skillrc/{model_name}" == EXECUTOR
        if not self._under_test:
            self.others.add(model_name)

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        if config.logprobs or (config.num_choices or 1) > 1:
            raise NotImplementedError("skillrc gives one reply a call, without log-probabilities.")
        chat = chat_of(input, tools, tool_choice, config)
        # It blocks the loop, so calls made side by side keep one order, as the journal needs.
        answer = Provider.ask(ModelCall(for_judge=scoring.get() or not self._under_test, chat=chat))
        if answer.stop == "out_of_calls":
            error = LimitExceededError("custom", value=0, limit=0, message="No call is left.")
            # Some solvers catch every exception and go on. They cannot catch being cancelled.
            if sample := sample_active():
                sample.limit_exceeded(error)
                await asyncio.sleep(0)
            raise error
        text = answer.text
        for stop in filter(None, config.stop_seqs or ()):
            text = text.partition(stop)[0]
        calls = [
            parse_tool_call(_call_id(next(_call_numbers)), it["name"], it["arguments"], tools)
            for it in (call["function"] for call in answer.tool_calls)
        ]
        for call, sent in zip(calls, answer.tool_calls, strict=True):
            if "extra_content" in sent:
                _extra_content[call.id] = sent["extra_content"]
        message = ChatMessageAssistant(
            content=text, tool_calls=calls or None, model=self.model_name, source="generate"
        )
        choice = ChatCompletionChoice(
            message=message,
            stop_reason="tool_calls" if calls and answer.stop == "stop" else answer.stop,
        )
        read = answer.prompt_tokens or await self.count_text_tokens(json.dumps(chat))
        written = answer.output_tokens or await self.count_text_tokens(answer.text)
        usage = ModelUsage(input_tokens=read, output_tokens=written, total_tokens=read + written)
        return ModelOutput(model=self.model_name, choices=[choice], usage=usage)

    async def count_text_tokens(self, text: str) -> int:
        # Inspect's own count downloads a tokenizer.
        return max(1, len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


class _EveryRole(dict[str, Model]):
    def get(self, role: str, default: object = None) -> Model:
        return get_model(_JUDGE, memoize=False)


def take_over_models() -> None:
    """Route every named model and every role to `Provider`. Inspect has no setting for this."""
    provider = modelapi(name="skillrc")(Provider)
    library: Any = _model
    library.registry_find = lambda match: [provider]
    library.model_roles = _EveryRole


def chat_of(
    messages: Sequence[ChatMessage],
    tools: Sequence[ToolInfo],
    choice: ToolChoice,
    config: GenerateConfig,
) -> Json:
    """Inspect's call as the body of an OpenAI chat completion, without anything random."""
    chat: Json = {"messages": messages_of(messages)}
    if tools:
        chat["tools"] = [_tool(tool) for tool in tools]
        if isinstance(choice, ToolFunction):
            chat["tool_choice"] = {"type": "function", "function": {"name": choice.name}}
        elif choice != "auto":
            chat["tool_choice"] = "required" if choice == "any" else choice
        if config.parallel_tool_calls is not None:
            chat["parallel_tool_calls"] = config.parallel_tool_calls
    if wanted := config.response_schema:
        schema = wanted.model_dump(include={"name", "description", "strict"}, exclude_none=True)
        schema["schema"] = wanted.json_schema.model_dump(exclude_none=True, by_alias=True)
        chat["response_format"] = {"type": "json_schema", "json_schema": schema}
    return chat


def messages_of(messages: Sequence[ChatMessage]) -> list[Json]:
    """The messages in OpenAI's shape, with tool calls numbered so that prompts repeat exactly."""
    converted, ids, calls = [], {}, 0
    for message in messages:
        entry: Json = {"role": message.role, "content": message.text}
        if message.role == "user" and not isinstance(message.content, str):
            if any(part.type != "text" for part in message.content):
                entry["content"] = [_part(part) for part in message.content]
        elif message.role == "assistant":
            for call in message.tool_calls or ():
                ids[call.id] = _call_id(calls := calls + 1)
                function = {"name": call.function, "arguments": json.dumps(call.arguments)}
                made: Json = {"id": ids[call.id], "type": "function", "function": function}
                if call.id in _extra_content:
                    made["extra_content"] = _extra_content[call.id]
                entry.setdefault("tool_calls", []).append(made)
        elif message.role == "tool":
            entry["tool_call_id"] = ids.get(message.tool_call_id or "", _call_id(0))
            if message.error:
                entry["content"] = f"Error: {message.error.message}"
        converted.append(entry)
    return converted


def _call_id(number: int) -> str:
    # Mistral's chat template takes only nine letters and digits.
    return f"call{number:05d}"


def _part(part: Content) -> Json:
    if part.type == "text":
        return {"type": "text", "text": part.text}
    if part.type == "image":
        return {"type": "image_url", "image_url": {"url": part.image, "detail": part.detail}}
    raise NotImplementedError(f"skillrc sends text and images, but not {part.type}.")


def _tool(tool: ToolInfo) -> Json:
    parameters = tool.parameters.model_dump(exclude_none=True, by_alias=True)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
