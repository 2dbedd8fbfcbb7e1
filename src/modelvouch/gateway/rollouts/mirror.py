"""Sending copies, which have no way to a client, and a rollout's other calls."""

from contextlib import suppress
from dataclasses import replace

import msgspec

from modelvouch.config.settings import Quota
from modelvouch.gateway.proxy.call import Call, Ids, NativeCall
from modelvouch.gateway.proxy.config import UpstreamTarget
from modelvouch.gateway.proxy.dispatch import Dispatch
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.native.guard import redacted
from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.proxy.rewrite import as_read
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.sinks import ReplyBuffer
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.graders.judge import LiveJudge
from modelvouch.gateway.rollouts.graders.scoring import BiasScorer, Scorers
from modelvouch.gateway.rollouts.observe import Leg, LegResult
from modelvouch.gateway.rollouts.state import LocalState
from modelvouch.guard.detection import Detector
from modelvouch.guard.pins import Pins
from modelvouch.guard.redaction import Redaction
from modelvouch.quality.pair import Answer
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.wire.chat import Body, Message
from modelvouch.wire.history import window

_GOES_WITH = {"tools": ("tool_choice", "parallel_tool_calls"), "stream": ("stream_options",)}
_ROOM_TO_ANSWER = 256
_PAUSE_AFTER_429_SECONDS = 5.0


class Mirror:
    """Sends a rollout's own calls, under one config. They have their own connections."""

    def __init__(
        self, plan: RolloutPlan, state: LocalState, proxy: Proxy, before: "Mirror | None"
    ) -> None:
        self.plan, self.state, self.proxy, self.config = plan, state, proxy, proxy.config
        self.metrics, setup, settings = proxy.accounting.metrics, self.config.setup, plan.settings
        judge = setup.config.settings.eval.bias.judge
        rollouts = setup.config.settings.named_rollouts.values()
        earlier = before.upstreams if before else {}
        self.upstreams: dict[str, Upstream] = {}
        for name in filter(None, (settings.reference, settings.candidate, judge, plan.judge)):
            users = sum(name in (e.reference, e.candidate, e.judge, judge) for e in rollouts)
            target = _for_copies(setup.targets[name], settings.budget.requests_per_minute, users)
            self.upstreams[name] = self.config.connect(target, earlier)
        self.bias = None if "bias" in plan.unmeasurable else BiasScorer(setup, self.ask)
        self.judge: LiveJudge = before.judge if before else LiveJudge(state)
        self.scorers: Scorers = before.scorers if before else Scorers()
        self.scorers.apply(setup.config, settings)

    def has_room(self, endpoint: str, call: Call) -> bool:
        """A copy never queues, and never takes a place that a live request is waiting for."""
        live = self.config.routing.upstreams[endpoint]
        return (
            self.upstreams[endpoint].is_free(call.reserved)
            and not live.queued
            and live.pacer.wait_seconds(call.reserved) <= 0
        )

    async def send(self, endpoint: str, call: Call, reply: ReplyBuffer) -> None:
        """The caller records its attempts, once it has judged the reply.

        An open breaker does not stop it: only a request that was sent says anything of an endpoint.
        """
        if not self.has_room(endpoint, call):
            self.metrics.shed.inc()
            return
        upstream, pacer = self.upstreams[endpoint], self.config.routing.upstreams[endpoint].pacer
        place, patience = pacer.take(call.reserved), self.config.setup.settings.overflow_after
        dispatch = Dispatch(
            call, reply, self.proxy.accounting, self.proxy.clock, patience, ignores_breaker=True
        )
        cancellation = self.state.on_stop if endpoint == self.plan.settings.candidate else None
        with suppress(GatewayError):
            await dispatch.once(Route(call.mode, upstream, cancellation=cancellation))
        pacer.settle(place, sum(each.input_tokens + each.output_tokens for each in call.attempts))
        if call.attempts and call.attempts[-1].outcome == "rate_limited":
            upstream.pacer.pause(_PAUSE_AFTER_429_SECONDS)

    async def ask(self, endpoint: str, call: Call) -> str | None:
        """Send a call and record it. The text of its reply, if one came."""
        try:
            await self.send(endpoint, call, kept := ReplyBuffer())
        finally:
            self.proxy.accounting.keep_all(call)
        reply = kept.reply()
        return reply.text if reply else None

    async def second_answer(self, call: Call) -> Answer | None:
        """The reference's, to a request that it has answered before."""
        leg = Leg(call, self.plan.settings.reference, ReplyBuffer())
        try:
            await self.send(leg.endpoint, call, leg.kept)
        finally:
            self.proxy.accounting.keep_all(call)
        leg.ended.set()
        result = await read(leg)
        return result.answer(leaks=False) if result.has_answered else None


