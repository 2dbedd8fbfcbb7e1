"""The guard on a live call: redacting its request, screening its reply, putting values back."""

from collections.abc import Iterable, Mapping

from msgspec.json import encode

from modelvouch.gateway.proxy.call import Call, fresh_id
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.native.guard import redacted
from modelvouch.gateway.proxy.sinks import ForwardingSink, Sink
from modelvouch.guard.leaks import Known
from modelvouch.guard.pins import Pins
from modelvouch.guard.policy import Banned, Policy, Screen
from modelvouch.guard.redaction import Redaction, Restorer
from modelvouch.wire.chat import Body
from modelvouch.wire.documents import parse
from modelvouch.wire.filtering import HEAD, ReplyFilter
from modelvouch.wire.protocols.clients.filtering import ECHO, EventFilter
from modelvouch.wire.protocols.native_request import NativeRequest
from modelvouch.wire.protocols.openai.stream import as_chunks
from modelvouch.wire.texts import TextPath, texts_in

# The fields of a reply and of a choice that hold no text beside the message's.
_ENVELOPE = frozenset(
    {*HEAD, "choices", "usage", "system_fingerprint", "service_tier", "request_id", "obfuscation"}
    | {"index", "message", "delta", "finish_reason", "logprobs", "prompt_logprobs"}
)


class ReplyWithheld(Exception):
    """The policy has ended the reply, and the client has been told."""


def screen(call: Call, policy: Policy) -> Redaction | None:
    """None if the request is banned. If the policy says so, its body is redacted from now on."""
    pins = take_pins(call)
    if policy.strict and policy.bans_request(call.body["messages"]):
        return None
    redaction = Redaction(policy.detector, pins=pins)
    if policy.redacts and call.native:
        _require_the_history(call.native)
        call.native = redacted(call.native, redaction)
    elif policy.redacts:
        call.body = redaction.body(call.body)
    if redaction.values:
        call.flag("pii_in")
        call.size = len(encode(call.written))
    return redaction


def take_pins(call: Call) -> Pins:
    """Takes the guard's notes off the signatures in a request."""
    if not call.pins:
        call.pins = Pins()
        call.pins.take_from(call.body["messages"])
    return call.pins


def _require_the_history(native: NativeRequest) -> None:
    """Without it, one placeholder could stand for two people."""
    if name := native.state.needs or ("conversation" if native.body.get("conversation") else ""):
        message = (
            f"With guard.pii set to redact, `{name}` cannot refer to turns that the provider "
            "holds. Send the whole conversation."
        )
        raise GatewayError(400, "unsupported_parameter", message, param=name)


def _refusal(policy: Policy, key: str) -> Body:
    said = {"content": policy.refusal} | ({"role": "assistant"} if key == "message" else {})
    return {"index": 0, key: said, "finish_reason": "content_filter"}


async def refuse(call: Call, sink: Sink, policy: Policy, created: float) -> None:
    """Answer with the template, as a model would."""
    reply = {
        "id": f"chatcmpl-{call.ids.request}",
        "object": "chat.completion",
        "created": int(created),
        "model": call.model,
        "choices": [_refusal(policy, "message")],
        "usage": dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0),
    }
    if native := call.native:
        reply = _as_native(reply, native, created)
    if not call.stream:
        await sink.whole(encode(reply))
    elif native:
        await sink.chunks(list(map(encode, native.spoken.as_events(reply))))
    else:
        await sink.chunks(as_chunks(encode(reply), wants_usage=call.wants_usage))


def _as_native(completion: Body, native: NativeRequest, created: float) -> Body:
    return native.spoken.writer({}, fresh_id(), int(created)).whole(completion, None)


class _TextGuard:
    """For one text: the model's own words are screened, and then the values are put back."""

    def __init__(self, screen: Screen | None, restorer: Restorer | None) -> None:
        self._screen, self.restorer = screen, restorer

    def feed(self, piece: str, *, last: bool = False) -> str:
        piece = self._screen.feed(piece, last=last) if self._screen else piece
        return self.restorer.feed(piece, last=last) if self.restorer else piece

    def pause(self) -> str:
        return ""


