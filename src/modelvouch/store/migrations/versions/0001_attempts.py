"""Attempts, and the workers that make them."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    texts = (
        *("request_id", "session_id", "trace_id", "ab_test", "client", "mode", "rule", "route"),
        *("request_type", "endpoint", "model", "version", "outcome", "upstream_request_id"),
        *("currency", "flags"),
    )
    counts = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
    op.create_table(
        "attempts",
        sa.Column("member", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("started", sa.DateTime(timezone=True), nullable=False, index=True),
        *(sa.Column(name, sa.Text) for name in texts),
        *(sa.Column(name, sa.Integer) for name in ("number", "status")),
        *(sa.Column(name, sa.Double) for name in ("seconds", "first_chunk_seconds", "cost")),
        *(sa.Column(name, sa.BigInteger) for name in counts),
        sa.Column("estimated", sa.Boolean),
    )
    op.create_table(
        "members",
        sa.Column("member", sa.Text, primary_key=True),
        sa.Column("seen", sa.Double, nullable=False),
        sa.Column("report", sa.JSON, nullable=False),
    )
