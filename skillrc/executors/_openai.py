"""Any server that speaks OpenAI's chat completions."""

import asyncio
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeFloat, PositiveFloat

from skillrc._base.errors import InputError
from skillrc._base.secrets import public_url, redact, without_secrets
from skillrc._base.settings import Count, Settings
from skillrc.executors._completion import read_completion, read_context_window
from skillrc.executors._protocol import ExecutorError, Findings, Reply, Request
from skillrc.executors._reasoning import without_reasoning
from skillrc.executors._rejections import ParameterRefusedError, Rejection

if TYPE_CHECKING:
    import openai

_PROBE = Request("This is a connection check.", "Reply with the word ready.")
_LISTING_SECONDS = 5
Refusable = Literal["temperature", "stop", "max_tokens", "max_completion_tokens"]
_WITHOUT: dict[str, str] = {
    "temperature": "it samples at the server's default, and its gaps include that difference",
    "stop": "replies are cut at the stop text after they arrive",
    "max_tokens": "the limit is sent as max_completion_tokens, which counts reasoning too",
    "max_completion_tokens": "its replies have no limit",
}
StopTexts = Annotated[
    list[Annotated[str, Field(min_length=1)]] | None,
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class OpenAIChat(Settings):
    model: str
    base_url: str | None = None
    base_url_env: str = "OPENAI_BASE_URL"
    default_base_url: str | None = None
    api_key: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    needs_key: bool = True
    temperature: NonNegativeFloat | None = 0
    max_tokens: Count | None = 256
    stop: StopTexts = None
    extra_body: dict[str, JsonValue] | None = None
    refuses: tuple[Refusable, ...] = ()
    """Found by the check."""
    timeout: PositiveFloat = 120

    def identity(self) -> Mapping[str, JsonValue]:
        stop: Any = {"stop_on_arrival": self.stop} if self.stop and "stop" in self.refuses else {}
        return {"url": public_url(self._url), **without_secrets(self._parameters), **stop}

    async def check(self) -> Findings:
        if self.needs_key and not self._key:
            raise InputError(f"{self.model} needs a key. Set {self.api_key_env}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self.api_key_env} holds a character that no key has. Copy it anew.")
        try:
            reply = await self.complete(_PROBE)
        except ParameterRefusedError as error:
            adjusted = OpenAIChat(**{**dict(self), "refuses": (*self.refuses, error.parameter)})
            try:
                return await adjusted.check()
            finally:
                await adjusted.close()
        except ExecutorError as error:
            if not (error.fault == "cut_short" and error.reply and _answers(error.reply)):
                raise
            reply = error.reply
        if reply.truncated and not _answers(reply):
            raise InputError(
                f"{self.model} spent all {self.max_tokens} tokens on reasoning, with no answer. "
                "Raise executor.max_tokens, or turn its thinking off."
            )
        return Findings(
            reply,
            await self._context_window(),
            {"refuses": list(self.refuses)} if self.refuses else {},
            [f"{self.model} refuses {name}, so {_WITHOUT[name]}." for name in self.refuses],
        )

    async def complete(self, request: Request) -> Reply:
        import aiohttp
        import openai

        messages = [
            {"role": "system", "content": request.system},
            {"role": "user", "content": request.user},
        ]
        try:
            # The client's own limit starts anew with every byte that trickles in.
            async with asyncio.timeout(self.timeout):
                # As bytes, since the typed `create` takes more CPU and checks nothing.
                raw = await self._client.post(
                    "/chat/completions", cast_to=bytes, body={"messages": messages, **self._body}
                )
        except openai.APIStatusError as error:
            response = error.response
            return self._rejected(Rejection(response.status_code, response.headers, response.text))
        except (TimeoutError, openai.APIConnectionError, aiohttp.ClientError) as error:
            raise self._lost(error) from None
        return self._read(raw)

    async def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            await client.close()

    async def _context_window(self) -> int | None:
        # Many servers do not say, and that is no fault.
        with suppress(Exception):
            async with asyncio.timeout(_LISTING_SECONDS):
                listing = await self._client.get("/models", cast_to=bytes)
            return read_context_window(json.loads(listing), self.model)
        return None

    def _read(self, raw: bytes) -> Reply:
        limit = self._parameters.get("max_tokens") or self._parameters.get("max_completion_tokens")
        try:
            body = json.loads(raw)
            # A gateway that has already sent its 200 can only put an error in the body.
            if (error := body.get("error")) and not body.get("choices"):
                code = error.get("code") if isinstance(error, dict) else None
                status = code if isinstance(code, int) else 500
                return self._rejected(Rejection(status, {}, raw.decode()))
            reply = read_completion(body, self.model, limit)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise ExecutorError(
                f"{public_url(self._url)} answered with something other than a chat completion. "
                f"Check {self._url_setting}, which usually ends in /v1.",
                fault="malformed",
            ) from None
        if self.stop and "stop" in self.refuses:
            shortest = min((reply.text.partition(text)[0] for text in self.stop), key=len)
            return replace(reply, text=shortest)
        return reply

    def _rejected(self, rejection: Rejection) -> Reply:
        if rejection.ran_out_of_tokens:
            return Reply("", truncated=True)
        said = redact(rejection.said, self._key)[:300].rstrip(".")
        message = f"{public_url(self._url)} answered {rejection.status} for {self.model}: {said}."
        sent = [name for name in _WITHOUT if name in self._parameters]
        raise rejection.error(message, sent, self.api_key_env, self._url_setting) from None

    def _lost(self, error: Exception) -> ExecutorError:
        import aiohttp

        # The client's own errors take a dropped connection for a time-out.
        causes: list[BaseException] = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        url = public_url(self._url)
        never_sent = (
            aiohttp.ClientConnectorError
            | aiohttp.ConnectionTimeoutError
            | aiohttp.ClientHttpProxyError
        )
        if any(isinstance(cause, never_sent) for cause in causes):
            fix = f"Start the server, or set {self._url_setting} to one that is running."
            return ExecutorError(f"{url} did not answer. {fix}", fault="unreachable")
        if isinstance(error, TimeoutError):
            fix = "If the address is right, raise executor.timeout or lower concurrency."
            return ExecutorError(f"{url} timed out. {fix}", fault="timeout")
        fix = f"Check {self._url_setting}, and the server's log."
        return ExecutorError(f"{url} closed the connection early. {fix}", fault="cut_connection")

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        """As really sent."""
        wanted = self.model_dump(
            include={"model", "temperature", "max_tokens", "stop", "extra_body"}
        )
        if "max_tokens" in self.refuses:
            wanted["max_completion_tokens"] = self.max_tokens
        return {k: v for k, v in wanted.items() if v not in (None, []) and k not in self.refuses}

    @cached_property
    def _body(self) -> dict[str, Any]:
        body = dict(self._parameters)
        extra: dict[str, Any] = body.pop("extra_body", {})
        return body | extra

    @cached_property
    def _key(self) -> str:
        return (self.api_key or os.environ.get(self.api_key_env, "")).strip()

    @property
    def _url_setting(self) -> str:
        return "executor.base_url" if self.base_url else self.base_url_env

    @cached_property
    def _url(self) -> str:
        url = (
            self.base_url or os.environ.get(self.base_url_env, "").strip() or self.default_base_url
        )
        example = "such as http://localhost:8000/v1"
        if not url:
            raise InputError(f"{self.model} needs a server. Set {self.base_url_env}, {example}.")
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError(f"{self._url_setting} is not a URL. Give a whole one, {example}.")
        return url

    @cached_property
    def _client(self) -> "openai.AsyncOpenAI":
        import openai

        address, _, query = self._url.partition("?")
        return openai.AsyncOpenAI(
            base_url=address,
            default_query=dict(parse_qsl(query)),
            # Without a placeholder the client would send OPENAI_API_KEY to this server.
            api_key=self._key or "EMPTY",
            timeout=openai.Timeout(None, connect=min(self.timeout, 10)),
            # The study retries, so that it can pace, count and price every attempt.
            max_retries=0,
            # A third less CPU than the default transport.
            http_client=openai.DefaultAioHttpClient(),
        )


def _answers(reply: Reply) -> bool:
    return bool(without_reasoning(reply.text).strip())
