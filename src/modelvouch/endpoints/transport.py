"""One HTTP request to one endpoint, with a total time limit and with keys scrubbed."""

import asyncio
import posixpath
import re
import urllib.request
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from io import BytesIO
from urllib.parse import parse_qsl

import aiohttp
import msgspec
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from modelvouch import __version__
from modelvouch.config.settings import Endpoint
from modelvouch.credentials import Scrubber, is_loopback
from modelvouch.endpoints.connections import Connector, resent_if_crossed
from modelvouch.endpoints.exchange import Poster
from modelvouch.endpoints.masking import text_scrubber
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.wire.chat import Body, Http
from modelvouch.wire.failures import Failure, FailureKind, summarise
from modelvouch.wire.protocols.registry import PROTOCOLS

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
_RATE_LIMIT = re.compile(r"[a-z-]*rate-?limit[a-z0-9-]{,40}")
_LARGE_BYTES = 2**20
NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)
_NOT_AN_ANSWER = re.compile(r'\A\s*(?!data:|event:)[^{:\s]|"error"\s*:\s*[{"]')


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
        self.host, self.origin = self._base.host, self._base.origin()
        self._key = endpoint.api_key.get_secret_value() if endpoint.api_key else ""
        self._max_bytes = endpoint.max_reply_bytes
        known = endpoint.secrets() | set(secrets)
        self.scrub = Scrubber(known)
        protocol, path = PROTOCOLS[endpoint.protocol], self._base.path
        profile = PROFILES[profile_name(endpoint)]
        if path == "/" and profile.root_path and not endpoint.exact_url:
            path = profile.root_path
        self.chat_path = path if endpoint.exact_url else protocol.chat_path(path)
        self.scrub_answer = text_scrubber(known)
        merged = CIMultiDict(
            {"Content-Type": "application/json", "User-Agent": f"modelvouch/{__version__}"}
        )
        if self._base.user:
            merged["Authorization"] = aiohttp.encode_basic_auth(
                self._base.user, self._base.password or ""
            )
        merged.update({**protocol.headers(self._key), **headers})
        if profile.key_header and self._key:
            merged[profile.key_header] = self._key
        merged.update(endpoint.headers)
        self._headers = merged
        connector, proxy = Connector(), _proxy_for(self._base)
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),  # A cookie could pin every call to one backend.
            timeout=aiohttp.ClientTimeout(total=None),
            proxy=proxy,
        )
        # For relaying. The caller sets the time limit, frees the response and scrubs it.
        self.open_chat = Poster(connector, self._url(self.chat_path), merged, proxy).post

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, path: str, body: Body | None, timeout_seconds: float, http: Http | None = None
    ) -> Response | Failure:
        """POST the body, or GET if there is none."""
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        headers = self._changed_headers(http) if http else self._headers
        if data and http:
            data += b" " * http.padding_bytes

        async def begin() -> aiohttp.ClientResponse:
            payload = data and _payload(data)
            return await self._session.request(
                method, self._url(path), data=payload, headers=headers, allow_redirects=False
            )

        try:
            # Keep-alive bytes defeat read timeouts, so the limit covers the whole exchange.
            async with asyncio.timeout(timeout_seconds), await resent_if_crossed(begin) as response:
                return await self._read(response)
        except TimeoutError:
            return Failure(FailureKind.TIMEOUT, f"no reply in {timeout_seconds:.3g} s")
        except NETWORK_ERRORS as error:
            return self.failure_of(error)

    def open(
        self, method: str, path: str, query: str, data: bytes, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """As `open_chat`, for a path beside it. The endpoint's own query values and headers win.

        It may create something, such as a batch, so a POST is never sent twice.
        """
        url = self._url(self.beside_chat(path))
        given = parse_qsl(query, keep_blank_values=True)
        merged = CIMultiDict(self._headers)
        merged.pop("Content-Type")
        return self._session.request(
            method,
            url.extend_query([each for each in given if each[0] not in url.query]),
            data=_payload(data) if data else None,
            headers=CIMultiDict({**headers, **merged}),
            allow_redirects=False,
        )

    def failure_of(self, error: Exception) -> Failure:
        never_connected = isinstance(error, aiohttp.ClientConnectorError)
        kind = FailureKind.UNREACHABLE if never_connected else FailureKind.DISCONNECTED
        return Failure(kind, summarise(self.scrub(str(error) or type(error).__name__)))

    def beside_chat(self, path: str) -> str:
        """A relative path starts from the base URL, and an absolute one from the host."""
        root = re.sub(r"/((chat/)?completions|messages|responses)/?$", "", self.chat_path)
        return posixpath.join(root or "/", path)

    def _url(self, path: str) -> URL:
        return self._base.with_user(None).with_path(path, keep_query=True)

    def _changed_headers(self, http: Http) -> CIMultiDict[str]:
        headers = self._headers.copy()
        if http.auth != "usual":
            bearer = headers.pop("Authorization", None)
            headers.pop("x-api-key", None)
            headers.pop("api-key", None)
            if http.auth == "swapped" and bearer:
                headers["x-api-key"] = self._key
            elif http.auth == "swapped":
                headers["Authorization"] = f"Bearer {self._key}"
        if http.idempotency_key:
            headers["Idempotency-Key"] = http.idempotency_key
        return headers

    async def _read(self, response: aiohttp.ClientResponse) -> Response | Failure:
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > self._max_bytes:
                return Failure(FailureKind.MALFORMED, f"over max_reply_bytes, {self._max_bytes}")
        text = data.decode("utf-8-sig", "replace")
        failed = response.status >= 300 or _NOT_AN_ANSWER.search(text)
        scrub = self.scrub if failed else self.scrub_answer
        headers = {
            name: self.scrub(ascii(response.headers[name])[1:-1])
            for name in map(str.lower, response.headers)
            if name in _KEPT_HEADERS or _RATE_LIMIT.fullmatch(name)
        }
        return Response(response.status, headers, scrub(text))


def _payload(data: bytes) -> bytes | BytesIO:
    """aiohttp sends a large body without blocking only if it is a file."""
    return BytesIO(data) if len(data) > _LARGE_BYTES else data


def _proxy_for(url: URL) -> str | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.host or ""):
        return None
    return urllib.request.getproxies().get(url.scheme)
