"""Writing replies and streams in Anthropic's protocol."""

from msgspec.json import encode

from modelvouch.wire.chat import Body, Usage
from modelvouch.wire.documents import parse
from modelvouch.wire.failures import Broken, Failure, FailureKind
from modelvouch.wire.protocols.anthropic.request import tool_use_id
from modelvouch.wire.protocols.clients.state import OWN
from modelvouch.wire.protocols.clients.translation import objects_in
from modelvouch.wire.protocols.clients.writing import ReplyPart, ReplyWriter

# By a delta's type, the key of its text.
PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_DELTAS = {"thought": "thinking_delta", "call": "input_json_delta"}
_IN_THE_LAST_DELTA = ("stop_reason", "stop_sequence", "stop_details", "container")


def block_delta(index: object, kind: str, text: str) -> Body:
    delta = {"type": kind, PIECES.get(kind, "signature"): text}
    return {"type": "content_block_delta", "index": index, "delta": delta}


def block_stop(index: object) -> Body:
    return {"type": "content_block_stop", "index": index}


def _block_start(index: int, block: Body) -> Body:
    return {"type": "content_block_start", "index": index, "content_block": block}


def _first_event(message: Body) -> Body:
    opening: Body = message | {"content": [], "stop_reason": None, "stop_sequence": None}
    return {"type": "message_start", "message": opening}


def _last_events(message: Body) -> list[Body]:
    delta = {key: message[key] for key in _IN_THE_LAST_DELTA if key in message}
    usage = message.get("usage") or {"output_tokens": 0}
    return [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]


def as_events(message: Body, first_index: int = 0) -> list[Body]:
    """A whole reply as the stream that it could have been."""
    events = [_first_event(message)]
    for index, block in enumerate(objects_in(message.get("content")), first_index):
        emptied: Body = {}
        pieces: dict[str, str] = {}
        match block:
            case {"type": "text", "text": str(text)}:
                emptied, pieces = {"text": ""}, {"text_delta": text}
            case {"type": "thinking", "thinking": str(text), "signature": str(signature)}:
                emptied = {"thinking": "", "signature": ""}
                pieces = {"thinking_delta": text, "signature_delta": signature}
            case {"input": dict(arguments)}:
                emptied, pieces = {"input": {}}, {"input_json_delta": encode(arguments).decode()}
        events.append(_block_start(index, block | emptied))
        events += [*(block_delta(index, *each) for each in pieces.items()), block_stop(index)]
    return events + _last_events(message)


class MessagesWriter(ReplyWriter):
    def _begin(self) -> list[Body]:
        return [_first_event(self._head(None))]

    def _opened(self, part: ReplyPart) -> list[Body]:
        return [_block_start(len(self._parts) - 1, _empty_block(part))]

    def _grown(self, part: ReplyPart, text: str) -> list[Body]:
        return [block_delta(len(self._parts) - 1, _DELTAS.get(part.kind, "text_delta"), text)]

    def _closed(self, part: ReplyPart) -> list[Body]:
        index = len(self._parts) - 1
        signature = [block_delta(index, "signature_delta", OWN)] if part.kind == "thought" else []
        return [*signature, block_stop(index)]

    def _end(self, usage: Usage | None) -> list[Body]:
        return _last_events(self._head(usage))

    def _reply(self, usage: Usage | None) -> Body:
        return self._head(usage) | {"content": list(map(self._block, self._parts))}

    def _head(self, usage: Usage | None) -> Body:
        return {
            "id": f"msg_{self._id}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "stop_reason": _STOP_REASONS[self._ending],
            "stop_sequence": None,
            "usage": _counts(usage or Usage()),
        }

    def _block(self, part: ReplyPart) -> Body:
        block = _empty_block(part)
        if part.kind == "thought":
            return block | {"thinking": part.text, "signature": OWN}
        if part.kind != "call":
            return block | {"text": part.text}
        try:
            return block | {"input": parse(part.text.encode(errors="replace"))}
        except Broken:
            if self._ending == "length":
                return block
            detail = "a tool call whose arguments are not a JSON object"
            raise Broken(Failure(FailureKind.MALFORMED, detail)) from None


def _empty_block(part: ReplyPart) -> Body:
    if part.kind == "call":
        return {"type": "tool_use", "id": tool_use_id(part.id), "name": part.name, "input": {}}
    if part.kind == "thought":
        return {"type": "thinking", "thinking": "", "signature": ""}
    return {"type": "text", "text": ""}


def _counts(usage: Usage) -> Body:
    """Anthropic's input leaves out what the cache read and wrote."""
    thinking = {"thinking_tokens": usage.reasoning_tokens}
    return {
        "input_tokens": max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens),
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        **({"output_tokens_details": thinking} if usage.reasoning_tokens else {}),
    }
