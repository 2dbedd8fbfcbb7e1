"""Closing connections that stall before a request's headers end, which aiohttp leaves open."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import StreamReader, web


class HeaderTimeoutServer(web.Server):
    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        header_timeout_seconds: Callable[[], float],
        **options: Any,
    ) -> None:
        """`options` are for each connection."""
        super().__init__(handler, handler_cancellation=True)
        self.header_timeout_seconds, self._options = header_timeout_seconds, options

    def __call__(self) -> web.RequestHandler:
        return _Connection(self, self._options)


class _Connection(web.RequestHandler):
    """The time runs from the opening for a first request, and from its first byte for the next."""

    __slots__ = ("_header_timer", "_latest_body", "_server")

    def __init__(self, server: HeaderTimeoutServer, options: dict[str, Any]) -> None:
        self._server = server
        self._header_timer: asyncio.TimerHandle | None = None
        self._latest_body: StreamReader | None = None
        super().__init__(server, loop=asyncio.get_running_loop(), **options)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        is_between = not self._header_timer and self._latest_body and self._latest_body.is_eof()
        if is_between and _is_one_request(data):
            self._parse(data)
            return
        # The parser does not say whether it is inside a request's headers, and one packet can end
        # a request and begin another. So the last byte goes in apart: if it comes after the end of
        # a body and completes no headers, some are under way. Empty lines begin no request.
        last = len(data.rstrip(b"\r\n")) - 1
        if last > 0:
            self._parse(data[:last])
        is_past_body = self._latest_body is None or self._latest_body.is_eof()
        has_headers = self._parse(data[max(0, last) :])
        if last >= 0 and is_past_body and not (has_headers or self._header_timer):
            self._start_timer()

    def _parse(self, data: bytes) -> bool:
        """Whether a request's headers ended."""
        waiting = len(self._messages)
        super().data_received(data)
        if len(self._messages) == waiting:
            return False
        self._latest_body = self._messages[-1][1]
        self._stop_timer()
        return True

    def _start_timer(self) -> None:
        seconds = self._server.header_timeout_seconds()
        self._header_timer = self._loop.call_later(seconds, self._time_out)

    def _stop_timer(self) -> None:
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None

    def _time_out(self) -> None:
        if self._waiter and not self._waiter.done():
            self.force_close()
        else:  # The answer to the request before is still on its way.
            self._start_timer()


def _is_one_request(data: bytes) -> bool:
    end = data.find(b"\r\n\r\n", 0, 2**14)
    length = b"\r\ncontent-length: %d\r\n" % (len(data) - end - 4)
    return end > 0 and length in data[: end + 2].lower()
