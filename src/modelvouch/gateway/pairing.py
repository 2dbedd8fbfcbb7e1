"""One live request and its copy, side by side, and what the controller is told of them."""

import asyncio
from dataclasses import dataclass, field
from random import random

from modelvouch.endpoints.counting import attachments
from modelvouch.evaluation.scores import jaccard
from modelvouch.evaluation.validity import calls_are_valid
from modelvouch.gateway.call import Call
from modelvouch.gateway.copies import send_copy, shadow_copy, spent_on, was_limited
from modelvouch.gateway.refusals import Refusal
from modelvouch.gateway.routing import Route
from modelvouch.gateway.sampling import make_sample, reply_text
from modelvouch.gateway.sinks import Kept
from modelvouch.gateway.steering import Course
from modelvouch.gateway.worker import Generation, Worker
from modelvouch.guard.leaks import inspect_reply
from modelvouch.guard.redaction import strings_in
from modelvouch.guard.refusals import is_refusal
from modelvouch.rollout.observations import Leak, Outcome, Side, Speed
from modelvouch.rollout.plan import Plan
from modelvouch.store.attempts import AttemptRecord
from modelvouch.wire.chat import Body, Reply

_MOST_PAIRS, _MOST_BYTES = 512, 64 * 2**20  # in progress in one worker
_SHORT_BYTES = 2**14


@dataclass
class _Leg:
    """One side's call. A failure counts even if a retry or another endpoint made up for it."""

    call: Call
    endpoint: str
    kept: Kept
    done: "asyncio.Future[Refusal | None]"
    reply: Reply | None = field(default=None, init=False)

    @property
    def attempts(self) -> list[AttemptRecord]:
        return [each for each in self.call.attempts if each.endpoint == self.endpoint]

    @property
    def outcomes(self) -> list[str]:
        """A refusal that rewording cured is none."""
        *earlier, last = [each.outcome for each in self.attempts] or ["passed_over"]
        return [each for each in earlier if each != "refused"] + [last]

    @property
    def failed(self) -> bool:
        return any(each not in ("ok", "abandoned") for each in self.outcomes)

    @property
    def was_abandoned(self) -> bool:
        """By its client. A stream that the guard cut off is still judged, since it may leak."""
        cut_off = "banned" in self.call.flags
        return self.done.done() and self.outcomes == ["abandoned"] and not cut_off

    def read(self) -> Reply | None:
        """Its reply, unless another endpoint gave that."""
        own = self.call.attempts and self.call.attempts[-1].endpoint == self.endpoint
        return self.kept.reply() if own else None

    def seconds(self, patience: float) -> float | None:
        """At least, for one that timed out or is overdue. None if it failed in another way."""
        if not self.failed:
            return min(self.attempts[-1].seconds or patience, patience)
        return next(
            (min(e.seconds, patience) for e in self.attempts if e.outcome == "timeout"), None
        )


