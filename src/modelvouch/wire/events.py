"""Server-sent events."""

import re

from modelvouch.wire.bounds import MAX_VALUES
from modelvouch.wire.documents import parse

DONE = b"[DONE]"
_STARTS_A_STREAM = re.compile(r"\s*(data|event|id|retry)?:")
_TYPE_FIRST = re.compile(rb'\{\s*"type"\s*:\s*"([\w.]+)"')
_EVENT_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_BOM = "\ufeff".encode()


class EventTooLarge(ValueError):
    pass


class EventParser:
    """Gives each event's data once it is whole, wherever the network cut the bytes.

    Comments, which serve as keep-alives, have no data. The work is linear in the bytes.
    """

    def __init__(self, max_bytes: float = float("inf")) -> None:
        self._max_bytes = max_bytes
        self._pending = bytearray()
        self._after_return = False

    def feed(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        if self._after_return:
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        pending = self._pending
        searched = max(0, len(pending) - 1)
        pending += data
        blocks = []
        if pending.find(b"\n\n", searched) >= 0:
            *blocks, rest = bytes(pending).split(b"\n\n")
            pending[:] = rest
        # One byte more, since what is pending may end in half of the blank line.
        if len(pending) > self._max_bytes + 1 or any(len(b) > self._max_bytes for b in blocks):
            raise EventTooLarge
        return [event for block in blocks if block and (event := _data_of(block))]

    def close(self) -> list[bytes]:
        """Some hosts leave out the last blank line."""
        event = _data_of(bytes(self._pending))
        return [event] if event else []


def _data_of(block: bytes) -> bytes:
    if block[:6] == b"data: " and b"\n" not in block:
        return block[6:]
    lines = block.removeprefix(_BOM).split(b"\n")
    data = [line[5:].removeprefix(b" ") for line in lines if line[:5] == b"data:"]
    return b"\n".join(data) if any(data) else b""


def frame(events: list[bytes]) -> bytes:
    """A line end inside JSON is white space, so each event can go on one line."""
    return b"".join([b"data: %b\n\n" % each.replace(b"\n", b" ") for each in events])


def frame_named(events: list[bytes]) -> bytes:
    """Each under the name of its `type`, by which Anthropic's SDK tells them apart."""
    return b"".join([b"event: %b\n%b" % (_type_of(each), frame([each])) for each in events])


def _type_of(event: bytes) -> bytes:
    if found := _TYPE_FIRST.match(event):
        return found[1]
    kind = str(parse(event).get("type"))
    return kind.encode() if _EVENT_NAME.fullmatch(kind) else b"message"


def is_stream(body: str) -> bool:
    return bool(_STARTS_A_STREAM.match(body))


def read_events(stream: bytes) -> list[bytes]:
    """Raises `ValueError` for more lines than could be held."""
    if stream.count(b"\n") + stream.count(b"\r") > MAX_VALUES:
        raise ValueError(f"over the limit of {MAX_VALUES:,} lines")
    parser = EventParser()
    return parser.feed(stream) + parser.close()
