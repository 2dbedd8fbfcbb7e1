"""Telling people of a rollout: its log lines, webhook and gauges, and an archive at its end."""

import asyncio
from functools import partial
from math import inf, nan

import msgspec
import sqlalchemy as sa
from prometheus_client import Gauge

from modelvouch.config.rollout import DAY
from modelvouch.errors import RunError
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.rollouts.state import LocalState
from modelvouch.report.rollout.page import write_archive
from modelvouch.report.rollout.words import describe
from modelvouch.rollout.plan import SEED, RolloutPlan
from modelvouch.rollout.states import ENDED, Decision, Phase
from modelvouch.rollout.status import read_status
from modelvouch.stats.verdicts import Verdict
from modelvouch.store.database import Database
from modelvouch.store.schema import DECISIONS, ROLLOUTS
from modelvouch.telemetry.logs import log, warn
from modelvouch.telemetry.webhooks import Notice, deliver

_SECONDS_TO_TRY_AGAIN = 30.0
_UNANNOUNCED = (
    sa.select(DECISIONS)
    .join(ROLLOUTS, ROLLOUTS.c.id == DECISIONS.c.rollout)
    .where(~DECISIONS.c.announced)
    .order_by(DECISIONS.c.id)
)


class Notifier:
    def __init__(self, state: LocalState, proxy: Proxy, database: Database) -> None:
        self._state, self._proxy, self._database = state, proxy, database
        self._logged = 0  # up to this decision, only the webhook is left to do
        self._not_before = 0.0
        self._blanks: dict[Gauge, float] = {}  # what each that it has set is cleared to

    async def announce(self) -> None:
        """Each decision is sent at least once, in order, for up to a day."""
        state, plan, now = self._state, self._state.plan, self._state.now
        if not plan or (state.standing.is_controlled(now) and not state.is_controller):
            return
        notices, own = [], _UNANNOUNCED.where(ROLLOUTS.c.name == state.name)
        for row in await self._database.run(lambda each: each.execute(own).all()):
            decision = msgspec.convert(row.decision, Decision)
            if row.id > self._logged:
                self._logged = row.id
                await self._record(decision, now)
            mark_sent = partial(self._database.run, partial(_mark_announced, row.id))
            is_old = now >= decision.at + DAY
            notices.append(Notice(describe(decision), row.decision, mark_sent, is_last_try=is_old))
        if not (url := plan.settings.webhook):
            for notice in notices:
                await notice.mark_sent()
        elif now >= self._not_before and not await deliver(url.get_secret_value(), notices, _warn):
            self._not_before = now + _SECONDS_TO_TRY_AGAIN

    async def _record(self, decision: Decision, now: float) -> None:
        config, number = self._proxy.config, decision.rollout
        log(
            "rollout",
            rollout=number,
            name=decision.name,
            phase=decision.after,
            actor=decision.actor,
            reason=decision.reason,
        )
        if decision.after in ENDED and decision.after is not decision.before:
            await self._proxy.accounting.traffic.flush(self._database, self._state.member)
            reading = partial(read_status, now=now, number=number, vault=config.vault)
            # With no samples: they stay in the store, where they are encrypted and purged.
            status = await self._database.run(reading)
            folder = config.setup.config.state_dir / "rollouts" / str(number)
            try:
                await asyncio.to_thread(write_archive, status, folder)
            except (OSError, RunError) as error:
                warn("archive_failed", detail=str(error))

    async def set_gauges(self) -> None:
        """Those of a gate or a rollout that has gone are cleared, so that no alert goes on."""
        plan = self._state.plan
        values = await self._gauges(plan) if plan else {}
        for gauge, blank in self._blanks.items():
            if gauge not in values:
                gauge.set(blank)
        for gauge, value in values.items():
            gauge.set(value)

    async def _gauges(self, plan: RolloutPlan) -> dict[Gauge, float]:
        metrics, settings, name = self._proxy.accounting.metrics, plan.settings, plan.name
        status = await self._database.run(
            partial(read_status, now=self._state.now, name=name, brief=True)
        )
        spent = status.spent_today / (settings.budget.daily_cost or inf)
        values: dict[Gauge, float] = {
            **{metrics.phase.labels(name, each): each is status.phase for each in Phase},
            **{
                metrics.gate_failed.labels(name, e.name): e.verdict is Verdict.FAIL
                for e in status.gates
            },
            metrics.controlled.labels(name): bool(status.controller),
            metrics.budget.labels(name): spent,
        }
        self._blanks |= dict.fromkeys(values, 0.0)
        dataset = settings.replay.dataset.name if settings.replay else ""
        for gate in status.gates:
            source = (dataset, str(SEED)) if gate.name == "bleu" else ("", "")
            for side, value in (("reference", gate.reference), ("candidate", gate.candidate)):
                self._blanks[gauge := metrics.gate.labels(name, gate.name, side, *source)] = nan
                values[gauge] = nan if value is None else value
        return values


def _mark_announced(decision: int, connection: sa.Connection) -> None:
    connection.execute(
        sa.update(DECISIONS).where(DECISIONS.c.id == decision).values(announced=True)
    )


def _warn(problem: str) -> None:
    warn("webhook_failed", detail=problem)
