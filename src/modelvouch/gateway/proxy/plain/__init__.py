"""Requests that go to an endpoint as they are."""
