"""A service with OpenAI's API: its address, its key and what its errors mean."""

import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import PositiveFloat

from skillrc.base.errors import InputError
from skillrc.base.secrets import public_url, redact
from skillrc.base.settings import Settings
from skillrc.executors.protocol import ContextOverflowError, ExecutorError, FaultKind, Request

if TYPE_CHECKING:
    from skillrc.executors.connection import Connection

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|model|prompt) length"
    r"|model's context length is only|exceeds? (the )?(available )?context"
    r"|longer than the (model's )?context|(prompt|input) is too long"
    r"|input token count.* exceeds|prompt has \d+ tokens, but"
    r"|input tokens exceeded|number of tokens allowed|greater than max_model_len",
    re.I,
)
# Not "exceeded your current quota": Gemini says of a limit per minute what OpenAI says of credit.
_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_hard_limit|credit_balance_exhausted|(spend|usage)_limit_\w+ed"
    r"|credit balance is too low|insufficient (credit|balance|funds)|key limit exceeded"
    r"|budget_exceeded|budget has been exceeded|specified (workspace )?API usage limits"
    r"|spending (cap|limit)|credits are depleted|enable billing",
    re.I,
)
_DAILY = re.compile(r"per[ _-]?day|\bdaily\b|\b[RT]PD\b", re.I)
# For a 400 or a 403, which may quote a prompt or a reply that speaks of days.
_DAILY_QUOTA = re.compile(
    rf"(quota|limit).{{0,60}}({_DAILY.pattern})|({_DAILY.pattern}).{{0,30}}(quota|limit)", re.I
)
_MODERATED = re.compile(
    r"moderat|flagged|guardrail|content[ _](filter|policy)|usage polic|you have been blocked", re.I
)
_NOT_ALLOWED = re.compile(
    r"key|token|auth|credential|permission|access|region|country|account|team", re.I
)
_NO_TOOLS = re.compile(r"--tool-call-parser|does not support tools")
_LIMIT_TOO_LARGE = re.compile(r"maximum tokens you requested exceed|max_?Output_?Tokens", re.I)
_UNSUPPORTED = re.compile(
    r"unsupported|not support|n't support|deprecated|unrecognized|unknown|unexpected"
    r"|not (permitted|allowed)|only the default|supported values are",
    re.I,
)
# OpenAI says so with a 404, and others with a 400 or a 410.
_RETIRED = re.compile(
    r"model_?(deprecated|decommissioned|retired)"
    r"|\bmodel( \S+)? (has been|is|was) (deprecated|decommissioned|retired|shut down)",
    re.I,
)
_OUT_OF_TOKENS = re.compile(r"max_tokens or model output limit was reached")
_HINT_IN_TEXT = re.compile(r"(?:retry|try again) (?:in|after) (\d+(?:\.\d+)?) ?(ms|s)", re.I)
_ANOTHER_MODEL = (
    "Name another, as with executor.model={}. If the study has begun, start anew with study=NAME."
)
CURRENT_GPT = "gpt-6-luna"
_FAULTS: dict[int, FaultKind] = {
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
    408: "server_error",
    409: "server_error",
    504: "timeout",
    524: "timeout",
}

USUAL_TIMEOUT = 120
SLOWEST_PACE = 10
"""The tokens per second that a time-out allows for."""


class Service(Settings):
    """The address and key of a model's server."""

    model: str
    base_url: str | None = None
    base_url_env: str = "OPENAI_BASE_URL"
    default_base_url: str | None = None
    default_path: str = ""
    """The path that is added to an address without one."""
    api_key: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    needs_key: bool = True
    timeout: PositiveFloat = USUAL_TIMEOUT

    def _confirm_key(self) -> None:
        if self.needs_key and not self._key:
            raise InputError(f"{self.model} needs a key. Set {self.api_key_env}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self.api_key_env} holds a character that no key has. Copy it anew.")

    def _connect(self, url: str) -> "Connection":
        from skillrc.executors.connection import Connection

        is_openai = self.api_key_env == "OPENAI_API_KEY"
        return Connection(url, self._url_setting, self._key, is_openai=is_openai)

    def _describe(self, rejection: "Rejection") -> str:
        said = redact(rejection.said, self._key, self._url)[:300].rstrip(".")
        return f"{public_url(self._url)} answered {rejection.status} for {self.model}: {said}."

    def _error(self, rejection: "Rejection", parameters: list[str]) -> ExecutorError:
        message = self._describe(rejection)
        return rejection.error(message, parameters, self.api_key_env, self._url_setting)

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
            start = "" if self.needs_key else " Or have one started, as with server=vllm."
            raise InputError(
                f"{self.model} needs a server. Set {self.base_url_env}, {example}.{start}"
            )
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError(f"{self._url_setting} is not a URL. Give a whole one, {example}.")
        return url if parts.path.strip("/") else parts._replace(path=self.default_path).geturl()


def timeout_for(request: Request, timeout: float) -> float:
    """The time-out of a call. It grows with the reply's limit, unless the user set it short."""
    if timeout < USUAL_TIMEOUT:
        return timeout
    return max(timeout, (request.max_tokens or 0) / SLOWEST_PACE)


