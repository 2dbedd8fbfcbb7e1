"""The record of each request sent upstream."""

from datetime import datetime

from modelvouch.store.recording import Row


class AttemptRecord(Row, kw_only=True, gc=False):
    """One row of `attempts`. It never holds a message's text."""

    started: datetime
    request_id: str
    session_id: str | None = None
    trace_id: str | None = None
    ab_test: str | None = None
    client: str | None = None
    mode: str
    rule: str
    route: str
    request_type: str
    endpoint: str
    model: str
    version: str = ""
    number: int = 1
    outcome: str = "abandoned"
    status: int | None = None
    upstream_request_id: str | None = None
    seconds: float = 0.0
    first_chunk_seconds: float | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False
    cost: float | None = None
    currency: str | None = None
    flags: str = ""
