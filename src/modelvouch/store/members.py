"""What the workers on one database tell each other."""

import msgspec
import sqlalchemy as sa

from modelvouch.store.database import Database
from modelvouch.store.schema import MEMBERS

# What a worker spent counts against a quota for this long, even if it has gone.
_REMEMBERED_SECONDS = 60


class Use(msgspec.Struct, frozen=True):
    """Of one endpoint, in the last minute."""

    requests: int
    tokens: int
    paused_until: float  # as the endpoint asked, in Unix time


async def exchange(
    database: Database, member: str, report: dict[str, Use], now: float
) -> list[dict[str, Use]]:
    """Leave this worker's report, and take the others'."""
    values = {"seen": now, "report": msgspec.to_builtins(report)}
    upsert = database.insert(MEMBERS).values(member=member, **values)

    def work(connection: sa.Connection) -> list[dict[str, Use]]:
        connection.execute(upsert.on_conflict_do_update(index_elements=["member"], set_=values))
        connection.execute(sa.delete(MEMBERS).where(MEMBERS.c.seen < now - _REMEMBERED_SECONDS))
        others = sa.select(MEMBERS.c.report).where(MEMBERS.c.member != member)
        return msgspec.convert(list(connection.scalars(others)), list[dict[str, Use]])

    return await database.run(work)
