"""Rollouts on Messages and Responses, and conversations that one provider holds."""

import asyncio
import json
from itertools import count

import pytest

from tests.gateway.apis.hosts import (
    FORECAST,
    NATIVE,
    SERVERS,
    add,
    answer,
    ask,
    events_in,
    forecaster,
    messages_loop,
    responses_loop,
    sdk,
    speaks,
)
from tests.gateway.process import Served
from tests.gateway.stage import fails, in_turn, saying, until
from tests.rollout.migration import PRICE, canary

SHADOW = {"shadow": {"percent": 100}}
HOSTED = {
    "anthropic": {"tools": [{"type": "web_search_20250305", "name": "s", "input_schema": {}}]},
    "responses": {"prompt": {"id": "pmpt_1"}},
    "openai": {"mcp_servers": [{"url": "bank"}]},
}
MAIL = "li.na@example.com"


def hosts(stage, orion, mercury, **settings):
    """Each thinks, and then says its name."""
    for name, protocol in (("orion", orion), ("mercury", mercury)):
        said = answer(name, reasoning=f"I am {name}.")
        add(stage, name, protocol, lambda query, said=said: said, price=PRICE, max_context=8000)
    stage.endpoints["mercury"] |= settings


def storing(stage, name):
    """A Responses host that knows its own earlier replies, which the simulator does not."""
    responder = stage.responders[name]
    stage.responders[name] = lambda request, body: responder(
        request, body | {"previous_response_id": None}
    )


def following(api, reply):
    """The fields of the next turn, which sends the reply back."""
    if api == "responses":
        return {"input": [*saying("hi"), *reply.json["output"], *saying("And?")]}
    said = {"role": "assistant", "content": reply.json["content"]}
    return {"messages": [*saying("hi"), said, *saying("And?")]}


def who(reply):
    assert reply.status == 200, reply.text
    return reply.headers["x-routed-endpoint"]


@pytest.mark.parametrize("stages", [SHADOW, canary()], ids=["shadow", "canary"])
@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize("api", NATIVE)
async def test_the_gates_read_both_replies(stage, migration, api, protocol, stages):
    """The candidate leaves out the tool's argument, which only the replies themselves show."""
    add(stage, "orion", api, lambda query: answer(call={"city": "Oslo"}), price=PRICE)
    add(stage, "mercury", protocol, lambda query: answer(call={"town": 1}), price=PRICE)
    stage.endpoints["mercury"]["max_context"] = 8000
    await migration.begin(stages)
    schema = {"type": "object", "required": ["city"]}
    tool = (
        {"input_schema": schema}
        if api == "anthropic"
        else {"type": "function", "parameters": schema}
    )
    for number in range(4):
        await ask(
            stage, api, f"{number} {MAIL}", tools=[tool | {"name": "weather"}], stream=number > 1
        )
    gates = (await migration.tick())["gates"]
    found = [
        [gates[name][key] for key in ("samples", "reference", "candidate")]
        for name in ("errors", "tool_calls")
    ]
    assert found == [[4, 0, 0], [4, 0, 1]]
    sent = [each.body for each in stage.asked["mercury"]]
    assert (MAIL in json.dumps(sent)) == (stages is not SHADOW)
    copies = [e for e in stage.asked["orion"] if "x-modelvouch-mode" in e.headers]
    assert all(each.body["tools"] == [tool | {"name": "weather"}] for each in copies)


@pytest.mark.parametrize("api", NATIVE)
async def test_thinking_keeps_a_conversation_where_it_began_until_a_rollback(stage, migration, api):
    hosts(stage, api, api)
    migration.plan["stages"] = [canary()]
    await stage.start()
    old = await ask(stage, api)
    await migration.act("start")
    new = await ask(stage, api)
    assert (who(old), who(new)) == ("orion", "mercury")
    await migration.tick()
    stage.asked.clear()
    assert [who(await ask(stage, api, **following(api, e))) for e in (old, new)] == [
        "orion",
        "mercury",
    ]
    status = await migration.tick()
    assert stage.counts() == {"orion": 1, "mercury": 1}
    assert (status["gates"]["errors"]["samples"], status["unmovable"]) == (1, 0.5)
    for name, [asked] in stage.asked.items():
        assert f"I am {name}." in json.dumps(asked.body)
        assert "_mv" not in json.dumps(asked.body)
    assert "50% of requests could not be moved" in (await stage.admin("GET", "view")).text

    await migration.act("rollback")
    moved = await ask(stage, api, **following(api, new))
    assert who(moved) == "orion"
    assert moved.headers["x-dropped-parameters"] in ("messages.thinking", "input.reasoning")
    assert "I am mercury." not in json.dumps(stage.asked["orion"][-1].body)


