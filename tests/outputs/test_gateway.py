"""What a provider plants reaches the gateway's outputs, harmless and without the key."""

import json
from urllib.parse import unquote

import pytest
from aiohttp import web
from typer.testing import CliRunner

from modelvouch.cli import app
from modelvouch.telemetry.logs import json_logs
from tests.gateway.stage import until
from tests.outputs.checks import (
    KEPT,
    REPORTED,
    SHOWN,
    document,
    files,
    inert,
    page,
    printed,
    strings,
)
from tests.outputs.provider import ESCAPES, KEY, KEY_TAIL, MARKUP, respond

FAILING = ("refuses", "breaks", "locks", "proxies", "moves")


@pytest.fixture
def add(stage, monkeypatch):
    monkeypatch.setenv("PLANTED_KEY", KEY)

    def add(name, model, **settings):
        stage.add(name, respond, model=model, api_key="${PLANTED_KEY}", retries=0, **settings)
        stage.endpoints[name]["base_url"] += "?key=${PLANTED_KEY}"

    return add


@pytest.fixture
async def receiver(stage):
    """Its URL, and the bodies that are posted to it."""
    posted = []

    async def take(request):
        posted.append(await request.read())
        return web.Response()

    runner = web.ServerRunner(web.Server(take))
    await runner.setup()
    stage.stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}", posted


def run(stage, *arguments):
    arguments = [*map(str, arguments), "--config", str(stage.folder / "modelvouch.yaml")]
    return CliRunner().invoke(app, arguments, catch_exceptions=False, color=True)


async def test_clients_logs_metrics_traces_and_the_store(stage, add, receiver, capfd):
    for model in ("talks", *FAILING):
        add(model, model)
    stage.config["store"] = {"replies": {"sample": 1}}
    url, spans = receiver
    with json_logs():
        await stage.start(traces={"url": url}, rules=[{"name": "default", "to": "talks"}])
        failed = {model: await stage.chat(model=model) for model in FAILING}
        whole, streamed = await stage.chat(), await stage.chat(stream=True)
    for answer in (*failed.values(), whole, streamed):
        assert "img" not in inert("\n".join(answer.headers.values()))
    for answer in failed.values():
        assert (answer.status >= 400, answer.headers["Content-Type"]) == (True, "application/json")
        document(answer.text)
    assert REPORTED in document(failed["refuses"].text)
    assert REPORTED in document(failed["breaks"].text)
    assert KEPT in strings(whole.text)
    assert KEPT in strings(streamed.text.split("\n")[0].removeprefix("data: "))
    assert KEY_TAIL not in streamed.text

    logged = document(capfd.readouterr().err)
    assert (logged.count("attempt_failed"), "img" in logged) == (len(FAILING), False)
    metrics = inert((await stage.send("GET", "/metrics")).text)
    assert 'outcome="bad_key"' in metrics
    assert "img" not in metrics
    assert "talks" in document((await stage.admin("GET", "status")).text)
    assert "talks" in document((await stage.send("GET", "/v1/models")).text)
    ids = {inert(each.upstream_request_id) for each in await stage.records()}
    assert {unquote(each).startswith(MARKUP) for each in ids} == {True}

    await stage.running.aclose()
    exported = b"".join(await until(lambda: spans))
    assert b"gen_ai.response.finish_reasons" in exported
    assert not any(each.encode() in exported for each in (KEY_TAIL, ESCAPES))
    assert "Wrote 2" in printed(run(stage, "replies", "export", stage.folder / "replies.jsonl"))
    assert KEPT in document((stage.folder / "replies.jsonl").read_bytes())
    assert (stage.folder / ".modelvouch/gateway.db").exists()
    files(stage.folder)


async def test_a_rollout(stage, migration, add, receiver, capfd):
    add("mercury", "talks", price={"input": 1, "output": 1}, max_context=8000)
    url, posted = receiver
    reason = f"It said {MARKUP}{ESCAPES}"
    shown = f"It said {SHOWN.removesuffix(' [redacted]')}"
    with json_logs():
        await migration.begin(
            {"shadow": {"percent": 100}}, keep_replies=1, webhook=f"{url}/{KEY_TAIL}"
        )
        await migration.traffic(3)
        await migration.skip(2)
        await migration.act("kill", reason=reason)
        await until(lambda: len(posted) == 2)
    assert reason in document(capfd.readouterr().err)
    assert reason in document(posted[-1])
    assert "&lt;img src=x&gt;[/b]\\u001b" in inert(json.loads(posted[-1])["text"])

    assert SHOWN in page((await stage.admin("GET", "pairs?id=1")).text)
    assert KEPT in strings((await stage.admin("GET", "rollout/export")).text)
    assert "img" not in inert((await stage.send("GET", "/metrics")).text)
    assert shown in printed(run(stage, "rollout", "status"))
    assert reason in document(run(stage, "rollout", "status", "--json").stdout_bytes)
    assert KEPT in document(run(stage, "rollout", "export", "--json").stdout_bytes)
    printed(run(stage, "rollout", "export", stage.folder / "out"))
    (stage.folder / "modelvouch.yaml").unlink()
    found = files(stage.folder)
    assert SHOWN in found["out/report.html"]
    assert KEPT in document((stage.folder / "out/rollout.json").read_bytes())
    archive = ".modelvouch/rollouts/1"
    assert shown in found[f"{archive}/report.html"]
    assert reason in document((stage.folder / archive / "rollout.json").read_bytes())
