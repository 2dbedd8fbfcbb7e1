"""Endpoints that lack something."""

import pytest

from tests.gateway.stage import completion, event, fails, in_turn, replies, saying, says, streams

SCHEMA = {"type": "object", "required": ["zq"]}
STRICT = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
TOOLS = [{"type": "function", "function": {"name": "f", "strict": True, "parameters": {}}}]


def refusing(name, wording="Unsupported parameter: '{}'."):
    refuse = fails(400, wording.format(name))
    return lambda request, body: (refuse if name in body else says("fine"))(request, body)


@pytest.mark.parametrize("known", [True, False])
async def test_an_endpoint_that_cannot_stream_is_replayed_as_a_stream(stage, known):
    calls = [
        {"id": n, "type": "function", "function": {"name": "f", "arguments": "{}"}} for n in "ab"
    ]
    reply = completion("雪", tool_calls=calls, reasoning_content="Hm.")
    stage.add("orion", replies(reply), unsupported="stream" if known else None)
    await stage.start()
    final = await stage.stream(stream_options={"include_usage": True})
    message = final.choices[0].message
    assert (message.content, message.reasoning_content, final.usage.total_tokens) == (
        "雪",
        "Hm.",
        12,
    )
    assert [each.id for each in message.tool_calls] == ["a", "b"]
    assert ("stream" in stage.asked["orion"][0].body) is not known


async def test_a_refused_parameter_is_dropped_and_reported_for_that_call_alone(stage):
    stage.add("orion", refusing("seed"), retries=0)
    await stage.start()
    for _ in range(2):
        answer = await stage.chat(seed=1, top_p=0.5)
        assert (answer.content, answer.headers["x-dropped-parameters"]) == ("fine", "seed")
    assert ["seed" in each.body for each in stage.asked["orion"]] == [True, False] * 2


async def test_only_an_error_about_the_parameter_itself_drops_it(stage):
    wordings = {
        "{} must be at most 2": 400,
        "Invalid schema for {} 'x': 'oneOf' is not permitted.": 400,
        "Invalid value for '{}': unknown function 'zzz'": 400,
        "More than 4 {} sequences are not allowed": 400,
        "Unexpected role '{}' after role 'tool'": 400,
        "Unrecognized request argument supplied: {}": 200,
        "{}: Extra inputs are not permitted": 200,
        "`{}` is deprecated for this model.": 200,
        "Unsupported value: '{}' does not support 0.5 with this model.": 200,
        "该模型不支持参数{}": 200,
    }
    stage.add("orion")
    await stage.start()
    for wording, status in wordings.items():
        stage.responders["orion"] = refusing("stop", wording)
        assert (await stage.chat(stop="x")).status == status, wording


async def test_an_objection_keeps_its_code_and_parameter(stage):
    error = {"message": "Too high", "code": "decimal_above_max_value", "param": "temperature"}
    stage.add("orion", replies({"error": error}, 400))
    await stage.start()
    answer = await stage.chat(temperature=5)
    assert (answer.code, answer.json["error"]["param"]) == ((400, error["code"]), "temperature")


async def test_the_name_of_the_token_limit_follows_the_endpoint(stage):
    wording = "Unsupported parameter: '{}'. Use 'max_completion_tokens' instead."
    stage.add("orion", refusing("max_tokens", wording), max_output=50)
    stage.add("ollama", profile="ollama")
    await stage.start()
    answer = await stage.chat(max_tokens=80)
    assert stage.asked["orion"][-1].body["max_completion_tokens"] == 50
    assert "x-dropped-parameters" not in answer.headers
    await stage.chat(model="ollama", max_completion_tokens=7)
    assert stage.asked["ollama"][0].body["max_tokens"] == 7


async def test_an_endpoint_that_refuses_the_request_for_usage_is_not_asked_again(stage):
    stage.add("orion", refusing("stream_options", "Extra inputs are not permitted: {}"))
    await stage.start()
    assert [(await stage.stream()).choices[0].message.content for _ in range(2)] == ["fine"] * 2
    assert stage.counts() == {"orion": 3}


