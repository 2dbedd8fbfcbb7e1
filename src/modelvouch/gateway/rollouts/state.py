"""What one worker knows of a rollout, and what it has yet to tell the controller."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple

import msgspec

from modelvouch.clock import Clock
from modelvouch.config.rollout import Canary, Shadow
from modelvouch.gateway.proxy.routing import Cancellation
from modelvouch.gateway.rollouts.exposure import ExposureLimit
from modelvouch.rollout.control_files import Order
from modelvouch.rollout.gates.leaks import InquiryLimit
from modelvouch.rollout.observations import Miss, Observation, Tally
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.rollout.repository import Report
from modelvouch.rollout.schedule import window_state
from modelvouch.rollout.sessions import Sessions
from modelvouch.rollout.states import (
    LEASE_SECONDS,
    RUNNING,
    STOPPED,
    TRANSITIONS,
    Event,
    Phase,
    Standing,
)
from modelvouch.store.database import Database
from modelvouch.store.recording import Recorder
from modelvouch.store.schema import OBSERVATIONS

STORE_LEASE_SECONDS = 10.0
_HANDOVER_SECONDS = 6.0  # for which a canary outlasts its controller, so sessions stay together
_WAITING_REPORTS, _OBSERVATIONS_A_ROW = 500, 200
DIAGNOSIS = Shadow()
STAGED = (*RUNNING, Phase.COMPLETE)
HALTED = (Phase.PAUSED, *STOPPED)


class PutOffInquiry(NamedTuple):
    """Into a leak, for lack of answers to compare."""

    due: float  # on the monotonic clock
    reference_has_gone: bool  # or may have, after completion
    go_on: Callable[..., Awaitable[None]]  # takes the mirror of the config in force


class LocalState:
    def __init__(self, name: str, clock: Clock, database: Database, member: str) -> None:
        self.name, self.member = name, member
        self.peers: Collection[str] = ()  # the other workers on the store, as last seen
        self.plan: RolloutPlan | None = None  # of the config in force; a request keeps its own
        self.outbox = Outbox(
            name, Recorder(database, OBSERVATIONS, f"{member} {name}", _WAITING_REPORTS)
        )
        self.unmoved: Callable[[], tuple[str, ...]] = tuple  # routes that a stop cannot move
        self.replayed: dict[str, set[int]] = {}  # dialogues, by epoch
        self.copies = self.copied_bytes = 0  # in progress
        self.standing = Standing(name=name)  # as stored, with this machine's stop orders obeyed
        self.renewed_at = float("-inf")  # its lease to send to the candidate
        self.on_stop, self.on_kill = Cancellation(), Cancellation()
        self.exposure = ExposureLimit(clock)
        self.leak_inquiry = asyncio.Lock()
        self.inquiries = InquiryLimit()
        self.put_off: PutOffInquiry | None = None
        self.leaked_in: str | None = None  # an epoch. This worker need not wait for the controller
        self.numbers: Counter[str] = Counter()  # like the standing's, until that has them
        self.kept_faults: Counter[tuple[str, str]] = Counter()  # samples, by epoch and fault
        self.second_answers = 0  # that the reference is being asked for
        self.clock, self.sessions = clock, Sessions()
        self._stored, self._orders = self.standing, list[Order]()
        self._lease_moved_at = float("-inf")

    @property
    def now(self) -> float:
        return self.clock.now().timestamp()

    @property
    def workers(self) -> int:
        """That share the store, with this one."""
        return 1 + len(self.peers)

    @property
    def is_controller(self) -> bool:
        return self.standing.controller == self.member and self.standing.is_controlled(self.now)

    @property
    def is_inquiring(self) -> bool:
        """Into a leak. Meanwhile the stage gives the candidate nothing."""
        return not self.put_off.reference_has_gone if self.put_off else self.leak_inquiry.locked()

    def count_request(self, *, is_held: bool) -> None:
        """For the share of the traffic that state at the reference keeps there."""
        self.outbox.report(Tally(epoch=self.standing.epoch, requests=1, held=int(is_held)))
        if is_held:
            self.note_no_pair("state")

    def note_no_pair(self, cause: str) -> None:
        if self.standing.phase in RUNNING:
            self.outbox.report(Tally(epoch=self.standing.epoch, unpaired={cause: 1}))

    def adopt(self, stored: Standing) -> None:
        before, self._stored = self._stored, stored
        if before.id and stored.lease > before.lease:
            self._lease_moved_at = self.clock.monotonic()
        if (stored.id, stored.epoch) != (before.id, before.epoch):
            self.exposure = ExposureLimit(self.clock)
        if stored.id != before.id:
            self.numbers.clear()
            self.inquiries, self.put_off = InquiryLimit(), None
        self._carry_out()

    def take_orders(self, orders: list[Order]) -> None:
        if orders != self._orders:
            self._orders = orders
            self._carry_out()

    @property
    def unstored_orders(self) -> list[Order]:
        return [each for each in self._orders if each.id not in self._stored.obeyed]

    @property
    def obeyed(self) -> tuple[str, ...]:
        """The ids of stop orders. None, while its config leads to a candidate that is stopped."""
        if self.unmoved():
            return ()
        return (*self._stored.obeyed, *(each.id for each in self.unstored_orders))[-8:]

    def _carry_out(self) -> None:
        """Apply the stop orders that the store does not have yet, and cancel stopped calls."""
        before, standing = self.standing, self._stored
        for order in self.unstored_orders:
            phase = TRANSITIONS.get((standing.phase, order.event))
            if phase or order.event is Event.ROLLBACK:
                moves = {k: v for k, v in standing.moves.items() if k != standing.reference}
                standing = msgspec.structs.replace(
                    standing, phase=phase or standing.phase, diagnosing_until=0.0, moves=moves
                )
        self.standing = standing
        if (standing.phase, standing.diagnosing_until) == (before.phase, before.diagnosing_until):
            return
        if standing.phase in HALTED:
            self.on_stop.cancel()
            self.on_stop = Cancellation()
        if standing.phase is Phase.KILLED:
            self.on_kill.cancel()
            self.on_kill = Cancellation()

    def stage(self, plan: RolloutPlan) -> Shadow | Canary | None:
        """The one in force here. Without a lease from the store, none is."""
        standing = self.standing
        if self._lacks_the_store or self.leaked_in == standing.epoch or plan.changes_from(standing):
            return None
        if standing.phase in STAGED:
            return plan.stage_of(standing).settings
        return DIAGNOSIS if standing.is_diagnosing(self.now) else None

    def unmeasured(self, plan: RolloutPlan | None) -> str:
        """Why a stage that is running gets nothing from this worker, as a key of `UNMEASURED`."""
        standing = self.standing
        if not plan or standing.phase not in RUNNING:
            return ""
        if self._lacks_the_store:
            return "store"
        if plan.changes_from(standing):
            return "config"
        if not self._is_controlled(_HANDOVER_SECONDS):
            return "controller"
        return "budget" if self.has_spent(plan) else ""

    def may_mirror(self, plan: RolloutPlan, stage: Shadow | Canary) -> bool:
        """Only while a controller is there to judge the copies, and within the day's budget."""
        if self.standing.phase is Phase.COMPLETE and not self.standing.suspicious:
            return False
        if not self._is_controlled(0.0) or self.has_spent(plan):
            return False
        return isinstance(stage, Canary) or window_state(stage, self.clock.now()) == "open"

    def is_in(self, epoch: str) -> bool:
        """Whether that stage still runs."""
        return self.standing.epoch == epoch and self.standing.phase in RUNNING

    def has_spent(self, plan: RolloutPlan) -> bool:
        return self.standing.has_spent(plan.settings.budget.daily_cost, self.now)

    @property
    def _lacks_the_store(self) -> bool:
        return self.clock.monotonic() > self.renewed_at + STORE_LEASE_SECONDS

    def _is_controlled(self, grace_seconds: float) -> bool:
        """A controller whose clock is far from this one's shows itself by renewing its lease."""
        now, standing = self.now, self.standing
        if standing.is_controlled(now) or 0 <= now - standing.lease < grace_seconds:
            return True
        return self.clock.monotonic() < self._lease_moved_at + LEASE_SECONDS + grace_seconds

    def phase_of(self, plan: RolloutPlan) -> Phase:
        """Of this plan's candidate, which an earlier rollout may have stopped."""
        is_its_own = self.standing.candidate in (plan.settings.candidate, "")
        phase = self.standing.phase if is_its_own else Phase.IDLE
        stop = plan.stop_in(self.standing)
        return stop.phase if stop and phase is not Phase.KILLED else phase