@pytest.mark.parametrize("api", NATIVE)
async def test_a_conversation_on_a_chat_host_can_go_back_to_the_reference(stage, migration, api):
    hosts(stage, api, "openai")
    await migration.begin(canary())
    first = await ask(stage, api)
    assert who(await ask(stage, api, **following(api, first))) == "mercury"
    assert stage.asked["mercury"][-1].body["messages"][1]["reasoning_content"] == "I am mercury."
    await migration.act("kill")
    assert who(await ask(stage, api, **following(api, first))) == "orion"
    assert not any(e in json.dumps(stage.asked["orion"][-1].body) for e in ("_mv", "I am mercury."))


async def test_a_pinned_conversation_goes_on_without_its_thinking_if_its_host_fails(
    stage, migration
):
    hosts(stage, "anthropic", "anthropic", retries=0)
    await migration.begin(canary())
    first = await ask(stage, "anthropic")
    await migration.tick()
    stage.responders["mercury"] = fails()
    assert who(await ask(stage, "anthropic", **following("anthropic", first))) == "orion"
    assert (await migration.tick())["gates"]["errors"]["candidate"] == 0


async def test_a_new_prompt_on_the_same_account_takes_conversations_with_their_thinking(
    stage, migration
):
    hosts(stage, "anthropic", "anthropic")
    stage.endpoints["mercury"] = stage.endpoints["orion"] | {"replace_system_prompt": "Be terse."}
    await migration.begin(SHADOW)
    first = await ask(stage, "anthropic")
    await migration.tick()
    await ask(stage, "anthropic", system="Be long.", **following("anthropic", first))
    status = await migration.tick()
    copy = next(e.body for e in stage.asked["orion"][2:] if "x-modelvouch-mode" in e.headers)
    assert (copy["system"], copy["messages"][1]["content"]) == ("Be terse.", first.json["content"])
    assert (status["gates"]["errors"]["samples"], status["unmovable"]) == (2, 0)


async def test_a_previous_response_stays_with_its_host_until_that_is_killed(stage, migration):
    hosts(stage, "responses", "responses")
    storing(stage, "mercury")
    await migration.begin(canary())
    events = events_in((await ask(stage, "responses", stream=True)).text)
    [given] = {each["response"]["id"] for each in events if "response" in each}
    await migration.act("rollback")
    assert who(await ask(stage, "responses", previous_response_id=given)) == "mercury"
    sent = stage.asked["mercury"][-1].body["previous_response_id"]
    assert (given.startswith(sent), len(sent)) == (True, len("resp_") + 32)
    await migration.act("kill")
    stage.asked.clear()
    refused = await ask(stage, "responses", previous_response_id=given)
    assert (refused.status, refused.json["error"]["param"]) == (400, "previous_response_id")
    assert not stage.counts()


async def test_a_client_that_names_earlier_replies_is_not_moved_to_a_host_that_keeps_none(
    stage, migration
):
    hosts(stage, "responses", "openai")
    storing(stage, "orion")
    await migration.begin(canary())
    assert who(await ask(stage, "responses", store=True)) == "orion"
    assert who(await ask(stage, "responses", previous_response_id="resp_1")) == "orion"
    assert who(await ask(stage, "responses")) == "orion"
    assert who(await ask(stage, "responses", store=False)) == "mercury"
    assert (await migration.tick())["unmovable"] == 0.75
    await migration.restart()
    await migration.skip(10)
    assert who(await ask(stage, "responses", store=False)) == "mercury"
    assert who(await ask(stage, "responses")) == "orion"