class Pairing:
    def __init__(
        self,
        worker: Worker,
        generation: Generation,
        plan: Plan,
        call: Call,
        kept: Kept,
        course: Course,
    ) -> None:
        self._worker, self._generation, self._plan = worker, generation, plan
        self._standing, self._course = worker.steering.standing, course
        self._is_shadow = course.mirror == "shadow"
        names = plan.settings.reference, plan.settings.candidate
        live, self._other = names if self._is_shadow else names[::-1]
        self._live = _Leg(call, live, kept, asyncio.get_running_loop().create_future())

    def begin(self, first: Route) -> None:
        """The copy leaves with the live request, so that both meet the same weather."""
        load, call = self._worker.load, self._live.call
        if first.upstream.name != self._live.endpoint or (
            not self._is_shadow and first.rule != "canary"
        ):
            return
        if self._is_shadow and attachments(call.body["messages"]):
            return  # An image cannot be redacted.
        if load.pairs >= _MOST_PAIRS or load.paired_bytes + call.size > _MOST_BYTES:
            self._worker.metrics.shed.inc()
            return
        load.pairs, load.paired_bytes = load.pairs + 1, load.paired_bytes + call.size
        self._worker.spawn(self._run(), self._generation)

    def end(self) -> None:
        self._live.done.set_result(None)

    async def _run(self) -> None:
        worker, live, generation = self._worker, self._live.call, self._generation
        mirror, usual = generation.mirrors[self._other], generation.routing.upstreams[self._other]
        copy = Call(
            body=live.body, size=live.size, ids=live.ids, mode="baseline", stream=live.stream
        )
        sending = None
        try:
            if self._is_shadow:
                detector = generation.setup.policy.detector
                copy = await shadow_copy(live.body, live.size, live.ids, mirror.target, detector)
            kept = Kept()
            sending = asyncio.create_task(send_copy(worker, copy, kept, mirror, usual))
            await self._compare(_Leg(copy, self._other, kept, sending))
        finally:
            worker.load.pairs -= 1
            worker.load.paired_bytes -= live.size
            if sending and sending.cancel():
                await asyncio.wait([sending])
            for record in copy.attempts:
                record.flags = copy.flags
                worker.books.keep(record)

    async def _compare(self, copy: _Leg) -> None:
        legs = (self._live, copy) if self._is_shadow else (copy, self._live)
        epoch, session, report = (
            self._standing.epoch,
            self._course.session,
            self._worker.steering.report,
        )
        await asyncio.wait([each.done for each in legs], timeout=self._standing.patience)
        if not self._says_nothing(copy):
            report(self._speed(legs))
        await asyncio.wait([legs[1].done])
        if not legs[0].done.done():  # An overdue reference cannot excuse what the candidate said.
            await self._look_for_a_leak(legs[1])
            await asyncio.wait([legs[0].done])
        if self._says_nothing(copy) or self._live.was_abandoned:
            sides, agreement, leaks = None, None, False
        elif self._live.call.size + copy.kept.size + self._live.kept.size > _SHORT_BYTES:
            sides, agreement, leaks = await asyncio.to_thread(self._judge, legs)
        else:
            sides, agreement, leaks = self._judge(legs)
        if leaks:
            self._report_leak()
        cost = spent_on(copy.call)
        if sides:
            cost += await self._keep_and_weigh(legs, sides, leaks=leaks)
        report(Outcome(epoch=epoch, cost=cost, session=session, sides=sides, agreement=agreement))

    async def _look_for_a_leak(self, candidate: _Leg) -> None:
        if not candidate.was_abandoned and (reply := candidate.read()):
            detector, known = (
                self._generation.setup.policy.detector,
                strings_in(self._live.call.body),
            )
            if (await asyncio.to_thread(inspect_reply, detector, reply_text(reply), known)).leaks:
                self._report_leak()

    def _report_leak(self) -> None:
        standing, request = self._standing, self._live.call.ids.request
        self._worker.steering.report(
            Leak(epoch=standing.epoch, rollout=standing.id, request_id=request)
        )

    def _says_nothing(self, copy: _Leg) -> bool:
        """A copy that was shed, or that cannot fit, is the gateway's doing."""
        refusal = copy.done.result() if copy.done.done() else None
        unsent = (
            refusal
            and not copy.attempts
            and refusal.code in ("rate_limit_exceeded", "context_length_exceeded")
        )
        return was_limited(copy.call) or bool(unsent)

    def _speed(self, legs: tuple[_Leg, _Leg]) -> Speed:
        patience, live = self._standing.patience, self._live
        gave_up = False
        if live.was_abandoned:
            # Both are cut where the client left. If it left a long silence, that was no answer.
            left = live.attempts[-1]
            gave_up = left.first_chunk_seconds is None and left.seconds > self._standing.line > 0
            patience = min(patience, left.seconds)
        ours, theirs = (each.seconds(patience) for each in legs)
        counts_overdue = gave_up or not live.was_abandoned
        late = [
            each.failed or (counts_overdue and (seconds or 0) >= patience)
            for each, seconds in zip(legs, (ours, theirs), strict=True)
        ]
        known = ours is not None and theirs is not None and counts_overdue
        return Speed(
            epoch=self._standing.epoch,
            session=self._course.session,
            seconds=(ours or 0, theirs or 0) if known else None,
            unanswered=(late[0], late[1]),
        )

    def _judge(self, legs: tuple[_Leg, _Leg]) -> tuple[tuple[Side, Side], float | None, bool]:
        """Both sides, how alike their replies are, and whether the candidate's leaks."""
        detector, sides, leaks = self._generation.setup.policy.detector, [], False
        known = [self._live.call.body, legs[1].call.body, ""]
        for leg in legs:
            side = Side(errors=leg.failed, timeouts="timeout" in leg.outcomes)
            last = leg.call.attempts[-1] if leg.call.attempts else None
            leg.reply = leg.read()
            if leg.reply and last:
                text, tools = reply_text(leg.reply), _tools_of(leg.call)
                side.pii, leaks = inspect_reply(detector, text, strings_in(known))
                side.refusals = is_refusal(text) or leg.reply.finish_reason == "content_filter"
                side.tool_calls = not calls_are_valid(tools, leg.reply)
                side.cost, side.tokens = last.cost, last.input_tokens + last.output_tokens
                known[-1] = text
            sides.append(side)
        ours, theirs = (each.reply for each in legs)
        agreement = jaccard(reply_text(ours), reply_text(theirs)) if ours and theirs else None
        return (sides[0], sides[1]), agreement, leaks and theirs is not None

    async def _keep_and_weigh(
        self, legs: tuple[_Leg, _Leg], sides: tuple[Side, Side], *, leaks: bool
    ) -> float:
        """Stores a sample and adds the bias detector's view. Returns what that cost."""
        worker, candidate = self._worker, legs[1].call
        if self._is_shadow and sides[1].pii:
            candidate.flag("shadow_block")
            worker.metrics.blocks.labels("shadow_block").inc()
        if leaks:
            candidate.flag("leak")
        replies = {each.endpoint: each.reply for each in legs}
        detector = self._generation.setup.policy.detector
        if leaks or random() < self._plan.settings.keep_replies:
            worker.keep(
                make_sample(candidate, replies, detector, worker.clock.now(), self._standing.id)
            )
        weigher = self._generation.bias
        if not (
            weigher
            and all(replies.values())
            and "bias" in self._plan.stage_of(self._standing).gates
        ):
            return 0.0
        (sides[0].bias, sides[1].bias), cost = await weigher.weigh(
            [e.text for e in replies.values() if e]
        )
        return cost


def _tools_of(call: Call) -> list[Body]:
    tools = call.body.get("tools")
    described = (
        (each.get("function") for each in tools if isinstance(each, dict))
        if isinstance(tools, list)
        else ()
    )
    return [
        each for each in described if isinstance(each, dict) and isinstance(each.get("name"), str)
    ]