class Outbox:
    """A worker's observations, on their way to the controller."""

    def __init__(self, name: str, reports: Recorder) -> None:
        self.urgent = asyncio.Event()  # set when the controller should not wait for its next step
        self._name, self._reports = name, reports
        self._unsent: list[Observation] = []
        self._tally: Tally | None = None  # among the unsent

    def report(self, observation: Observation, *, urgent: bool = False) -> None:
        """Tallies are added up, but never across a miss: an answer ends the misses before it."""
        tally = self._tally
        if isinstance(observation, Tally) and tally and tally.epoch == observation.epoch:
            tally.add(observation)
            return
        self._unsent.append(observation)
        if isinstance(observation, Tally):
            self._tally = observation
        elif isinstance(observation, Miss):
            self._tally = None
        if urgent or len(self._unsent) >= _OBSERVATIONS_A_ROW:
            self._pack(urgent=urgent)
        if urgent:
            self.urgent.set()

    async def flush(self) -> None:
        self._pack(urgent=False)
        await self._reports.flush()

    def _pack(self, *, urgent: bool) -> None:
        if self._unsent:
            report = Report(name=self._name, data=msgspec.msgpack.encode(self._unsent))
            self._reports.add(report, urgent=urgent)
            self._unsent, self._tally = [], None
