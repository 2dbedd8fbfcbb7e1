"""The gateway's database, on SQLite or PostgreSQL."""