@pytest.mark.parametrize(
    ("lacking", "sent"),
    [(["json_schema"], {"type": "json_object"}), (["json_schema", "json_mode"], None)],
)
async def test_json_falls_back_to_an_instruction(stage, lacking, sent):
    stage.add("orion", unsupported=lacking)
    await stage.start()
    answer = await stage.chat(response_format=STRICT)
    [asked] = stage.asked["orion"]
    assert asked.body.get("response_format") == sent
    assert '"required":["zq"]' in asked.body["messages"][0]["content"]
    assert answer.headers["x-changed-parameters"] == "response_format"


async def test_json_falls_back_when_it_is_refused(stage):
    stage.add("orion", refusing("response_format"))
    await stage.start()
    assert (await stage.chat(response_format=STRICT)).content == "fine"
    assert "JSON Schema" in stage.asked["orion"][-1].body["messages"][0]["content"]


async def test_a_style_prompt_joins_the_system_message_of_that_endpoint_only(stage):
    stage.add("mercury", fails(400), system_prompt="Be brief.")
    stage.add("orion")
    await stage.start(rules=[{"name": "a", "to": "mercury"}, {"name": "b", "to": "orion"}])
    messages = [{"role": "system", "content": "Sell shoes."}, *saying("hi")]
    await stage.chat(messages=messages)
    assert stage.asked["mercury"][0].body["messages"][0]["content"] == "Sell shoes.\n\nBe brief."
    assert stage.asked["orion"][0].body["messages"] == messages


@pytest.mark.parametrize("lack", [{"unsupported": "tools"}, {"protocol": "completions"}])
async def test_tools_are_never_dropped(stage, lack):
    stage.add("mercury", **lack)
    stage.add("orion")
    await stage.start(rules=[{"name": "a", "to": "mercury"}, {"name": "b", "to": "orion"}])
    assert (await stage.chat(tools=TOOLS)).content == "orion"
    assert (await stage.chat(tools=TOOLS, model="mercury")).code == (400, "unsupported_parameter")
    assert stage.counts() == {"orion": 1}


async def test_a_plain_prompt_endpoint_streams_as_chat(stage):
    pieces = [{"text": "你"}, {"text": "好"}, {"text": "", "finish_reason": "stop"}]
    script = streams(*(event({"id": "c", "choices": [each]}) for each in pieces))
    stage.add("old", in_turn(script, replies({"choices": [{"text": "A"}]})), protocol="completions")
    await stage.start()
    message = (await stage.stream()).choices[0].message
    assert (message.role, message.content) == ("assistant", "你好")
    answer = await stage.chat(**{"vendor\r\n雪": 1})
    assert answer.headers["x-dropped-parameters"] == "vendor%0D%0A%E9%9B%AA"


@pytest.mark.parametrize(
    ("endpoint", "guard", "is_verbatim"),
    [({}, {}, True), ({"system_prompt": "Be brief."}, {}, False), ({}, {"pii": "redact"}, False)],
)
async def test_a_long_history_goes_on_as_it_came_unless_something_reads_it(
    stage, endpoint, guard, is_verbatim
):
    messages = b'[ {"role": "user",  "content": "\\u96ea%b", "n": 1.10} ]' % (b"x" * 20_000)
    stage.add("orion", says("fine"), model="real", **endpoint)
    stage.config["guard"] = guard
    await stage.start()
    data = b'\xef\xbb\xbf{"model": "auto", "messages": %b}' % messages
    headers = {"Content-Type": "application/json"}
    answer = await stage.send("POST", "/v1/chat/completions", data=data, headers=headers)
    [asked] = stage.asked["orion"]
    assert (answer.content, asked.body["model"]) == ("fine", "real")
    assert asked.body["messages"][-1]["content"].startswith("雪x")
    assert (messages in asked.data) is is_verbatim
