"""The copies of one live request, and comparing their replies with the live one."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from random import random

import msgspec

from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.proxy.sinks import ReplyBuffer
from modelvouch.gateway.proxy.stored_replies import make_sample
from modelvouch.gateway.rollouts.mirror import Mirror, read, shadow_of
from modelvouch.gateway.rollouts.observe import Leg, ResultPair
from modelvouch.gateway.rollouts.review import PairReview, faults_in
from modelvouch.rollout.gates.decide import gates_in_force
from modelvouch.rollout.harm import count_pair
from modelvouch.rollout.margins import StageGate, metrics_of
from modelvouch.rollout.observations import Outcome
from modelvouch.rollout.states import STOPPED
from modelvouch.store.counts import Slot
from modelvouch.store.replies import ReplySample

_MOST_COPIES, _MOST_BYTES = 512, 64 * 2**20  # of live requests, in progress in one worker
_SECOND_ANSWERS_AT_ONCE = 16
_KEPT_OF_A_FAULT = 20  # samples in a stage, beside those that are kept by chance


class MirroredRequest:
    """The copies of one live request, under the config and the stage that it began in."""

    def __init__(self, mirror: Mirror, live: Call, session: str | Callable[[], str]) -> None:
        self.mirror, self.live, self._session = mirror, live, session
        self.plan, self.state, self.standing = mirror.plan, mirror.state, mirror.state.standing
        self._sent: list[Call] = []  # and not yet recorded
        self._has_a_sample = False
        self.began = self.state.now

    @cached_property
    def session(self) -> str:
        return self._session() if callable(self._session) else self._session

    @property
    def counts(self) -> Slot:
        """For the account that is given of its stage after a stop."""
        return self.mirror.proxy.accounting.traffic.slot("epoch", self.standing.epoch)

    async def copy(self, mode: str) -> Leg | None:
        """For the candidate if the mode is `shadow`, else for the reference. Follow with `send`."""
        live, state, settings = self.live, self.state, self.plan.settings
        if state.copies >= _MOST_COPIES or state.copied_bytes + live.size > _MOST_BYTES:
            self.mirror.metrics.shed.inc()
            return None
        detector = self.mirror.config.setup.policy.detector
        if mode == "shadow":
            target = self.mirror.upstreams[settings.candidate].target
            call = await shadow_of(live, target, detector)
            return Leg(call, settings.candidate, ReplyBuffer(detector))
        return Leg(live.again(mode), settings.reference, ReplyBuffer(detector))

    async def send(self, copy: Leg) -> None:
        """Follow with `record`."""
        self._sent.append(copy.call)
        self.state.copies += 1
        self.state.copied_bytes += self.live.size
        try:
            await self.mirror.send(copy.endpoint, copy.call, copy.kept)
        finally:
            self.state.copies -= 1
            self.state.copied_bytes -= self.live.size
            copy.ended.set()

    def record(self) -> None:
        """The copies' attempts and their cost, now that they have all their flags."""
        calls, self._sent = self._sent, []
        for call in calls:
            self.mirror.proxy.accounting.keep_all(call)
        if cost := sum(call.cost for call in calls):
            spent = Outcome(epoch=self.standing.epoch, cost=cost)
            self.state.outbox.report(spent)

    async def compare(self, reference: Leg, candidate: Leg, stands_for: float) -> None:
        """Their speed is reported once both have ended, or as soon as one is overdue."""
        report = self.state.outbox.report
        is_shadow = reference.call is self.live

        async def pair() -> ResultPair:
            results = await read(reference), await read(candidate)
            return ResultPair(*results, live=results[0 if is_shadow else 1])

        with suppress(TimeoutError):
            async with asyncio.timeout(self.standing.patience):
                await _both_ended(reference, candidate)
        is_overdue = not (reference.ended.is_set() and candidate.ended.is_set())
        results = await pair()
        if speed := results.speed(self.standing, self.session):
            report(speed)
        if is_overdue:
            await _both_ended(reference, candidate)
            results = await pair()
        await self.measure(reference, candidate, results, stands_for)

    async def measure(
        self,
        reference: Leg,
        candidate: Leg,
        ended: ResultPair,
        stands_for: float = 0.0,
        gates: list[StageGate] | None = None,
    ) -> None:
        """Once both have ended. By default for all the gates in force."""
        report, epoch = self.state.outbox.report, self.standing.epoch
        if gates is None:
            gates = list(gates_in_force(self.plan, self.standing).values())
        size = self.live.size + reference.kept.size + candidate.kept.size
        # While second answers are slow to come, pairs that need none must not be counted alone.
        has_room = self.state.second_answers < _SECOND_ANSWERS_AT_ONCE
        metrics = [each for each in metrics_of(gates) if has_room or not each.wants_second]
        measuring = partial(ended.outcome, epoch, self.session, metrics, self.plan.prompts)
        outcome, pair = await run_sized(size, measuring)
        if ended.live is ended.candidate and (
            baseline := ended.reference.baseline(epoch, stands_for)
        ):
            report(baseline)
        if not pair:
            return report(outcome)
        if candidate.call.mode == "shadow" and pair.candidate.holds_personal_data:
            candidate.call.flag("shadow_block")
            self.mirror.metrics.blocks.labels("shadow_block").inc()

        async def keep(faults: list[str], *, by_chance: bool = False) -> None:
            """A leak has its own sample."""
            kept, share = self.state.kept_faults, self.plan.settings.keep_replies
            is_wanted = by_chance or any(kept[epoch, each] < _KEPT_OF_A_FAULT for each in faults)
            is_late = self.state.standing.phase in STOPPED and not self.standing.stopped
            if share and is_wanted and not (self._has_a_sample or is_late or pair.candidate.leaks):
                self._has_a_sample = True
                kept.update((epoch, each) for each in faults)
                await self.keep(candidate, reference, faults)

        def count(values: dict[str, tuple[float, float]]) -> None:
            count_pair(self.counts, values, self.began, stands_for or 1.0)
            if "judge" in values and pair.judged and pair.judged.net > 0:
                self.counts.add("reason", pair.judged.reason or "other")

        if pair.is_answered:
            count(outcome.values)
        await keep(faults_in(outcome.values))
        report(outcome)
        if pair.is_answered:
            await PairReview(
                mirror=self.mirror,
                pair=pair,
                call=reference.call,
                size=size,
                epoch=epoch,
                session=self.session,
                gates=gates,
                unmeasured=[e for e in metrics if e.wants_second and e.name not in outcome.values],
                keep=keep,
                count=count,
            ).run()
        await keep([], by_chance=random() < self.plan.settings.keep_replies)
        return None

    async def keep(self, candidate: Leg, reference: Leg | None, faults: Sequence[str] = ()) -> None:
        """Store the replies as a sample."""
        legs = [each for each in (reference, candidate) if each and each.ended.is_set()]
        setup, now, call = self.mirror.config.setup, self.state.clock.now(), candidate.call

        def sample() -> ReplySample:
            replies = {
                leg.endpoint: leg.kept.reply() if leg.result().said else None for leg in legs
            }
            made = make_sample(call, replies, setup, now, self.standing.id, call.hidden)
            return msgspec.structs.replace(made, faults=tuple(faults))

        size = self.live.size + sum(leg.kept.size for leg in legs)
        self.mirror.proxy.store_sample(await run_sized(size, sample))


async def _both_ended(reference: Leg, candidate: Leg) -> None:
    await reference.ended.wait()
    await candidate.ended.wait()
