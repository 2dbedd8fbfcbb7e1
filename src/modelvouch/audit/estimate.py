"""What an audit is likely to cost, and the most it can, before anything is sent."""

from dataclasses import replace
from statistics import fmean

import msgspec

from modelvouch.audit.methods.base import Workload
from modelvouch.audit.methods.registry import AUTO, METHODS, SCORE_CHOSEN, choose, possible_methods
from modelvouch.audit.plan import AuditPlan, PreparedAudit
from modelvouch.config.capabilities import Manner
from modelvouch.config.settings import Price
from modelvouch.endpoints.prices import cost_of, worst_usage
from modelvouch.probe.subject import MOST_THINKING_TOKENS
from modelvouch.runs.summary import EndpointEstimate, totals
from modelvouch.wire.chat import Body, ChatRequest, Usage
from modelvouch.wire.protocols.registry import PROTOCOLS

_BYTES_PER_TOKEN = 4
_USUAL_THOUGHT, _USUAL_OPEN_ANSWER = 3000, 500
_HIGHEST = (
    f"The highest allows {MOST_THINKING_TOKENS:,} wherever a model may think; --max-cost sets a "
    "lower one."
)
_THINKS = f"The likely figures allow {_USUAL_THOUGHT:,} tokens of thought an answer. {_HIGHEST}"
_MAY_THINK = (
    "The likely figures allow no tokens for thought, unless `modelvouch probe` has found that a "
    f"model must think. {_HIGHEST}"
)
_UNPROBED = (
    "The test of identity is chosen once the reference has answered. After `modelvouch probe`, "
    "a dry run knows which."
)


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    """Likely figures are for faithful candidates, which take more requests than faulty ones."""

    format: int = 1
    dry_run: bool = True
    methods: tuple[str, ...]
    notes: list[str]
    endpoints: list[EndpointEstimate]
    likely_cost: dict[str, float]  # by currency, over the endpoints that have prices
    max_cost: dict[str, float]
    likely_cost_if_thinking: dict[str, float] = {}  # where no probe has said whether it must


def estimate(prepared: PreparedAudit) -> Estimate:
    plan, usual = prepared.plan, _estimate(prepared)
    if plan.reference in plan.manners or not _may_think(plan):
        return usual
    manners = dict.fromkeys(plan.endpoints, Manner(thinks=True))
    thinking = _estimate(replace(prepared, plan=msgspec.structs.replace(plan, manners=manners)))
    # The test of identity is then another, so either can have the higher ceiling.
    rows = [
        msgspec.structs.replace(a, max_cost=a.max_cost and max(a.max_cost, b.max_cost or 0))
        for a, b in zip(usual.endpoints, thinking.endpoints, strict=True)
    ]
    return msgspec.structs.replace(
        usual,
        endpoints=rows,
        max_cost=totals(rows, "max_cost", prepared.limits.max_cost),
        likely_cost_if_thinking=thinking.likely_cost,
    )


def _may_think(plan: AuditPlan) -> bool:
    """Divergence, AFL and EFL stop at the first thought."""
    return any(each.reads_manners for name in plan.methods for each in possible_methods(name))


def _estimate(prepared: PreparedAudit) -> Estimate:
    plan, limits = prepared.plan, prepared.limits
    budget = limits.max_requests[plan.endpoints[-1]]
    methods: list[str] = []
    workloads, notes = [], []
    for index, planned in enumerate(plan.methods):
        groups, why = {planned: plan.candidates}, ""
        if planned == AUTO and plan.scoring:
            groups = {"score": plan.candidates}
            notes.append(SCORE_CHOSEN)
        elif planned == AUTO:
            groups, why = choose(plan, _likely_manners(prepared))
            notes.append(why if plan.reference in plan.manners else _UNPROBED)
        for name, candidates in groups.items():
            # The checks, which come last, are told which tests of identity were chosen.
            part = msgspec.structs.replace(
                plan,
                candidates=candidates,
                methods=(*methods, *plan.methods[index:]) if name == "checks" else plan.methods,
            )
            workloads += METHODS[name].forecast(part, prepared.prompts, budget)
            methods.append(name)
            notes += filter(None, [METHODS[name].outlook(part, budget) if candidates else ""])
    if plan.candidates and not plan.rank:
        notes.append("A faulty candidate usually takes fewer requests.")
    if prepared.resumes:
        notes.append("These figures are for the whole run, including what it has already spent.")
    thinks = any(each.thinks for each in plan.manners.values())
    may_think = _may_think(plan)
    unprobed = may_think and not plan.manners.keys() >= {*plan.endpoints} - {plan.control}
    if may_think:
        notes.append(_THINKS if thinks else _MAY_THINK)
    roles = {plan.control: "control", plan.reference: "reference"}
    rows = []
    for name in (each for each in plan.endpoints if each not in prepared.backends):
        own = [each for each in workloads if each.endpoint == name]
        cap, price = limits.max_requests[name], limits.prices.get(name)
        requests = sum(each.requests for each in own)
        thought = _USUAL_THOUGHT if thinks and may_think else 0
        extra = prepared.targets[name].extra_body
        always = may_think and (thinks or unprobed)
        affordable = min(1.0, cap / max(1, requests))
        likely = Usage(
            input_tokens=round(
                affordable * sum(w.requests * fmean(map(_likely_input, w.like)) for w in own)
            ),
            output_tokens=round(
                affordable
                * sum(w.requests * (fmean(map(_likely_output, w.like)) + thought) for w in own)
            ),
        )
        rows.append(
            EndpointEstimate(
                name=name,
                role=roles.get(name, "candidate"),
                likely_requests=min(cap, requests),
                max_requests=cap,
                likely_tokens=likely.input_tokens + likely.output_tokens,
                likely_cost=cost_of(likely, price) if price else None,
                max_cost=_dearest(own, cap, price, extra, always_thinks=always) if price else None,
                currency=price.currency if price else None,
            )
        )
    return Estimate(
        methods=tuple(methods),
        notes=notes,
        endpoints=rows,
        likely_cost=totals(rows, "likely_cost", limits.max_cost),
        max_cost=totals(rows, "max_cost", limits.max_cost),
    )


def _dearest(
    workloads: list[Workload], cap: int, price: Price, extra_body: Body, *, always_thinks: bool
) -> float:
    """The cost if the whole request limit went on the dearest requests that can be sent."""

    def dearest(workload: Workload) -> float:
        room = MOST_THINKING_TOKENS * (always_thinks or workload.default_mode)
        roomy = (msgspec.structs.replace(r, max_tokens=r.max_tokens + room) for r in workload.like)
        return max(cost_of(worst_usage(each, extra_body), price) for each in roomy)

    total = 0.0
    for each, most in sorted(((dearest(w), w.most or cap) for w in workloads), reverse=True):
        total, cap = total + each * min(cap, most), max(0, cap - most)
    return total


def _likely_manners(prepared: PreparedAudit) -> dict[str, Manner]:
    plan = prepared.plan
    closed = "logprobs" in PROTOCOLS[prepared.targets[plan.reference].protocol].lacks
    return {plan.reference: Manner(logprobs=not closed)} | plan.manners


def _likely_output(request: ChatRequest) -> float:
    return min(request.max_tokens, _USUAL_OPEN_ANSWER) if request.as_sent else request.max_tokens


def _likely_input(request: ChatRequest) -> float:
    return worst_usage(request).input_tokens / _BYTES_PER_TOKEN
