"""Messages and Responses: relayed whole to their own kind, and translated for the others."""

import json

import anthropic
import openai
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.gateway.apis.hosts import (
    CITY,
    KEY,
    NATIVE,
    PATHS,
    SERVERS,
    add,
    answer,
    ask,
    events_in,
    named,
    sdk,
)
from tests.gateway.stage import (
    ENDING,
    OPENING,
    chunk,
    completion,
    fails,
    in_turn,
    replies,
    saying,
    streams,
)
from tests.wire.client_samples import EVENTS, REQUESTS, WHOLE

SHAPES = {
    "anthropic": (Message, RawMessageStreamEvent),
    "responses": (Response, ResponseStreamEvent),
}
PICTURE = "data:image/png;base64,AAAA"


@pytest.mark.parametrize("api", NATIVE)
async def test_nothing_is_lost_or_reordered_between_two_that_speak_one_protocol(stage, api):
    whole, stream = replies(WHOLE[api]), named(EVENTS[api])
    stage.add("orion", in_turn(whole, streams(stream[:333], stream[333:])), protocol=api)
    await stage.start()
    beta = {"anthropic": "anthropic-beta", "responses": "openai-beta"}[api]
    sent = REQUESTS[api] | {"model": "auto", "newer": {"than": ["this code"]}}
    headers = {beta: "a-2026,b=v2", "x-private": "mine"}
    first = await stage.send("POST", PATHS[api], json=sent, headers=headers)
    second = await stage.send("POST", PATHS[api], json=sent | {"stream": True})
    asked = stage.asked["orion"][0]
    assert json.dumps(asked.body) == json.dumps(sent | {"model": "orion-model"})
    assert (asked.headers[beta], asked.headers.get("x-private")) == ("a-2026,b=v2", None)
    assert (first.text, second.text) == (json.dumps(WHOLE[api]), stream.decode())
    assert "x-dropped-parameters" not in first.headers
    counts = [(e.input_tokens, e.cached_tokens, e.output_tokens) for e in await stage.records()]
    assert counts == [(9, 2, 3)] * 2


@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize("api", NATIVE)
async def test_replies_and_events_fit_the_sdks_own_types(stage, api, protocol):
    said = answer("Look: 雪", {"city": "Oslo"}, "Hm.")
    add(stage, "orion", protocol, lambda query: said)
    add(stage, "whole", protocol, lambda query: said, unsupported=["stream"])
    await stage.start()
    whole, event = map(TypeAdapter, SHAPES[api])
    whole.validate_python((await ask(stage, api)).json)
    for model in ("orion", "whole"):
        events = events_in((await ask(stage, api, stream=True, model=model)).text)
        for each in events:
            event.validate_python(each)
        if api == "responses":
            assert [each["sequence_number"] for each in events] == list(range(len(events)))


async def test_a_messages_request_in_chat_completions(stage):
    stage.add("orion")
    await stage.start()
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
    }
    use = {"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": "雪"}}
    text = {"type": "text", "text": "Wet", "cache_control": {"type": "ephemeral"}}
    answered = await ask(
        stage,
        "anthropic",
        system=[{"type": "text", "text": "A."}, {"type": "text", "text": "B."}],
        messages=[
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": [use]},
            *saying([{"type": "tool_result", "tool_use_id": "t1", "content": [text, image]}]),
        ],
        tools=[{"name": "weather", "input_schema": CITY, "strict": True}],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        output_config={"format": {"type": "json_schema", "schema": CITY}},
        thinking={"type": "enabled", "budget_tokens": 2000},
        stop_sequences=["END"],
        metadata={"user_id": "u1"},
        inference_geo="eu",
    )
    function = {"name": "weather", "arguments": '{"city":"雪"}'}
    assert stage.asked["orion"][0].body == {
        "model": "orion-model",
        "max_tokens": 50,
        "messages": [
            {"role": "system", "content": "A.\n\nB."},
            {"role": "user", "content": "Hi"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "t1", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "t1", "content": "Wet"},
            *saying([{"type": "image_url", "image_url": {"url": PICTURE}}]),
        ],
        "tools": [
            {
                "type": "function",
                "function": {"name": "weather", "strict": True, "parameters": CITY},
            }
        ],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": CITY},
        },
        "reasoning_effort": "low",
        "stop": ["END"],
        "user": "u1",
    }
    assert answered.headers["x-dropped-parameters"] == "inference_geo, messages.cache_control"
    assert answered.headers["x-changed-parameters"] == "messages, thinking"
    assert answered.json["content"] == [{"type": "text", "text": "orion"}]


