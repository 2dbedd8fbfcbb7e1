"""The kinds of tool in the Responses protocol, and how their calls read as those of functions."""

from collections.abc import Iterator

from msgspec.json import encode

from modelvouch.wire.chat import Body
from modelvouch.wire.protocols.clients.translation import objects_in

# The tools that the client runs. Any other is taken to be hosted.
_CLIENT_TOOLS = (
    *("function", "custom", "local_shell", "apply_patch"),
    *("computer", "computer_use_preview"),
)
# Their calls, beside `function_call`, and the fields that say what each is to do.
OTHER_CALLS = (
    *("custom_tool_call", "local_shell_call", "shell_call"),
    *("apply_patch_call", "computer_call", "tool_search_call"),
)
CALL_FIELDS = ("input", "action", "actions", "operation", "arguments")


def tools_in(request: Body) -> Iterator[Body]:
    """With those that items of its input add, and each namespace's in its place."""
    for holder in (request, *objects_in(request.get("input"))):
        if given := holder.get("tools"):
            for listed in given.values() if isinstance(given, dict) else [given]:
                for tool in objects_in(listed):
                    is_namespace = tool.get("type") == "namespace"
                    yield from objects_in(tool.get("tools")) if is_namespace else [tool]


def is_the_clients(tool: Body) -> bool:
    match tool:
        case {"type": "shell", "environment": {"type": "local"}} | {"execution": "client"}:
            return True
    return tool.get("type") in _CLIENT_TOOLS


def name_of(tool_or_call: Body) -> str:
    """A built-in tool goes by its kind."""
    kind = str(tool_or_call.get("type")).removesuffix("_call").removesuffix("_use_preview")
    return str(tool_or_call.get("name") or kind)


def as_function(call: Body) -> Body:
    """For one of `OTHER_CALLS`."""
    asked = {key: call[key] for key in CALL_FIELDS if call.get(key) is not None}
    return {"name": name_of(call), "arguments": encode(asked).decode()}
