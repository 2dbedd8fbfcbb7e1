"""Asking one endpoint for one answer, for a run: the only layer of those that retries."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from modelvouch.clock import Clock
from modelvouch.config.settings import Endpoint
from modelvouch.credentials import MASK
from modelvouch.endpoints.dialect import Dialect
from modelvouch.endpoints.masking import spells_a_key, without_logprobs
from modelvouch.endpoints.pacing import Pacer
from modelvouch.endpoints.prices import worst_usage
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.endpoints.retrying import RetryHints
from modelvouch.endpoints.transport import Response, Transport
from modelvouch.wire.chat import Body, ChatRequest, Reply, Usage
from modelvouch.wire.failures import OUT_OF_TOKENS, Failure, FailureKind, summarise
from modelvouch.wire.protocols.registry import PROTOCOLS
from modelvouch.wire.quotes import Wording
from modelvouch.wire.replies import read_reply, reject
from modelvouch.wire.scores import condensed

_ASKS_AGAIN_AFTER_THINKING = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One request on the wire and what became of it."""

    response: Response | None
    outcome: Reply | Failure
    usage: Usage | None  # also for a reply that was billed but is of no use
    latency_seconds: float


class Client:
    """One endpoint's connections, quota and learnt dialect. Clients share nothing."""

    def __init__(self, endpoint: Endpoint, *, clock: Clock, secrets: Iterable[str] = ()) -> None:
        profile = PROFILES[profile_name(endpoint)]
        self.endpoint = endpoint
        self._clock = clock
        self._transport = Transport(endpoint, profile.headers, secrets)
        self._path = self._transport.chat_path
        self._prefix_path = profile.prefix_path or self._path
        self._dialect = Dialect(profile=profile)
        self._has_answered = False
        self._can_skip_thinking = False  # it has answered a request that allows none
        self._pacer = Pacer(endpoint.quota, clock)
        self._slots = asyncio.Semaphore(endpoint.concurrency)

    async def close(self) -> None:
        await self._transport.close()

    async def call(
        self,
        request: ChatRequest,
        before: Callable[[Body], Awaitable[None]],
        after: Callable[[Attempt, bool], None],
    ) -> Reply | Failure:
        """Ask until there is an answer, a failure that retrying cannot cure, or no time left.

        The deadline starts with the first attempt, and stands still while a retry queues behind
        other calls. Rewording a request for the endpoint's dialect does not use up a retry.

        `before` gets each body just before it is sent, and can raise to send nothing. `after` gets
        each attempt, and whether it is the last.
        """
        worst = worst_usage(request, self.endpoint.extra_body)
        tokens = worst.input_tokens + worst.output_tokens
        seconds_left = self.endpoint.deadline_seconds
        retries = thoughts = 0
        async with self._slots:
            while True:
                admission = await self._pacer.admit(tokens)
                dialect = self._dialect
                body = dialect.body(request, self.endpoint)
                await before(body)
                deadline = self._clock.monotonic() + seconds_left
                attempt = await self._attempt(request, body, deadline)
                if usage := attempt.usage:
                    self._pacer.settle(admission, usage.input_tokens + usage.output_tokens)

                outcome, wait = self._next_step(request, dialect, attempt, retries)
                if wait is None and self._thinks_only_sometimes(outcome):
                    thoughts += 1
                    wait = 0.0 if thoughts <= _ASKS_AGAIN_AFTER_THINKING else None
                if wait is not None:
                    wait = max(wait, self._pacer.wait_seconds(tokens))
                    seconds_left = deadline - self._clock.monotonic() - wait
                    if seconds_left <= 0:
                        wait = None
                after(replace(attempt, outcome=outcome), wait is None)
                if wait is None:
                    return outcome
                retries += isinstance(outcome, Failure) and outcome.retryable
                await self._clock.sleep(wait)

    async def _attempt(self, request: ChatRequest, body: Body, deadline: float) -> Attempt:
        started = self._clock.monotonic()
        timeout = min(self.endpoint.timeout, max(deadline - started, 0))
        path, http = self._path_of(request), request.http
        response = await self._transport.send(
            path, None if http and http.get else body, timeout, http
        )
        latency = self._clock.monotonic() - started
        if isinstance(response, Failure):
            return Attempt(response=None, outcome=response, usage=None, latency_seconds=latency)
        response, outcome = self._read(request, response)
        usage = None
        if isinstance(outcome, Reply):
            usage = outcome.usage
            outcome = self._impostor(response, outcome) or reject(request, outcome) or outcome
        elif request.tentative and self._only_declines(request, response, outcome):
            outcome = Failure(FailureKind.REFUSED, outcome.detail)
        else:
            outcome = self._understood(request, body, outcome)
        return Attempt(response=response, outcome=outcome, usage=usage, latency_seconds=latency)

    def _understood(self, request: ChatRequest, body: Body, failure: Failure) -> Failure:
        """An error in the light of what was asked, and of what else is known of the endpoint."""
        if failure.ran_out_of_tokens and not Wording(request).has(OUT_OF_TOKENS):
            kind = FailureKind.EMPTY_REPLY if request.allow_thinking else FailureKind.THINKING
            return Failure(kind, failure.detail)
        if failure.kind is FailureKind.WRONG_URL and self._has_answered:
            return Failure(FailureKind.SERVER_ERROR, failure.detail)
        unlisted = [name for name in self.endpoint.unsupported if name in body]
        if unlisted and failure.refuses("requested parameters"):  # A router does not say which.
            named = " ".join(f"{name} is not supported." for name in unlisted)
            return Failure(failure.kind, f"{failure.detail} {named}")
        return failure

    def _thinks_only_sometimes(self, outcome: Reply | Failure) -> bool:
        thought = isinstance(outcome, Failure) and outcome.kind is FailureKind.THINKING
        return thought and self._can_skip_thinking

    def _read(self, request: ChatRequest, response: Response) -> tuple[Response, Reply | Failure]:
        """The transport has masked whole keys. What holds one in pieces must not be kept either."""
        outcome = read_reply(self.endpoint.protocol, response.status, response.body, request)
        if isinstance(outcome, Reply) and request.written and not outcome.scores:
            response = replace(response, body=condensed(request, outcome))
            outcome = read_reply(self.endpoint.protocol, response.status, response.body, request)
        if isinstance(outcome, Failure) or not spells_a_key(outcome, self._transport.scrub_answer):
            return response, outcome
        if outcome.stream_end is None and (outcome.tokens or outcome.scored_prompt):
            return self._read(request, replace(response, body=without_logprobs(response.body)))
        return replace(response, body=MASK), Failure(FailureKind.MALFORMED, "it spells out a key")

    def _path_of(self, request: ChatRequest) -> str:
        if request.http and request.http.get:
            return self._transport.beside_chat(request.http.get)
        if request.plain:
            return PROTOCOLS["completions"].chat_path(self._path.removesuffix("/messages"))
        return self._prefix_path if request.prefix else self._path

    def _only_declines(self, request: ChatRequest, response: Response, failure: Failure) -> bool:
        """Whether an error that looks like an outage may be about what was tried out."""
        elsewhere = self._path_of(request) != self._path
        if elsewhere or (request.http and (request.http.auth != "usual" or request.http.model)):
            return failure.kind in (FailureKind.WRONG_URL, FailureKind.BAD_KEY)
        # A router answers 404 when no host has a feature, and some servers 501.
        unusual = request.tools or request.response_format
        return bool(unusual) and response.status in (404, 501)

    def _impostor(self, response: Response, reply: Reply) -> Failure | None:
        """A reply that the host under test did not write says nothing about that host."""
        if response.headers.get("x-openrouter-cache-status", "").upper() == "HIT":
            return Failure(FailureKind.CACHED, "X-OpenRouter-Cache-Status: HIT")
        expected, found = self.endpoint.served_by, reply.served_by
        if expected and found and _letters(expected) != _letters(found):
            return Failure(FailureKind.MISROUTED, f"{summarise(found)} instead of {expected}")
        return None

    def _next_step(
        self, request: ChatRequest, dialect: Dialect, attempt: Attempt, retries: int
    ) -> tuple[Reply | Failure, float | None]:
        """The attempt's outcome, and the seconds to wait before another, if there is to be one."""
        outcome = attempt.outcome
        if isinstance(outcome, Reply):
            self._has_answered = True
            self._can_skip_thinking |= not request.allow_thinking
            if dialect is self._dialect and dialect.switch_untested:
                self._dialect = replace(dialect, switch_untested=False)
            return outcome, None
        if reworded := dialect.after(request, outcome):
            if dialect is self._dialect:  # Otherwise a concurrent call has already moved on.
                self._dialect = reworded
            return outcome, 0.0

        hints = RetryHints.read(
            attempt.response.headers if attempt.response else {}, self._clock.now()
        )
        if (wait := hints.wait_seconds(outcome, self.endpoint.backoff, retries)) is None:
            return outcome, None
        asked_to_wait = hints.after_seconds is not None
        if asked_to_wait and wait >= self.endpoint.deadline_seconds:
            return Failure(FailureKind.THROTTLED, f"{wait:.0f} s, {outcome.detail}"), None
        if outcome.kind is FailureKind.RATE_LIMITED or asked_to_wait:
            self._pacer.pause(wait)
        return outcome, wait if retries < self.endpoint.retries else None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
