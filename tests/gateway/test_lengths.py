"""Routing by context length."""

import asyncio
import json
import threading

import pytest

from modelvouch.endpoints.counting import Counter
from modelvouch.endpoints.tokenizing import read_tokenizer
from modelvouch.errors import InputError
from tests.gateway.stage import fails, saying, until

# The engine's chat template, written out.
SMOL_CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)


@pytest.fixture
def plan(stage):
    stage.add("mercury", max_context=8000)
    stage.add("orion")
    short = {"name": "short", "max_context": 2000, "to": "mercury"}
    stage.gateway["rules"] = [short, {"name": "default", "to": "orion"}]
    return stage


@pytest.fixture
def prompt_of(plan, engine_models):
    from benchmarks.hub import download_model

    plan.endpoints["mercury"]["tokenizer"] = str(path := download_model() / "tokenizer.json")
    tokenizer = read_tokenizer(path, is_rendered=True)

    def prompt_of(tokens):
        text = "我的订单到哪了？ Order 1234 is late. " * 20
        text += " the" * (tokens - len(tokenizer(SMOL_CHAT.format(text + " end"))))
        assert len(tokenizer(SMOL_CHAT.format(text + " end"))) == tokens
        return text + " end"

    return prompt_of


async def test_c3_c4_a_real_tokenizer_routes_to_the_token(plan, prompt_of, hub_name):
    plan.endpoints["mercury"]["tokenizer"] = hub_name
    await plan.start()
    answers = [(await plan.chat(prompt_of(n))).content for n in (1990, 2000, 2001, 2010, 90_000)]
    assert answers == ["mercury", "mercury", "orion", "orion", "orion"]
    assert {each.route for each in await plan.records()} == {"first"}


async def test_c5_a_prompt_near_the_limit_goes_whole_with_max_tokens_clamped(plan, prompt_of):
    plan.gateway["rules"][0]["max_context"] = 8000
    await plan.start()
    answer = await plan.chat(prompt_of(7600), max_tokens=1000)
    [asked] = plan.asked["mercury"]
    assert (asked.body["messages"], asked.body["max_tokens"]) == (saying(prompt_of(7600)), 400)
    assert answer.headers["x-changed-parameters"] == "max_tokens"
    assert (await plan.chat(prompt_of(8000))).content == "orion"


@pytest.mark.parametrize("exact", [False, pytest.param(True, marks=pytest.mark.engine)])
async def test_tool_schemas_count_toward_the_length(plan, exact, request):
    plan.endpoints["mercury"]["tokenizer"] = request.getfixturevalue("hub_name") if exact else None
    plan.gateway["rules"][0]["max_context"] = None
    await plan.start()
    tools = [{"type": "function", "function": {"name": "f", "description": "word " * 12_000}}]
    assert (await plan.chat("what is the time now", tools=tools)).content == "orion"


async def test_an_image_counts_as_an_image_and_not_as_its_bytes(plan):
    await plan.start()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 90_000}}
    for count, expected in ((1, "mercury"), (2, "orion")):
        messages = [{"role": "user", "content": [image] * count}]
        assert (await plan.chat(messages=messages)).content == expected


async def test_an_estimate_keeps_five_percent_in_hand(plan):
    await plan.start()
    assert [(await plan.chat("字" * n)).content for n in (1880, 1910)] == ["mercury", "orion"]


async def test_a_probe_gives_the_limit_the_token_rate_and_the_parameters(plan):
    del plan.endpoints["mercury"]["max_context"]
    found = plan.endpoints["mercury"] | {
        "format": 1,
        "name": "mercury",
        "protocol": "openai",
        "probed": "2026-01-01T00:00:00Z",
        "max_context": 1000,
        "beyond_context": "truncated",
        "parameters": {"seed": "refused", "top_p": "ignored"},
        "details": {"token_counts": {"template": 30, "english": 69, "chinese": 256, "code": 84}},
    }
    (plan.folder / "capabilities").mkdir()
    (plan.folder / "capabilities/mercury.json").write_text(json.dumps(found))
    await plan.start()
    assert [(await plan.chat("字" * n)).content for n in (440, 480)] == ["mercury", "orion"]
    answer = await plan.chat(seed=1, top_p=0.5)
    assert answer.headers["x-dropped-parameters"] == "seed"
    assert set(plan.asked["mercury"][-1].body) == {"model", "messages", "top_p"}


async def test_an_endpoint_that_finds_the_prompt_too_long_passes_it_on(plan):
    plan.responders["mercury"] = fails(400, "This model's maximum context length is 10 tokens.")
    await plan.start()
    assert (await plan.chat()).content == "orion"


async def test_a_prompt_that_fits_nowhere_is_refused_and_never_cut(plan):
    await plan.start()
    assert (await plan.chat("字" * 9000, model="mercury")).code == (400, "context_length_exceeded")
    assert plan.counts() == {}


async def test_counting_happens_only_when_it_matters_and_holds_up_no_one(plan, monkeypatch):
    counted, go_on = [], threading.Event()

    def count(self, body, most):
        counted.append(most)
        assert go_on.wait(20)
        return 10**6

    monkeypatch.setattr(Counter, "count", count)
    await plan.start()
    long = asyncio.create_task(plan.chat("word," * 100_000))
    await until(lambda: counted)
    assert (await plan.chat("word " * 300)).content == "mercury"
    assert (await plan.chat("word " * 100_000, model="orion")).content == "orion"
    assert (await plan.chat("word " * 100_000)).content == "orion"  # Its words alone are too many.
    go_on.set()
    assert ((await long).content, counted) == ("orion", [8000])


async def test_a_models_name_means_the_trusted_host_of_it(stage):
    stage.add("reseller", model="same")
    stage.add("official", model="same")
    stage.add("unused", api_key="${NOT_SET_ANYWHERE}")
    stage.config["audit"] = {"reference": "official"}
    await stage.start()
    assert [(await stage.chat(model=m)).content for m in ("same", "auto")] == ["official"] * 2
    missing = await stage.chat(model="oficial")
    assert missing.code == (404, "model_not_found")
    assert "Did you mean 'official'" in missing.text


@pytest.mark.parametrize("content", [None, "{}"])
async def test_a_bad_tokenizer_is_named(plan, content):
    plan.endpoints["mercury"]["tokenizer"] = "./tokenizer.json"
    if content:
        (plan.folder / "tokenizer.json").write_text(content)
    with pytest.raises(InputError, match=r"Cannot read the tokenizer .*tokenizer\.json"):
        plan.setup()
