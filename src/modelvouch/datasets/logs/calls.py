"""One call as a log tells of it, and the reasons why a row may be of no use."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from modelvouch.wire.chat import Body, Reply
from modelvouch.wire.documents import mend_surrogates

# Why rows are skipped. Each can follow "as".
NOT_CHAT = "not chat calls"
UNREADABLE = "unreadable"
INCOMPLETE = "logged without all their content"
WITHOUT_TOOLS = "logged without the tools that they offered"
NOT_PORTABLE = "tied to one provider's own tools or files"
PREFILLED = "ending in a half-written answer"
UNREDACTABLE = "holding an image or a file, which guard.pii cannot redact"
REFUSED = "refused by their host as invalid"

_BAD_REQUESTS = (400, 413, 422)
_MILLISECONDS_FROM = 1e11  # As seconds, that would be the year 5138.


class Unusable(Exception):
    """The row is to be skipped. The message is one of the reasons above."""


class Logged(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of a request when it was first sent, as far as the log says."""

    reply: Reply | None = None
    failed: bool = False
    model: str = ""  # as it was asked for; `reply.model` is the host's word
    host: str = ""
    at: datetime | None = None
    seconds: float | None = None
    lost: tuple[str, ...] = ()  # fields of the request that cannot be sent again
    is_cached: bool = False  # a proxy replayed the reply, which any of its hosts may have written
    is_temperature_guessed: bool = False  # the logger writes the same for a request with none


class LoggedCall(NamedTuple):
    body: Body  # in the shape of OpenAI's chat protocol, whatever it was sent in
    logged: Logged
    id: str = ""
    session_id: str = ""


def parse_json(text: str) -> Any:
    """Raises `ValueError`. Programs log Infinity and half characters, which JSON forbids."""
    try:
        try:
            return msgspec.json.decode(text)
        except ValueError:
            return json.loads(mend_surrogates(text))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def decoded(value: Any) -> Any:
    """Logs often hold JSON inside a string, and a CSV export does so twice."""
    with suppress(ValueError):
        for _ in range(2):
            value = parse_json(value) if isinstance(value, str) else value
    return value


def as_object(value: Any) -> Body:
    return value if isinstance(value := decoded(value), dict) else {}


def first_text(*values: object) -> str:
    return next((str(each) for each in values if each and isinstance(each, str | int)), "")


def moment(value: object) -> datetime | None:
    """From ISO 8601, where no zone means UTC, or from seconds or milliseconds since 1970."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str):
            found = datetime.fromisoformat(value.strip('"'))
            return found if found.tzinfo else found.replace(tzinfo=UTC)
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value / (1000 if value > _MILLISECONDS_FROM else 1), UTC)
    return None


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end and start <= end else None


def host_of(url: object) -> str:
    """Without the password, path and query, any of which can hold a key."""
    return urlsplit(url).netloc.rpartition("@")[2] if isinstance(url, str) else ""


def has_failed(status: object) -> bool:
    """By its HTTP status. A request that was itself at fault says nothing of any model."""
    code = int(status) if isinstance(status, int | str) and str(status).isdecimal() else 0
    if code in _BAD_REQUESTS:
        raise Unusable(REFUSED)
    return code >= 400
