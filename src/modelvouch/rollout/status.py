"""A rollout as reports show it."""

from datetime import UTC, datetime, timedelta

import msgspec
import sqlalchemy as sa

from modelvouch.config.rollout import DAY, DEFAULT
from modelvouch.errors import InputError
from modelvouch.quality.proof import Proof
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import RUNNING, Decision, Phase, Reading, Standing
from modelvouch.store.members import read_reports, rollout_key, running
from modelvouch.store.replies import ReplySample, Vault
from modelvouch.store.schema import ATTEMPTS, DECISIONS, READINGS, REPLIES, ROLLOUTS

EXPORTED_SAMPLES = 200
_MOST_POINTS = 400
# Why a stage is not being measured. Meanwhile the candidate gets no copies and no canary traffic.
UNMEASURED = {
    "store": "A gateway cannot read or write the store.",
    "config": "A gateway's config differs from the one that the rollout began with.",
    "controller": "No gateway is judging this stage. "
    "Is `modelvouch serve` running, with its config and the right time?",
    "budget": "Mirroring has spent its daily_cost, until 00:00 UTC.",
}


class Point(msgspec.Struct, frozen=True):
    at: float
    stage: int
    values: dict[str, tuple[float | None, float | None]]  # by gate: reference, candidate


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    """What copies have shown since an automatic rollback. It decides nothing."""

    until: float | None  # None once no more are sent
    gates: list[Reading]
    samples: list[ReplySample] = []


class Status(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    id: int
    name: str = DEFAULT
    scope: Scope = Scope()
    phase: Phase
    stage: int | None  # from 1
    reason: str
    reference: str
    candidate: str
    stages: list[str]
    gates: list[Reading]
    controller: str | None  # None if no gateway is judging it
    spent_today: float
    incident: tuple[float, float] | None
    decisions: list[Decision]
    percent: float | None = None  # how far a stage that opens in steps has opened
    unmeasured: str | None = None  # why the candidate is being sent nothing
    stage_seconds_left: float | None = None  # None if some gate is not heading for a pass
    seconds_left: float | None = None  # at least: the later stages count as their holds
    notes: tuple[str, ...] = ()  # on the judge, and on gates that are left out
    unmovable: float = 0.0  # the share of the stage's requests that state kept at the reference
    planted: Proof | None = None  # what planted pairs have shown of the judge, in this stage
    diagnosis: Diagnosis | None = None
    history: list[Point] = []
    samples: list[ReplySample] = []


def read_status(
    connection: sa.Connection,
    now: float,
    *,
    name: str = DEFAULT,
    number: int | None = None,
    vault: Vault | None = None,
    samples: int = 0,
) -> Status:
    """By its number, or the latest of its name. With a vault, also its history and samples."""
    query = sa.select(ROLLOUTS.c.standing, ROLLOUTS.c.gates).order_by(ROLLOUTS.c.id.desc())
    wanted = ROLLOUTS.c.id == number if number else ROLLOUTS.c.name == name
    row = connection.execute(query.where(wanted).limit(1)).first()
    if number and not row:
        raise InputError(f"There is no rollout {number} in this store.")
    standing = msgspec.convert(row.standing if row else {"name": name}, Standing)
    log = sa.select(DECISIONS.c.decision).where(DECISIONS.c.rollout == standing.id)
    own = REPLIES.c.rollout == standing.id
    frozen: sa.ColumnElement[bool] = sa.true()
    if standing.stopped is not None:
        frozen = REPLIES.c.created <= datetime.fromtimestamp(standing.stopped, UTC)
    diagnosis = None
    if standing.diagnosis or standing.is_diagnosing(now):
        diagnosis = Diagnosis(
            until=standing.diagnosing_until if standing.is_diagnosing(now) else None,
            gates=standing.diagnosis,
            samples=vault.latest(connection, samples, own, ~frozen) if vault else [],
        )
    unmeasured = _unmeasured(connection, standing, now)
    return Status(
        percent=standing.percent,
        notes=standing.notes,
        unmovable=standing.unmovable,
        planted=standing.proof if standing.proof.pairs else None,
        unmeasured=unmeasured,
        stage_seconds_left=None if unmeasured else standing.stage_seconds_left,
        seconds_left=None if unmeasured else standing.seconds_left,
        diagnosis=diagnosis,
        id=standing.id,
        name=standing.name,
        scope=standing.scope,
        phase=standing.phase,
        stage=min(standing.stage, len(standing.titles)) or None,
        reason=standing.reason,
        reference=standing.reference,
        candidate=standing.candidate,
        stages=standing.titles,
        gates=msgspec.convert(row.gates if row else [], list[Reading]),
        controller=standing.controller if standing.is_controlled(now) else None,
        spent_today=standing.spent if standing.day == now // DAY else 0.0,
        incident=standing.incident,
        decisions=msgspec.convert(
            connection.scalars(log.order_by(DECISIONS.c.id)).all(), list[Decision]
        ),
        history=_history(connection, standing.id) if vault else [],
        samples=vault.latest(connection, samples, own, frozen) if vault else [],
    )


def _unmeasured(connection: sa.Connection, standing: Standing, now: float) -> str | None:
    if standing.phase not in RUNNING:
        return None
    if not standing.is_controlled(now):
        return UNMEASURED["controller"]
    reports = running(read_reports(connection, now)).values()
    key = rollout_key(standing.name)
    causes = {each[key].unmeasured for each in reports if key in each}
    return next((UNMEASURED[cause] for cause in ("config", "budget") if cause in causes), None)


def _history(connection: sa.Connection, rollout: int) -> list[Point]:
    """Thinned out evenly, but with the latest all there."""
    own = READINGS.c.rollout == rollout
    ids = connection.scalars(sa.select(READINGS.c.id).where(own).order_by(READINGS.c.id)).all()
    kept = READINGS.c.id.in_([*ids[:: 1 + len(ids) // _MOST_POINTS], *ids[-20:]])
    query = sa.select(READINGS.c.reading).where(kept).order_by(READINGS.c.id)
    return msgspec.convert(connection.scalars(query).all(), list[Point])


def recent_traffic(connection: sa.Connection, now: datetime) -> list[tuple[str, str, int]]:
    """Attempts in the last minute, by mode and endpoint."""
    groups = ATTEMPTS.c.mode, ATTEMPTS.c.endpoint
    recent = sa.select(*groups, sa.func.count()).where(
        ATTEMPTS.c.started > now - timedelta(minutes=1)
    )
    return [(a, b, c) for a, b, c in connection.execute(recent.group_by(*groups).order_by(*groups))]
