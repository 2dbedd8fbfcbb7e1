"""One HTTP request to one endpoint, with a total time limit and with keys scrubbed."""

import asyncio
import re
import urllib.request
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import aiohttp
import msgspec
from multidict import CIMultiDict
from yarl import URL

from modelvouch import __version__
from modelvouch.config.settings import Endpoint
from modelvouch.credentials import Scrubber
from modelvouch.endpoints.masking import text_scrubber
from modelvouch.wire.chat import Body
from modelvouch.wire.failures import Failure, FailureKind

_KEPT_HEADERS = (
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "x-request-id",
    "request-id",
    "x-modelvouch-source",
    "x-generation-id",
    "x-openrouter-cache-status",
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NOT_AN_ANSWER = re.compile(r'\A\s*[^{\s]|"error"\s*:\s*[{"]')


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: dict[str, str]
    body: str


class Transport:
    """Each endpoint has its own connections, so a slow one cannot hold another's."""

    def __init__(
        self, endpoint: Endpoint, headers: Mapping[str, str], secrets: Iterable[str]
    ) -> None:
        self._base = URL(endpoint.base_url)
        self._max_bytes = endpoint.max_reply_bytes
        known = endpoint.secrets() | set(secrets)
        self._scrub_error = Scrubber(known)
        self._scrub_answer = text_scrubber(known)
        merged = CIMultiDict(
            {"Content-Type": "application/json", "User-Agent": f"modelvouch/{__version__}"}
        )
        if self._base.user:
            merged["Authorization"] = aiohttp.encode_basic_auth(
                self._base.user, self._base.password or ""
            )
        merged.update(headers)
        merged.update(endpoint.headers)
        self._session = aiohttp.ClientSession(
            headers=merged,
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # A cookie could pin every call to one backend.
            timeout=aiohttp.ClientTimeout(total=None),
            proxy=_proxy_for(self._base),
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, path: str, body: Body | None, timeout_seconds: float
    ) -> Response | Failure:
        """POST the body, or GET if there is none."""
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        url = self._base.with_user(None).with_path(path, keep_query=True)
        try:
            # Keep-alive bytes defeat read timeouts, so the limit covers the whole exchange.
            async with (
                asyncio.timeout(timeout_seconds),
                self._session.request(method, url, data=data, allow_redirects=False) as response,
            ):
                return await self._read(response)
        except TimeoutError:
            return Failure(FailureKind.TIMEOUT, f"no reply in {timeout_seconds:.3g} s")
        except aiohttp.ClientConnectorError as error:
            return Failure(FailureKind.UNREACHABLE, self._scrub_error(str(error)))
        except (aiohttp.ClientError, OSError) as error:
            return Failure(FailureKind.DISCONNECTED, self._scrub_error(str(error))[:300])

    async def _read(self, response: aiohttp.ClientResponse) -> Response | Failure:
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > self._max_bytes:
                return Failure(FailureKind.MALFORMED, f"over max_reply_bytes, {self._max_bytes}")
        text = data.decode("utf-8-sig", "replace")
        failed = response.status >= 300 or _NOT_AN_ANSWER.search(text)
        scrub = self._scrub_error if failed else self._scrub_answer
        headers = {
            name: self._scrub_error(ascii(response.headers[name])[1:-1])
            for name in _KEPT_HEADERS
            if name in response.headers
        }
        return Response(response.status, headers, scrub(text))


def _proxy_for(url: URL) -> str | None:
    if url.host in _LOOPBACK or urllib.request.proxy_bypass(url.host or ""):
        return None
    return urllib.request.getproxies().get(url.scheme)
