"""What a candidate did before it was stopped: since when, and to how many customers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, groupby

import msgspec
import sqlalchemy as sa

from modelvouch.quality.registry import SCREEN
from modelvouch.rollout.states import Reading, Standing, looks_worse
from modelvouch.store.counts import Slot, read_epoch, totals

FAILURE = "failure"  # a fault of its own, for every gate on requests that get no answer
_ON_FAILURES = ("unanswered", "errors", "timeouts", "throttled", "all_replies")
_MOST_SLOTS = 5000
_CLEAR_CHANGE = 5.0  # the gain in log likelihood that it takes


class Fault(msgspec.Struct, frozen=True, kw_only=True):
    """Replies in which the candidate did worse than the reference, by one gate."""

    gate: str
    found: int
    checked: int
    estimate: int  # among all that it gave


class Harm(msgspec.Struct, frozen=True, kw_only=True):
    """The counts are from `since` to the stop, and all but the first three are of customers."""

    began: float | None  # None if no request showed the fault
    may_be_earlier: bool  # than the counts that were read, or than its gate's first check
    since: float
    failures: dict[str, int]  # of the candidate, by HTTP status or cause
    faults: list[Fault]
    judges_reasons: dict[str, int]
    met: int  # the candidate
    errors: int
    blank: int
    retried: int  # and then answered by the candidate
    answered_instead: dict[str, int]  # by endpoint


def count_fault(slot: Slot, name: str, *, is_worse: bool, began: float, weight: float = 1) -> None:
    """`weight` is the number of requests that this one stands for."""
    slot.add("checked", name)
    slot.add("checked for", name, weight)
    if is_worse:
        slot.add("worse", name)
        slot.add("worse for", name, weight)
        slot.first[name] = min(began, slot.first.get(name, began))


def count_pair(
    slot: Slot, values: Mapping[str, tuple[float, float]], began: float, weight: float
) -> None:
    for name, (reference, candidate) in values.items():
        if name not in (*_ON_FAILURES, "cost", "leaks"):
            count_fault(slot, name, is_worse=candidate > reference, began=began, weight=weight)


def read_harm(connection: sa.Connection, standing: Standing, gates: list[Reading]) -> Harm | None:
    slots = read_epoch(connection, standing.stopped_in, _MOST_SLOTS) if standing.stopped_in else []
    return harm_of(slots, gates) if slots else None


def harm_of(slots: Sequence[Slot], gates: list[Reading]) -> Harm:
    blamed = [e.name for e in gates if e.rolls_back] or [e.name for e in gates if looks_worse(e)]
    names = dict.fromkeys(
        FAILURE if each in _ON_FAILURES else each for each in blamed or ["errors"]
    )
    onsets = filter(None, (_earliest_onset(slots, name) for name in names))
    began, since, is_change = min(onsets, default=(None, slots[0].at, True))
    sums = totals(each for each in slots if each.at >= since)
    before = [each for each in slots if each.at < since]
    was_unchecked = bool(before) and not names.keys() & totals(before)["checked"]

    def counts(kind: str) -> dict[str, int]:
        ranked = sorted(sums[kind].items(), key=lambda each: -each[1])
        return {str(which): int(count) for which, count in ranked}

    def share(name: str) -> float:
        return sums["worse for"][name] / sums["checked for"][name]

    customers, replies = counts("customer"), sums["reply"].get("", 0)
    faults = [
        Fault(
            gate=name,
            found=(found := int(sums["worse"][name])),
            checked=int(sums["checked"].get(FAILURE if name == "leaks" else name, found)),
            estimate=found if name == "leaks" else max(found, round(replies * share(name))),
        )
        for name in names
        if name != FAILURE and name in sums["worse"]
    ]
    return Harm(
        began=began,
        may_be_earlier=not is_change and (was_unchecked or len(slots) == _MOST_SLOTS),
        since=since,
        failures=counts("failure"),
        faults=faults,
        judges_reasons=counts("reason") if names.keys() & {"judge", "disagreement"} else {},
        met=sum(customers.values()),
        errors=customers.get("error", 0),
        blank=customers.get("blank", 0),
        retried=customers.get("retried", 0),
        answered_instead=counts("instead"),
    )


def _earliest_onset(slots: Sequence[Slot], name: str) -> tuple[float, float, bool] | None:
    """A judge starts late and may read little, so the time when pairs began to differ counts."""
    onset, differing = _onset(slots, name), _onset(slots, name + SCREEN)
    return min(onset, differing) if onset and differing and differing[2] else onset


def _onset(slots: Iterable[Slot], name: str) -> tuple[float, float, bool] | None:
    """The first request of the fault, its slot's time, and whether there was a better time before.

    It is the likeliest point at which the fault's rate rose, so that the odd failure of a healthy
    candidate is not taken for the beginning.
    """
    rows = []
    for at, group in groupby(slots, lambda each: each.at):
        same = list(group)
        checked, worse = (
            sum(e.counts.get((k, name), 0) for e in same) for k in ("checked", "worse")
        )
        rows.append((min(e.first.get(name, math.inf) for e in same), at, checked, worse))
    checked_before, worse_before = ([0.0, *accumulate(row[n] for row in rows)] for n in (2, 3))
    if not (faulty := [n for n, row in enumerate(rows) if row[3]]):
        return None

    def gain(n: int) -> float:
        before = checked_before[n], worse_before[n]
        whole = checked_before[-1], worse_before[-1]
        after = whole[0] - before[0], whole[1] - before[1]
        has_risen = after[1] * before[0] > before[1] * after[0]
        return _fit(*before) + _fit(*after) - _fit(*whole) if has_risen else 0.0

    def is_unusual(n: int) -> bool:
        usual = rows[n][2] * worse_before[n] / max(1.0, checked_before[n])
        return rows[n][3] > usual + 3 * math.sqrt(usual)

    if gain(start := max(faulty, key=gain)) < _CLEAR_CHANGE:
        return rows[faulty[0]][0], rows[faulty[0]][1], False
    if start and is_unusual(start - 1):  # It began toward the end of that slot.
        start -= 1
    return rows[start][0], rows[start][1], True


def _fit(total: float, faults: float) -> float:
    """The binomial log likelihood, at its own rate."""
    return sum(part * math.log(part / total) for part in (faults, total - faults) if part > 0)
