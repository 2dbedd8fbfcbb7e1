"""Where a rollout stands, and every way in which that can change."""

from enum import StrEnum
from typing import Any, Literal, TypeAlias

import msgspec

from modelvouch.config.rollout import DAY, DEFAULT
from modelvouch.quality.proof import Proof
from modelvouch.rollout.scope import Scope
from modelvouch.stats.verdicts import Verdict


class Phase(StrEnum):
    IDLE = "idle"
    SHADOW = "shadow"
    CANARY = "canary"
    PAUSED = "paused"
    COMPLETE = "complete"
    ROLLED_BACK = "rolled_back"
    KILLED = "killed"


class Event(StrEnum):
    START = "start"
    PROMOTE = "promote"
    FINISH = "finish"
    PAUSE = "pause"
    RESUME = "resume"
    ROLLBACK = "rollback"
    KILL = "kill"


LEASE_SECONDS = 4.0  # of the controller
_CLOCK_SKEW_SECONDS = 10.0
SUSPECT = "the latest traffic to be settled, since it looks worse"
JudgePace: TypeAlias = Literal["open", "settled", "worse"]  # how the judge's gates stand
THE_STAGES_OWN = None  # shadow or canary, as the stage that is entered says
TRANSITIONS: dict[tuple[Phase, Event], Phase | None] = {
    (Phase.IDLE, Event.START): THE_STAGES_OWN,
    (Phase.IDLE, Event.KILL): Phase.KILLED,
    (Phase.SHADOW, Event.PROMOTE): THE_STAGES_OWN,
    (Phase.SHADOW, Event.FINISH): Phase.COMPLETE,
    (Phase.SHADOW, Event.PAUSE): Phase.PAUSED,
    (Phase.SHADOW, Event.ROLLBACK): Phase.ROLLED_BACK,
    (Phase.SHADOW, Event.KILL): Phase.KILLED,
    (Phase.CANARY, Event.PROMOTE): THE_STAGES_OWN,
    (Phase.CANARY, Event.FINISH): Phase.COMPLETE,
    (Phase.CANARY, Event.PAUSE): Phase.PAUSED,
    (Phase.CANARY, Event.ROLLBACK): Phase.ROLLED_BACK,
    (Phase.CANARY, Event.KILL): Phase.KILLED,
    (Phase.PAUSED, Event.RESUME): THE_STAGES_OWN,
    (Phase.PAUSED, Event.ROLLBACK): Phase.ROLLED_BACK,
    (Phase.PAUSED, Event.KILL): Phase.KILLED,
    (Phase.COMPLETE, Event.START): THE_STAGES_OWN,
    (Phase.COMPLETE, Event.PAUSE): Phase.PAUSED,
    (Phase.COMPLETE, Event.ROLLBACK): Phase.ROLLED_BACK,
    (Phase.COMPLETE, Event.KILL): Phase.KILLED,
    (Phase.ROLLED_BACK, Event.START): THE_STAGES_OWN,
    (Phase.ROLLED_BACK, Event.KILL): Phase.KILLED,
    (Phase.KILLED, Event.START): THE_STAGES_OWN,
}
RUNNING = (Phase.SHADOW, Phase.CANARY)
STOPPED = (Phase.ROLLED_BACK, Phase.KILLED)
ENDED = (Phase.COMPLETE, *STOPPED)


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """One gate. The interval and the margins are of the candidate's value less the reference's."""

    name: str
    verdict: Verdict = Verdict.INCONCLUSIVE
    unit: str = ""  # of the two values: share, seconds, or none
    reference: float | None = None
    candidate: float | None = None
    relative: bool = False  # the interval and the margins are shares of the reference's value
    interval: tuple[float | None, float | None] = (None, None)
    margin: float | None = None
    rollback_margin: float | None = None
    samples: int = 0
    waiting_for: str = ""
    rolls_back: bool = False
    decides: bool = True  # False for a figure that is only reported
    seconds_left: float | None = None  # until it passes, if traffic goes on as it has
    most_percent: float | None = None  # past which it keeps a canary from opening
    note: str = ""

    @property
    def gap(self) -> float | None:
        """The plain estimate of the difference."""
        if self.reference is None or self.candidate is None:
            return None
        gap = self.candidate - self.reference
        return gap / max(self.reference, 1e-300) if self.relative else gap


def unsettled(gates: list[Reading]) -> list[Reading]:
    return [each for each in gates if each.decides and each.verdict is not Verdict.PASS]


def looks_worse(gate: Reading) -> bool:
    return gate.decides and (gate.waiting_for == SUSPECT or gate.verdict is Verdict.FAIL)


class Stop(msgspec.Struct, frozen=True):
    phase: Phase
    reason: str


