"""Anthropic, Gemini and Bedrock, through Pydantic AI. Nothing heavy is imported until a call."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import JsonValue, NonNegativeFloat

from skillrc.base.errors import InputError, install_command
from skillrc.base.secrets import public_url
from skillrc.base.settings import Count
from skillrc.executors.openai import Effort, StopTexts, probe_with_a_tool
from skillrc.executors.protocol import PROBE, Findings, Reply, Request
from skillrc.executors.service import ParameterRefusedError, Service

# Anthropic, Gemini and Bedrock, through Pydantic AI's model classes.


# The executor's settings and its check. Nothing heavy is imported until the first call.

if TYPE_CHECKING:
    from skillrc.executors.hosted.clients import Client

_WITHOUT = {
    "temperature": "it samples at the service's default, and its gaps include that difference",
    "stop": "replies are cut at the stop text after they arrive",
}


class HostedChat(Service):
    provider: Literal["anthropic", "google", "aws"]
    """As genai-prices names them."""
    region: str | None = None
    """Only for Bedrock."""
    temperature: NonNegativeFloat | None = 0
    max_tokens: Count | None = 256
    stop: StopTexts = None
    reasoning_effort: Effort | None = "none"
    refuses: tuple[Literal["temperature", "stop"], ...] = ()
    """Found by the check."""

    def identity(self) -> Mapping[str, JsonValue]:
        url = self._address and public_url(self._address)
        stop: Any = {"stop_on_arrival": self.stop} if self.stop and "stop" in self.refuses else {}
        return {"provider": self.provider, "url": url, "model": self.model, **self._sent, **stop}

    async def check(self) -> Findings:
        return await self._check(PROBE)

    async def check_with_tools(self) -> Findings:
        return await self._check(probe_with_a_tool())

    async def complete(self, request: Request) -> Reply:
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
        if refused := [name for name in _WITHOUT if name in ignored]:
            return await self._check_without(probe, *refused)
        try:
            reply = await self.complete(probe)
        except ParameterRefusedError as error:
            if error.parameter in _WITHOUT:
                return await self._check_without(probe, error.parameter)
            raise InputError(
                f"{error} Change executor.{error.parameter}, or set it to null."
            ) from None
        notes += [f"{self.model} refuses {name}, so {_WITHOUT[name]}." for name in self.refuses]
        adjustments: Any = {"refuses": list(self.refuses)} if self.refuses else {}
        return Findings(reply, adjustments=adjustments, notes=notes)

    async def _check_without(self, probe: Request, *names: str) -> Findings:
        settings = {name: getattr(self, name) for name in type(self).model_fields}
        adjusted = HostedChat(**{**settings, "refuses": (*self.refuses, *names)})
        try:
            return await adjusted._check(probe)
        finally:
            await adjusted.close()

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
        """None leaves it to Bedrock's client, which knows the address of each region."""
        given = self.base_url or os.environ.get(self.base_url_env, "").strip()
        return self._url if given or self.provider != "aws" else None

    @cached_property
    def _sent(self) -> dict[str, Any]:
        wanted = self.model_dump(include={"temperature", "max_tokens", "stop", "reasoning_effort"})
        return {k: v for k, v in wanted.items() if v not in (None, []) and k not in self.refuses}
