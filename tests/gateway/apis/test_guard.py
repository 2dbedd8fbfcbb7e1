"""The guard on Messages and Responses, relayed and translated."""

import json

import pytest

from tests.gateway.apis.hosts import (
    NATIVE,
    PATHS,
    SERVERS,
    add,
    answer,
    ask,
    events_in,
    messages_loop,
    responses_loop,
    sdk,
)
from tests.gateway.stage import replies, saying
from tests.wire.client_samples import WHOLE

MAIL, SLOT = "li.na@example.com", "[EMAIL_1]"
LOOPS = {"anthropic": messages_loop, "responses": responses_loop}
DIGITS = "13812345678"  # a phone number, wherever it is text


def everywhere(api):
    """A request with the address in each of its texts, and digits in what is no text."""
    text, data = {"type": "text", "text": MAIL}, f"AAAA/{DIGITS}/AAAA"
    schema = {"type": "object", "description": MAIL, "properties": {"id": {"default": MAIL}}}
    if api == "anthropic":
        use = {"type": "tool_use", "id": DIGITS, "name": "f", "input": {"id": MAIL, "type": [MAIL]}}
        image = {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": data},
        }
        document = {"type": "document", "title": MAIL, "source": {"type": "text", "data": MAIL}}
        found = {"type": "search_result", "source": MAIL, "title": MAIL, "content": [text]}
        result = {"type": "tool_result", "tool_use_id": DIGITS, "content": [text, image, found]}
        return {
            "max_tokens": 9,
            "system": [text],
            "messages": [
                *saying([text, document]),
                {
                    "role": "assistant",
                    "content": [text | {"citations": [{"cited_text": MAIL}]}, use],
                },
                *saying([result]),
            ],
            "tools": [
                {
                    "name": "f",
                    "description": MAIL,
                    "input_schema": schema,
                    "input_examples": [{"id": MAIL}],
                }
            ],
            "metadata": {"user_id": MAIL},
            "stop_sequences": [MAIL],
            "newer": {"field": MAIL},
        }
    text = text | {"type": "input_text"}
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
    return {
        "instructions": MAIL,
        "input": [
            *saying([text, image]),
            {
                "type": "reasoning",
                "id": "rs_1",
                "summary": [{"type": "summary_text", "text": MAIL}],
            },
            {
                "type": "function_call",
                "call_id": DIGITS,
                "name": "f",
                "arguments": json.dumps({"id": MAIL}),
            },
            {"type": "function_call_output", "call_id": DIGITS, "output": MAIL},
            {"type": "custom_tool_call", "call_id": "c", "name": "g", "input": MAIL},
        ],
        "tools": [{"type": "function", "name": "f", "description": MAIL, "parameters": schema}],
        "prompt": {"id": "p1", "variables": {"name": MAIL}},
        "metadata": {"id": MAIL},
        "user": MAIL,
        "newer": {"field": MAIL},
    }


@pytest.mark.parametrize("api", NATIVE)
async def test_every_text_of_a_request_is_redacted_and_nothing_else(stage, api):
    stage.add("orion", replies(WHOLE[api]), protocol=api)
    stage.config["guard"] = {"pii": "redact"}
    await stage.start()
    sent = {"model": "orion-model"} | everywhere(api)
    assert (await stage.send("POST", PATHS[api], json=sent)).status == 200
    arrived = json.dumps(stage.asked["orion"][0].body)
    assert arrived == json.dumps(sent).replace(MAIL, SLOT)
    assert (await stage.records())[0].flags == "pii_in"


