"""What a dry run says of each endpoint."""

from collections.abc import Sequence

import msgspec


class EndpointEstimate(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    role: str
    likely_requests: int
    max_requests: int
    likely_tokens: int
    likely_cost: float | None
    max_cost: float | None
    currency: str | None


def totals(rows: Sequence[EndpointEstimate], field: str, limit: float | None) -> dict[str, float]:
    """A cost by currency, over the endpoints that have prices."""
    ceiling = float("inf") if limit is None else limit
    return {
        currency: min(ceiling, sum(getattr(r, field) for r in rows if r.currency == currency))
        for currency in sorted({row.currency for row in rows if row.currency})
    }
