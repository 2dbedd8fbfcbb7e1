"""Kept connections, which a host may close just as a request is sent on one.

llama.cpp does so after every stream, and any server when its idle time is up. The request was never
read, so that is no fault of the host's, and must not count as one.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection

T = TypeVar("T")

# A close that crossed the request arrives within a round trip. After a later one, the host may
# have been working on it.
_ROUND_TRIP_SECONDS = 1.0
_reused_at = ContextVar[float | None]("reused_at", default=None)


class Connector(aiohttp.TCPConnector):
    """Notes, for the task that asked, whether it was given a connection that was used before."""

    def __init__(self) -> None:
        super().__init__(limit=0)
        self._used = WeakSet[Any]()

    async def connect(self, *args: Any, **settings: Any) -> Connection:
        _reused_at.set(None)
        connection = await super().connect(*args, **settings)
        if connection.protocol in self._used:
            _reused_at.set(monotonic())
        else:
            self._used.add(connection.protocol)
        return connection


async def resent_if_crossed(send: Callable[..., Awaitable[T]], *args: Any) -> T:
    """`send` takes a connection from a `Connector`, and returns once the response has begun."""
    try:
        return await send(*args)
    except aiohttp.ClientConnectionError:
        since = _reused_at.get()
        if since is None or monotonic() - since > _ROUND_TRIP_SECONDS:
            raise
    return await send(*args)
