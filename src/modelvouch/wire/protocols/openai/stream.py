"""OpenAI's streams: relayed to a client, joined into a reply, or made from one."""

from collections.abc import Callable
from typing import Any

import msgspec

from modelvouch.wire.chat import Body, Reply, ToolCall, Usage, message_text
from modelvouch.wire.documents import checked, error_inside, malformed, parse, parse_with, shaped
from modelvouch.wire.events import DONE
from modelvouch.wire.failures import (
    Broken,
    ErrorInside,
    Failure,
    FailureKind,
    failed_finish,
)
from modelvouch.wire.protocols.openai.reply import (
    Choice,
    OpenAIUsage,
    calls_in,
    decode,
    tool_call,
    usage_of,
)


class _Envelope(msgspec.Struct, gc=False):
    """What the relay reads of a reply or a chunk."""

    choices: list[Choice] | None = None
    usage: OpenAIUsage | None = None
    error: Any = None
    object: Any = None


_ENVELOPE = msgspec.json.Decoder(_Envelope, strict=False)


class Relay:
    """Reads one reply as chat completions, noting its usage and how it ends.

    `whole` and `event` pass it on byte for byte. `completion` and `chunks` give it parsed, for a
    client of another protocol. Raises `Broken` at a failure.
    """

    def __init__(self, *, wants_usage: bool = True, created: int = 0) -> None:
        self.usage: Usage | None = None
        self.early_usage: Usage | None = None  # told before the output, so without most of it
        self.choices = 1  # that were asked for
        self.pieces = 0  # events that held output
        self.ended = False  # the terminator has come
        self.finish_reason: str | None = None
        # Given a chunk and its deltas, it returns the chunks to send in its place.
        self.rewrite: Callable[[bytes, list[Body]], list[bytes]] = lambda data, _: [data]
        self._unfinished: set[int | None] = set()
        self._finished: set[int | None] = set()
        self._wants_usage = wants_usage
        self._had_usage = False  # the latest event
        self._created = created  # in Unix time, for a protocol whose replies state none

    @property
    def has_spoken(self) -> bool:
        return bool(self.pieces or self._finished)

    @property
    def is_complete(self) -> bool:
        """One sign of a normal ending is enough, since some hosts give only one."""
        all_finished = not self._unfinished and len(self._finished) >= self.choices
        return self.has_spoken and (self.ended or all_finished)

    def whole(self, data: bytes) -> bytes:
        self._note_whole(self._note(parse_with(data, _ENVELOPE), data))
        return data

    def completion(self, document: Body) -> Body:
        """`document` has been `checked`, as it has for `chunks`."""
        completion = self._as_completion(document)
        self._note_whole(self._note(shaped(completion, _Envelope), completion))
        return completion

    def event(self, data: bytes) -> list[bytes]:
        """The chunks to send on for one event. The terminator is the caller's to send."""
        if data.rstrip() == DONE:
            self.ended = True
            return []
        choices = self._note(parse_with(data, _ENVELOPE), data)
        self._note_chunk(choices)
        # The gateway asks for usage itself, and a client that did not may trip on `choices: []`.
        if not choices and self._had_usage and not self._wants_usage:
            return []
        return self.rewrite(data, [choice.delta for choice in choices if choice.delta])

    def chunks(self, document: Body) -> list[Body]:
        chunks = self._as_chunks(document)
        for chunk in chunks:
            self._note_chunk(self._note(shaped(chunk, _Envelope), chunk))
        return chunks

    def is_progress(self, document: Body) -> bool:
        """Whether an event that chat has no chunk for is output to a client of its protocol."""
        return False

    def _as_completion(self, document: Body) -> Body:
        return document

    def _as_chunks(self, document: Body) -> list[Body]:
        return [document]

    def _note_whole(self, choices: list[Choice]) -> None:
        if not choices or choices[0].message is None:
            raise malformed("it has no message")
        self.finish_reason = choices[0].finish_reason

    def _note_chunk(self, choices: list[Choice]) -> None:
        for choice in choices:
            delta = choice.delta or {}
            if any(value for key, value in delta.items() if key != "role"):
                self.pieces += 1
            if choice.finish_reason:
                self.finish_reason = choice.finish_reason
                self._finished.add(choice.index)
                self._unfinished.discard(choice.index)
            elif choice.index not in self._finished:
                self._unfinished.add(choice.index)

    def _note(self, envelope: _Envelope, source: bytes | Body) -> list[Choice]:
        self._had_usage = envelope.usage is not None
        if envelope.usage and (usage := usage_of(envelope.usage)) and usage.is_plausible:
            self.usage = usage
        choices = envelope.choices or []
        if envelope.error or envelope.object == "error" or (choices and choices[0].error):
            raise ErrorInside(error_inside(parse(source) if isinstance(source, bytes) else source))
        for choice in choices:
            if failed_finish(choice.finish_reason) is FailureKind.SERVER_ERROR:
                detail = f"finish reason {choice.finish_reason}"
                raise Broken(Failure(FailureKind.SERVER_ERROR, detail))
        return choices


