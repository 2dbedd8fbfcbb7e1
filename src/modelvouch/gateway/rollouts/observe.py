"""What a request says of the endpoints that it was sent to. One rule serves both sides."""

from asyncio import Event
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.native.guard import texts_of
from modelvouch.gateway.proxy.sinks import ReplyBuffer
from modelvouch.guard.leaks import Known, fingerprint
from modelvouch.guard.redaction import restore_reply, strings_in
from modelvouch.quality.metric import Metric
from modelvouch.quality.metrics.availability import LATENCY, THROTTLED, UNANSWERED
from modelvouch.quality.metrics.cost import COST
from modelvouch.quality.metrics.harm import LEAKS
from modelvouch.quality.metrics.similarity import SIMILARITY
from modelvouch.quality.pair import Answer, Pair, Question
from modelvouch.rollout.margins import live_values
from modelvouch.rollout.observations import Baseline, Miss, Outcome, Speed, Tally
from modelvouch.rollout.states import Standing
from modelvouch.wire.chat import Body

_SHORTEST_SILENCE_SECONDS = 1.0  # that a client gives up on
_ANY = Question(messages=[])
_NO_FAULT = frozenset({"ok", "abandoned", "rate_limited"})


@dataclass(frozen=True, slots=True)
class Leg:
    """One side's call, which may still be under way."""

    call: Call
    endpoint: str
    kept: ReplyBuffer
    ended: Event = field(default_factory=Event)

    def result(self) -> "LegResult":
        """As things stand. Once it has ended this reads its reply, which may take a thread."""
        return LegResult(self)


class LegResult:
    """A failure counts even if a retry or another endpoint made up for it."""

    def __init__(self, leg: Leg) -> None:
        call, has_ended = leg.call, leg.ended.is_set()
        self.call, self.has_output = call, leg.kept.output_at is not None
        self.attempts = [each for each in call.attempts if each.endpoint == leg.endpoint]
        outcomes = [each.outcome for each in self.attempts]
        if leg.endpoint in call.unfit_for:
            outcomes.append("refused")
        if len(outcomes) > 1:  # A refusal that rewording cured is none.
            outcomes = [each for each in outcomes[:-1] if each != "refused"] + outcomes[-1:]
        self.outcomes, self.last = outcomes, outcomes[-1] if outcomes else ""
        # If it was not, or a stop took the call back, that was the gateway's doing.
        self.was_asked = bool(outcomes) and not call.was_cancelled
        self.was_throttled = "rate_limited" in outcomes
        self.failed = not _NO_FAULT.issuperset(outcomes)
        was_cut_off = "banned" in call.flags  # by the guard, and not by its client
        self.was_abandoned = has_ended and outcomes == ["abandoned"] and not was_cut_off
        is_its_own = has_ended and self.attempts and call.attempts[-1] is self.attempts[-1]
        # All that it wrote, if only before it failed.
        self.said = said = leg.kept.transcript() if is_its_own else None
        is_whole = self.last == "ok" or was_cut_off
        self.reply = said.choices[0] if said and said.choices and is_whole else None
        self.is_blank = bool(said and self.last == "ok" and said.is_blank)
        self.has_answered = self.reply is not None and not self.is_blank

    @property
    def may_be_down(self) -> bool:
        """For a call that ended with no answer. Throttling and moderation are signs of life."""
        if not self.was_asked or self.last in ("rate_limited", "filtered"):
            return False
        if self.was_abandoned:
            return not self.has_output and self.seconds_spent >= _SHORTEST_SILENCE_SECONDS
        return True

    @property
    def seconds_spent(self) -> float:
        return sum(each.seconds for each in self.attempts)

    def seconds(self, patience: float) -> float | None:
        """At least, for one that timed out or is overdue. None if it failed in another way."""
        if not self.failed:
            return min(self.attempts[-1].seconds or patience, patience)
        return next(
            (min(e.seconds, patience) for e in self.attempts if e.outcome == "timeout"), None
        )

    def numbers(self, request: Body, prompts: Sequence[str] = ()) -> set[str]:
        """Fingerprints of the phones, ids and cards that it gave, and no prompt did."""
        if not (self.said and self.said.numbers):
            return set()
        # Not all of a request in another protocol is in its translation.
        written = texts_of(self.call.native) if self.call.native else ()
        known = Known(chain(strings_in([request, self.call.body, *prompts]), written))
        return {fingerprint(each) for each in self.said.numbers if each not in known}

    def answer(self, *, leaks: bool) -> Answer:
        """Once it has ended."""
        answer = Answer(failed=self.failed, timed_out="timeout" in self.outcomes, leaks=leaks)
        if self.reply and (said := self.said):
            costs = [each.cost for each in self.attempts if each.cost is not None]
            answer.cost = sum(costs) if costs else None
            answer.choices, answer.is_whole = said.choices, not said.is_cut
            if hidden := self.call.hidden:  # The other side may have seen the values themselves.
                is_json = bool(question_of(self.call.body).response_format)
                answer.choices = [restore_reply(e, hidden, is_json=is_json) for e in said.choices]
            if self.call.has_our_limit and self.reply.finish_reason == "length":
                answer.is_whole = False
            answer.holds_personal_data = said.holds_personal_data
        answer.is_blank = self.is_blank
        return answer

    def tally(self, epoch: str, *, had_a_customer: bool) -> Tally:
        """For the candidate's."""
        tally = Tally(epoch=epoch, answered=int(self.has_answered))
        if had_a_customer and self.was_asked and not (self.was_throttled or self.was_abandoned):
            tally.replies, tally.failed = 1, int(self.failed or self.is_blank)
        return tally

    def baseline(self, epoch: str, stands_for: float) -> Baseline | None:
        """For the reference's, of a mirrored canary request."""
        if not self.was_asked or self.was_throttled:
            return None
        return Baseline(epoch=epoch, failed=self.failed or self.is_blank, stands_for=stands_for)

    def miss(self, epoch: str) -> Miss | None:
        """For the reference's, of a request that the candidate did not answer."""
        if not self.was_asked or self.was_throttled or self.was_abandoned:
            return None
        return Miss(epoch=epoch, reference_answered=self.has_answered and not self.failed)


