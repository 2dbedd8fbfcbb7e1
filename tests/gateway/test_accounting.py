"""Records, costs, metrics and traces."""

import asyncio
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from modelvouch.gateway.proxy.call import Call, Ids
from tests.gateway.stage import (
    OPENING,
    chunk,
    completion,
    event,
    fails,
    in_turn,
    replies,
    says,
    streams,
    until,
)

PRICE = {"input": 2, "cached_input": 0.2, "output": 8}
PARENT = f"00-{'ab' * 16}-{'cd' * 8}-01"
EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_each_attempt_is_recorded_with_its_ids_and_without_its_text(stage, store_url):
    stage.config["store"] = {"url": store_url}
    stage.add("orion", in_turn(fails(500, x_request_id="up-1"), says("secret reply")), version="v2")
    await stage.start()
    headers = {
        "x-request-id": "r1",
        "x-session-id": "会话",
        "x-ab-test": "b",
        "traceparent": PARENT,
    }
    await stage.chat("secret question", headers)
    first, second = await stage.records()
    assert (first.number, first.outcome, first.status, first.upstream_request_id) == (
        1,
        "server_error",
        500,
        "up-1",
    )
    assert (second.number, second.outcome, second.output_tokens, second.version) == (
        2,
        "ok",
        3,
        "v2",
    )
    ids = (second.request_id, second.session_id, second.ab_test, second.trace_id)
    assert ids == ("r1", "%E4%BC%9A%E8%AF%9D", "b", "ab" * 16)
    assert stage.asked["orion"][0].headers["traceparent"] == PARENT
    page = (await stage.send("GET", "/metrics")).text
    assert "secret" not in f"{first}{second}"
    assert '"r1"' not in page
    assert '"b"' not in page
    assert await stage.metric("attempts_total", outcome="server_error", version="v2") == 1

    stage.clock.ahead += 31 * 86400
    await stage.chat()
    await stage.records()
    await stage.worker.jobs.purge()
    assert len(await stage.records()) == 1


async def test_cached_tokens_are_priced_once(stage):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 0,
        "prompt_tokens_details": {"cached_tokens": 900},
    }
    stage.add("orion", replies(completion(usage=usage)), price=PRICE)
    await stage.start()
    await stage.chat()
    assert (await stage.records())[0].cost == pytest.approx(0.00038)


async def test_c10_a_thousand_requests_cost_what_the_provider_bills(stage):
    random, bill = Random(1), []

    async def bills(request, body):
        if random.random() < 0.05:
            return await fails()(request, body)
        fresh, cached, output = (random.randrange(1, 900) for _ in range(3))
        bill.append((2 * fresh + 0.2 * cached + 8 * output) / 1e6)
        usage = {
            "prompt_tokens": fresh + cached,
            "prompt_cache_hit_tokens": cached,
            "completion_tokens": output,
        }
        if not body["stream"]:
            return web.json_response(completion(usage=usage))
        asked = body.get("stream_options", {}).get("include_usage")
        last = event({"choices": [], "usage": usage}) if asked else b""
        return await streams(OPENING + chunk("a", "stop") + last)(request, body)

    stage.add("orion", bills, price=PRICE)
    await stage.start()
    for _ in range(50):
        await asyncio.gather(*(stage.chat(stream=n % 2 == 0) for n in range(20)))
    assert sum(each.cost for each in await stage.records()) == pytest.approx(sum(bill))
    assert await stage.metric("cost_total", currency="USD") == pytest.approx(sum(bill))
    assert await stage.metric("requests_total") == 1000


async def test_a_blocked_store_delays_no_one_and_what_is_lost_is_counted(stage):
    stage.add("orion")
    stage.config["store"] = {"queue_size": 30}
    await stage.start()
    accounting, routing = stage.worker.proxy.accounting, stage.worker.proxy.config.routing
    with closing(sqlite3.connect(stage.folder / ".modelvouch/gateway.db")) as blocker:
        blocker.execute("BEGIN EXCLUSIVE")
        assert {(await stage.chat()).content for _ in range(50)} == {"orion"}
        assert await stage.metric("records_dropped_total") == 20
        call = Call(body={"model": "auto"}, size=0, ids=Ids("r"))
        record = accounting.begin(call, routing.routes(call)[0], "first")
        assert not any(accounting.recorder.add(record) for _ in range(50_000))
        status = (await stage.admin("GET", "status")).json
        assert (status["records_waiting"], status["records_dropped"]) == (30, 20)
    assert len(await stage.records()) == 30


async def test_spans_follow_the_genai_conventions_and_join_the_clients_trace(stage):
    spans = []

    async def collect(request):
        exported = ExportTraceServiceRequest.FromString(await request.read())
        spans.extend(exported.resource_spans[0].scope_spans[0].spans)
        return web.Response()

    runner = web.ServerRunner(web.Server(collect))
    await runner.setup()
    stage.stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    stage.add("orion", in_turn(fails(), says("secret")))
    await stage.start(traces={"url": f"http://127.0.0.1:{runner.addresses[0][1]}"})
    await stage.chat("secret", {"traceparent": PARENT})
    await stage.running.aclose()
    failed, answered, served = await until(lambda: spans)
    assert {each.trace_id.hex() for each in spans} == {"ab" * 16}
    assert (served.parent_span_id.hex(), answered.parent_span_id) == ("cd" * 8, served.span_id)
    assert answered.span_id.hex() in stage.asked["orion"][1].headers["traceparent"]
    attributes = {each.key: each.value for each in answered.attributes}
    assert (answered.name, attributes["gen_ai.operation.name"].string_value) == (
        "chat orion-model",
        "chat",
    )
    assert attributes["gen_ai.usage.input_tokens"].int_value == 9
    assert "server_error" in str(failed)
    assert "secret" not in str(spans)


@pytest.mark.parametrize("name", ["prometheus-alerts.yaml", "grafana-dashboard.json"])
async def test_the_shipped_alerts_and_dashboard_name_only_metrics_that_exist(stage, name):
    stage.add("orion")
    await stage.start()
    page = (await stage.send("GET", "/metrics")).text
    used = re.findall(r"modelvouch_\w+", (EXAMPLES / name).read_text(encoding="utf-8"))
    families = {re.sub("_(bucket|count|sum)$", "", each) for each in used}
    assert families
    assert families <= set(re.findall(r"# TYPE (\w+)", page))


QUESTION = "Zebulon, 13812345678, 11010519491231002X, 4111111111111111"


async def not_http(request, body):
    request.transport.write(f"{QUESTION}\r\n\r\n".encode())
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("responder", "status", "detail"),
    [
        *((fails(status, f"No: {QUESTION}"), status, None) for status in (401, 403, 429, 500, 503)),
        (streams(OPENING, chunk("Hi"), event({"error": {"message": QUESTION}})), 200, None),
        (not_http, None, "HttpProcessingError"),
        (streams(OPENING), 200, "its stream ended with no finish reason or terminator"),
    ],
)
async def test_the_log_has_none_of_an_endpoints_words(stage, caplog, responder, status, detail):
    stage.add("orion", responder, retries=0)
    await stage.start()
    await stage.chat(QUESTION, stream=True)
    [logged] = [each.fields for each in caplog.records if each.message == "attempt_failed"]
    assert (logged["status"], logged["detail"]) == (status, detail)
    assert "Zebulon" not in str([vars(each) for each in caplog.records])
