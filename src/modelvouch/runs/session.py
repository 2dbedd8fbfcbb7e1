"""One sitting of a run: open or resume its evidence, collect, and close it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from modelvouch.clock import Clock
from modelvouch.config.settings import Endpoint
from modelvouch.runs.asking import Asker
from modelvouch.runs.budget import Limits
from modelvouch.runs.evidence import Evidence
from modelvouch.runs.protocol import check_unchanged, target_of
from modelvouch.runs.records import Start, Stop

T = TypeVar("T")


async def collect(
    evidence: Evidence,
    work: Callable[[Asker], Awaitable[T]],
    *,
    plan: Mapping[str, Any],
    endpoints: Mapping[str, Endpoint],
    limits: Limits,
    secrets: frozenset[str],
    clock: Clock,
    may_change: tuple[str, ...] = (),
) -> T:
    """Run `work` against live endpoints. After Ctrl-C it ends with the answers it has."""
    secrets = secrets.union(*(endpoint.secrets() for endpoint in endpoints.values()))
    start = Start(
        at=clock.now(),
        plan=msgspec.json.decode(msgspec.json.encode(plan)),
        targets={name: target_of(endpoint, secrets) for name, endpoint in endpoints.items()},
        prices={name: price.model_dump() for name, price in limits.prices.items()},
        max_requests=dict(limits.max_requests),
        max_cost=limits.max_cost,
    )
    if evidence.ledger.attempts:
        check_unchanged(evidence.ledger, start, may_change)
    evidence.append(start)
    # The HTTP client is a quarter of the start-up time, and reports and dry runs never need it.
    from modelvouch.runs.collector import Collector

    collector = Collector(evidence, endpoints, limits, clock=clock, secrets=secrets)
    try:
        with _on_signals(collector.interrupt):
            async with collector:
                result = await work(collector)
    except asyncio.CancelledError:
        evidence.append(Stop(at=clock.now(), interrupted=True))
        raise
    evidence.append(Stop(at=clock.now(), interrupted=collector.interrupted))
    return result


@contextmanager
def _on_signals(action: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    previous = {}
    with suppress(ValueError):  # Only the main thread gets signals.
        for number in (signal.SIGINT, signal.SIGTERM):
            previous[number] = signal.signal(number, lambda *_: loop.call_soon_threadsafe(action))
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, also from a notebook or other code that already has a running loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(work)
    return asyncio.run(work)


def _run_in_thread(work: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()

    async def run() -> T:
        task = asyncio.create_task(work)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, run())
        try:
            return outcome.result()
        except KeyboardInterrupt:  # It reaches this thread only, and the other would spend on.
            task = started.result()
            with suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
