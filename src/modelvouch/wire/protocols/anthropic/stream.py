"""Anthropic's streams as OpenAI's, for the gateway's clients and for audits alike."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec.json import encode

from modelvouch.wire.chat import Body, Reply, Usage
from modelvouch.wire.documents import shaped
from modelvouch.wire.protocols.anthropic.reply import (
    THOUGHTS,
    WITHHELD,
    ContentBlock,
    MessageHead,
    as_completion,
    as_openai_usage,
    finish_reason,
    usage_of,
)
from modelvouch.wire.protocols.openai import stream as openai


class _AnthropicEvent(msgspec.Struct):
    type: str = ""
    index: int = 0
    message: MessageHead | None = None
    content_block: ContentBlock | None = None
    delta: ContentBlock | None = None
    usage: Body | None = None


@dataclass
class _OpenBlock:
    block: ContentBlock
    number: int  # among the tool calls, or among the thoughts
    pieces: list[str] = field(default_factory=list)
    has_arguments: bool = False


class _EventTranslator:
    """Turns each event of one stream into OpenAI's chunks."""

    def __init__(self, created: int = 0) -> None:
        self.ended = False
        self.thoughts = 0
        self.counts: Body = {}
        self._head: Body = {"id": "", "created": created, "model": ""}
        self._open: dict[int, _OpenBlock] = {}
        self._calls = 0

    def chunks(self, document: Body) -> list[Body]:
        if not str(document.get("type")).startswith(("message_", "content_block_")):
            return []  # A ping, or a kind of event that is newer than this code.
        event = shaped(document, _AnthropicEvent)
        match event.type:
            case "content_block_delta" if event.delta:
                return self._grow(self._open.get(event.index), event.delta)
            case "content_block_start" if event.content_block:
                return self._start(event.index, event.content_block)
            case "content_block_stop" if event.index in self._open:
                return self._stop(self._open.pop(event.index))
            case "message_start" if message := event.message:
                self._head |= {"id": message.id or "", "model": message.model or ""}
                self.counts = message.usage or {}
                return self._delta({"role": "assistant", "content": ""})
            case "message_delta" if event.delta:
                self.counts |= {k: v for k, v in (event.usage or {}).items() if v is not None}
                return self._finish(event.delta.stop_reason) if event.delta.stop_reason else []
            case "message_stop":
                self.ended = True
        return []

    def _start(self, index: int, block: ContentBlock) -> list[Body]:
        if block.type == "tool_use":
            # Anthropic's index counts text and thinking too.
            self._open[index] = _OpenBlock(block, self._calls)
            self._calls += 1
            return self._delta({"tool_calls": [{"index": self._calls - 1, **block.as_call("")}]})
        if block.type in THOUGHTS:
            self._open[index] = _OpenBlock(block, self.thoughts)
            self.thoughts += 1
        return self._grow(
            self._open.get(index), ContentBlock(text=block.text, thinking=block.thinking)
        )

    def _grow(self, opened: _OpenBlock | None, delta: ContentBlock) -> list[Body]:
        if delta.text:
            return self._delta({"content": delta.text})
        if opened and delta.partial_json:
            opened.has_arguments |= not delta.partial_json.isspace()
            return self._arguments(opened, delta.partial_json)
        if delta.thinking:
            if opened:
                opened.pieces.append(delta.thinking)
            return self._delta({"reasoning_content": delta.thinking})
        if opened and delta.signature:
            opened.block.signature = delta.signature
        return []

    def _stop(self, opened: _OpenBlock) -> list[Body]:
        block = opened.block
        if block.type == "tool_use":  # A call with no arguments streams none, which is no JSON.
            unsent = encode(block.input or {}).decode()
            return [] if opened.has_arguments else self._arguments(opened, unsent)
        block.thinking = "".join(opened.pieces)
        return self._delta({"thinking_blocks": [{"index": opened.number, **block.as_thought()}]})

    def _finish(self, stop_reason: str) -> list[Body]:
        chunks = self._delta({}, finish_reason(stop_reason))
        if usage := as_openai_usage(self.counts):
            chunks += self._chunk({"choices": [], "usage": usage})
        return chunks

    def _arguments(self, opened: _OpenBlock, text: str) -> list[Body]:
        call = {"index": opened.number, "function": {"arguments": text}}
        return self._delta({"tool_calls": [call]})

    def _delta(self, delta: Body, finish: str | None = None) -> list[Body]:
        return self._chunk({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _chunk(self, fields: Body) -> list[Body]:
        return [{**self._head, "object": "chat.completion.chunk", **fields}]


class AnthropicRelay(openai.TranslatingRelay):
    @cached_property
    def _translator(self) -> _EventTranslator:
        return _EventTranslator(self._created)

    def completion(self, document: Body) -> Body:
        completion = as_completion(document, self._created)
        try:
            return super().completion(completion)
        finally:  # OpenAI's shape has no place for the writes that are kept for an hour.
            self.usage = _plausible(document.get("usage") or {})

    def chunks(self, document: Body) -> list[Body]:
        chunks = super().chunks(document)
        if (kind := document.get("type")) == "message_start":
            self.early_usage = _plausible(self._translator.counts)
        elif kind == "message_delta" and self.usage:
            self.usage = _plausible(self._translator.counts)
        self.ended = self._translator.ended
        return chunks

    def is_progress(self, document: Body) -> bool:
        match document:
            case {"content_block": {"type": "text"}} | {"delta": {"type": "text_delta"}}:
                return False
        return document.get("type") in ("content_block_start", "content_block_delta")

    def _as_chunks(self, document: Body) -> list[Body]:
        return self._translator.chunks(document)


def _plausible(counts: Body) -> Usage | None:
    usage = usage_of(counts)
    return usage if usage and usage.is_plausible else None


def decode_stream(events: list[Body]) -> Reply:
    translator = _EventTranslator()
    reply = openai.decode_stream([chunk for each in events for chunk in translator.chunks(each)])
    reasoning = reply.reasoning or WITHHELD * translator.thoughts
    usage = usage_of(translator.counts)
    if usage and not reply.finish_reason:  # It was cut short before its output was counted.
        pieces = sum(each.get("type") == "content_block_delta" for each in events)
        usage = msgspec.structs.replace(usage, output_tokens=max(usage.output_tokens, pieces))
    return msgspec.structs.replace(reply, reasoning=reasoning, usage=usage)
