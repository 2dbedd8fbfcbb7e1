"""What one endpoint has used. Evidence holds tokens; money follows from the latest prices."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import asdict

from modelvouch.config.settings import Price
from modelvouch.endpoints.prices import cost_of, worst_usage
from modelvouch.runs.records import AttemptOutcome, Sent
from modelvouch.wire.chat import Reply, Usage
from modelvouch.wire.failures import Failure, FailureKind

_END_TOKENS = 4  # that hosts count beyond a limit which they keep


@dataclass(kw_only=True)
class Account:
    """Totals over every attempt."""

    price: Price | None = None
    requests: int = 0
    answers: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    last_failure: Failure | None = None
    failure_details: set[str] = field(default_factory=set)
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    output_tokens: int = 0
    # The worst case of requests that may have been billed but have reported no usage.
    unconfirmed: Usage = field(default_factory=Usage)
    largest: Usage = field(default_factory=Usage)  # the most billed for one request
    thinks_past_limit: bool = False  # it has billed thinking on top of a request's limit
    thinks_apart: bool = False  # it has billed thinking outside its count of the completion
    thinks: bool = False
    source: str | None = None  # "simulated" or "replayed", if the host said so
    served_by: Counter[str] = field(default_factory=Counter)  # answers, by the host a router named

    @property
    def cost(self) -> float:
        return self.cost_of(
            Usage(
                input_tokens=self.input_tokens,
                cached_tokens=self.cached_tokens,
                cache_write_tokens=self.cache_write_tokens,
                cache_write_1h_tokens=self.cache_write_1h_tokens,
                output_tokens=self.output_tokens,
            )
        )

    @property
    def unconfirmed_cost(self) -> float:
        return self.cost_of(self.unconfirmed)

    def cost_of(self, usage: Usage) -> float:
        return cost_of(usage, self.price) if self.price else 0.0

    def open(self, sent: Sent) -> None:
        self.requests += 1
        self._hold(sent.reserved, 1)

    def settle(self, sent: Sent, record: AttemptOutcome, outcome: Reply | Failure) -> None:
        if isinstance(outcome, Reply):
            self.answers += 1
            self.served_by.update(filter(None, [outcome.served_by]))
        elif not _is_a_trial(sent, record, outcome):
            self.failures[outcome.kind] += 1
            self.last_failure = outcome
            self.failure_details.add(outcome.detail)
        if usage := record.usage:
            self.input_tokens += usage.input_tokens
            self.cached_tokens += min(usage.cached_tokens, usage.input_tokens)
            self.cache_write_tokens += min(usage.cache_write_tokens, usage.input_tokens)
            self.cache_write_1h_tokens += min(usage.cache_write_1h_tokens, usage.cache_write_tokens)
            self.output_tokens += usage.output_tokens
            thought = usage.reasoning_tokens or (isinstance(outcome, Reply) and outcome.reasoning)
            self.thinks |= bool(thought)
            self.thinks_apart |= usage.apart_tokens > _END_TOKENS
            if thought and not sent.request.unlimited:
                allowed = worst_usage(sent.request, sent.body).output_tokens
                self.thinks_past_limit |= usage.output_tokens > allowed + _END_TOKENS
            self.largest = Usage(
                input_tokens=max(self.largest.input_tokens, usage.input_tokens),
                output_tokens=max(self.largest.output_tokens, usage.output_tokens),
            )
        unreachable = isinstance(outcome, Failure) and outcome.kind is FailureKind.UNREACHABLE
        ran_out = isinstance(outcome, Failure) and outcome.ran_out_of_tokens
        if usage or unreachable or ((record.status or 0) >= 300 and not ran_out):
            self._hold(sent.reserved, -1)
        self.note_source(record)

    def note_source(self, record: AttemptOutcome) -> None:
        if (source := record.headers.get("x-modelvouch-source")) in ("simulated", "replayed"):
            self.source = source

    def _hold(self, reserved: Usage, sign: int) -> None:
        held = asdict(self.unconfirmed)
        self.unconfirmed = Usage(**{k: held[k] + sign * v for k, v in asdict(reserved).items()})


def _is_a_trial(sent: Sent, record: AttemptOutcome, failure: Failure) -> bool:
    """Trying out a feature, or looking for the switch that stops thinking, is no host's error."""
    if failure.is_a_refusal or failure.kind is FailureKind.THINKING:
        return sent.request.tentative or not record.last
    is_a_glimpse = sent.item.startswith(("meet/", "checks/default mode"))
    return failure.kind is FailureKind.EMPTY_REPLY and is_a_glimpse
