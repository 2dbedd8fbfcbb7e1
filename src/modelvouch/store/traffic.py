"""Whole requests and replies that wait, encrypted, for a reference to score them."""

from datetime import datetime

import msgspec
import sqlalchemy as sa

from modelvouch.store.database import Database
from modelvouch.store.recording import QueuedRow
from modelvouch.store.replies import Vault
from modelvouch.store.schema import TRAFFIC
from modelvouch.wire.chat import Body, Reply

RETENTION_SECONDS = 2 * 86400.0


class TrafficSample(msgspec.Struct, frozen=True, kw_only=True):
    created: datetime
    body: Body  # as the host was sent it
    lost: tuple[str, ...]  # fields that `body` leaves out
    reply: Reply


class SealedTraffic(QueuedRow, kw_only=True, gc=False):
    created: datetime
    endpoint: str
    sealed: bytes


def read_traffic(
    database: Database, vault: Vault, endpoint: str, after: datetime, most: int
) -> list[TrafficSample]:
    """The latest that a key opens."""
    query = sa.select(TRAFFIC.c.sealed).where(
        TRAFFIC.c.endpoint == endpoint, TRAFFIC.c.created > after
    )
    with database.transaction() as connection:
        rows = connection.scalars(query.order_by(TRAFFIC.c.created.desc()).limit(most)).all()
    return [msgspec.json.decode(e, type=TrafficSample) for e in map(vault.decrypt, rows) if e]
