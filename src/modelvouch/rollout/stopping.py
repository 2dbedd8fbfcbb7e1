"""Pause, rollback and kill: by every way there is, and done only when the gateways have obeyed."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from modelvouch.clock import Clock
from modelvouch.config.rollout import is_rollout_name
from modelvouch.config.salvage import Salvaged
from modelvouch.errors import InputError, ModelvouchError, RunError
from modelvouch.rollout.actions import Operator
from modelvouch.rollout.control_files import ControlFiles, Order, Presence, attended
from modelvouch.rollout.repository import read_standings
from modelvouch.rollout.scope import choose_name
from modelvouch.rollout.states import TRANSITIONS
from modelvouch.rollout.status import Status, read_status
from modelvouch.store.database import Database, StoreError
from modelvouch.store.members import read_reports, running

_SECONDS_TO_OBEY = 6.0
_SECONDS_BETWEEN_LOOKS = 0.05


@dataclass
class StopOutcome:
    """What a stop has achieved."""

    order: Order
    name: str  # of the rollout
    stored: Status | None = None  # None if the store did not take the order
    workers: list[Presence] = field(default_factory=list)  # on this machine, which have obeyed
    obeyed: set[str] = field(default_factory=set)  # by name, on any machine
    unreached: set[str] = field(default_factory=set)
    unmoved: list[str] = field(default_factory=list)  # what still leads to the candidate here
    warnings: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        """Without the store, as much of it as a worker here knows. Raises if the stop may fail."""
        if self.unmoved:
            raise RunError(
                f"The {self.order.event} is recorded, but requests still reach the candidate by "
                f"{', '.join(self.unmoved)}. With no `rollout` in its config, a gateway obeys no "
                "pause, and needs the old endpoint for a rollback or kill. Change those and reload."
            )
        if self.unreached:
            raise RunError(
                f"These gateway workers have not confirmed the {self.order.event}: "
                f"{', '.join(sorted(self.unreached))}. {len(self.obeyed)} others have obeyed. "
                "Run the command on their machines too, or shut them down."
            )
        if self.stored and not (self.stored.stages or self.obeyed):
            raise RunError(
                f"The {self.order.event} is recorded, but no gateway has obeyed it: none is "
                "running on this config's store, and no rollout was ever started there. If one is "
                "running, give the --config that its gateway uses."
            )
        if self.stored:
            return self.stored
        if not self.workers:
            raise RunError(
                f"The {self.order.event} is not confirmed: no gateway is running on this machine, "
                "and the store did not take it. A gateway that starts here will obey it."
            )
        worker = self.workers[0]
        return Status(
            id=worker.rollout,
            name=self.name,
            phase=worker.phase,
            stage=None,
            reason=self.order.reason,
            reference=worker.reference,
            candidate=worker.candidate,
            stages=[],
            gates=[],
            controller=None,
            spent_today=0.0,
            incident=None,
            decisions=[],
        )


def name_to_stop(given: str | None, found: Salvaged, database: Database | None) -> str:
    """The running gateways know better than a half-edited file, and the store is asked last."""
    here = [each for folder in found.state_dirs for each in attended(folder).items()]
    running = [name for name, workers in here if any(each.has_plan for each in workers)]
    configured = [*found.config.settings.named_rollouts] if found.config else []
    names, others = dict.fromkeys(running + configured), [name for name, _ in here]
    if given in (*names, *others) or (given is None and names):
        return choose_name(given, names, others)
    with suppress(StoreError):
        if database and database.is_current():
            with database.transaction() as connection:
                return choose_name(given, names, [*others, *read_standings(connection)])
    is_possible = given and is_rollout_name(given) and not (names or others)
    return given if given and is_possible else choose_name(given, names, others)


def stop(
    order: Order, name: str, state_dirs: Sequence[Path], operator: Operator | None
) -> StopOutcome:
    """`operator` is None if the config does not say where the store is."""
    stopped, files = StopOutcome(order, name), [ControlFiles(each, name) for each in state_dirs]
    here = list(filter(None, _workers(files).values()))
    problems = []
    for each in files:
        try:
            each.order(order)
        except RunError as error:
            problems.append(error)
    is_filed = len(problems) < len(files)
    stopped.warnings += map(str, problems)
    if operator and here and all(each.store != operator.database.name for each in here):
        stopped.warnings.append(
            f"This config names the store {operator.database.name}, and the running gateway uses "
            f"{here[0].store}."
        )
        operator = None
    try:
        if operator:
            operator.database.migrate()
            operator.obey(order)
    except (ModelvouchError, OSError) as error:
        # A store that was swapped for its backup may be in another phase than its gateways are.
        possible = any((each.phase, order.event) in TRANSITIONS for each in here)
        if not is_filed or (isinstance(error, InputError) and not possible):
            for each in files:
                each.lift([order.id])
            raise
        stopped.warnings.append(f"{error} The {order.event} holds on this machine meanwhile.")
        operator = None
    _await_workers(stopped, files, operator)
    return stopped


def _workers(files: list[ControlFiles]) -> dict[str, Presence | None]:
    return {name: worker for each in files for name, worker in each.workers().items()}


def _await_workers(
    stopped: StopOutcome, files: list[ControlFiles], operator: Operator | None
) -> None:
    order, deadline = stopped.order, time.monotonic() + _SECONDS_TO_OBEY
    clock = operator.clock if operator else Clock()
    while True:
        local, listed = _workers(files), None
        here = list(filter(None, local.values()))
        stopped.workers = [each for each in here if order.id in each.obeyed]
        stopped.unmoved = list(dict.fromkeys(route for each in here for route in each.unmoved))
        stopped.obeyed |= {each.member for each in stopped.workers}
        if operator:
            with suppress(StoreError), operator.database.transaction() as connection:
                now = clock.now().timestamp()
                stopped.stored = read_status(connection, now, name=stopped.name)
                listed = running(read_reports(connection, now))
        for name, report in (listed or {}).items():
            if any(order.id in each.obeyed for each in report.values()):
                stopped.obeyed.add(name)
        known = {peer for each in here for peer in each.peers} if listed is None else set(listed)
        waiting = {each.member for each in here} - stopped.obeyed
        elsewhere = known - set(local) - stopped.obeyed
        stopped.unreached = waiting | elsewhere
        if not (waiting or (elsewhere and operator)) or time.monotonic() > deadline:
            break
        time.sleep(_SECONDS_BETWEEN_LOOKS)
