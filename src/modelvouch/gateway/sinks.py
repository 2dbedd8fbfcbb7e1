"""Where an answer goes."""

from typing import Protocol

from modelvouch.wire.chat import ChatRequest, Reply
from modelvouch.wire.events import frame
from modelvouch.wire.replies import read_reply

_MOST_KEPT_BYTES = 2**20
_STREAMED = ChatRequest(messages=[], max_tokens=0, stream=True)


class Gone(Exception):
    """The client has hung up, or stopped reading."""


class Sink(Protocol):
    @property
    def started(self) -> bool:
        """Output has left, so no other attempt can take over."""

    def head(self, headers: dict[str, str]) -> None:
        """The headers that go with the attempt that is starting."""

    def hold(self, size: int) -> None:
        """Account for bytes that wait in memory. Raises `Refusal` if there is no room."""

    async def whole(self, data: bytes) -> None: ...

    async def chunks(self, events: list[bytes]) -> None: ...


class Kept:
    """For a call of the gateway's own. It has no way to reach a client."""

    def __init__(self) -> None:
        self.started = False
        self._data = bytearray()
        self._too_long = False

    def head(self, headers: dict[str, str]) -> None:
        pass

    def hold(self, size: int) -> None:
        pass

    async def whole(self, data: bytes) -> None:
        self._too_long |= len(self._data) + len(data) > _MOST_KEPT_BYTES
        if not self._too_long:
            self._data += data

    async def chunks(self, events: list[bytes]) -> None:
        self.started = True
        await self.whole(frame(events))

    @property
    def size(self) -> int:
        return len(self._data)

    def reply(self) -> Reply | None:
        """As much of it as was kept."""
        outcome = read_reply("openai", 200, self._data.decode("utf-8-sig", "replace"), _STREAMED)
        return outcome if isinstance(outcome, Reply) else None


class Passing:
    """Hands everything on to another sink."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    @property
    def started(self) -> bool:
        return self._sink.started

    def head(self, headers: dict[str, str]) -> None:
        self._sink.head(headers)

    def hold(self, size: int) -> None:
        self._sink.hold(size)


class Tap(Passing):
    """Keeps a copy of what passes."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self.kept = Kept()

    async def whole(self, data: bytes) -> None:
        await self.kept.whole(data)
        await self._sink.whole(data)

    async def chunks(self, events: list[bytes]) -> None:
        await self.kept.chunks(events)
        await self._sink.chunks(events)
