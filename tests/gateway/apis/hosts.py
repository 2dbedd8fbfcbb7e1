"""Scripted models behind each protocol, as the simulator speaks it, and requests in each API."""

import json

import anthropic
import openai
from aiohttp import web

from modelvouch.simulator.anthropic_messages import AnthropicMessages
from modelvouch.simulator.exchange import HostAnswer
from modelvouch.simulator.openai_chat import OpenAIChat
from modelvouch.simulator.openai_responses import OpenAIResponses
from tests.gateway.stage import saying

KEY = "client-key-1234"
SERVERS = {"openai": OpenAIChat(), "anthropic": AnthropicMessages(), "responses": OpenAIResponses()}
PATHS = {
    "openai": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
}
NATIVE = ("anthropic", "responses")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
THOUGHT = "I will look."
FORECAST = "Sunny in Paris. Sunny in Roma 雪."


def answer(text="", call=None, reasoning=None):
    return HostAnswer(
        text=text,
        tool_call=call and ("weather", json.dumps(call)),
        reasoning=reasoning,
        finish_reason="tool_calls" if call else "stop",
        prompt_tokens=20,
        completion_tokens=7,
    )


def forecaster(query):
    """Looks up two cities, one after the other, and then repeats what it was told."""
    results = [each["content"] for each in query.messages if each["role"] == "tool"]
    if len(results) == 2:
        return answer(" ".join(results))
    assert [name for name, _ in query.tools] == ["weather"]
    return answer(call={"city": ["Paris", "Roma 雪"][len(results)]}, reasoning=THOUGHT)


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}."


def framed(events):
    lines = (
        (f"event: {name}\n" if name else "")
        + f"data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}\n\n"
        for name, data in events
    )
    return "".join(lines).encode()


def named(events):
    return framed((each["type"], each) for each in events)


def speaks(protocol, model):
    """`model` is a text to answer with, or a function from the query to an answer."""
    server = SERVERS[protocol]

    async def respond(request, body):
        query = server.read_query(body, request.headers)
        said = answer(model) if isinstance(model, str) else model(query)
        if not query.stream:
            return web.json_response(server.write_answer(said, body["model"]))
        carrying, closing = server.write_events(said, body["model"])
        return web.Response(body=framed(carrying + closing), content_type="text/event-stream")

    return respond


def add(stage, name, protocol, model=None, **settings):
    stage.add(name, speaks(protocol, model or name), protocol=protocol, **settings)


def body_for(api, text="hi", **fields):
    said = {"input": text} if api == "responses" else {"messages": saying(text), "max_tokens": 50}
    return {"model": "auto", **said, **fields}


async def ask(stage, api, text="hi", headers=None, **fields):
    return await stage.send("POST", PATHS[api], json=body_for(api, text, **fields), headers=headers)


def events_in(text):
    """Each event's name must be its type."""
    blocks = [each.split("\n") for each in text.strip().split("\n\n")]
    events = [json.loads(data.removeprefix("data: ")) for _, data in blocks]
    assert [name for name, _ in blocks] == [f"event: {each['type']}" for each in events]
    return events


def sdk(stage, api, key=KEY):
    if api == "anthropic":
        client = anthropic.AsyncAnthropic(base_url=stage.url, api_key=key, max_retries=0)
    else:
        client = openai.AsyncOpenAI(base_url=f"{stage.url}/v1", api_key=key, max_retries=0)
    stage.stack.push_async_callback(client.close)
    return client


async def messages_loop(client, question="Weather?", model="auto", **fields):
    """A streamed tool loop with Anthropic's SDK. Gives the whole conversation's replies."""
    tools, history, replies = [{"name": "weather", "input_schema": CITY}], saying(question), []
    while True:
        asking = {"model": model, "max_tokens": 64, "messages": history, "tools": tools}
        async with client.messages.stream(**asking | fields) as stream:
            replies.append(reply := await stream.get_final_message())
        if reply.stop_reason != "tool_use":
            return replies
        results = [
            {"type": "tool_result", "tool_use_id": each.id, "content": weather(**each.input)}
            for each in reply.content
            if each.type == "tool_use"
        ]
        history += [{"role": "assistant", "content": reply.content}, *saying(results)]


async def responses_loop(client, question="Weather?", model="auto", **fields):
    tools = [{"type": "function", "name": "weather", "parameters": CITY}]
    history, replies = saying(question), []
    while True:
        async with client.responses.stream(
            model=model, input=history, tools=tools, **fields
        ) as stream:
            replies.append(reply := await stream.get_final_response())
        if not (calls := [each for each in reply.output if each.type == "function_call"]):
            return replies
        history += reply.output
        for call in calls:
            output = weather(**json.loads(call.arguments))
            history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": output}
            )
