"""Every check, for all of an audit's candidates at once."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from modelvouch.audit.methods.base import Judgement, Method, MethodContext, Workload
from modelvouch.audit.methods.checks import context, own_requests, rates, replies, traffic, usage
from modelvouch.audit.methods.checks.case import (
    CheckContext,
    CheckOutcome,
    attempt,
    not_tested,
    unsettled,
)
from modelvouch.audit.methods.checks.thinking import ThoughtsApart
from modelvouch.audit.plan import AuditPlan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import Check, Finding, MethodResult, Verdict
from modelvouch.probe.tasks import recall_task, tool_task
from modelvouch.runs.asking import Stopped, together
from modelvouch.wire.chat import ChatRequest, saying

# Of the audit's risk: for the checks of the first edition, and for those added since.
SHARE_OF_RISK, NEWER_SHARE_OF_RISK = 0.04, 0.1
# Three drills and the context bands, and a share for the checks that follow fixed rules.
_RISK_SHARES = 5
_DEFAULT_REQUESTS = {1: 700, 2: 1100}  # by edition
_SHORT_CHECKS: dict[str, Callable[[CheckContext], Awaitable[CheckOutcome]]] = {
    usage.PROMPT_TOKENS: usage.prompt_tokens,
    usage.OUTPUT_TOKENS: usage.output_tokens,
    replies.MODEL_NAME: replies.model_name,
    replies.CACHE: replies.cache,
    **{name: partial(replies.parameter, name=name) for name in replies.PARAMETERS},
    replies.STREAM: replies.stream,
    rates.LATE_SYSTEM.name: rates.late_system,
    rates.SCHEMAS.name: rates.schemas,
    rates.TOOLS.name: rates.tool_calls,
}


async def _bands(case: CheckContext) -> list[CheckOutcome]:
    outcomes: list[CheckOutcome] = []
    for tokens in context.bands(case.max_context):
        name = context.band_name(tokens)
        if outcomes and outcomes[-1].check.verdict != "pass":
            outcomes.append(not_tested(name, "a shorter prompt did not pass"))
        elif tokens > (listed := case.listed_context):
            outcomes.append(not_tested(name, f"a side lists a context of {listed:,} tokens"))
        else:
            outcomes.append(await attempt(name, context.read_whole(case, tokens)))
    return [*outcomes, not_tested("longer contexts", "raise --max-context to test them")]


async def _check_all(audit: MethodContext, name: str) -> list[CheckOutcome]:
    plan, checks = audit.plan, dict(_SHORT_CHECKS)
    newer = NEWER_SHARE_OF_RISK * (plan.edition > 1)
    risk = audit.alpha / max(1, len(plan.candidates)) / (SHARE_OF_RISK + newer)
    tidy = replace(audit, asker=ThoughtsApart(audit.asker)) if newer else audit
    sides = filter(None, map(plan.advertised.get, (name, plan.reference)))
    listed = min((each.context_length or math.inf for each in sides), default=math.inf)
    reference = await tidy.subject(plan.reference) if plan.reference else None
    candidate = await tidy.subject(name)
    if newer and reference and reference.manner.thinks:
        # One greeting can miss a thought: it may be skipped, or left in the text with no tag.
        candidate = await tidy.thinking(candidate)
    case = CheckContext(
        reference=reference,
        candidate=candidate,
        risk=risk * SHARE_OF_RISK / _RISK_SHARES,
        max_context=plan.max_context,
        listed_context=listed,
        recording=name == plan.reference,
        from_recording=bool(plan.recorded),
        seed=plan.seed,
    )
    if newer:
        del checks[rates.TOOLS.name]
    outcomes = await together(attempt(label, check(case)) for label, check in checks.items())
    if newer:
        done = {each.check.name: each for each in outcomes}
        own_risk = risk * newer / traffic.COMPARISONS
        try:
            outcomes += await traffic.check_traffic(audit, replace(case, risk=own_risk), done)
        except Stopped as stopped:
            outcomes.append(unsettled("thinking, tools and long answers", stopped))
    return outcomes + await _bands(case)


async def _judge(
    audit: MethodContext, name: str
) -> tuple[MethodResult, list[Finding], list[Stopped]]:
    audit.show(name, "checks")
    try:
        outcomes = await _check_all(audit, name)
    except Stopped as stopped:
        result = MethodResult(verdict=Verdict.INCONCLUSIVE, reason=str(stopped))
        findings, stops = [], [stopped]
    else:
        findings = [finding for each in outcomes for finding in each.findings]
        stops = [each.stopped for each in outcomes if each.stopped]
        result = _summarise([each.check for each in outcomes], findings, audit.plan.accept)
    audit.show(name, "done", result.verdict)
    return result, findings, stops


def _summarise(
    checks: list[Check], findings: list[Finding], accept: tuple[str, ...]
) -> MethodResult:
    def having(verdict: str) -> list[Check]:
        return [each for each in checks if each.verdict == verdict]

    if any(each.kind not in accept for each in findings):
        verdict = Verdict.FAIL
        reason = f"It failed these checks: {'; '.join(each.name for each in having('fail'))}."
        if undecided := having("inconclusive"):
            reason += f" Undecided: {'; '.join(each.name for each in undecided)}."
    elif undecided := having("inconclusive"):
        causes = dict.fromkeys(each.summary for each in undecided)
        verdict = Verdict.INCONCLUSIVE
        reason = (
            f"Undecided checks: {'; '.join(each.name for each in undecided)}. {' '.join(causes)}"
        )
    elif having("pass"):
        verdict, reason = Verdict.PASS, f"It passed {len(having('pass'))} checks."
    else:
        verdict, reason = Verdict.INCONCLUSIVE, f"No check could be made. {checks[0].summary}"
    return MethodResult(verdict=verdict, reason=reason, checks=checks)


async def _run(audit: MethodContext) -> Judgement:
    names = audit.plan.candidates
    judged = await together(_judge(audit, name) for name in names)
    results, findings, stops = (
        dict(zip(names, each, strict=True)) for each in zip(*judged, strict=True)
    )
    return Judgement(results=results, findings=findings, stops=stops)


async def _record(audit: MethodContext) -> None:
    await _check_all(audit, audit.plan.reference)


def _forecast(plan: AuditPlan, prompts: PromptSource, budget: int) -> list[Workload]:
    short = [ChatRequest(messages=saying(replies.STORY), max_tokens=96)]
    tools = [ChatRequest(messages=tool_task(0).messages, max_tokens=128, **tool_task(0).settings)]
    long = {
        each: ChatRequest(messages=recall_task(context.words_in(each), 0).messages, max_tokens=48)
        for each in context.bands(plan.max_context)
    }
    recording = not plan.candidates  # It buys the spare answers that a suspect would call for.
    drills = (rates.SCHEMAS, rates.LATE_SYSTEM)
    spare = sum(each.recorded - each.fewest for each in drills) if recording else 0
    asked = [name for name in plan.endpoints if name != plan.control]
    newer = [each for name in asked for each in traffic.forecast(plan, prompts, name)]
    return (newer if plan.edition > 1 else []) + [
        Workload(endpoint=name, requests=requests, like=like, most=most)
        for name in asked
        for requests, like, most in (
            (65 + spare, short, None),
            (rates.TOOLS.recorded if recording else rates.TOOLS.fewest, tools, None),
            *(
                (context.recorded(tokens) if recording else 1, [each], context.MOST_PROMPTS)
                for tokens, each in long.items()
            ),
        )
    ]


def _requests(plan: AuditPlan) -> int:
    own = min(plan.prompts.count or 0, own_requests.MOST) if plan.edition > 1 else 0
    return _DEFAULT_REQUESTS[plan.edition] + own


CHECKS = Method(
    run=_run,
    record=_record,
    forecast=_forecast,
    candidate_requests=_requests,
    reference_requests=lambda plan, budget: _requests(plan) * (3 if plan.edition > 1 else 1),
    reads_manners=True,
)
