"""Noting which side each request is on, for the feedback that may follow."""

from typing import NamedTuple

from modelvouch.gateway.proxy.call import Call, label
from modelvouch.gateway.proxy.proxy import ActiveConfig, Proxy
from modelvouch.gateway.proxy.routing import Route, tokens_unless_within
from modelvouch.rollout.ratings import Assignment, key_of
from modelvouch.rollout.sessions import session_id_in
from modelvouch.store.recording import Recorder


class Group(NamedTuple):
    """A session's side is where its place puts it, whichever endpoint answers in the end."""

    name: str  # of the rollout
    epoch: str
    place: float
    percent: float
    canary: Route  # On either side, only requests that would fit it are compared.


class Assignments:
    def __init__(self, proxy: Proxy, rows: Recorder) -> None:
        self._proxy, self._rows = proxy, rows

    def note(self, call: Call, group: Group | None, config: ActiveConfig) -> None:
        ids = call.ids
        session = ids.session or label(session_id_in(call.body))
        row = Assignment(
            created=self._proxy.clock.now(),
            request=key_of(ids.client, ids.request),
            session=key_of(ids.client, session) if session else None,
        )
        if group:
            self._proxy.spawn(self._keep_if_it_fits(call, row, group), config)
        else:
            self._keep(row)

    async def flush(self) -> None:
        await self._rows.flush()

    async def _keep_if_it_fits(self, call: Call, row: Assignment, group: Group) -> None:
        limit = group.canary.limit or 0
        if (await tokens_unless_within(call, group.canary.upstream.target, limit) or 0) <= limit:
            row.epoch, row.unit = group.epoch, key_of(call.ids.client, repr(group.place))
            row.name = group.name
            row.is_candidate, row.percent = group.place < group.percent, group.percent
        self._keep(row)

    def _keep(self, row: Assignment) -> None:
        if not self._rows.add(row):
            self._proxy.accounting.drop(1)
