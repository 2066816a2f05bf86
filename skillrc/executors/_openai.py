"""Any server that speaks OpenAI's chat completions."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat

from skillrc._base.errors import InputError
from skillrc._base.secrets import public_url, redact, without_secrets
from skillrc._base.settings import Count, Settings
from skillrc.executors._protocol import ContextOverflowError, ExecutorError, Reply, Request
from skillrc.executors._reasoning import without_reasoning

if TYPE_CHECKING:
    import openai

_PROBE = Request("This is a connection check.", "Reply with the word ready.")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|maximum model length"
    r"|model's context length is only|exceeds the (available )?context"
    r"|longer than the model's context"
)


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
    extra_body: dict[str, JsonValue] | None = None
    timeout: PositiveFloat = 120
    retries: NonNegativeInt = 4

    def identity(self) -> Mapping[str, JsonValue]:
        return {"url": public_url(self._url), **without_secrets(self._parameters)}

    async def check(self) -> None:
        if self.needs_key and not self._key:
            raise InputError(f"{self.model} needs a key. Set {self.api_key_env}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self.api_key_env} holds a character that no key has. Copy it anew.")
        try:
            reply = await self._call(
                self._client.with_options(max_retries=min(self.retries, 2)), _PROBE
            )
        except (ExecutorError, ContextOverflowError) as error:
            raise InputError(str(error)) from None
        if reply.truncated and not without_reasoning(reply.text).strip():
            raise InputError(
                f"{self.model} spent all {self.max_tokens} tokens on reasoning, with no answer. "
                "Raise executor.max_tokens, or turn its thinking off."
            )

    async def complete(self, request: Request) -> Reply:
        return await self._call(self._client, request)

    async def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            await client.close()

    async def _call(self, client: "openai.AsyncOpenAI", request: Request) -> Reply:
        import openai

        messages: Any = [
            {"role": "system", "content": request.system},
            {"role": "user", "content": request.user},
        ]
        try:
            completion = await client.chat.completions.create(messages=messages, **self._parameters)
            return self._read(completion)
        except openai.APIStatusError as error:
            raise self._refusal(error) from None
        except openai.APIConnectionError as error:
            if isinstance(error, openai.APITimeoutError):
                raise ExecutorError(
                    f"{public_url(self._url)} timed out. If the address is right, raise "
                    "executor.timeout or lower concurrency."
                ) from None
            raise ExecutorError(
                f"{public_url(self._url)} did not answer. Start the server, or set "
                f"{self._url_setting} to one that is running."
            ) from None
        except (openai.APIError, ValueError, TypeError, AttributeError, LookupError):
            raise ExecutorError(
                f"{public_url(self._url)} answered with something other than a chat completion. "
                f"Check {self._url_setting}, which usually ends in /v1."
            ) from None

    def _read(self, completion: Any) -> Reply:
        choice, usage = completion.choices[0], completion.usage
        message, truncated = choice.message, choice.finish_reason == "length"
        text = message.content or getattr(message, "refusal", None)
        # Some servers report their own failure only here, beside whatever text they had so far.
        if choice.finish_reason in ("abort", "error", "content_filter"):
            raise ExecutorError(
                f"The server broke off {self.model}'s reply ({choice.finish_reason}). See its log."
            )
        if not text and not truncated:
            if getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None):
                raise ExecutorError(
                    f"{self.model} sent reasoning but no answer. Restart the server without its "
                    "reasoning parser, or with the one made for this model."
                )
            if message.content is None:
                raise ExecutorError(
                    f"{self.model} sent no content (finish reason: {choice.finish_reason}). "
                    "See the server's log."
                )
        if not isinstance(text or "", str):
            raise TypeError
        return Reply(
            # JSON can carry half a surrogate pair, which cannot be stored or sent back.
            text=(text or "").encode(errors="replace").decode(),
            prompt_tokens=getattr(usage, "prompt_tokens", None),
            cached_tokens=getattr(
                getattr(usage, "prompt_tokens_details", 0), "cached_tokens", None
            ),
            output_tokens=getattr(usage, "completion_tokens", None),
            truncated=truncated,
            model=completion.model,
        )

    def _refusal(self, error: "openai.APIStatusError") -> Exception:
        status, body = error.status_code, error.body
        said = str(body.get("message", body) if isinstance(body, dict) else body or "")
        said = " ".join(redact(said, self._key).split())[:300].rstrip(".")
        message = f"{public_url(self._url)} answered {status} for {self.model}: {said}."
        if status in (400, 413, 422) and _OVERFLOW.search(str(body)):
            return ContextOverflowError(message)
        if status in (401, 403):
            return ExecutorError(f"{message} Check the key in {self.api_key_env}.", fatal=True)
        if status == 404:
            fix = f"Check executor.model, and {self._url_setting}, which usually ends in /v1."
            return ExecutorError(f"{message} {fix}", fatal=True)
        if status == 402 or "insufficient_quota" in str(body):
            return ExecutorError(f"{message} Add credit to the account.", fatal=True)
        if status in (400, 422):
            fix = "To leave a parameter out, set it to null, as in executor.temperature=null."
            return ExecutorError(f"{message} {fix}")
        return ExecutorError(f"{message} Try again later, or with a lower concurrency.")

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        parameters = self.model_dump(include={"model", "temperature", "max_tokens", "extra_body"})
        return {name: value for name, value in parameters.items() if value is not None}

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
            timeout=openai.Timeout(self.timeout, connect=min(self.timeout, 10)),
            max_retries=self.retries,
        )
