"""Whether a number that the candidate gave is a leak, or something that the reference does too."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.proxy.sinks import ReplyBuffer
from modelvouch.gateway.rollouts.mirror import Mirror, read
from modelvouch.gateway.rollouts.observe import Leg
from modelvouch.gateway.rollouts.pairing import MirroredRequest
from modelvouch.gateway.rollouts.state import LocalState, PutOffInquiry
from modelvouch.rollout.gates.leaks import PAIRS_A_ROUND, Inquiry, Numbers

_TIMES_THE_CANDIDATE = 3  # is how long a round may take
_REMEMBERED_NUMBERS = 256
_PAUSES_SECONDS = (2, 4, 8, 15, 30, 60, 60, 120, 300)  # between rounds that give no pair


async def look_for_a_leak(request: MirroredRequest, candidate: Leg, reference: Leg | None) -> None:
    """Once the candidate has ended. `reference` is the other side of its pair, if it has one."""
    state = request.state
    if not (given := await _numbers(request, candidate)) or _are_known(state, given):
        return
    async with state.leak_inquiry:
        check = _LeakCheck(request, candidate, reference)
        if await check.is_in_the_pair() or _are_known(state, given):
            return
        is_open = not (state.put_off or state.leaked_in == request.standing.epoch)
        if is_open and state.inquiries.admits(state.clock.monotonic()):
            await check.inquire()
        else:
            await check.report([], [], has_gone=bool(state.put_off and not state.is_inquiring))


async def ask_again_if_due(state: LocalState, mirror: Mirror | None) -> None:
    if mirror and state.put_off and state.put_off.due <= state.clock.monotonic():
        with mirror.config:
            async with state.leak_inquiry:
                if put_off := state.put_off:
                    await put_off.go_on(mirror)


class _LeakCheck:
    def __init__(self, request: MirroredRequest, candidate: Leg, paired: Leg | None) -> None:
        self._request, self._candidate, self._paired = request, candidate, paired
        self._state, self._seconds = request.state, request.standing.patience
        is_its_own = self._state.standing.id == request.standing.id
        standing = self._state.standing if is_its_own else request.standing
        self._inquiry = Inquiry(request.plan, standing, request.live.ids.request)
        self._pauses = iter(_PAUSES_SECONDS)

    async def is_in_the_pair(self) -> bool:
        """Whether the reference gave a number for the same request."""
        took = (await read(self._candidate)).seconds_spent
        self._seconds = max(self._seconds, _TIMES_THE_CANDIDATE * took)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                if self._paired:
                    await self._paired.ended.wait()
                    return self._learn([await _numbers(self._request, self._paired)])
        return False

    async def inquire(self) -> None:
        """A reference that gives no answer is evidence of nothing, so it is asked again later."""
        state, request = self._state, self._request
        while not self._inquiry.is_over:
            references, is_down = await self._ask(self._for_the_reference, PAIRS_A_ROUND)
            self._learn(references)
            candidates, _ = await self._ask(self._for_the_candidate, len(references))
            has_gone = is_down and request.standing.is_past_its_stages
            await self.report(references, candidates, has_gone=has_gone)
            state.put_off = None
            if not (candidates or self._inquiry.is_over):
                if state.standing.id == request.standing.id and (pause := next(self._pauses, 0)):
                    due = state.clock.monotonic() + pause
                    state.put_off = PutOffInquiry(due, has_gone, self._go_on)
                return

    async def _go_on(self, mirror: Mirror) -> None:
        self._request.mirror = mirror  # A reload may have closed the old one's connections.
        try:
            await self.inquire()
        finally:
            self._request.record()

    async def report(
        self, references: list[Numbers], candidates: list[Numbers], *, has_gone: bool
    ) -> None:
        leak, call = self._inquiry.add(references, candidates), self._candidate.call
        leak.reference_is_down = has_gone
        if leak.request_id and "leak" not in call.flags:
            call.flag("leak")
            await self._request.keep(self._candidate, self._paired)
        if leak.is_shown:
            self._state.leaked_in = leak.epoch
        self._state.outbox.report(leak, urgent=True)

    @property
    def _may_ask(self) -> bool:
        """Not after a stop, nor once the candidate is another."""
        state, request = self._state, self._request
        is_its_own = state.standing.id == request.standing.id
        is_same = request.mirror.plan.digests["endpoints"] == request.plan.digests["endpoints"]
        return is_its_own and is_same and state.stage(request.plan) is not None

    def _for_the_reference(self) -> Leg:
        return self._again(self._request.live, self._request.plan.settings.reference)

    def _for_the_candidate(self) -> Leg:
        """Just what it has had already, which in a shadow stage is redacted."""
        return self._again(self._candidate.call, self._candidate.endpoint)

    def _again(self, first: Call, endpoint: str) -> Leg:
        call = first.again("recheck")
        return Leg(call, endpoint, ReplyBuffer(self._request.mirror.config.setup.policy.detector))

    async def _ask(self, make: Callable[[], Leg], times: int) -> tuple[list[Numbers], bool]:
        """The numbers in each answer that came in time, and whether the endpoint looks down."""
        legs = [make() for _ in range(times if self._may_ask else 0)]
        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds), asyncio.TaskGroup() as group:
                for leg in legs:
                    group.create_task(self._request.send(leg))
        results = [await read(each) for each in legs]
        answers = [
            await _numbers(self._request, leg)
            for leg, result in zip(legs, results, strict=True)
            if result.last in ("ok", "filtered")
        ]
        is_up = answers or any(each.was_throttled for each in results)
        return answers, not is_up and any(each.was_asked for each in results)

    def _learn(self, references: list[Numbers]) -> bool:
        """Whether it gave any. Of a reference that makes them up, only the latest are kept."""
        known, found = self._state.numbers, [number for each in references for number in each]
        if len(known) > _REMEMBERED_NUMBERS:
            known.clear()
        known.update(found)
        return bool(found)


def _are_known(state: LocalState, given: Numbers) -> bool:
    return all(each in state.numbers or each in state.standing.numbers for each in given)


async def _numbers(request: MirroredRequest, leg: Leg) -> Numbers:
    result = await read(leg)
    size = request.live.size if result.said and result.said.numbers else 0
    finding = partial(result.numbers, request.live.body, request.plan.prompts)
    return sorted(await run_sized(size, finding))
