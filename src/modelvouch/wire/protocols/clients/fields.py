"""Which fields of Messages and Responses hold text. A field that is not known here is text."""

from dataclasses import dataclass
from typing import Any

import msgspec

from modelvouch.wire.chat import Body

_OPAQUE = frozenset(
    {"type", "object", "role", "model", "namespace", "status", "phase", "stop_reason"}
    | {"id", "call_id", "tool_use_id", "item_id", "previous_response_id", "approval_request_id"}
    | {"file_id", "file_ids", "vector_store_ids", "container", "container_id", "conversation"}
    | {"signature", "encrypted_content", "encrypted_index", "encrypted_stdout", "obfuscation"}
    | {"media_type", "image_url", "file_data", "file_url", "partial_image_b64", "input_audio"}
    | {"tool_choice", "include", "cache_control", "service_tier", "usage", "logprobs"}
    # A hosted tool cannot be reached without these.
    | {"mcp_servers", "server_url", "server_label", "authorization", "headers"}
)
_OPAQUE_BY_TYPE = {
    "base64": "data",
    "url": "url",
    "redacted_thinking": "data",
    "image_generation_call": "result",
    "response.audio.delta": "delta",
}
# Their keys are the user's own, and mean nothing to the protocol.
FREE_FORM = frozenset({"metadata", "input_schema", "parameters", "schema", "output_schema"})


def is_opaque(node: Body, key: str) -> bool:
    """Ids, media and signatures, which mean nothing once they are changed."""
    if key == "name":  # a tool's, and not a person's
        return "role" not in node and ("type" in node or "input_schema" in node)
    return key in _OPAQUE or key == _OPAQUE_BY_TYPE.get(str(node.get("type")))


def is_arguments(node: Body, key: str) -> bool:
    """Values under keys of the user's own, which chat would have as JSON in a string."""
    if key == "input":
        return "type" in node and isinstance(node[key], dict)
    if key in ("arguments", "attributes", "env", "client_metadata"):
        return isinstance(node[key], dict)
    return key in ("variables", "input_examples")


@dataclass(frozen=True, slots=True)
class _Kept:
    value: object


_PACKED = "\0packed"


def for_the_guard(node: Any) -> Any:
    """A copy that has text only where a chat request would. `from_the_guard` is the way back."""
    if isinstance(node, list):
        return list(map(for_the_guard, node))
    # The guard knows signed thinking, and tells blocks apart by their identity.
    if not isinstance(node, dict) or node.get("type") == "thinking":
        return node
    view: Body = {}
    for key, value in node.items():
        if is_opaque(node, key):
            view[key] = value if key in ("type", "role") else _Kept(value)
        elif is_arguments(node, key):
            view[key] = {_PACKED: _Kept(None), "arguments": msgspec.json.encode(value).decode()}
        else:
            view[key] = value if key in FREE_FORM else for_the_guard(value)
    return view


def from_the_guard(node: Any) -> Any:
    if isinstance(node, _Kept):
        return node.value
    if isinstance(node, list):
        return list(map(from_the_guard, node))
    if not isinstance(node, dict):
        return node
    if isinstance(node.get(_PACKED), _Kept):
        return msgspec.json.decode(node["arguments"])
    return {key: from_the_guard(value) for key, value in node.items()}
