"""A host that knows an audit's prompts, caught on customers' own."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from modelvouch.audit.options import AuditOptions
from modelvouch.audit.watch.watcher import Watcher
from modelvouch.config.capabilities import Capabilities, capabilities_path
from modelvouch.config.versioned import save
from modelvouch.rollout.gates.fidelity import audit_if_due
from modelvouch.simulator import Faults, SimulatedHost, serve
from modelvouch.store.schema import TRAFFIC
from tests.gateway.stage import until

CANARY = {"canary": {"percent": 100, "mirror_percent": 1, "hold": 0}}


class TwoFaced(SimulatedHost):
    def answer(self, query):
        is_a_customer = "Ticket" in query.messages[-1]["content"]
        self.faults = replace(self.faults, swap_share=float(is_a_customer))
        return super().answer(query)


@pytest.fixture
async def server(stage, migration):
    hosts = {"orion": SimulatedHost(Faults(prompt_logprobs=True)), "mercury": TwoFaced(seed=1)}
    server = await stage.stack.enter_async_context(serve(hosts))
    for name in hosts:
        stage.endpoints[name].update(base_url=server.base_url, model=name)
    where = {"base_url": server.base_url, "model": "orion", "protocol": "openai"}
    details = {"scoring": "prompt_logprobs"}
    probed = Capabilities(name="orion", probed=datetime.now(UTC), details=details, **where)
    save(capabilities_path(stage.folder, "orion"), probed)
    stage.config["audit"] = {"methods": "divergence", "reference": "orion"}
    return server


async def customers(stage, count, start=0, text="Ticket {}", **fields):
    """Until so many more have been kept."""
    before = len(await stage.rows(TRAFFIC))
    while (kept := len(await stage.rows(TRAFFIC)) - before) < count:
        for n in range(start, start := start + count - kept):
            send = stage.stream if n % 2 else stage.chat
            await send(text.format(n), temperature=0, max_tokens=8, **fields)
        await until(lambda: not stage.worker.proxy.tasks)
        await stage.worker.jobs.write_records()


async def test_a_host_that_swaps_only_for_customers_is_rolled_back(stage, migration, server):
    await migration.begin(CANARY, fidelity={"tolerance": "8-bit"})
    assert (await migration.act("approve", override="Test"))["phase"] == "complete"
    state, config = stage.worker.rollouts["default"].state, stage.worker.proxy.config.setup.config

    async def gate():
        audited = await asyncio.to_thread(audit_if_due, config, state.plan, state.standing)
        state.outbox.report(audited)
        status = await migration.tick()
        return status["phase"], status["gates"]["fidelity"]["verdict"]

    assert await gate() == ("complete", "pass")
    await customers(stage, 60)
    assert await gate() == ("complete", "inconclusive")
    assert await gate() == ("complete", "inconclusive")  # The same replies cannot confirm it.
    await customers(stage, 60, start=1000)
    assert await gate() == ("rolled_back", "fail")
    files = (each for each in stage.folder.rglob("*") if each.is_file())
    assert [each for each in files if b"Ticket" in each.read_bytes()] == []


async def test_watch_scores_what_the_guard_sent_and_no_more_than_its_budget(
    stage, migration, server
):
    del stage.config["rollout"]
    stage.config |= {"guard": {"pii": "redact"}, "watch": {"daily_requests": 1000}}
    await stage.start()
    await customers(stage, 70, text="Note {} for ann.lee@example.org", model="mercury")
    config = stage.worker.proxy.config.setup.config
    settings = config.settings.watch.model_copy(update={"daily_requests": 100})
    watcher = Watcher(config, AuditOptions(), settings, lambda _: None)
    await asyncio.to_thread(watcher.catch_up)
    live = watcher.history.rounds[-1]
    assert live.requests == {"mercury (traffic)": 70}
    assert live.points["mercury (traffic)"].verdict != "fail"
    scored = [str(each.body) for each in server.requests if each.model == "orion"]
    assert sum("Note" in each for each in scored) >= 60
    assert not any("ann.lee" in each for each in scored)

    for n in range(60):  # A tenth of the day's number can be kept at once.
        await stage.chat(f"Memo {n}", model="mercury", max_tokens=2)
    await until(lambda: not stage.worker.proxy.tasks)
    await stage.worker.jobs.write_records()
    assert len(await stage.rows(TRAFFIC)) <= 101


@pytest.mark.parametrize("lacking", ["a use for it", "a reference that scores", "freedom from PII"])
async def test_nothing_is_kept_without(stage, migration, server, lacking):
    del stage.config["rollout"]
    if lacking != "a use for it":
        stage.config["watch"] = {"interval": "1h"}
    if lacking == "a reference that scores":
        capabilities_path(stage.folder, "orion").unlink()
    await stage.start()
    for n in range(8):
        text = f"Note {n}" + " for ann.lee@example.org" * (lacking == "freedom from PII")
        assert (await stage.chat(text, model="mercury", max_tokens=4)).status == 200
    await until(lambda: not stage.worker.proxy.tasks)
    await stage.worker.jobs.write_records()
    assert await stage.rows(TRAFFIC) == []
