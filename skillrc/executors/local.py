"""A Hugging Face model that runs on this machine's CPU."""

import asyncio
import importlib.util
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from skillrc.base.errors import InputError, install_command
from skillrc.base.settings import Count, Settings
from skillrc.executors.hub import download_model, folder_digest
from skillrc.executors.protocol import ExecutorError, Reply, Request, chat_of

if TYPE_CHECKING:
    from skillrc.executors.decoder import Decoder


class LocalModel(Settings):
    model: str
    revision: str | None = None
    choose: bool = False
    max_tokens: Count = 256

    def identity(self) -> Mapping[str, JsonValue]:
        decoding = self.model_dump(include={"choose", "max_tokens"})
        if not Path(self.model).expanduser().is_dir():
            return {"model": self.model, "revision": self._folder.name, **decoding}
        return {"model": self._folder.name, "revision": folder_digest(self._folder), **decoding}

    async def check(self) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise InputError(
                f"{self.model} runs through torch and transformers. Run: {install_command('local')}"
            )
        if not any(self._folder.glob("*.safetensors")):
            raise InputError(f"{self.model} has no safetensors weights. Name another model.")

    async def complete(self, request: Request) -> Reply:
        async with self._lock:
            return await asyncio.to_thread(self._complete, request)

    async def close(self) -> None:
        self.__dict__.pop("_decoder", None)

    def _complete(self, request: Request) -> Reply:
        chat = chat_of(request)
        if request.images or any(isinstance(it["content"], list) for it in chat["messages"]):
            raise ExecutorError(f"{self.model} cannot see images here. Use a server.", fatal=True)
        if "response_format" in chat or chat.get("tool_choice", "none") != "none":
            problem = f"{self.model} cannot be held to a schema or a tool here. Use a server."
            raise ExecutorError(problem, fatal=True)
        tools = None if "tool_choice" in chat else chat.get("tools")
        options = request.admissible if self.choose else ()
        limit = request.max_tokens or self.max_tokens
        return self._decoder.reply(chat["messages"], tools, options, limit)

    @cached_property
    def _lock(self) -> asyncio.Lock:
        return asyncio.Lock()

    @cached_property
    def _decoder(self) -> "Decoder":
        from skillrc.executors.decoder import Decoder

        return Decoder(self._folder, self.model)

    @cached_property
    def _folder(self) -> Path:
        if (folder := Path(self.model).expanduser()).is_dir():
            return folder.resolve()
        return download_model(self.model, self.revision)
