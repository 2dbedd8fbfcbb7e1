"""Every limit holds on every route that reaches an endpoint."""

import asyncio
import json

import pytest

from tests.gateway.apis.hosts import KEY, PATHS, SERVERS, answer, body_for, framed
from tests.gateway.stage import HANG, hangs, replies, streams, until

JSON = {"Content-Type": "application/json"}
ROUTES = {
    **{path: body_for(api) for api, path in PATHS.items()},
    "/v1/messages/count_tokens": body_for("anthropic"),
    "/v1/embeddings": {"model": "embedder", "input": "hi"},
}
STREAMING = [*PATHS.values(), "/v1/embeddings"]


def code(answered):
    return answered.status, answered.json["error"]["code"]


@pytest.mark.parametrize("path", ROUTES)
async def test_a_request_past_a_limit_goes_nowhere(stage, path):
    stage.add("orion", hangs, protocol="anthropic")
    limits = {"body_bytes": 3000, "json_depth": 8, "json_values": 300, "requests": 1}
    await stage.start(passthrough="orion", keys=[KEY], limits=limits | {"client_timeout": 0.2})
    good, keyed = ROUTES[path], JSON | {"x-api-key": KEY}

    async def post(body, headers=keyed):
        data = json.dumps(body) if isinstance(body, dict) else body
        return code(await stage.send("POST", path, data=data, headers=headers))

    async def in_chunks(pause):
        for _ in range(4):
            yield b" " * 1000
            await asyncio.sleep(pause)

    assert await post(good, JSON) == (401, "invalid_api_key")
    assert await post(good, keyed | {"Origin": "http://example.com"}) == (403, "forbidden_origin")
    assert await post(good, keyed | {"Content-Encoding": "br"}) == (415, "unsupported_media_type")
    assert await post(good | {"x": "a" * 3000}) == (413, "request_too_large")
    assert await post(in_chunks(0)) == (413, "request_too_large")
    assert await post(in_chunks(5)) == (408, "request_timeout")
    assert await post(good | {"x": [[[[[[[[[0]]]]]]]]]}) == (400, "json_depth_exceeded")
    assert await post(good | {"x": [0] * 600}) == (400, "json_values_exceeded")
    assert await post(b'{"a":"\xff"}') == (400, "invalid_json")
    assert not stage.counts()
    first = asyncio.create_task(post(good))
    await until(stage.counts)
    assert await post(good) == (503, "overloaded")
    first.cancel()
    await until(lambda: stage.asked["orion"][0].hung_up)
    await until(lambda: not stage.worker.status.load.buffered_bytes)


@pytest.mark.parametrize("path", ROUTES)
async def test_a_reply_past_a_limit_is_an_error(stage, path):
    stage.add("orion", protocol="anthropic", max_reply_bytes=200_000, timeout=0.2, retries=0)
    for most, responder, expected in [
        (10**6, replies({"content": "a" * 300_000}), (502, "upstream_malformed")),
        (10**6, hangs, (504, "upstream_timeout")),
        (10**4, replies({"content": "a" * 100_000}), (503, "overloaded")),
    ]:
        stage.responders["orion"] = responder
        await stage.start(passthrough="orion", limits={"buffered_bytes": most})
        assert code(await stage.send("POST", path, json=ROUTES[path])) == expected
        await stage.running.aclose()


@pytest.mark.parametrize("path", STREAMING)
async def test_a_stream_past_a_limit_ends_in_an_error(stage, path):
    start = framed(SERVERS["anthropic"].write_events(answer("Half"), "m")[0])
    stage.add("orion", protocol="anthropic", max_event_bytes=2000, idle_timeout=0.1)
    await stage.start(passthrough="orion")
    for rest, expected in (
        (b"data: " + b"a" * 3000, "upstream_malformed"),
        (b"", "upstream_timeout"),
    ):
        stage.responders["orion"] = streams(start, 0.02, *filter(None, [rest]), HANG)
        answered = await stage.send("POST", path, json=ROUTES[path] | {"stream": True})
        last = json.loads(answered.text.strip().rpartition("data: ")[2])
        assert ("Half" in answered.text, last["error"]["code"]) == (True, expected)


async def test_what_a_translated_stream_keeps_counts_as_buffered(stage):
    carrying, _ = SERVERS["openai"].write_events(answer("a"), "m")
    piece = framed(carrying[-1:]).replace(b'"a"', b'"%b"' % (b"a" * 4000))
    stage.add("orion", streams(framed(carrying), 0.02, *[piece] * 9, HANG))
    await stage.start(limits={"buffered_bytes": 20_000})
    answered = await stage.send("POST", PATHS["responses"], json=body_for("responses", stream=True))
    assert json.loads(answered.text.strip().rpartition("data: ")[2])["code"] == "overloaded"
