"""Answering one request for a model, in any protocol: read it, route it, guard it and send it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import random
from typing import TYPE_CHECKING

from aiohttp import web

from modelvouch.gateway.api.access import Access
from modelvouch.gateway.api.connection import ClientConnection, Load, overloaded
from modelvouch.gateway.api.native_apis import NativeApi, feature_headers
from modelvouch.gateway.api.passthrough import Passthrough
from modelvouch.gateway.api.protocol import Api
from modelvouch.gateway.proxy.accounting import ids_of
from modelvouch.gateway.proxy.call import Call, Ids
from modelvouch.gateway.proxy.dispatch import Dispatch
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.guard_filter import (
    GuardFilter,
    NativeGuardFilter,
    ReplyWithheld,
    refuse,
    screen,
    take_pins,
)
from modelvouch.gateway.proxy.offloading import SHORT_BYTES, run_sized
from modelvouch.gateway.proxy.proxy import ActiveConfig, Proxy
from modelvouch.gateway.proxy.sinks import ClientDisconnected, ReplyBuffer, Sink, TeeSink
from modelvouch.gateway.proxy.stored_replies import make_sample
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.gateway.rollouts.sides.split import RoutingDecision
from modelvouch.guard.pins import may_hold_notes
from modelvouch.store.replies import ReplySample
from modelvouch.telemetry.logs import log, log_bug

if TYPE_CHECKING:
    from modelvouch.telemetry.traces import Tracer

_HUNG_UP = 499  # nginx's status for it
_QUICK_TO_PARSE_BYTES = 2**21

# Answers a request in place of a model. The call is blank, and takes its records.
Otherwise = Callable[[Call, ClientConnection, ActiveConfig], Awaitable[None]]


@dataclass(slots=True)
class _Incoming:
    """One request in progress."""

    http: web.BaseRequest
    api: Api
    config: ActiveConfig
    ids: Ids
    client: ClientConnection
    call: Call | None = None  # once it has been read


def _parse(request: _Incoming, data: bytes) -> Call:
    setup = request.config.setup
    call = request.api.read(data, request.ids, setup.settings.limits)
    if may_hold_notes(data):  # The conversation may have begun while the guard was on.
        take_pins(call)
    elif len(data) > SHORT_BYTES and not (setup.policy.redacts or setup.policy.strict):
        call.keep_verbatim(data)  # Under the guard, only what it has read may be sent.
    return call


class ModelHandler:
    def __init__(
        self,
        proxy: Proxy,
        rollouts: Rollouts,
        access: Access,
        load: Load,
        tracer: "Tracer | None",
    ) -> None:
        self._proxy, self._rollouts, self._access = proxy, rollouts, access
        self.passthrough = Passthrough(proxy, rollouts)
        self._load, self._tracer, self._metrics = load, tracer, proxy.accounting.metrics

    async def handle(
        self, api: Api, http: web.BaseRequest, otherwise: Otherwise | None = None
    ) -> web.StreamResponse:
        config, ids, status = self._proxy.config, Ids.from_headers(http.headers), _HUNG_UP
        client = ClientConnection(http, api, ids.request, config.setup.settings.limits, self._load)
        request = _Incoming(http, api, config, ids, client)
        self._load.requests += 1
        try:
            with config:
                error = await self._answer(request, otherwise)
            response = await client.end(error)
            status = error.status if error else response.status
            return response
        except ClientDisconnected:
            return client.abandon()
        finally:
            self._load.requests -= 1
            client.release()
            self._account(request, status)

    async def _answer(self, request: _Incoming, otherwise: Otherwise | None) -> GatewayError | None:
        try:
            self._admit(request)
            if otherwise:
                request.call = Call(body={}, size=0, ids=request.ids)
                await otherwise(request.call, request.client, request.config)
                return None
            call = request.call = await self._read(request)
            # Before redaction, which would make one session of all whose `user` is an address.
            decision = self._rollouts.route(call, request.config)
            policy = request.config.setup.policy
            if policy.redacts or policy.strict:
                await self._send_guarded(request, call, decision)
            else:
                await self._send(call, decision, request.client, request.config)
        except GatewayError as error:
            return error
        except ClientDisconnected:
            raise
        except Exception:
            log_bug(request_id=request.ids.request)
            return GatewayError(500, "internal_error", "This is a bug in modelvouch. See its log.")
        return None

    def _admit(self, request: _Incoming) -> None:
        self._access.check_sender(request.http.headers)
        request.ids.client = self._access.client(request.http.headers)
        if self._load.requests > request.config.setup.settings.limits.requests:
            raise overloaded("requests")

    async def _read(self, request: _Incoming) -> Call:
        ids, data = request.ids, await request.client.read()
        call = await run_sized(len(data), partial(_parse, request, data), _QUICK_TO_PARSE_BYTES)
        if call.native and isinstance(api := request.api, NativeApi):
            call.native.headers = feature_headers(request.http.headers, [api.feature_header])
            request.config.routing.place(call.native)
        if self._tracer:
            call.trace = self._tracer.serving(f"POST {request.http.path}", ids.traceparent)
            ids.traceparent = call.trace.traceparent
        return call

    async def _send_guarded(
        self, request: _Incoming, call: Call, decision: RoutingDecision
    ) -> None:
        client, config, policy = request.client, request.config, request.config.setup.policy
        redaction = await run_sized(call.size, partial(screen, call, policy))
        if redaction is None:
            self._metrics.blocks.labels("request").inc()
            client.head({"x-route-rule": "refused"})
            await refuse(call, client, policy, self._proxy.clock.now().timestamp())
            return
        for name, count in redaction.kinds.items():
            self._metrics.redacted.labels(name).inc(count)
        if not (redaction.has_placeholders or policy.strict):
            await self._send(call, decision, client, config)
            return
        kind = NativeGuardFilter if call.native else GuardFilter
        guarded = kind(client, call, request.api.texts(call), policy, redaction)
        with suppress(ReplyWithheld):
            await self._send(call, decision, guarded, config)
            await guarded.finish()
        if "banned" in call.flags:
            self._metrics.blocks.labels("reply").inc()

    async def _send(
        self, call: Call, decision: RoutingDecision, sink: Sink, config: ActiveConfig
    ) -> None:
        proxy, setup = self._proxy, config.setup
        dispatch = Dispatch(
            call, sink, proxy.accounting, proxy.clock, setup.settings.overflow_after
        )
        is_sampled = random() < setup.store.replies.sample
        is_scored = proxy.traffic.wants(call, decision.routes[0].upstream.name, setup)
        if not (is_sampled or is_scored or decision.mirror):
            await dispatch.run(decision.routes, decision.fallbacks)
            return
        tee = dispatch.sink = TeeSink(sink)
        tee.protocol = call.native.protocol if call.native else tee.protocol
        reply = tee.kept = ReplyBuffer(setup.policy.detector) if is_sampled or is_scored else None
        with self._rollouts.observe(call, decision, tee) as may_use:
            dispatch.may_use = may_use
            await dispatch.run(decision.routes, decision.fallbacks)
        if reply and is_scored:
            proxy.spawn(proxy.traffic.keep(call, reply, setup, config.vault), config)
        if reply and is_sampled:
            proxy.spawn(self._store(call, reply, config), config)

    async def _store(self, call: Call, reply: ReplyBuffer, config: ActiveConfig) -> None:
        now = self._proxy.clock.now()

        def sample() -> ReplySample:
            return make_sample(call, {call.attempts[-1].endpoint: reply.reply()}, config.setup, now)

        self._proxy.store_sample(await run_sized(call.size + reply.size, sample))

    def _account(self, request: _Incoming, status: int) -> None:
        call = request.call
        last = call.attempts[-1] if call and call.attempts else None
        rule, route, endpoint = (last.rule, last.route, last.endpoint) if last else ("", "", "")
        self._metrics.requests(rule, route, endpoint, status).inc()
        self._proxy.accounting.traffic.count_request(endpoint, status)
        if call and call.trace:
            attributes: dict[str, str | float] = {
                "http.request.method": "POST",
                "http.route": request.http.path,
                "http.response.status_code": status,
                "modelvouch.request_id": call.ids.request,
            }
            call.trace.end(attributes, str(status) if status >= 500 else "")
        if request.config.setup.settings.log_requests:
            ids = ids_of(call) if call else {"request_id": request.ids.request}
            attempts = len(call.attempts) if call else 0
            log("request", **ids, status=status, rule=rule, endpoint=endpoint, attempts=attempts)