@pytest.mark.parametrize("api", SERVERS)
async def test_hosted_tools_are_never_copied_repeated_or_moved(stage, migration, api):
    hosts(stage, api, api)
    await migration.begin(SHADOW, canary())
    for _ in ("shadow", "canary"):
        assert who(await ask(stage, api, **HOSTED[api])) == "orion"
        assert (await migration.tick())["unmovable"] == 1
        await migration.act("approve", override="Test")
    assert (await migration.tick())["phase"] == "complete"
    assert who(await ask(stage, api, **HOSTED[api])) == "orion"
    del stage.config["rollout"]
    await migration.restart()
    assert who(await ask(stage, api, **HOSTED[api])) == "orion"
    assert stage.counts() == {"orion": 4}
    assert who(await ask(stage, api)) == "mercury"
    stage.responders["orion"] = in_turn(fails(429), fails(500), speaks(api, "Again"))
    assert (await ask(stage, api, **HOSTED[api])).status == 502
    assert stage.counts() == {"orion": 6, "mercury": 1}


@pytest.mark.slow
@pytest.mark.postgresql
async def test_an_anthropic_application_moves_to_a_chat_host_while_another_is_rolled_back(
    stage, migration, postgresql
):
    def silent_forecaster(query):
        said = forecaster(query)
        return answer(said.text, said.tool_call and json.loads(said.tool_call[1]))

    keys, token = {name: f"{name}-key-1234" for name in ("shop", "desk")}, "admin-token-1234"
    add(stage, "claude", "anthropic", silent_forecaster, price=PRICE)
    add(stage, "mercury", "openai", silent_forecaster, price=PRICE, max_context=8000)
    add(stage, "orion", "responses", silent_forecaster, price=PRICE)
    stage.add("venus", fails(500), price=PRICE, max_context=8000, retries=0)
    stages = [{"shadow": {"percent": 100, "hold": 0}}, canary(hold=0)]
    migration.named("shop", clients=["shop"], reference="claude", stages=stages)
    migration.named("desk", clients=["desk"], candidate="venus")
    stage.config["store"] = {"url": postgresql.new_database()}
    stage.gateway |= {"keys": keys, "admin_token": token, "health": {"enabled": False}}
    await Served(stage).start("--workers", "2")
    numbers, models = count(), {"shop": [], "desk": []}
    shop, desk = sdk(stage, "anthropic", keys["shop"]), sdk(stage, "responses", keys["desk"])
    closing = {"extra_headers": {"Connection": "close"}}  # so that both workers get some

    async def admin(method, path, name):
        headers = {"Authorization": f"Bearer {token}"}
        return (await stage.send(method, f"/admin/{path}?name={name}", headers=headers)).json

    async def converse():
        first, second = await asyncio.gather(
            messages_loop(shop, f"Weather {next(numbers)}?", "claude-model", **closing),
            responses_loop(desk, f"Weather {next(numbers)}?", "orion-model", **closing),
        )
        assert first[-1].content[0].text == second[-1].output_text == FORECAST
        models["shop"] += [each.model for each in first]
        models["desk"] += [each.model for each in second]

    async def have_ended():
        await asyncio.gather(*(converse() for _ in range(4)))
        statuses = [await admin("GET", "rollout", name) for name in keys]
        if statuses[0]["reason"].startswith("Every gate passes. Waiting for"):
            await admin("POST", "rollout/approve", "shop")
        return [each["phase"] for each in statuses] == ["complete", "rolled_back"]

    await converse()
    for name in keys:
        await admin("POST", "rollout/start", name)
    await until(have_ended)
    await converse()
    assert models["shop"][:3] + models["shop"][-3:] == ["claude-model"] * 3 + ["mercury-model"] * 3
    assert set(models["desk"]) == {"orion-model"}
    modes = {each.headers.get("x-modelvouch-mode") for each in stage.asked["mercury"]}
    assert (modes, bool(stage.asked["venus"])) == ({"shadow", None}, True)
