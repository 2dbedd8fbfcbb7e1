"""Writing replies and streams in the Responses protocol."""

from itertools import count
from typing import NamedTuple

from modelvouch.wire.chat import Body, Usage
from modelvouch.wire.protocols.clients.state import OWN
from modelvouch.wire.protocols.clients.translation import objects_in
from modelvouch.wire.protocols.clients.writing import ReplyPart, ReplyWriter
from modelvouch.wire.protocols.responses.native import CIPHER, wrapped

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
# What a response repeats of its request, and what stands there if the request has none.
_ECHOED: Body = {
    **dict.fromkeys(("instructions", "max_output_tokens", "temperature", "top_p", "reasoning")),
    "metadata": {},
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
}


class _Kind(NamedTuple):
    """How the events for one kind of an item's parts are named."""

    within: str  # the item's list
    part_event: str
    text_event: str
    key: str = "text"


_KINDS = {
    "output_text": _Kind("content", "content_part", "output_text"),
    "refusal": _Kind("content", "content_part", "refusal", "refusal"),
    "reasoning_text": _Kind("content", "content_part", "reasoning_text"),
    "summary_text": _Kind("summary", "reasoning_summary_part", "reasoning_summary_text"),
}


class _ItemEvents:
    """The events of one item, whose parts are those of `item`."""

    def __init__(self, item: Body, index: int) -> None:
        self._item, self._index = item, index
        self._place = {"item_id": item.get("id"), "output_index": index}
        self._is_a_call = item.get("type") == "function_call"
        self.parts = [
            (number, part)
            for within in ("summary", "content")
            for number, part in enumerate(objects_in(item.get(within)))
            if str(part.get("type")) in _KINDS
        ]

    def added(self) -> Body:
        emptied: Body = {_KINDS[part["type"]].within: [] for _, part in self.parts}
        item = self._item | emptied | ({"arguments": ""} if self._is_a_call else {})
        item |= {"status": "in_progress"} if "status" in item else {}
        return {"type": "response.output_item.added", "output_index": self._index, "item": item}

    def part_added(self, number: int, part: Body) -> Body:
        kind = _KINDS[part["type"]]
        return self._about(f"{kind.part_event}.added", kind, number, part=part | {kind.key: ""})

    def delta(self, text: object, number: int = 0, part: Body | None = None) -> Body:
        if not part:
            return {"type": "response.function_call_arguments.delta", **self._place, "delta": text}
        kind = _KINDS[part["type"]]
        return self._about(f"{kind.text_event}.delta", kind, number, delta=text)

    def part_done(self, number: int, part: Body) -> list[Body]:
        kind = _KINDS[part["type"]]
        return [
            self._about(f"{kind.text_event}.done", kind, number, **{kind.key: part.get(kind.key)}),
            self._about(f"{kind.part_event}.done", kind, number, part=part),
        ]

    def done(self) -> list[Body]:
        item = self._item
        last = {"type": "response.output_item.done", "output_index": self._index, "item": item}
        if not self._is_a_call:
            return [last]
        whole = {key: item.get(key) for key in ("name", "arguments")}
        return [{"type": "response.function_call_arguments.done", **self._place, **whole}, last]

    def whole(self) -> list[Body]:
        events = [self.added()]
        for number, part in self.parts:
            text = part.get(_KINDS[part["type"]].key)
            events += [self.part_added(number, part), self.delta(text, number, part)]
            events += self.part_done(number, part)
        if self._is_a_call:
            events.append(self.delta(self._item.get("arguments")))
        return events + self.done()

    def _about(self, name: str, kind: _Kind, number: int, **fields: object) -> Body:
        event = {"type": f"response.{name}", **self._place, f"{kind.within}_index": number}
        return event | fields | ({"logprobs": []} if name.startswith("output_text") else {})


def _first_events(response: Body) -> list[Body]:
    blank: Body = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    return [
        {"type": f"response.{name}", "response": response | blank}
        for name in ("created", "in_progress")
    ]


def _last_event(response: Body) -> Body:
    name = "incomplete" if response.get("status") == "incomplete" else "completed"
    return {"type": f"response.{name}", "response": response}


def as_events(response: Body, first_index: int = 0) -> list[Body]:
    """A whole reply as the stream that it could have been."""
    events = _first_events(response)
    for index, item in enumerate(objects_in(response.get("output")), first_index):
        events += _ItemEvents(item, index).whole()
    return [e | {"sequence_number": n} for n, e in enumerate([*events, _last_event(response)])]


class ResponsesWriter(ReplyWriter):
    def __init__(self, request: Body, reply_id: str, created: int) -> None:
        super().__init__(request, reply_id, created)
        self._numbers = count()
        self._events: _ItemEvents  # of the part that is open

    def _numbered(self, events: list[Body]) -> list[Body]:
        return [each | {"sequence_number": next(self._numbers)} for each in events]

    def _begin(self) -> list[Body]:
        return self._numbered(_first_events(self._reply(None)))

    def _opened(self, part: ReplyPart) -> list[Body]:
        index = len(self._parts) - 1
        events = self._events = _ItemEvents(self._item(index, part), index)
        return self._numbered([events.added(), *(events.part_added(*e) for e in events.parts)])

    def _grown(self, part: ReplyPart, text: str) -> list[Body]:
        return self._numbered(
            [self._events.delta(text, *next(iter(self._events.parts), (0, None)))]
        )

    def _closed(self, part: ReplyPart) -> list[Body]:
        index = len(self._parts) - 1
        events = _ItemEvents(self._item(index, part), index)
        parts = [event for each in events.parts for event in events.part_done(*each)]
        return self._numbered(parts + events.done())

    def _end(self, usage: Usage | None) -> list[Body]:
        return self._numbered([_last_event(self._reply(usage))])

    def _reply(self, usage: Usage | None) -> Body:
        reason, request = _INCOMPLETE.get(self._ending), self._request
        return {
            "id": f"resp_{self._id}{OWN}",
            "object": "response",
            "created_at": self._created,
            "model": self._model,
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(*each) for each in enumerate(self._parts)],
            "usage": usage and _counts(usage),
            "store": False,
            **{k: v if request.get(k) is None else request[k] for k, v in _ECHOED.items()},
        }

    def _item(self, index: int, part: ReplyPart) -> Body:
        name = f"{self._id}{index}{OWN}"
        if part.kind == "thought":
            summary = [{"type": "summary_text", "text": part.text}]
            cipher = {CIPHER: wrapped(part.signed)} if part.signed else {}
            return {"type": "reasoning", "id": f"rs_{name}", "summary": summary, **cipher}
        is_cut = self._ending in _INCOMPLETE and part is (self._waiting or self._parts)[-1]
        status = "incomplete" if is_cut else "completed"
        if part.kind == "call":
            call = {"call_id": part.id, "name": part.name, "arguments": part.text}
            return {"type": "function_call", "id": f"fc_{name}", "status": status, **call}
        said: Body = {"type": "output_text", "text": part.text, "annotations": []}
        content = [{"type": "refusal", "refusal": part.text} if part.kind == "refusal" else said]
        message = {"role": "assistant", "content": content}
        return {"type": "message", "id": f"msg_{name}", "status": status, **message}


def _counts(usage: Usage) -> Body:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
