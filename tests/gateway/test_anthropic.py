"""The translation, held against the official Anthropic SDK's types and stream parser."""

import json
from collections.abc import Iterator

import anthropic
import openai
import pytest
from anthropic.types import Message, MessageCreateParams
from pydantic import TypeAdapter

from tests.gateway.stage import event, in_turn, replies, saying, streams

BLOCKS = [
    {"type": "thinking", "thinking": "Three cities. 想一想。", "signature": "c2ln"},
    {"type": "redacted_thinking", "data": "b3BhcXVl"},
    {"type": "text", "text": "Looking 雪🙂"},
    {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "北京"}},
    {"type": "tool_use", "id": "toolu_2", "name": "weather", "input": {"city": 'a"b'}},
    {"type": "tool_use", "id": "toolu_3", "name": "clock", "input": {}},
]
COUNTS = {"input_tokens": 50, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 50}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-model",
    "content": BLOCKS,
    "stop_reason": "tool_use",
    "usage": COUNTS | {"output_tokens": 30},
}


def events_of(message):
    start = message | {"content": [], "stop_reason": None, "usage": COUNTS | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        empty, deltas = block, []
        if key := {"text": "text", "thinking": "thinking"}.get(block["type"]):
            empty = block | {key: ""} | ({"signature": ""} if key == "thinking" else {})
            deltas = [{"type": f"{key}_delta", key: each} for each in block[key]]
            deltas += [{"type": "signature_delta", "signature": "c2ln"}] * (key == "thinking")
        elif block["type"] == "tool_use":
            empty, text = (
                block | {"input": {}},
                json.dumps(block["input"]) if block["input"] else "",
            )
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in ["", *text]]
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    last = {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": 30}}
    events += [{"type": "message_delta", **last}, {"type": "message_stop"}]
    return [f"event: {each['type']}\n".encode() + event(each) for each in events]


def as_the_sdk_types_it(body):
    """Validation drops unknown keys, and checks lists only as they are read."""

    def read(node):
        if isinstance(node, dict):
            return {key: read(value) for key, value in node.items()}
        return [read(each) for each in node] if isinstance(node, list | Iterator) else node

    adapter = TypeAdapter(MessageCreateParams)
    return read(adapter.validate_python(body))


async def test_both_sdks_read_the_same_reply_streamed_or_whole(stage):
    script = streams(b"".join(events_of(MESSAGE)))
    price = {"input": 2, "cached_input": 0.2, "cache_write": 2.5, "output": 10}
    stage.add(
        "claude", in_turn(script, script, replies(MESSAGE)), protocol="anthropic", price=price
    )
    await stage.start()
    async with (
        anthropic.AsyncAnthropic(base_url=f"{stage.upstream_url}/claude", api_key="k") as theirs,
        theirs.messages.stream(model="m", max_tokens=9, messages=saying("hi")) as stream,
    ):
        truth = await stream.get_final_message()
    assert [each.to_dict(exclude_none=True) for each in truth.content] == BLOCKS
    assert truth.usage.output_tokens == Message.model_validate(MESSAGE).usage.output_tokens

    streamed = await stage.stream(stream_options={"include_usage": True})
    whole = await stage.sdk.chat.completions.create(model="auto", messages=saying("hi"))
    openai.types.chat.ChatCompletion.model_validate(whole.to_dict())
    for reply in (streamed, whole):
        [choice] = reply.choices
        calls = [
            (c.id, c.function.name, json.loads(c.function.arguments))
            for c in choice.message.tool_calls
        ]
        assert calls == [(each.id, each.name, each.input) for each in truth.content[3:]]
        assert (choice.message.content, choice.finish_reason) == (
            truth.content[2].text,
            "tool_calls",
        )
        assert choice.message.reasoning_content == truth.content[0].thinking
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (1000, 30)

        # Sent back as it came, the turn is Anthropic's own again, signatures included.
        results = [{"role": "tool", "tool_call_id": each[0], "content": "3°"} for each in calls]
        history = [*saying("hi"), choice.message, *results, *saying("And?")]
        await stage.sdk.chat.completions.create(model="auto", messages=history)
        sent = stage.asked["claude"][-1].body
        assert as_the_sdk_types_it(sent) == sent
        assert sent["messages"][1]["content"] == BLOCKS
        assert [each["type"] for each in sent["messages"][2]["content"]] == [
            *["tool_result"] * 3,
            "text",
        ]
    cost = (50 * 2 + 900 * 0.2 + 50 * 2.5 + 30 * 10) / 1e6
    assert [each.cost for each in await stage.records()] == pytest.approx([cost] * 4)


async def test_a_full_request_fits_the_sdks_types_and_what_is_lost_is_reported(stage):
    stage.add("claude", replies(MESSAGE), protocol="anthropic", api_key="sk-ant-12345678")
    await stage.start()
    urls = ("data:image/png;base64,AAAA", "https://example.com/a.png")
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    answer = await stage.chat(
        messages=[
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": images, "name": "x"},
        ],
        tools=[{"type": "function", "function": {"name": "f", "parameters": schema}}],
        tool_choice="required",
        parallel_tool_calls=False,
        response_format={"type": "json_schema", "json_schema": {"name": "s", "schema": schema}},
        reasoning_effort="low",
        max_completion_tokens=9,
        stop="END",
        user="u1",
        seed=4,
        n=1,
        vendor_knob={"x": 1},
    )
    [asked] = stage.asked["claude"]
    sources = [
        {"type": "base64", "media_type": "image/png", "data": "AAAA"},
        {"type": "url", "url": urls[1]},
    ]
    assert (
        as_the_sdk_types_it(asked.body)
        == asked.body
        == {
            "model": "claude-model",
            "system": "Be brief.",
            "messages": [
                {"role": "user", "content": [{"type": "image", "source": each} for each in sources]}
            ],
            "tools": [{"name": "f", "input_schema": schema}],
            "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
            "output_config": {"format": {"type": "json_schema", "schema": schema}, "effort": "low"},
            "max_tokens": 9,
            "stop_sequences": ["END"],
            "metadata": {"user_id": "u1"},
        }
    )
    assert asked.headers["x-api-key"] == "sk-ant-12345678"
    assert answer.headers["x-dropped-parameters"] == "messages.name, seed, vendor_knob"
    changed = (await stage.chat(temperature=1.5)).headers["x-changed-parameters"]
    assert changed == "max_tokens, temperature"


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2},
        {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
        {
            "messages": [
                {
                    "role": "assistant",
                    "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "[1"}}],
                }
            ]
        },
    ],
)
async def test_what_cannot_be_carried_without_changing_the_question_is_refused(stage, fields):
    stage.add("claude", protocol="anthropic")
    await stage.start()
    assert (await stage.chat(**fields)).code == (400, "unsupported_parameter")
    assert stage.counts() == {}


@pytest.mark.parametrize(
    "last",
    [b"", b"event: error\n" + event({"type": "error", "error": {"type": "overloaded_error"}})],
)
async def test_a_stream_that_is_cut_short_is_an_error(stage, last):
    stage.add("claude", streams(b"".join(events_of(MESSAGE)[:-2]), last), protocol="anthropic")
    await stage.start()
    with pytest.raises(openai.APIError, match="claude"):
        await stage.stream()