class ResultPair(NamedTuple):
    """One request at both endpoints."""

    reference: LegResult
    candidate: LegResult
    live: LegResult  # whichever of them the client waits for

    def speed(self, standing: Standing, session: str) -> Speed | None:
        """As soon as both have ended, or are overdue."""
        reference, candidate, live = self
        if not (reference.was_asked and candidate.was_asked):
            return None
        patience, counts_overdue = standing.patience, True
        if live.was_abandoned:
            # Both are cut where the client left. If it left a long silence, that was no answer.
            left = live.attempts[-1]
            counts_overdue = left.first_chunk_seconds is None and left.seconds > standing.line > 0
            patience = min(patience, left.seconds)
        is_throttled = reference.was_throttled or candidate.was_throttled
        # A blank reply comes soon, which is no speed.
        is_timed = counts_overdue and not is_throttled and reference.is_blank == candidate.is_blank

        def so_far(result: LegResult) -> Answer:
            seconds = result.seconds(patience)
            return Answer(
                failed=result.failed,
                is_blank=result.is_blank,
                is_overdue=counts_overdue and (seconds or 0) >= patience,
                was_throttled=result.was_throttled,
                seconds=seconds if is_timed else None,
            )

        pair = Pair(question=_ANY, reference=so_far(reference), candidate=so_far(candidate))
        return Speed(
            epoch=standing.epoch,
            session=session,
            seconds=LATENCY.measure(pair),
            unanswered=UNANSWERED.measure(pair) or (False, False),
            throttled=THROTTLED.measure(pair) or (False, False),
        )

    def outcome(
        self, epoch: str, session: str, metrics: Iterable[Metric], prompts: Sequence[str] = ()
    ) -> tuple[Outcome, Pair | None]:
        """Once both have ended, but for metrics that await a second answer. With any pair."""
        reference, candidate, live = self
        numbers = [each.numbers(live.call.body, prompts) for each in (reference, candidate)]
        outcome = Outcome(epoch=epoch, session=session, numbers=sorted(numbers[0]))
        outcome.candidate_numbers = sorted(numbers[1])
        was_throttled = reference.was_throttled or candidate.was_throttled
        if live.was_abandoned or was_throttled or not (reference.was_asked and candidate.was_asked):
            return outcome, None
        pair = Pair(
            question=question_of(live.call.body),
            reference=reference.answer(leaks=bool(numbers[0])),
            candidate=candidate.answer(leaks=bool(numbers[1])),
        )
        pair.question.is_cut = (
            "trunc" in candidate.call.flags and "trunc" not in reference.call.flags
        )
        metrics = [each for each in metrics if not each.awaits_second(pair)]
        outcome.values = live_values(pair, [*metrics, LEAKS, COST])
        if similarity := SIMILARITY.values(pair):
            outcome.agreement = similarity[1]
        return outcome, pair


def question_of(body: Body) -> Question:
    """Its tools include those that are offered in the older way, as `functions`."""
    tools, functions = (
        each if isinstance(each := body.get(name), list) else [] for name in ("tools", "functions")
    )
    described = [*functions, *(each.get("function") for each in tools if isinstance(each, dict))]
    wanted = body.get("response_format")
    is_json = isinstance(wanted, dict) and wanted.get("type") in ("json_object", "json_schema")
    return Question(
        messages=body["messages"],
        tools=[e for e in described if isinstance(e, dict) and isinstance(e.get("name"), str)],
        response_format=wanted if is_json else None,
    )
