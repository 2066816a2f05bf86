"""Each vendor's client behind Pydantic AI, and its errors as `ExecutorError`s."""

import asyncio
import json
import math
import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, cast

import anyio.to_thread
import httpx2
from botocore.exceptions import BotoCoreError, HTTPClientError, ParamValidationError
from botocore.exceptions import ConnectionError as BotoConnectionError
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import DeprecatedModelWarning
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP
from pydantic_ai.settings import ModelSettings

from skillrc.base.errors import InputError
from skillrc.base.secrets import public_url, redact
from skillrc.executors.hosted.messages import read_response, write_request
from skillrc.executors.protocol import ContextOverflowError, ExecutorError, Reply, Request
from skillrc.executors.service import (
    ParameterRefusedError,
    PromptRejectedError,
    Rejection,
    timeout_for,
)

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, BotoConnectionError)
# `Rejection` looks for a setting under our name for it.
_VENDORS_NAMES = {
    "stop": re.compile(r"stop_?sequences", re.I),
    "reasoning_effort": re.compile(
        r"(?<![\w.])thinking[ _.]?(level|type)|output_config\.effort", re.I
    ),
}
_NEEDS_A_PROFILE = re.compile(r"on-demand throughput isn.{1,6}t supported")
_BLANK_STOP = "stop sequence must contain non-whitespace"
_LARGEST_LIMIT = re.compile(
    r"max_tokens: \d+ > (\d+), which is the maximum|you requested exceeds the model limit of (\d+)"
    r"|maxOutputTokens value .* to (?P<excluded>\d+) \(exclusive\)"
)

_CONNECT_SECONDS = 10
_UNLIMITED = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
_MAX_IDLE_CONNECTIONS = 4096
# A client's own time-out comes this much after ours, and only frees what the call still holds.
_SPARE_SECONDS = 10
# Or Pydantic AI would, in silence, lower a limit to the largest that it knows of, and put
# invisible characters into a prompt that holds a chat template's tokens.
_AS_WRITTEN = cast(
    ModelProfile,
    {"anthropic_max_output_tokens": None, "may_tokenize_special_tokens_in_content": False},
)
_bedrock_timeout: ContextVar[float] = ContextVar("bedrock_timeout")


@dataclass(frozen=True)
class Endpoint:
    """Where calls go, and the settings that a message tells the user to change."""

    model: str
    url: str | None
    url_setting: str
    key: str = field(repr=False)
    key_setting: str

    @property
    def name(self) -> str:
        return public_url(self.url) if self.url else "Bedrock"


