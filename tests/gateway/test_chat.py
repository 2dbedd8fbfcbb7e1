"""What a client of the official SDK sees, with an upstream of the same protocol."""

import asyncio
import json

import openai
import pytest

from modelvouch.simulator import SimulatedHost, serve
from tests.gateway.stage import (
    ENDING,
    HANG,
    OPENING,
    chunk,
    completion,
    event,
    fails,
    hangs,
    in_turn,
    replies,
    saying,
    says,
    streams,
    until,
)


async def test_s1_health_and_the_model_list(stage):
    stage.add("orion")
    stage.add("aurora")
    await stage.start()
    for path in ("/health", "/v1/ping"):
        answer = await stage.send("GET", path)
        assert (answer.status, answer.json) == (200, {"status": "ok"})
    listed = {each.id async for each in stage.sdk.models.list()}
    assert listed == {"auto", "orion", "aurora", "orion-model", "aurora-model"}
    assert (await stage.sdk.models.retrieve("aurora")).id == "aurora"


async def test_s2_c1_c2_a_conversation_with_each_simulated_endpoint(stage):
    protocols = {"orion": "openai", "mercury": "anthropic", "nebula": "completions"}
    server = await stage.stack.enter_async_context(serve({n: SimulatedHost() for n in protocols}))
    for name, protocol in protocols.items():
        stage.add(name, base_url=server.base_url, model=name, protocol=protocol)
    await stage.start()
    create = stage.sdk.chat.completions.create
    for name in protocols:
        first = await create(model=name, messages=saying("hi"), max_tokens=20)
        history = [*saying("hi"), first.choices[0].message, *saying("我的订单到哪了？")]
        settings = {"model": name, "messages": history, "temperature": 0, "top_p": 1}
        second = await create(**settings, max_tokens=64, stop="END")
        text, sent = second.choices[0].message.content, server.requests[-1].body
        assert first.choices[0].message.content
        assert second.usage.prompt_tokens > first.usage.prompt_tokens
        assert (sent["temperature"], sent.get("top_p", 1), sent["max_tokens"]) == (0, 1, 64)
        assert "END" in sent.get("stop", sent.get("stop_sequences"))
        stop = text[len(text) // 2 :][:3]
        stopped = await create(**settings, max_tokens=64, stop=stop)
        assert stopped.choices[0].message.content == text.partition(stop)[0]
        short = await create(**settings, max_tokens=2)
        assert (short.choices[0].finish_reason, short.usage.completion_tokens) == ("length", 2)
        assert (await stage.stream(**settings, max_tokens=64)).choices[0].message.content == text


async def test_unknown_fields_pass_both_ways_and_the_clients_key_does_not(stage):
    reply = completion(reasoning_content="Hm.") | {"vendor": [1.0, 10**30]}
    stage.add("orion", replies(reply), api_key="sk-upstream-1234")
    await stage.start()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    fields = {
        "messages": [{"role": "user", "content": [image], "mark": None}],
        "vendor_knob": {"x": 1},
        "response_format": {"type": "json_object"},
        "max_completion_tokens": 5,
        "tools": [{"type": "function", "function": {"name": "f"}}],
    }
    headers = {"Authorization": "Bearer client-key-1234", "Cookie": "a=b", "x-request-id": "r-1"}
    answer = await stage.chat(headers=headers, **fields)
    [asked] = stage.asked["orion"]
    assert (asked.body, answer.json) == (fields | {"model": "orion-model"}, reply)
    assert asked.headers["Authorization"] == "Bearer sk-upstream-1234"
    assert "Cookie" not in asked.headers
    shown = [answer.headers[name] for name in ("x-request-id", "x-routed-model", "x-route-rule")]
    assert shown == ["r-1", "orion-model", "default"]


async def test_c6_a_chunk_reaches_the_client_before_the_next_is_written(stage):
    go_on = asyncio.Event()
    stage.add("orion", streams(b": hello\r\n\r\n", OPENING, chunk("A"), go_on, chunk("B"), ENDING))
    await stage.start()
    body = {"model": "auto", "messages": saying("hi"), "stream": True}
    async with stage.http.post(f"{stage.url}/v1/chat/completions", json=body) as response:
        start = await response.content.readexactly(len(OPENING + chunk("A")))
        go_on.set()
        whole = start + await response.read()
    # The usage was asked for by the gateway alone, so the client does not get it.
    assert whole == OPENING + chunk("A") + chunk("B") + chunk(finish="stop") + b"data: [DONE]\n\n"
    assert response.content_type == "text/event-stream"
    assert [(each.input_tokens, each.estimated) for each in await stage.records()] == [(9, False)]
    assert (await stage.stream(stream_options={"include_usage": True})).usage.total_tokens == 12


async def test_a_network_break_inside_each_character_changes_nothing(stage):
    data = chunk("雪🙂")
    stage.add("orion", streams(OPENING, *(bytes([each]) for each in data), ENDING))
    await stage.start()
    assert (await stage.stream()).choices[0].message.content == "雪🙂"


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        (b"", "disconnected"),
        (HANG, "timeout"),
        (event({"error": {"message": "GPU fell over"}}) + b"data: [DONE]\n\n", "server_error"),
        (chunk(finish="error"), "server_error"),
        (b"data: {broken\n\n", "malformed"),
        (b"data: " + b"x" * 3000, "malformed"),
    ],
    ids=["closes", "stalls", "error, then DONE", "error finish", "garbage", "huge event"],
)
async def test_a_stream_that_fails_midway_ends_in_an_error_and_is_not_restarted(
    stage, ending, outcome
):
    script = streams(OPENING, chunk("ten "), chunk("words"), ending)
    stage.add("orion", script, idle_timeout=0.3, max_event_bytes=2000)
    stage.add("nebula")
    await stage.start(fallback="nebula")
    stream = await stage.sdk.chat.completions.create(
        model="auto", messages=saying("hi"), stream=True
    )
    seen = []

    async def read():
        async for each in stream:
            seen.append((each.choices[0].delta.content, each.choices[0].finish_reason))

    with pytest.raises(openai.APIError, match="orion"):
        await read()
    assert seen == [("", None), ("ten ", None), ("words", None)]
    [record] = await stage.records()
    assert (record.outcome, record.output_tokens, record.estimated) == (outcome, 2, True)
    assert stage.counts() == {"orion": 1}
    if ending is HANG:
        await until(lambda: stage.asked["orion"][0].hung_up)


