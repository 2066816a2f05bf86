"""Reads a conversation in a cell, in OpenAI's shape or ShareGPT's."""

from collections.abc import Sequence
from typing import Any

from skillrc.envs.tasks.columns import CellError
from skillrc.envs.tasks.table import shown, text_of, unfolded

Message = dict[str, str]
"""Its role, its content and perhaps a name."""

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant"),
}


def messages_of(cell: Any) -> list[Message]:
    """The cell's messages, or none if it is no conversation."""
    items = unfolded(cell)
    if not isinstance(items, list) or not all(map(_is_message, items)):
        return []
    return list(map(_message, items))


def transcript(messages: Sequence[Message]) -> str:
    """The messages as one text, for readers that take no roles."""
    return "\n\n".join(f"[{it.get('name', it['role'])}]\n{it['content']}" for it in messages)


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and ("role" in item or {"from", "value"} <= item.keys())


def _message(item: dict[str, Any]) -> Message:
    role, content = (
        text_of(item.get("role", item.get("from"))),
        item.get("content", item.get("value")),
    )
    if isinstance(content, list):
        texts = [it.get("text") if isinstance(it, dict) else it for it in content]
        content = "\n".join(texts) if all(isinstance(it, str) for it in texts) else content  # type: ignore[arg-type]
    if role.lower() not in _ROLES or item.get("tool_calls") or isinstance(content, list | dict):
        raise CellError(
            f"has a message from {shown(role)} that cannot be sent. Only text from the system, the "
            "user and the assistant can. Put images in a column of their own, or show the "
            "conversation with env.prompt."
        )
    name = {"name": text_of(item["name"])} if item.get("name") else {}
    return {"role": _ROLES[role.lower()], "content": text_of(content), **name}
