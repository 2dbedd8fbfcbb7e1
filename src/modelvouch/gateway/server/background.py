"""What a worker does beside answering: records, health, shared quotas and retention."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime, timedelta

import sqlalchemy as sa

from modelvouch.gateway.api.admin import WorkerStatus
from modelvouch.gateway.proxy import health
from modelvouch.gateway.proxy.proxy import Proxy
from modelvouch.gateway.proxy.routing import RouteCancelled
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.gateway.rollouts.registry import Rollouts
from modelvouch.gateway.rollouts.runtime import Job
from modelvouch.rollout.status import UNMEASURED
from modelvouch.store import members
from modelvouch.store.database import Database, StoreError
from modelvouch.store.recording import purge
from modelvouch.store.schema import (
    ASSIGNMENTS,
    ATTEMPTS,
    COUNTS,
    RATINGS,
    READINGS,
    REPLIES,
    TRAFFIC,
)
from modelvouch.store.traffic import RETENTION_SECONDS
from modelvouch.telemetry.logs import log, log_bug, warn

_TICK_SECONDS = 0.5
_PURGE_SECONDS = 60.0
_LAST_FLUSH_SECONDS = 10.0


class BackgroundJobs:
    def __init__(
        self, status: WorkerStatus, proxy: Proxy, rollouts: Rollouts, database: Database
    ) -> None:
        self._status, self._proxy, self._database = status, proxy, database
        self._rollouts = rollouts
        self._accounting, self._clock = proxy.accounting, proxy.clock
        self._reported_dropped = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Each runs apart, so that one that is stuck holds up no other."""
        jobs: tuple[Job, ...] = (
            (self.write_records, _TICK_SECONDS),
            (self.write_counts, _TICK_SECONDS),
            (self.share_quotas, _TICK_SECONDS),
            (self.tidy, _TICK_SECONDS),
            (self.purge, lambda: max(1, min(_PURGE_SECONDS, *self._retentions().values()))),
            (self.check_health, lambda: self._proxy.config.setup.settings.health.interval),
        )
        tasks: list[asyncio.Task[None]] = []

        def repeat(job: Job) -> None:
            tasks.append(asyncio.create_task(_repeat(*job)))

        async with self._rollouts.attending(repeat):
            try:
                await self.share_quotas()  # A stop waits for every worker that the store lists.
                await self.tidy()
                for job in jobs:
                    repeat(job)
                yield
            finally:
                await self._finish([*tasks, *self._proxy.tasks])

    async def _finish(self, tasks: list[asyncio.Task[None]]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        with suppress(TimeoutError, StoreError):
            async with asyncio.timeout(_LAST_FLUSH_SECONDS):
                await self.write_records()
                await self.write_counts()
                await self._rollouts.assignments.flush()
                for rollout in self._rollouts:
                    await rollout.control.resign()
                await self.share_quotas(has_left=True)
        self._accounting.drop(len(self._accounting.recorder.waiting))
        self._report_dropped()

    async def write_records(self) -> None:
        try:
            recorders = self._accounting.recorder, self._proxy.samples, self._proxy.traffic.rows
            if any(each.waiting for each in recorders):
                for each in recorders:
                    await each.flush()
                self._note_store("")
        except StoreError as error:
            self._note_store(str(error))

    async def write_counts(self) -> None:
        await self._accounting.traffic.flush(self._database, self._status.member)

    async def share_quotas(self, *, has_left: bool = False) -> None:
        upstreams = self._proxy.config.routing.upstreams
        pacers = {name: each.pacer for name, each in upstreams.items()}
        now, report = self._clock.now().timestamp(), {}
        for rollout in self._rollouts:
            key = members.rollout_key(rollout.name)
            report[key] = members.Use(obeyed=rollout.state.obeyed, unmeasured=rollout.unmeasured)
            for name, each in rollout.mirror.upstreams.items() if rollout.mirror else ():
                pacers[f"copies of {key} to {name}"] = each.pacer
        for name, pacer in pacers.items():
            report[name] = members.Use(
                *pacer.used(),
                paused_until=now + pacer.paused_seconds if pacer.paused_seconds else 0.0,
                is_down=name in upstreams and upstreams[name].is_down,
                has_left=has_left,
            )
        try:
            others = await members.exchange(self._database, self._status.member, report, now)
        except StoreError as error:
            self._note_store(str(error))
            return
        if not self._accounting.recorder.waiting:
            self._note_store("")
        now, peers = self._clock.now().timestamp(), members.running(others)
        for rollout in self._rollouts:
            rollout.state.peers = peers
        for name, pacer in pacers.items():
            uses = [each[name] for each in others.values() if name in each]
            pacer.elsewhere = sum(e.requests for e in uses), sum(e.tokens for e in uses)
            pacer.pause(max((each.paused_until - now for each in uses), default=0.0))

    async def tidy(self) -> None:
        metrics = self._accounting.metrics
        metrics.in_progress.set(self._status.load.requests)
        metrics.waiting.set(len(self._accounting.recorder.waiting))
        metrics.store_up.set(not self._status.store_problem)
        for rollout in self._rollouts:
            for cause in UNMEASURED:
                metrics.unmeasured.labels(rollout.name, cause).set(cause == rollout.unmeasured)
        for name, upstream in self._proxy.config.routing.upstreams.items():
            metrics.up.labels(name).set(upstream.healthy)
            metrics.open.labels(name).set(upstream.breaker.is_open)
        self._report_dropped()
        await self._proxy.close_retired()

    async def purge(self) -> None:
        for column, seconds in self._retentions().items():
            await purge(self._database, column, self._clock.now() - timedelta(seconds=seconds))

    def _retentions(self) -> dict[sa.Column[datetime], float]:
        store = self._proxy.config.setup.store
        return {
            READINGS.c.taken: store.retention,
            ATTEMPTS.c.started: store.retention,
            ASSIGNMENTS.c.created: store.retention,
            COUNTS.c.began: store.retention,
            RATINGS.c.created: store.retention,
            REPLIES.c.created: store.replies.retention,
            TRAFFIC.c.created: min(RETENTION_SECONDS, store.replies.retention),
        }

    async def check_health(self) -> None:
        config = self._proxy.config
        settings = config.setup.settings.health
        upstreams = self._rollouts.in_use() if settings.enabled else []

        async def check(upstream: Upstream) -> None:
            with suppress(RouteCancelled):
                async with AsyncExitStack() as stack:
                    for name, plan in self._rollouts.plans.items():
                        if upstream.name == plan.settings.candidate:
                            await stack.enter_async_context(
                                self._rollouts[name].state.on_stop.scope()
                            )
                    await health.check(upstream, settings, self._proxy)

        for each in config.routing.upstreams.values():
            if each not in upstreams:
                each.healthy = True
        with config:
            await asyncio.gather(*map(check, upstreams))

    def _note_store(self, problem: str) -> None:
        if problem and not self._status.store_problem:
            warn("store_failing", detail=problem)
        elif self._status.store_problem and not problem:
            log("store_recovered")
        self._status.store_problem = problem

    def _report_dropped(self) -> None:
        if (dropped := self._accounting.dropped) > self._reported_dropped:
            warn("records_dropped", count=dropped - self._reported_dropped, total=dropped)
            self._reported_dropped = dropped


async def _repeat(job: Callable[[], Awaitable[None]], seconds: float | Callable[[], float]) -> None:
    while True:
        waited = 0.0
        while (left := (seconds() if callable(seconds) else seconds) - waited) > 0:
            await asyncio.sleep(step := min(left, 1.0))
            waited += step
        try:
            await job()
        except StoreError:
            pass  # Writing records and sharing quotas report that.
        except Exception:
            log_bug()
