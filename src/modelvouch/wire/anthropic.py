"""Anthropic's messages protocol."""

import msgspec

from modelvouch.wire.chat import Body, ChatRequest, Reply, Usage, message_text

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
    """Build a request body. The protocol has no logprobs, so asking for them has no effect."""
    system = [message_text(m) for m in request.messages if m["role"] in _SYSTEM_ROLES]
    prefix = [{"role": "assistant", "content": request.prefix}] if request.prefix else []
    body = {
        "model": model,
        "system": "\n".join(system) or None,
        "messages": [
            {"role": m["role"], "content": m.get("content")}
            for m in request.messages + prefix
            if m["role"] not in _SYSTEM_ROLES
        ],
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        # Some models refuse both settings together, and 1 is the default.
        "top_p": None if request.top_p == 1 else request.top_p,
    }
    return {name: value for name, value in body.items() if value is not None}


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    thinking: str = ""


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
    )


def _usage(usage: _Usage) -> Usage:
    cached = usage.cache_read_input_tokens or 0
    return Usage(
        input_tokens=usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0),
        cached_tokens=cached,
        output_tokens=usage.output_tokens,
    )
