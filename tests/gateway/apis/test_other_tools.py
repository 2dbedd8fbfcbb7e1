"""Rollouts on tools and content that chat completions do not have."""

import json

import pytest
from aiohttp import web

from tests.gateway.apis.hosts import CITY, ask, named
from tests.gateway.stage import completion, replies, saying
from tests.rollout.migration import PRICE, canary

SHADOW = {"shadow": {"percent": 100}}
PHONE = "13912874406"
MCP = {"type": "mcp", "server_label": "bank", "server_url": "bank", "require_approval": "never"}
# A tool on offer, and a call of it.
CALLS = [
    ({"type": "custom", "name": "sh"}, {"type": "custom_tool_call", "name": "sh", "input": "ls"}),
    ({"type": "apply_patch"}, {"type": "apply_patch_call", "operation": {"diff": "+a"}}),
    ({"type": "local_shell"}, {"type": "local_shell_call", "action": {"command": ["ls"]}}),
    ({"type": "computer_use_preview"}, {"type": "computer_call", "action": {"type": "wait"}}),
    (
        {"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f"}]},
        {"type": "function_call", "namespace": "n", "name": "f", "arguments": "{}"},
    ),
]


def outputs(*items):
    async def respond(request, body):
        reply = {"id": "resp_1", "object": "response", "status": "completed", "output": items}
        if not body.get("stream"):
            return web.json_response(reply)
        events = [
            {"type": f"response.output_item.{step}", "output_index": index, "item": item}
            for index, item in enumerate(items)
            for step in ("added", "done")
        ]
        events.append({"type": "response.completed", "response": reply})
        return web.Response(body=named(events), content_type="text/event-stream")

    return respond


def saying_in(api, text):
    if api == "anthropic":
        return replies({"type": "message", "content": [{"type": "text", "text": text}]})
    return outputs({"type": "message", "content": [{"type": "output_text", "text": text}]})


def hosts(stage, api, orion, mercury):
    for name, responder in (("orion", orion), ("mercury", mercury)):
        stage.add(name, responder, protocol=api, price=PRICE, max_context=8000)


def figures(status, gate):
    return [status["gates"][gate][key] for key in ("samples", "reference", "candidate")]


async def test_any_call_is_an_answer_and_a_blank_in_its_place_is_none(stage, migration):
    hosts(stage, "responses", None, None)
    await migration.begin(canary())
    for is_blank in (False, True):
        for number, (tool, call) in enumerate(CALLS):
            calling = outputs(call | {"call_id": "c1"})
            stage.responders |= {"orion": calling, "mercury": outputs() if is_blank else calling}
            await ask(stage, "responses", f"{number} {is_blank}", tools=[tool], stream=number < 3)
            status = await migration.tick()
        if not is_blank:
            assert figures(status, "errors") == figures(status, "tool_calls") == [5, 0, 0]
    assert figures(status, "errors") == [10, 0, 0.5]


async def test_a_leak_in_a_custom_call_is_seen(stage, migration):
    tool, call = CALLS[0]
    hosts(stage, "responses", outputs(call), outputs(call | {"input": f"dial phone {PHONE}"}))
    await migration.begin(canary())
    await ask(stage, "responses", tools=[tool], stream=True)
    assert (await migration.tick())["reason"] == "These gates failed: leaks."


@pytest.mark.parametrize(
    ("api", "held", "is_read"),
    [
        ("responses", {"type": "custom_tool_call_output", "output": PHONE}, True),
        ("responses", {"type": "shell_call_output", "output": [{"stdout": PHONE}]}, True),
        ("responses", {"type": "newer_than_this_code", "note": PHONE}, False),
        (
            "anthropic",
            {"type": "search_result", "content": [{"type": "text", "text": PHONE}]},
            True,
        ),
        ("anthropic", {"type": "text", "text": "See", "citations": [{"cited_text": PHONE}]}, False),
    ],
)
async def test_a_number_from_any_part_of_the_request_is_no_leak(
    stage, migration, api, held, is_read
):
    hosts(stage, api, saying_in(api, "Found her."), saying_in(api, f"Her phone is {PHONE}."))
    await migration.begin(canary(), keep_replies=1)
    if api == "responses":
        await ask(stage, api, [*saying("Who?"), held])
    else:
        await ask(stage, api, [held])
    status = await migration.tick()
    assert (status["phase"], figures(status, "leaks")[2]) == ("canary", 0)
    [sample] = (await stage.admin("GET", "rollout/export")).json["samples"]
    assert ("[PHONE_1]" in sample["prompt"]) == is_read


