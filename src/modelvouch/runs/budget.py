"""Hard limits on requests and cost."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from modelvouch.config.settings import Endpoint, Price
from modelvouch.endpoints.client import Attempt
from modelvouch.endpoints.prices import cost_of, price_of, worst_usage
from modelvouch.errors import InputError
from modelvouch.runs.ledger import Ledger
from modelvouch.wire.chat import ChatRequest
from modelvouch.wire.failures import Failure, FailureKind


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Both count the whole run, across resumes."""

    max_requests: Mapping[str, int]  # by endpoint
    max_cost: float | None
    prices: Mapping[str, Price]  # of the endpoints whose price is known


def make_limits(
    endpoints: Mapping[str, Endpoint],
    max_requests: Mapping[str, int],
    max_cost: float | None,
    now: datetime,
) -> Limits:
    prices = {name: price for name, each in endpoints.items() if (price := price_of(each, now))}
    if max_cost is not None:
        if not 0 <= max_cost < float("inf"):
            raise InputError(f"--max-cost cannot be {max_cost}. Give an amount such as 0.50.")
        if unpriced := [name for name in endpoints if name not in prices]:
            raise InputError(
                f"--max-cost needs a price for {', '.join(map(repr, unpriced))}. In the config "
                "file, add `price: {input: 2.0, output: 8.0}` (per million tokens; 0 if free)."
            )
        currencies = {price.currency for price in prices.values() if price.input or price.output}
        if len(currencies) > 1:
            raise InputError(
                f"--max-cost cannot add {' to '.join(sorted(currencies))}. "
                "Give every price in one currency."
            )
    return Limits(max_requests=max_requests, max_cost=max_cost, prices=prices)


class OverBudget(Exception):
    pass


class Budget:
    """Admits a request only if its worst case fits beside everything spent or in flight."""

    def __init__(self, limits: Limits, ledger: Ledger) -> None:
        self._limits = limits
        self._ledger = ledger
        self._in_flight = 0
        self._settled = asyncio.Event()
        # A hidden prompt can bill more than any honest host could. Once seen, it is reserved too.
        self._excess: defaultdict[str, float] = defaultdict(float)
        for (endpoint, _), exchange in ledger.exchanges.items():
            if not isinstance(exchange.outcome, Failure) and exchange.outcome.usage:
                price = limits.prices.get(endpoint)
                cost = cost_of(exchange.outcome.usage, price) if price else 0.0
                self._note_excess(endpoint, exchange.request, cost)

    async def reserve(self, endpoint: str, request: ChatRequest) -> float:
        """The amount reserved. Record it as sent before the next `await`."""
        max_requests, max_cost = self._limits.max_requests[endpoint], self._limits.max_cost
        while True:
            if self._ledger.accounts[endpoint].requests >= max_requests:
                raise OverBudget(
                    f"Endpoint {endpoint!r} reached its limit of {max_requests} requests. "
                    "Continue with --resume and a higher --max-requests."
                )
            worst = self._honest_worst(endpoint, request) + self._excess[endpoint]
            if max_cost is None or self._ledger.committed_cost + worst <= max_cost:
                self._in_flight += 1
                return worst
            if not self._in_flight:
                raise OverBudget(
                    f"Another request could pass the cost limit of {max_cost:g}. "
                    "Continue with --resume and a higher --max-cost."
                )
            self._settled.clear()
            await self._settled.wait()

    def settle(self, endpoint: str, request: ChatRequest, attempt: Attempt) -> float | None:
        """An attempt's cost, or None if it may have been billed an amount that is not known."""
        self._in_flight -= 1
        self._settled.set()
        price = self._limits.prices.get(endpoint)
        if price is None:
            return 0.0
        if attempt.usage:
            cost = cost_of(attempt.usage, price)
            self._note_excess(endpoint, request, cost)
            return cost
        unreachable = (
            isinstance(attempt.outcome, Failure) and attempt.outcome.kind is FailureKind.UNREACHABLE
        )
        refused = attempt.response is not None and attempt.response.status >= 300
        return 0.0 if unreachable or refused else None

    def _honest_worst(self, endpoint: str, request: ChatRequest) -> float:
        price = self._limits.prices.get(endpoint)
        return cost_of(worst_usage(request), price) if price else 0.0

    def _note_excess(self, endpoint: str, request: ChatRequest, cost: float) -> None:
        if cost > self._honest_worst(endpoint, request):
            # The whole cost, since how much of it was the request's own is not known.
            self._excess[endpoint] = max(self._excess[endpoint], cost)
