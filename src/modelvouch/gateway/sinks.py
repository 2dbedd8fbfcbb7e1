"""Where an answer goes."""

from typing import Protocol


class Gone(Exception):
    """The client has hung up, or stopped reading."""


class Sink(Protocol):
    started: bool  # output has left, so no other attempt can take over

    def head(self, headers: dict[str, str]) -> None:
        """The headers that go with the attempt that is starting."""

    def hold(self, size: int) -> None:
        """Account for bytes that wait in memory. Raises `Refusal` if there is no room."""

    async def whole(self, data: bytes) -> None: ...

    async def chunks(self, events: list[bytes]) -> None: ...


class Kept:
    """For a call of the gateway's own, which never streams. It has no way to reach a client."""

    started = False

    def __init__(self) -> None:
        self.data = b""

    def head(self, headers: dict[str, str]) -> None:
        pass

    def hold(self, size: int) -> None:
        pass

    async def whole(self, data: bytes) -> None:
        self.data = data

    async def chunks(self, events: list[bytes]) -> None:
        pass
