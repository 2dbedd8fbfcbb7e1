"""Accounting for attempts and requests: records, metrics, spans and logs."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from modelvouch.clock import Clock
from modelvouch.endpoints.prices import cost_of
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.gateway.proxy.attempt import UpstreamAttempt
from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.routing import Route
from modelvouch.gateway.proxy.upstream import Upstream
from modelvouch.store.counts import TrafficCounts
from modelvouch.store.recording import AttemptRecord, Recorder
from modelvouch.telemetry.logs import warn
from modelvouch.telemetry.metrics import Metrics
from modelvouch.wire.chat import Usage
from modelvouch.wire.failures import Failure

if TYPE_CHECKING:
    from modelvouch.telemetry.traces import Trace

_A_WORD = re.compile("[A-Za-z_]{1,40}")
_BYTES_PER_TOKEN = 4
_ENVELOPE_BYTES = 250  # of a reply's JSON that are not its text


class Accounting:
    def __init__(self, metrics: Metrics, recorder: Recorder, clock: Clock) -> None:
        self.metrics, self.recorder = metrics, recorder
        self.shard = ""
        self.dropped = 0
        self.traffic = TrafficCounts(clock)
        self._clock = clock

    def begin(self, call: Call, route: Route, kind: str) -> AttemptRecord:
        ids, upstream = call.ids, route.upstream
        record = AttemptRecord(
            started=self._clock.now(),
            request_id=ids.request,
            session_id=ids.session,
            trace_id=ids.trace,
            ab_test=ids.ab_test,
            client=ids.client,
            mode=call.mode,
            rule=route.rule,
            route=kind,
            request_type="stream" if call.stream else "whole",
            endpoint=upstream.name,
            model=upstream.endpoint.model,
            version=upstream.endpoint.version,
            number=len(call.attempts) + 1,
        )
        call.attempts.append(record)
        return record

    def close(
        self,
        call: Call,
        upstream: Upstream,
        attempt: UpstreamAttempt,
        failure: Failure | None,
        trace: "Trace | None",
    ) -> None:
        record, price = attempt.record, upstream.target.price
        usage = attempt.relay.usage or _likely_usage(call, attempt)
        if usage:
            record.input_tokens, record.output_tokens = usage.input_tokens, usage.output_tokens
            record.cached_tokens = usage.cached_tokens
            record.reasoning_tokens = usage.reasoning_tokens
            record.estimated = attempt.relay.usage is None
        if price:
            record.cost, record.currency = cost_of(usage, price) if usage else 0.0, price.currency
        self._count(record)
        self.traffic.count_attempt(record)
        record.flags = call.flags
        if call.mode in ("live", "health"):  # A mirror's reply is judged before it is recorded.
            self.keep(record)
        if failure:
            # Any error may quote the request, and only a health check's is no customer's.
            detail = failure.detail if call.mode == "health" else attempt.problem
            warn(
                "attempt_failed",
                **ids_of(call),
                endpoint=record.endpoint,
                outcome=record.outcome,
                status=record.status,
                detail=detail,
            )
        if trace:
            error = "" if record.outcome == "ok" else record.outcome
            trace.end(_span_attributes(upstream, attempt), error)

    def close_plain(self, call: Call, record: AttemptRecord) -> None:
        """For a request that was passed through, whose tokens and cost are not known."""
        record.flags = call.flags
        self._count(record)
        self.keep(record)

    def keep(self, record: AttemptRecord) -> None:
        if not self.recorder.add(record):
            self.drop(1)

    def keep_all(self, call: Call) -> None:
        """For a call of the gateway's own, once its reply has been judged."""
        for record in call.attempts:
            record.flags = call.flags
            self.keep(record)

    def drop(self, records: int) -> None:
        self.dropped += records
        self.metrics.dropped.inc(records)

    def _count(self, record: AttemptRecord) -> None:
        series = self.metrics.series(
            record.endpoint,
            record.model,
            record.version,
            record.mode,
            record.rule,
            record.request_type,
            self.shard,
        )
        series.attempts(record.outcome).inc()
        if record.outcome in ("ok", "timeout"):
            series.seconds.observe(record.seconds)
        if record.first_chunk_seconds is not None:
            series.first_chunk().observe(record.first_chunk_seconds)
        series.input.inc(record.input_tokens)
        series.output.inc(record.output_tokens)
        if record.cached_tokens:
            series.cached.inc(record.cached_tokens)
        if record.cost:
            series.cost(record.currency).inc(record.cost)


def ids_of(call: Call) -> dict[str, str | None]:
    ids = call.ids
    return {"request_id": ids.request, "session_id": ids.session, "trace_id": ids.trace}


def _likely_usage(call: Call, attempt: UpstreamAttempt) -> Usage | None:
    """A host bills for what it wrote, whether or not it lived to say how much."""
    record, pieces = attempt.record, attempt.relay.pieces
    if early := attempt.relay.early_usage:
        return replace(early, output_tokens=max(early.output_tokens, pieces))
    if not (pieces or record.outcome == "ok"):
        return None
    return Usage(
        input_tokens=call.counts.get(record.endpoint) or call.size // _BYTES_PER_TOKEN,
        output_tokens=pieces or max(1, (attempt.reply_bytes - _ENVELOPE_BYTES) // _BYTES_PER_TOKEN),
    )


def _span_attributes(
    upstream: Upstream, attempt: UpstreamAttempt
) -> dict[str, str | float | list[str] | None]:
    """Under OpenTelemetry's conventions for generative AI."""
    record, profile = attempt.record, profile_name(upstream.endpoint)
    usage, finish = attempt.relay.usage, attempt.relay.finish_reason
    if finish and not _A_WORD.fullmatch(finish):  # A host can put any text there.
        finish = "other"
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": PROFILES[profile].telemetry_name or profile,
        "gen_ai.request.model": record.model,
        "gen_ai.request.stream": record.request_type == "stream",
        "gen_ai.conversation.id": record.session_id,
        "gen_ai.response.finish_reasons": [finish] if finish else None,
        "gen_ai.response.time_to_first_chunk": record.first_chunk_seconds,
        "gen_ai.usage.input_tokens": usage.input_tokens if usage else None,
        "gen_ai.usage.output_tokens": usage.output_tokens if usage else None,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens if usage else None,
        "server.address": upstream.transport.host,
        "http.response.status_code": record.status,
        "modelvouch.endpoint": record.endpoint,
        "modelvouch.rule": record.rule,
        "modelvouch.mode": record.mode,
    }
