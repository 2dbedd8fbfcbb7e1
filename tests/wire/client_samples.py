"""A request, reply and stream in Messages and in Responses, with features that chat lacks."""

from tests.wire.samples import COUNTS, REPLIES, STREAMS, THOUGHT, USE

_TEXT = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
_SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
_CITATION = {"type": "web_search_result_location", "cited_text": "a", "encrypted_index": "ZQ=="}

REQUESTS = {
    "anthropic": {
        "model": "m",
        "system": [_TEXT],
        "messages": [
            {"role": "user", "content": [_TEXT, _IMAGE]},
            {
                "role": "assistant",
                "content": [THOUGHT, {"type": "redacted_thinking", "data": "ZA"}, USE],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "t1", "content": [_TEXT, _IMAGE]}
                ],
            },
        ],
        "max_tokens": 9,
        "tools": [{"name": "f", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "tool", "name": "f"},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {}}},
        "metadata": {"user_id": "u"},
    },
    "responses": {
        "model": "m",
        "instructions": "Be brief.",
        "input": [
            {"role": "developer", "content": "Be kind."},
            {
                "role": "user",
                "content": [
                    {"type": "input_text", "text": "Hi"},
                    {
                        "type": "input_image",
                        "image_url": "data:image/png;base64,AA",
                        "detail": "low",
                    },
                ],
            },
            *REPLIES["responses"]["output"],
            {"type": "function_call_output", "call_id": "c1", "output": "晴"},
        ],
        "max_output_tokens": 99,
        "tools": [{"type": "function", "name": "f", "parameters": {"type": "object"}}],
        "tool_choice": {"type": "function", "name": "f"},
        "text": {"format": {"type": "json_schema", "name": "n", "schema": {}}, "verbosity": "low"},
        "reasoning": {"effort": "low", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
    },
}
_CALL = {"type": "custom_tool_call", "call_id": "c1", "name": "sh", "input": "ls"}
# No chat request could carry these.
UNTRANSLATABLE = {
    "anthropic": {
        "model": "m",
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "search_result", "content": [_TEXT]},
                    {"type": "document", "source": {"type": "content", "content": [_IMAGE]}},
                    {"type": "compaction", "tool_changes": [{"tool": {"definition": _SEARCH}}]},
                ],
            }
        ],
    },
    "responses": {
        "model": "m",
        "input": [
            _CALL,
            {"type": "shell_call_output", "call_id": "c1", "output": [{"stdout": "a"}]},
            {"type": "computer_call_output", "output": {"type": "computer_screenshot"}},
            {"type": "configuration_update", "tools": {"add": [{"type": "mcp"}]}},
        ],
        "tools": [{"type": "namespace", "tools": [{"type": "custom", "name": "sh"}]}],
        "output": [_CALL, {"type": "computer_call", "actions": [{}]}],  # as a reply, it has this
    },
}
WHOLE = {
    "anthropic": REPLIES["anthropic"]
    | {
        "type": "message",
        "content": [THOUGHT, _SEARCH, {"type": "text", "text": "a", "citations": [_CITATION]}, USE],
        "usage": COUNTS | {"server_tool_use": {"web_search_requests": 1}},
    },
    "responses": REPLIES["responses"] | {"newer": [1.50, None]},
}
EVENTS = {
    "anthropic": [
        *STREAMS["anthropic"][:3],
        {"type": "ping"},
        {
            "index": 0,
            "type": "content_block_delta",
            "delta": {"type": "signature_delta", "signature": "c2ln"},
        },
        *STREAMS["anthropic"][3:6],
        {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "citations_delta", "citation": _CITATION},
        },
        *STREAMS["anthropic"][6:],
    ],
    "responses": [
        *STREAMS["responses"][:2],
        {"type": "response.web_search_call.searching", "item_id": "ws_1", "output_index": 9},
        *STREAMS["responses"][2:],
    ],
}
