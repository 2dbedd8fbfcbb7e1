"""Server-sent events."""

import re

_STARTS_A_STREAM = re.compile(r"\s*(data|event|id|retry)?:")


def is_stream(body: str) -> bool:
    return bool(_STARTS_A_STREAM.match(body))


def read_events(body: str) -> list[str]:
    """Each event's data. Comments, which serve as keep-alives, have none."""
    events = []
    for block in re.sub("\r\n?", "\n", body).split("\n\n"):
        lines = [line[5:].removeprefix(" ") for line in block.split("\n") if line[:5] == "data:"]
        if any(lines):
            events.append("\n".join(lines))
    return events
