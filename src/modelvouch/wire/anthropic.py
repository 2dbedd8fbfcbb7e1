"""Anthropic's messages protocol."""

import json
from contextlib import suppress

import msgspec

from modelvouch.wire.chat import Body, ChatRequest, Message, Reply, ToolCall, Usage, message_text

_SYSTEM_ROLES = ("system", "developer")
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


def chat_path(base_path: str) -> str:
    return base_path.rstrip("/").removesuffix("/messages").removesuffix("/v1") + "/v1/messages"


def headers(api_key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": api_key} if api_key else {})


def encode(request: ChatRequest, model: str) -> Body:
    """Build a request body. The protocol has no logprobs, seed or JSON mode."""
    system = [message_text(m) for m in request.messages if m["role"] in _SYSTEM_ROLES]
    prefix = [{"role": "assistant", "content": request.prefix}] if request.prefix else []
    body: Body = {
        "model": model,
        "system": "\n".join(system) or None,
        "messages": [_turn(m) for m in request.messages + prefix if m["role"] not in _SYSTEM_ROLES],
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        # Some models refuse both settings together, and 1 is the default.
        "top_p": None if request.top_p == 1 else request.top_p,
        "stop_sequences": list(request.stop) or None,
        "stream": request.stream or None,
        "tools": list(map(_tool, request.tools)) or None,
        "tool_choice": {"type": "none"} if request.forbid_tools else None,
    }
    if schema := (request.response_format or {}).get("json_schema"):
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema["schema"]}}
    return {name: value for name, value in body.items() if value is not None}


def _tool(tool: Body) -> Body:
    return {"input_schema" if key == "parameters" else key: value for key, value in tool.items()}


def _turn(message: Message) -> Body:
    content = message.get("content")
    match message:
        case {"role": "tool", "tool_call_id": call}:
            result = {"type": "tool_result", "tool_use_id": call, "content": content}
            return {"role": "user", "content": [result]}
        case {"tool_calls": [{"id": call, "function": {"name": name, "arguments": str(text)}}]}:
            with suppress(ValueError):
                content = [
                    {"type": "tool_use", "id": call, "name": name, "input": json.loads(text)}
                ]
    return {"role": message["role"], "content": content}


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    thinking: str = ""
    name: str = ""
    input: object = None


class _Usage(msgspec.Struct):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None


def decode(document: object) -> Reply:
    """Read a reply, raising `ValueError` if it has another shape."""
    message = msgspec.convert(document, _Message, strict=False)
    return Reply(
        text="".join(block.text for block in message.content if block.type == "text"),
        finish_reason=_FINISH_REASONS.get(message.stop_reason or "", message.stop_reason),
        reasoning="".join(
            block.thinking or "[withheld]"
            for block in message.content
            if block.type in ("thinking", "redacted_thinking")
        ),
        model=message.model,
        usage=_usage(message.usage) if message.usage else None,
        tool_calls=tuple(
            ToolCall(block.name, json.dumps(block.input))
            for block in message.content
            if block.type == "tool_use"
        ),
    )


def join_chunks(chunks: list[Body]) -> Body:
    """The text of a stream, as the document that the same request gives unstreamed."""
    document: Body = {}
    blocks, usage = [], {}
    for chunk in chunks:
        match chunk:
            case {"type": "message_start", "message": dict(document)}:
                usage = msgspec.convert(document.get("usage") or {}, Body)
            case {"delta": {"type": "text_delta", "text": text}}:
                blocks.append({"type": "text", "text": text})
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                blocks.append({"type": "thinking", "thinking": text})
            case {"type": "message_delta", "delta": dict(delta)}:
                document |= delta
                counts = msgspec.convert(chunk.get("usage") or {}, Body)
                usage |= {name: count for name, count in counts.items() if count is not None}
    return document | {"content": blocks, "usage": usage or None}


def _usage(usage: _Usage) -> Usage:
    cached = usage.cache_read_input_tokens or 0
    return Usage(
        input_tokens=usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0),
        cached_tokens=cached,
        output_tokens=usage.output_tokens,
    )
