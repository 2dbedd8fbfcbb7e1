"""Rollouts' names, the sides of requests, rated sessions, counts, and traffic to score."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("rollouts", "observations"):
        op.add_column(table, sa.Column("name", sa.Text, nullable=False, server_default="default"))
    op.create_index("ix_rollouts_name", "rollouts", ["name"])
    op.add_column("replies", sa.Column("gates", sa.Text))
    op.create_table(
        "counts",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("began", sa.DateTime(timezone=True), primary_key=True, index=True),
        sa.Column("member", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "assignments",
        sa.Column("member", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("request", sa.Text, nullable=False, index=True),
        sa.Column("session", sa.Text, index=True),
        sa.Column("unit", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("epoch", sa.Text),
        sa.Column("is_candidate", sa.Boolean),
        sa.Column("percent", sa.Double),
    )
    op.create_table(
        "ratings",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("epoch", "metric", "unit")),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False, index=True),
    )
    op.create_table(
        "traffic",
        sa.Column("member", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("endpoint", sa.Text, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
