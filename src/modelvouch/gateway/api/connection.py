"""A client's connection: reading its request, and writing the answer, within limits."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from io import BytesIO

from aiohttp import web
from aiohttp.http import HttpProcessingError

from modelvouch.config.gateway import LimitSettings
from modelvouch.gateway.api.protocol import Api
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.sinks import ClientDisconnected

_JSON = "application/json"
_FITS_A_SOCKET = 2**16
_AT_ONCE = nullcontext()  # An empty socket takes a small write with no wait, so needs no timer.
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # for an nginx in front
}


@dataclass(slots=True)
class Load:
    """Of one worker."""

    requests: int = 0
    buffered_bytes: int = 0


def overloaded(limit: str) -> GatewayError:
    message = f"The gateway is at gateway.limits.{limit}."
    return GatewayError(503, "overloaded", message, retry_after_seconds=1)


def json_response(status: int, body: bytes, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        status=status, body=body, headers={"Content-Type": _JSON, **(headers or {})}
    )


class ClientConnection:
    """The sink for a live call. `release` must follow."""

    def __init__(
        self, request: web.BaseRequest, api: Api, request_id: str, limits: LimitSettings, load: Load
    ) -> None:
        self.started = False
        self.response: web.StreamResponse
        self._request, self._api, self._limits, self._load = request, api, limits, load
        self._id = {"x-request-id": request_id}
        self._headers: dict[str, str] = {}
        self._held = 0

    def hold(self, size: int) -> None:
        if self._load.buffered_bytes + size > self._limits.buffered_bytes:
            raise overloaded("buffered_bytes")
        self._held += size
        self._load.buffered_bytes += size

    def release(self) -> None:
        self._load.buffered_bytes -= self._held

    async def read(self, *, any_type: bool = False) -> bytes:
        request, headers = self._request, self._request.headers
        # A web page can post other types to any address without asking first.
        kind = headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if kind != _JSON and not any_type:
            raise GatewayError(415, "unsupported_media_type", f"Send Content-Type: {_JSON}.")
        if headers.get("Content-Encoding", "identity").lower() != "identity":
            raise GatewayError(415, "unsupported_media_type", "Send the body uncompressed.")
        if request.content.is_eof():
            data = request.content.read_nowait()
            self._count(len(data))
            return data
        self._check_size(request.content_length or 0)
        if headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = BytesIO()
        try:
            async with asyncio.timeout(self._limits.client_timeout):
                while more := await request.content.readany():
                    self._count(len(more))
                    body.write(more)
        except TimeoutError:
            message = "The body took longer than gateway.limits.client_timeout to arrive."
            raise GatewayError(408, "request_timeout", message) from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise GatewayError(400, "invalid_request", "The body's chunks are malformed.") from None
        except ConnectionError:
            raise ClientDisconnected from None
        return body.getvalue()  # with no further copy

    def _count(self, size: int) -> None:
        self._check_size(self._held + size)
        self.hold(size)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.body_bytes):
            message = f"The body is over gateway.limits.body_bytes, which is {most:,}."
            raise GatewayError(413, "request_too_large", message)

    def head(self, headers: dict[str, str]) -> None:
        self._headers = headers

    async def whole(self, data: bytes, status: int = 200) -> None:
        data = self._api.reply(data)
        self.response = json_response(status, data, self._headers | self._id)
        if len(data) > _FITS_A_SOCKET:  # It counts as buffered until the client has taken it.
            self.started = True
            await self._write(None)

    async def chunks(self, events: list[bytes]) -> None:
        if not self.started:
            self.started = True
            self.response = web.StreamResponse(headers=_STREAM_HEADERS | self._headers | self._id)
        await self._write(self._api.relay(events))

    async def end(self, error: GatewayError | None = None) -> web.StreamResponse:
        if error and not self.started:
            return json_response(error.status, self._api.error(error), error.headers | self._id)
        if self.started and not isinstance(self.response, web.Response):
            await self._write(self._api.end(error), last=True)
        return self.response

    def abandon(self) -> web.StreamResponse:
        """Closing would wait for the client to take what is buffered."""
        if self._request.transport:
            self._request.transport.abort()
        return web.Response(status=499)

    async def _write(self, data: bytes | None, *, last: bool = False) -> None:
        """None writes a whole response."""
        response, transport = self.response, self._request.transport
        may_wait = (
            data is None
            or len(data) > _FITS_A_SOCKET
            or not transport
            or transport.get_write_buffer_size()
        )
        try:
            async with asyncio.timeout(self._limits.client_timeout) if may_wait else _AT_ONCE:
                if not response.prepared:
                    await response.prepare(self._request)
                if data is None or last:
                    await response.write_eof(data or b"")
                else:
                    await response.write(data)
        except (ConnectionError, TimeoutError):
            raise ClientDisconnected from None