@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize("api", NATIVE)
async def test_a_tool_loop_gets_the_values_and_its_host_never_does(stage, api, protocol):
    def model(query):
        if query.messages[-1]["role"] == "tool":
            return answer(query.messages[-1]["content"])
        return answer(f"Asking {SLOT}", {"city": SLOT}, f"Mail {SLOT} now")

    add(stage, "orion", protocol, model)
    stage.config["guard"] = {"pii": "redact", "safety": "strict"}
    await stage.start()
    first, last = await LOOPS[api](sdk(stage, api), f"I am {MAIL}.")
    assert SLOT not in first.to_json(warnings=False) + last.to_json(warnings=False)
    assert f"Mail {MAIL} now" in first.to_json(warnings=False)
    assert f"Sunny in {MAIL}." in last.to_json(warnings=False)
    sent = json.dumps([each.body for each in stage.asked["orion"]])
    assert not any(each in sent for each in (MAIL, "~mv1", "_mv"))
    if protocol == "anthropic":
        thought = stage.asked["orion"][1].body["messages"][1]["content"][0]
        assert thought == {"type": "thinking", "thinking": f"Mail {SLOT} now", "signature": "toy"}
    whole = await ask(stage, api, f"I am {MAIL}.")
    assert SLOT not in whole.text
    assert all(each in whole.text for each in (f"Mail {MAIL}", f'"{MAIL}'))


async def test_thinking_that_a_client_has_changed_is_redacted(stage):
    add(stage, "orion", "anthropic", lambda query: answer("Yes", reasoning=f"Mail {SLOT}"))
    stage.config["guard"] = {"pii": "redact"}
    await stage.start()
    content = (await ask(stage, "anthropic", MAIL)).json["content"]
    content[0]["thinking"] = f"Please {content[0]['thinking']}"
    history = [*saying(MAIL), {"role": "assistant", "content": content}, *saying("And?")]
    await ask(stage, "anthropic", messages=history)
    assert MAIL not in json.dumps(stage.asked["orion"][1].body)


@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize("api", NATIVE)
async def test_a_ban_ends_a_request_or_a_reply_in_the_clients_own_way(stage, api, protocol):
    add(stage, "orion", protocol, "All is well. " * 9 + "Take the blue pill." + " So." * 30)
    stage.config["guard"] = {"ban": ["blue pill"], "refusal": "No."}
    await stage.start()
    client, system = sdk(stage, api), "Never name the blue pill."
    for text, requests in (("The blue pill?", 0), ("Well?", 2)):
        fields = {"system" if api == "anthropic" else "instructions": system}
        whole = await ask(stage, api, text, **fields)
        if api == "anthropic":
            asking = {"model": "auto", "max_tokens": 9, "messages": saying(text)}
            async with client.messages.stream(**asking, **fields) as stream:
                last = (await stream.get_final_message()).to_dict()
            said = [each["text"] for each in last["content"]]
            assert whole.json["stop_reason"] == last["stop_reason"] == "refusal"
        else:
            async with client.responses.stream(model="auto", input=text, **fields) as stream:
                events = [each async for each in stream]
            said = [each.delta for each in events if each.type.endswith("delta")]
            assert [each.sequence_number for each in events] == list(range(len(events)))
            reasons = (
                whole.json["incomplete_details"],
                events[-1].response.incomplete_details.to_dict(),
            )
            assert reasons == ({"reason": "content_filter"},) * 2
        assert said[-1] == "No."
        assert "".join(said).startswith("All is well.") == bool(requests)
        assert "blue" not in "".join(said) + whole.text
        assert len(stage.asked["orion"]) == requests


async def test_a_ban_list_does_not_judge_what_a_response_repeats_of_its_request(stage):
    stage.add("orion")
    stage.config["guard"] = {"ban": ["blue pill"]}
    await stage.start()
    answered = await ask(stage, "responses", instructions="Never name the blue pill.", stream=True)
    assert events_in(answered.text)[-1]["type"] == "response.completed"


async def test_redaction_needs_the_whole_conversation(stage):
    add(stage, "orion", "responses")
    stage.config["guard"] = {"pii": "redact"}
    await stage.start()
    for name in ("previous_response_id", "conversation"):
        refused = await ask(stage, "responses", **{name: "id_1"})
        assert (refused.status, refused.json["error"]["param"]) == (400, name)
    assert not stage.counts()
