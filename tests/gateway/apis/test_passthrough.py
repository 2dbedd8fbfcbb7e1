"""`gateway.passthrough`, and counting tokens."""

import asyncio
import json
from io import BytesIO

import pytest
from aiohttp import FormData, web
from yarl import URL

from modelvouch.errors import InputError
from modelvouch.wire.protocols.clients.state import mark_of
from tests.gateway.apis.hosts import KEY, NATIVE, SERVERS, add, ask, sdk
from tests.gateway.stage import fails, in_turn, replies, saying, says, streams
from tests.rollout.migration import PRICE, canary

SECRET, MAIL = "sk-upstream-0123456789abcdef", "li.na@example.com"
VECTORS = {"object": "list", "data": [{"object": "embedding", "index": 0, "embedding": [0.5]}]}


def embed(stage, text="hi", model="embedder", path="/v1/embeddings"):
    return stage.send("POST", path, json={"model": model, "input": text})


async def test_without_it_the_404_names_the_setting(stage):
    stage.add("orion")
    await stage.start()
    for refused in (await embed(stage), await stage.chat(model="other")):
        assert refused.status == 404
        assert "gateway.passthrough" in refused.json["error"]["message"]
    stage.gateway["passthrough"] = "nobody"
    with pytest.raises(InputError, match="nobody"):
        stage.setup()


async def test_other_paths_go_to_it_with_its_own_key_and_come_back_as_they_are(stage):
    async def sound(request, body):
        return web.Response(status=201, body=b"\xff\x00RIFF", content_type="audio/wav")

    stream = streams(b"data: " + SECRET[:9].encode(), SECRET[9:].encode() + b"\n\ndata: 2\n\n")
    answers = replies(VECTORS), sound, stream, fails(404, "No file."), fails(401, f"Bad {SECRET}")
    stage.add("orion", in_turn(*answers), api_key=SECRET)
    stage.endpoints["orion"]["base_url"] += "?api-version=1"
    await stage.start(passthrough="orion", keys={"shop": KEY})
    assert (await embed(stage)).status == 401
    made = await sdk(stage, "openai").embeddings.create(model="embedder", input="hi")
    assert made.data[0].embedding == [0.5]
    stage.http.headers.update({"x-api-key": KEY, "Cookie": "a=b", "OpenAI-Organization": "other"})
    form = FormData({"purpose": "batch", "file": BytesIO(b"\xff{}")})
    async with stage.http.post(f"{stage.url}/v1/files", data=form) as sent:
        assert (sent.status, sent.content_type, await sent.read()) == (
            201,
            "audio/wav",
            b"\xff\x00RIFF",
        )
    streamed = await stage.send("GET", "/v1/responses/resp_1?stream=true&api-version=2")
    assert streamed.text == "data: [redacted]\n\ndata: 2\n\n"
    gone, bad = await stage.send("DELETE", "/v1/files/f-1"), await embed(stage)
    assert (gone.status, gone.json) == (404, {"error": {"message": "No file."}})
    assert bad.code == (502, "upstream_bad_key")
    assert [each.line for each in stage.asked["orion"][:4]] == [
        "POST /orion/v1/embeddings?api-version=1",
        "POST /orion/v1/files?api-version=1",
        "GET /orion/v1/responses/resp_1?api-version=1&stream=true",
        "DELETE /orion/v1/files/f-1?api-version=1",
    ]
    assert b"\xff{}" in stage.asked["orion"][1].body
    for asked in stage.asked["orion"]:
        assert asked.headers["Authorization"] == f"Bearer {SECRET}"
        assert not {"x-api-key", "cookie", "openai-organization"} & set(
            map(str.lower, asked.headers)
        )
    records = [(e.client, e.rule, e.outcome) for e in await stage.records()]
    assert records == [
        ("shop", "passthrough", e) for e in ("ok", "ok", "ok", "wrong_url", "bad_key")
    ]


async def test_a_client_cannot_steer_it(stage):
    stage.add("other")
    elsewhere = f"{stage.upstream_url}/other/v1/embeddings"
    stage.add("orion", replies({}, 307, Location=elsewhere))
    await stage.start(passthrough="orion")
    paths = ["../../other/v1/x", "%2e%2e/%2e%2e/other/v1/x", "..%2f..%2fother/v1/x", "%252e%252e/x"]
    paths += [
        elsewhere,
        elsewhere.removeprefix("http:"),
        "a/./b",
        "a%5c..%5cb",
        "a%3fb",
        "a%0d%0ab",
    ]
    paths += ["/chat/completions", "Chat/Completions", "responses;a", "messages.", "RESPONSES"]
    mark = mark_of("orion")  # which is taken off an id in a path
    paths += [f"{mark}..{mark}/{mark}..{mark}/other/v1/x", f"chat/comple{mark}tions", mark]
    for path in paths:
        url = URL(f"{stage.url}/v1/{path}", encoded=True)
        async with stage.http.post(url, json={"model": "m"}) as refused:
            assert refused.status == 404, path
    assert (await stage.send("GET", "/other/v1/x")).status == 404
    assert not stage.counts()
    redirected = await embed(stage)
    assert (redirected.status, "Location" in redirected.headers) == (502, False)
    assert stage.counts() == {"orion": 1}


