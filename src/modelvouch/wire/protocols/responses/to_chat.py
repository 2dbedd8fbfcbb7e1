"""A client's request in the Responses protocol, translated to chat completions."""

from msgspec.json import encode

from modelvouch.wire.chat import Body, Message, saying
from modelvouch.wire.protocols.clients.translation import (
    Translation,
    content_of,
    kind_of,
    objects_in,
    tool_result,
)
from modelvouch.wire.protocols.responses.native import CIPHER, HOSTED_FIELDS, PREVIOUS, unwrapped
from modelvouch.wire.protocols.responses.tools import OTHER_CALLS, as_function, name_of, tools_in

_SAME = ("model", "stream", "temperature", "top_p", "user", "safety_identifier", "prompt_cache_key")


def to_chat(request: Body) -> Translation:
    made = Translation()
    body, changes = made.body, made.changes
    body["messages"] = _conversation(request, made) or saying("")
    for name, value in request.items():
        match name, value:
            case ("input" | "instructions" | "stream_options", _) | (_, None | []):
                pass
            case ("store" | "background", False) | ("truncation", "disabled"):
                pass
            case "include", ["reasoning.encrypted_content"]:
                pass
            case _ if name in _SAME:
                body[name] = value
            case _ if name in (PREVIOUS, *HOSTED_FIELDS):
                made.refuse(name, f"`{name}`")
            case "max_output_tokens", _:
                body["max_tokens"] = value
            case "tools", _:
                for tool in made.listed(value, name):
                    if tool.get("type") != "function" or not isinstance(tool.get("name"), str):
                        made.refuse(name, f"the tool {kind_of(tool)}")
            case ("tool_choice" | "parallel_tool_calls", _) if not request.get("tools"):
                pass
            case ("tool_choice", "auto" | "none" | "required") | ("parallel_tool_calls", _):
                body[name] = value
            case "tool_choice", {"type": "function", "name": str(chosen)}:
                body[name] = {"type": "function", "function": {"name": chosen}}
            case "tool_choice", _:
                made.refuse(name, "this `tool_choice`")
            case "text", dict():
                body |= _format(value.get("format"), made)
                body |= {"verbosity": value["verbosity"]} if value.get("verbosity") else {}
            case "reasoning", dict():
                body |= {"reasoning_effort": value["effort"]} if value.get("effort") else {}
                made.drop_others(value, ("effort",), name)
            case _:
                changes.dropped.add(name)
    if tools := [_tool(each, made) for each in tools_in(request)]:
        body["tools"] = tools
    return made


def _conversation(request: Body, made: Translation) -> list[Message]:
    given = request.get("input")
    items = saying(given) if isinstance(given, str) else made.listed(given, "input")
    if instructions := request.get("instructions"):
        items = [{"role": "system", "content": instructions}, *items]
    messages: list[Message] = []
    attached: list[Body] = []

    def attach() -> None:
        if attached:
            messages.append({"role": "user", "content": attached[:]})
            made.changes.changed.add("input")
            attached.clear()

    for item in (_as_a_functions(each, made) for each in items):
        match item:
            case {"type": "function_call_output", "call_id": str(call)}:
                messages.append(tool_result(call, _parts(item.get("output"), made), attached))
                continue
        attach()
        match item:
            case {"type": "function_call" | "reasoning"} | {"role": "assistant"}:
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": ""})
                _add_to_answer(messages[-1], item, made)
            case {"role": "user"}:
                content = content_of(_parts(item.get("content"), made))
                messages.append({"role": "user", "content": content})
            case {"role": "system" | "developer"}:
                # Many chat templates take one system message, and know no developer.
                is_second = [each["role"] for each in messages[:2]] == ["system"]
                parts = _parts(item.get("content"), made)
                if is_second and isinstance(first := messages[0]["content"], str):
                    parts, messages = [{"type": "text", "text": first}, *parts], []
                messages.append({"role": "system", "content": content_of(parts, "\n\n")})
            case _:
                made.refuse("input", f"an item of the type {kind_of(item)}")
    attach()
    return messages


def _as_a_functions(item: Body, made: Translation) -> Body:
    """Another tool's call or result cannot be sent in chat, but gates and judges must read it."""
    kind = str(item.get("type"))
    if kind.removesuffix("_output") not in OTHER_CALLS:
        return item
    made.refuse("input", f"an item of the type {kind_of(item)}")
    call = {"call_id": str(item.get("call_id") or item.get("id"))}
    if kind in OTHER_CALLS:
        return call | {"type": "function_call", **as_function(item)}
    output = item.get("output")
    if kind == "shell_call_output":
        output = encode(output).decode()
    listed = [output] if isinstance(output, dict) else output
    return call | {"type": "function_call_output", "output": listed}


def _add_to_answer(answer: Message, item: Body, made: Translation) -> None:
    """One turn of the model's is several items here, and one message in chat."""
    match item:
        case {
            "type": "function_call",
            "call_id": str(id_),
            "name": str(name),
            "arguments": str(arguments),
        }:
            function = {"name": name, "arguments": arguments}
            call = {"id": id_, "type": "function", "function": function}
            answer.setdefault("tool_calls", []).append(call)
            answer["content"] = answer["content"] or None
        case {"type": "reasoning"}:
            if block := unwrapped(item.get(CIPHER)):
                answer.setdefault("thinking_blocks", []).append(block)
            parts = objects_in(item.get("content") or item.get("summary"))
            if thought := "".join(str(each.get("text") or "") for each in parts):
                answer["reasoning_content"] = answer.get("reasoning_content", "") + thought
        case {"role": "assistant"}:
            parts = _parts(item.get("content"), made)
            if any(each["type"] != "text" for each in parts):
                made.refuse("input", "an assistant's message that is not text")
            text = "".join(each.get("text", "") for each in parts)
            answer["content"] = "\n\n".join(filter(None, (answer["content"], text)))
        case _:
            made.refuse("input", "a function call of this shape")


def _parts(content: object, made: Translation) -> list[Body]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_part(each, made) for each in made.listed(content, "input")]


def _part(part: Body, made: Translation) -> Body:
    match part:
        case {"type": "input_text" | "output_text" | "text", "text": str(text)} | {
            "type": "refusal",
            "refusal": str(text),
        }:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            detail = {"detail": part["detail"]} if part.get("detail") in ("low", "high") else {}
            return {"type": "image_url", "image_url": {"url": url, **detail}}
        case {"type": "input_file", "file_data": str()}:
            return {
                "type": "file",
                "file": {k: part[k] for k in ("filename", "file_data") if k in part},
            }
    return made.refuse_part("input", part)


def _tool(tool: Body, made: Translation) -> Body:
    carried = ("name", "description", "parameters", "strict")
    made.drop_others(tool, ("type", *carried), "tools")
    function = {"name": name_of(tool)} | {key: tool[key] for key in carried if tool.get(key)}
    return {"type": "function", "function": function}


def _format(wanted: object, made: Translation) -> Body:
    match wanted:
        case None | {"type": "text"}:
            return {}
        case {"type": "json_object"}:
            return {"response_format": {"type": "json_object"}}
        case {"type": "json_schema", **described}:
            return {"response_format": {"type": "json_schema", "json_schema": described}}
    made.refuse("text", "this `text.format`")
    return {}
