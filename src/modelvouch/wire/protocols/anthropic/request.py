"""Requests in Anthropic's protocol, translated from OpenAI's."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from modelvouch.wire.bounds import check_bounds
from modelvouch.wire.chat import SYSTEM_ROLES, Body, Changes, ChatRequest, Message, Untranslatable
from modelvouch.wire.protocols.openai import request as openai

_SAME = ("model", "max_tokens", "stream", "thinking", "top_k", "cache_control")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_MESSAGE_KEYS = {"role", "content", "tool_calls", "tool_call_id", "thinking_blocks"}
_DATA_URL = re.compile(r"data:([\w/+.-]+)(?:;[\w=-]+)*?;base64,")


def chat_path(base_path: str) -> str:
    return base_path.rstrip("/").removesuffix("/messages").removesuffix("/v1") + "/v1/messages"


def headers(api_key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": api_key} if api_key else {})


def encode(request: ChatRequest, model: str) -> Body:
    """Build a request body. The protocol has no logprobs, seed or JSON mode."""
    worded = openai.encode(msgspec.structs.replace(request, prefix_style="plain"), model)
    try:
        body = translate(worded | {"stream": request.stream or None}, Changes())
    except Untranslatable:
        return worded  # The host's refusal then becomes evidence, like any other.
    # A probe needs to see the host's own answer to a temperature that is out of range.
    return body if request.temperature is None else body | {"temperature": request.temperature}


def translate(request: Body, changes: Changes) -> Body:
    """`max_tokens` must be there already."""
    body = _conversation(request["messages"], changes)
    choice: Body = {}
    for name, value in request.items():
        match name, value:
            case ("messages" | "stream_options", _) | (_, None):
                pass
            case ("n" | "top_p", 1) | ("presence_penalty" | "frequency_penalty", 0):
                pass  # These are the defaults. Some models refuse top_p beside a temperature.
            case ("logprobs" | "store", False) | ("parallel_tool_calls", True):
                pass
            case ("response_format", {"type": "text"}) | ("tools" | "stop", []):
                pass
            case ("n" | "functions" | "audio", _):
                raise Untranslatable(name, f"`{name}`")
            case "temperature", int() | float() if value > 1:
                body[name] = 1
                changes.changed.add(name)
            case _ if name in (*_SAME, "temperature", "top_p"):
                body[name] = value
            case "stop", str() | list():
                stops = [value] if isinstance(value, str) else value
                # Anthropic refuses one that is all white space.
                if kept := [each for each in stops if str(each).strip()]:
                    body["stop_sequences"] = kept
                if kept != stops:
                    (changes.changed if kept else changes.dropped).add(name)
            case "user" | "safety_identifier", str():
                body["metadata"] = {"user_id": value}
            case "tools", _:
                body["tools"] = [_tool(each) for each in _listed(value, name)]
            case "tool_choice", _:
                choice |= _choice(value)
            case "parallel_tool_calls", False:
                choice["disable_parallel_tool_use"] = True
            case "response_format", {"json_schema": {"schema": schema}}:
                output = {"type": "json_schema", "schema": schema}
                body.setdefault("output_config", {})["format"] = output
            case "reasoning_effort", "none":
                body.setdefault("thinking", {"type": "disabled"})
            case "reasoning_effort", _ if value in _EFFORTS:
                body.setdefault("output_config", {})["effort"] = value
            case _:
                changes.dropped.add(name)
    if choice and "tools" in body:
        forbidden = choice.get("type") == "none"
        body["tool_choice"] = {"type": "none"} if forbidden else {"type": "auto"} | choice
    return body


def _conversation(messages: list[Message], changes: Changes) -> Body:
    """`system` and `messages`. Neighbours of one role are joined, as tool results have to be."""
    system: list[Body] = []
    turns: list[Body] = []
    for message in messages:
        role, blocks = message["role"], _blocks_of(message, changes)
        extras = {key for key, value in message.items() if value} - _MESSAGE_KEYS
        if "thinking_blocks" in message:
            extras.discard("reasoning_content")  # The blocks hold the same text.
        changes.dropped.update(f"messages.{key}" for key in extras)
        if role in SYSTEM_ROLES:
            system += blocks
            if turns:
                changes.changed.add("messages")
        elif turns and turns[-1]["role"] == ("user" if role == "tool" else role):
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": "user" if role == "tool" else role, "content": blocks})
    body: Body = {"messages": [turn | {"content": _plain(turn["content"])} for turn in turns]}
    if any(each["type"] != "text" for each in system):
        raise Untranslatable("messages", "a system message that is not text")
    if any("cache_control" in each for each in system):
        body["system"] = system
    elif system:
        body["system"] = "\n".join(each["text"] for each in system)
    return body


def _plain(blocks: list[Body]) -> list[Body] | str:
    match blocks:
        case [{"type": "text", "text": str(text), **rest}] if not rest:
            return text
    return blocks


def _blocks_of(message: Message, changes: Changes) -> list[Body]:
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    blocks = [_block(each, changes) for each in _listed(parts, "messages")]
    # Anthropic refuses a block that has no text.
    blocks = [each for each in blocks if each["type"] != "text" or each["text"].strip()]
    match message:
        case {"role": "tool", "tool_call_id": str(call)}:
            result = {"type": "tool_result", "tool_use_id": tool_use_id(call)}
            return [result | {"content": _plain(blocks)} if blocks else result]
        case {"role": "assistant"}:
            thoughts = map(_thought, _listed(message.get("thinking_blocks"), "messages"))
            calls = map(_call, _listed(message.get("tool_calls"), "messages"))
            return [*thoughts, *blocks, *calls]
        case {"role": "user" | "system" | "developer"}:
            return blocks
    raise Untranslatable("messages", "a message with this role, or a tool result with no id")


def _block(part: Body, changes: Changes) -> Body:
    cache = {"cache_control": part["cache_control"]} if "cache_control" in part else {}
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text, **cache}
        case {"type": "image_url", "image_url": {"url": str(url)} as image}:
            if image.get("detail") not in (None, "auto"):
                changes.dropped.add("messages.image_url.detail")
            return {"type": "image", "source": _source(url), **cache}
        case {"type": "file", "file": {"file_data": str(url)}} if _DATA_URL.match(url):
            return {"type": "document", "source": _source(url), **cache}
    raise Untranslatable("messages", "content other than text, images and inline files")


def _source(url: str) -> Body:
    if match := _DATA_URL.match(url):
        return {"type": "base64", "media_type": match[1], "data": url[match.end() :]}
    return {"type": "url", "url": url}


def _thought(block: Body) -> Body:
    return {key: value for key, value in block.items() if key != "index"}


def _call(call: Body) -> Body:
    match call:
        case {"id": str(id_), "function": {"name": str(name), "arguments": str(text)}}:
            with suppress(ValueError):
                check_bounds(text.encode())  # Inside a string, it escaped the body's limits.
                arguments = msgspec.json.decode(text or "{}", type=dict[str, Any])
                return {
                    "type": "tool_use",
                    "id": tool_use_id(id_),
                    "name": name,
                    "input": arguments,
                }
    raise Untranslatable("messages", "a tool call whose arguments are not a JSON object")


def tool_use_id(text: str) -> str:
    """Other makers' ids can hold characters that Anthropic refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda match: f"_{ord(match[0]):x}", text)


def _tool(tool: Body) -> Body:
    match tool:
        case {"type": "function", "function": {"name": str()} as function}:
            merged = {**tool, **function}
            keys = ("name", "description", "strict", "cache_control")
            kept = {key: merged[key] for key in keys if merged.get(key)}
            return kept | {"input_schema": merged.get("parameters") or {"type": "object"}}
    raise Untranslatable("tools", "a tool that is not a function")


def _choice(choice: object) -> Body:
    match choice:
        case str() if choice in _CHOICES:
            return {"type": _CHOICES[choice]}
        case {"type": "function", "function": {"name": str(name)}}:
            return {"type": "tool", "name": name}
    raise Untranslatable("tool_choice", "this `tool_choice`")


def _listed(value: object, parameter: str) -> list[Body]:
    try:
        return msgspec.convert(value or [], list[Body])
    except msgspec.ValidationError:
        raise Untranslatable(parameter, f"`{parameter}` of this shape") from None
