"""The configs in examples/litellm, with the real LiteLLM proxy. Run `make test-litellm`.

LiteLLM keeps teams' keys in a database. Here its `custom_auth` hook names the teams instead.
"""

import asyncio
import json
import os
from collections import Counter
from contextlib import suppress

import aiohttp
import openai
import pytest
from ruamel.yaml import YAML

from benchmarks.engine.server import free_port
from tests.gateway.stage import fails, saying, until
from tests.manual.pages import ROOT

pytestmark = pytest.mark.skipif(
    not os.environ.get("LITELLM"), reason="needs LITELLM, the path of LiteLLM's command"
)
TEAMS, SESSIONS = ("shop", "desk"), [f"session-{n:04}" for n in range(12)]
# Each of these would otherwise be fetched from the internet.
LOCAL = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS BLOG_POSTS AUTOROUTER_PRESETS POLICY_TEMPLATES"
HOOKS = """
import json
from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import UserAPIKeyAuth

async def authenticate(request, api_key):
    teams = {"sk-shop-1234": "shop", "sk-desk-1234": "desk"}
    return UserAPIKeyAuth(api_key=api_key, team_id=teams[api_key])

class Log(CustomLogger):
    async def async_log_success_event(self, kwargs, *_, **__):
        call = kwargs["standard_logging_object"]
        row = [call["metadata"]["user_api_key_team_id"], call["trace_id"], call["model_group"]]
        with open("calls.jsonl", "a") as file:
            print(json.dumps(row), file=file)

log = Log()
"""


def example(name):
    return YAML(typ="safe").load(ROOT / f"examples/litellm/{name}.yaml")


@pytest.fixture
def litellm_url(stage, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/v1"
    values = {"LITELLM_URL": url, "LITELLM_MASTER_KEY": "sk-master-1234"}
    for name in ("orion", "mercury"):
        stage.add(name)
        values[f"{name}_URL"] = stage.endpoints[name]["base_url"]
        values[f"{name}_KEY"] = f"{name}-key-1234"
    for team in TEAMS:
        values |= {f"{team}_KEY": f"{team}-key-1234", f"{team}_LITELLM_KEY": f"sk-{team}-1234"}
    for name, value in values.items():
        monkeypatch.setenv(name.upper(), value)
    return url


async def start(stage, migration, side, url):
    """Both proxies, with the shop's rollout in its canary of 50%."""
    stage.config = example(f"{side}-modelvouch")
    stage.config["rollouts"]["shop"]["requires"] = []
    stage.config["rollouts"]["shop"]["gates"] |= {"judge": "off", "unrelated": "off"}
    stage.config["gateway"]["health"] = {"enabled": False}
    await stage.start()
    config = example(f"{side}-litellm")
    config["general_settings"]["custom_auth"] = "hooks.authenticate"
    config["litellm_settings"] = {"callbacks": ["hooks.log"], "telemetry": False}
    (stage.folder / "hooks.py").write_text(HOOKS)
    (stage.folder / "litellm.yaml").write_text(json.dumps(config))
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    environment |= {f"LITELLM_LOCAL_{each}": "True" for each in LOCAL.split()}
    environment |= {"GATEWAY_URL": f"{stage.url}/v1", "LITELLM_MODE": "PRODUCTION"}
    port = url.split(":")[2].removesuffix("/v1")
    flags = "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port
    process = await asyncio.create_subprocess_exec(
        os.environ["LITELLM"], *flags, cwd=stage.folder, env=environment
    )
    stage.stack.push_async_callback(process.wait)
    stage.stack.callback(lambda: process.returncode is None and process.kill())
    async with asyncio.timeout(300):
        while process.returncode is None:
            with suppress(aiohttp.ClientError):
                async with stage.http.get(f"http://127.0.0.1:{port}/health/liveliness"):
                    break
            await asyncio.sleep(0.5)
    migration.name = "shop"
    await migration.act("start")
    await migration.act("approve", override="Test")


async def converse(url, key, model, naming):
    """By session, who answered its requests. They share no text, and the second is streamed."""
    answered = {session: set() for session in SESSIONS}
    async with openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0) as client:
        for session, names in answered.items():
            asking = {"model": model, **naming(session)}
            whole = await client.chat.completions.create(messages=saying(f"1 {session}"), **asking)
            chunks = await client.chat.completions.create(
                messages=saying(f"2 {session}"), stream=True, **asking
            )
            names.add(whole.choices[0].message.content)
            names.add("".join([c.delta.content or "" async for e in chunks for c in e.choices]))
    return answered


async def check(stage, shop, desk):
    """Only the shop is moved, a session stays on one side, and both proxies know each request."""
    assert set(map(frozenset, shop.values())) == {frozenset(["orion"]), frozenset(["mercury"])}
    assert all(each == {"orion"} for each in desk.values())
    everyone = {(team, session) for team in TEAMS for session in SESSIONS}
    live = [each for each in await stage.records() if each.mode == "live"]
    assert Counter(each.client for each in live) == dict.fromkeys(TEAMS, 2 * len(SESSIONS))

    def logged():
        lines = (stage.folder / "calls.jsonl").read_text().splitlines()
        return len(lines) >= len(live) and list(map(json.loads, lines))

    calls = await until(logged)
    assert {(team, session) for team, session, _ in calls} == everyone
    return calls


async def test_litellm_in_front(stage, migration, litellm_url):
    def naming(session):
        return {"extra_headers": {"x-session-id": session}}

    await start(stage, migration, "front", litellm_url)
    talks = (converse(litellm_url, f"sk-{team}-1234", f"{team}-chat", naming) for team in TEAMS)
    await check(stage, *await asyncio.gather(*talks))


async def test_litellm_behind(stage, migration, litellm_url):
    def naming(session):
        return {"extra_body": {"litellm_session_id": session}}

    await start(stage, migration, "behind", litellm_url)
    url = f"{stage.url}/v1"
    talks = (converse(url, f"{team}-key-1234", team, naming) for team in TEAMS)
    calls = await check(stage, *await asyncio.gather(*talks))
    assert {team for team, _, model in calls if model == "mercury"} == {"shop"}
    assert not any("litellm_session_id" in each.body for each in stage.asked["orion"])

    stage.responders["mercury"] = fails(500)
    for _ in range(3):
        answered = await converse(url, "shop-key-1234", "shop", naming)
        assert all(each == {"orion"} for each in answered.values())
    await migration.until_phase("rolled_back")
