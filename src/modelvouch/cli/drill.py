"""`modelvouch demo rollout`: a migration between simulated endpoints, with a fault in it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import aiohttp

from modelvouch.clock import Clock
from modelvouch.config.loading import load_config
from modelvouch.errors import RunError
from modelvouch.gateway.server.serving import listen, serving
from modelvouch.gateway.server.setup import make_setup
from modelvouch.gateway.server.worker import Worker
from modelvouch.rollout.actions import Operator
from modelvouch.rollout.states import Phase, unsettled
from modelvouch.rollout.status import Status, read_status
from modelvouch.simulator import BaseHost, Faults, serve
from modelvouch.simulator.exchange import HostAnswer, Query

_CLIENTS = 8
_SECONDS_A_STEP = 120
_QUESTIONS = ("订单 {} 到哪了？我的手机是 138 0013 8000。", "Can I return item {} after two weeks?")
_ANSWERS = {
    "订": (
        "您的包裹已经发出，预计明天送到。",
        "Your parcel has been sent, and should arrive tomorrow.",
    ),
    "C": ("Yes, you can return it within 30 days.",) * 2,
}
# Margins wide enough for seconds of traffic to settle. These endpoints could not be judges.
_GATES = dict.fromkeys(("errors", "pii", "refusals", "tool_calls", "json_replies"), "3pp")
_GATES |= {"latency_p95": "100ms", "bias": "off", "judge": "off"}


class _Shop(BaseHost):
    source, speaks_only_english = "simulated", False

    def _generate(self, query: Query, faults: Faults) -> HostAnswer:
        text = _ANSWERS[query.messages[-1]["content"][0]][self.speaks_only_english]
        return HostAnswer(text=text, finish_reason="stop", prompt_tokens=20, completion_tokens=12)


def _settings(url: str, state_dir: Path) -> dict[str, object]:
    endpoints = {
        name: {"base_url": url, "model": name, "price": {"input": price, "output": 4 * price}}
        for name, price in (("orion", 2.0), ("mercury", 0.5))
    }
    stages = [
        {"shadow": {"percent": 50}},
        {"canary": {"max_context": 2000, "percent": 50, "mirror_percent": 50, "hold": "1h"}},
    ]
    names = {"reference": "orion", "candidate": "mercury"}
    rollout = {**names, "requires": [], "stages": stages, "gates": _GATES, "keep_replies": 0.2}
    return {"state_dir": str(state_dir), "endpoints": endpoints, "rollout": rollout}


async def _until(worker: Worker, reached: Callable[[Status], object]) -> Status:
    for _ in range(2 * _SECONDS_A_STEP):
        await asyncio.sleep(0.5)
        now, vault = worker.proxy.clock.now().timestamp(), worker.proxy.config.vault
        status = await worker.database.run(partial(read_status, now=now, vault=vault, samples=6))
        if reached(status):
            return status
        if status.phase is Phase.ROLLED_BACK:
            break
    raise RunError(f"The demo did not go as planned, perhaps on a busy machine. {status.reason}")


async def play(state_dir: Path, tell: Callable[[str], None]) -> Status:
    logging.getLogger("modelvouch").addHandler(logging.NullHandler())
    hosts = {name: _Shop(Faults(latency_seconds=0.1)) for name in ("orion", "mercury")}
    clock = Clock()
    async with serve(hosts) as simulator, aiohttp.ClientSession() as session:
        setup, listener = (
            make_setup(load_config(_settings(simulator.base_url, state_dir))),
            listen("0"),
        )
        worker = Worker(setup, clock, partial(asyncio.sleep, 0))
        worker.database.migrate()
        operator = Operator(setup.config, worker.database, "demo", clock)
        url, numbers, statuses = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            count(1),
            list[int](),
        )

        async def client() -> None:
            for number in numbers:
                question = {"role": "user", "content": _QUESTIONS[number % 2].format(number)}
                body = {"model": "auto", "messages": [question]}
                async with session.post(f"{url}/v1/chat/completions", json=body) as response:
                    await response.read()
                    statuses.append(response.status)

        async with serving(worker, listener):
            tell(f"Both endpoints are simulated. Watch at {url}/admin/, token {setup.admin_token}")
            await asyncio.to_thread(operator.start)
            clients = asyncio.gather(*(client() for _ in range(_CLIENTS)))
            try:
                tell("Shadow: half of the sessions are copied to mercury, until every gate passes…")
                await _until(worker, lambda status: status.gates and not unsettled(status.gates))
                await asyncio.to_thread(operator.approve)
                tell("Approved. Canary: mercury now answers half of the short requests…")
                await _until(worker, lambda status: any(e.samples > 200 for e in status.gates))
                hosts["mercury"].speaks_only_english, broken_at = True, clock.monotonic()
                tell("Fault: mercury now answers Chinese questions in English, with HTTP 200…")
                status = await _until(worker, lambda status: status.phase is Phase.ROLLED_BACK)
                seconds = clock.monotonic() - broken_at
            finally:
                clients.cancel()
                with suppress(asyncio.CancelledError):
                    await clients
    failed = sum(each != 200 for each in statuses)
    tell(
        f"It rolled itself back in {seconds:.0f} s. Of {len(statuses):,} requests, {failed} failed."
    )
    return status