class Move(msgspec.Struct, frozen=True, kw_only=True):
    """Where a completed rollout has taken an endpoint's traffic."""

    reference: str
    reference_model: str
    candidate: str
    candidate_model: str
    max_context: int | None
    scope: Scope = Scope()


class LeakCounts(msgspec.Struct, kw_only=True):
    """Of replies with a number that is in no request, and that the reference had not given."""

    bets: tuple[float, float] = (0.0, 0.0)  # on the candidate's being the side that has one
    differences: int = 0  # pairs in which one side alone had
    sessions: list[str] = []  # the latest of those
    pairs: int = 0
    references: int = 0  # pairs in which the reference had
    epoch: str = ""  # that the rest is of
    requests: list[str] = []  # ids of the latest in which the candidate had
    candidates: int = 0  # how many there were
    excess: float = 0.0  # of those, over what the reference's rate accounts for
    answers_since: int = 0


class Standing(msgspec.Struct, kw_only=True):
    """Times are Unix seconds."""

    format: int = 1
    id: int = 0  # counts the starts of all rollouts in the store
    name: str = DEFAULT
    scope: Scope = Scope()
    phase: Phase = Phase.IDLE
    stage: int = 0  # from 1, and one past the last when complete
    reason: str = "No rollout has been started."
    reference: str = ""
    candidate: str = ""
    plan: dict[str, str] = {}  # a digest of each part
    stops: dict[str, Stop] = {}  # by `candidate_digests`
    titles: list[str] = []  # of the stages
    epoch: str = ""  # evidence counts only in the one that it was gathered in
    entered: float = 0.0
    paused: float = 0.0
    paused_in: Phase | None = None
    controller: str = ""
    lease: float = 0.0  # the controller's, until then
    line: float = 0.0  # the reference's recent 95th percentile of latency
    suspicious: bool = False
    short_of_pairs: bool = False  # a canary is, after its hold
    diagnosing_until: float = 0.0
    incident: tuple[float, float] | None = None
    day: int = 0
    spent: float = 0.0  # on mirroring, that day
    percent: float | None = None  # how far a stage that opens in steps has opened
    stage_seconds_left: float | None = None
    seconds_left: float | None = None  # with the later stages' holds
    leaks: LeakCounts = msgspec.field(default_factory=LeakCounts)
    stopped: float | None = None  # when it was rolled back or killed
    stopped_in: str = ""  # the epoch
    currency: str | None = None  # of both endpoints' prices
    diagnosis: list[Reading] = []  # on the copies made since then
    numbers: dict[str, int] = {}  # how often the reference gave each unasked, by fingerprint
    notes: tuple[str, ...] = ()  # the plan's
    unmovable: float = 0.0  # the share of this stage's requests that state kept at the reference
    proof: Proof = msgspec.field(default_factory=Proof)  # of the judge, in this stage
    judged: int = 0  # real pairs that it has read in this stage
    judged_today: int = 0  # real and planted
    judge_pace: JudgePace = "open"
    # These outlive the rollout.
    vetted: str = ""  # the digest of the candidate that was last allowed to answer customers
    moves: dict[str, Move] = {}  # by reference
    chaining: list[str] = []  # clients that name earlier replies, each with the model it asks for
    obeyed: dict[str, bool] = {}  # the latest stop orders by id, and whether each was possible

    @property
    def state(self) -> str:
        """Differs after every transition."""
        return f"{self.id}.{self.stage}.{self.phase}.{self.epoch}.{self.paused:.0f}"

    @property
    def is_past_its_stages(self) -> bool:
        """Complete, or stopped since."""
        return self.stage > len(self.titles)

    def is_controlled(self, now: float) -> bool:
        """A lease far in the future was written by a clock that was wrong."""
        return now < self.lease <= now + LEASE_SECONDS + _CLOCK_SKEW_SECONDS

    def is_diagnosing(self, now: float) -> bool:
        return self.stopped is not None and now < self.diagnosing_until

    def has_spent(self, daily_cost: float | None, now: float) -> bool:
        return bool(daily_cost and self.spent >= daily_cost and self.day == now // DAY)

    def watched_until(self, now: float) -> float:
        """When a controller last had the stage in view."""
        return min(now, max(self.lease, self.entered))

    @property
    def patience(self) -> float:
        """Seconds after which a call is overdue."""
        return max(10.0, 3 * self.line)


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    """A transition, or a warning that changed nothing, with the evidence that it acted on."""

    at: float
    rollout: int
    name: str = DEFAULT
    event: str
    before: Phase
    after: Phase
    stage: int
    actor: str
    reason: str
    gates: list[Reading] = []
    details: dict[str, Any] = {}