class Client(ABC):
    """A vendor's client, without retries or a limit on connections. Settings have our names."""

    model: Model

    def __init__(self, endpoint: Endpoint, region: str | None) -> None:
        self._endpoint, self._region = endpoint, region
        self._largest_limit: int | None = None
        """The largest `max_tokens` that the service takes, once an error has named it."""
        self.model = self._connect()

    @abstractmethod
    def _connect(self) -> Model: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def _own_settings(self, seconds: float, *, grows: bool) -> dict[str, Any]:
        """The vendor's settings for a call. `grows` if the next prompt will extend this one."""

    def _secrets(self) -> list[str]:
        return [self._endpoint.key]

    def _takes_an_effort(self) -> bool:
        return True

    def _thinks_within_a_budget(self) -> bool:
        return False

    def review(self, settings: Mapping[str, Any]) -> tuple[set[str], list[str]]:
        """The settings that would not be sent to this model, and notes for the user."""
        translated = self._translated(settings)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            kept, parameters = self.model.prepare_request(translated, ModelRequestParameters())
        taken = {
            "temperature": "temperature" in (kept or {})
            and not self.model.profile.get("google_ignores_sampling_params"),
            "stop": "stop_sequences" in (kept or {}),
            "reasoning_effort": parameters.thinking is not None and self._takes_an_effort(),
        }
        notes = [str(it.message) for it in caught if it.category is DeprecatedModelWarning]
        if (limit := settings.get("max_tokens")) and (budget := translated["max_tokens"] - limit):
            notes.append(
                f"At this effort, {self._endpoint.model} may think for {budget:,} tokens on top "
                f"of the {limit:,} of its reply."
            )
        return {name for name in settings if not taken.get(name, True)}, notes

    async def ask(self, request: Request, settings: Mapping[str, Any], seconds: float) -> Reply:
        """Make one call. A limit that the study raised past the model's largest is lowered."""
        usual = settings.get("max_tokens")
        sent = self._translated({**settings, "max_tokens": request.max_tokens or usual})
        if usual and sent["max_tokens"] > usual:
            seconds = timeout_for(replace(request, max_tokens=sent["max_tokens"]), seconds)
        while True:
            if request.max_tokens and self._largest_limit:
                sent["max_tokens"] = min(sent["max_tokens"], self._largest_limit)
            try:
                return await self._ask(request, sent, list(settings), seconds)
            except _LimitTooLargeError as error:
                # A request that is refused costs nothing.
                if not (request.max_tokens and 0 < error.largest < sent["max_tokens"]):
                    raise
                self._largest_limit = error.largest

    async def _ask(
        self, request: Request, translated: ModelSettings, names: list[str], seconds: float
    ) -> Reply:
        messages, parameters, choices = write_request(request, self.model.system)
        own = self._own_settings(seconds + _SPARE_SECONDS, grows=bool(parameters.function_tools))
        try:
            async with asyncio.timeout(seconds):
                response = await model_request(
                    self.model,
                    messages,
                    model_settings=cast(ModelSettings, {**translated, **choices, **own}),
                    model_request_parameters=parameters,
                    instrument=False,
                )
        except Exception as error:
            raise _explain(error, self._endpoint, names, self._secrets) from None
        return read_response(response, self._endpoint.model)

    def _translated(self, settings: Mapping[str, Any]) -> ModelSettings:
        effort, limit = settings.get("reasoning_effort"), settings.get("max_tokens")
        if limit is None:
            # Claude needs a limit, so none means its largest.
            assert self.model.provider
            known = self.model.provider.model_profile(self._endpoint.model) or {}
            limit = known.get("anthropic_max_output_tokens")
        elif effort in ANTHROPIC_THINKING_BUDGET_MAP and self._thinks_within_a_budget():
            # The service refuses a limit that the budget would use up.
            budget = ANTHROPIC_THINKING_BUDGET_MAP[effort]
            limit += budget if limit <= budget else 0
        translated = {
            "temperature": settings.get("temperature"),
            "max_tokens": limit,
            "stop_sequences": settings.get("stop"),
            "thinking": False if effort == "none" else effort,
        }
        return cast(ModelSettings, {k: v for k, v in translated.items() if v is not None})


class _Anthropic(Client):
    def _connect(self) -> Model:
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        self._client = AsyncAnthropic(
            api_key=self._endpoint.key,
            base_url=self._endpoint.url,
            max_retries=0,
            http_client=DefaultAsyncHttpxClient(limits=_UNLIMITED),
        )
        provider = AnthropicProvider(anthropic_client=self._client)
        return AnthropicModel(self._endpoint.model, provider=provider, profile=_AS_WRITTEN)

    def _thinks_within_a_budget(self) -> bool:
        return not self.model.profile.get("anthropic_supports_adaptive_thinking")

    def _own_settings(self, seconds: float, *, grows: bool) -> dict[str, Any]:
        return {
            "anthropic_cache_instructions": True,
            "anthropic_cache_messages": grows,
            # Without one, the client refuses a call that may take over ten minutes.
            "timeout": httpx2.Timeout(seconds, connect=_CONNECT_SECONDS),
        }

    async def close(self) -> None:
        await self._client.close()


class _Gemini(Client):
    """The service caches by itself, and its client retries only when asked to."""

    def _connect(self) -> Model:
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        async def connect_briefly(request: httpx2.Request) -> None:
            # Google's client has one timeout for all, so a dead address would pass for a lost call.
            request.extensions["timeout"]["connect"] = _CONNECT_SECONDS

        # Without an HTTP client of ours it would use aiohttp, and resend after a cut connection.
        hooks = {"request": [connect_briefly]}
        self._http = httpx2.AsyncClient(timeout=None, limits=_UNLIMITED, event_hooks=hooks)
        provider = GoogleProvider(
            api_key=self._endpoint.key, base_url=self._endpoint.url, http_client=self._http
        )
        return GoogleModel(self._endpoint.model, provider=provider, profile=_AS_WRITTEN)

    def _own_settings(self, seconds: float, *, grows: bool) -> dict[str, Any]:
        return {"timeout": seconds}

    async def close(self) -> None:
        await self._http.aclose()


