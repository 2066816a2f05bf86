"""Puts a skill into a conversation that something else has built, and keeps a record of it."""

from collections.abc import Iterable, Sequence
from typing import Any

from skillrc._base.secrets import redact
from skillrc.agent._prompt import system_message
from skillrc.executors._protocol import Request

Json = dict[str, Any]

# With no system message, many chat templates add their own, and only in the arm without a skill.
_BRIEFING = "Carry out the task that you are given."


def with_skill(chat: Json, skill: Sequence[str]) -> Json:
    """The block ends the system messages that open the conversation."""
    messages = list(chat["messages"])
    leading = _leading(messages)
    if not leading:
        messages, leading = [{"role": "system", "content": _BRIEFING}, *messages], 1
    briefing = messages[leading - 1]["content"]
    messages[leading - 1] = {"role": "system", "content": system_message(briefing, skill)}
    return {**chat, "messages": messages}


def request_of(chat: Json, solution: str | None = None) -> Request:
    messages = chat["messages"]
    leading = _leading(messages)
    system = "\n\n".join(message["content"] for message in messages[:leading])
    rest = (f"[{message['role']}]\n{text_of(message)}" for message in messages[leading:])
    # A tool may print its environment, and the record is stored.
    return Request(redact(system), redact("\n\n".join(rest)), chat=chat, solution=solution)


def since_the_last_reply(messages: Sequence[Json]) -> str:
    replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    return redact("\n\n".join(map(text_of, messages[max(replies, default=-1) + 1 :])))


def text_of(message: Json) -> str:
    content = message["content"]
    if not isinstance(content, str):
        content = "\n".join(part.get("text", "[image]") for part in content)
    return "\n".join(filter(None, [content, calls_text(message.get("tool_calls", ()))]))


def calls_text(tool_calls: Iterable[Json]) -> str:
    functions = (call["function"] for call in tool_calls)
    return "\n".join(f"{it['name']}({it['arguments']})" for it in functions)


def _leading(messages: Sequence[Json]) -> int:
    return next((n for n, it in enumerate(messages) if it["role"] != "system"), len(messages))