class GuardFilter(ForwardingSink):
    """Stands between a reply and its client. `texts` are the request's. Follow with `finish`."""

    def __init__(
        self, sink: Sink, call: Call, texts: Iterable[str], policy: Policy, redaction: Redaction
    ) -> None:
        super().__init__(sink)
        self._call, self._policy = call, policy
        self._redaction = redaction if redaction.has_placeholders else None
        self._known = Known(texts)
        self._filter = ReplyFilter(self._new_guard, self._with_note)

    async def whole(self, data: bytes) -> None:
        reply = parse(data)
        try:
            self._guard_extras(reply)
            for choice in reply["choices"]:
                self._filter.message(choice.get("message") or {})
        except Banned:
            self._call.flag("banned")
            reply = {key: reply[key] for key in (*HEAD, "usage") if key in reply}
            reply["choices"] = [_refusal(self._policy, "message")]
        await self._sink.whole(encode(reply))

    async def chunks(self, events: list[bytes]) -> None:
        guarded: list[Body] = []
        try:
            for chunk in map(parse, events):
                for choice in chunk.get("choices") or ():
                    if self._policy.strict:
                        choice.pop("logprobs", None)  # They would spell out what is held back.
                ready = self._filter.chunk(chunk)
                self._guard_extras(chunk)
                guarded += ready
        except Banned:
            await self._cut_off(guarded)
        await self._sink.chunks(list(map(encode, guarded)))

    async def finish(self) -> None:
        """Release what is still held, for a stream that ended with no finish reason."""
        try:
            rest = self._filter.rest()
        except Banned:
            await self._cut_off([])
        if rest:
            await self._sink.chunks(list(map(encode, rest)))

    async def _cut_off(self, before: list[Body]) -> None:
        self._call.flag("banned")
        last = self._filter.head | {"choices": [_refusal(self._policy, "delta")]}
        await self._sink.chunks(list(map(encode, [*before, last])))
        raise ReplyWithheld

    def _guard_extras(self, reply: Body) -> None:
        """Texts outside the messages, such as search results. No client joins these in a stream."""
        for node in (reply, *(reply.get("choices") or ())):
            if extras := {key: node[key] for key in node.keys() - _ENVELOPE}:
                for path, holder, key in texts_in(extras):
                    holder[key] = self._new_guard(path).feed(holder[key], last=True)
                node |= extras

    def _new_guard(self, path: TextPath) -> _TextGuard:
        screen = Screen(self._policy, self._known) if self._policy.strict and path != ECHO else None
        # These are only for sending back: their text is in `reasoning_content` too.
        if not self._redaction or "thinking_blocks" in path:
            return _TextGuard(screen, None)
        in_json = path[-1] == "arguments" or (path == ("content",) and self._wants_json)
        return _TextGuard(screen, Restorer(self._redaction, in_json=in_json))

    @property
    def _wants_json(self) -> bool:
        return bool((self._call.body.get("response_format") or {}).get("type", "text") != "text")

    def _with_note(self, signature: str, guards: Mapping[str, _TextGuard]) -> str:
        if not self._redaction:
            return signature
        edits = {key: g.restorer.edits for key, g in guards.items() if g.restorer}
        return signature + self._redaction.note({key: e for key, e in edits.items() if e})


class NativeGuardFilter(GuardFilter):
    """For a client of Messages or Responses."""

    def __init__(
        self, sink: Sink, call: Call, texts: Iterable[str], policy: Policy, redaction: Redaction
    ) -> None:
        super().__init__(sink, call, texts, policy, redaction)
        assert call.native
        self._native = call.native
        self._events: EventFilter[_TextGuard] = call.native.spoken.filter(
            self._new_guard, self._with_note
        )

    async def whole(self, data: bytes) -> None:
        reply = parse(data)
        try:
            reply = self._events.whole(reply)
        except Banned:
            reply = self._refusal() | {k: reply[k] for k in ("model", "usage") if k in reply}
        await self._sink.whole(encode(reply))

    async def chunks(self, events: list[bytes]) -> None:
        guarded: list[Body] = []
        try:
            for event in events:
                guarded += self._events.event(parse(event))
        except Banned:
            await self._cut_off(guarded)
        await self._sink.chunks(list(map(encode, guarded)))

    async def finish(self) -> None:
        """The last event has released all."""

    async def _cut_off(self, before: list[Body]) -> None:
        await self._sink.chunks(list(map(encode, before + self._events.cut_off(self._refusal()))))
        raise ReplyWithheld

    def _refusal(self) -> Body:
        self._call.flag("banned")
        completion = {"model": self._call.model, "choices": [_refusal(self._policy, "message")]}
        return _as_native(completion, self._native, self._call.attempts[-1].started.timestamp())