async def test_a_request_means_the_same_after_responses_and_back(stage):
    """The endpoint `loop` is this gateway's own /v1/responses."""
    stage.add("orion")
    await stage.start()
    stage.endpoints["loop"] = {
        "base_url": f"{stage.url}/v1",
        "model": "orion",
        "protocol": "responses",
    }
    stage.worker.apply(stage.setup())
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    picture = {"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}}
    described = {"name": "city", "schema": CITY, "strict": True}
    fields = {
        "messages": [
            {"role": "system", "content": "Be brief."},
            *saying([{"type": "text", "text": "This?"}, picture]),
            {"role": "assistant", "content": "Wait.", "tool_calls": [call, call | {"id": "c2"}]},
            *({"role": "tool", "tool_call_id": each, "content": "Wet"} for each in ("c1", "c2")),
        ],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": CITY}}],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "response_format": {"type": "json_schema", "json_schema": described},
        "reasoning_effort": "high",
        "max_tokens": 99,
        "temperature": 0.5,
    }
    answered = await stage.chat(model="loop", seed=1, **fields)
    assert (answered.content, answered.headers["x-dropped-parameters"]) == ("orion", "seed")
    assert stage.asked["orion"][0].body == fields | {"model": "orion-model"}


@pytest.mark.parametrize(
    ("api", "fields", "name"),
    [
        ("anthropic", {"tools": [{"type": "web_search_20250305", "name": "s"}]}, "web_search_2025"),
        ("anthropic", {"mcp_servers": [{"name": "m"}]}, "mcp_servers"),
        ("anthropic", {"messages": saying([{"type": "search_result"}])}, "search_result"),
        (
            "anthropic",
            {"messages": [*saying("Hi"), {"role": "assistant", "content": "A"}]},
            "continue",
        ),
        ("responses", {"tools": [{"type": "custom", "name": "c"}]}, "custom"),
        ("responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("responses", {"background": True}, "background"),
        ("responses", {"input": saying([{"type": "input_file", "file_id": "f"}])}, "input_file"),
        ("responses", {"input": [{"type": "mcp_call"}]}, "mcp_call"),
    ],
)
async def test_what_cannot_be_carried_is_refused_by_name(stage, api, fields, name):
    stage.add("orion")
    await stage.start()
    refused = await ask(stage, api, **fields)
    assert (refused.status, refused.json["error"]["code"]) == (400, "unsupported_parameter")
    assert name in refused.json["error"]["message"]
    assert not stage.counts()


async def test_interleaved_calls_reach_anthropics_sdk_one_after_the_other(stage):
    def call(index, arguments, name=None):
        head = {"id": f"functions.f:{index}"} if name else {}
        return chunk(
            tool_calls=[
                {"index": index, **head, "function": {"name": name, "arguments": arguments}}
            ]
        )

    script = (
        chunk("\n\n") + call(0, "", "f") + call(1, '{"b"', "g") + call(0, '{"a"') + call(1, ":2}")
    )
    stage.add("orion", streams(OPENING + script + call(0, ":1}") + call(2, "", "h") + ENDING))
    await stage.start()
    asking = {"model": "auto", "max_tokens": 9, "messages": saying("Hi")}
    async with sdk(stage, "anthropic").messages.stream(**asking) as stream:
        reply = await stream.get_final_message()
    assert [(e.name, e.input) for e in reply.content] == [
        ("f", {"a": 1}),
        ("g", {"b": 2}),
        ("h", {}),
    ]
    assert (reply.stop_reason, reply.content[0].id) == ("tool_use", "functions_2ef_3a0")


async def test_arguments_that_are_no_object_are_a_failure_and_never_an_empty_call(stage):
    call = {"id": "c", "function": {"name": "f", "arguments": '{"a": '}}
    stage.add("orion", replies(completion(None, tool_calls=[call])))
    await stage.start()
    assert (await ask(stage, "anthropic")).json["error"]["code"] == "upstream_malformed"


@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize("api", NATIVE)
async def test_a_stream_is_retried_until_it_speaks_and_then_raises_in_the_sdk(stage, api, protocol):
    if protocol == "openai":
        opening, said = OPENING, OPENING + chunk("Half")
    else:
        carrying, _ = SERVERS[protocol].write_events(answer("Half"), "m")
        opening, said = named(e for _, e in carrying[:-1]), named(e for _, e in carrying)
    stage.add("orion", in_turn(streams(opening), streams(said)), protocol=protocol)
    await stage.start()
    client, seen = sdk(stage, api), []
    if api == "anthropic":
        stream = await client.messages.create(
            model="auto", max_tokens=9, messages=saying("Hi"), stream=True
        )
    else:
        stream = await client.responses.create(model="auto", input="Hi", stream=True)

    async def read():
        async for each in stream:
            seen.append(each.type)

    with pytest.raises((anthropic.APIError, openai.APIError), match="dropped the connection"):
        await read()
    assert seen.count(seen[0]) == 1
    assert seen[-1].endswith("delta")
    assert stage.counts() == {"orion": 2}


@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize("api", NATIVE)
async def test_a_key_that_is_streamed_in_pieces_is_masked(stage, api, protocol):
    key = "sk-upstream-0123456789abcdef"
    said = answer(f"It is {key}, yes s", {"city": key}, key)
    add(stage, "orion", protocol, lambda query: said, api_key=key)
    await stage.start()
    events = events_in((await ask(stage, api, stream=True)).text)
    deltas = [each["delta"] for each in events if each["type"].endswith(("k_delta", ".delta"))]
    joined = "".join(
        e if isinstance(e, str) else e.get("text") or e.get("thinking") or e.get("partial_json", "")
        for e in deltas
    )
    assert "0123456789" not in joined + json.dumps(events)
    assert ", yes s" in joined
    if api == "responses":
        assert [each["sequence_number"] for each in events] == list(range(len(events)))


async def test_errors_and_keys_are_anthropics_on_its_routes(stage):
    stage.add("orion", fails(429, retry_after="900"))
    await stage.start(keys=[KEY])
    asking = {"model": "auto", "max_tokens": 9, "messages": saying("Hi")}
    cases = [
        ("wrong-key-1234", asking, anthropic.AuthenticationError, "authentication_error"),
        (KEY, asking | {"model": "other"}, anthropic.NotFoundError, "not_found_error"),
        (KEY, asking | {"messages": []}, anthropic.BadRequestError, "invalid_request_error"),
        (KEY, asking, anthropic.RateLimitError, "rate_limit_error"),
    ]
    for key, fields, error, kind in cases:
        with pytest.raises(error) as raised:
            await sdk(stage, "anthropic", key).messages.create(**fields)
        assert (raised.value.body["type"], raised.value.body["error"]["type"]) == ("error", kind)
    assert "x-api-key" not in stage.asked["orion"][0].headers


@pytest.mark.parametrize("api", NATIVE)
async def test_an_endpoints_own_settings_apply_to_a_relayed_request(stage, api):
    settings = {"system_prompt": "Be kind.", "max_output": 20, "extra_body": {"tier": 2}}
    add(stage, "orion", api, unsupported=["temperature", "reasoning_effort"], **settings)
    await stage.start()
    system, limit, effort = {
        "anthropic": ("system", "max_tokens", "output_config"),
        "responses": ("instructions", "max_output_tokens", "reasoning"),
    }[api]
    fields = {system: "Be brief.", limit: 50, effort: {"effort": "low"}, "temperature": 0.5}
    answered = await ask(stage, api, **fields)
    body = stage.asked["orion"][0].body
    assert [body.get(name) for name in (*fields, "tier")] == [
        "Be brief.\n\nBe kind.",
        20,
        {},
        None,
        2,
    ]
    assert answered.headers["x-dropped-parameters"] == "reasoning_effort, temperature"
    assert answered.headers["x-changed-parameters"] == "max_tokens"


@pytest.mark.parametrize("api", NATIVE)
async def test_rules_route_by_length_and_fall_back_across_protocols(stage, api):
    add(stage, "mercury", api)
    stage.add("orion", fails(), retries=0)
    add(stage, "nebula", *(set(NATIVE) - {api}))
    rules = [
        {"name": "short", "max_context": 200, "to": "mercury"},
        {"name": "long", "to": "orion"},
    ]
    await stage.start(rules=rules, fallback="nebula")
    answers = [await ask(stage, api, text) for text in ("hi", "word " * 500)]
    assert [each.headers["x-routed-endpoint"] for each in answers] == ["mercury", "nebula"]
    assert '"text":"nebula"' in answers[1].text
