"""The life of a run, which every command that buys answers shares.

A command checks its input into a `PreparedRun`, which is all that a dry run needs. It then opens
the evidence with `open_evidence`, buys answers with `collect`, and concludes from the ledger.
"""

import asyncio
import inspect
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import msgspec

from modelvouch.clock import Clock
from modelvouch.config.settings import Endpoint, Price
from modelvouch.errors import RunError
from modelvouch.runs.asking import Asker
from modelvouch.runs.backends import Backend
from modelvouch.runs.budget import Limits
from modelvouch.runs.evidence import (
    Evidence,
    create_evidence,
    find_evidence,
    read_evidence,
    reopen_evidence,
)
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.protocol import check_unchanged, target_of
from modelvouch.runs.records import SittingEnd, Start, Target
from modelvouch.runs.summary import RunStatus

T = TypeVar("T")
PlanT = TypeVar("PlanT")
Fields = ParamSpec("Fields")
Arguments = TypeVar("Arguments")
Result = TypeVar("Result")
AskerWrapper = Callable[[Asker, Evidence], Asker]


def as_it_is(asker: Asker, _: Evidence) -> Asker:
    return asker


@dataclass(frozen=True, kw_only=True)
class PreparedRun(Generic[PlanT]):
    """A run whose input has all been checked, and which has spent nothing yet."""

    command: str
    plan: PlanT
    endpoints: Mapping[str, Endpoint]
    backends: Mapping[str, Backend] = field(default_factory=dict)  # by endpoint name
    limits: Limits
    secrets: frozenset[str]
    state_dir: Path
    resumes: Path | None = None  # the evidence of the run that this one continues
    may_change: tuple[str, ...] = ()  # the parts of the plan that resuming need not keep
    may_be_blank: tuple[str, ...] = ()  # endpoints whose blank replies are a result, and no outage
    keeps_evidence: bool = True  # Customers' live text must not be written down in the clear.
    wrap_asker: AskerWrapper = as_it_is

    @property
    def all_secrets(self) -> frozenset[str]:
        return self.secrets.union(*(each.secrets() for each in self.endpoints.values()))

    @property
    def targets(self) -> dict[str, Target]:
        live = {name: target_of(each, self.all_secrets) for name, each in self.endpoints.items()}
        return {name: each.target for name, each in self.backends.items()} | live


def find_resumed(
    state_dir: Path, command: str, resume: bool | str
) -> tuple[Path, Ledger] | tuple[None, None]:
    """The evidence to continue, if any. `resume` is True for the latest run, or a run's id."""
    if not resume:
        return None, None
    path = find_evidence(state_dir, command, None if resume is True else resume)
    return path, read_evidence(path)


def open_evidence(run: PreparedRun[Any]) -> AbstractContextManager[Evidence]:
    if run.resumes:
        return reopen_evidence(run.resumes)
    return create_evidence(run.state_dir, run.command, Clock().now(), keep=run.keeps_evidence)


async def collect(
    run: PreparedRun[Any], evidence: Evidence, work: Callable[[Asker], Awaitable[T]]
) -> T:
    """Run `work` against live endpoints. After Ctrl-C it ends with the answers it has."""
    clock, limits, secrets = Clock(), run.limits, run.all_secrets
    prices = dict.fromkeys(run.backends, Price(input=0, output=0)) | dict(limits.prices)
    evidence.ledger.warnings.clear()  # Resuming mends a truncated file.
    start = Start(
        at=clock.now(),
        plan=msgspec.json.decode(msgspec.json.encode(run.plan)),
        targets=run.targets,
        prices={name: price.model_dump() for name, price in prices.items()},
        max_requests=dict(limits.max_requests),
        max_cost=limits.max_cost,
    )
    if evidence.ledger.attempts or evidence.ledger.exchanges:
        check_unchanged(evidence.ledger, start, run.may_change)
    evidence.append(start)
    # The HTTP client is a quarter of the start-up time, and reports and dry runs never need it.
    from modelvouch.runs.collector import Collector

    collector = Collector(
        evidence,
        run.endpoints,
        run.backends,
        limits,
        clock=clock,
        secrets=secrets,
        may_be_blank=run.may_be_blank,
    )
    try:
        with _on_signals(collector.interrupt):
            async with collector:
                result = await work(run.wrap_asker(collector, evidence))
    except asyncio.CancelledError:
        evidence.append(SittingEnd(at=clock.now(), interrupted=True))
        raise
    evidence.append(SittingEnd(at=clock.now(), interrupted=collector.interrupted))
    return result


def raise_if_unusable(status: RunStatus, error: str | None = None) -> None:
    """The Python functions raise where a command would exit with no verdict."""
    if status == "interrupted":
        raise KeyboardInterrupt
    if error:
        raise RunError(error)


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


def takes_fields_of(
    arguments: Callable[Fields, Arguments],
) -> Callable[[Callable[[Arguments], Result]], Callable[Fields, Result]]:
    """Callers, `help` and type checkers see a dataclass's fields. The function gets one value."""

    def decorate(function: Callable[[Arguments], Result]) -> Callable[Fields, Result]:
        @wraps(function)
        def call(*args: Fields.args, **kwargs: Fields.kwargs) -> Result:
            return function(arguments(*args, **kwargs))

        result = function.__annotations__["return"]
        signature = inspect.signature(arguments).replace(return_annotation=result)
        types = {name: each.annotation for name, each in signature.parameters.items()}
        call.__annotations__ = types | {"return": result}
        call.__dict__["__signature__"] = signature
        return call

    return decorate
