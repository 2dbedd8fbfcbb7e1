"""A client's request in Anthropic's protocol: its state, and the few edits that it may need."""

from collections.abc import Callable

from modelvouch.wire.chat import Body, Changes, Message
from modelvouch.wire.protocols.clients.state import OWN, HeldState, marked, split_mark
from modelvouch.wire.protocols.clients.translation import objects_in

_SIGNED = {"thinking": "signature", "redacted_thinking": "data"}
# The types of the tools that the client runs. Any other is taken to be hosted.
_CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "browser_", "memory_", "wait_")
_HOSTED_BLOCKS = ("_tool_use", "_tool_result", "container_upload", "mcp_tool_listing")
_CHANGES = "tool_changes"  # that a compaction sums up


def replies_in(request: Body) -> list[Message]:
    return [each for each in request["messages"] if each["role"] == "assistant"]


def take_state(request: Body) -> HeldState:
    """Thinking that the gateway wrote loses its stand-in for a signature."""
    state = HeldState(is_hosted=bool(request.get("mcp_servers") or request.get("container")))
    state.is_hosted |= any(map(_is_hosted, objects_in(request.get("tools"))))
    for message in request["messages"]:
        for block in objects_in(message.get("content")):
            kind = str(block.get("type"))
            if (key := _SIGNED.get(kind)) and isinstance(block.get(key), str) and block[key]:
                if block[key] == OWN:
                    del block[key]
                else:
                    state.holder = split_mark(block[key])[1]
            elif kind != "text":
                inside = (
                    block,
                    *objects_in(block.get("content")),
                    *objects_in(block.get(_CHANGES)),
                )
                state.attachments += sum("source" in each for each in inside)
                state.is_hosted |= kind.endswith(_HOSTED_BLOCKS) or any(map(_needs_a_host, inside))
                if kind == "compaction" and block.keys() & {"signature", "encrypted_content"}:
                    state.holder = state.holder or ""
    return state


def _is_hosted(tool: Body) -> bool:
    return not str(tool.get("type") or "custom").startswith(_CLIENT_TOOLS)


def _needs_a_host(block: Body) -> bool:
    match block:
        case {"tool": {"definition": dict(tool)}}:
            return _is_hosted(tool)
        case {"source": {"type": "file"}}:
            return True
    return False


def for_endpoint(
    request: Body, holds: Callable[[str], bool], changes: Changes, *, is_native: bool
) -> Body:
    """Without marks, and without the thinking that this endpoint could not verify."""

    def kept(block: object) -> list[object]:
        if not (isinstance(block, dict) and (key := _SIGNED.get(str(block.get("type"))))):
            return [block]
        signature, mark = split_mark(str(block.get(key) or ""))
        if not (signature or is_native):
            return [block]
        if key in block and holds(mark):
            return [block | {key: signature} if mark else block]
        changes.dropped.add("messages.thinking")
        return []

    messages = []
    for message in request["messages"]:
        if message["role"] != "assistant" or not isinstance(blocks := message.get("content"), list):
            messages.append(message)
        elif (content := [each for block in blocks for each in kept(block)]) or not blocks:
            messages.append(message if content == blocks else message | {"content": content})
    return request if messages in ([], request["messages"]) else request | {"messages": messages}


def instructed(request: Body, text: str, replacement: str = "") -> Body:
    """As for chat: the system prompt is replaced first, and its mark for caching stays."""
    system = request.get("system")
    if replacement:
        marks = [each["cache_control"] for each in objects_in(system) if "cache_control" in each]
        block = {"type": "text", "text": replacement}
        system = [block | {"cache_control": marks[-1]}] if marks else replacement
    if isinstance(system, list):
        return request | {"system": system + [{"type": "text", "text": text}] * bool(text)}
    return request | {"system": "\n\n".join(filter(None, (system, text)))}


def with_mark(document: Body, mark: str) -> Body:
    """A reply or an event, whose signatures then say who holds them."""
    kind = str(document.get("type"))
    if key := _SIGNED.get(kind.replace("signature_delta", "thinking")):
        return document | {key: marked(document[key], mark)} if key in document else document
    for key in ("delta", "content_block"):
        if isinstance(inner := document.get(key), dict):
            return document | {key: with_mark(inner, mark)}
    if kind == "message":
        blocks = objects_in(document.get("content"))
        return document | {"content": [with_mark(each, mark) for each in blocks]}
    return document
