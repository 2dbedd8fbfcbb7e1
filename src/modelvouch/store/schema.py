"""The tables as they are today. A change here needs a migration, and a test holds them equal."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
)

METADATA = MetaData()

ATTEMPTS = Table(
    "attempts",
    METADATA,
    Column("member", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    Column("started", DateTime(timezone=True), nullable=False, index=True),
    *(Column(name, Text) for name in ("request_id", "session_id", "trace_id", "ab_test", "client")),
    *(Column(name, Text) for name in ("mode", "rule", "route", "request_type")),
    *(Column(name, Text) for name in ("endpoint", "model", "version")),
    Column("number", Integer),
    Column("outcome", Text),
    Column("status", Integer),
    Column("upstream_request_id", Text),
    Column("seconds", Double),
    Column("first_chunk_seconds", Double),
    *(Column(f"{name}_tokens", BigInteger) for name in ("input", "cached", "output", "reasoning")),
    Column("estimated", Boolean),
    Column("cost", Double),
    Column("currency", Text),
    Column("flags", Text),
)

# One row for each worker of each gateway.
MEMBERS = Table(
    "members",
    METADATA,
    Column("member", Text, primary_key=True),
    Column("seen", Double, nullable=False),
    Column("report", JSON, nullable=False),
)
