"""Playing a stage through the product's judge, with no store or network."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from benchmarks.rollout.traffic import Fault, Traffic
from modelvouch.config.loading import load_config
from modelvouch.rollout.evidence import Evidence
from modelvouch.rollout.judging import Judge, unsettled
from modelvouch.rollout.observations import Observation, Speed
from modelvouch.rollout.plan import Plan, make_plan
from modelvouch.rollout.states import Event, Standing

HEALTHY = Fault()
_WINDOW_SECONDS, _FEWEST_IN_A_WINDOW = 300, 20


def plan_of(hold: str = "1h", max_duration: str = "14d", **settings: object) -> Plan:
    """A shadow stage and three canaries, with every default margin. BLEU has its own simulation."""
    endpoint = {
        "base_url": "http://127.0.0.1/v1",
        "model": "m",
        "max_context": 8000,
        "price": {"input": 1, "output": 1},
    }
    canary = {"canary": {"hold": hold, "max_duration": max_duration}}
    stages = [{"shadow": {"max_duration": max_duration}}, canary, canary, canary]
    rollout = {"reference": "a", "candidate": "b", "stages": stages, "gates": {"bleu": "off"}}
    config = {"endpoints": dict.fromkeys("ab", endpoint), "eval": {"bias": {"judge": "a"}}}
    return make_plan(load_config(config | {"rollout": rollout | settings}))


class Played:
    """An operator approves a shadow stage as soon as its gates pass."""

    def __init__(self, plan: Plan, number: int, traffic: Traffic, now: float = 0.0) -> None:
        self.now, self._traffic = now, traffic
        self._standing = Standing(phase=plan.stages[number - 1].phase, stage=number, entered=now)
        self._judge, self.evidence = Judge(plan, self._standing), Evidence()
        self._due: list[tuple[float, Observation]] = []
        self._needs_approval = plan.stages[number - 1].needs_approval
        self.latest: list[Observation] = []

    def step(self, seconds: float, fault: Fault = HEALTHY) -> Event | None:
        standing, start, self.now = self._standing, self.now, self.now + seconds
        self._due += self._traffic.between(start, self.now, "", fault, standing.patience)
        self.latest = [each for at, each in self._due if at <= self.now]
        self._due = [each for each in self._due if each[0] > self.now]
        gates = self._judge.read(self.evidence, self.latest, standing, self.now)
        standing.line = self.evidence.line or 0.0
        event, _ = self._judge.conclude(gates, standing, self.now)
        return event or (Event.PROMOTE if self._needs_approval and not unsettled(gates) else None)


class Thresholds:
    """The plain rules: the last five minutes' estimates against the shadow stage's margins."""

    def __init__(self) -> None:
        self._window: deque[tuple[float, Speed]] = deque()

    def trips(self, played: Played) -> bool:
        self._window += ((played.now, each) for each in played.latest if isinstance(each, Speed))
        while self._window and self._window[0][0] < played.now - _WINDOW_SECONDS:
            self._window.popleft()
        if len(self._window) < _FEWEST_IN_A_WINDOW:
            return False
        errors = np.mean([each.unanswered for _, each in self._window], axis=0)
        timed = [each.seconds for _, each in self._window if each.seconds] or [(0, 0)]
        p95 = np.quantile(timed, 0.95, axis=0)
        return errors[1] > errors[0] + 0.002 or p95[1] > p95[0] + 0.05


def stages(
    plan: Plan, traffic: Traffic, fault: Fault = HEALTHY, first: int = 1, seconds: float = 300
) -> Iterator[tuple[Event, float]]:
    """How and when each stage ends, for as long as they are promoted."""
    now = 0.0
    for number in range(first, len(plan.stages) + 1):
        played = Played(plan, number, traffic, now)
        while not (event := played.step(seconds, fault)):
            pass
        yield event, (now := played.now)
        if event is not Event.PROMOTE:
            return
