"""Following one live request that the candidate may answer, or get a copy of."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property, partial

from modelvouch.endpoints.counting import attachments
from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.dispatch import RouteCheck
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.sinks import ReplyBuffer, TeeSink
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.leak_check import look_for_a_leak
from modelvouch.gateway.rollouts.mirror import Mirror, read
from modelvouch.gateway.rollouts.misses import Misses
from modelvouch.gateway.rollouts.observe import Leg, LegResult
from modelvouch.gateway.rollouts.pairing import MirroredRequest
from modelvouch.gateway.rollouts.sides.split import RoutingDecision
from modelvouch.rollout.gates.decide import gates_in_force
from modelvouch.rollout.harm import FAILURE, count_fault
from modelvouch.rollout.observations import Tally
from modelvouch.rollout.states import Phase
from modelvouch.store.counts import failure_of


class LiveObserver:
    """Dispatch the call inside `with`. The rollout's own calls are made by a task beside it."""

    def __init__(self, mirror: Mirror, call: Call, decision: RoutingDecision, tee: TeeSink) -> None:
        self._mirror, self._names, self._state = mirror, mirror.plan.settings, mirror.state
        self._call, self._tee, self._decision = call, tee, decision
        self._request = MirroredRequest(mirror, call, decision.session)
        self._standing, self._exposure = mirror.state.standing, mirror.state.exposure
        self._work: Callable[[], Awaitable[None]] | None = None  # for that task
        self._is_routed, self._ended = asyncio.Event(), asyncio.Event()
        self._is_held_back = self._is_rescued = False

    def __enter__(self) -> RouteCheck:
        if self._decision.copy_mode or any(map(self._is_a_trial, self._decision.routes)):
            self._spawn(self._follow)
        return self._may_use

    def __exit__(self, *_: object) -> None:
        self._is_routed.set()
        self._ended.set()
        if self._is_held_back and not self._is_rescued:
            self._count_stand_in()
        if self._is_rescued:  # It stood in for a reference that failed, so nothing is compared.
            candidate = self._live(self._names.candidate)
            self._spawn(partial(look_for_a_leak, self._request, candidate, None))

    def _is_a_trial(self, route: Route) -> bool:
        return route.upstream.name == self._names.candidate and route.rule != "fallback"

    async def _may_use(self, route: Route) -> bool:
        """Notes the route that the call takes. A copy leaves with it, to meet the same load."""
        name = route.upstream.name
        if self._is_rescued or (self._work and not self._is_held_back):
            return True
        if self._is_a_trial(route):
            return not self._is_held_back and await self._admit(route.upstream)
        if name == self._names.candidate:
            self._is_rescued = True
            self._keep_reply()
        elif name == self._names.reference and self._wants_a_shadow:
            self._begin(self._shadow)
        return True

    async def _admit(self, candidate: Upstream) -> bool:
        """Whether this customer may meet the candidate."""
        exposure = self._exposure
        is_down = not candidate.healthy or candidate.breaker.wait_seconds > 0
        # If the reference has gone since completion, a mere burst is not turned away.
        reference = self._mirror.config.routing.upstreams[self._names.reference]
        is_there = reference.healthy and not reference.breaker.is_open
        is_limited = self._standing.phase is not Phase.COMPLETE or is_there or exposure.looks_down
        if not is_down and self._counts_misses and is_limited:
            seconds = self._mirror.config.setup.settings.overflow_after
            self._is_held_back = not await exposure.wait_for_room(self._state.workers, seconds)
        if is_down or self._is_held_back:
            self._is_held_back = True
            is_paired = bool(self._decision.copy_mode) and exposure.is_throttled
            is_in_doubt = self._counts_misses and (is_down or exposure.looks_down)
            if is_in_doubt and (is_paired or exposure.may_question()):
                self._begin(partial(self._misses.question_instead, is_paired=is_paired))
            return False
        if candidate.is_free(self._call.reserved):
            self._misses.ticket = exposure.take(self._call.attempts)
            self._begin(self._canary)
        else:
            self._begin(self._overflow)
        return True

    @property
    def _wants_a_shadow(self) -> bool:
        """An image cannot be redacted."""
        return self._decision.copy_mode == "shadow" and not attachments(self._call.body["messages"])

    @cached_property
    def _counts_misses(self) -> bool:
        return "unanswered" in gates_in_force(self._mirror.plan, self._standing)

    @cached_property
    def _misses(self) -> Misses:
        return Misses(self._request, self._exposure, self._live(self._names.reference))

    def _keep_reply(self) -> ReplyBuffer:
        self._tee.kept = self._tee.kept or ReplyBuffer(self._mirror.config.setup.policy.detector)
        return self._tee.kept

    def _live(self, endpoint: str) -> Leg:
        """That endpoint's part in the live call."""
        return Leg(self._call, endpoint, self._keep_reply(), self._ended)

    def _begin(self, work: Callable[[], Awaitable[None]]) -> None:
        self._keep_reply()
        self._work = work
        self._is_routed.set()

    async def _follow(self) -> None:
        await self._is_routed.wait()
        if self._work:
            await self._work()
        elif self._decision.copy_mode and not self._is_held_back:
            has_images = self._decision.copy_mode == "shadow" and not self._wants_a_shadow
            self._state.note_no_pair("images" if has_images else "route")

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await work()
            finally:
                self._request.record()

        self._mirror.proxy.spawn(run(), self._mirror.config)

    async def _overflow(self) -> None:
        """The candidate had no room, though the call may come back and queue there."""
        candidate = self._live(self._names.candidate)
        await candidate.ended.wait()
        if (await read(candidate)).was_asked:
            await self._check(candidate, None)
        else:
            self._state.outbox.report(Tally(epoch=self._standing.epoch, overflowed=1))

    async def _shadow(self) -> None:
        if copy := await self._request.copy("shadow"):
            await self._pair(self._live(self._names.reference), copy, copy)

    async def _canary(self) -> None:
        candidate = self._live(self._names.candidate)
        if self._decision.copy_mode and (copy := await self._request.copy("baseline")):
            await self._pair(copy, candidate, copy)
        else:
            await self._check(candidate, None)

    async def _pair(self, reference: Leg, candidate: Leg, copy: Leg) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(
                self._request.compare(reference, candidate, self._decision.stands_for)
            )
            group.create_task(self._check(candidate, reference))
            await self._request.send(copy)
        if not copy.call.attempts:
            self._state.note_no_pair("room")

    def _count_stand_in(self) -> bool:
        last = self._call.attempts[-1] if self._call.attempts else None
        if last and last.outcome == "ok" and last.endpoint != self._names.candidate:
            self._request.counts.add("instead", last.endpoint)
            return True
        return False

    def _count(self, result: LegResult, *, has_hung: bool) -> None:
        """What the candidate did with the request, and what its customer got in the end."""
        if not result.attempts:
            return
        counts, began = self._request.counts, self._request.began
        causes = [failure_of(e) for e in result.attempts if e.outcome not in ("ok", "abandoned")]
        causes *= result.failed or result.was_throttled  # A refusal may have been cured.
        causes = ["blank"] * result.is_blank or causes or ["timeout"] * has_hung
        count_fault(counts, FAILURE, is_worse=bool(causes), began=began)
        if causes:
            counts.add("failure", causes[-1])
        if result.has_answered and (line := self._standing.line):
            count_fault(counts, "latency_p95", is_worse=result.seconds_spent > line, began=began)
        if result.call is not self._call:
            return
        if result.has_answered:
            counts.add("reply")
            counts.add("customer", "retried" if causes else "answered")
        elif result.is_blank:
            counts.add("customer", "blank")
        elif self._count_stand_in():
            counts.add("customer", "instead")
        else:
            counts.add("customer", "error" if causes else "left")

    async def _check(self, candidate: Leg, paired: Leg | None) -> None:
        """Every reply of the candidate's: whether it came, said something, and leaked."""
        misses = self._misses
        misses.paired = paired
        has_hung = self._counts_misses and await misses.hangs(candidate)
        await candidate.ended.wait()
        result, is_live = await read(candidate), candidate.call is self._call
        self._state.outbox.report(result.tally(self._standing.epoch, had_a_customer=is_live))
        self._count(result, has_hung=has_hung)
        if result.has_answered:
            self._exposure.answer(misses.ticket)
        config, traffic = self._mirror.config, self._mirror.proxy.traffic
        if not is_live and traffic.wants(candidate.call, candidate.endpoint, config.setup):
            await traffic.keep(candidate.call, candidate.kept, config.setup, config.vault)
        if result.said and result.said.numbers:
            await look_for_a_leak(self._request, candidate, paired)
        if result.has_answered or has_hung:
            return
        if self._counts_misses and result.may_be_down:
            await misses.count(result)
        elif self._counts_misses and result.last == "rate_limited":
            self._exposure.throttle(misses.ticket)
        else:
            self._exposure.give_back(misses.ticket)
