"""Buying the answers that a run's evidence lacks."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Self

from msgspec.structs import replace

from modelvouch.clock import Clock
from modelvouch.config.settings import Endpoint
from modelvouch.endpoints.client import Attempt, Client
from modelvouch.endpoints.masking import text_scrubber
from modelvouch.errors import RunError
from modelvouch.runs.asking import Exchange, Stopped, background
from modelvouch.runs.backends import Backend
from modelvouch.runs.budget import Budget, Limits, OverBudget
from modelvouch.runs.evidence import Evidence
from modelvouch.runs.records import AttemptOutcome, Halt, Sent
from modelvouch.wire.chat import Body, ChatRequest, Reply
from modelvouch.wire.failures import Failure, FailureKind

_GRACE_SECONDS = 0.5
# Failed items in a row, after their retries, that count as an outage.
_STREAK_IF_NEVER_ANSWERED = 3
_STREAK = 8


class _Withheld(Exception):
    """A request is not to be sent after all."""


class Collector:
    """The live `Asker`. Every attempt is written to the evidence before and after it is made."""

    def __init__(
        self,
        evidence: Evidence,
        endpoints: Mapping[str, Endpoint],
        backends: Mapping[str, Backend],
        limits: Limits,
        *,
        clock: Clock,
        secrets: Collection[str],
        may_be_blank: Collection[str] = (),
    ) -> None:
        self.interrupted, self._may_be_blank = False, may_be_blank
        self._evidence = evidence
        self._ledger = evidence.ledger
        self._clock = clock
        self._scrub = text_scrubber(secrets)
        self._budget = Budget(limits, evidence.ledger, endpoints)
        self._clients = {
            name: Client(endpoint, clock=clock, secrets=secrets)
            for name, endpoint in endpoints.items()
        }
        self._backends = backends
        self._calls: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._on_wire: dict[tuple[str, str], int] = {}  # to the attempt's number
        self._untried = {name: asyncio.Lock() for name in endpoints}
        self._streaks: Counter[str] = Counter()
        self._closing = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is asyncio.CancelledError:
            self.interrupt()
        self._closing = True
        self._cancel_unsent()
        try:
            await asyncio.gather(*self._calls.values(), return_exceptions=True)
        finally:
            for client in self._clients.values():
                await client.close()

    def interrupt(self) -> None:
        """Send nothing more. Replies already paid for get a moment to arrive."""
        self.interrupted = self._closing = True
        self._cancel_unsent()
        for call in self._calls.values():
            asyncio.get_running_loop().call_later(_GRACE_SECONDS, call.cancel)

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        key = endpoint, item
        if key in self._ledger.exchanges:
            return self._ledger.exchanges[key]
        if endpoint in self._backends:
            if not self._closing:
                await self._ask_backend(endpoint, item, request)
        else:
            if key not in self._calls and self._is_open(endpoint):
                self._calls[key] = background(self._collect(endpoint, item, request))
                self._calls[key].add_done_callback(lambda _: self._calls.pop(key))
            if call := self._calls.get(key):
                await asyncio.wait([call])  # If the asker gives up, the reply is still recorded.
                if not call.cancelled():
                    call.result()
        return await self._ledger.ask(endpoint, item, request)

    async def _ask_backend(self, endpoint: str, item: str, request: ChatRequest) -> None:
        """The answer is copied to the evidence, so that a report needs no backend."""
        try:
            answer = await self._backends[endpoint].answer(endpoint, item, request)
        except Stopped as stopped:
            if endpoint not in self._ledger.halts:
                self._evidence.append(Halt(endpoint=endpoint, reason=str(stopped), outage=False))
            return
        if (endpoint, item) not in self._ledger.exchanges:  # Another asker may have been quicker.
            self._evidence.append(answer)

    async def _collect(self, endpoint: str, item: str, request: ChatRequest) -> None:
        # Methods pass recorded prompts on to other hosts, so what is sent must be what is recorded.
        request = replace(request, messages=self._scrub.within(request.messages))
        request = self._budget.bounded(request)
        # Until an endpoint has answered, it gets one request at a time: a bad key costs one.
        if lock := self._untried.get(endpoint):
            async with lock:
                if endpoint in self._untried:
                    return await self._call(endpoint, item, request)
        return await self._call(endpoint, item, request)

    async def _call(self, endpoint: str, item: str, request: ChatRequest) -> None:
        with suppress(_Withheld):
            before = partial(self._record_sent, endpoint, item, request)
            after = partial(self._record_outcome, endpoint, item)
            outcome = await self._clients[endpoint].call(request, before, after)
            if isinstance(outcome, Reply) or outcome.is_about_the_prompt:
                self._untried.pop(endpoint, None)
            if isinstance(outcome, Reply) or (
                outcome.kind is FailureKind.EMPTY_REPLY and endpoint in self._may_be_blank
            ):
                self._streaks[endpoint] = 0
                return
            if request.tentative and outcome.is_a_refusal:
                return
            if outcome.is_all_thought and (request.tentative or endpoint not in self._untried):
                return  # It is up, and another prompt may take less thought.
            self._streaks[endpoint] += 1
            streak = _STREAK_IF_NEVER_ANSWERED if endpoint in self._untried else _STREAK
            if outcome.hopeless or self._streaks[endpoint] >= streak:
                reason = f"{outcome.explain(endpoint)} Then continue with --resume."
                self._halt(endpoint, reason, outage=True)

    async def _record_sent(
        self, endpoint: str, item: str, request: ChatRequest, body: Body
    ) -> None:
        if not self._is_open(endpoint):
            raise _Withheld
        try:
            reserved = await self._budget.reserve(endpoint, request, body)
        except OverBudget as reason:
            self._halt(endpoint, str(reason), outage=False)
            raise _Withheld from None
        self._on_wire[endpoint, item] = self._ledger.attempts
        record = Sent(
            attempt=self._ledger.attempts,
            at=self._clock.now(),
            endpoint=endpoint,
            item=item,
            request=request,
            body=self._scrub.within(body),
            reserved=reserved,
        )
        try:
            self._evidence.append(record)
        except RunError:
            self._budget.settle()  # Or those that wait for its room would wait for ever.
            raise

    def _record_outcome(self, endpoint: str, item: str, attempt: Attempt, last: bool) -> None:
        self._budget.settle()
        response, outcome = attempt.response, attempt.outcome
        record = AttemptOutcome(
            attempt=self._on_wire.pop((endpoint, item)),
            latency_seconds=round(attempt.latency_seconds, 4),
            status=response.status if response else None,
            headers=response.headers if response else {},
            body=response.body if response else None,
            failure=outcome if isinstance(outcome, Failure) else None,
            usage=attempt.usage,
            last=last,
        )
        self._evidence.append(record, outcome if isinstance(outcome, Reply) else None)
        if not last and not self._is_open(endpoint):
            raise _Withheld

    def _is_open(self, endpoint: str) -> bool:
        return not self._closing and endpoint not in self._ledger.halts

    def _halt(self, endpoint: str, reason: str, *, outage: bool) -> None:
        # Once closing, askers have been told another reason, which a rebuilt report must repeat.
        if self._is_open(endpoint):
            self._evidence.append(Halt(endpoint=endpoint, reason=reason, outage=outage))
            self._cancel_unsent()

    def _cancel_unsent(self) -> None:
        for key, call in self._calls.items():
            if not self._is_open(key[0]) and key not in self._on_wire:
                call.cancel()
