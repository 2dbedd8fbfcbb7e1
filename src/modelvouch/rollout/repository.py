"""A rollout in the store. Every change is one transaction, so none is half made."""

import os
from datetime import UTC, datetime
from typing import Any
from zlib import crc32

import msgspec
import sqlalchemy as sa

from modelvouch.config.rollout import DEFAULT
from modelvouch.errors import InputError
from modelvouch.quality.proof import Proof
from modelvouch.rollout.gates.state import StageEvidence
from modelvouch.rollout.observations import Observation
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.rollout.states import (
    STOPPED,
    TRANSITIONS,
    Decision,
    Event,
    Phase,
    Reading,
    Standing,
    Stop,
)
from modelvouch.store.recording import QueuedRow
from modelvouch.store.schema import DECISIONS, OBSERVATIONS, READINGS, ROLLOUTS

CONTROLLER = "controller"
_NAME = sa.bindparam("wanted", type_=sa.Text)
_LATEST = (
    sa.select(ROLLOUTS).where(ROLLOUTS.c.name == _NAME).order_by(ROLLOUTS.c.id.desc()).limit(1)
)
_STANDING = _LATEST.with_only_columns(ROLLOUTS.c.standing)
_LAST_ID = sa.select(sa.func.max(ROLLOUTS.c.id))
_STANDINGS = (
    sa.select(ROLLOUTS.c.standing)
    .where(ROLLOUTS.c.id.in_(_LAST_ID.group_by(ROLLOUTS.c.name).correlate(None)))
    .order_by(ROLLOUTS.c.name)
)
_LOCK, _NUMBERING_LOCK = 0x6D77, 0x6D78
_OUTLIVE_A_ROLLOUT = ("name", "stops", "vetted", "moves", "chaining", "obeyed")
_MOST_OBSERVATIONS = 5000
_OBSERVATIONS = msgspec.msgpack.Decoder(list[Observation])


class Report(QueuedRow, kw_only=True, gc=False):
    """Some observations, as one row."""

    name: str  # of their rollout
    data: bytes


def new_epoch() -> str:
    return os.urandom(6).hex()


def read_standing(connection: sa.Connection, name: str = DEFAULT) -> Standing:
    stored = connection.scalar(_STANDING, {"wanted": name})
    return msgspec.convert(stored or {"name": name}, Standing)


def read_standings(connection: sa.Connection) -> dict[str, Standing]:
    """Of every rollout that the store has, by name."""
    standings = msgspec.convert(connection.scalars(_STANDINGS).all(), list[Standing])
    return {each.name: each for each in standings}


def take_observations(connection: sa.Connection, name: str) -> list[Observation]:
    key, own = OBSERVATIONS.primary_key.columns, OBSERVATIONS.c.name == name
    some = sa.select(*key).where(own).order_by(OBSERVATIONS.c.sequence).limit(_MOST_OBSERVATIONS)
    taken = sa.delete(OBSERVATIONS).where(sa.tuple_(*key).in_(some)).returning(OBSERVATIONS.c.data)
    return [each for data in connection.scalars(taken).all() for each in _OBSERVATIONS.decode(data)]


