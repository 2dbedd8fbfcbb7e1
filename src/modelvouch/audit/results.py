"""What an audit found. These values are the JSON result, and all that reports are drawn from."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

import msgspec

from modelvouch.runs.examples import Example as _Quoted
from modelvouch.runs.summary import EndpointUse, RunStatus
from modelvouch.stats.verdicts import Verdict as Verdict
from modelvouch.stats.verdicts import worst as worst


class Kind(StrEnum):
    """What a finding is about."""

    LOWER_PRECISION = "lower_precision"
    DIFFERENT_MODEL = "different_model"
    PARTIAL_SUBSTITUTION = "partial_substitution"
    HIDDEN_PROMPT = "hidden_prompt"
    SAMPLER_CHANGED = "sampler_changed"
    PARAMETER_IGNORED = "parameter_ignored"
    CONTEXT_TRUNCATED = "context_truncated"
    USAGE_INFLATED = "usage_inflated"
    CACHED_REPLIES = "cached_replies"
    TOOL_CALLS_BROKEN = "tool_calls_broken"
    STREAM_MISMATCH = "stream_mismatch"
    MODEL_NAME_MISMATCH = "model_name_mismatch"
    MESSAGE_DROPPED = "message_dropped"
    REASONING_REDUCED = "reasoning_reduced"
    REASONING_LEAKED = "reasoning_leaked"
    OUTPUT_DEGRADED = "output_degraded"
    UNEXPLAINED = "unexplained"


class Example(_Quoted, frozen=True, kw_only=True):
    item: str = ""  # how the names of its requests begin, in the evidence
    sides: tuple[str, str] | None = None  # what to call the two texts, if both are the candidate's


class Effect(msgspec.Struct, frozen=True, kw_only=True):
    """How far an endpoint is from the reference.

    For a method's effect or a rate, each bound holds with at least 95% confidence. For the size of
    a finding the bounds can be a plausible range instead, and are equal for an exact count.
    """

    name: str
    estimate: float
    low: float
    high: float


class Trail(msgspec.Struct, frozen=True, kw_only=True):
    """The evidence after each sample, and how much a verdict takes, as log10 of an e-value."""

    for_fail: list[float]
    for_pass: list[float]
    fail_at: float
    pass_at: float


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    kind: Kind
    summary: str
    size: Effect | None = None
    examples: list[Example] = []
    accepted: bool = False  # by the user, so it fails no one


class Check(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    verdict: Literal["pass", "fail", "inconclusive", "not_tested"]
    summary: str
    rate: Effect | None = None  # of failures
    reference_rate: Effect | None = None
    samples: int | None = None  # for a check that goes on until it is settled


class Untested(msgspec.Struct, frozen=True, kw_only=True):
    condition: str
    reason: str


class MethodResult(msgspec.Struct, frozen=True, kw_only=True):
    verdict: Verdict
    reason: str
    samples: int = 0
    unanswered: int = 0
    effect: Effect | None = None
    tolerance: float | None = None  # an effect up to this is faithful
    limit: float | None = None  # a pass rules out an effect of this or more
    trail: Trail | None = None
    examples: list[Example] = []
    checks: list[Check] = []
    details: dict[str, Any] = {}


class Advertised(msgspec.Struct, frozen=True, kw_only=True):
    """What a router's catalogue says of a host. None of it was measured by the audit."""

    provider: str
    tag: str
    quantization: str | None
    input_price: float | None  # USD per million tokens
    output_price: float | None
    uptime: float | None  # percent, over the last 30 minutes
    context_length: int | None = None
    unsupported: tuple[str, ...] | None = None  # parameters


class TokenPrice(msgspec.Struct, frozen=True, kw_only=True):
    """For a million tokens."""

    input: float
    output: float
    currency: str


class EndpointResult(EndpointUse, frozen=True, kw_only=True):
    """An endpoint's part in a run. For the reference and control, `methods` holds a baseline."""

    methods: dict[str, MethodResult]
    advertised: Advertised | None = None
    price: TokenPrice | None = None


class CandidateResult(EndpointResult, frozen=True, kw_only=True):
    """One candidate's verdict with its grounds, and what its audit took."""

    verdict: Verdict
    reason: str
    findings: list[Finding]
    rank: int | None  # with --rank; candidates that cannot be told apart share one
    level: str | None = None  # at which its identity was tested
    tested: list[str] = msgspec.field(default_factory=list)  # conditions that it passed or failed
    not_tested: list[Untested] = msgspec.field(default_factory=list)


class AuditResult(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of `modelvouch audit --json`. Candidates are in order from best to worst."""

    format: int = 1
    run: str
    started: datetime
    status: RunStatus
    verdict: Verdict  # the worst of the candidates'
    error: str | None  # why the audit could not run at all
    seed: int
    tolerance: str
    prompts: str
    recorded: datetime | None = None  # when the reference answered, if that was before this run
    cost: dict[str, float]  # by currency, over the endpoints that have prices
    notes: list[str]
    reference: EndpointResult | None
    control: EndpointResult | None
    candidates: list[CandidateResult]
