"""Whole audits in one process with no HTTP, cheap enough to run thousands of times."""
