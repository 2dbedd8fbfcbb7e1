"""When an endpoint may be sent its next request."""

import asyncio
import math
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from modelvouch.clock import Clock
from modelvouch.config.settings import Quota

_MINUTE = 60.0


@dataclass(slots=True)
class Admission:
    """One request's place in the last minute. Correct `tokens` once the true count is known."""

    at: float
    tokens: int


class Pacer:
    """Holds one endpoint to its quota over any 60 seconds, and to the pauses it asks for."""

    def __init__(self, quota: Quota, clock: Clock) -> None:
        self._max_requests = quota.requests_per_minute or math.inf
        self._max_tokens = quota.tokens_per_minute
        self._metered = quota != Quota()
        self._clock = clock
        self._recent: deque[Admission] = deque()
        self._paused_until = 0.0
        self._turn = asyncio.Lock()

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, self._clock.monotonic() + seconds)

    async def admit(self, tokens: int) -> Admission:
        async with self._turn:
            while (wait := self.wait_seconds(tokens)) > 0:
                # Replies that use fewer tokens than were reserved can free room sooner.
                await self._clock.sleep(min(wait, 1.0))
            admission = Admission(self._clock.monotonic(), tokens)
            if self._metered:
                self._recent.append(admission)
            return admission

    def wait_seconds(self, tokens: int) -> float:
        """How long a request of this size must wait, at least, as things stand."""
        now = self._clock.monotonic()
        while self._recent and self._recent[0].at + _MINUTE <= now:
            self._recent.popleft()
        full = len(self._recent) >= self._max_requests or (
            self._max_tokens is not None
            and tokens + sum(each.tokens for each in self._recent) > self._max_tokens
        )
        # A request larger than the whole quota goes alone, or it would wait for ever.
        free_at = self._recent[0].at + _MINUTE if full and self._recent else now
        return max(free_at, self._paused_until) - now


def retry_after_seconds(headers: Mapping[str, str], now: datetime) -> float | None:
    """The wait that a response asks for, read in the same order as the official SDKs."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        return max(0.0, (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds())
    return None