class ParameterRefusedError(ExecutorError):
    def __init__(self, message: str, parameter: str) -> None:
        super().__init__(message, fatal=True)
        self.parameter = parameter


class PromptRejectedError(ExecutorError):
    """This prompt is turned away, as by a content filter, while others pass."""


@dataclass(frozen=True)
class Rejection:
    """A server's error response."""

    status: int
    headers: Mapping[str, str]
    body: str

    @property
    def said(self) -> str:
        """The error's message, without the JSON that the server has wrapped it in."""
        inner: Any = self.body
        with suppress(ValueError, RecursionError, LookupError):
            inner = json.loads(self.body)
            while isinstance(inner, dict | list):
                if isinstance(inner, list):
                    inner = inner[0]
                else:
                    inner = inner.get("error") or inner.get("detail") or inner["message"]
        return " ".join(str(inner).split())

    @property
    def ran_out_of_tokens(self) -> bool:
        """Whether this is OpenAI's error for a reply that never got past its reasoning."""
        return self.status == 400 and bool(_OUT_OF_TOKENS.search(self.body))

    def error(
        self, message: str, parameters: Iterable[str], key_setting: str, url_setting: str
    ) -> ExecutorError:
        """The exception for it, which names the fix and says whether a retry can help."""
        status, body = self.status, self.body
        # First, since such an error may quote the prompt, and so hold any words.
        if status in (400, 403) and _MODERATED.search(body):
            return PromptRejectedError(message)
        if status == 402 or _NO_CREDIT.search(body):
            return ExecutorError(f"{message} Add credit to the account.", fatal=True)
        if status in (400, 403, 429) and (_DAILY if status == 429 else _DAILY_QUOTA).search(body):
            fix = "The daily quota is spent. Resume once it is renewed, or have it raised."
            return ExecutorError(f"{message} {fix}", fatal=True)
        if (
            status == 401
            or "API_KEY_INVALID" in body
            or (status == 403 and _NOT_ALLOWED.search(body))
        ):
            return ExecutorError(f"{message} Check the key in {key_setting}.", fatal=True)
        if status == 403:
            return PromptRejectedError(f"{message} If every prompt gets this, check {key_setting}.")
        is_an_older_gpt = " for gpt-" in message and CURRENT_GPT not in message
        another = _ANOTHER_MODEL.format(CURRENT_GPT if is_an_older_gpt else "NAME")
        if status == 410 or (status in (400, 404) and _RETIRED.search(body)):
            return ExecutorError(f"{message} The model is retired. {another}", fatal=True)
        if status == 404 and "model_not_found" in body:
            cause = "The name is wrong, or the model is retired."
            return ExecutorError(f"{message} {cause} {another}", fatal=True)
        if status == 404:
            fix = f"Check executor.model, and {url_setting}, which usually ends in /v1."
            return ExecutorError(f"{message} {fix}", fatal=True)
        if status in (413, 429) and "request too large" in body.lower():
            return ExecutorError(f"{message} The account's rate limit is below one prompt.")
        if status in (400, 413, 422) and _OVERFLOW.search(body):
            return ContextOverflowError(message)
        if status == 400 and _NO_TOOLS.search(body):
            fix = (
                "These tasks need tools. Name a model that has them, or start vLLM with "
                "--enable-auto-tool-choice and the model's --tool-call-parser."
            )
            return ExecutorError(f"{message} {fix}", fatal=True)
        if status == 400 and "does not support thinking" in body:
            return ExecutorError(f"{message} Set executor.reasoning_effort=none.", fatal=True)
        if status == 400 and _LIMIT_TOO_LARGE.search(body):
            return ExecutorError(f"{message} Lower executor.max_tokens.")
        if status in (400, 422):
            if not (name := _first_named(parameters, body)):
                return PromptRejectedError(message)
            if _UNSUPPORTED.search(body):
                return ParameterRefusedError(f"{message} It refuses {name}.", name)
            key = name.replace("completion_", "")
            return ExecutorError(f"{message} Change executor.{key}, or set it to null.")
        fault = _FAULTS.get(status, "server_error" if status >= 500 else None)
        if fault is None or self.headers.get("x-should-retry") == "false":
            return ExecutorError(f"{message} Check {url_setting}, and the server's log.")
        message += " Try again later, or with a lower concurrency."
        return ExecutorError(message, fault=fault, retry_after=self._retry_after())

    def _retry_after(self) -> float | None:
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after"])
        with suppress(KeyError, ValueError):
            return parsedate_to_datetime(self.headers["retry-after"]).timestamp() - time.time()
        hint = _HINT_IN_TEXT.search(self.body)
        return float(hint[1]) / (1000 if hint[2] == "ms" else 1) if hint else None


def _first_named(parameters: Iterable[str], body: str) -> str | None:
    """The first parameter that the error names. Later ones are what to use instead."""
    named = re.search(rf"\b({'|'.join(parameters)})\b", body) if parameters else None
    return named[1] if named else None
