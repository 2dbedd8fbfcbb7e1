"""What takes more than a look at a mirrored pair: a second answer, detectors, scorers, the judge.

It all happens after the client has its reply. What has no room for a pair skips it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial

import msgspec

from modelvouch.gateway.proxy.call import Call, Ids, fresh_id
from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.rollouts.mirror import Mirror
from modelvouch.judging.asking import judge_request
from modelvouch.judging.pairwise import show
from modelvouch.quality.metric import Metric
from modelvouch.quality.pair import Pair
from modelvouch.quality.registry import SCREEN
from modelvouch.rollout.margins import StageGate, live_values
from modelvouch.rollout.observations import Outcome
from modelvouch.wire.chat import Message
from modelvouch.wire.protocols.openai.request import encode

_PAUSES_SECONDS = (1, 2, 4, 8, 15, 30, 60, 120, 120)  # between tries of a judge that is down
_SECONDS_FOR_ROOM = 0.25
_NO_FAULTS = ("cost", f"judge{SCREEN}")
# Trying again would not help.
_ITS_ANSWER = ("ok", "refused", "context_overflow", "filtered", "forbidden")


@dataclass(kw_only=True)
class PairReview:
    mirror: Mirror
    pair: Pair
    call: Call  # as the reference got it
    size: int  # of the request and both replies
    epoch: str
    session: str
    gates: list[StageGate]
    unmeasured: list[Metric]  # so far, of those that may want a second answer
    keep: Callable[[list[str]], Awaitable[None]]  # a sample, for these faults of the candidate's

    async def run(self) -> None:
        wanting = [each for each in self.unmeasured if each.awaits_second(self.pair)]
        async with asyncio.TaskGroup() as group:
            for metric in (gate.metric for gate in self.gates):
                if metric.needs == "bias" and self.mirror.bias:
                    group.create_task(self._look_for_bias(metric))
                elif metric.needs == "scorer":
                    group.create_task(self._score(metric))
            if wanting:
                await self._ask_again(wanting)
            if any(gate.name == "judge" for gate in self.gates):
                await self._judge()

    async def _report(self, metrics: Iterable[Metric], note: str = "") -> None:
        """A sample is stored first, so that a decision never lacks those behind it."""
        metrics = list(metrics)
        values = await run_sized(self.size, partial(live_values, self.pair, metrics))
        await self.keep([name + note for name in faults_in(values)])
        unmeasured = [each.name for each in metrics if each.name not in values]
        self.mirror.state.outbox.report(
            Outcome(epoch=self.epoch, session=self.session, values=values, unmeasured=unmeasured)
        )

    def _spend(self, cost: float) -> None:
        if cost:
            self.mirror.state.outbox.report(Outcome(epoch=self.epoch, cost=cost))

    async def _ask_again(self, metrics: list[Metric]) -> None:
        """Each of these has a rule for when no second answer comes."""
        asked = self.call
        call = asked.again("second")
        call.hidden = asked.hidden
        self.mirror.state.second_answers += 1
        try:
            self.pair.second = await self.mirror.second_answer(call)
        finally:
            self.mirror.state.second_answers -= 1
        self._spend(call.cost)
        await self._report(metrics)

    async def _look_for_bias(self, metric: Metric) -> None:
        assert self.mirror.bias
        self._spend(await self.mirror.bias.score(self.pair, self.call.body))
        if self.pair.candidate.bias and self.pair.reference.bias:
            await self._report([metric])

    async def _score(self, metric: Metric) -> None:
        if await self.mirror.scorers.score(metric.name, self.call.body, self.pair):
            await self._report([metric])

    async def _judge(self) -> None:
        mirror, pair, judge = self.mirror, self.pair, self.mirror.judge
        if pair.question.is_cut or not judge.takes(mirror.plan):
            return
        counts = judge.is_trusted
        if pair.reference.contents != pair.candidate.contents:
            # Attachments cannot be redacted, and only the reference has seen them already.
            is_reference = mirror.plan.judge == mirror.plan.settings.reference
            detector = mirror.config.setup.policy.detector
            showing = partial(show, pair, detector, attachments=is_reference)
            mirror.state.outbox.report(await judge.review(pair, self._ask, showing, self.size))
        if counts:
            reason = f": {pair.judged.reason}" if pair.judged else ""
            await self._report((e.metric for e in self.gates if e.metric.needs == "judge"), reason)

    async def _ask(self, _: str, messages: list[Message]) -> str | None:
        """It waits out a judge that is busy or down, since a pair left out would bias the rest."""
        mirror, name, pauses = self.mirror, self.mirror.plan.judge, list(_PAUSES_SECONDS)
        target = mirror.upstreams[name].target
        takes_temperature = "temperature" not in target.unsupported
        request = judge_request(
            messages, takes_temperature=takes_temperature, context=target.max_context
        )
        body = encode(request, name)
        size = len(await run_sized(self.size, partial(msgspec.json.encode, body)))
        while mirror.state.is_in(self.epoch):
            call = Call(body=body, size=size, ids=Ids(fresh_id()), mode="judge")
            if mirror.state.has_spent(mirror.plan) or not mirror.has_room(name, call):
                await asyncio.sleep(_SECONDS_FOR_ROOM)
                continue
            text = await mirror.ask(name, call)
            self._spend(call.cost)
            outcome = call.attempts[-1].outcome if call.attempts else "refused"
            if outcome in _ITS_ANSWER or not pauses:
                return text
            await mirror.state.clock.sleep(pauses.pop(0))
        return None


def faults_in(values: dict[str, tuple[float, float]]) -> list[str]:
    """The gates on answers in which the candidate did worse. Mere differing is no fault."""
    worse = (name for name, (reference, candidate) in values.items() if candidate > reference)
    return [each.removesuffix(SCREEN) for each in worse if each not in _NO_FAULTS]
