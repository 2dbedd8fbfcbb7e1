"""Carrying one reply from the endpoint's protocol to the client's, with keys masked."""

from msgspec.json import encode

from modelvouch.endpoints.split_keys import EventMask, StreamMask
from modelvouch.gateway.proxy.call import Call, fresh_id
from modelvouch.gateway.proxy.sinks import Sink
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.wire.chat import Body
from modelvouch.wire.documents import checked, parse
from modelvouch.wire.events import DONE
from modelvouch.wire.protocols.clients.state import mark_of
from modelvouch.wire.protocols.native_request import NativeRequest
from modelvouch.wire.protocols.openai.stream import Relay, as_chunks


class ChatCarrier:
    """What the endpoint sent has been masked, but for keys that it gave in pieces."""

    def __init__(self, call: Call, upstream: Upstream, relay: Relay) -> None:
        self._call, self._upstream, self._relay = call, upstream, relay
        mask = StreamMask(upstream.keys)
        relay.rewrite = mask.chunk
        self.event, self.rest, self.end = relay.event, mask.rest, mask.rest

    def whole(self, data: bytes) -> bytes:
        reply = self._relay.whole(data)
        # Translating joins a reply's texts, and so perhaps the halves of a key.
        return reply if reply is data else self._upstream.without_keys(reply)

    def as_events(self, reply: bytes) -> list[bytes]:
        return as_chunks(reply, wants_usage=self._call.wants_usage)


class NativeCarrier:
    """The endpoint speaks the client's protocol, so what needs no change passes byte for byte."""

    def __init__(self, native: NativeRequest, upstream: Upstream, relay: Relay) -> None:
        self._spoken, self._upstream, self._relay = native.spoken, upstream, relay
        self._mask = EventMask(upstream.keys, native.spoken.filter)
        self._mark = "" if upstream.name in native.readers_of("") else mark_of(upstream.name)

    def whole(self, data: bytes) -> bytes:
        self._relay.completion(reply := checked(data))
        return encode(self._spoken.with_mark(reply, self._mark)) if self._mark else data

    def as_events(self, reply: bytes) -> list[bytes]:
        return list(map(encode, self._spoken.as_events(parse(reply))))

    def event(self, data: bytes) -> list[bytes]:
        if data.rstrip() == DONE:
            return []
        relay, event = self._relay, checked(data)
        pieces = relay.pieces
        relay.chunks(event)
        if relay.pieces == pieces and relay.is_progress(event):
            relay.pieces += 1
        return [data if each == event else encode(each) for each in self._passed([event])]

    def rest(self) -> list[bytes]:
        """What is held back, for a stream that has failed."""
        return list(map(encode, self._mask.rest()))

    def end(self) -> list[bytes]:
        """The last events of a stream that has not."""
        missing = self._spoken.terminator if not self._relay.ended else None
        return list(map(encode, self._passed([missing]))) if missing else self.rest()

    def _passed(self, events: list[Body]) -> list[Body]:
        if self._mark:
            events = [self._spoken.with_mark(each, self._mark) for each in events]
        return [each for event in events for each in self._mask.event(event)]


class TranslatingCarrier(NativeCarrier):
    """By way of chat completions, with each event parsed once."""

    def __init__(
        self, native: NativeRequest, upstream: Upstream, relay: Relay, sink: Sink, created: int
    ) -> None:
        super().__init__(native, upstream, relay)
        self._writer = native.spoken.writer(native.body, fresh_id(), created)
        self._sink, self._held = sink, 0

    def whole(self, data: bytes) -> bytes:
        completion = self._relay.completion(checked(data))
        reply = self._writer.whole(completion, self._relay.usage)
        return self._upstream.without_keys(encode(self._spoken.with_mark(reply, self._mark)))

    def event(self, data: bytes) -> list[bytes]:
        if data.rstrip() == DONE:
            return self._relay.event(data)
        writer = self._writer
        events = [e for chunk in self._relay.chunks(checked(data)) for e in writer.chunk(chunk)]
        self._sink.hold(writer.size - self._held)
        self._held = writer.size
        return self._encoded(events)

    def end(self) -> list[bytes]:
        return self._encoded(self._writer.finish(self._relay.usage))

    def _encoded(self, events: list[Body]) -> list[bytes]:
        return [self._upstream.without_keys(encode(each)) for each in self._passed(events)]


def carrier_for(
    call: Call, upstream: Upstream, relay: Relay, sink: Sink, created: int
) -> ChatCarrier | NativeCarrier:
    """The reply to a copy is read as chat, whatever its request is written in."""
    if not (native := call.native) or call.mode != "live":
        return ChatCarrier(call, upstream, relay)
    if native.protocol == upstream.endpoint.protocol:
        return NativeCarrier(native, upstream, relay)
    return TranslatingCarrier(native, upstream, relay, sink, created)
