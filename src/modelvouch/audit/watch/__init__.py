"""Auditing on a schedule, and saying when an endpoint changes."""
