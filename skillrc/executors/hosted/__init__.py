"""Anthropic, Gemini and Bedrock, through Pydantic AI. Nothing heavy is imported until a call."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import JsonValue

from skillrc.base.errors import InputError, install_command
from skillrc.base.secrets import public_url
from skillrc.executors.openai import ChatService, Effort
from skillrc.executors.protocol import Findings, Reply, Request
from skillrc.executors.service import ParameterRefusedError

if TYPE_CHECKING:
    from skillrc.executors.hosted.clients import Client

_EFFECT_OF_REFUSAL = {
    "temperature": "it samples at the service's default, and its gaps include that difference",
    "stop": "replies are cut at the stop text after they arrive",
}


class HostedChat(ChatService):
    provider: Literal["anthropic", "google", "aws"]
    """The vendor, by its name in genai-prices."""
    region: str | None = None
    """Only for Bedrock."""
    reasoning_effort: Effort | None = "none"
    refuses: tuple[Literal["temperature", "stop"], ...] = ()
    """The settings that the check has found the service to refuse."""

    def identity(self) -> Mapping[str, JsonValue]:
        url = self._address and public_url(self._address)
        stop: Any = {"stop_on_arrival": self.stop} if self.stop and "stop" in self.refuses else {}
        return {"provider": self.provider, "url": url, "model": self.model, **self._sent, **stop}

    async def _ask(self, request: Request) -> Reply:
        reply = await self._client.ask(request, self._sent, self.timeout)
        if self.stop and "stop" in self.refuses:
            text = min((reply.text.partition(it)[0] for it in self.stop), key=len)
            return replace(reply, text=text, truncated=reply.truncated and text == reply.text)
        return reply

    async def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            await client.close()

    async def _check(self, probe: Request) -> Findings:
        self._confirm_key()
        ignored, notes = self._client.review(self._sent)
        if "reasoning_effort" in ignored and self.reasoning_effort != "none":
            raise InputError(
                f"{self.model} has no known way to set its reasoning. "
                "Set executor.reasoning_effort=none."
            )
        if refused := [name for name in _EFFECT_OF_REFUSAL if name in ignored]:
            return await self._check_refusing(probe, *self.refuses, *refused)
        try:
            reply = await self.complete(probe)
        except ParameterRefusedError as error:
            if error.parameter in _EFFECT_OF_REFUSAL:
                return await self._check_refusing(probe, *self.refuses, error.parameter)
            raise InputError(
                f"{error} Change executor.{error.parameter}, or set it to null."
            ) from None
        notes += [
            f"{self.model} refuses {name}, so {_EFFECT_OF_REFUSAL[name]}." for name in self.refuses
        ]
        adjustments: Any = {"refuses": list(self.refuses)} if self.refuses else {}
        return Findings(reply, adjustments=adjustments, notes=notes)

    @cached_property
    def _client(self) -> "Client":
        try:
            from skillrc.executors.hosted.clients import CLIENTS, Endpoint

            endpoint = Endpoint(
                self.model, self._address, self._url_setting, self._key, self.api_key_env
            )
            return CLIENTS[self.provider](endpoint, self.region)
        except ImportError:
            raise InputError(
                f"{self.model} is reached through Pydantic AI. Run: {install_command('hosted')}"
            ) from None

    @cached_property
    def _address(self) -> str | None:
        """The service's URL, or None for Bedrock's client to take that of the region."""
        given = self.base_url or os.environ.get(self.base_url_env, "").strip()
        return self._url if given or self.provider != "aws" else None

    @cached_property
    def _sent(self) -> dict[str, Any]:
        wanted = self.model_dump(include={"temperature", "max_tokens", "stop", "reasoning_effort"})
        return {k: v for k, v in wanted.items() if v not in (None, []) and k not in self.refuses}
