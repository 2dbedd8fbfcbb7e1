"""Budgeted, resumable collection and its evidence files."""
