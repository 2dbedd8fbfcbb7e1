"""One request for a model, in the gateway's own form, and what has become of it so far."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from random import getrandbits
from string import punctuation
from typing import TYPE_CHECKING
from urllib.parse import quote

import msgspec

from modelvouch.endpoints.breaker import Source
from modelvouch.guard.pins import Pins
from modelvouch.store.recording import AttemptRecord
from modelvouch.wire.chat import Body
from modelvouch.wire.protocols.clients.translation import objects_in
from modelvouch.wire.protocols.native_request import NativeRequest

if TYPE_CHECKING:
    from modelvouch.telemetry.traces import Trace

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_LONGEST_LABEL = 200
# Beside `x-session-id`: those of LiteLLM, Claude Code, Codex, OpenCode, Helicone and Open WebUI.
_SESSION_HEADER = re.compile(
    r"(x-[a-z0-9-]{1,40}-|helicone-)?session[-_]id|(x-)?conversation[-_]id|x-session-affinity"
    r"|x-opencode-session|x-openwebui-chat-id|x-litellm-trace-id",
    re.IGNORECASE,
)
_PARTS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_CLIENT_TOOLS = ("function", "custom")  # in chat
_BYTES_PER_TOKEN, _USUAL_OUTPUT = 3, 1024


def label(text: str) -> str:
    """Anyone's text, made fit for a header, a log or a column."""
    text = text[:_LONGEST_LABEL]
    if text.isascii() and text.isprintable():
        return text
    return quote(text, safe=f" {punctuation}", errors="replace")


@dataclass(slots=True)
class Ids:
    request: str
    session: str | None = None
    ab_test: str | None = None
    traceparent: str | None = None
    client: str | None = None  # the name of its key

    @classmethod
    def from_headers(cls, headers: Mapping[str, str]) -> "Ids":
        request, session = headers.get("x-request-id"), _session_in(headers)
        ab_test, parent = headers.get("x-ab-test"), headers.get("traceparent")
        return cls(
            label(request) if request else fresh_id(),
            label(session) if session else None,
            label(ab_test) if ab_test else None,
            parent if parent and _TRACEPARENT.fullmatch(parent) else None,
        )

    @property
    def trace(self) -> str | None:
        return self.traceparent and self.traceparent[3:35]


def _session_in(headers: Mapping[str, str]) -> str | None:
    if own := headers.get("x-session-id"):
        return own
    ranked = [(rank, value) for name, value in headers.items() if (rank := _rank(name)) and value]
    return min(ranked)[1] if ranked else None


@lru_cache(512)
def _rank(header: str) -> int:
    """0 for no session's id. One that is called a session's goes before a trace's or a parent's."""
    if not _SESSION_HEADER.fullmatch(header):
        return 0
    return 1 + any(word in header.lower() for word in ("trace", "parent"))


def fresh_id() -> str:
    """Unique, but no secret."""
    return f"{getrandbits(96):024x}"


@dataclass(slots=True, kw_only=True)
class Call:
    body: Body  # as OpenAI's chat completions has it, whatever the client speaks
    size: int  # in bytes, as JSON
    ids: Ids
    native: NativeRequest | None = None  # as it is written, if that is in another protocol
    pins: Pins | None = None  # the guard's notes, once they have been taken out of it
    mode: str = "live"
    stream: bool = False
    wants_usage: bool = False
    trace: "Trace | None" = None
    flags: str = ""  # joined by spaces, for its records
    counts: dict[str, int] = field(default_factory=dict)  # of its tokens, by endpoint
    attempts: list[AttemptRecord] = field(default_factory=list)
    hidden: dict[str, str] = field(default_factory=dict, repr=False)  # by a copy's redaction
    unfit_for: tuple[str, ...] = ()  # endpoints that lack something that it asks for
    has_our_limit: bool = False  # of tokens, which its author did not ask for
    was_cancelled: bool = False  # on one of its routes
    # Its lists, each with the bytes that the client sent. Nothing may change these in place.
    _verbatim: dict[str, tuple[object, msgspec.Raw]] | None = None

    def keep_verbatim(self, data: bytes) -> None:
        """A history takes twice as long to write as to read, so it goes on as it came."""
        parts = _PARTS.decode(data.removeprefix(BOM_UTF8))
        lists = ((name, each) for name, each in self.written.items() if isinstance(each, list))
        self._verbatim = {name: (each, parts[name]) for name, each in lists}

    def encode(self, body: Body) -> bytes:
        """`body` is this request, as it has been reworded for an endpoint."""
        if self._verbatim:
            kept = self._verbatim.items()
            body = body | {name: raw for name, (each, raw) in kept if body.get(name) is each}
        return msgspec.json.encode(body)

    def again(self, mode: str) -> "Call":
        """The same request, for a call of the gateway's own."""
        if self.native:
            return NativeCall(self.native, size=self.size, ids=self.ids, mode=mode)
        return Call(body=self.body, size=self.size, ids=self.ids, mode=mode, stream=self.stream)

    @property
    def written(self) -> Body:
        """In its own protocol, so with no need to translate it."""
        return self.native.body if self.native else self.body

    @property
    def model(self) -> str:
        return str(self.written["model"])

    @property
    def is_hosted(self) -> bool:
        """Whether it uses the provider's own tools, whose side effects must not be repeated."""
        if self.native:
            return self.native.state.is_hosted
        kinds = (each.get("type", "function") for each in objects_in(self.body.get("tools")))
        return bool(self.body.get("mcp_servers")) or any(e not in _CLIENT_TOOLS for e in kinds)

    def flag(self, name: str) -> None:
        self.flags = f"{self.flags} {name}".lstrip()

    @property
    def source(self) -> Source:
        """This reads the whole prompt. With no session, a conversation is known by its start."""
        if session := self.ids.session:
            return Source(session, session, self.ids.client)
        messages = self.body["messages"]
        roles = [each.get("role") if isinstance(each, dict) else None for each in messages]
        start = messages[: roles.index("user") + 1] if "user" in roles else messages
        request, conversation = (hash(msgspec.json.encode(each)) for each in (messages, start))
        return Source(request, conversation, self.ids.client)

    @property
    def cost(self) -> float:
        return sum(each.cost or 0.0 for each in self.attempts)

    @property
    def reserved(self) -> int:
        """Tokens set aside in a quota until the reply gives the true count."""
        return self.size // _BYTES_PER_TOKEN + (self.max_tokens or _USUAL_OUTPUT)

    @property
    def max_tokens(self) -> int:
        """0 if it sets no limit."""
        if self.native:
            return self.native.body.get(self.native.spoken.limit) or 0
        return max(0, self.body.get("max_completion_tokens") or self.body.get("max_tokens") or 0)


class NativeCall(Call):
    """In Messages or Responses. It is translated only if something reads its `body`."""

    def __init__(
        self,
        native: NativeRequest,
        *,
        size: int,
        ids: Ids,
        mode: str = "live",
        pins: Pins | None = None,
    ) -> None:
        stream = bool(native.body.get("stream"))
        super().__init__(
            body={}, size=size, ids=ids, native=native, pins=pins, mode=mode, stream=stream
        )

    @property
    def body(self) -> Body:
        assert self.native
        return self.native.as_chat

    @body.setter
    def body(self, body: Body) -> None:
        assert not body, "change `native` instead"
