"""What a worker does beside answering: records, health, shared quotas and retention."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from modelvouch.gateway import health
from modelvouch.gateway.worker import Worker
from modelvouch.store import members
from modelvouch.store.attempts import purge
from modelvouch.store.database import StoreError
from modelvouch.store.schema import ATTEMPTS
from modelvouch.telemetry.logs import log, log_bug, warn

_TICK_SECONDS = 0.5
_PURGE_SECONDS = 600.0
_LAST_FLUSH_SECONDS = 10.0


class Chores:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._reported_dropped = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Each runs apart, so that one that is stuck holds up no other."""
        worker = self._worker
        chores = (
            (self.write_records, lambda: _TICK_SECONDS),
            (self.share_quotas, lambda: _TICK_SECONDS),
            (self.tidy, lambda: _TICK_SECONDS),
            (self.purge, lambda: min(_PURGE_SECONDS, max(1, worker.current.setup.store.retention))),
            (self.check_health, lambda: worker.current.setup.settings.health.interval),
        )
        await self.tidy()
        tasks = [asyncio.create_task(repeat(*each)) for each in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(TimeoutError, StoreError):
                async with asyncio.timeout(_LAST_FLUSH_SECONDS):
                    await self.write_records()
            worker.books.drop(len(worker.books.recorder.waiting))
            self._report_dropped()

    async def write_records(self) -> None:
        worker = self._worker
        try:
            if worker.books.recorder.waiting:
                await worker.books.recorder.flush()
                self._note_store("")
        except StoreError as error:
            self._note_store(str(error))

    async def share_quotas(self) -> None:
        worker = self._worker
        pacers = {name: each.pacer for name, each in worker.current.routing.upstreams.items()}
        now = worker.clock.now().timestamp()
        report = {
            name: members.Use(*pacer.used(), pacer.paused_seconds and now + pacer.paused_seconds)
            for name, pacer in pacers.items()
        }
        try:
            others = await members.exchange(worker.database, worker.member, report, now)
        except StoreError as error:
            self._note_store(str(error))
            return
        if not worker.books.recorder.waiting:
            self._note_store("")
        now = worker.clock.now().timestamp()
        for name, pacer in pacers.items():
            uses = [each[name] for each in others if name in each]
            pacer.elsewhere = sum(e.requests for e in uses), sum(e.tokens for e in uses)
            pacer.pause(max((each.paused_until - now for each in uses), default=0.0))

    async def tidy(self) -> None:
        worker, metrics = self._worker, self._worker.metrics
        metrics.in_progress.set(worker.load.requests)
        metrics.waiting.set(len(worker.books.recorder.waiting))
        metrics.store_up.set(not worker.store_problem)
        for name, upstream in worker.current.routing.upstreams.items():
            metrics.up.labels(name).set(upstream.healthy)
            metrics.open.labels(name).set(upstream.breaker.is_open)
        self._report_dropped()
        await worker.close_retired()

    async def purge(self) -> None:
        worker = self._worker
        before = worker.clock.now() - timedelta(seconds=worker.current.setup.store.retention)
        await purge(worker.database, ATTEMPTS.c.started, before)

    async def check_health(self) -> None:
        worker, generation = self._worker, self._worker.current
        settings = generation.setup.settings.health
        upstreams = generation.routing.in_use if settings.enabled else []
        for each in generation.routing.upstreams.values():
            each.healthy |= each not in upstreams
        generation.requests += 1
        try:
            await asyncio.gather(
                *(health.check(each, settings, worker.books, worker.clock) for each in upstreams)
            )
        finally:
            generation.requests -= 1

    def _note_store(self, problem: str) -> None:
        if problem and not self._worker.store_problem:
            warn("store_failing", detail=problem)
        elif self._worker.store_problem and not problem:
            log("store_recovered")
        self._worker.store_problem = problem

    def _report_dropped(self) -> None:
        if (dropped := self._worker.books.dropped) > self._reported_dropped:
            warn("records_dropped", count=dropped - self._reported_dropped, total=dropped)
            self._reported_dropped = dropped


async def repeat(chore: Callable[[], Awaitable[None]], seconds: Callable[[], float]) -> None:
    while True:
        await asyncio.sleep(seconds())
        try:
            await chore()
        except StoreError:
            pass  # Writing records and sharing quotas report that.
        except Exception:
            log_bug()
