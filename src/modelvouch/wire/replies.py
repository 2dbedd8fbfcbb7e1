"""From an HTTP status and body to a reply or a failure, whatever the protocol."""

import json
import re
from typing import Literal, Protocol, TypeAlias

from msgspec.structs import astuple, replace

from modelvouch.wire import anthropic, openai
from modelvouch.wire.chat import Body, ChatRequest, Reply
from modelvouch.wire.failures import Failure, FailureKind, classify, summarise

ProtocolName: TypeAlias = Literal["openai", "anthropic"]


class Codec(Protocol):
    def chat_path(self, base_path: str) -> str: ...
    def headers(self, api_key: str | None) -> dict[str, str]: ...
    def encode(self, request: ChatRequest, model: str) -> Body: ...
    def decode(self, document: object) -> Reply: ...


CODECS: dict[ProtocolName, Codec] = {"openai": openai, "anthropic": anthropic}

_MAX_TOKENS = 2**40
_ESCAPES = re.compile(
    r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_THOUGHT = re.compile(r"\s*<think>(?!\s*</think>)")
_FAILED_FINISHES = {
    "error": FailureKind.SERVER_ERROR,
    "abort": FailureKind.SERVER_ERROR,
    "insufficient_system_resource": FailureKind.SERVER_ERROR,
    "content_filter": FailureKind.FILTERED,
    "sensitive": FailureKind.FILTERED,
}


def read_reply(protocol: ProtocolName, status: int, body: str) -> Reply | Failure:
    """Parse a response. Never raises, whatever the body holds."""
    try:
        return _read(protocol, status, body)
    except RecursionError:
        if status >= 300:
            return classify(status, "JSON nested too deeply")
        return Failure(FailureKind.MALFORMED, f"HTTP {status}, JSON nested too deeply")


def _read(protocol: ProtocolName, status: int, body: str) -> Reply | Failure:
    try:
        # Half a surrogate pair is how some servers write a character that was cut in two.
        whole = _ESCAPES.sub(lambda m: r"\ufffd" if m["lone"] else m[0], body)
        document = json.loads(whole)  # Unlike stricter parsers, this accepts -Infinity.
    except ValueError:
        if status >= 300:
            return classify(status, body)
        return Failure(FailureKind.MALFORMED, f"HTTP {status}, not JSON: {summarise(body)}")
    if status >= 300:
        return classify(status, document)
    if error := _error_inside(document):
        return classify(status, error)
    try:
        reply = CODECS[protocol].decode(document)
    except ValueError as error:
        return Failure(FailureKind.MALFORMED, f"HTTP {status}, {error}: {summarise(document)}")
    # Counts that cannot be true are no counts: they would corrupt the quota and the cost.
    if reply.usage and not all(0 <= count < _MAX_TOKENS for count in astuple(reply.usage)):
        return replace(reply, usage=None)
    return reply


def reject(request: ChatRequest, reply: Reply) -> Failure | None:
    """Say why a well-formed reply, which may be billed, still does not answer the request."""
    if kind := _FAILED_FINISHES.get(reply.finish_reason or ""):
        return Failure(kind, f"finish reason {reply.finish_reason}")
    counted = reply.usage.reasoning_tokens if reply.usage else 0
    if not request.allow_thinking and (
        reply.reasoning.strip() or counted > 0 or _THOUGHT.match(reply.text)
    ):
        return Failure(FailureKind.THINKING, "the reply holds reasoning")
    if not (reply.text or (request.max_tokens == 1 and (reply.tokens or reply.scored_prompt))):
        return Failure(FailureKind.EMPTY_REPLY, f"no text, finish reason {reply.finish_reason}")
    return None


def _error_inside(document: object) -> object:
    match document:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]}:
            return error
        case {"object": "error"}:
            return document
    return None
