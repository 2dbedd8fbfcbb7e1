"""Alembic's scripts. Every gateway applies the missing ones as it starts."""
