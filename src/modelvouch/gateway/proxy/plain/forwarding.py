"""Sending a request that is no model's turn to one endpoint, once, and its answer back."""

import asyncio
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass
from time import perf_counter

from modelvouch.endpoints.account_details import without_account
from modelvouch.endpoints.transport import NETWORK_ERRORS
from modelvouch.gateway.proxy.accounting import Accounting
from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.errors import GatewayError, upstream_error
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.sinks import Sink
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.store.recording import AttemptRecord
from modelvouch.wire.failures import Broken, Failure, FailureKind, classify

_RETURNED = ("Content-Type", "Content-Disposition", "Retry-After")
_BYTES_PER_TOKEN = 3


@dataclass(frozen=True, kw_only=True)
class PlainRequest:
    method: str
    path: str  # from the endpoint's base URL
    query: str = ""
    headers: Mapping[str, str]
    data: bytes


@dataclass(frozen=True)
class PlainReply:
    status: int
    data: bytes | None  # None for a stream, which has gone to the sink


async def forward(
    request: PlainRequest, call: Call, route: Route, sink: Sink, accounting: Accounting
) -> PlainReply:
    """Within the endpoint's quota, concurrency and timeouts. Raises `GatewayError`."""
    upstream = route.upstream
    is_text = "json" in request.headers.get("Content-Type", "")
    tokens = len(request.data) // _BYTES_PER_TOKEN if is_text else 0
    if not await upstream.admit(tokens, upstream.endpoint.queue_timeout):
        message = f"Endpoint {upstream.name!r} is at its quota or its concurrency."
        wait = upstream.pacer.wait_seconds(tokens)
        raise GatewayError(429, "rate_limit_exceeded", message, retry_after_seconds=wait)
    record, started = accounting.begin(call, route, "first"), perf_counter()
    try:
        outcome = await _exchange(request, route, sink, record)
        if isinstance(outcome, Failure):
            record.outcome = outcome.kind.value
            raise upstream_error(upstream.name, outcome, None, retried=False)
        return outcome
    finally:
        upstream.leave()
        record.seconds = perf_counter() - started
        accounting.close_plain(call, record)


async def _exchange(
    request: PlainRequest, route: Route, sink: Sink, record: AttemptRecord
) -> PlainReply | Failure:
    upstream, headers = route.upstream, {**request.headers, "x-request-id": record.request_id}
    try:
        async with (
            asyncio.timeout(upstream.endpoint.timeout) as timer,
            upstream.transport.open(
                request.method, request.path, request.query, request.data, headers
            ) as response,
        ):
            status = record.status = response.status
            returned = {name: v for name in _RETURNED if (v := response.headers.get(name))}
            plain = ((name, v) for name, v in returned.items() if v.isascii() and v.isprintable())
            safe = {name: upstream.transport.scrub(value) for name, value in plain}
            sink.head({"x-route-rule": route.rule, **upstream.headers, **safe})
            streams = status == 200 and response.content_type == "text/event-stream"
            data = await _read(
                response.content.iter_any(), upstream, sink, timer if streams else None
            )
    except Broken as broken:
        return broken.failure
    except TimeoutError:
        return Failure(FailureKind.TIMEOUT, "no reply within its timeouts")
    except NETWORK_ERRORS as error:
        return upstream.transport.failure_of(error)
    if status < 300:
        record.outcome = "ok"
        return PlainReply(status, None if sink.started else data)
    text = upstream.transport.scrub(data.decode("utf-8-sig", "replace"))
    failure = classify(status, text)
    if status < 400 or failure.kind in (FailureKind.BAD_KEY, FailureKind.NO_BALANCE):
        return failure  # The client can do nothing about the gateway's own URL or account.
    record.outcome = failure.kind.value
    text = without_account(text, upstream.endpoint.secrets(), is_about_access=status == 403)
    return PlainReply(status, text.encode(errors="replace"))


async def _read(
    pieces: AsyncIterable[bytes], upstream: Upstream, sink: Sink, timer: asyncio.Timeout | None
) -> bytes:
    """With keys masked. With a timer it is a stream, which goes to the sink in whole lines."""
    endpoint, loop = upstream.endpoint, asyncio.get_running_loop()
    held, size, latest = bytearray(), 0, loop.time() + endpoint.stream_timeout
    async for data in pieces:
        if (size := size + len(data)) > endpoint.max_reply_bytes:
            detail = f"over max_reply_bytes, {endpoint.max_reply_bytes}"
            raise Broken(Failure(FailureKind.MALFORMED, detail))
        if not timer:
            sink.hold(len(data))
        elif end := data.rfind(b"\n") + 1:
            timer.reschedule(min(loop.time() + endpoint.idle_timeout, latest))
            await sink.chunks([upstream.without_keys(bytes(held) + data[:end])])
            held, data = bytearray(), data[end:]
        held += data
        if timer and len(held) > endpoint.max_event_bytes:
            detail = f"an event over max_event_bytes, {endpoint.max_event_bytes}"
            raise Broken(Failure(FailureKind.MALFORMED, detail))
    rest = upstream.without_keys(bytes(held))
    if timer and rest:
        await sink.chunks([rest])
    return rest
