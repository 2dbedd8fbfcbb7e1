"""From an HTTP status and body to a reply or a failure, whatever the protocol."""

import json
import re

from msgspec import convert
from msgspec.structs import replace

from modelvouch.wire.bounds import check_bounds
from modelvouch.wire.chat import Body, ChatRequest, Reply
from modelvouch.wire.documents import error_inside, mend_surrogates
from modelvouch.wire.events import DONE, is_stream, read_events
from modelvouch.wire.failures import (
    NORMAL_FINISHES,
    Broken,
    Failure,
    FailureKind,
    classify,
    failed_finish,
    summarise,
)
from modelvouch.wire.protocols.registry import ProtocolName, UpstreamProtocol, protocol_for
from modelvouch.wire.quotes import Wording

_THOUGHT = re.compile(r"\s*<think>(?!\s*</think>)")


def read_reply(
    protocol_name: ProtocolName,
    status: int,
    body: str,
    request: ChatRequest | None = None,
    *,
    asked: Wording | None = None,
) -> Reply | Failure:
    """Parse a response. Never raises, whatever the body holds."""
    if request and request.http and request.http.get and status < 300:
        return Reply(text=body)
    protocol, body = protocol_for(protocol_name, request), mend_surrogates(body)
    is_streamed = request and request.stream and status < 300 and is_stream(body)
    asked = asked or Wording(request)
    try:
        outcome = (_read_stream if is_streamed else _read_whole)(protocol, status, body, asked)
    except Broken as broken:
        return broken.given(asked)
    if isinstance(outcome, Reply) and outcome.usage and not outcome.usage.is_plausible:
        return replace(outcome, usage=None)
    return outcome


def _read_stream(
    protocol: UpstreamProtocol, status: int, body: str, asked: Wording
) -> Reply | Failure:
    try:
        events = read_events(body.encode(errors="replace"))
        check_bounds(b",".join(events))
        documents = (json.loads(each.decode()) for each in events if each.rstrip() != DONE)
        chunks = convert(list(documents), list[Body])
        if error := next(filter(None, map(error_inside, chunks)), None):
            return classify(status, error, asked)
        reply = protocol.decode_stream(chunks)
    except ValueError as problem:
        return Failure(FailureKind.MALFORMED, f"HTTP {status}, in a stream: {summarise(problem)}")
    if events and events[-1].rstrip() == DONE:
        return replace(reply, stream_end=DONE.decode())
    if chunks and chunks[-1].get("type") in protocol.last_events:
        return replace(reply, stream_end=chunks[-1]["type"])
    return replace(reply, stream_end="")


def _read_whole(
    protocol: UpstreamProtocol, status: int, body: str, asked: Wording
) -> Reply | Failure:
    try:
        check_bounds(body.encode(errors="replace"))
        document = json.loads(body)  # Unlike stricter parsers, this accepts -Infinity.
    except ValueError as problem:
        if status >= 300:
            return classify(status, body, asked)
        what = "not JSON" if isinstance(problem, json.JSONDecodeError) else summarise(problem)
        return Failure(FailureKind.MALFORMED, f"HTTP {status}, {what}: {summarise(body)}")
    if status >= 300:
        return classify(status, document, asked)
    if error := error_inside(document):
        return classify(status, error, asked)
    try:
        return protocol.decode(document)
    except ValueError as problem:
        detail = f"HTTP {status}, {summarise(problem)}: {summarise(document)}"
        return Failure(FailureKind.MALFORMED, detail)


def reject(request: ChatRequest, reply: Reply) -> Failure | None:
    """Say why a well-formed reply, which may be billed, still does not answer the request."""
    if kind := failed_finish(reply.finish_reason):
        return Failure(kind, f"finish reason {reply.finish_reason}")
    if (reply.finish_reason or "").lower() not in NORMAL_FINISHES:
        detail = f"finish reason {summarise(reply.finish_reason)}"
        return Failure(FailureKind.UNKNOWN_ENDING, detail)
    counted = reply.usage.reasoning_tokens if reply.usage else 0
    if not request.allow_thinking and (
        reply.reasoning.strip() or counted > 0 or _THOUGHT.match(reply.text)
    ):
        return Failure(FailureKind.THINKING, "the reply holds reasoning")
    one_token = request.max_tokens == 1 and (reply.tokens or reply.scored_prompt or request.written)
    # What a reply lacks can be the very thing that a probe is after.
    if not (reply.text or reply.tool_calls or one_token or request.http or request.stream):
        return Failure(FailureKind.EMPTY_REPLY, f"no text, finish reason {reply.finish_reason}")
    return None
