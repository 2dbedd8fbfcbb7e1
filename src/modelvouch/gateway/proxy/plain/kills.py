"""Keeping `gateway.passthrough` from reaching a model that has been killed."""

import re
from collections.abc import Iterable

from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.upstream import Upstream

# What a host may write around a model's name, and still mean that model.
_MAKER_OR_VERSION = re.compile(r"^.*/|:.*$|[-@](latest|[0-9]{4}[0-9-]{0,6})$")


def check_kills(
    killed: Iterable[tuple[Upstream, Upstream]], passthrough: Upstream, model: str | None
) -> None:
    """`killed` has each reference and its candidate. A `model` of None could be any."""
    for reference, candidate in killed:
        is_the_references = _shares_a_host(reference, passthrough) and (
            reference.endpoint.model in (model, candidate.endpoint.model)
        )
        may_be_meant = model is None or _stem(model) == _stem(candidate.endpoint.model)
        is_there = _shares_a_host(candidate, passthrough) and not is_the_references
        if candidate.name == passthrough.name or (is_there and may_be_meant):
            message = (
                f"Endpoint {candidate.name!r} has been killed, and through gateway.passthrough "
                "this request could reach its model."
            )
            error = GatewayError(503, "stopped", message)
            error.headers["x-should-retry"] = "false"
            raise error


def _shares_a_host(one: Upstream, other: Upstream) -> bool:
    return one.transport.origin == other.transport.origin


def _stem(model: str) -> str:
    return _MAKER_OR_VERSION.sub("", model[-200:].strip().lower())
