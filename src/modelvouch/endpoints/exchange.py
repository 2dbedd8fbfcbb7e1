"""Posting to one URL again and again, through aiohttp's connector but without its session.

A session rebuilds the URL, the headers and a task for every request, which is a third of all that
the gateway spends on a short one. Pooling, TLS, proxies and parsing are still aiohttp's.
"""

import asyncio
from collections.abc import Mapping
from typing import Self

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage, StreamWriter
from yarl import URL

from modelvouch.endpoints.connections import resent_if_crossed

_NO_TIMEOUT = aiohttp.ClientTimeout(total=None)


class Exchange:
    """A response whose body is still to be read. Use it in `async with`, to free it."""

    __slots__ = ("_connection", "content", "headers", "status")

    def __init__(
        self, connection: Connection, head: RawResponseMessage, content: aiohttp.StreamReader
    ) -> None:
        self.status, self.headers, self.content = head.code, head.headers, content
        self._connection = connection

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        _free(self._connection, is_reusable=self.content.at_eof())


class Poster:
    def __init__(
        self,
        connector: aiohttp.BaseConnector,
        url: URL,
        headers: Mapping[str, str],
        proxy: str | None,
    ) -> None:
        self._connector, self._loop = connector, asyncio.get_running_loop()
        self._request = request = aiohttp.ClientRequest(
            "POST", url, headers=headers, proxy=URL(proxy) if proxy else None, loop=self._loop
        )
        target = str(request.url) if proxy and not request.is_ssl() else request.url.raw_path_qs
        self._line = f"POST {target} HTTP/1.1"
        self._own = {name.lower() for name in headers}

    async def post(self, data: bytes, more: Mapping[str, str]) -> Exchange:
        """The endpoint's own headers win over `more`. The caller sets the time limit."""
        return await resent_if_crossed(self._post, data, more)

    async def _post(self, data: bytes, more: Mapping[str, str]) -> Exchange:
        connection = await self._connector.connect(self._request, [], _NO_TIMEOUT)
        try:
            protocol = connection.protocol
            assert protocol is not None
            protocol.set_response_params(read_until_eof=True)
            headers = self._request.headers.copy()
            headers["Content-Length"] = str(len(data))
            for name, value in more.items():
                if name.lower() not in self._own:
                    headers[name] = value
            writer = StreamWriter(protocol, self._loop)
            await writer.write_headers(self._line, headers)
            await writer.write(data, drain=False)  # A host may refuse it before it has read it all.
            writer.set_eof()
            head, content = await protocol.read()
            while 100 <= head.code < 200 and head.code != 101:
                head, content = await protocol.read()
        except BaseException:
            _free(connection, is_reusable=False)
            raise
        return Exchange(connection, head, content)


def _free(connection: Connection, *, is_reusable: bool) -> None:
    if (transport := connection.transport) and transport.get_write_buffer_size():
        transport.abort()  # Closing would wait for the host to read the rest.
        is_reusable = False
    if is_reusable:
        connection.release()
    else:
        connection.close()