@pytest.mark.parametrize("api", SERVERS)
async def test_an_unknown_model_keeps_its_name_and_gets_nothing_of_the_endpoints_model(stage, api):
    add(stage, "orion", api, system_prompt="Be kind.", max_context=5, price=PRICE)
    stage.add("nebula")
    stage.config["guard"] = {"pii": "redact"}
    await stage.start(passthrough="orion", fallback="nebula")
    for each in SERVERS:
        assert (await ask(stage, each, MAIL, model="newer")).headers[
            "x-route-rule"
        ] == "passthrough"
    assert {each.body["model"] for each in stage.asked["orion"]} == {"newer"}
    assert not any(e in json.dumps([a.body for a in stage.asked["orion"]]) for e in (MAIL, "kind"))
    stage.responders["orion"] = fails(404)
    for _ in range(6):
        assert (await stage.chat(model="typo")).code == (404, "model_not_found")
    assert {each.cost for each in await stage.records()} == {None}
    assert stage.counts() == {"orion": 9}


async def test_it_is_no_way_round_the_guard(stage):
    stage.add("orion", replies(VECTORS))
    stage.config["guard"] = {"pii": "redact"}
    await stage.start(passthrough="orion")
    refusals = [
        await embed(stage, MAIL, path="/v1/completions"),
        await embed(stage, MAIL, path="/v1/responses/compact"),
        await embed(stage, path=f"/v1/embeddings?input={MAIL}"),
        await embed(stage, [[9906, 1917]]),
        await stage.send("GET", "/v1/responses/resp_1"),
    ]
    assert {each.code for each in refusals} == {(403, "guarded")}
    assert (await stage.send("POST", "/v1/embeddings", data=MAIL)).status == 415
    assert (await embed(stage, [f"To {MAIL}"])).json == VECTORS
    assert [each.body["input"] for each in stage.asked["orion"]] == [["To [EMAIL_1]"]]


async def test_it_is_no_way_round_a_kill(stage, migration):
    """Both models are at one host."""
    stage.gateway["passthrough"] = "orion"
    await migration.begin(canary())
    await migration.act("kill")
    twice = b'{"model": "mercury-model", "model": "embedder"}'
    refusals = [
        await embed(stage, model="mercury-model", path="/v1/completions"),
        await stage.chat(model="Maker/Mercury-Model-2026-01-01"),
        await ask(stage, "anthropic", model="mercury-model:free"),
        await stage.send("POST", "/v1/batches", json={"input_file_id": "f", "model": "embedder"}),
        await embed(stage, path="/v1/engines/mercury-model/completions"),
        await stage.send("POST", "/v1/files", data=b"{}"),
    ]
    assert {(each.status, each.json["error"]["code"]) for each in refusals} == {(503, "stopped")}
    assert not stage.counts()

    async def echo(request, body):
        return web.json_response({"length": request.content_length})

    stage.responders["orion"] = echo
    headers = {"Content-Type": "application/json"}
    sent = await stage.send("POST", "/v1/embeddings", data=twice, headers=headers)
    assert sent.json == {"length": len('{"model":"embedder"}')}
    stage.gateway["passthrough"] = "mercury"
    del stage.config["rollout"]
    await migration.restart()
    assert (await embed(stage)).code == (503, "stopped")


async def test_it_shares_its_endpoints_concurrency(stage):
    go = asyncio.Event()

    async def waits(request, body):
        entered.set()
        await go.wait()
        return await says("late")(request, body)

    entered = asyncio.Event()
    stage.add("orion", waits, concurrency=1, queue_size=0)
    await stage.start(passthrough="orion")
    first = asyncio.create_task(stage.chat())
    await entered.wait()
    assert (await embed(stage)).code == (429, "rate_limit_exceeded")
    go.set()
    assert [(await first).status, (await embed(stage)).status] == [200, 200]


@pytest.mark.parametrize("protocol", NATIVE)
async def test_tokens_are_counted_by_an_endpoint_that_can_and_otherwise_here(stage, protocol):
    answers = in_turn(replies({"input_tokens": 77}), fails(404))
    stage.add("orion", answers, protocol=protocol, system_prompt="Be kind.", extra_body={"a": 1})
    stage.config["guard"] = {"pii": "redact"}
    await stage.start()
    client, messages = sdk(stage, "anthropic"), saying(f"{MAIL} " + "word " * 100)
    counts = [
        (await client.messages.count_tokens(model="auto", messages=messages)).input_tokens
        for _ in range(2)
    ]
    assert 120 < counts[1] < 160
    assert counts[0] == (77 if protocol == "anthropic" else counts[1])
    sent = {
        "model": "orion-model",
        "messages": saying("[EMAIL_1] " + "word " * 100),
        "system": "Be kind.",
    }
    expected = [("POST /orion/v1/messages/count_tokens", sent)] * 2 * (protocol == "anthropic")
    assert [(each.line, each.body) for each in stage.asked["orion"]] == expected
    assert "auto" in [each.id for each in (await client.models.list()).data if each.type == "model"]
