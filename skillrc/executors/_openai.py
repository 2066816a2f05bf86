"""Any server that speaks OpenAI's chat completions."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeFloat

from skillrc._base.errors import InputError
from skillrc._base.secrets import public_url, without_secrets
from skillrc._base.settings import Count
from skillrc.executors._completion import read_completion, read_context_window
from skillrc.executors._protocol import ExecutorError, Findings, Reply, Request
from skillrc.executors._reasoning import without_reasoning
from skillrc.executors._rejections import ParameterRefusedError, Rejection
from skillrc.executors._service import Service
from skillrc.executors._tokenize import ServerTokenizer

if TYPE_CHECKING:
    from skillrc.executors._http import Connection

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


class OpenAIChat(Service):
    temperature: NonNegativeFloat | None = 0
    max_tokens: Count | None = 256
    stop: StopTexts = None
    extra_body: dict[str, JsonValue] | None = None
    refuses: tuple[Refusable, ...] = ()
    """Found by the check."""

    def identity(self) -> Mapping[str, JsonValue]:
        stop: Any = {"stop_on_arrival": self.stop} if self.stop and "stop" in self.refuses else {}
        return {"url": public_url(self._url), **without_secrets(self._parameters), **stop}

    async def check(self) -> Findings:
        self._confirm_key()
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
        body = {**(request.chat or {"messages": _messages(request)}), **self._body}
        response = await self._connection.send("/chat/completions", body, self.timeout)
        if response.status >= 300:
            text = response.body.decode(errors="replace")
            return self._rejected(Rejection(response.status, response.headers, text))
        return self._read(response.body, tools="tools" in body)

    async def close(self) -> None:
        if connection := self.__dict__.pop("_connection", None):
            await connection.close()

    def tokenizer(self) -> ServerTokenizer:
        parts = urlsplit(self._url)
        root = parts._replace(path=parts.path.rstrip("/").removesuffix("/v1")).geturl()
        return ServerTokenizer(lambda: self._connect(root), self.model)

    async def _context_window(self) -> int | None:
        # Many servers do not say, and that is no fault.
        with suppress(Exception):
            listing = await self._connection.send("/models", None, _LISTING_SECONDS)
            return read_context_window(json.loads(listing.body), self.model)
        return None

    def _read(self, raw: bytes, *, tools: bool) -> Reply:
        limit = self._parameters.get("max_tokens") or self._parameters.get("max_completion_tokens")
        try:
            body = json.loads(raw)
            # A gateway that has already sent its 200 can only put an error in the body.
            if (error := body.get("error")) and not body.get("choices"):
                code = error.get("code") if isinstance(error, dict) else None
                status = code if isinstance(code, int) else 500
                return self._rejected(Rejection(status, {}, raw.decode()))
            reply = read_completion(body, self.model, limit, tools)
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
        sent = [name for name in _WITHOUT if name in self._parameters]
        raise self._error(rejection, sent) from None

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
    def _connection(self) -> "Connection":
        return self._connect(self._url)


def _messages(request: Request) -> list[Any]:
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in request.images]
    user = [{"type": "text", "text": request.user}, *pictures] if pictures else request.user
    return [{"role": "system", "content": request.system}, {"role": "user", "content": user}]


def _answers(reply: Reply) -> bool:
    return bool(without_reasoning(reply.text).strip())
