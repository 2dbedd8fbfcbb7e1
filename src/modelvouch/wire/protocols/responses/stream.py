"""Streams of the Responses protocol as chat completions', for the gateway and for audits alike."""

from functools import cached_property
from typing import Any

import msgspec

from modelvouch.wire.chat import Body, Reply
from modelvouch.wire.documents import shaped
from modelvouch.wire.failures import ErrorInside
from modelvouch.wire.protocols.openai import stream as openai
from modelvouch.wire.protocols.responses.reply import (
    OutputItem,
    ResponseHead,
    as_completion,
    message_of,
)

LAST_EVENTS = ("response.completed", "response.incomplete")
_FIELDS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "reasoning_content",
    "response.reasoning_summary_text.delta": "reasoning_content",
}
_ITEM_EVENTS = ("response.output_item.added", "response.output_item.done")
_ARGUMENTS = "response.function_call_arguments.delta"
_READ = {*_FIELDS, *_ITEM_EVENTS, *LAST_EVENTS, _ARGUMENTS, "response.created", "response.failed"}
_NO_PROGRESS = ("response.created", "response.queued", "response.in_progress", *LAST_EVENTS)


class _ResponsesEvent(msgspec.Struct):
    type: str
    delta: str = ""
    item_id: str | None = None
    output_index: int | None = None
    summary_index: int = 0
    logprobs: Any = None
    item: OutputItem | None = None
    response: ResponseHead | None = None


class _EventTranslator:
    """Turns each event of one stream into chunks."""

    def __init__(self, created: int = 0) -> None:
        self.ended = False
        self._head: Body = {"id": "", "created": created, "model": ""}
        self._role = {"role": "assistant"}
        self._numbers: dict[object, int] = {}  # of the calls, by their items' ids and indexes
        self._have_arguments: list[bool] = []
        self._said: set[str] = set()  # the fields that have had text
        self._summary: object = None  # which was the latest

    def chunks(self, document: Body) -> list[Body]:
        if (kind := str(document.get("type"))) == "error":
            raise ErrorInside(document)
        if kind not in _READ:
            return []
        event = shaped(document, _ResponsesEvent)
        if response := event.response:
            self._head |= {"id": response.id or "", "model": response.model or ""}
        if kind in _FIELDS:
            return self._text(_FIELDS[kind], event)
        if kind == _ARGUMENTS and self._have_arguments:
            number = self._number(event.item_id, event.output_index)
            return self._arguments(
                len(self._have_arguments) - 1 if number is None else number, event.delta
            )
        if kind in _ITEM_EVENTS and event.item and event.item.is_a_call:
            return self._call(event.item, event.output_index, is_done=kind.endswith("done"))
        if kind in LAST_EVENTS or kind == "response.failed":
            response = response or ResponseHead()
            response.status = kind.removeprefix("response.")
            return self._finish(response)
        return self._delta({"content": ""}) if kind == "response.created" else []

    def _text(self, field: str, event: _ResponsesEvent) -> list[Body]:
        if not (text := event.delta):
            return []
        if field == "reasoning_content":
            summary = event.item_id, event.summary_index
            text = "\n\n" * (field in self._said and summary != self._summary) + text
            self._summary = summary
        self._said.add(field)
        chunks = self._delta({field: text})
        if event.logprobs:
            chunks[0]["choices"][0]["logprobs"] = {"content": event.logprobs}
        return chunks

    def _number(self, *keys: object) -> int | None:
        return next((self._numbers[key] for key in keys if key in self._numbers), None)

    def _call(self, item: OutputItem, index: int | None, *, is_done: bool) -> list[Body]:
        chunks, keys = [], [key for key in (item.call_id, item.id, index) if key not in (None, "")]
        if (number := self._number(*keys[:1])) is None:
            number = len(self._have_arguments)
            self._have_arguments.append(False)
            self._numbers |= dict.fromkeys(keys, number)
            opening = {"index": number, **item.as_call(is_whole=False)}
            chunks = self._delta({"tool_calls": [opening]})
        if is_done and not self._have_arguments[number]:
            chunks += self._arguments(number, item.function["arguments"] or "{}")
        return chunks

    def _arguments(self, number: int, text: str) -> list[Body]:
        self._have_arguments[number] |= bool(text)
        call = {"index": number, "function": {"arguments": text}}
        return self._delta({"tool_calls": [call]}) if text else []

    def _finish(self, response: ResponseHead) -> list[Body]:
        """With whatever the response holds that was not streamed."""
        items, chunks = response.output or [], []
        response.finish_reason(has_calls=False)
        whole = message_of(items)
        if unsaid := {k: whole[k] for k in set(_FIELDS.values()) - self._said if whole.get(k)}:
            chunks += self._delta(unsaid)
        if not self._have_arguments:
            for item in items:
                chunks += self._call(item, None, is_done=True) if item.is_a_call else []
        chunks += self._delta({}, response.finish_reason(has_calls=bool(self._have_arguments)))
        self.ended = True
        if usage := response.chat_usage:
            chunks += self._chunk({"choices": [], "usage": usage})
        return chunks

    def _delta(self, delta: Body, finish: str | None = None) -> list[Body]:
        delta, self._role = self._role | delta, {}
        return self._chunk({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _chunk(self, fields: Body) -> list[Body]:
        return [{**self._head, "object": "chat.completion.chunk", **fields}]


class ResponsesRelay(openai.TranslatingRelay):
    @cached_property
    def _translator(self) -> _EventTranslator:
        return _EventTranslator(self._created)

    def _as_completion(self, document: Body) -> Body:
        return as_completion(document, self._created)

    def _as_chunks(self, document: Body) -> list[Body]:
        chunks = self._translator.chunks(document)
        self.ended = self._translator.ended
        return chunks

    def is_progress(self, document: Body) -> bool:
        match document:
            case {"item": {"type": "message"}} | {"part": {"type": "output_text"}}:
                return False
        kind = str(document.get("type"))
        return kind.startswith("response.") and kind not in _NO_PROGRESS


def decode_stream(events: list[Body]) -> Reply:
    translator = _EventTranslator()
    return openai.decode_stream([chunk for each in events for chunk in translator.chunks(each)])
