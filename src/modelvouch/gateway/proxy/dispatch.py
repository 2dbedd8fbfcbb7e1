"""Seeing one call through: the only layer of the gateway that retries or moves on."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from modelvouch.clock import Clock
from modelvouch.endpoints.account_details import without_account
from modelvouch.endpoints.pacing import Admission
from modelvouch.gateway.proxy.accounting import Accounting
from modelvouch.gateway.proxy.attempt import UpstreamAttempt
from modelvouch.gateway.proxy.call import Call, label
from modelvouch.gateway.proxy.errors import GatewayError, upstream_error
from modelvouch.gateway.proxy.rewrite import adapt, output_limit, refused_parameters
from modelvouch.gateway.proxy.routing import Route, RouteCancelled, is_within, tokens_unless_within
from modelvouch.gateway.proxy.sinks import Sink
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.wire.chat import Body, Changes, Untranslatable
from modelvouch.wire.failures import Failure, FailureKind

_MOST_REWORDINGS = 3
_MOST_NAMES_IN_A_HEADER = 20
_LONGEST_PAUSE_SECONDS = 300.0
# No request causes these. The 429 that a breaker counts is an empty account.
_STATUSES_FOR_ALL = (401, 402, 429, 503)
# Asked before a route is used. False passes over it.
RouteCheck = Callable[[Route], Awaitable[bool]]


@dataclass(slots=True)
class Dispatch:
    call: Call
    sink: Sink
    accounting: Accounting
    clock: Clock
    overflow_after_seconds: float = 0.0
    retries: int | None = None  # left to the whole call; the first endpoint tried sets them
    first: Route | None = None  # where the rules would have it go
    may_use: RouteCheck | None = None
    ignores_breaker: bool = False
    _offered: list[Upstream] = field(default_factory=list)
    _put_off: list[tuple[Route, float]] = field(default_factory=list)  # and not before when
    _outage: GatewayError | None = None
    _rejection: GatewayError | None = None
    _busy: bool = False

    async def run(self, routes: list[Route], fallbacks: Sequence[Route] = ()) -> None:
        """Raises `GatewayError` if no endpoint answers."""
        for route in routes:
            if await self._offer(route):
                self.first = self.first or route
                if not (route.upstream.healthy and route.upstream.is_free(self.call.reserved)):
                    self._put_off.append((route, 0.0))
                elif await self._try(route, patient=False):
                    return
        for route, not_before in self._put_off:
            if await self._try(route, patient=True, not_before=not_before):
                return
        for route in fallbacks:
            is_called_for = self._outage and not self._busy
            if is_called_for and await self._offer(route) and await self._try(route, patient=True):
                return
        # The client can do nothing about one endpoint's objection while another is merely down.
        no_route = GatewayError(503, "no_route", "No endpoint is in use.")
        raise self._outage or self._rejection or no_route

    async def once(self, route: Route) -> None:
        """For the gateway's own calls, which try even an unhealthy endpoint, and never queue."""
        self.first = route
        if not (await self._fits(route) and await self._try(route, patient=False)):
            busy = GatewayError(429, "rate_limit_exceeded", "It is busy.")
            raise self._outage or self._rejection or busy

    async def _offer(self, route: Route) -> bool:
        """Whether to go on with it. Each endpoint gets one offer."""
        if route.upstream in self._offered or not await self._fits(route):
            return False
        if self.may_use and not await self.may_use(route):
            return False
        self._offered.append(route.upstream)
        return True

    async def _fits(self, route: Route) -> bool:
        target, limit = route.upstream.target, route.limit
        if not limit or await is_within(self.call, target, limit):
            return True
        how = "" if target.counter.tokenizer else " That is by an estimate: give it a tokenizer."
        message = f"The prompt is over the {limit:,} tokens that {target.name!r} takes.{how}"
        self._rejection = GatewayError(400, "context_length_exceeded", message, param="messages")
        return False

    async def _try(self, route: Route, *, patient: bool, not_before: float = 0.0) -> bool:
        """Whether it answered. Unless `patient`, a long wait puts it off until the others fail."""
        if not route.cancellation:
            return await self._ask(route, patient, not_before)
        try:
            async with route.cancellation.scope(self.sink):
                return await self._ask(route, patient, not_before)
        except RouteCancelled:
            self.call.was_cancelled = True
        if self.sink.started:
            raise GatewayError(
                503, "stopped", f"Endpoint {route.upstream.name!r} has been stopped."
            )
        instead = route.if_cancelled
        return bool(
            instead and await self._offer(instead) and await self._try(instead, patient=True)
        )

    async def _ask(self, route: Route, patient: bool, not_before: float) -> bool:
        upstream, endpoint = route.upstream, route.upstream.endpoint
        if not_before and (pause := not_before - self.clock.monotonic()) > 0:
            await self.clock.sleep(pause)
        max_tokens = await self._max_tokens(upstream)
        refused = set() if upstream.takes_stream_options else {"stream_options"}
        patience = endpoint.queue_timeout if patient else self.overflow_after_seconds
        deadline = self.clock.monotonic() + endpoint.deadline_seconds
        rewordings = failures = 0
        while True:
            try:
                body, changes = adapt(
                    self.call, upstream.target, max_tokens=max_tokens, refused=refused
                )
            except Untranslatable as what:
                message = f"Endpoint {upstream.name!r} cannot take {what}."
                self._rejection = GatewayError(
                    400, "unsupported_parameter", message, param=what.parameter
                )
                self.call.unfit_for += (upstream.name,)
                return False
            if not (admission := await self._admit(route, patience, patient)):
                return False
            if self.retries is None:
                self.retries = endpoint.retries
            attempt, failure = await self._attempt(route, admission, body, changes)
            if failure is None:
                return True
            error = self._error_of(upstream, attempt, failure)
            # A 403 can be moderation in unknown words, unless the health check gets one too.
            is_forbidden = failure.kind is FailureKind.FORBIDDEN
            is_blocked = failure.kind is FailureKind.FILTERED or (is_forbidden and upstream.healthy)
            if self.sink.started or is_blocked or _may_have_acted(self.call, attempt, failure):
                raise error
            if failure.is_a_refusal and not is_forbidden:
                self._rejection = error
                lacking = refused_parameters(failure, self.call, body) - refused
                if not lacking or (rewordings := rewordings + 1) > _MOST_REWORDINGS:
                    return False
                refused |= lacking
                # What the gateway added itself cannot have been refused for a client's value.
                if "stream_options" in lacking and "stream_options" not in self.call.body:
                    upstream.takes_stream_options = False
                continue

            self._outage = error
            wait = attempt.hints.wait_seconds(failure, endpoint.backoff, failures)
            if wait is None or upstream.breaker.is_open or not self.retries:
                return False
            resume = self.clock.monotonic() + wait
            if wait > endpoint.queue_timeout or resume >= deadline:
                return False
            failures += 1
            self.retries -= 1
            if wait > patience:
                self._put_off.append((route, resume))
                return False
            await self.clock.sleep(wait)

    def _error_of(
        self, upstream: Upstream, attempt: UpstreamAttempt, failure: Failure
    ) -> GatewayError:
        name, retried = attempt.record.endpoint, len(self.call.attempts) > 1
        keys, is_forbidden = upstream.endpoint.secrets(), failure.kind is FailureKind.FORBIDDEN
        detail = without_account(failure.detail, keys, is_about_access=is_forbidden)
        failure = Failure(failure.kind, detail)
        if _lacks_the_model(upstream, failure):
            message = f"There is no model {label(self.call.model)!r}, here or at {name!r}."
            return GatewayError(404, "model_not_found", message, param="model")
        error = upstream_error(name, failure, attempt.hints.after_seconds, retried=retried)
        if failure.kind is FailureKind.REFUSED:
            error.code, error.param = attempt.error_code or error.code, attempt.error_param
        return error

    async def _max_tokens(self, upstream: Upstream) -> int:
        target = upstream.target
        wanted, context = output_limit(self.call, target), target.max_context
        if not (wanted and context):
            return wanted
        tokens = await tokens_unless_within(self.call, target, context - wanted)
        return wanted if tokens is None else max(1, min(wanted, context - tokens))

    async def _admit(self, route: Route, patience: float, patient: bool) -> Admission | None:
        upstream, breaker = route.upstream, route.upstream.breaker
        if not (self.ignores_breaker or breaker.admit() or breaker.may_spare(self.call.source)):
            message = f"Endpoint {upstream.name!r} keeps failing, and is being left alone."
            error = GatewayError(
                503, "breaker_open", message, retry_after_seconds=breaker.wait_seconds
            )
            self._outage = self._outage or error
            return None
        if admission := await upstream.admit(self.call.reserved, patience):
            return admission
        if patient:
            wait = upstream.pacer.wait_seconds(self.call.reserved)
            # A pause that the endpoint asked for is its failure. A full queue is not.
            self._busy |= not (paused := upstream.pacer.paused_seconds > patience)
            full = upstream.queued >= upstream.endpoint.queue_size
            limit = "queue_size" if full else "queue_timeout"
            busy = f"is at its quota or its concurrency, and past its {limit}"
            cause = "has asked for a pause" if paused else busy
            message = f"Endpoint {upstream.name!r} {cause}."
            self._outage = GatewayError(
                429, "rate_limit_exceeded", message, retry_after_seconds=wait
            )
        else:
            self._put_off.append((route, 0.0))
        return None

    async def _attempt(
        self, route: Route, admission: Admission, body: Body, changes: Changes
    ) -> tuple[UpstreamAttempt, Failure | None]:
        call, upstream = self.call, route.upstream
        kind = "fallback" if route.rule == "fallback" else "overflow"
        record = self.accounting.begin(call, route, "first" if route is self.first else kind)
        attempt = UpstreamAttempt(call, upstream, self.sink, record, self.clock)
        trace = call.trace and call.trace.calling(f"chat {record.model}")
        headers = {"x-request-id": call.ids.request}
        if parent := trace.traceparent if trace else call.ids.traceparent:
            headers["traceparent"] = parent
        if call.native and call.native.protocol == upstream.endpoint.protocol:
            headers |= call.native.headers
        if call.mode != "live":
            headers["x-modelvouch-mode"] = call.mode
        failure = None
        try:
            self.sink.head(_headers(route, changes))
            data = call.encode(body)
            failure = await attempt.run(data, headers, streams=bool(body.get("stream")))
        finally:
            upstream.leave()
            self.accounting.close(call, upstream, attempt, failure, trace)
            upstream.pacer.settle(admission, record.input_tokens + record.output_tokens)
            self._learn(upstream, attempt, failure)
        return attempt, failure

    def _learn(self, upstream: Upstream, attempt: UpstreamAttempt, failure: Failure | None) -> None:
        record, stream = attempt.record, self.call.stream
        if record.outcome == "ok":
            upstream.breaker.succeeded()
            upstream.answered_at = self.clock.monotonic()
            if record.mode == "live":
                upstream.time(record.first_chunk_seconds or record.seconds, stream=stream)
        elif failure and (failure.is_a_refusal or failure.is_about_the_prompt):
            upstream.breaker.succeeded()
        elif failure and not _lacks_the_model(upstream, failure):
            # Failing fast must not look like speed.
            upstream.time(max(record.seconds, upstream.endpoint.timeout / 4), stream=stream)
            if (pause := attempt.hints.after_seconds) and failure.kind is FailureKind.RATE_LIMITED:
                upstream.pacer.pause(min(pause, _LONGEST_PAUSE_SECONDS))
            if failure.kind is not FailureKind.RATE_LIMITED:
                for_all = (
                    failure.kind is FailureKind.UNREACHABLE or record.status in _STATUSES_FOR_ALL
                )
                upstream.breaker.failed(self.call.source, for_all=for_all)


def _may_have_acted(call: Call, attempt: UpstreamAttempt, failure: Failure) -> bool:
    """Whether a hosted tool may have run, whose side effects another attempt would repeat."""
    if not call.is_hosted:
        return False
    status = attempt.record.status or 0
    was_turned_away = 300 <= status < 500 or status in (503, 529)
    return not (was_turned_away or failure.kind is FailureKind.UNREACHABLE)


def _lacks_the_model(upstream: Upstream, failure: Failure) -> bool:
    """Which is the client's mistake, if the endpoint was sent the client's name for it."""
    return failure.kind is FailureKind.WRONG_URL and not upstream.endpoint.model


def _headers(route: Route, changes: Changes) -> dict[str, str]:
    headers = {"x-route-rule": route.rule, **route.upstream.headers}
    for kind, names in (("dropped", changes.dropped), ("changed", changes.changed)):
        if names:
            shown = sorted(names)[:_MOST_NAMES_IN_A_HEADER]
            headers[f"x-{kind}-parameters"] = ", ".join(label(each[:60]) for each in shown)
    return headers
