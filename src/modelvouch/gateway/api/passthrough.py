"""Requests under /v1/ that ask no model for a turn: counting tokens, and `gateway.passthrough`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from modelvouch.config.gateway import LimitSettings
from modelvouch.gateway.api.connection import ClientConnection
from modelvouch.gateway.api.native_apis import MessagesApi, feature_headers
from modelvouch.gateway.api.openai_chat import ChatApi
from modelvouch.gateway.api.protocol import read_json
from modelvouch.gateway.proxy.call import Call, label
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.guard_filter import screen
from modelvouch.gateway.proxy.native.rewrite import relayed
from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.proxy.plain.forwarding import PlainRequest, forward
from modelvouch.gateway.proxy.plain.kills import check_kills
from modelvouch.gateway.proxy.proxy import ActiveConfig, Proxy
from modelvouch.gateway.proxy.rewrite import as_read
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.guard.policy import Policy
from modelvouch.guard.redaction import Redaction
from modelvouch.wire.chat import Body, Untranslatable
from modelvouch.wire.events import frame
from modelvouch.wire.protocols.clients.state import mark_of

COUNT_TOKENS = "/v1/messages/count_tokens"
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# No segment is empty, or begins or ends with a dot, so none leads elsewhere on any server.
_SEGMENT = r"[\w~:@-]([\w.~:@-]*[\w~:@-])?"
_PATH = re.compile(rf"{_SEGMENT}(/{_SEGMENT})*", re.ASCII)
_OWN_PATHS = ("chat/completions", "messages", "messages/count_tokens", "responses")
# Their requests are all text that can be redacted, and their replies hold none that a model wrote.
_GUARDABLE = ("embeddings", "moderations", "rerank")
# The `model` in their bodies is the only one that they can reach.
_NAMING = (*_GUARDABLE, "completions", "audio/speech", "images/generations")
_FEATURES = ("anthropic-beta", "openai-beta")
_JSON = "application/json"
_QUICK_TO_PARSE_BYTES = 2**21


class _Naming(msgspec.Struct):
    model: str | None = None


class PlainApi(ChatApi):
    """Its reply is the endpoint's own bytes."""

    @staticmethod
    def relay(events: list[bytes]) -> bytes:
        return b"".join(events)

    def end(self, error: GatewayError | None) -> bytes:
        return b"\n" + frame([self.error(error)]) if error else b""


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What is known of a request before its body."""

    method: str
    path: str  # decoded
    query: str  # as it was sent
    headers: Mapping[str, str]


@dataclass(frozen=True)
class Passthrough:
    proxy: Proxy
    rollouts: Rollouts

    async def send(
        self, asked: Asked, call: Call, client: ClientConnection, config: ActiveConfig
    ) -> None:
        setup, route = config.setup, config.routing.passthrough
        if not route:
            raise no_such_path(asked.path)
        # The mark on an id comes off first, so that the path that is checked is the one sent.
        path = asked.path.removeprefix("/v1/").replace(mark_of(route.upstream.name), "")
        if not _PATH.fullmatch(path) or path.lower() in _OWN_PATHS:
            raise GatewayError(404, "not_found", f"{label(asked.path)} cannot be passed through.")
        is_guarded = setup.policy.redacts or setup.policy.strict
        if is_guarded and (path not in _GUARDABLE or asked.query):
            paths = ", ".join(f"/v1/{each}" for each in _GUARDABLE)
            raise _unguardable(f"only {paths} can be passed through, with no query")
        kind = asked.headers.get("Content-Type", "")
        is_json = is_guarded or kind.partition(";")[0].strip().lower() == _JSON
        data = await client.read(any_type=not is_guarded)
        killed = self.rollouts.killed(call.ids.client, config)
        model = "" if asked.method in ("GET", "DELETE") and not data else None
        if data and is_json:
            reading = partial(_read, data, setup.settings.limits, setup.policy, call)
            body = await run_sized(len(data), reading)
            model = body.get("model") if path in _NAMING and not asked.query else None
            if killed or is_guarded:  # What was checked is what is sent, whatever keys came twice.
                data = msgspec.json.encode(body)
        check_kills(killed, route.upstream, model)
        headers = feature_headers(asked.headers, _FEATURES)
        headers |= {"Content-Type": kind} if kind.isascii() and kind.isprintable() and kind else {}
        request = PlainRequest(
            method=asked.method, path=path, query=asked.query, headers=headers, data=data
        )
        reply = await forward(request, call, route, client, self.proxy.accounting)
        if reply.data is not None:
            await client.whole(reply.data, reply.status)

    async def count_tokens(
        self, asked: Asked, record: Call, client: ClientConnection, config: ActiveConfig
    ) -> None:
        """The endpoint counts if it can. Otherwise the gateway does, as it would for routing."""
        data, setup = await client.read(), config.setup
        reading = partial(MessagesApi().read, data, record.ids, setup.settings.limits)
        call = await run_sized(len(data), reading, _QUICK_TO_PARSE_BYTES)
        assert call.native
        config.routing.place(call.native)
        route = Route("count_tokens", self.rollouts.counting(call, config))
        target = route.upstream.target
        is_there = target.endpoint.protocol == call.native.protocol
        if is_there and await run_sized(call.size, lambda: bool(screen(call, setup.policy))):
            try:
                body, _ = relayed(call.native, target, 0, target.unsupported)
            except Untranslatable as what:
                message = f"Endpoint {target.name!r} cannot take {what}."
                raise GatewayError(400, "unsupported_parameter", message) from None
            # Those settings are for answers, and a count would be refused for them.
            body = {k: v for k, v in body.items() if k in call.native.body or k == "system"}
            request = PlainRequest(
                method="POST",
                path="messages/count_tokens",
                headers={"Content-Type": _JSON, **feature_headers(asked.headers, _FEATURES)},
                data=msgspec.json.encode(body),
            )
            record.flags = call.flags
            reply = await forward(request, record, route, client, self.proxy.accounting)
            if reply.status not in (404, 405, 501):
                if reply.data is not None:
                    await client.whole(reply.data, reply.status)
                return
        tokens = await run_sized(
            call.size, lambda: target.counter.count(as_read(call.body, target))
        )
        client.head({"x-counted-by": "gateway", **route.upstream.headers})
        await client.whole(msgspec.json.encode({"input_tokens": tokens}))


def no_such_path(path: str) -> GatewayError:
    message = (
        f"There is no {label(path or '/')}. Models are at /v1/chat/completions, /v1/responses and "
        "/v1/messages. gateway.passthrough can name an endpoint for other paths under /v1/."
    )
    return GatewayError(404, "not_found", message)


def _unguardable(what: str) -> GatewayError:
    return GatewayError(403, "guarded", f"The guard is on, so {what}.")


def _read(data: bytes, limits: LimitSettings, policy: Policy, call: Call) -> Body:
    body, _ = read_json(data, limits, _Naming)
    if not policy.redacts:
        return body
    if _has_tokens(body.get("input")):
        raise _unguardable("`input` must be text, which it can redact, and not tokens")
    redaction = Redaction(policy.detector, one_way=True)
    body = redaction.body(body)
    if redaction.values:
        call.flag("pii_in")
    return body


def _has_tokens(node: Any) -> bool:
    return isinstance(node, int) or (isinstance(node, list) and any(map(_has_tokens, node)))
