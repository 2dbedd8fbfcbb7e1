"""Sending the candidates' requests in shuffled rounds, so that all see the same moments."""

import asyncio
from collections import deque
from collections.abc import Iterable
from random import Random

from modelvouch.runs.asking import Asker, Exchange, background
from modelvouch.runs.ledger import Ledger
from modelvouch.wire.chat import ChatRequest

Turn = tuple[asyncio.Event, asyncio.Event]  # may go, and has finished


class Interleaver:
    """A round has up to `width` requests of each route, and ends when all are answered."""

    def __init__(
        self, asker: Asker, ledger: Ledger, routes: Iterable[str], width: int, random: Random
    ) -> None:
        self._asker, self._ledger, self._width, self._random = asker, ledger, width, random
        self._waiting: dict[str, deque[Turn]] = {name: deque() for name in routes}
        self._dealing: asyncio.Task[None] | None = None

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        if endpoint not in self._waiting or (endpoint, item) in self._ledger.exchanges:
            return await self._asker.ask(endpoint, item, request)
        may_go, finished = turn = asyncio.Event(), asyncio.Event()
        self._waiting[endpoint].append(turn)
        if self._dealing is None or self._dealing.done():
            self._dealing = background(self._deal())
        try:
            await may_go.wait()
            return await self._asker.ask(endpoint, item, request)
        finally:
            finished.set()

    async def _deal(self) -> None:
        while turns := [
            queue.popleft()
            for queue in self._waiting.values()
            for _ in range(min(self._width, len(queue)))
        ]:
            self._random.shuffle(turns)
            for may_go, _ in turns:
                may_go.set()
            for _, finished in turns:
                await finished.wait()
