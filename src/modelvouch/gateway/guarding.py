"""The guard between a reply and its client: screening it, and putting values back."""

from collections.abc import Iterator
from typing import Any

from msgspec.json import encode

from modelvouch.gateway.call import Call
from modelvouch.gateway.sinks import Passing, Sink
from modelvouch.guard.leaks import Known
from modelvouch.guard.policy import Banned, Policy, Screen
from modelvouch.guard.redaction import Redaction, strings_in
from modelvouch.guard.restoring import Restorer
from modelvouch.wire.chat import Body
from modelvouch.wire.translation.relay import parse, shaped
from modelvouch.wire.translation.replay import as_chunks

_TEXTS = ("content", "reasoning_content", "reasoning", "refusal")
_Field = str | int  # a text's name, or a tool call's index


class Withheld(Exception):
    """The policy has ended the reply, and the client has been told."""


def _refusal(policy: Policy, key: str) -> Body:
    said = {"content": policy.refusal} | ({"role": "assistant"} if key == "message" else {})
    return {"index": 0, key: said, "finish_reason": "content_filter"}


async def refuse(call: Call, sink: Sink, policy: Policy, created: float) -> None:
    """Answer with the template, as a model would."""
    reply = {
        "id": f"chatcmpl-{call.ids.request}",
        "object": "chat.completion",
        "created": int(created),
        "model": call.body["model"],
        "choices": [_refusal(policy, "message")],
        "usage": dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0),
    }
    data = encode(reply)
    await (
        sink.chunks(as_chunks(data, wants_usage=call.wants_usage))
        if call.stream
        else sink.whole(data)
    )


class Guarded(Passing):
    """`finish` must follow a stream."""

    def __init__(self, sink: Sink, call: Call, policy: Policy, redaction: Redaction | None) -> None:
        super().__init__(sink)
        self._call, self._policy = call, policy
        self._redaction = redaction if redaction and redaction.values else None
        self._known = Known(strings_in(call.body))
        self._filters: dict[tuple[int, _Field], list[Screen | Restorer]] = {}
        self._head: Body = {}

    async def whole(self, data: bytes) -> None:
        reply = parse(data)
        try:
            for choice in reply["choices"]:
                for field, holder, key in _texts(choice.get("message")):
                    holder[key] = _through(self._new_filters(field), holder[key], last=True)
        except Banned:
            self._call.flag("banned")
            reply["choices"] = [_refusal(self._policy, "message")]
        await self._sink.whole(encode(reply))

    async def chunks(self, events: list[bytes]) -> None:
        guarded: list[Body] = []
        try:
            for event in events:
                guarded += self._guard(parse(event))
        except Banned:
            await self._cut_off(guarded)
        await self._sink.chunks(list(map(encode, guarded)))

    async def finish(self) -> None:
        """Release what is still held, for a stream that ended with no finish reason."""
        try:
            rest = [
                c for index in {index for index, _ in self._filters} for c in self._flush(index)
            ]
        except Banned:
            await self._cut_off([])
        if rest:
            await self._sink.chunks(list(map(encode, rest)))

    async def _cut_off(self, before: list[Body]) -> None:
        self._call.flag("banned")
        last = self._head | {"choices": [_refusal(self._policy, "delta")]}
        await self._sink.chunks(list(map(encode, [*before, last])))
        raise Withheld

    def _guard(self, chunk: Body) -> list[Body]:
        """What was held goes out before the chunk that finishes its choice."""
        self._head = {key: chunk.get(key) for key in ("id", "object", "created", "model")}
        flushed = []
        for choice in chunk.get("choices") or ():
            index, last = choice.get("index") or 0, bool(choice.get("finish_reason"))
            if self._policy.strict:
                choice.pop("logprobs", None)  # They would spell out what is being held back.
            for field, holder, key in _texts(choice.get("delta")):
                if (index, field) not in self._filters:
                    self._filters[index, field] = self._new_filters(field)
                holder[key] = _through(self._filters[index, field], holder[key], last=last)
            flushed += self._flush(index) if last else []
        return [*flushed, chunk]

    def _flush(self, index: int) -> list[Body]:
        chunks = []
        for field in [field for choice, field in self._filters if choice == index]:
            if text := _through(self._filters.pop((index, field)), "", last=True):
                call = {"index": field, "function": {"arguments": text}}
                delta = {field: text} if isinstance(field, str) else {"tool_calls": [call]}
                choice = {"index": index, "delta": delta, "finish_reason": None}
                chunks.append(self._head | {"choices": [choice]})
        return chunks

    def _new_filters(self, field: _Field) -> list[Screen | Restorer]:
        filters: list[Screen | Restorer] = []
        if self._policy.strict:
            filters.append(Screen(self._policy, self._known))
        if self._redaction:
            wanted = (self._call.body.get("response_format") or {}).get("type", "text")
            in_json = isinstance(field, int) or (field == "content" and wanted != "text")
            filters.append(Restorer(self._redaction, in_json=in_json))
        return filters


def _through(filters: list[Screen | Restorer], text: str, *, last: bool) -> str:
    for each in filters:
        text = each.feed(text, last=last)
    return text


def _texts(message: Body | None) -> Iterator[tuple[_Field, Body, str]]:
    """Each text's field, and where it is."""
    message = message or {}
    for key in _TEXTS:
        if isinstance(message.get(key), str):
            yield key, message, key
    if isinstance(parts := message.get("content"), list):
        yield from (
            ("content", p, "text")
            for p in parts
            if isinstance(p, dict) and isinstance(p.get("text"), str)
        )
    for number, call in enumerate(shaped(message.get("tool_calls") or [], list[Any])):
        match call:
            case {"function": {"arguments": str()} as function}:
                yield shaped(call.get("index", number), int), function, "arguments"
