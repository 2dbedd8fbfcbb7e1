"""What every reply of the candidate's shows, and not only those that were mirrored."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from modelvouch.rollout.margins import StageGate
from modelvouch.rollout.observations import Baseline, Miss, Observation, Speed, Tally
from modelvouch.rollout.states import SUSPECT, Reading
from modelvouch.stats.verdicts import Verdict

# A miss adds 1, a failure of both sides takes 1 away, and an answer starts the count again. For
# equal endpoints a run reaches 14 less than once in 10^8 requests, at the worst rate of failure.
MISSES_IN_AN_OUTAGE = 14
_RECENT = 200
_FEWEST_FAILURES = 3
_MOST_OVERFLOW = 0.1
_MUCH_TRAFFIC = 200  # requests
# Why a request gave no pair. Most are outside the share in any stage, so that cause comes last.
_UNPAIRED = {
    "images": "Requests with attachments cannot be redacted, and so are not copied.",
    "state": "Requests with hosted tools, or state that the reference holds, stay there.",
    "room": "Copies find no room in the quota or concurrency, or the prompt is too long.",
    "route": "Those in the share are past a max_context, or go to another endpoint first.",
    "share": "Their sessions are all outside the mirrored share. Requests that are the same are "
    "one session: give each conversation an x-session-id, or raise the share.",
}


class _Rate(msgspec.Struct):
    total: float = 0.0
    failed: float = 0.0

    @property
    def share(self) -> float:
        return self.failed / self.total if self.total else 0.0

    def add(self, total: float, failed: float, *, memory: float = float("inf")) -> None:
        fading = min(1.0, max(0.0, memory - total) / (self.total or 1.0))
        self.total, self.failed = fading * self.total + total, fading * self.failed + failed


def _rates() -> tuple[_Rate, _Rate]:
    return _Rate(), _Rate()


class Replies(msgspec.Struct):
    """Rates are the reference's and then the candidate's."""

    whole: tuple[_Rate, _Rate] = msgspec.field(default_factory=_rates)
    recent: tuple[_Rate, _Rate] = msgspec.field(default_factory=_rates)
    overflowed: int = 0
    misses: int = 0
    unpaired: dict[str, int] = {}  # requests since the last pair, by the cause
    requests: int = 0
    held: int = 0  # of those: kept at the reference by its state

    @property
    def total(self) -> int:
        return round(self.whole[1].total)

    @property
    def why_no_pairs(self) -> str:
        """Sentences, with a space before them, if much traffic has given none."""
        if (requests := sum(self.unpaired.values())) < _MUCH_TRAFFIC:
            return ""
        cause = next(said for name, said in _UNPAIRED.items() if name in self.unpaired)
        return f" The latest {requests:,} requests gave no pair. {cause}"

    def add(self, seen: Observation) -> None:
        if isinstance(seen, Speed):
            self.unpaired.clear()
        elif isinstance(seen, Tally):
            for cause, count in seen.unpaired.items():
                self.unpaired[cause] = self.unpaired.get(cause, 0) + count
            self.whole[1].add(seen.replies, seen.failed)
            self.recent[1].add(seen.replies, seen.failed, memory=_RECENT)
            self.overflowed += seen.overflowed
            self.requests, self.held = self.requests + seen.requests, self.held + seen.held
            if seen.answered:
                self.misses = 0
        elif isinstance(seen, Baseline):
            self.whole[0].add(seen.stands_for, seen.stands_for * seen.failed)
            self.recent[0].add(1, seen.failed, memory=_RECENT)
        elif isinstance(seen, Miss):
            self.misses = max(0, self.misses + (1 if seen.reference_answered else -1))

    def with_outage(self, unanswered: Reading) -> Reading:
        """If the candidate has stopped answering, the gate fails and shows that run of requests."""
        if self.misses < MISSES_IN_AN_OUTAGE or unanswered.rolls_back:
            return unanswered
        return replace(
            unanswered,
            verdict=Verdict.FAIL,
            reference=0.0,
            candidate=1.0,
            interval=(unanswered.rollback_margin, None),
            samples=self.misses,
            waiting_for="",
            rolls_back=True,
            decides=True,
        )

    def readings(self, gates: Mapping[str, StageGate], throttled: Reading) -> list[Reading]:
        """Neither rolls back. Each holds the stage while it is past its margin."""
        readings = [self._failures(gates)] if self.total else []
        if self.overflowed:
            readings.append(self._overflow(throttled, holds="throttled" in gates))
        return readings

    def _failures(self, gates: Mapping[str, StageGate]) -> Reading:
        """While it holds, every request is mirrored, and the gates on pairs settle the matter."""
        (reference, candidate), errors = self.whole, gates.get("errors")
        worse = bool(errors and candidate.share - reference.share > errors.margin)
        if (unanswered := gates.get("unanswered")) and self.recent[1].failed >= _FEWEST_FAILURES:
            worse |= self.recent[1].share - self.recent[0].share > unanswered.margin
        return Reading(
            name="all_replies",
            unit="share",
            reference=reference.share if reference.total else None,
            candidate=candidate.share,
            margin=errors.margin if errors else None,
            samples=self.total,
            waiting_for=SUSPECT if worse else "",
            decides=worse,
        )

    def _overflow(self, throttled: Reading, *, holds: bool) -> Reading:
        """A reference that throttles about as much would have overflowed too, under that load."""
        meant = self.total + self.overflowed
        excused = 0 < (throttled.candidate or 0) <= 2 * (throttled.reference or 0)
        held = holds and not excused and self.overflowed > _MOST_OVERFLOW * meant
        return Reading(
            name="overflow",
            unit="share",
            reference=0.0,
            candidate=self.overflowed / meant,
            margin=_MOST_OVERFLOW if holds else None,
            samples=meant,
            waiting_for="room at the candidate: raise its quota or concurrency" if held else "",
            decides=held,
        )
