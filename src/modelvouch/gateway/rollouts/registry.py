"""Every rollout that a worker has a part in. Requests meet them through `route` and `observe`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, nullcontext

from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.dispatch import RouteCheck
from modelvouch.gateway.proxy.proxy import ActiveConfig, Proxy
from modelvouch.gateway.proxy.sinks import TeeSink
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.live_request import LiveObserver
from modelvouch.gateway.rollouts.runtime import Job, RolloutRuntime
from modelvouch.gateway.rollouts.sides.assignments import Assignments
from modelvouch.gateway.rollouts.sides.chaining import Chaining
from modelvouch.gateway.rollouts.sides.split import RoutingDecision
from modelvouch.gateway.rollouts.sides.steering import Steering
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.rollout.repository import read_standings
from modelvouch.store.database import Database
from modelvouch.store.recording import Recorder
from modelvouch.store.schema import ASSIGNMENTS


class Rollouts:
    """Those of the config, and those in the store whose sections have gone."""

    def __init__(
        self, plans: Mapping[str, RolloutPlan], proxy: Proxy, database: Database, member: str
    ) -> None:
        self._proxy, self._database, self._member = proxy, database, member
        rows = Recorder(database, ASSIGNMENTS, member, proxy.config.setup.store.queue_size)
        self.assignments = Assignments(proxy, rows)
        self.plans, self._chaining = plans, Chaining()
        self._runtimes: dict[str, RolloutRuntime] = {}
        self._steerings: dict[ActiveConfig, Steering] = {}
        self._start: Callable[[RolloutRuntime], None] = lambda _: None
        self.apply(plans)

    def __iter__(self) -> Iterator[RolloutRuntime]:
        return iter(list(self._runtimes.values()))

    def __getitem__(self, name: str) -> RolloutRuntime:
        if name not in self._runtimes:
            runtime = RolloutRuntime(name, self._proxy, self._database, self._member)
            self._runtimes[name] = runtime
            for steering in self._steerings.values():
                steering.add(runtime.state, None)
            self._start(runtime)
        return self._runtimes[name]

    def apply(self, plans: Mapping[str, RolloutPlan]) -> None:
        """Call it whenever the proxy has taken a new config."""
        self.plans, steering = plans, Steering(self._proxy.config)
        for name in dict.fromkeys([*plans, *self._runtimes]):
            self[name].apply(plans.get(name))
            steering.add(self[name].state, self[name].mirror)
        self._steerings = {config: e for config, e in self._steerings.items() if config.users}
        self._steerings[self._proxy.config] = steering

    def route(self, call: Call, config: ActiveConfig) -> RoutingDecision:
        """Where a call goes, under the config that it began in."""
        steering = self._steerings[config]
        if call.native:
            self._chaining.note(call, (each.state for each in self._runtimes.values()))
        decision = steering.decide(call)
        if any(each.covers_client(call.ids.client) for each in steering.taking_feedback):
            self.assignments.note(call, decision.group, config)
        return decision

    def killed(self, client: str | None, config: ActiveConfig) -> list[tuple[Upstream, Upstream]]:
        """The reference and the candidate of each rollout that has been killed for this client."""
        return self._steerings[config].killed(client)

    def counting(self, call: Call, config: ActiveConfig) -> Upstream:
        """The endpoint that counts a call's tokens. No rollout measures that."""
        return self._steerings[config].decide(call, is_measured=False).routes[0].upstream

    def observe(
        self, call: Call, decision: RoutingDecision, tee: TeeSink
    ) -> AbstractContextManager[RouteCheck | None]:
        """Dispatch the call inside this, through `tee`, and with the check that it yields."""
        if not decision.mirror:
            return nullcontext()
        return LiveObserver(decision.mirror, call, decision, tee)

    @property
    def unmeasured(self) -> str:
        """Of the first rollout that is."""
        return next(filter(None, (each.unmeasured for each in self)), "")

    def in_use(self) -> list[Upstream]:
        """The endpoints that are getting requests that do not name them, or soon will."""
        return self._steerings[self._proxy.config].in_use()

    def moved(self) -> dict[str, dict[str, str]]:
        """By rollout: where it leads each endpoint's traffic, now that it is over."""
        return self._steerings[self._proxy.config].moved()

    async def follow(self) -> None:
        asked = self._proxy.clock.monotonic()
        standings = await self._database.run(read_standings)
        for name in dict.fromkeys([*self._runtimes, *standings]):
            self[name].control.adopt(standings.get(name), asked)

    @asynccontextmanager
    async def attending(self, repeat: Callable[[Job], None]) -> AsyncIterator[None]:
        """Join the workers that a stop waits for, and learn each phase before any request.

        `repeat` is handed the jobs, and later those of each rollout that appears.
        """

        def start(runtime: RolloutRuntime) -> None:
            stack.enter_context(runtime.control.files.attending(self._member))
            for job in runtime.jobs():
                repeat(job)

        with ExitStack() as stack:
            await self.follow()
            self._start = start
            for runtime in self:
                start(runtime)
                await runtime.prepare()
            repeat((self.follow, 0.5))
            repeat((self.assignments.flush, 0.5))
            try:
                yield
            finally:
                self._start = lambda _: None
                await asyncio.gather(*(each.close() for each in self))