@pytest.mark.parametrize(
    "first", [(OPENING,), (OPENING, HANG), (b": alive\n\n", 0.05) * 400, (b"data: [DONE]\n\n",)]
)
async def test_a_stream_that_fails_before_any_output_is_tried_again(stage, first):
    stage.add("orion", in_turn(streams(*first), says("second")), first_chunk_timeout=0.5)
    await stage.start()
    message = (await stage.stream()).choices[0].message
    assert (message.role, message.content) == ("assistant", "second")


@pytest.mark.parametrize(
    "ending", [(chunk(finish="stop"),), (chunk(finish="stop"), HANG), (ENDING, HANG)]
)
async def test_a_finish_reason_is_enough_for_a_normal_ending(stage, ending):
    stage.add("orion", streams(OPENING, chunk("A"), *ending), idle_timeout=0.3)
    await stage.start()
    assert (await stage.chat(stream=True)).text.endswith("data: [DONE]\n\n")


async def test_one_finish_reason_does_not_end_two_choices(stage):
    stage.add("orion", streams(OPENING, chunk("A", "stop")))
    await stage.start()
    assert "upstream_disconnected" in (await stage.chat(stream=True, n=2)).text


async def test_a_flowing_stream_may_outlast_the_timeout_but_not_the_stream_timeout(stage):
    script = streams(OPENING, *(chunk("a"), 0.05) * 16, ENDING)
    stage.add("orion", script, timeout=0.5)
    stage.add("capped", script, stream_timeout=0.3)
    await stage.start()
    assert (await stage.stream()).choices[0].message.content == "a" * 16
    assert "upstream_timeout" in (await stage.chat(model="capped", stream=True)).text


async def test_a_client_that_hangs_up_closes_the_upstream_and_starts_no_retry(stage):
    stage.add("orion", hangs)
    await stage.start()
    asking = asyncio.create_task(stage.chat())
    await until(stage.counts)
    asking.cancel()
    await until(lambda: stage.asked["orion"][0].hung_up)
    assert [each.outcome for each in await stage.records()] == ["abandoned"]
    assert stage.counts() == {"orion": 1}
    assert await stage.metric("requests_total", status="499") == 1


@pytest.mark.parametrize(
    ("responder", "error", "code"),
    [
        (fails(400, "temperature must be at most 2"), openai.BadRequestError, "invalid_request"),
        (
            fails(400, "maximum context length is 8"),
            openai.BadRequestError,
            "context_length_exceeded",
        ),
        (
            fails(401, "Incorrect API key sk-ab***yz"),
            openai.InternalServerError,
            "upstream_bad_key",
        ),
        (fails(429, "insufficient_quota"), openai.InternalServerError, "upstream_no_balance"),
        (
            fails(302, location="http://127.0.0.1:1/"),
            openai.InternalServerError,
            "upstream_wrong_url",
        ),
        (replies({"choices": []}), openai.InternalServerError, "upstream_malformed"),
        (replies(completion("x" * 3000)), openai.InternalServerError, "upstream_malformed"),
    ],
)
async def test_errors_that_retrying_cannot_cure_are_sent_once(stage, responder, error, code):
    stage.add("orion", responder, max_reply_bytes=2000)
    await stage.start()
    with pytest.raises(error) as raised:
        await stage.sdk.chat.completions.create(model="auto", messages=saying("hi"))
    assert (raised.value.code, stage.counts()) == (code, {"orion": 1})
    assert "sk-ab" not in raised.value.message


async def test_json_that_only_python_writes_still_passes(stage):
    reply = completion("\ud83d") | {"logprob": float("-inf")}
    stage.add("orion", replies(reply))
    await stage.start()
    assert (await stage.chat()).text == json.dumps(reply)
