"""One worker's state, which outlives reloads."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelvouch.clock import Clock
from modelvouch.errors import InputError
from modelvouch.gateway.access import Access
from modelvouch.gateway.books import Books
from modelvouch.gateway.call import fresh_id, label
from modelvouch.gateway.client import Load
from modelvouch.gateway.routing import Routing
from modelvouch.gateway.setup import Setup
from modelvouch.gateway.upstream import Upstream
from modelvouch.store.attempts import Recorder
from modelvouch.store.database import Database
from modelvouch.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from modelvouch.telemetry.traces import Tracer


@dataclass(slots=True)
class Generation:
    """One config in force. A request keeps the one that it began under."""

    setup: Setup
    routing: Routing
    access: Access
    requests: int = 0


class Worker:
    def __init__(
        self, setup: Setup, clock: Clock, ask_for_reload: Callable[[], Awaitable[None]]
    ) -> None:
        """`ask_for_reload` raises if the file is bad, and otherwise leads to `apply`."""
        self.member = f"{label(socket.gethostname())}-{os.getpid()}-{fresh_id()[:8]}"
        self.clock = clock
        self.load = Load()
        self.metrics = Metrics()
        self.database = Database(setup.database)
        recorder = Recorder(self.database, self.member, setup.store.queue_size)
        self.books = Books(self.metrics, recorder, clock)
        self.tracer = open_tracer(setup)
        self.store_problem = ""
        self.draining = False
        self.ask_for_reload = ask_for_reload
        self.current = self._generation(setup, {})
        self._retired: list[Generation] = []

    def apply(self, setup: Setup) -> None:
        self._retired.append(self.current)
        self.current = self._generation(setup, dict(self.current.routing.upstreams))

    def _generation(self, setup: Setup, before: dict[str, Upstream]) -> Generation:
        upstreams = {}
        for name, target in setup.targets.items():
            old = before.get(name)
            if (
                old
                and old.endpoint == target.endpoint
                and old.target.concurrency == target.concurrency
            ):
                old.target, upstreams[name] = target, old
                continue
            upstreams[name] = Upstream(target, self.clock, setup.secrets)
            if old and old.endpoint.quota == target.endpoint.quota:
                upstreams[name].pacer = old.pacer
        self.books.shard = setup.settings.shard
        return Generation(setup, Routing(setup, upstreams), Access(setup))

    async def close_retired(self) -> None:
        """Close the connections that only configs with no request left were using."""
        idle = [each for each in self._retired if not each.requests]
        self._retired = [each for each in self._retired if each.requests]
        await _close(_upstreams(idle) - _upstreams([self.current, *self._retired]))

    async def close(self) -> None:
        await _close(_upstreams([self.current, *self._retired]))
        if self.tracer:
            await asyncio.to_thread(self.tracer.close)
        self.database.close()


def _upstreams(generations: list[Generation]) -> set[Upstream]:
    return {upstream for each in generations for upstream in each.routing.upstreams.values()}


async def _close(upstreams: set[Upstream]) -> None:
    for each in upstreams:
        await each.transport.close()


def open_tracer(setup: Setup) -> "Tracer | None":
    if not (traces := setup.settings.traces):
        return None
    try:
        from modelvouch.telemetry.traces import Tracer
    except ImportError:
        raise InputError(
            "gateway.traces needs OpenTelemetry. In the clone, run: pip install '.[otlp]'"
        ) from None
    return Tracer(traces.url.get_secret_value(), traces.headers, traces.sample)
