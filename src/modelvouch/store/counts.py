"""Counts of what has happened in each ten seconds, which add up over workers.

Records of attempts are too many to read every few seconds, and a request may fail without any.
"""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeAlias

import msgspec
import sqlalchemy as sa

from modelvouch.clock import Clock
from modelvouch.store.database import Database
from modelvouch.store.recording import AttemptRecord
from modelvouch.store.schema import COUNTS

SLOT_SECONDS, WINDOW_SECONDS = 10, 900
HUNG_UP = 499  # nginx's status for it
_STEP = math.log(1.05)  # between the latencies that are told apart
_NOT_ITS_FAULT = ("ok", "abandoned", "refused", "context_overflow", "filtered")
Key: TypeAlias = tuple[str, str | int]  # what is counted, and which of its kind


class Slot(msgspec.Struct):
    """Of one endpoint, or of one epoch of a rollout."""

    at: float
    subject: str
    counts: dict[Key, float] = {}
    first: dict[str, float] = {}  # when the earliest request with each kind of fault began

    def add(self, kind: str, which: str | int = "", amount: float = 1) -> None:
        self.counts[kind, which] = self.counts.get((kind, which), 0) + amount


_SLOT = msgspec.msgpack.Decoder(Slot)


class TrafficCounts:
    """One worker's. It keeps the latest too, for when the store has failed."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._turn = clock, asyncio.Lock()
        self._slots: dict[tuple[str, float, str], Slot] = {}
        self._unsaved: dict[tuple[str, float, str], Slot] = {}
        self._at, self._until = 0.0, -math.inf

    def slot(self, kind: str, subject: str) -> Slot:
        """The present one, to be added to at once. `kind` is endpoint or epoch."""
        if (elapsed := self._clock.monotonic()) >= self._until:
            now = self._clock.now().timestamp()
            self._at = now // SLOT_SECONDS * SLOT_SECONDS
            self._until = elapsed + self._at + SLOT_SECONDS - now
            for slots in (self._slots, self._unsaved):
                for old in [key for key in slots if key[1] < now - WINDOW_SECONDS]:
                    del slots[old]
        if not (slot := self._slots.get(key := (kind, self._at, subject))):
            slot = self._slots[key] = Slot(self._at, subject)
        self._unsaved[key] = slot
        return slot

    def count_request(self, endpoint: str, status: int) -> None:
        """With the last endpoint that was tried, if any was."""
        self.slot("endpoint", endpoint).add("status", status)

    def count_attempt(self, record: AttemptRecord) -> None:
        slot = self.slot("endpoint", record.endpoint)
        if record.outcome not in _NOT_ITS_FAULT:
            slot.add("failure", failure_of(record))
        elif record.outcome == "ok":
            slot.add("ok")
            if record.mode == "live":
                slot.add("seconds", round(math.log(max(record.seconds, 1e-4)) / _STEP))
        if record.currency:
            slot.add("cost", record.currency, record.cost or 0.0)

    def recent(self) -> list[Slot]:
        return [slot for (kind, _, _), slot in self._slots.items() if kind == "endpoint"]

    async def flush(self, database: Database, member: str) -> None:
        async with self._turn:
            unsaved, self._unsaved = self._unsaved, {}
            rows = [
                {
                    "member": member,
                    "subject": subject if kind == "epoch" else f"endpoint {subject}",
                    "began": datetime.fromtimestamp(at, UTC),
                    "data": msgspec.msgpack.encode(slot),
                }
                for (kind, at, subject), slot in unsaved.items()
            ]
            if not rows:
                return
            insert = database.insert(COUNTS)
            upsert = insert.on_conflict_do_update(
                index_elements=COUNTS.primary_key, set_={"data": insert.excluded.data}
            )
            try:
                await database.run(lambda connection: connection.execute(upsert, rows))
            except BaseException:
                self._unsaved |= unsaved
                raise


def failure_of(record: AttemptRecord) -> str:
    """Its status, unless it had none, or failed after a good one."""
    return f"HTTP {record.status}" if (record.status or 0) >= 300 else record.outcome


def read_recent(connection: sa.Connection, now: float) -> list[Slot]:
    since = COUNTS.c.began > datetime.fromtimestamp(now - WINDOW_SECONDS, UTC)
    query = sa.select(COUNTS.c.data).where(since, COUNTS.c.subject.startswith("endpoint "))
    return list(map(_SLOT.decode, connection.scalars(query)))


def read_epoch(connection: sa.Connection, epoch: str, most: int) -> list[Slot]:
    """The latest, in order of time."""
    query = sa.select(COUNTS.c.data).where(COUNTS.c.subject == epoch)
    found = connection.scalars(query.order_by(COUNTS.c.began.desc()).limit(most)).all()
    return list(map(_SLOT.decode, reversed(found)))


def totals(slots: Iterable[Slot]) -> defaultdict[str, dict[str | int, float]]:
    """By what is counted, and then by which."""
    sums: defaultdict[str, dict[str | int, float]] = defaultdict(dict)
    for slot in slots:
        for (kind, which), amount in slot.counts.items():
            sums[kind][which] = sums[kind].get(which, 0) + amount
    return sums


@dataclass
class Figures:
    """Of some endpoints over some time. The counters are of customers' requests, by status."""

    answered: int = 0
    failed: Counter[int] = field(default_factory=Counter)
    refused: Counter[int] = field(default_factory=Counter)  # for what was wrong with them
    hung_up: int = 0
    good_attempts: int = 0
    bad_attempts: dict[str, int] = field(default_factory=dict)  # copies and retries too
    median_seconds: float | None = None
    p95_seconds: float | None = None
    spent: dict[str, float] = field(default_factory=dict)  # by currency

    @property
    def requests(self) -> int:
        return self.answered + self.failed.total() + self.refused.total() + self.hung_up

    @classmethod
    def of(cls, slots: list[Slot]) -> "Figures":
        sums = totals(slots)
        figures = cls(
            good_attempts=int(sums["ok"].get("", 0)),
            bad_attempts={str(cause): int(n) for cause, n in sums["failure"].items()},
            median_seconds=_quantile(sums["seconds"], 0.5),
            p95_seconds=_quantile(sums["seconds"], 0.95),
            spent={str(currency): amount for currency, amount in sums["cost"].items()},
        )
        for status, count in sorted((int(s), int(n)) for s, n in sums["status"].items()):
            if status < 400:
                figures.answered += count
            elif status == HUNG_UP:
                figures.hung_up += count
            elif status >= 500 or status in (403, 429):
                figures.failed[status] = count
            else:
                figures.refused[status] = count
        return figures


def _quantile(counts: dict[str | int, float], share: float) -> float | None:
    left = share * sum(counts.values())
    for step in sorted(map(int, counts)):
        if (left := left - counts[step]) <= 0:
            return math.exp(step * _STEP)
    return None
