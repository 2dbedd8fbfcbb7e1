"""Which side each request was on, kept in the store until its feedback comes."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec
import sqlalchemy as sa

from modelvouch.rollout.observations import Rated
from modelvouch.store.database import Database
from modelvouch.store.recording import QueuedRow
from modelvouch.store.schema import ASSIGNMENTS, OBSERVATIONS, RATINGS


class Assignment(QueuedRow, kw_only=True, gc=False):
    """One request. Its epoch is None unless it was in one of a canary's two groups."""

    created: datetime
    request: str  # these three are each a `key_of`
    session: str | None
    unit: str | None = None  # the session as the split knows it
    name: str | None = None  # of the rollout
    epoch: str | None = None
    is_candidate: bool | None = None
    percent: float | None = None


def key_of(client: str | None, name: str) -> str:
    """Another client cannot come by it, and the store never holds an id that may be personal."""
    return sha256(f"{client or ''}\0{name}".encode(errors="replace")).hexdigest()[:32]


def find_assignments(
    connection: sa.Connection, column: str, key: str, names: Iterable[str]
) -> list[Any] | None:
    """The latest that is in a group, for each of these rollouts. None for an unknown key."""
    rows = ASSIGNMENTS.c
    query = sa.select(ASSIGNMENTS).where(rows[column] == key).order_by(rows.created.desc()).limit(1)
    if not connection.execute(query).first():
        return None
    return [row for name in names for row in connection.execute(query.where(rows.name == name))]


def rate(
    connection: sa.Connection,
    database: Database,
    assigned: Any,
    metric: str,
    value: float,
    now: datetime,
) -> bool:
    """Whether it counts, as the session's first for this metric. The controller gets it once."""
    row = {"epoch": assigned.epoch, "metric": metric, "unit": assigned.unit, "created": now}
    insert = database.insert(RATINGS).values(row).on_conflict_do_nothing()
    if not connection.execute(insert.returning(RATINGS.c.unit)).first():
        return False
    rated = Rated(
        epoch=assigned.epoch,
        metric=metric,
        is_candidate=assigned.is_candidate,
        percent=assigned.percent,
        value=value,
    )
    member = f"feedback {assigned.epoch} {metric} {assigned.unit}"
    report = {
        "member": member,
        "sequence": 0,
        "name": assigned.name,
        "data": msgspec.msgpack.encode([rated]),
    }
    connection.execute(database.insert(OBSERVATIONS).values(report).on_conflict_do_nothing())
    return True
