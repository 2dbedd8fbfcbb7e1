"""OpenAI's chat completions. It is the gateway's own form too, so nothing is translated."""

from collections.abc import Iterable
from typing import Annotated

import msgspec

from modelvouch.config.gateway import LimitSettings
from modelvouch.gateway.api.protocol import read_json
from modelvouch.gateway.proxy.call import Call, Ids
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.guard.redaction import strings_in
from modelvouch.wire.chat import Body
from modelvouch.wire.events import DONE, frame

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_Tokens = Annotated[int, msgspec.Meta(ge=-1, lt=2**40)]  # -1 is llama.cpp's "no limit"


class _Typed(msgspec.Struct, gc=False):
    type: str


class _Object(msgspec.Struct, gc=False):
    pass


class _InboundMessage(msgspec.Struct, gc=False):
    role: str
    content: str | list[_Typed] | None = None
    tool_calls: list[_Object] | None = None


class _UsageOption(msgspec.Struct, gc=False):
    include_usage: bool | None = None


class _InboundChat(msgspec.Struct, gc=False):
    """Only what the gateway itself reads. The rest is for the endpoint to judge."""

    model: str
    messages: Annotated[list[_InboundMessage], msgspec.Meta(min_length=1)]
    stream: bool | None = None
    stream_options: _UsageOption | None = None
    max_tokens: _Tokens | None = None
    max_completion_tokens: _Tokens | None = None
    response_format: _Typed | None = None


class ChatApi:
    def read(self, data: bytes, ids: Ids, limits: LimitSettings) -> Call:
        body, request = read_json(data, limits, _InboundChat)
        wants_usage = bool(request.stream_options and request.stream_options.include_usage)
        return Call(
            body=body, size=len(data), ids=ids, stream=bool(request.stream), wants_usage=wants_usage
        )

    def texts(self, call: Call) -> Iterable[str]:
        return strings_in(call.body)

    def reply(self, completion: bytes) -> bytes:
        return completion

    relay = staticmethod(frame)  # with no call in between, since it runs for every chunk

    def end(self, error: GatewayError | None) -> bytes:
        return frame([self.error(error) if error else DONE])

    def error(self, error: GatewayError) -> bytes:
        return msgspec.json.encode({"error": error_fields(error)})


def error_fields(error: GatewayError) -> Body:
    general = "server_error" if error.status >= 500 else "invalid_request_error"
    return {
        "message": str(error).encode(errors="replace").decode(),
        "type": _TYPES.get(error.status, general),
        "param": error.param,
        "code": error.code,
    }
