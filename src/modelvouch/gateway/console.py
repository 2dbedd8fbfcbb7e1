"""What an operator can read and do under `/admin/`, whichever server carries it."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypeVar

import msgspec
import sqlalchemy as sa

from modelvouch.errors import InputError, RunError
from modelvouch.gateway.proxy.errors import GatewayError
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.gateway.rollouts.runtime import RolloutRuntime
from modelvouch.report.rollout.dashboard import Overview, dashboard_view, pairs_view
from modelvouch.rollout.actions import STOPS, Operator, Seen
from modelvouch.rollout.control_files import Order
from modelvouch.rollout.scope import choose_name
from modelvouch.rollout.states import RUNNING, Event
from modelvouch.rollout.status import UNMEASURED, Status, read_status, status_of
from modelvouch.rollout.stopping import stop
from modelvouch.store import members
from modelvouch.store.counts import read_recent
from modelvouch.store.database import Database, StoreError
from modelvouch.store.replies import count_by_gate

_SECONDS_FOR_THE_STORE = 2.5  # The page gives up on the gateway after 5.
_SECONDS_ALIVE = 10.0  # since a worker was heard from
T = TypeVar("T")


class _Action(msgspec.Struct, forbid_unknown_fields=True):
    reason: str = ""  # for pause, rollback and kill
    override: str = ""  # for start, approve and resume
    stage: int | None = None  # that is being approved
    state: str | None = None  # from the status that the operator saw
    plan: str | None = None  # likewise, on the dashboard


class _PairsWanted(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
    gate: Annotated[str, msgspec.Meta(pattern=r"^[\w:. -]*$")] = ""
    page: Annotated[int, msgspec.Meta(ge=0, lt=10**6)] = 0
    until: Annotated[float, msgspec.Meta(ge=0, lt=2**33)] = 0.0  # so that later ones shift no page


@dataclass(frozen=True)
class Console:
    proxy: Proxy
    rollouts: Rollouts
    database: Database
    store_problem: Callable[[], str]

    @property
    def _now(self) -> float:
        return self.proxy.clock.now().timestamp()

    async def view(self) -> str:
        """With no store, it is what this worker knows, and stops still work."""
        now, problem = self._now, self.store_problem()
        upstreams, vault = self.proxy.config.routing.upstreams, self.proxy.config.vault
        own = {n: members.Use(is_down=e.is_down) for n, e in upstreams.items()}
        overview = Overview(
            now=now,
            models={name: each.endpoint.model for name, each in upstreams.items()},
            in_use=[each.name for each in self.rollouts.in_use()],
            plans=self.rollouts.plans,
            workers=[own],
            slots=[
                msgspec.structs.replace(e, counts=dict(e.counts))
                for e in self.proxy.accounting.traffic.recent()
            ],
            statuses=[status_of(each.state.standing, now) for each in self.rollouts],
        )

        def read(connection: sa.Connection) -> Overview:
            names = [each.name for each in overview.statuses]
            found = [read_status(connection, now, name=each, vault=vault) for each in names]
            if problem:  # It can be read, but nothing in it is recent, nor has it taken a stop.
                pairs = zip(found, overview.statuses, strict=True)
                found = [stored if stored.state == here.state else here for stored, here in pairs]
                return msgspec.structs.replace(overview, statuses=found)
            reports = members.running(members.read_reports(connection, now, _SECONDS_ALIVE))
            slots, workers = read_recent(connection, now), list(reports.values()) or [own]
            return msgspec.structs.replace(overview, statuses=found, slots=slots, workers=workers)

        try:
            overview = await self._soon(read)
        except StoreError as error:
            problem = problem or str(error)
        statuses = [_blaming_the_store(each) if problem else each for each in overview.statuses]
        overview = msgspec.structs.replace(overview, store_problem=problem, statuses=statuses)
        return await asyncio.to_thread(dashboard_view, overview)

    async def pairs(self, query: Mapping[str, str]) -> str:
        try:
            wanted = msgspec.convert(dict(query), _PairsWanted, strict=False)
        except ValueError as error:
            raise GatewayError(
                400, "invalid_request", f"The query is not valid. {error}."
            ) from None
        now, vault = self._now, self.proxy.config.vault
        until = wanted.until or now

        def read(connection: sa.Connection) -> Callable[[], str]:
            status = read_status(connection, now, number=wanted.id, brief=True)
            counts = count_by_gate(connection, wanted.id, until)
            samples = vault.page(connection, wanted.id, until, wanted.gate, wanted.page)
            return partial(pairs_view, status, samples, counts, wanted.gate, wanted.page, until)

        with _as_gateway_errors():
            return await asyncio.to_thread(await self._soon(read))

    async def status(self, query: Mapping[str, str], samples: int = 0) -> bytes:
        name, vault = self._rollout(query).name, self.proxy.config.vault if samples else None
        reading = partial(read_status, now=self._now, name=name, vault=vault, samples=samples)
        with _as_gateway_errors():
            status = await self.database.run(reading)
        return msgspec.json.encode(_blaming_the_store(status) if self.store_problem() else status)

    async def act(self, verb: str, query: Mapping[str, str], body: bytes, sender: str) -> bytes:
        try:
            action = msgspec.json.decode(body or b"{}", type=_Action)
        except (ValueError, RecursionError) as error:
            message = f"The body is not an action. {error}."
            raise GatewayError(400, "invalid_request", message) from None
        rollout, seen = self._rollout(query), Seen(action.state, action.plan)
        state, actor = rollout.state, f"admin API, from {sender}"
        config, clock = self.proxy.config.setup.config, self.proxy.clock
        operator = Operator(config, self.database, actor, clock, state.plan, state.name, seen)
        with _as_gateway_errors():
            if verb in STOPS:
                await self._check_before_a_stop(rollout, seen)
                return await _stop(Order.new(Event(verb), actor, _cut(action.reason)), operator)
            approve = partial(operator.approve, stage=action.stage)
            act = approve if verb == "approve" else getattr(operator, verb)
            await asyncio.to_thread(act, _cut(action.override))
            await rollout.control.follow()
            state.outbox.urgent.set()  # The candidate is sent nothing until a controller is there.
        return await self.status(query)

    async def _check_before_a_stop(self, rollout: RolloutRuntime, seen: Seen) -> None:
        """This worker may be the one that is behind. If the store cannot say, the stop goes on."""
        if seen.state not in (None, rollout.state.standing.state):
            with suppress(TimeoutError, StoreError):
                async with asyncio.timeout(_SECONDS_FOR_THE_STORE):
                    await rollout.control.follow()
                seen.check(rollout.state.standing)

    def _rollout(self, query: Mapping[str, str]) -> RolloutRuntime:
        known = [each.name for each in self.rollouts]
        try:
            return self.rollouts[choose_name(query.get("name"), self.rollouts.plans, known)]
        except InputError as error:
            message = str(error).replace("--name", "?name=NAME")
            raise GatewayError(400, "invalid_request", message, param="name") from None

    async def _soon(self, work: Callable[[sa.Connection], T]) -> T:
        try:
            async with asyncio.timeout(_SECONDS_FOR_THE_STORE):
                return await self.database.run(work)
        except TimeoutError:
            raise StoreError(f"The store {self.database.name} is not answering.") from None


@contextmanager
def _as_gateway_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        param = "override" if "--override" in str(error) else None
        raise GatewayError(409, "not_possible", str(error), param=param) from None
    except RunError as error:
        raise GatewayError(503, "store_unavailable", str(error)) from None


def _blaming_the_store(status: Status) -> Status:
    """A store that takes no writes shows no controller either, which is not the cause."""
    if status.phase not in RUNNING:
        return status
    return msgspec.structs.replace(
        status, unmeasured=UNMEASURED["store"], stage_seconds_left=None, seconds_left=None
    )


def _cut(said: str) -> str:
    return said.strip()[:1000]


async def _stop(order: Order, operator: Operator) -> bytes:
    folders = [operator.config.state_dir]
    stopped = await asyncio.to_thread(stop, order, operator.name, folders, operator)
    try:
        return msgspec.json.encode(stopped.status)
    except RunError as error:
        raise GatewayError(503, "not_confirmed", str(error)) from None