class _Bedrock(Client):
    """With a key, that is sent. Without one, calls are signed with the user's AWS credentials."""

    def _connect(self) -> Model:
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.exceptions import NoRegionError
        from botocore.session import Session
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider

        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=_CONNECT_SECONDS,
            max_pool_connections=_MAX_IDLE_CONNECTIONS,
            tcp_keepalive=True,
            signature_version=UNSIGNED if self._endpoint.key else "v4",
        )
        self._session = Session()
        try:
            self._client = self._session.create_client(
                "bedrock-runtime",
                # botocore itself reads only AWS_DEFAULT_REGION, and the profile.
                region_name=self._region or os.environ.get("AWS_REGION") or None,
                endpoint_url=self._endpoint.url,
                config=config,
            )
        except NoRegionError:
            raise InputError(
                f"{self._endpoint.model} needs a region. Set AWS_REGION, such as us-east-1."
            ) from None
        except BotoCoreError as error:
            # A credential command's error holds what it printed.
            said = type(error).__name__ if "Credential" in type(error).__name__ else str(error)
            raise InputError(
                f"Bedrock's client cannot be set up: {redact(said).rstrip('.')}. "
                "Check executor.region, and your AWS profile."
            ) from None
        if not (self._endpoint.key or self._session.get_credentials()):
            raise InputError(
                f"{self._endpoint.model} needs a key. Set {self._endpoint.key_setting}, or "
                "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        # Each call blocks a thread, and this event loop would allow only 40 of them.
        anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
        self._client.meta.events.register("before-call", _set_timeout)
        provider = BedrockProvider(bedrock_client=self._client)
        return BedrockConverseModel(self._endpoint.model, provider=provider, profile=_AS_WRITTEN)

    def _takes_an_effort(self) -> bool:
        return bool(self.model.profile.get("bedrock_thinking_variant"))

    def _thinks_within_a_budget(self) -> bool:
        is_claude = self.model.profile.get("bedrock_thinking_variant") == "anthropic"
        return is_claude and not self.model.profile.get("bedrock_supports_adaptive_thinking")

    def _own_settings(self, seconds: float, *, grows: bool) -> dict[str, Any]:
        _bedrock_timeout.set(seconds)
        key = self._endpoint.key
        return {
            "bedrock_cache_instructions": True,
            "bedrock_cache_messages": grows,
            "extra_headers": {"Authorization": f"Bearer {key}"} if key else {},
        }

    def _secrets(self) -> list[str]:
        if self._endpoint.key:
            return [self._endpoint.key]
        # AWS answers a bad signature with the request that it expected, session token included.
        credentials = self._session.get_credentials().get_frozen_credentials()
        return [it for it in (credentials.access_key, credentials.token) if it]

    async def close(self) -> None:
        self._client.close()


def _set_timeout(context: dict[str, Any], **_: object) -> None:
    """Set the time-out of one call to Bedrock, for which Pydantic AI has no setting."""
    context["read_timeout"] = _bedrock_timeout.get()


CLIENTS: dict[str, type[Client]] = {"anthropic": _Anthropic, "google": _Gemini, "aws": _Bedrock}


# The vendors' errors as `ExecutorError`s


class _LimitTooLargeError(ExecutorError):
    def __init__(self, message: str, largest: int) -> None:
        super().__init__(f"{message} Set executor.max_tokens to at most {largest}.")
        self.largest = largest


def _explain(
    error: Exception, endpoint: Endpoint, parameters: list[str], secrets: Callable[[], list[str]]
) -> ExecutorError:
    name, setting = endpoint.name, endpoint.url_setting
    if isinstance(error, exceptions.ModelHTTPError):
        return _rejected(error, endpoint, parameters, secrets())
    if _caused_by(error, _NEVER_SENT):
        fix = f"Check {setting}, the network, and any proxy or certificate that it needs."
        return ExecutorError(f"{name} did not answer. {fix}", fault="unreachable")
    if isinstance(error, TimeoutError | exceptions.ModelTimeoutError):
        fix = "If the address is right, raise executor.timeout or lower concurrency."
        return ExecutorError(f"{name} timed out. {fix}", fault="timeout")
    if isinstance(error, exceptions.UserError | ParamValidationError):
        said = " ".join(redact(str(error), endpoint.key).split())[:300]
        return PromptRejectedError(f"This request cannot be sent to {endpoint.model}: {said}")
    if (cause := _caused_by(error, BotoCoreError)) and not isinstance(cause, HTTPClientError):
        # Not its text, which may hold what a credential command printed.
        problem = f"The AWS credentials cannot be used ({type(cause).__name__})."
        return ExecutorError(f"{problem} Log in anew, or set {endpoint.key_setting}.", fatal=True)
    if isinstance(error, exceptions.ModelConnectionError):
        problem = f"{name} closed the connection early. Check {setting}."
        return ExecutorError(problem, fault="cut_connection")
    problem = f"{name} answered with something other than a reply ({type(error).__name__})."
    return ExecutorError(f"{problem} Check {setting}.", fault="malformed")


def _rejected(
    error: exceptions.ModelHTTPError, endpoint: Endpoint, parameters: list[str], secrets: list[str]
) -> ExecutorError:
    status, headers, body = error.status_code, error.headers or {}, _text(error.body)
    said = redact(Rejection(status, headers, body).said, endpoint.url or "", *secrets)[:300]
    message = f"{endpoint.name} answered {status} for {endpoint.model}: {said.rstrip('.')}."
    if found := _LARGEST_LIMIT.search(body):
        return _LimitTooLargeError(
            message, int(found[found.lastindex or 0]) - bool(found["excluded"])
        )
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return ContextOverflowError(message)
    if isinstance(error, exceptions.ModelAuthenticationError):
        # These services moderate with a 200, so a 403 is never about one prompt.
        what = f"the key in {endpoint.key_setting}" if endpoint.key else "your AWS credentials"
        return ExecutorError(f"{message} Check {what}, and access to the model.", fatal=True)
    if isinstance(error, exceptions.ModelNotFoundError):
        fix = f"Check executor.model, which may be retired, and {endpoint.url_setting}."
        return ExecutorError(f"{message} {fix}", fatal=True)
    if _NEEDS_A_PROFILE.search(body):
        fix = f"Name an inference profile, such as executor.model=global.{endpoint.model}."
        return ExecutorError(f"{message} {fix}", fatal=True)
    if _BLANK_STOP in body and "stop" in parameters:
        return ParameterRefusedError(f"{message} It refuses stop.", "stop")
    if isinstance(error, exceptions.ModelQuotaExceededError) or "tokens per day" in body:
        fix = "Add credit or raise the quota, or run the same command once it has been renewed."
        return ExecutorError(f"{message} {fix}", fatal=True)
    if status < 500 and isinstance(error, exceptions.ModelServerError):
        # Bedrock's 424, for a model that failed.
        status = 500
    if error.retry_after is not None:
        # Gemini has it in the body.
        headers = {"retry-after": str(error.retry_after), **headers}
    for ours, theirs in _VENDORS_NAMES.items():
        body = theirs.sub(ours, body)
    rejection = Rejection(status, headers, body)
    return rejection.error(message, parameters, endpoint.key_setting, endpoint.url_setting)


def _text(body: Any) -> str:
    if isinstance(body, dict) and "ResponseMetadata" in body:
        # What botocore made of it.
        error = body.get("Error", {})
        body = {"message": error.get("Message"), "code": error.get("Code")}
    return body if isinstance(body, str) else json.dumps(body, default=str)


def _caused_by(error: BaseException | None, kinds: Any) -> BaseException | None:
    while error and not isinstance(error, kinds):
        error = error.__cause__
    return error
