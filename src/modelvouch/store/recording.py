"""Rows, the queue in which they wait for the database, and deleting them when they are old."""

import asyncio
from collections import deque
from datetime import datetime
from functools import partial
from itertools import chain, count, islice

import msgspec
import sqlalchemy as sa
from msgspec.structs import astuple

from modelvouch.store.database import Database

_BATCH, _AT_ONCE = 1000, 100


class QueuedRow(msgspec.Struct, kw_only=True, gc=False):
    member: str = ""  # the worker that wrote it
    sequence: int = 0


class AttemptRecord(QueuedRow, kw_only=True, gc=False):
    """One request sent upstream, as a row of `attempts`. It never holds a message's text."""

    started: datetime
    request_id: str
    session_id: str | None = None
    trace_id: str | None = None
    ab_test: str | None = None
    client: str | None = None
    mode: str
    rule: str
    route: str
    request_type: str
    endpoint: str
    model: str
    version: str = ""
    number: int = 1
    outcome: str = "abandoned"
    status: int | None = None
    upstream_request_id: str | None = None
    seconds: float = 0.0
    first_chunk_seconds: float | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False
    cost: float | None = None
    currency: str | None = None
    flags: str = ""


class Recorder:
    """Holds a bounded number of records, and gives one up only when the database has it."""

    def __init__(self, database: Database, table: sa.Table, member: str, capacity: int) -> None:
        self.waiting: deque[QueuedRow] = deque()
        self._database, self._member, self._capacity = database, member, capacity
        self._table, self._numbers, self._turn = table, count(), asyncio.Lock()

    def add(self, record: QueuedRow, *, urgent: bool = False) -> bool:
        """False if there was no room. Urgent records may fill twice the capacity."""
        if len(self.waiting) >= (2 * self._capacity if urgent else self._capacity):
            return False
        record.member, record.sequence = self._member, next(self._numbers)
        self.waiting.append(record)
        return True

    async def flush(self) -> None:
        """Write what is waiting now."""
        async with self._turn:
            for _ in range(0, len(self.waiting), _BATCH):
                batch = list(islice(self.waiting, _BATCH))
                await self._database.run(partial(self._write, batch))
                for _ in batch:
                    self.waiting.popleft()

    def _write(self, batch: list[QueuedRow], connection: sa.Connection) -> None:
        """Straight to the driver: SQLAlchemy's own work on a row costs more than the insert.

        Rows are prepared a hundred at a time, so that the event loop never waits long for this
        thread. SQLite takes each hundred as one statement, which it runs without Python's lock.
        """
        dialect, names = connection.dialect, batch[0].__struct_fields__
        types = (self._table.c[name].type.dialect_impl(dialect) for name in names)
        converters = [each.bind_processor(dialect) for each in types]
        is_sqlite = dialect.name == "sqlite"
        columns = ", ".join(map(dialect.identifier_preparer.quote, names))
        marks = f"({', '.join(['?' if is_sqlite else '%s'] * len(names))})"
        for start in range(0, len(batch), _AT_ONCE):
            values = list(chain.from_iterable(map(astuple, batch[start : start + _AT_ONCE])))
            for place, convert in enumerate(converters):
                if convert:
                    values[place :: len(names)] = map(convert, values[place :: len(names)])
            rows = len(values) // len(names)
            listed = ", ".join([marks] * rows) if is_sqlite else marks
            # A batch whose commit went through unseen is sent again.
            sql = (
                f"INSERT INTO {self._table.name} ({columns}) VALUES {listed} ON CONFLICT DO NOTHING"
            )
            each_row = zip(*[iter(values)] * len(names), strict=True)
            connection.exec_driver_sql(sql, tuple(values) if is_sqlite else list(each_row))


async def purge(database: Database, column: sa.Column[datetime], before: datetime) -> int:
    """Delete the rows that are older, in steps that keep no writer waiting for long."""
    key = column.table.primary_key.columns
    oldest = sa.select(*key).where(column < before).limit(5 * _BATCH)
    step, total = sa.delete(column.table).where(sa.tuple_(*key).in_(oldest)), 0
    while deleted := await database.run(lambda connection: connection.execute(step).rowcount):
        total += deleted
    return total
