"""What the requests of one worker share: the config in force, and the work that outlasts them."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any, Self

from modelvouch.clock import Clock
from modelvouch.gateway.proxy.accounting import Accounting
from modelvouch.gateway.proxy.config import ProxySetup, UpstreamTarget
from modelvouch.gateway.proxy.routing import Routing
from modelvouch.gateway.proxy.traffic import TrafficSampler
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.store.recording import Recorder
from modelvouch.store.replies import ReplySample, Vault
from modelvouch.telemetry.logs import log_bug


class ActiveConfig:
    """One config and its connections. A request keeps the one that it began under.

    Use it in `with`, so that a reload does not close its connections meanwhile.
    """

    def __init__(self, setup: ProxySetup, clock: Clock, before: Mapping[str, Upstream]) -> None:
        self.setup, self.vault, self._clock = setup, Vault(setup.reply_keys), clock
        self.users = 0
        self.connected: set[Upstream] = set()
        upstreams = {name: self.connect(each, before) for name, each in setup.targets.items()}
        self.routing = Routing(setup, upstreams)

    def __enter__(self) -> Self:
        self.users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self.users -= 1

    def connect(self, target: UpstreamTarget, before: Mapping[str, Upstream]) -> Upstream:
        """An endpoint whose settings are the same as before keeps its connections and its state."""
        old = before.get(target.name)
        if old and (old.endpoint, old.target.concurrency) == (target.endpoint, target.concurrency):
            upstream, old.target = old, target
        else:
            upstream = Upstream(target, self._clock, self.setup.secrets)
            if old and old.endpoint.base_url == target.endpoint.base_url:
                upstream.pacer = old.pacer
                upstream.pacer.hold_to(target.endpoint.quota)
        self.connected.add(upstream)
        return upstream


class Proxy:
    def __init__(
        self,
        setup: ProxySetup,
        clock: Clock,
        accounting: Accounting,
        samples: Recorder,
        traffic: Recorder,
    ) -> None:
        self.clock, self.accounting, self.samples = clock, accounting, samples
        self.traffic = TrafficSampler(traffic, clock)
        self.config = ActiveConfig(setup, clock, {})
        self.tasks: set[asyncio.Task[None]] = set()
        self._retired: list[ActiveConfig] = []
        accounting.shard = setup.settings.shard

    def apply(self, setup: ProxySetup) -> None:
        self._retired.append(self.config)
        self.config = ActiveConfig(setup, self.clock, self.config.routing.upstreams)
        self.accounting.shard = setup.settings.shard

    def store_sample(self, sample: ReplySample) -> None:
        if not self.samples.add(self.config.vault.seal(sample)):
            self.accounting.drop(1)

    def spawn(self, work: Coroutine[Any, Any, None], config: ActiveConfig) -> None:
        """Start work that outlasts its request. Nothing that goes wrong in it reaches a client."""

        def end(task: asyncio.Task[None]) -> None:
            config.users -= 1
            self.tasks.discard(task)
            try:
                if not task.cancelled():
                    task.result()
            except Exception:
                log_bug()

        config.users += 1
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(end)

    async def close_retired(self) -> None:
        """Close the connections that only configs with no request left were using."""
        before = self._connected()
        self._retired = [each for each in self._retired if each.users]
        for upstream in before - self._connected():
            await upstream.transport.close()

    async def close(self) -> None:
        for upstream in self._connected():
            await upstream.transport.close()

    def _connected(self) -> set[Upstream]:
        return self.config.connected.union(*(each.connected for each in self._retired))