class LockedRollout:
    """The latest rollout of a name, which no one else can change until the transaction ends."""

    def __init__(self, connection: sa.Connection, now: float, name: str = DEFAULT) -> None:
        self.connection, self.now = connection, now
        self._lock(_LOCK if name == DEFAULT else _LOCK << 32 | crc32(name.encode()))
        row = connection.execute(_LATEST, {"wanted": name}).first()
        self.standing = msgspec.convert(row.standing if row else {"name": name}, Standing)
        self.gates = msgspec.convert(row.gates if row else [], list[Reading])
        self._stored = row.evidence if row else None
        self.evidence = msgspec.msgpack.decode(self._stored or b"\x80", type=StageEvidence)

    def _lock(self, key: int) -> None:
        if self.connection.dialect.name == "postgresql":  # On SQLite a transaction is alone.
            self.connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))

    def next_id(self) -> int:
        self._lock(_NUMBERING_LOCK)
        return (self.connection.scalar(_LAST_ID) or 0) + 1

    def save(self) -> None:
        values = msgspec.to_builtins({"standing": self.standing, "gates": self.gates})
        if (evidence := msgspec.msgpack.encode(self.evidence)) != self._stored:
            values["evidence"] = evidence
        update = sa.update(ROLLOUTS).where(ROLLOUTS.c.id == self.standing.id).values(values)
        if not self.connection.execute(update).rowcount:
            fresh = values | {
                "id": self.standing.id,
                "name": self.standing.name,
                "evidence": evidence,
            }
            self.connection.execute(sa.insert(ROLLOUTS).values(fresh))

    def check(self, event: Event) -> None:
        if (self.standing.phase, event) not in TRANSITIONS:
            phase = self.standing.phase
            possible = ", ".join(e for p, e in TRANSITIONS if p is phase and e is not Event.FINISH)
            possible = possible.replace(Event.PROMOTE, "approve")
            raise InputError(f"The rollout is {phase.replace('_', ' ')}. You can: {possible}.")

    def move(
        self, event: Event, actor: str, reason: str, plan: RolloutPlan | None = None, **details: Any
    ) -> None:
        """`plan` is needed to enter a stage."""
        standing, gates = self.standing, self.gates
        if plan and event is Event.PROMOTE and standing.stage == len(plan.stages):
            event = Event.FINISH
        self.check(event)
        before, after = standing.phase, TRANSITIONS[standing.phase, event]
        if plan and event is Event.START:
            lasting = {name: getattr(standing, name) for name in _OUTLIVE_A_ROLLOUT}
            standing = self.standing = Standing(id=self.next_id(), stage=1, **lasting)
            gates = []
            self.begin(plan)
        elif plan and event in (Event.PROMOTE, Event.FINISH):
            standing.stage += 1
            self.begin(plan)
        elif event is Event.PAUSE:
            standing.paused, standing.paused_in = standing.watched_until(self.now), before
        if plan and after is None:
            done = standing.stage > len(plan.stages)
            after = Phase.COMPLETE if done else plan.stage_of(standing).phase
        standing.phase, standing.reason = after or before, reason
        standing.diagnosing_until = 0.0
        standing.stage_seconds_left = standing.seconds_left = None
        if standing.phase in STOPPED:
            standing.stopped = standing.stopped or self.now
            standing.stopped_in = standing.stopped_in or standing.epoch
            if candidate := standing.plan.get("candidate"):
                standing.stops[candidate] = Stop(standing.phase, reason)
        self.record_reach(plan)
        self._log(event, before, actor, reason, gates, details)

    def record_reach(self, plan: RolloutPlan | None) -> None:
        """Keep what must be known of this rollout after its plan has changed, or gone."""
        standing = self.standing
        if standing.phase in STOPPED:
            standing.vetted = ""
        elif {standing.phase, standing.paused_in} & {Phase.CANARY, Phase.COMPLETE}:
            standing.vetted = (plan.digests if plan else standing.plan).get("candidate", "")
        standing.moves.pop(standing.reference, None)
        if standing.phase is Phase.COMPLETE and plan and plan.move:
            standing.moves[standing.reference] = plan.move

    def begin(self, plan: RolloutPlan) -> None:
        """Start the present stage anew. Audits are of the endpoints, and feedback comes late."""
        standing = self.standing
        lasting = StageEvidence() if plan.changes_from(standing) else self.evidence
        self.evidence = StageEvidence(audited=lasting.audited, ratings=lasting.ratings)
        self.gates, standing.notes = [], plan.notes
        standing.proof, standing.judged, standing.judge_pace = Proof(), 0, "open"
        standing.reference, standing.candidate = plan.settings.reference, plan.settings.candidate
        standing.scope, standing.currency = plan.scope, plan.currency
        standing.stops = {k: v for k, v in standing.stops.items() if k not in plan.known_as}
        standing.plan, standing.titles = plan.digests, [each.title for each in plan.stages]
        standing.epoch, standing.entered, standing.suspicious = new_epoch(), self.now, False
        standing.paused_in, standing.short_of_pairs = None, False
        standing.moves.pop(standing.candidate, None)
        steps = plan.stage_of(standing).steps if standing.stage <= len(plan.stages) else ()
        standing.percent = steps[0] if steps else None

    def note(self, event: str, reason: str, actor: str = CONTROLLER) -> None:
        self._log(event, self.standing.phase, actor, reason, [], {})

    def _log(
        self,
        event: str,
        before: Phase,
        actor: str,
        reason: str,
        gates: list[Reading],
        details: dict[str, Any],
    ) -> None:
        standing = self.standing
        decision = Decision(
            at=self.now,
            rollout=standing.id,
            name=standing.name,
            event=event,
            before=before,
            after=standing.phase,
            stage=standing.stage,
            actor=actor,
            reason=reason,
            gates=gates,
            details=details,
        )
        row = {
            "rollout": standing.id,
            "decision": msgspec.to_builtins(decision),
            "announced": False,
        }
        self.connection.execute(sa.insert(DECISIONS).values(row))

    def add_to_history(self) -> None:
        self.evidence.read_at = self.now
        values = {each.name: (each.reference, each.candidate) for each in self.gates}
        reading = {"at": self.now, "stage": self.standing.stage, "values": values}
        taken = datetime.fromtimestamp(self.now, UTC)
        row = {"rollout": self.standing.id, "taken": taken, "reading": reading}
        self.connection.execute(sa.insert(READINGS).values(row))
