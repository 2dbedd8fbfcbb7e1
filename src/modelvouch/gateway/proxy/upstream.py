"""One endpoint as a worker finds it now: its connections, queue, breaker, health and speed."""

import asyncio
import re
from collections.abc import Collection
from contextlib import suppress
from copy import copy
from dataclasses import replace

from modelvouch.clock import Clock
from modelvouch.endpoints.breaker import Breaker
from modelvouch.endpoints.masking import telling, without_logprobs
from modelvouch.endpoints.pacing import Admission, Pacer
from modelvouch.endpoints.split_keys import Keys
from modelvouch.endpoints.transport import Transport
from modelvouch.gateway.proxy.call import label
from modelvouch.gateway.proxy.config import UpstreamTarget

_WEIGHT_OF_THE_LATEST = 0.2
_UNLIMITED = 2**30


class Upstream:
    def __init__(self, target: UpstreamTarget, clock: Clock, secrets: Collection[str]) -> None:
        self.name, self.target, self.endpoint = target.name, target, target.endpoint
        self.transport = Transport(self.endpoint, {}, secrets)
        self.pacer = Pacer(self.endpoint.quota, clock)
        self.breaker, self._clock = Breaker(self.endpoint.breaker, clock), clock
        self.healthy = True
        self.answered_at = float("-inf")
        self.takes_stream_options = "stream_options" not in target.unsupported
        self.latencies = [0.0, 0.0]  # to a whole reply, and to a first chunk; 0 until measured
        self.queued = 0
        self.headers = {
            "x-routed-model": label(self.endpoint.model),
            "x-routed-endpoint": label(self.name),
        }
        self._slots = asyncio.Semaphore(target.concurrency or _UNLIMITED)
        keys = telling({*secrets, *self.endpoint.secrets()})
        self.keys = Keys(telling(self.endpoint.secrets()), keys)
        # However a key is escaped, its longest run of letters and digits stays as it is.
        self._signs = {max(re.split(rb"[^A-Za-z0-9]", each.encode()), key=len) for each in keys}

    def for_any_model(self) -> "Upstream":
        """With the same connections, quota and concurrency, and nothing that is of its model."""
        other, blank = copy(self), {"model": "", "version": "", "system_prompt": ""}
        unset: dict[str, object] = {"replace_system_prompt": None, "extra_body": {}}
        other.endpoint = self.endpoint.model_copy(update=blank | unset)
        other.target = replace(
            self.target,
            endpoint=other.endpoint,
            max_context=None,
            max_output=None,
            unsupported=frozenset(),
            price=None,
        )
        other.breaker, other.latencies = Breaker(self.endpoint.breaker, self._clock), [0.0, 0.0]
        other.healthy, other.queued = True, 0
        other.headers = {"x-routed-endpoint": label(self.name)}
        return other

    def is_twin_of(self, other: "Upstream") -> bool:
        """Whether they are one model under one account, so that each can read the other's state."""
        names = ("base_url", "model", "protocol", "api_key", "headers", "served_by")
        return all(getattr(self.endpoint, e) == getattr(other.endpoint, e) for e in names)

    def is_free(self, tokens: int) -> bool:
        return not (self.queued or self._slots.locked() or self.pacer.wait_seconds(tokens) > 0)

    async def admit(self, tokens: int, patience_seconds: float) -> Admission | None:
        """A place within its concurrency and quota, in order of arrival. Follow with `leave`."""
        if self.is_free(tokens):
            await self._slots.acquire()
            return self.pacer.take(tokens)
        if self.queued >= self.endpoint.queue_size or self.pacer.paused_seconds > patience_seconds:
            return None
        self.queued += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_seconds):
                    return await self._queue(tokens)
            return None
        finally:
            self.queued -= 1

    async def _queue(self, tokens: int) -> Admission:
        await self._slots.acquire()
        try:
            return await self.pacer.admit(tokens)
        except asyncio.CancelledError:
            self.leave()
            raise

    def leave(self) -> None:
        self._slots.release()

    def time(self, seconds: float, *, stream: bool) -> None:
        mean = self.latencies[stream] or seconds
        self.latencies[stream] = mean + _WEIGHT_OF_THE_LATEST * (seconds - mean)

    def without_keys(self, data: bytes) -> bytes:
        for sign in self._signs:
            if sign in data:
                text = self.keys.mask(raw := data.decode(errors="surrogateescape"))
                if text != raw and 'logprobs"' in text:  # They would spell the key out.
                    with suppress(ValueError, RecursionError):
                        text = without_logprobs(text)
                return text.encode(errors="surrogateescape")
        return data
