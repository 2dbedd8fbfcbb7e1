"""Real clients, with only their base URL and key changed, against each kind of endpoint."""

import json

import pytest

from tests.gateway.apis.hosts import (
    CITY,
    FORECAST,
    KEY,
    SERVERS,
    THOUGHT,
    add,
    forecaster,
    messages_loop,
    responses_loop,
    sdk,
    weather,
)
from tests.gateway.stage import saying


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")


async def openai_chat(stage):
    client, history = sdk(stage, "openai"), saying("Weather?")
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    while True:
        async with client.chat.completions.stream(model="auto", messages=history, tools=tools) as s:
            await s.until_done()
            message = s.current_completion_snapshot.choices[0].message
        if not message.tool_calls:
            return message.content
        history.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = weather(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def openai_responses(stage):
    replies = await responses_loop(sdk(stage, "responses"))
    assert (replies[-1].usage.input_tokens, replies[-1].usage.output_tokens) == (20, 7)
    assert [e.summary[0].text for e in replies[0].output if e.type == "reasoning"] == [THOUGHT]
    return replies[-1].output_text


async def anthropic_messages(stage):
    replies = await messages_loop(sdk(stage, "anthropic"))
    assert (replies[-1].usage.input_tokens, replies[-1].usage.output_tokens) == (20, 7)
    assert [e.thinking for e in replies[0].content if e.type == "thinking"] == [THOUGHT]
    return replies[-1].content[0].text


async def openai_agents(stage):
    import agents

    agents.set_tracing_disabled(True)
    provider = agents.OpenAIProvider(openai_client=sdk(stage, "responses"))
    agent = agents.Agent(
        name="Forecaster", instructions="Help.", model="auto", tools=[agents.function_tool(weather)]
    )
    settings = agents.RunConfig(model_provider=provider, tracing_disabled=True)
    run = agents.Runner.run_streamed(agent, "Weather?", run_config=settings)
    assert [each async for each in run.stream_events()]
    return run.final_output


async def _pydantic_ai(model):
    from pydantic_ai import Agent

    async with Agent(model, instructions="Help.", tools=[weather]).run_stream("Weather?") as run:
        return await run.get_output()


async def pydantic_ai_responses(stage):
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=sdk(stage, "responses"))
    return await _pydantic_ai(OpenAIResponsesModel("auto", provider=provider))


async def pydantic_ai_messages(stage):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(anthropic_client=sdk(stage, "anthropic"))
    return await _pydantic_ai(AnthropicModel("auto", provider=provider))


async def langchain_chat(stage, **settings):
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(
        model="auto", base_url=f"{stage.url}/v1", api_key=KEY, max_retries=0, **settings
    )
    model, history = model.bind_tools([weather]), [HumanMessage("Weather?")]
    while True:
        first, *rest = [each async for each in model.astream(history)]
        history.append(reply := sum(rest, first))
        if not reply.tool_calls:
            return reply.text
        history += [
            ToolMessage(weather(**e["args"]), tool_call_id=e["id"]) for e in reply.tool_calls
        ]


async def langchain_responses(stage):
    return await langchain_chat(stage, use_responses_api=True)


@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize(
    "application",
    [
        *(openai_chat, openai_responses, anthropic_messages, openai_agents),
        *(pydantic_ai_responses, pydantic_ai_messages, langchain_chat, langchain_responses),
    ],
)
async def test_a_streamed_tool_loop_of_three_turns(stage, application, protocol):
    add(stage, "orion", protocol, forecaster)
    await stage.start(keys={"shop": KEY})
    assert await application(stage) == FORECAST
    records = [
        (e.client, e.outcome, e.request_type, e.output_tokens) for e in await stage.records()
    ]
    assert records == [("shop", "ok", "stream", 7)] * 3
    sent = json.dumps([each.body for each in stage.asked["orion"]])
    assert "_mv" not in sent
    # These two do not send back the thinking of a model that they do not know.
    if protocol == "anthropic" and application not in (langchain_chat, pydantic_ai_responses):
        turns = stage.asked["orion"][-1].body["messages"]
        thoughts = [each["content"][0] for each in turns if each["role"] == "assistant"]
        assert thoughts == [{"type": "thinking", "thinking": THOUGHT, "signature": "toy"}] * 2
