"""A request, reply and stream of each protocol, with as many features as each can carry."""

from tests.fuzzing import written

CALL = {"id": "call:1", "type": "function", "function": {"name": "f", "arguments": '{"a": "雪"}'}}
TOKEN = {"token": "a", "logprob": -1.5, "bytes": [97]}
USAGE = {
    "prompt_tokens": 9,
    "completion_tokens": 3,
    "prompt_tokens_details": {"cached_tokens": 2},
    "completion_tokens_details": {"reasoning_tokens": 1},
}
COUNTS = {"input_tokens": 7, "cache_read_input_tokens": 2, "output_tokens": 3}
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "c2ln"}
USE = {"type": "tool_use", "id": "t1", "name": "f", "input": {"a": "雪"}}

REQUEST = {
    "model": "m",
    "max_tokens": 9,
    "messages": [
        {"role": "system", "content": [{"type": "text", "text": "Be brief.", "cache_control": {}}]},
        {
            "role": "user",
            "content": [
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
                {"type": "file", "file": {"file_data": "data:application/pdf;base64,AA"}},
            ],
        },
        {"role": "assistant", "content": None, "tool_calls": [CALL], "thinking_blocks": [THOUGHT]},
        {"role": "tool", "tool_call_id": "call:1", "content": "晴"},
    ],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "parallel_tool_calls": False,
    "response_format": {"type": "json_schema", "json_schema": {"schema": {}}},
    "reasoning_effort": "low",
    "temperature": 1.5,
    "stop": ["a"],
}
PLAIN_REQUEST = {
    "model": "m",
    "max_tokens": 9,
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    ],
    "stop": ["a", "b", "c", "d"],
    "n": 1,
}

ITEMS = [
    {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": "Hm"}],
        "encrypted_content": "ZQ==",
    },
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "a", "logprobs": [TOKEN]}],
    },
    {"type": "function_call", "id": "fc_1", "call_id": "c1", **CALL["function"]},
]

REPLIES = {
    "responses": {
        "id": "resp_1",
        "object": "response",
        "model": "m",
        "status": "completed",
        "error": None,
        "output": ITEMS,
        "usage": {
            "input_tokens": 9,
            "input_tokens_details": {"cached_tokens": 2},
            "output_tokens": 3,
        },
    },
    "openai": {
        "model": "m",
        "provider": "Host",
        "error": None,
        "choices": [
            {
                "index": 0,
                "message": {"content": "a", "reasoning_content": "Hm", "tool_calls": [CALL]},
                "logprobs": {"content": [TOKEN | {"top_logprobs": [TOKEN]}]},
                "finish_reason": "tool_calls",
            }
        ],
        "prompt_logprobs": [None, {"1": {"logprob": -1.0, "decoded_token": "a"}}],
        "usage": USAGE,
    },
    "anthropic": {
        "id": "m1",
        "model": "m",
        "content": [THOUGHT, {"type": "text", "text": "a"}, USE],
        "stop_reason": "tool_use",
        "usage": COUNTS,
    },
    "completions": {
        "model": "m",
        "choices": [
            {
                "index": 0,
                "text": "a",
                "logprobs": {"tokens": ["a"], "token_logprobs": [-1], "top_logprobs": [{"a": -1}]},
                "finish_reason": "stop",
            }
        ],
        "usage": USAGE,
    },
}
ERROR = {"error": {"message": "No.", "type": "invalid_request_error", "code": 429, "param": "n"}}


def _chunk(finish=None, **said):
    return {"model": "m", "choices": [{"index": 0, **said, "finish_reason": finish}]}


def _block(index, block, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def _item(index, name, delta):
    item, place = ITEMS[index], {"output_index": index}
    return [
        {"type": "response.output_item.added", **place, "item": item},
        {"type": f"response.{name}.delta", **place, "item_id": item["id"], "delta": delta},
        {"type": "response.output_item.done", **place, "item": item},
    ]


STREAMS = {
    "responses": [
        {"type": "response.created", "response": {"id": "resp_1", "model": "m", "output": []}},
        *_item(0, "reasoning_summary_text", "Hm"),
        *_item(1, "output_text", "a"),
        *_item(2, "function_call_arguments", CALL["function"]["arguments"]),
        {"type": "response.completed", "sequence_number": 10, "response": REPLIES["responses"]},
    ],
    "openai": [
        _chunk(delta={"role": "assistant", "reasoning_content": "Hm"}),
        _chunk(delta={"content": "a"}),
        _chunk(delta={"tool_calls": [CALL | {"index": 0}]}),
        _chunk("tool_calls", delta={}),
        {"choices": [], "usage": USAGE},
    ],
    "anthropic": [
        {"type": "message_start", "message": {"model": "m", "content": [], "usage": COUNTS}},
        *_block(0, THOUGHT | {"thinking": ""}, {"type": "thinking_delta", "thinking": "Hm"}),
        *_block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "a"}),
        *_block(2, USE | {"input": {}}, {"type": "input_json_delta", "partial_json": '{"a": 1}'}),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": COUNTS},
        {"type": "message_stop"},
    ],
    "completions": [_chunk(text="a"), _chunk("stop", text="b") | {"usage": USAGE}],
}


def streamed(events):
    return "".join(f"data: {written(each)}\n\n" for each in events)
