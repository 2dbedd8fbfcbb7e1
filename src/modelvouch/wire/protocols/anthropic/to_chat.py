"""A client's request in Anthropic's protocol, translated to OpenAI's."""

from typing import Any

from msgspec.json import encode

from modelvouch.wire.chat import Body, Message
from modelvouch.wire.protocols.clients.translation import (
    Translation,
    content_of,
    kind_of,
    tool_result,
)

_SAME = ("model", "max_tokens", "stream", "temperature", "top_p", "top_k")
_CHOICES = {"auto": "auto", "none": "none", "any": "required"}
_EFFORT_BELOW = {4096: "low", 16384: "medium"}  # by a budget of tokens


def to_chat(request: Body) -> Translation:
    """Its messages are known to be objects with a role."""
    made = Translation()
    body, changes = made.body, made.changes
    system = _parts(request.get("system"), made, "system")
    messages = body["messages"] = []
    if system:
        messages.append({"role": "system", "content": content_of(system, "\n\n")})
    for message in request["messages"]:
        messages += _messages(message, made)
    if request["messages"][-1]["role"] == "assistant":
        made.refuse("messages", "an answer to continue, as a last message from the assistant is")
    for name, value in request.items():
        match name, value:
            case ("messages" | "system", _) | (_, None | []):
                pass
            case _ if name in _SAME:
                body[name] = value
            case "stop_sequences", _:
                body["stop"] = value
            case "metadata", dict():
                body |= {"user": value["user_id"]} if value.get("user_id") else {}
                made.drop_others(value, ("user_id",), name)
            case "tools", _:
                body[name] = [_tool(each, made) for each in made.listed(value, name)]
            case "tool_choice", _:
                body |= _choice(value, made) if request.get("tools") else {}
            case "thinking", {"type": "disabled"}:
                body["reasoning_effort"] = "none"
            case "thinking", {"type": "enabled", "budget_tokens": int(budget)}:
                effort = next((v for k, v in _EFFORT_BELOW.items() if budget < k), "high")
                body.setdefault("reasoning_effort", effort)
                changes.changed.add(name)
            case "output_config", dict():
                body |= _format(value.get("format"), made)
                if value.get("effort") and body.get("reasoning_effort") != "none":
                    body["reasoning_effort"] = value["effort"]
                made.drop_others(value, ("format", "effort"), name)
            case "output_format", _:
                body |= _format(value, made)
            case ("container" | "mcp_servers", _):
                made.refuse(name, f"`{name}`")
            case _:
                changes.dropped.add(name)
    return made


def _messages(message: Body, made: Translation) -> list[Message]:
    """More than one if it holds tool results, which are messages of their own in chat."""
    role, content = message["role"], message.get("content")
    if role not in ("user", "assistant", "system"):
        made.refuse("messages", "a message with this role")
    if isinstance(content, str):
        return [{"role": role, "content": content}]
    parts: list[Body] = []
    results, calls, thoughts = [], [], []
    for block in made.listed(content, "messages"):
        match block:
            case {"type": "tool_use", "id": str(id_), "name": str(name), "input": arguments}:
                function = {"name": name, "arguments": encode(arguments).decode()}
                calls.append({"id": id_, "type": "function", "function": function})
                made.drop_others(block, ("type", "id", "name", "input", "caller"), "messages")
            case {"type": "tool_result", "tool_use_id": str(id_)}:
                before = len(parts)
                results.append(tool_result(id_, _parts(block.get("content"), made), parts))
                made.changes.changed.update(["messages"] if len(parts) > before else [])
                made.drop_others(block, ("type", "tool_use_id", "content"), "messages")
            case {"type": "thinking", "thinking": str(thought)}:
                thoughts.append(thought)
            case {"type": "redacted_thinking"}:
                made.changes.dropped.add("messages.redacted_thinking")
            case _:
                parts.append(_part(block, made, "messages"))
    if results and not (parts or calls):
        return results
    joint = {"assistant": "", "system": "\n\n"}.get(role)
    said: Message = {"role": role, "content": content_of(parts, joint)}
    if calls:
        said |= {"content": said["content"] or None, "tool_calls": calls}
    if any(thoughts):
        said["reasoning_content"] = "".join(thoughts)
    return [*results, said]


def _parts(content: object, made: Translation, parameter: str = "messages") -> list[Body]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [_part(each, made, parameter) for each in made.listed(content, parameter)]


def _part(block: Body, made: Translation, parameter: str) -> Body:
    made.drop_others(block, ("type", "text", "source"), parameter)
    match block:
        case {"type": "text", "text": str(text)} | {
            "type": "document",
            "source": {"type": "text", "data": str(text)},
        }:
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"type": "url", "url": str(url)}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {
            "type": "image" | "document" as kind,
            "source": {"type": "base64", "media_type": str(media), "data": str(data)},
        }:
            url = f"data:{media};base64,{data}"
            if kind == "image":
                return {"type": "image_url", "image_url": {"url": url}}
            return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    stand_in = made.refuse_part(parameter, block)
    match block:
        case {"type": "search_result" | "compaction", "content": content} | {
            "source": {"type": "content", "content": content}
        }:  # It cannot be sent, but gates and judges must read it.
            said = content_of(_parts(content, made, parameter), "\n")
            return {"type": "text", "text": said} if isinstance(said, str) else stand_in
    return stand_in


def _tool(tool: Body, made: Translation) -> Body:
    if tool.get("type") not in (None, "custom") or not isinstance(tool.get("name"), str):
        made.refuse("tools", f"the tool {kind_of(tool)}")
    carried = ("name", "description", "strict")
    made.drop_others(tool, ("type", "input_schema", *carried), "tools")
    function = {key: tool[key] for key in carried if tool.get(key)}
    schema = tool.get("input_schema") or {"type": "object"}
    return {"type": "function", "function": function | {"parameters": schema}}


def _choice(choice: Any, made: Translation) -> Body:
    match choice:
        case {"type": "tool", "name": str(name)}:
            chosen: object = {"type": "function", "function": {"name": name}}
        case {"type": str(kind)} if kind in _CHOICES:
            chosen = _CHOICES[kind]
        case _:
            made.refuse("tool_choice", "this `tool_choice`")
            return {}
    serial = {"parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else {}
    return {"tool_choice": chosen, **serial}


def _format(wanted: object, made: Translation) -> Body:
    match wanted:
        case {"type": "json_schema", "schema": dict(schema)}:
            described = {"name": "reply", "schema": schema}
            return {"response_format": {"type": "json_schema", "json_schema": described}}
    if wanted is not None:
        made.refuse("output_config", "this output format")
    return {}
