"""A worker's part in one rollout."""

from collections.abc import Awaitable, Callable

from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.control import ControlLoop
from modelvouch.gateway.rollouts.fidelity import FidelityAudits
from modelvouch.gateway.rollouts.graders.scoring import Scorers
from modelvouch.gateway.rollouts.leak_check import ask_again_if_due
from modelvouch.gateway.rollouts.mirror import Mirror
from modelvouch.gateway.rollouts.notify import Notifier
from modelvouch.gateway.rollouts.replay import replay
from modelvouch.gateway.rollouts.state import LocalState
from modelvouch.quality import languages
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.store.database import Database

# With the seconds between its runs, as a function if a reload can shorten them.
Job = tuple[Callable[[], Awaitable[None]], float | Callable[[], float]]


class RolloutRuntime:
    """It outlives reloads, and a plan too: a finished migration stays in force without one."""

    def __init__(self, name: str, proxy: Proxy, database: Database, member: str) -> None:
        self.name, self.state = name, LocalState(name, proxy.clock, database, member)
        self.control = ControlLoop(self.state, proxy, database)
        self.mirror: Mirror | None = None  # under the config in force
        self._scorers: set[Scorers] = set()  # A request may outlast its rollout's section.
        self._proxy, self._notifier = proxy, Notifier(self.state, proxy, database)

    def apply(self, plan: RolloutPlan | None) -> None:
        if plan and any({"language", "unrelated"} & each.gates.keys() for each in plan.stages):
            languages.identifier()  # Before any request, unless a reload brings the first plan.
        self.state.plan = plan
        self.mirror = Mirror(plan, self.state, self._proxy, self.mirror) if plan else None
        if self.mirror:
            self._scorers.add(self.mirror.scorers)

    @property
    def unmeasured(self) -> str:
        return self.state.unmeasured(self.state.plan)

    async def prepare(self) -> None:
        await self.control.take_stop_orders()
        await self._notifier.set_gauges()

    async def close(self) -> None:
        for each in self._scorers:
            await each.close()

    def jobs(self) -> list[Job]:
        return [
            (self.control.take_stop_orders, 0.2),
            (self.control.lead, 1.0),
            (self.control.lead_when_urgent, 0.0),
            (lambda: replay(self.state, lambda: self.mirror), 0.5),
            (lambda: ask_again_if_due(self.state, self.mirror), 0.5),
            (FidelityAudits(self.state, self._proxy).run_if_due, 0.5),
            (self._notifier.set_gauges, 5.0),
            (self._notifier.announce, 1.0),
        ]
