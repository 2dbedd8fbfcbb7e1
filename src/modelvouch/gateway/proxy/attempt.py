"""One request to one endpoint, and its answer relayed to a sink."""

import asyncio
from contextlib import suppress
from time import perf_counter
from typing import Any

import msgspec

from modelvouch.clock import Clock
from modelvouch.endpoints.exchange import Exchange
from modelvouch.endpoints.retrying import RetryHints
from modelvouch.endpoints.transport import NETWORK_ERRORS
from modelvouch.gateway.proxy.call import Call, label
from modelvouch.gateway.proxy.native.carrier import carrier_for
from modelvouch.gateway.proxy.sinks import ClientDisconnected, Sink
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.store.recording import AttemptRecord
from modelvouch.wire.events import EventParser, EventTooLarge
from modelvouch.wire.failures import Broken, Failure, FailureKind, classify
from modelvouch.wire.protocols.registry import PROTOCOLS
from modelvouch.wire.quotes import Wording
from modelvouch.wire.replies import read_reply

_NO_HINTS = RetryHints()
_ERROR_BYTES = 2**16
_SECONDS_FOR_THE_LAST_BYTES = 0.05


class _Error(msgspec.Struct):
    code: Any = None
    param: Any = None


class _Refused(msgspec.Struct):
    error: _Error


