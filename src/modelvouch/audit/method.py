"""What every audit method is given, and what it hands back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from modelvouch.audit.plan import Plan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import Finding, MethodResult, Verdict
from modelvouch.runs.asking import Asker
from modelvouch.wire.chat import ChatRequest


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Where a candidate stands while evidence is coming in."""

    candidate: str
    activity: str
    toward_fail: float = 0.0  # the share of the evidence that each verdict takes
    toward_pass: float = 0.0
    verdict: Verdict | None = None


@dataclass(frozen=True, kw_only=True)
class Brief:
    plan: Plan
    asker: Asker
    prompts: PromptSource
    alpha: float  # this method's share of the risk of failing any faithful candidate
    show: Callable[[Standing], None] = lambda _: None


@dataclass(kw_only=True)
class Judgement:
    results: dict[str, MethodResult]  # by endpoint; the reference's and control's are baselines
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The requests that one endpoint is likely to get if every candidate is faithful."""

    endpoint: str
    requests: int
    like: list[ChatRequest]
    largest: ChatRequest


@dataclass(frozen=True, kw_only=True)
class Method:
    run: Callable[[Brief], Awaitable[Judgement]]
    forecast: Callable[[Plan, PromptSource, int], list[Workload]]  # given requests per candidate
    candidate_requests: int  # the default budget
    reference_requests: Callable[[int], int]  # the most that such a budget can call for
