"""One worker: it makes the parts of the gateway, and hands each the others that it needs."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from modelvouch.clock import Clock
from modelvouch.extras import missing_extra
from modelvouch.gateway.api.access import Access
from modelvouch.gateway.api.admin import Admin, WorkerStatus
from modelvouch.gateway.api.dashboard import Dashboard
from modelvouch.gateway.api.feedback import FeedbackHandler
from modelvouch.gateway.api.handler import ModelHandler
from modelvouch.gateway.api.urls import Urls
from modelvouch.gateway.console import Console
from modelvouch.gateway.proxy.accounting import Accounting
from modelvouch.gateway.proxy.call import fresh_id, label
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.gateway.server.background import BackgroundJobs
from modelvouch.gateway.server.setup import Setup
from modelvouch.store.database import Database
from modelvouch.store.recording import Recorder
from modelvouch.store.schema import ATTEMPTS, REPLIES, TRAFFIC
from modelvouch.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from modelvouch.telemetry.traces import Tracer

_WAITING_SAMPLES = 500


class Worker:
    def __init__(
        self, setup: Setup, clock: Clock, ask_for_reload: Callable[[], Awaitable[None]]
    ) -> None:
        """`ask_for_reload` raises if the file is bad, and otherwise leads to `apply`."""
        member = f"{label(socket.gethostname())}-{os.getpid()}-{fresh_id()[:8]}"
        self.status, self.metrics = WorkerStatus(member), Metrics()
        self.database = database = Database(setup.database)
        self._access, self._tracer = Access(setup), open_tracer(setup)
        attempts = Recorder(database, ATTEMPTS, member, setup.store.queue_size)
        samples = Recorder(database, REPLIES, member, _WAITING_SAMPLES)
        traffic = Recorder(database, TRAFFIC, member, _WAITING_SAMPLES)
        accounting = Accounting(self.metrics, attempts, clock)
        self.proxy = proxy = Proxy(setup, clock, accounting, samples, traffic)
        self.rollouts = rollouts = Rollouts(setup.plans, proxy, database, member)
        self.jobs = BackgroundJobs(self.status, proxy, rollouts, database)
        models = ModelHandler(proxy, rollouts, self._access, self.status.load, self._tracer)
        admin = Admin(self.status, proxy, rollouts, ask_for_reload)
        dashboard = Dashboard(Console(proxy, rollouts, database, lambda: self.status.store_problem))
        feedback = FeedbackHandler(proxy, rollouts, self._access, database)
        self.urls = Urls(proxy, self._access, models, feedback, admin, dashboard)

    def apply(self, setup: Setup) -> None:
        self._access.apply(setup)
        self.proxy.apply(setup)
        self.rollouts.apply(setup.plans)

    async def close(self) -> None:
        await self.proxy.close()
        if self._tracer:
            await asyncio.to_thread(self._tracer.close)
        self.database.close()


def open_tracer(setup: Setup) -> "Tracer | None":
    if not (traces := setup.settings.traces):
        return None
    try:
        from modelvouch.telemetry.traces import Tracer
    except ImportError:
        raise missing_extra("otlp", needed_for="gateway.traces") from None
    return Tracer(traces.url.get_secret_value(), traces.headers, traces.sample)
