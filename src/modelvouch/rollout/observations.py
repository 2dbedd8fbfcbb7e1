"""What workers report to the controller. None of it holds text.

The classes' names are their tags in the store.
"""

from typing import Any, TypeAlias

import msgspec

from modelvouch.quality.proof import Proof

MOST_CHAINING = 1000  # senders that are remembered


class _Observation(msgspec.Struct, kw_only=True, tag=True, gc=False):
    epoch: str
    cost: float = 0.0  # that mirroring added


class Speed(_Observation, kw_only=True, gc=False):
    """One request at both endpoints, reference first, as soon as both have ended or are overdue."""

    session: str  # empty for a request that stands alone
    seconds: tuple[float, float] | None  # None if either failed, which says nothing of speed
    unanswered: tuple[bool, bool]  # failed, overdue or blank
    throttled: tuple[bool, bool] = (False, False)  # if either was, no other gate counts the pair


class Outcome(_Observation, kw_only=True, gc=False):
    """The same request, once both have ended."""

    session: str = ""
    values: dict[str, tuple[float, float]] = {}  # by metric. Empty if they cannot be compared
    unmeasured: list[str] = []  # the metrics whose judge or scorer gave no answer
    agreement: float | None = None
    numbers: list[str] = []  # fingerprints of those that the reference gave unasked
    candidate_numbers: list[str] = []  # likewise
    sides: tuple[dict[str, Any], dict[str, Any]] | None = None  # format 1's form of `values`

    def __post_init__(self) -> None:
        if self.sides:
            reference, candidate = ({"errors": False, "timeouts": False} | e for e in self.sides)
            both = reference.keys() & candidate.keys()
            self.values = {name: (reference[name], candidate[name]) for name in both}


class Tally(_Observation, kw_only=True, gc=False):
    """Requests that were meant for the candidate, mirrored or not."""

    answered: int = 0  # by the candidate, if only at a retry
    replies: int = 0  # customers' requests that it was sent, and did not throttle
    failed: int = 0  # of those: an error, or a blank reply
    overflowed: int = 0  # customers' requests that it had no room for
    unpaired: dict[str, int] = {}  # any of the stage's that gave no pair, by the cause
    requests: int = 0  # all that were bound for the reference
    held: int = 0  # of those: kept there by state that only its provider holds
    chaining: set[str] = set()  # senders that name earlier replies, and are not yet known to

    def add(self, other: "Tally") -> None:
        self.answered += other.answered
        self.replies += other.replies
        self.failed += other.failed
        self.overflowed += other.overflowed
        self.requests += other.requests
        self.held += other.held
        self.chaining |= other.chaining
        for cause, count in other.unpaired.items():
            self.unpaired[cause] = self.unpaired.get(cause, 0) + count


class Baseline(_Observation, kw_only=True, gc=False):
    """The reference's side of a mirrored canary request, to set against the tally."""

    failed: bool
    stands_for: float  # requests, since only a share is mirrored


class Miss(_Observation, kw_only=True, gc=False):
    """The candidate failed, hung or was blank."""

    reference_answered: bool


class Leak(_Observation, kw_only=True, gc=False):
    """A reply with a number that the reference has not given. It counts in any later stage too."""

    rollout: int
    request_id: str  # empty for more pairs on a reply that has been reported, or is explained
    reference_is_down: bool = False
    is_shown: bool = True  # to be a leak, by sending its request again
    pairs: list[tuple[list[str], list[str]]] = []  # from that: each side's fingerprints


class Replayed(_Observation, kw_only=True, gc=False):
    """One dialogue of the data set at both endpoints."""

    dialogue: int
    turns: int  # that both answered
    statistics: tuple[list[int], list[int]]


class Audited(_Observation, kw_only=True, gc=False):
    changed: bool
    passed: bool
    effect: tuple[float, float, float] | None
    reason: str


class Reviewed(_Observation, kw_only=True, gc=False):
    """What the judge did with one real pair, and with the planted ones that were made from it."""

    pairs: int  # that it was sent
    planted: Proof
    was_read: bool  # the real one
    reason: str = ""  # if the candidate lost


class Rated(_Observation, kw_only=True, gc=False):
    """A session's feedback. Its epoch is that of the request, and may have ended."""

    metric: str
    is_candidate: bool
    percent: float  # of sessions that were the candidate's then
    value: float


Observation: TypeAlias = (
    Speed | Outcome | Tally | Baseline | Miss | Leak | Replayed | Audited | Reviewed | Rated
)
