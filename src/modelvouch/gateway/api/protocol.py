"""What an inbound protocol must provide.

Routing and rollouts read every request and reply as OpenAI's chat completions. What is sent stays
in the client's protocol, unless the endpoint speaks another.
"""

import re
from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

import msgspec

from modelvouch.config.gateway import LimitSettings
from modelvouch.gateway.proxy.call import Call, Ids
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.wire.bounds import OutOfBounds, parse_within
from modelvouch.wire.chat import Body

_BODY = msgspec.json.Decoder(dict[str, Any])
T = TypeVar("T")


class Api(Protocol):
    """One is made for each request, so it can keep the state of a stream."""

    def read(self, data: bytes, ids: Ids, limits: LimitSettings) -> Call:
        """Raises `GatewayError` for a bad request. A long one is read in a thread."""

    def texts(self, call: Call) -> Iterable[str]:
        """The request's texts, as redacted. The guard lets a reply repeat what they hold."""

    def reply(self, completion: bytes) -> bytes:
        """The JSON body for a whole reply."""

    def relay(self, chunks: list[bytes], /) -> bytes:
        """The server-sent events for the next chunks of a stream."""

    def end(self, error: GatewayError | None) -> bytes:
        """The last events of a stream. One that failed must not look complete."""

    def error(self, error: GatewayError) -> bytes:
        """The JSON body for a request that failed before any output."""


def read_json(data: bytes, limits: LimitSettings, shape: type[T]) -> tuple[Body, T]:
    """A request's whole body, and the part of it that `shape` describes."""
    try:
        body = parse_within(
            data.removeprefix(b"\xef\xbb\xbf"),
            _BODY.decode,
            max_depth=limits.json_depth,
            max_values=limits.json_values,
        )
        return body, msgspec.convert(body, shape)
    except OutOfBounds as error:
        limit = str(error)
        what = "is nested too deeply" if limit == "json_depth" else "holds too many values"
        message = f"The body {what}: gateway.limits.{limit} is {getattr(limits, limit):,}."
        raise GatewayError(400, f"{limit}_exceeded", message) from None
    except msgspec.ValidationError as error:
        named = re.search(r"`\$\.(\w+)", str(error)) or re.search(r"field `(\w+)", str(error))
        message = f"The body is not a chat request. {error}."
        raise GatewayError(400, "invalid_request", message, param=named and named[1]) from None
    except UnicodeDecodeError:
        raise GatewayError(400, "invalid_json", "The body is not UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise GatewayError(400, "invalid_json", f"The body is not JSON: {error}.") from None
