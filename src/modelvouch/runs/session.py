"""One sitting of a run: open or resume its evidence, collect, and close it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from modelvouch.clock import Clock
from modelvouch.config.settings import Endpoint
from modelvouch.credentials import Scrubber
from modelvouch.endpoints.profiles import profile_name
from modelvouch.errors import InputError
from modelvouch.runs.asking import Asker
from modelvouch.runs.budget import Limits
from modelvouch.runs.collector import Collector
from modelvouch.runs.evidence import Evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.records import Start, Stop, Target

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
) -> T:
    """Run `work` against live endpoints. After Ctrl-C it ends with the answers it has."""
    secrets = secrets.union(*(endpoint.secrets() for endpoint in endpoints.values()))
    scrub = Scrubber(secrets, shortest=8)
    start = Start(
        at=clock.now(),
        plan=msgspec.json.decode(msgspec.json.encode(plan)),
        targets={name: _target(endpoint, scrub) for name, endpoint in endpoints.items()},
        prices={name: price.model_dump() for name, price in limits.prices.items()},
        max_requests=dict(limits.max_requests),
        max_cost=limits.max_cost,
    )
    if evidence.ledger.attempts:
        _check_unchanged(evidence.ledger, start)
    evidence.append(start)
    collector = Collector(evidence, endpoints, limits, clock=clock, secrets=secrets)
    with _on_signals(collector.interrupt):
        async with collector:
            result = await work(collector)
    evidence.append(Stop(at=clock.now(), interrupted=collector.interrupted))
    return result


def _target(endpoint: Endpoint, scrub: Scrubber) -> Target:
    return Target(
        base_url=scrub(endpoint.public_url).removesuffix("/chat/completions"),
        model=endpoint.model,
        protocol=endpoint.protocol,
        profile=profile_name(endpoint),
        extra_body=scrub.within(msgspec.json.decode(msgspec.json.encode(endpoint.extra_body))),
    )


def _check_unchanged(ledger: Ledger, start: Start) -> None:
    changes = list(_differences("", ledger.start.plan, start.plan))
    for name, target in start.targets.items():
        # An endpoint that never answered has nothing to mix with, so its settings can be corrected.
        if name in ledger.start.targets and ledger.accounts[name].answers:
            before, after = map(msgspec.to_builtins, (ledger.start.targets[name], target))
            changes += _differences(f"{name}.", before, after)
    if changes:
        raise InputError(
            f"Cannot resume run {ledger.run.id}, because its protocol changed: "
            f"{'; '.join(changes)}. Change that back, or start a new run."
        )


def _differences(path: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(f"{path}{key}.", old, new)
        elif old != new:
            yield f"{path}{key} was {_brief(old)} and is now {_brief(new)}"


def _brief(value: object) -> str:
    text = "unset" if value is None else repr(value)
    return text if len(text) <= 120 else f"{text[:119]}…"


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
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
