"""What the workers on one database tell each other."""

import msgspec
import sqlalchemy as sa

from modelvouch.store.database import Database
from modelvouch.store.schema import MEMBERS

# What a worker spent counts against a quota for this long, even if it has gone.
_REMEMBERED_SECONDS = 60


class Use(msgspec.Struct, frozen=True):
    """Of one endpoint in the last minute, or under `rollout_key`, how a rollout stands."""

    requests: int = 0
    tokens: int = 0
    paused_until: float = 0.0  # as the endpoint asked, in Unix time
    obeyed: tuple[str, ...] = ()  # the ids of orders to stop
    unmeasured: str = ""  # why the rollout cannot measure its candidate
    has_left: bool = False  # the worker has shut down


Reports = dict[str, dict[str, Use]]  # by worker, and then by endpoint


def rollout_key(name: str) -> str:
    return f"rollout {name}"


def read_reports(connection: sa.Connection, now: float) -> Reports:
    recent = MEMBERS.c.seen.between(now - _REMEMBERED_SECONDS, now + _REMEMBERED_SECONDS)
    rows = connection.execute(sa.select(MEMBERS.c.member, MEMBERS.c.report).where(recent))
    return msgspec.convert({row.member: row.report for row in rows}, Reports)


def running(reports: Reports) -> Reports:
    return {
        member: report
        for member, report in reports.items()
        if not any(each.has_left for each in report.values())
    }


async def exchange(database: Database, member: str, report: dict[str, Use], now: float) -> Reports:
    """Leave this worker's report, and take the others'."""
    values = {"seen": now, "report": msgspec.to_builtins(report)}
    upsert = database.insert(MEMBERS).values(member=member, **values)

    def work(connection: sa.Connection) -> Reports:
        connection.execute(upsert.on_conflict_do_update(index_elements=["member"], set_=values))
        connection.execute(sa.delete(MEMBERS).where(MEMBERS.c.seen < now - _REMEMBERED_SECONDS))
        return {
            name: each for name, each in read_reports(connection, now).items() if name != member
        }

    return await database.run(work)
