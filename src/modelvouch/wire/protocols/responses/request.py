"""Requests in the Responses protocol, translated from chat completions."""

import msgspec

from modelvouch.wire.chat import Body, Changes, ChatRequest, Message, Untranslatable, message_text
from modelvouch.wire.protocols.openai import request as openai

LIMIT = "max_output_tokens"
_LEAST_LIMIT = 16  # OpenAI refuses a lower one.
_SAME = frozenset(
    {"model", "stream", "temperature", "top_p", "top_logprobs", "parallel_tool_calls", "store"}
    | {"user", "safety_identifier", "metadata", "service_tier"}
    | {"prompt_cache_key", "prompt_cache_retention"}
)
_MESSAGE_KEYS = {"role", "content", "tool_calls", "tool_call_id", "refusal"}


def chat_path(base_path: str) -> str:
    return base_path.rstrip("/").removesuffix("/responses") + "/responses"


def encode(request: ChatRequest, model: str) -> Body:
    """Build a request body. The protocol has no seed and no stop sequences."""
    worded = openai.encode(msgspec.structs.replace(request, prefix_style="plain"), model)
    try:
        body = translate(worded, Changes())
    except Untranslatable:
        return worded  # The host's refusal then becomes evidence, like any other.
    return body | {LIMIT: request.max_tokens}  # A longer answer would not compare with another's.


def thinking_switch(switch: Body) -> Body:
    effort = switch.get("reasoning_effort")
    return {"reasoning": {"effort": effort}} if effort else switch


def translate(request: Body, changes: Changes) -> Body:
    items = [item for each in request["messages"] for item in _items(each, changes)]
    body: Body = {"input": items, "store": False}  # A chat request is not stored unless it asks.
    for name, value in request.items():
        match name, value:
            case ("messages" | "stream_options", _) | (_, None):
                pass
            case ("n", 1) | ("presence_penalty" | "frequency_penalty", 0):
                pass
            case ("logprobs", False) | ("response_format", {"type": "text"}) | (_, []):
                pass
            case ("n" | "functions" | "audio", _):
                raise Untranslatable(name, f"`{name}`")
            case _ if name in _SAME:
                body[name] = value
            case ("max_tokens" | "max_completion_tokens", int()) if value > 0:
                body[LIMIT] = max(value, _LEAST_LIMIT)
                changes.changed.update(["max_tokens"] if value < _LEAST_LIMIT else [])
            case "logprobs", True:
                body["include"] = ["message.output_text.logprobs"]
            case "tools", list():
                body[name] = list(map(_tool, value))
            case "tool_choice", str():
                body[name] = value
            case "tool_choice", {"type": "function", "function": {"name": str(chosen)}}:
                body[name] = {"type": "function", "name": chosen}
            case ("tools" | "tool_choice", _):
                raise Untranslatable(name, f"this `{name}`")
            case "response_format", {"json_schema": dict(described)}:
                wanted = {"name": "reply", "strict": False, **described, "type": "json_schema"}
                body.setdefault("text", {})["format"] = wanted
            case "response_format", {"type": "json_object"}:
                body.setdefault("text", {})["format"] = value
            case "verbosity", _:
                body.setdefault("text", {})[name] = value
            case "reasoning_effort", _:
                body["reasoning"] = {"effort": value}
            case _:
                changes.dropped.add(name)
    return body


def _items(message: Message, changes: Changes) -> list[Body]:
    changes.dropped.update(
        f"messages.{key}" for key, value in message.items() if value and key not in _MESSAGE_KEYS
    )
    match message:
        case {"role": "tool", "tool_call_id": str(call)}:
            return [{"type": "function_call_output", "call_id": call, "output": _content(message)}]
        case {"role": "assistant"}:
            text = message_text(message) or message.get("refusal")
            parts: list[Body] = [{"type": "output_text", "text": text, "annotations": []}]
            said = [{"type": "message", "role": "assistant", "content": parts}] if text else []
            return [*said, *map(_call, message.get("tool_calls") or ())]
        case {"role": "user" | "system" | "developer" as role}:
            return [{"type": "message", "role": role, "content": _content(message)}]
    raise Untranslatable("messages", "a message with this role, or a tool result with no id")


def _content(message: Message) -> str | list[Body]:
    content = message.get("content") or ""
    return list(map(_part, content)) if isinstance(content, list) else str(content)


def _part(part: object) -> Body:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} as image}:
            return {
                "type": "input_image",
                "image_url": url,
                "detail": image.get("detail") or "auto",
            }
        case {"type": "file", "file": dict(file)}:
            return {**file, "type": "input_file"}
    raise Untranslatable("messages", "content other than text, images and files")


def _call(call: object) -> Body:
    match call:
        case {"id": str(id_), "function": {"name": str(name), "arguments": str(arguments)}}:
            return {"type": "function_call", "call_id": id_, "name": name, "arguments": arguments}
    raise Untranslatable("messages", "a tool call that is not a function's")


def _tool(tool: object) -> Body:
    """Here a function is strict unless it says otherwise."""
    match tool:
        case {"type": "function", "function": {"name": str()} as function}:
            schema = function.get("parameters") or {"type": "object", "properties": {}}
            strict = bool(function.get("strict"))
            return {**function, "type": "function", "parameters": schema, "strict": strict}
    raise Untranslatable("tools", "a tool that is not a function")
