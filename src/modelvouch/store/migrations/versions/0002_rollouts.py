"""Stored replies, and rollouts."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _needed(name: str, kind: Any, *, index: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, index=index)


def _key(name: str, kind: Any, *, counts: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=counts)


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    tables: dict[str, list[sa.Column[Any]]] = {
        "replies": [
            *(_key("member", sa.Text), _key("sequence", sa.BigInteger)),
            *(_needed("created", time, index=True), sa.Column("request_id", sa.Text)),
            *(sa.Column("rollout", sa.Integer, index=True), _needed("sealed", sa.LargeBinary)),
        ],
        "rollouts": [
            *(_key("id", sa.Integer), _needed("standing", sa.JSON), _needed("gates", sa.JSON)),
            sa.Column("evidence", sa.LargeBinary),
        ],
        "decisions": [
            *(_key("id", sa.Integer, counts=True), _needed("rollout", sa.Integer, index=True)),
            *(_needed("decision", sa.JSON), _needed("announced", sa.Boolean)),
        ],
        "observations": [
            *(_key("member", sa.Text), _key("sequence", sa.BigInteger)),
            _needed("data", sa.LargeBinary),
        ],
        "readings": [
            *(_key("id", sa.Integer, counts=True), _needed("rollout", sa.Integer, index=True)),
            *(_needed("taken", time), _needed("reading", sa.JSON)),
        ],
        "results": [_key("subject", sa.Text), _needed("result", sa.JSON)],
    }
    for name, columns in tables.items():
        op.create_table(name, *columns)
