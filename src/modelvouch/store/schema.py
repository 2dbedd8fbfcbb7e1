"""The tables as they are today. A change here needs a migration, and a test holds them equal."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

VERSION = "0003"  # of the last migration
METADATA = MetaData()


def _written_by_a_worker() -> tuple[Column[str], Column[int]]:
    """A key that the worker gives, so that a batch sent twice is stored once."""
    return (
        Column("member", Text, primary_key=True),
        Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    )


def _rollout_name(*, index: bool = False) -> Column[str]:
    return Column("name", Text, nullable=False, server_default="default", index=index)


ATTEMPTS = Table(
    "attempts",
    METADATA,
    *_written_by_a_worker(),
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

REPLIES = Table(
    "replies",
    METADATA,
    *_written_by_a_worker(),
    Column("created", DateTime(timezone=True), nullable=False, index=True),
    Column("request_id", Text),
    Column("rollout", Integer, index=True),
    Column("sealed", LargeBinary, nullable=False),
    Column("gates", Text),  # in which the candidate did worse, each between commas
)

TRAFFIC = Table(
    "traffic",
    METADATA,
    *_written_by_a_worker(),
    Column("created", DateTime(timezone=True), nullable=False, index=True),
    Column("endpoint", Text, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

# A row for each start. The latest of a name is where that rollout stands.
# `standing` is small, and every worker polls it. Only the controller needs `evidence`.
ROLLOUTS = Table(
    "rollouts",
    METADATA,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("standing", JSON, nullable=False),
    Column("gates", JSON, nullable=False),
    Column("evidence", LargeBinary),
    _rollout_name(index=True),
)

DECISIONS = Table(
    "decisions",
    METADATA,
    Column("id", Integer, primary_key=True),
    Column("rollout", Integer, nullable=False, index=True),
    Column("decision", JSON, nullable=False),
    Column("announced", Boolean, nullable=False),
)

# A queue: the controller deletes a row in the transaction that counts it.
OBSERVATIONS = Table(
    "observations",
    METADATA,
    *_written_by_a_worker(),
    Column("data", LargeBinary, nullable=False),
    _rollout_name(),
)

READINGS = Table(
    "readings",
    METADATA,
    Column("id", Integer, primary_key=True),
    Column("rollout", Integer, nullable=False, index=True),
    Column("taken", DateTime(timezone=True), nullable=False),
    Column("reading", JSON, nullable=False),
)

# While a rollout takes feedback: a row for each request, and one for each session that is rated.
ASSIGNMENTS = Table(
    "assignments",
    METADATA,
    *_written_by_a_worker(),
    Column("created", DateTime(timezone=True), nullable=False, index=True),
    Column("request", Text, nullable=False, index=True),
    Column("session", Text, index=True),
    Column("unit", Text),
    Column("name", Text),
    Column("epoch", Text),
    Column("is_candidate", Boolean),
    Column("percent", Double),
)
RATINGS = Table(
    "ratings",
    METADATA,
    *(Column(name, Text, primary_key=True) for name in ("epoch", "metric", "unit")),
    Column("created", DateTime(timezone=True), nullable=False, index=True),
)

# Counts for the dashboard, by ten seconds. The subject is an endpoint, or a rollout's epoch.
COUNTS = Table(
    "counts",
    METADATA,
    Column("subject", Text, primary_key=True),
    Column("began", DateTime(timezone=True), primary_key=True, index=True),
    Column("member", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# Results of probes, audits and evals, for a host that lacks their files.
RESULTS = Table(
    "results",
    METADATA,
    Column("subject", Text, primary_key=True),
    Column("result", JSON, nullable=False),
)
