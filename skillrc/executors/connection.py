"""Sends JSON to one server through the `openai` client, and names what went wrong on the way.

Bodies stay JSON, since servers depart from OpenAI's types. The client's retries are off, because
a study paces, records and prices each attempt itself.
"""

import asyncio
import base64
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp
import httpx2
import openai

from skillrc.base.secrets import public_url
from skillrc.executors.protocol import ExecutorError

_CONNECT_SECONDS = 10
# Idle for less than uvicorn's five seconds, so that no request meets a connection that is closing.
# To aiohttp, 0 connections means any number; the study's throttle sets the limit.
_LIMITS = httpx2.Limits(max_connections=0, keepalive_expiry=4)
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


@dataclass(frozen=True)
class _Response:
    status: int
    headers: Mapping[str, str]
    body: bytes


class Connection:
    """Make, use and close it in one event loop. `setting` is what the user set the URL with."""

    def __init__(self, url: str, setting: str, key: str, *, is_openai: bool) -> None:
        parts = urlsplit(url)
        self._url, self._setting = public_url(url), setting
        self._headers: dict[str, str | openai.Omit] = {"Content-Type": "application/json"}
        if not is_openai:
            self._headers |= dict.fromkeys(_headers_for_openai(), openai.omit)
        self._headers["Authorization"] = f"Bearer {key}" if key else openai.omit
        if parts.username or parts.password:
            login = unquote(f"{parts.username or ''}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self._client = openai.AsyncOpenAI(
            base_url=self._url,
            api_key=key or "unused",
            default_query=dict(parse_qsl(parts.query)),
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(limits=_LIMITS),
        )

    async def send(self, path: str, body: object, seconds: float) -> _Response:
        """A POST, or without a body a GET. `seconds` is for all of it."""
        options: openai.RequestOptions = {"headers": self._headers}
        try:
            async with asyncio.timeout(seconds):
                if body is None:
                    answer = await self._client.get(path, cast_to=httpx2.Response, options=options)
                else:
                    content = json.dumps(body).encode()
                    answer = await self._client.post(
                        path, cast_to=httpx2.Response, content=content, options=options
                    )
        except openai.APIStatusError as error:
            answer = error.response
        except (openai.APIError, aiohttp.ClientError, OSError) as error:
            raise self._explain(error) from None
        return _Response(answer.status_code, answer.headers, answer.content)

    async def aclose(self) -> None:
        await self._client.close()

    def _explain(self, error: Exception) -> ExecutorError:
        # The client reports a refused or a cut connection as a time-out. Its cause tells which.
        causes, url, setting = list(_causes(error)), self._url, self._setting
        if any(isinstance(it, aiohttp.ClientSSLError) for it in causes):
            fix = f"Check {setting}. For an authority of your own, set SSL_CERT_FILE."
            return ExecutorError(f"{url} has no TLS that is trusted. {fix}", fault="unreachable")
        if any(isinstance(it, _NEVER_SENT) for it in causes):
            fix = f"Start the server, or set {setting} to one that is running. Check any proxy too."
            return ExecutorError(f"{url} did not answer. {fix}", fault="unreachable")
        if isinstance(error, TimeoutError):
            fix = "If the address is right, raise executor.timeout or lower concurrency."
            return ExecutorError(f"{url} timed out. {fix}", fault="timeout")
        fix = f"Check {setting}, and the server's log."
        return ExecutorError(f"{url} closed the connection early. {fix}", fault="cut_connection")


def _headers_for_openai() -> list[str]:
    """The headers that the client fills from the environment. No other server should see them."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    return [
        "OpenAI-Organization",
        "OpenAI-Project",
        *(it.partition(":")[0].strip() for it in custom),
    ]


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
