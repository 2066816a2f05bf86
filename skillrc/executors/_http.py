"""JSON over HTTP to one server.

Through aiohttp alone, because the `openai` client's layers took two thirds of a job's CPU, and
its retries could not be paced or priced.
"""

import asyncio
import base64
import json
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi

from skillrc._base.secrets import public_url
from skillrc._base.version import __version__
from skillrc.executors._protocol import ExecutorError

_CONNECT_SECONDS = 10
# Below uvicorn's five, so that no request goes out on a connection that is being closed.
_IDLE_SECONDS = 4
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes


class Connection:
    """Make, use and close it in one event loop. `setting` is what the user set the URL with."""

    def __init__(self, url: str, setting: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self._url, self._setting = public_url(url), setting
        self._query = f"?{parts.query}" if parts.query else ""
        self._headers = {"User-Agent": f"skillrc/{__version__}", **headers}
        self._headers["Content-Type"] = "application/json"
        if parts.username or parts.password:
            login = unquote(f"{parts.username or ''}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        proxies = {} if proxy_bypass(urlsplit(self._url).netloc) else getproxies()
        proxy = proxies.get(parts.scheme) or proxies.get("all")
        self._proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=parts.scheme != "https" or _trust()
            ),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        )

    async def send(self, path: str, body: object, seconds: float) -> Response:
        """A POST, or without a body a GET. `seconds` is for all of it."""
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    "GET" if body is None else "POST",
                    self._url + path + self._query,
                    data=None if body is None else json.dumps(body).encode(),
                    headers=self._headers,
                    proxy=self._proxy,
                ) as response,
            ):
                return Response(response.status, response.headers, await response.read())
        except (aiohttp.ClientError, OSError) as error:
            raise self._explain(error) from None

    async def close(self) -> None:
        await self._session.close()

    def _explain(self, error: Exception) -> ExecutorError:
        url, setting = self._url, self._setting
        if isinstance(error, aiohttp.ClientSSLError):
            fix = f"Check {setting}. For an authority of your own, set SSL_CERT_FILE."
            return ExecutorError(f"{url} has no TLS that is trusted. {fix}", fault="unreachable")
        if isinstance(error, _NEVER_SENT):
            way = " through the proxy" if self._proxy else ""
            fix = f"Start the server, or set {setting} to one that is running."
            return ExecutorError(f"{url} did not answer{way}. {fix}", fault="unreachable")
        if isinstance(error, TimeoutError):
            fix = "If the address is right, raise executor.timeout or lower concurrency."
            return ExecutorError(f"{url} timed out. {fix}", fault="timeout")
        fix = f"Check {setting}, and the server's log."
        return ExecutorError(f"{url} closed the connection early. {fix}", fault="cut_connection")


def _trust() -> ssl.SSLContext:
    """The system's authorities, and Mozilla's for a Python that cannot find those."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context
