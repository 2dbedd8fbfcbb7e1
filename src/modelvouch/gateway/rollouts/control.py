"""Following a rollout's phase and stop orders, and controlling it while holding the lease."""

import asyncio
from functools import partial

from modelvouch.errors import RunError
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.state import LocalState
from modelvouch.rollout.actions import Operator
from modelvouch.rollout.control_files import ControlFiles, Presence
from modelvouch.rollout.controller import Controller
from modelvouch.rollout.repository import read_standing
from modelvouch.rollout.states import Standing
from modelvouch.store.database import Database, StoreError
from modelvouch.telemetry.logs import warn


class ControlLoop:
    def __init__(self, state: LocalState, proxy: Proxy, database: Database) -> None:
        self.files = ControlFiles(proxy.config.setup.config.state_dir, state.name)
        self._state, self._proxy, self._database = state, proxy, database
        self._controller: Controller | None = None
        self._turn = asyncio.Lock()
        self._asked_at = float("-inf")
        self._store_takes_writes = self._folder_takes_writes = True
        self._announced: Presence | None = None

    async def take_stop_orders(self) -> None:
        """From the state folder, saying there which were obeyed. It never waits for the store."""
        state = self._state
        state.take_orders(self.files.orders())
        presence = Presence(
            member=state.member,
            store=self._database.name,
            rollout=state.standing.id,
            phase=state.standing.phase,
            reference=state.standing.reference,
            candidate=state.standing.candidate,
            obeyed=state.obeyed,
            peers=tuple(sorted(state.peers)),
            has_plan=bool(state.plan),
            unmoved=state.unmoved(),
        )
        if presence == self._announced:
            return
        try:
            await asyncio.to_thread(self.files.announce, presence)
            self._announced, self._folder_takes_writes = presence, True
        except RunError as error:
            if self._folder_takes_writes:
                warn("state_dir_failing", detail=str(error))
            self._folder_takes_writes = False

    async def follow(self) -> None:
        asked = self._state.clock.monotonic()
        self.adopt(await self._database.run(partial(read_standing, name=self._state.name)), asked)

    def adopt(self, standing: Standing | None, asked: float) -> None:
        """The lease runs from when the store was asked, as its answer may be slow.

        A store that can be read but not written, as on a full disk, could take no rollback. So it
        renews no lease.
        """
        if asked > self._asked_at:
            self._asked_at = asked
            self._state.adopt(standing or Standing(name=self._state.name))
            if self._store_takes_writes:
                self._state.renewed_at = asked

    async def lead(self) -> None:
        """Hand in this worker's observations, and take a step as controller if it may."""
        try:
            await self._step()
        except StoreError:
            self._store_takes_writes = False
            raise
        self._store_takes_writes = True
        if self._state.plan:
            await self.follow()

    async def lead_when_urgent(self) -> None:
        """A leak or an outage does not wait for the next step."""
        await self._state.outbox.urgent.wait()
        self._state.outbox.urgent.clear()
        await self.lead()

    async def _step(self) -> None:
        state, clock = self._state, self._state.clock
        if state.unstored_orders:
            config = self._proxy.config.setup.config
            operator = Operator(config, self._database, "gateway", clock, name=state.name)
            await asyncio.to_thread(operator.catch_up)
        await self._proxy.samples.flush()  # Those behind a decision are stored before it.
        await state.outbox.flush()
        if not (plan := state.plan):
            return
        async with self._turn:
            if not (self._controller and self._controller.plan == plan):
                self._controller = Controller(plan, state.member)
            if not self._controller.may_lead(state.standing, clock):
                return
            try:
                locked = await self._database.run(partial(self._controller.step, clock=clock))
            except BaseException:
                self._controller = None  # Its observations will come again.
                raise
        epoch = locked.standing.epoch
        state.replayed = {epoch: state.replayed.get(epoch, set()).union(locked.evidence.replayed)}

    async def resign(self) -> None:
        await self._state.outbox.flush()
        if self._controller:
            await self._database.run(partial(self._controller.resign, now=self._state.now))
