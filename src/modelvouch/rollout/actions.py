"""What an operator can do. Each acts on the store itself, so none needs a gateway to be up."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec

from modelvouch.clock import Clock
from modelvouch.config.loading import Config
from modelvouch.config.rollout import DEFAULT
from modelvouch.errors import InputError
from modelvouch.rollout import requirements
from modelvouch.rollout.control_files import ControlFiles, Order
from modelvouch.rollout.controller import roll_back
from modelvouch.rollout.gates.decide import waits
from modelvouch.rollout.gates.opening import is_opening
from modelvouch.rollout.gates.state import StageEvidence
from modelvouch.rollout.plan import RolloutPlan, make_plan
from modelvouch.rollout.repository import LockedRollout, read_standing, read_standings
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import RUNNING, Event, Phase, Stop, unsettled
from modelvouch.stats.verdicts import Verdict
from modelvouch.store.database import Database

STOPS = ("pause", "rollback", "kill")
ACTIONS = ("start", "approve", "resume", *STOPS)
_REMEMBERED_ORDERS = 50


@dataclass(frozen=True)
class Operator:
    config: Config
    database: Database
    actor: str
    clock: Clock
    plan: RolloutPlan | None = None  # else it is made from the config, but never in order to stop
    name: str = DEFAULT  # of the rollout

    @property
    def _files(self) -> ControlFiles:
        return ControlFiles(self.config.state_dir, self.name)

    def start(self, override: str = "") -> None:
        plan = self.plan or make_plan(self.config, self.name)
        stops = self.catch_up()
        results = requirements.gather(self.config, plan, self.database)
        with self._locked() as locked:
            locked.check(Event.START)
            _check_stop(locked, plan, override)
            requirements.check(results, override)
            self._move(locked, Event.START, "Started.", override, plan, results)
        self._files.lift(stops)

    def approve(self, override: str = "", *, stage: int | None = None) -> None:
        """`stage` guards against approving a later one than the operator was looking at."""
        plan = self.plan or make_plan(self.config, self.name)
        self.catch_up()
        with self._locked() as locked:
            locked.check(Event.PROMOTE)
            standing, waiting = locked.standing, unsettled(locked.gates)
            if stage not in (None, standing.stage):
                raise InputError(f"The rollout has moved on to stage {standing.stage}. Look again.")
            if changes := plan.changes_from(standing):
                raise InputError(
                    f"This config has changed since the rollout began: {', '.join(changes)}."
                )
            if failed := [each.name for each in waiting if each.verdict is Verdict.FAIL]:
                raise InputError(
                    f"These gates have failed, which nothing overrides: {', '.join(failed)}."
                )
            objections = waits(waiting)
            if not locked.gates or not standing.is_controlled(locked.now):
                objections = ["no gateway is judging this stage"]
            if locked.now < standing.entered + plan.stage_of(standing).settings.hold:
                objections.append("the stage's hold is not over")
            if is_opening(standing, locked.evidence):
                objections.append(f"the canary needs more traffic at {standing.percent:g}%")
            if objections and not override:
                raise InputError(
                    f"Not yet: {'; '.join(objections)}. To go on anyway, give --override REASON."
                )
            self._move(locked, Event.PROMOTE, "Approved.", override, plan)

    def resume(self, override: str = "") -> None:
        """With a changed plan, it starts again from the first stage."""
        plan = self.plan or make_plan(self.config, self.name)
        stops = self.catch_up()
        with self.database.transaction() as connection:
            before = read_standing(connection, self.name)
        # A change that has been undone since has still cost the evidence.
        changed = before.phase is Phase.PAUSED and (plan.changes_from(before) or not before.epoch)
        results = requirements.gather(self.config, plan, self.database) if changed else []
        with self._locked() as locked:
            locked.check(Event.RESUME)
            standing = locked.standing
            if changed:
                _check_stop(locked, plan, override)
                requirements.check(results, override)
                standing.stage = 1
                locked.begin(plan)
            else:
                stage = plan.stage_of(standing).settings
                lasted = standing.paused - standing.entered
                # Time spent paused is no part of a hold. A stage that ran out of time gets more.
                standing.entered = locked.now - (
                    stage.hold if lasted >= stage.max_duration else lasted
                )
            self._move(locked, Event.RESUME, "Resumed.", override, plan, results)
        self._files.lift(stops)

    def catch_up(self) -> list[str]:
        """Store the stops that were ordered on this machine, and give their ids."""
        orders = self._files.orders()
        for order in orders:
            with suppress(InputError):
                self.obey(order)
        return [each.id for each in orders]

    def obey(self, order: Order) -> None:
        """Once, however many workers bring the same order."""
        with self._locked() as locked:
            standing, problem = locked.standing, None
            if not standing.obeyed.get(order.id):
                try:
                    self._stop(locked, order)
                except InputError as error:
                    problem = error
                latest = [*standing.obeyed.items(), (order.id, not problem)]
                standing.obeyed = dict(latest[-_REMEMBERED_ORDERS:])
        if problem:
            raise problem

    def _stop(self, locked: LockedRollout, order: Order) -> None:
        standing, settings = locked.standing, self.config.settings.named_rollouts.get(self.name)
        if order.id in standing.obeyed:
            locked.check(order.event)
        elif order.event is Event.PAUSE:
            locked.move(Event.PAUSE, order.actor, order.reason)
        elif order.event is Event.ROLLBACK and standing.phase is not Phase.ROLLED_BACK:
            roll_back(locked, order.actor, order.reason)
        elif order.event is Event.ROLLBACK and standing.is_diagnosing(locked.now):
            standing.diagnosing_until = 0.0
            locked.note("diagnosis_ended", "The candidate gets no more copies.", order.actor)
        elif order.event is Event.KILL and standing.phase is not Phase.KILLED:
            if standing.phase is Phase.IDLE:
                if not settings:
                    raise InputError("There is no rollout, and so no candidate to kill.")
                standing.id, standing.scope = locked.next_id(), Scope.of(settings)
                standing.reference, standing.candidate = settings.reference, settings.candidate
            locked.move(Event.KILL, order.actor, order.reason)

    def notice_changes(self, *, starting: bool) -> None:
        """For a gateway that has read its config. A replica may not differ from those running."""
        with self._locked() as locked:
            standing = locked.standing
            changes = self.plan.changes_from(standing) if self.plan else []
            if not (changes and standing.phase in (*RUNNING, Phase.COMPLETE)):
                return
            if starting and standing.is_controlled(locked.now):
                raise InputError(
                    f"A gateway that is running this rollout differs in: {', '.join(changes)}. "
                    "Give every replica the same config. To change it, pause the rollout first."
                )
            locked.move(Event.PAUSE, self.actor, f"The config changed: {', '.join(changes)}.")
            locked.evidence, locked.gates, standing.epoch = StageEvidence(), [], ""

    def _move(
        self,
        locked: LockedRollout,
        event: Event,
        said: str,
        override: str,
        plan: RolloutPlan,
        results: object = (),
    ) -> None:
        reason = f"{said} Override: {override}" if override else said
        locked.move(
            event,
            self.actor,
            reason,
            plan,
            requires=msgspec.to_builtins(results),
            override=override,
        )

    @contextmanager
    def _locked(self) -> Iterator[LockedRollout]:
        with self.database.transaction() as connection:
            locked = LockedRollout(connection, self.clock.now().timestamp(), self.name)
            yield locked
            if locked.standing.id:
                locked.save()


def _check_stop(locked: LockedRollout, plan: RolloutPlan, override: str) -> None:
    """Under another name, the same move of the same traffic is no new one."""
    standing = locked.standing
    stop = plan.stop_in(standing)
    for other in read_standings(locked.connection).values():
        if other.id > standing.id and other.scope.overlaps(plan.scope):
            stop = stop or plan.stop_in(other)
    if standing.phase is Phase.KILLED and not standing.plan:  # before any start
        stop = Stop(standing.phase, standing.reason)
    if stop and not override:
        raise InputError(
            f"The last move to this candidate was {stop.phase.replace('_', ' ')}: {stop.reason} "
            "To try again, say why with --override REASON."
        )
