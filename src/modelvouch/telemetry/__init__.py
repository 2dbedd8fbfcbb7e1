"""Logs, metrics, traces and webhooks."""
