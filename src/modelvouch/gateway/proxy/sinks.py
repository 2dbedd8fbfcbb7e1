"""Where an answer goes."""

from functools import partial
from threading import Lock
from time import perf_counter
from typing import Protocol

from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.proxy.transcript import Transcript
from modelvouch.guard.detection import Detector
from modelvouch.wire.chat import Reply

_MOST_UNREAD_BYTES = 2**16


class ClientDisconnected(Exception):
    """The client has hung up, or stopped reading."""


class Sink(Protocol):
    @property
    def started(self) -> bool:
        """Output has left, so no other attempt can take over."""

    def head(self, headers: dict[str, str]) -> None:
        """The headers that go with the attempt that is starting."""

    def hold(self, size: int) -> None:
        """Account for bytes that wait in memory. Raises `GatewayError` if there is no room."""

    async def whole(self, data: bytes) -> None: ...

    async def chunks(self, events: list[bytes]) -> None: ...


class ReplyBuffer:
    """Takes in an answer of any length, in bounded memory. It has no way to reach a client."""

    def __init__(self, detector: Detector | None = None) -> None:
        self.started = False
        self.size = 0  # in bytes, of all that has come
        self._size_read, self._is_read = 0, False
        self.output_at: float | None = None  # when the latest came, by `perf_counter`
        self._unread: list[bytes] = []
        self._protocol = "openai"
        self._transcript = Transcript(detector)
        self._reading = Lock()

    def head(self, headers: dict[str, str]) -> None:
        pass

    def hold(self, size: int) -> None:
        pass

    async def whole(self, data: bytes) -> None:
        self.add([data])

    async def chunks(self, events: list[bytes]) -> None:
        self.started = True
        self.add(events)
        await self.catch_up()

    def add(self, documents: list[bytes], protocol: str = "openai") -> None:
        self._protocol = protocol
        self._unread += documents
        self.size += sum(map(len, documents))
        self.output_at = perf_counter()

    async def catch_up(self) -> None:
        """A short answer is read only once it has ended, off its request's path."""
        if self.size - self._size_read > _MOST_UNREAD_BYTES:
            await run_sized(self.size, partial(self._read, last=False))

    def transcript(self) -> Transcript:
        """Once the answer has ended."""
        if not self._is_read:
            self._read(last=True)
            self._is_read = True
        return self._transcript

    def reply(self) -> Reply | None:
        """Its first choice."""
        return next(iter(self.transcript().choices), None)

    def _read(self, *, last: bool) -> None:
        with self._reading:
            unread, self._unread, self._size_read = self._unread, [], self.size
            self._transcript.add(unread, last=last, protocol=self._protocol)


class ForwardingSink:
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


class TeeSink(ForwardingSink):
    """Once it is given a `ReplyBuffer`, copies there what passes."""

    kept: ReplyBuffer | None = None
    protocol = "openai"  # the client's

    async def whole(self, data: bytes) -> None:
        if self.kept:
            self.kept.add([data], self.protocol)
        await self._sink.whole(data)

    async def chunks(self, events: list[bytes]) -> None:
        if self.kept:
            self.kept.add(events, self.protocol)
        await self._sink.chunks(events)
        if self.kept:
            await self.kept.catch_up()
