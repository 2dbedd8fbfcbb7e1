"""The controller: whichever worker holds the lease counts the evidence and acts on it."""

import sqlalchemy as sa

from modelvouch.clock import Clock
from modelvouch.config.rollout import DAY
from modelvouch.rollout.gates.decide import StageJudge
from modelvouch.rollout.gates.leaks import is_unexplained
from modelvouch.rollout.gates.state import StageEvidence
from modelvouch.rollout.observations import MOST_CHAINING, Leak, Observation, Reviewed, Tally
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.rollout.repository import CONTROLLER, LockedRollout, new_epoch, take_observations
from modelvouch.rollout.states import LEASE_SECONDS, RUNNING, Event, Phase, Standing

_CLOCK_SKEW_SECONDS = 1.0
_WARN_AT = 0.8
_POINTS_A_STAGE = 60
_NOWHERE_TO_GO = (
    "The candidate gave a phone, id or card number that no request held. It is not rolled back, "
    "because the reference does not answer, and so cannot be compared or gone back to."
)
_UNEXPLAINED = (
    "The candidate gave a phone, id or card number that no request held, and has not been shown to "
    "do so more than the reference. See the sample of request {}."
)


class Controller:
    """Its lease is checked in the transaction that writes, so a deposed one writes nothing."""

    def __init__(self, plan: RolloutPlan, member: str) -> None:
        self.plan, self._member = plan, member
        self._judge: StageJudge | None = None
        self._lease_seen = (0.0, 0.0)  # a lease, and since when on the monotonic clock

    def may_lead(self, standing: Standing, clock: Clock) -> bool:
        """A lease that is not renewed has lapsed, whatever a wrong clock wrote in it."""
        if standing.lease != self._lease_seen[0]:
            self._lease_seen = standing.lease, clock.monotonic()
        stale = clock.monotonic() - self._lease_seen[1] > LEASE_SECONDS
        lapsed = stale or standing.lease < clock.now().timestamp()
        free = standing.controller == self._member or lapsed
        return free and bool(standing.id) and not self.plan.changes_from(standing)

    def step(self, connection: sa.Connection, clock: Clock) -> LockedRollout:
        locked = LockedRollout(connection, now := clock.now().timestamp(), self.plan.name)
        if not self.may_lead(locked.standing, clock):
            self._judge = None
            return locked
        standing = locked.standing
        # After a gap, what workers saw may be unreported yet, so nothing is promoted at once.
        steady = standing.controller == self._member and standing.lease >= now
        if (back := standing.lease - LEASE_SECONDS - now) > _CLOCK_SKEW_SECONDS:
            self._set_back(locked, back)
        if standing.phase in RUNNING:  # Like a pause, a gap is no part of a hold.
            standing.entered += now - standing.watched_until(now)
        standing.controller, standing.lease = self._member, now + LEASE_SECONDS
        seen = take_observations(connection, standing.name)
        self._spend(locked, seen)
        if told := {name for each in seen if isinstance(each, Tally) for name in each.chaining}:
            fresh = sorted(told.difference(standing.chaining))
            standing.chaining = (standing.chaining + fresh)[:MOST_CHAINING]
        if standing.phase in (*RUNNING, Phase.COMPLETE, Phase.PAUSED):
            locked.record_reach(self.plan)
            self._judge_stage(locked, seen, may_promote=steady)
        elif standing.is_diagnosing(now):
            self._diagnose(locked, seen)
        locked.save()
        return locked

    def resign(self, connection: sa.Connection, now: float) -> None:
        locked = LockedRollout(connection, now, self.plan.name)
        if locked.standing.controller == self._member:
            locked.standing.lease = min(locked.standing.lease, now - _CLOCK_SKEW_SECONDS)
            locked.save()

    def _set_back(self, locked: LockedRollout, seconds: float) -> None:
        """The clock is earlier than it was, and the time spent in the stage must stay as it is."""
        standing, self._judge = locked.standing, None
        standing.entered = min(standing.entered - seconds, locked.now)
        standing.lease, standing.paused = locked.now, standing.paused - seconds
        standing.diagnosing_until = max(0.0, standing.diagnosing_until - seconds)
        locked.evidence.set_back(seconds)

    def _judge_of(self, standing: Standing) -> StageJudge:
        if not (self._judge and self._judge.epoch == standing.epoch):
            self._judge = StageJudge(self.plan, standing)
        return self._judge

    def _judge_stage(
        self, locked: LockedRollout, seen: list[Observation], *, may_promote: bool
    ) -> None:
        standing, now, percent = locked.standing, locked.now, locked.standing.percent
        if standing.is_past_its_stages:
            seen = _warn_if_no_way_back(locked, seen)
        judge = self._judge_of(standing)
        locked.gates, event, reason = judge.step(locked.evidence, seen, standing, now)
        if (replies := locked.evidence.replies).requests:
            standing.unmovable = replies.held / replies.requests
        gap = min(600.0, max(1.0, (now - standing.entered) / _POINTS_A_STAGE))
        if seen and (event or now - locked.evidence.read_at >= gap):
            locked.add_to_history()
        if standing.percent != percent:
            locked.note("step", f"The stage now takes {standing.percent:g}% of sessions.")
        if not (event or locked.evidence.warned_of_a_leak) and is_unexplained(standing):
            locked.evidence.warned_of_a_leak = True
            locked.note("leak", _UNEXPLAINED.format(standing.leaks.requests[-1]))
        if event is Event.ROLLBACK:
            roll_back(locked, CONTROLLER, reason)
        elif event is Event.PAUSE or (event and may_promote):
            locked.move(event, CONTROLLER, reason, self.plan)
        else:
            standing.reason = reason

    def _diagnose(self, locked: LockedRollout, seen: list[Observation]) -> None:
        """The gates and the history stay as they were at the rollback."""
        standing = locked.standing
        found = self._judge_of(standing).step(locked.evidence, seen, standing, locked.now)
        standing.diagnosis = [each for each in found.gates if each.samples]
        if any(each.name == "leaks" and each.rolls_back for each in found.gates):
            standing.diagnosing_until = 0.0
            locked.note("diagnosis_ended", "The candidate leaked, and gets no more copies.")

    def _spend(self, locked: LockedRollout, seen: list[Observation]) -> None:
        standing, most = locked.standing, self.plan.settings.budget.daily_cost
        today = int(locked.now // DAY)
        before = standing.spent if standing.day == today else 0.0
        standing.judged_today *= standing.day == today
        standing.judged_today += sum(each.pairs for each in seen if isinstance(each, Reviewed))
        standing.day, standing.spent = today, before + sum(each.cost for each in seen)
        if most and before < most <= standing.spent:
            locked.note(
                "budget_spent", "Mirroring has spent its daily_cost, and stops until 00:00 UTC."
            )
        elif most and before < _WARN_AT * most <= standing.spent:
            locked.note("budget_warning", f"Mirroring has spent {_WARN_AT:.0%} of its daily_cost.")


def _warn_if_no_way_back(locked: LockedRollout, seen: list[Observation]) -> list[Observation]:
    """Without the leaks that would roll a finished migration back to a model that has gone."""
    kept = [each for each in seen if not (isinstance(each, Leak) and each.reference_is_down)]
    if len(kept) < len(seen) and not locked.evidence.warned_of_a_leak:
        locked.evidence.warned_of_a_leak = True
        locked.note("leak", _NOWHERE_TO_GO)
    return kept


def roll_back(locked: LockedRollout, actor: str, reason: str) -> None:
    """If the gates stopped a canary, a day of copies helps to find the cause, unless it leaked."""
    standing, evidence = locked.standing, locked.evidence
    paused = standing.phase is Phase.PAUSED
    phase, end = (standing.paused_in, standing.paused) if paused else (standing.phase, locked.now)
    had_customers = phase in (Phase.CANARY, Phase.COMPLETE)
    leaked = any(each.name == "leaks" and each.rolls_back for each in locked.gates)
    diagnoses = had_customers and actor == CONTROLLER and not (leaked or paused)
    until = locked.now + DAY if diagnoses else None
    locked.move(
        Event.ROLLBACK, actor, reason, leaking_requests=evidence.leaks, diagnosing_until=until
    )
    if had_customers:
        alarms = [each.alarmed for each in evidence.tracks.values() if each.alarmed]
        standing.incident = max(standing.entered, min([end, *alarms]) - 300), end
    if until:
        standing.diagnosing_until, standing.epoch = until, new_epoch()
        locked.evidence = StageEvidence()
