"""A migration: its stages, gates and transitions."""
