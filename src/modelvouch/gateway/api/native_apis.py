"""Anthropic's Messages and OpenAI's Responses. A request is kept as it is written."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar

import msgspec

from modelvouch.config.gateway import LimitSettings
from modelvouch.gateway.api.openai_chat import error_fields
from modelvouch.gateway.api.protocol import read_json
from modelvouch.gateway.proxy.call import Call, Ids, NativeCall
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.native.guard import texts_of
from modelvouch.guard.pins import Pins
from modelvouch.wire.chat import Body
from modelvouch.wire.events import frame_named
from modelvouch.wire.protocols.native_request import NativeRequest
from modelvouch.wire.protocols.registry import CLIENT_PROTOCOLS

_Tokens = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]
_FEATURES = re.compile(r"[A-Za-z0-9 ,.=;_-]{1,4000}")
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class _InboundTurn(msgspec.Struct, gc=False):
    role: str
    content: str | list[Any]


class _InboundMessages(msgspec.Struct, gc=False):
    """Only what the gateway itself reads. The rest is for the endpoint to judge."""

    model: str
    messages: Annotated[list[_InboundTurn], msgspec.Meta(min_length=1)]
    system: str | list[Body] | None = None
    max_tokens: _Tokens | None = None
    stream: bool | None = None


class _InboundItem(msgspec.Struct, gc=False):
    type: str | None = None
    role: str | None = None


class _InboundResponses(msgspec.Struct, gc=False):
    model: str
    input: str | list[_InboundItem] | None = None
    instructions: str | None = None
    max_output_tokens: _Tokens | None = None
    previous_response_id: str | None = None
    stream: bool | None = None


def feature_headers(headers: Any, names: Iterable[str]) -> dict[str, str]:
    """Those of the client's that switch a provider's features on."""
    return {name: v for name in names if _FEATURES.fullmatch(v := headers.get(name, ""))}


class NativeApi:
    protocol: ClassVar[str]
    feature_header: ClassVar[str]
    _shape: ClassVar[type[_InboundMessages | _InboundResponses]]

    def __init__(self) -> None:
        self._sent = 0  # events

    def read(self, data: bytes, ids: Ids, limits: LimitSettings) -> Call:
        spoken, pins = CLIENT_PROTOCOLS[self.protocol], Pins()
        body, _ = read_json(data, limits, self._shape)
        pins.take_from(spoken.replies_in(body))  # A mark stands before the guard's note.
        native = NativeRequest(protocol=self.protocol, body=body, state=spoken.take_state(body))
        return NativeCall(native, size=len(data), ids=ids, pins=pins)

    def texts(self, call: Call) -> Iterable[str]:
        return texts_of(call.native) if call.native else ()

    def reply(self, completion: bytes) -> bytes:
        return completion

    def relay(self, chunks: list[bytes], /) -> bytes:
        self._sent += len(chunks)
        return frame_named(chunks)


class MessagesApi(NativeApi):
    protocol, feature_header, _shape = "anthropic", "anthropic-beta", _InboundMessages

    def end(self, error: GatewayError | None) -> bytes:
        return frame_named([self.error(error)]) if error else b""

    def error(self, error: GatewayError) -> bytes:
        general = "api_error" if error.status >= 500 else "invalid_request_error"
        fields = error_fields(error) | {"type": _ANTHROPIC_TYPES.get(error.status, general)}
        return msgspec.json.encode({"type": "error", "error": fields})


class ResponsesApi(NativeApi):
    protocol, feature_header, _shape = "responses", "openai-beta", _InboundResponses

    def end(self, error: GatewayError | None) -> bytes:
        """The event's type has the fields at its top, but the SDK raises only for an `error`."""
        if not error:
            return b""
        fields = error_fields(error)
        event = fields | {"type": "error", "sequence_number": self._sent, "error": fields}
        return frame_named([msgspec.json.encode(event)])

    def error(self, error: GatewayError) -> bytes:
        return msgspec.json.encode({"error": error_fields(error)})
