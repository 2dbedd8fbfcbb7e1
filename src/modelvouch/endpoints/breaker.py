"""Leaving an endpoint alone while it keeps failing."""

from modelvouch.clock import Clock
from modelvouch.config.settings import BreakerSettings


class Breaker:
    """Opens after failures in a row. After each cooldown it lets one trial through."""

    def __init__(self, settings: BreakerSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._failures = 0
        self._next_trial = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= self._settings.failures

    @property
    def wait_seconds(self) -> float:
        return max(0.0, self._next_trial - self._clock.monotonic()) if self.is_open else 0.0

    def admit(self) -> bool:
        """A trial starts the next cooldown at once, so one that never reports blocks nothing."""
        if not self.is_open:
            return True
        if self.wait_seconds:
            return False
        self._cool_down()
        return True

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        if self._failures == self._settings.failures:
            self._cool_down()

    def _cool_down(self) -> None:
        self._next_trial = self._clock.monotonic() + self._settings.cooldown