class UpstreamAttempt:
    def __init__(
        self, call: Call, upstream: Upstream, sink: Sink, record: AttemptRecord, clock: Clock
    ) -> None:
        self.record = record
        self.hints = _NO_HINTS
        self.error_code: str | None = None
        self.error_param: str | None = None
        self.problem: str | None = None  # what went wrong, with none of the endpoint's words
        created = int(record.started.timestamp())
        self.relay = PROTOCOLS[upstream.endpoint.protocol].relay(
            wants_usage=call.wants_usage, created=created
        )
        self.relay.choices = (
            n if not call.native and isinstance(n := call.body.get("n"), int) else 1
        )
        self._carrier = carrier_for(call, upstream, self.relay, sink, created)
        self.reply_bytes = 0
        self._call, self._upstream, self._sink, self._clock = call, upstream, sink, clock
        self._loop = asyncio.get_running_loop()
        self._started = perf_counter()
        self._writing = False

    @property
    def _elapsed(self) -> float:
        """Never 0, which means still running. The loop's own clock counts whole milliseconds."""
        return perf_counter() - self._started

    async def run(self, data: bytes, headers: dict[str, str], *, streams: bool) -> Failure | None:
        """Fills in the record's outcome and times, also when it is cancelled."""
        endpoint, transport = self._upstream.endpoint, self._upstream.transport
        limit = (streams and endpoint.first_chunk_timeout) or endpoint.timeout
        try:
            async with (
                asyncio.timeout(limit) as timer,
                await transport.open_chat(data, headers) as response,
            ):
                await self._take(response, timer, streams)
            return None
        except Broken as broken:
            failure = broken.given(Wording(self._call.written))
            failure = Failure(failure.kind, transport.scrub(failure.detail))
        except TimeoutError:
            if self._writing:
                raise ClientDisconnected from None
            stalled = "its stream went past its idle_timeout or stream_timeout"
            detail = stalled if self._sink.started else f"no reply in {limit:g} s"
            failure = self._failure(FailureKind.TIMEOUT, detail)
        except NETWORK_ERRORS as error:
            failure = transport.failure_of(error)
            # Once it is connected, an error can quote the bytes that the endpoint sent.
            never_connected = failure.kind is FailureKind.UNREACHABLE
            self.problem = failure.detail if never_connected else type(error).__name__
        finally:
            self.record.seconds = self.record.seconds or self._elapsed
        # Once the answer has its finish reason, all that can be lost is the usage.
        lost_little = failure.kind in (FailureKind.TIMEOUT, FailureKind.DISCONNECTED)
        if lost_little and self.relay.is_complete:
            self.record.outcome = "ok"
            if last := self._carrier.end():
                await self._send(last)
            return None
        self.record.outcome = failure.kind.value
        if self._sink.started and (held := self._carrier.rest()):
            await self._send(held)
        return failure

    def _failure(self, kind: FailureKind, problem: str) -> Failure:
        self.problem = problem
        return Failure(kind, problem)

    async def _take(self, response: Exchange, timer: asyncio.Timeout, streams: bool) -> None:
        record, headers = self.record, response.headers
        record.status = response.status
        if their_id := headers.get("x-request-id") or headers.get("request-id"):
            record.upstream_request_id = label(
                self._upstream.without_keys(their_id.encode(errors="replace")).decode()
            )
        if response.status >= 300:
            self.hints = RetryHints.read(headers, self._clock.now())
            raise Broken(await self._read_error(response))
        if streams and response.content_type != "application/json":
            await self._relay(response, timer)
            record.outcome = "ok"
            return
        reply = self._carrier.whole(self._upstream.without_keys(await self._read(response)))
        events = self._carrier.as_events(reply) if self._call.stream else []
        record.outcome, record.seconds = "ok", self._elapsed
        if self._call.stream:
            record.first_chunk_seconds = record.seconds
        timer.reschedule(None)  # The sink keeps its own time.
        await (self._sink.chunks(events) if self._call.stream else self._sink.whole(reply))

    async def _read(self, response: Exchange) -> bytes:
        pieces = []
        while not response.content.at_eof():
            pieces.append(await self._next(response))
            self._sink.hold(len(pieces[-1]))
        return b"".join(pieces)

    async def _next(self, response: Exchange) -> bytes:
        data = await response.content.readany()
        self.reply_bytes += len(data)
        if self.reply_bytes > (most := self._upstream.endpoint.max_reply_bytes):
            raise Broken(self._failure(FailureKind.MALFORMED, f"over max_reply_bytes, {most}"))
        return data

    async def _read_error(self, response: Exchange) -> Failure:
        data = b""
        while len(data) < _ERROR_BYTES and (more := await response.content.readany()):
            data += more
        # Scrubbed before it is shortened, which could cut a key in two.
        text = self._upstream.transport.scrub(data.decode("utf-8-sig", "replace"))
        with suppress(ValueError, RecursionError):
            error = msgspec.json.decode(text, type=_Refused).error
            self.error_code, self.error_param = (
                label(e) if isinstance(e, str) else None for e in (error.code, error.param)
            )
        asked = Wording(self._call.written)
        outcome = read_reply("openai", response.status, text, asked=asked)
        return outcome if isinstance(outcome, Failure) else classify(response.status, text, asked)

    async def _relay(self, response: Exchange, timer: asyncio.Timeout) -> None:
        """Nothing leaves before the first output, so until then another attempt can take over."""
        endpoint, relay = self._upstream.endpoint, self.relay
        parser, ready = EventParser(endpoint.max_event_bytes), list[bytes]()
        latest = self._loop.time() - self._elapsed + endpoint.stream_timeout
        while not (relay.ended or response.content.at_eof()):
            data = await self._next(response)
            if not relay.has_spoken:
                self._sink.hold(len(data))
            pieces = relay.pieces
            try:
                events = parser.feed(data)
                for event in events + parser.close() if response.content.at_eof() else events:
                    if not relay.ended:
                        ready += self._carrier.event(self._upstream.without_keys(event))
            except EventTooLarge:
                detail = f"an event over max_event_bytes, {endpoint.max_event_bytes}"
                raise Broken(self._failure(FailureKind.MALFORMED, detail)) from None
            except Broken:
                if self._sink.started and ready:
                    await self._send(ready)
                raise
            if relay.pieces > pieces:  # Keep-alives and empty chunks are not progress.
                timer.reschedule(min(self._loop.time() + endpoint.idle_timeout, latest))
            if ready and relay.has_spoken:
                if self.record.first_chunk_seconds is None:
                    self.record.first_chunk_seconds = self._elapsed
                await self._send(ready)
                ready = []
        if not relay.is_complete:
            detail = "its stream ended with no finish reason or terminator"
            raise Broken(self._failure(FailureKind.DISCONNECTED, detail))
        if last := self._carrier.end():
            await self._send(last)
        if not response.content.at_eof():  # A connection is reused only if it is read to its end.
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_FOR_THE_LAST_BYTES):
                    await response.content.readany()

    async def _send(self, events: list[bytes]) -> None:
        self._writing = True
        await self._sink.chunks(events)
        self._writing = False