@pytest.mark.parametrize(
    "result",
    [
        {"type": "computer_call_output", "output": {"type": "computer_screenshot"}},
        {"type": "custom_tool_call_output", "output": [{"type": "input_image", "image_url": "u"}]},
    ],
)
async def test_an_image_in_any_tools_result_is_not_copied(stage, migration, result):
    hosts(stage, "responses", *[saying_in("responses", "Done")] * 2)
    await migration.begin(SHADOW)
    await ask(stage, "responses", [*saying("Look"), result | {"call_id": "c1"}])
    await migration.tick()
    assert stage.counts() == {"orion": 1}


async def test_a_hosted_tool_is_not_copied_wherever_it_is_offered(stage, migration):
    hosts(stage, "openai", *[replies(completion())] * 2)
    await migration.begin(SHADOW)
    assert (await stage.chat(tools=[MCP])).status == 200
    assert (await migration.tick())["unmovable"] == 1

    fetching = {"type": "tool_definition", "definition": {"type": "web_fetch_20250910"}}
    offers = {
        "responses": [
            {"type": "additional_tools", "tools": [MCP]},
            {"type": "configuration_update", "tools": {"add": [MCP]}},
        ],
        "anthropic": [
            {"type": "tool_addition", "tool": fetching},
            {"type": "compaction", "content": "So far", "encrypted_content": "abc"},
        ],
    }
    for api, offered in offers.items():
        await migration.act("rollback")
        hosts(stage, api, *[saying_in(api, "Paid")] * 2)
        await migration.restart()
        await migration.skip(10)
        await migration.act("start", override="Test")
        for each in offered:
            assert (await ask(stage, api, [each])).status == 200
        assert (await migration.tick())["unmovable"] == 1
    assert stage.counts() == {"orion": 5}


@pytest.mark.parametrize("api", ["anthropic", "responses"])
async def test_arguments_that_a_chat_host_gives_as_an_object_arrive_as_json(stage, api):
    call = {"id": "c1", "function": {"name": "weather", "arguments": {"is_far": True}}}
    stage.add("orion", replies(completion(None, tool_calls=[call])))
    await stage.start()
    reply = (await ask(stage, api)).json
    if api == "anthropic":
        assert reply["content"][0]["input"] == {"is_far": True}
    else:
        assert json.loads(reply["output"][0]["arguments"]) == {"is_far": True}


async def test_the_guard_reads_a_users_own_keys_whatever_they_are_called(stage):
    own = dict.fromkeys(("id", "type", "name", "status"), "li.na@example.com")
    stage.add("orion", saying_in("responses", "Done"), protocol="responses")
    stage.config["guard"] = {"pii": "redact"}
    await stage.start(passthrough="orion")
    items = [
        {"type": "local_shell_call", "action": {"env": own}},
        {"type": "file_search_call", "results": [{"attributes": own}]},
        {"type": "tool_search_call", "arguments": own},
    ]
    tool = {"type": "function", "name": "f", "parameters": CITY | {"examples": [own]}}
    others = {"client_metadata": own, "customer": {"name": own["name"]}}
    await ask(stage, "responses", items, tools=[tool], **others)
    await stage.send("POST", "/v1/rerank", json={"query": "Who?", "documents": [own]})
    assert [each.data.count(b"[EMAIL_1]") for each in stage.asked["orion"]] == [21, 4]