async def read(leg: Leg) -> LegResult:
    return await run_sized(leg.kept.size if leg.ended.is_set() else 0, leg.result)


async def shadow_of(live: Call, target: UpstreamTarget, detector: Detector) -> Call:
    """In the client's protocol where the candidate would get that, unless it has to be cut."""
    if not (native := live.native):
        return await shadow_copy(live.body, live.size, live.ids, target, detector)

    def as_written() -> Call | None:
        context = target.max_context or 0
        limit = context - min(live.max_tokens or _ROOM_TO_ANSWER, context // 4)
        if not native.translation.refusal and (
            target.endpoint.protocol != native.protocol
            or (context and target.counter.count(as_read(live.body, target), limit) > limit)
        ):
            return None
        # Signed thinking cannot be changed, and goes only to an account that wrote it.
        is_its_own = target.name in native.readers_of(native.state.holder)
        redaction = Redaction(detector, one_way=True, pins=Pins() if is_its_own else None)
        whole = {k: v for k, v in native.body.items() if k not in ("stream", "stream_options")}
        copy = redacted(replace(native, body=whole), redaction)
        call = NativeCall(copy, size=live.size, ids=live.ids, mode="shadow")
        call.hidden, call.flags = redaction.values, "pii_in" if redaction.values else ""
        return call

    return await run_sized(live.size, as_written) or await shadow_copy(
        native.translation.body, live.size, live.ids, target, detector
    )


async def shadow_copy(
    body: Body,
    size: int,
    ids: Ids,
    target: UpstreamTarget,
    detector: Detector,
    mode: str = "shadow",
) -> Call:
    """Redacted, not streamed, without what the endpoint is known to refuse, and cut to fit it."""

    def make() -> Call:
        refused = target.unsupported | {"stream"}
        left_out = refused.union(*(_GOES_WITH.get(name, ()) for name in refused))
        redaction = Redaction(detector, one_way=True)
        copy = redaction.body({name: value for name, value in body.items() if name not in left_out})
        call = Call(body=copy, size=size, ids=ids, mode=mode, hidden=redaction.values)
        if redaction.values:
            call.flag("pii_in")
        context = target.max_context or 0
        limit = context - min(call.max_tokens or _ROOM_TO_ANSWER, context // 4)

        def fits(messages: list[Message]) -> bool:
            return (
                target.counter.count(as_read(copy | {"messages": messages}, target), limit) <= limit
            )

        if context and size > limit / 2:
            copy["messages"], was_cut = window(copy["messages"], fits)
            if was_cut:
                call.flag("trunc")
        if call.flags:
            call.size = len(msgspec.json.encode(copy))
        return call

    return await run_sized(size, make)


def _for_copies(
    target: UpstreamTarget, requests_per_minute: int | None, rollouts: int
) -> UpstreamTarget:
    """The rollouts that use it share half of its quota, which leaves room for live requests."""
    quota, parts = target.endpoint.quota, 2 * rollouts
    requests, tokens = (
        n and max(1, n // parts) for n in (quota.requests_per_minute, quota.tokens_per_minute)
    )
    fewest = min(filter(None, (requests, requests_per_minute)), default=None)
    halved = {"quota": Quota(requests_per_minute=fewest, tokens_per_minute=tokens)}
    concurrency = target.concurrency and max(1, target.concurrency // parts)
    return replace(
        target, endpoint=target.endpoint.model_copy(update=halved), concurrency=concurrency
    )
