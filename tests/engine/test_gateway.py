import asyncio
import json
from contextlib import ExitStack
from pathlib import Path

from benchmarks.engine.server import llama_server
from tests.gateway.apis.hosts import SERVERS, sdk, weather
from tests.gateway.stage import saying

CITY = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
QUESTION = "Call weather for Paris."
# So small a model calls a tool only if it has to. It has none for the last turn.
TURNS = (("required", 40), ("required", 40), ("auto", 3))


async def test_the_sdk_holds_a_streamed_conversation_with_llama_server(
    engine_models, hub_name, stage
):
    with ExitStack() as stack:
        server = llama_server(engine_models["q8_0"], "--threads", "1", "--parallel", "1")
        url = await asyncio.to_thread(stack.enter_context, server)
        stage.add("llama", base_url=url, tokenizer=hub_name, max_context=4096)
        await stage.start()
        counter, messages = stage.worker.proxy.config.setup.targets["llama"].counter, []
        settings = {"temperature": 0, "max_tokens": 8, "model": "auto", "stream": True}
        for question in ("What is the capital of France? 请回答。", "And of Italy?"):
            messages += saying(question)
            stream = await stage.sdk.chat.completions.create(
                messages=messages, stream_options={"include_usage": True}, **settings
            )
            *chunks, last = [each async for each in stream]
            assert last.usage.prompt_tokens == counter.count({"messages": messages})
            assert len(chunks) > 3
            assert chunks[-1].choices[0].finish_reason
            text = "".join(each.choices[0].delta.content or "" for each in chunks)
            messages.append({"role": "assistant", "content": text})
    assert "Paris" in messages[1]["content"]
    assert "Rome" in messages[3]["content"]


async def chat_loop(client, model):
    history = saying(QUESTION)
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    for choice, limit in TURNS:
        asking = {
            "messages": history,
            "tools": tools * (choice == "required"),
            "tool_choice": choice,
            "max_tokens": limit,
        }
        async with client.chat.completions.stream(model=model, **asking) as stream:
            await stream.until_done()
            message = stream.current_completion_snapshot.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls or ():
            yield (result := weather(**json.loads(call.function.arguments)))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})
    yield message.content


async def messages_loop(client, model):
    history, tools = saying(QUESTION), [{"name": "weather", "input_schema": CITY}]
    for choice, limit in TURNS:
        chosen = {"type": choice.replace("required", "any")}
        asking = {
            "messages": history,
            "tools": tools * (choice == "required"),
            "tool_choice": chosen,
            "max_tokens": limit,
        }
        async with client.messages.stream(model=model, **asking) as stream:
            blocks = (await stream.get_final_message()).content
        history.append({"role": "assistant", "content": blocks})
        for call in (each for each in blocks if each.type == "tool_use"):
            yield (result := weather(**call.input))
            history += saying([{"type": "tool_result", "tool_use_id": call.id, "content": result}])
    yield blocks[0].text


async def responses_loop(client, model):
    history, tools = saying(QUESTION), [{"type": "function", "name": "weather", "parameters": CITY}]
    for choice, limit in TURNS:
        asking = {
            "input": history,
            "tools": tools * (choice == "required"),
            "tool_choice": choice,
            "max_output_tokens": limit,
        }
        *_, last = [
            e async for e in await client.responses.create(model=model, stream=True, **asking)
        ]
        history += last.response.output
        for call in (each for each in last.response.output if each.type == "function_call"):
            yield (result := weather(**json.loads(call.arguments)))
            history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )
    yield last.response.output_text


async def test_each_api_finishes_a_tool_loop_on_llama_server_relayed_and_translated(
    engine_models, stage
):
    template = str(Path(__file__).with_name("tools.jinja"))
    flags = "--threads", "1", "--parallel", "1", "--cache-prompt", "--chat-template-file", template
    loops = {"openai": chat_loop, "anthropic": messages_loop, "responses": responses_loop}
    with ExitStack() as stack:
        url = await asyncio.to_thread(
            stack.enter_context, llama_server(engine_models["q8_0"], *flags)
        )
        for protocol in SERVERS:
            stage.add(protocol, base_url=url, protocol=protocol, extra_body={"temperature": 0})
        await stage.start()
        said = {
            (api, protocol): [each async for each in loop(sdk(stage, api), protocol)]
            for api, loop in loops.items()
            for protocol in dict.fromkeys([api, "openai"])
        }
        asking = {"model": "anthropic", "messages": saying(QUESTION)}
        counted = await sdk(stage, "anthropic").messages.count_tokens(**asking)
        whole = await sdk(stage, "anthropic").messages.create(max_tokens=1, **asking)
    for *results, text in said.values():
        assert (results, bool(text)) == (["Sunny in Paris."] * 2, True)
    assert counted.input_tokens == whole.usage.input_tokens + whole.usage.cache_read_input_tokens
    assert {(each.outcome, each.estimated) for each in await stage.records()} == {("ok", False)}