class TranslatingRelay(Relay):
    """For an endpoint of another protocol, which gives `_as_completion` and `_as_chunks`."""

    def whole(self, data: bytes) -> bytes:
        return msgspec.json.encode(self.completion(checked(data)))

    def event(self, data: bytes) -> list[bytes]:
        if data.rstrip() == DONE:
            return super().event(data)
        relayed = []
        for chunk in self.chunks(checked(data)):
            if chunk["choices"] or self._wants_usage or chunk.get("usage") is None:
                deltas = [each["delta"] for each in chunk["choices"] if each["delta"]]
                relayed += self.rewrite(msgspec.json.encode(chunk), deltas)
        return relayed


def decode_stream(chunks: list[Body]) -> Reply:
    """Join the chunks into the reply that the same request gives unstreamed, logprobs aside."""
    choices = [
        choice
        for chunk in chunks
        for choice in msgspec.convert(chunk.get("choices") or [], list[Choice], strict=False)
    ]
    if len(ended := {each.index or 0 for each in choices if each.finish_reason}) > 1:
        choices = [each for each in choices if (each.index or 0) == min(ended)]  # `n` was above 1.
    deltas = [choice.delta or {"content": choice.text} for choice in choices]
    message: Body = {
        key: "".join(str(delta.get(key) or "") for delta in deltas)
        for key in ("reasoning_content", "reasoning")
    }
    message["content"] = "".join(map(message_text, deltas))
    finish = next((each.finish_reason for each in reversed(choices) if each.finish_reason), None)
    latest = {key: value for chunk in chunks for key, value in chunk.items() if value}
    reply = decode(latest | {"choices": [{"message": message, "finish_reason": finish}]})
    return msgspec.structs.replace(reply, tool_calls=_join_calls(deltas))


def _join_calls(deltas: list[Body]) -> tuple[ToolCall, ...]:
    calls: dict[str, list[ToolCall]] = {}
    for delta in deltas:
        for piece in calls_in(delta):
            calls.setdefault(str(piece.get("index")), []).append(tool_call(piece))
    return tuple(
        ToolCall("".join(each.name for each in pieces), "".join(each.arguments for each in pieces))
        for pieces in calls.values()
    )


def as_chunks(reply: bytes, *, wants_usage: bool) -> list[bytes]:
    """A whole reply as the stream that it could have been."""
    head: Body = parse(reply) | {"object": "chat.completion.chunk"}
    choices, usage = shaped(head.pop("choices"), list[Body]), head.pop("usage", None)
    chunks = []
    for number, choice in enumerate(choices):
        delta: Body = {"role": "assistant"} | shaped(choice.pop("message", None) or {}, Body)
        for key in delta.keys() & {"tool_calls", "thinking_blocks"}:
            listed = shaped(delta[key] or [], list[Body])
            delta[key] = [each | {"index": index} for index, each in enumerate(listed)] or None
        index: Body = {"index": choice.get("index", number)}
        last: Body = index | {"delta": {}, "finish_reason": choice.get("finish_reason")}
        said = choice | index | {"delta": delta, "finish_reason": None}
        chunks += [head | {"choices": [said]}, head | {"choices": [last]}]
    if usage and wants_usage:
        chunks.append(head | {"choices": [], "usage": usage})
    return list(map(msgspec.json.encode, chunks))
