"""The checks that use a host as traffic does: thinking, sampling, with tools and at length.

They follow the short checks, whose outcomes say how the two sides can be asked.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

from modelvouch.audit.methods.base import MethodContext, Workload
from modelvouch.audit.methods.checks import (
    conditions,
    long_answers,
    own_requests,
    partial_swap,
    replies,
    thinking,
    tool_loop,
)
from modelvouch.audit.methods.checks.case import (
    CheckContext,
    CheckOutcome,
    NotTested,
    attempt,
    passed,
    unsettled,
)
from modelvouch.audit.methods.checks.conditions import (
    BESIDE_TOOLS,
    GREEDY,
    LONG,
    SAMPLED,
    THINKING,
    Condition,
)
from modelvouch.audit.plan import AuditPlan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.prompts.stream import short_prompts
from modelvouch.audit.results import Kind, MethodResult, Verdict
from modelvouch.probe.parameters import observe
from modelvouch.probe.tasks import tool_task
from modelvouch.runs.asking import Stopped, together
from modelvouch.wire.chat import ChatRequest, saying
from modelvouch.wire.protocols.registry import PROTOCOLS

COMPARISONS = 14  # among which the risk is shared
_NO_THINKING = "the reference was not seen to think by default"
_SILENT_TEMPERATURE = 0.6
_Done = Mapping[str, CheckOutcome]


def _identity(audit: MethodContext, name: str) -> dict[str, MethodResult]:
    return {key: each.results[name] for key, each in audit.earlier.items() if name in each.results}


def _warm(audit: MethodContext, case: CheckContext) -> CheckContext:
    """At the temperature at which two-sample matched the sides, if it did."""
    own, trusted = case.candidate.hot, (case.reference or case.candidate).hot
    sampled = _identity(audit, case.candidate.name).get("two-sample")
    if own and sampled and "temperature" in sampled.details and trusted:
        own = sampled.details["temperature"]
        trusted = audit.plan.sampling.temperature
    elif own and trusted:
        own = trusted = audit.plan.sampling.temperature
    return replace(case, temperatures=(trusted, own))


async def _streams(case: CheckContext, done: _Done) -> bool:
    """A stream that is broken already would only be found again."""
    if done[replies.STREAM].check.verdict == "fail":
        return False
    sides = filter(None, (case.reference, case.candidate))
    return all([(await observe(each, "stream")).support == "honoured" for each in sides])


def _obstacle(audit: MethodContext, case: CheckContext, done: _Done) -> str:
    """Why comparing answers under more conditions would say nothing new."""
    if audit.plan.methods == ("checks",):
        return "only checks were run"
    if not case.reference:
        return "local weights write no answers to compare"
    if any(each.verdict is Verdict.FAIL for each in _identity(audit, case.candidate.name).values()):
        return "it has failed the test of identity already"
    kinds = {finding.kind for each in done.values() for finding in each.findings}
    if kinds & {Kind.HIDDEN_PROMPT, Kind.CACHED_REPLIES}:
        return "a hidden prompt or a cache changes its answers already"
    return ""


def _must_think(case: CheckContext) -> bool:
    return any(each and each.manner.thinks for each in (case.reference, case.candidate))


def _is_steady(case: CheckContext, done: _Done) -> bool:
    """Whether both sides can be held to one answer, by temperature 0."""
    can_repeat = all(each and each.can_repeat for each in (case.reference, case.candidate))
    return can_repeat and done["temperature"].check.verdict == "pass"


async def _share(
    audit: MethodContext, case: CheckContext, served: CheckContext | None, done: _Done
) -> CheckOutcome:
    if obstacle := _obstacle(audit, case, done):
        raise NotTested(obstacle)
    identity = _identity(audit, case.candidate.name)
    if "divergence" in identity and identity["divergence"].verdict is Verdict.PASS:
        return passed(partial_swap.NAME, "The divergence test covers it.")
    sampled = identity.get("two-sample")
    if not (sampled and (sampled.effect or case.recording)):
        raise NotTested("that takes a pass by divergence, or answers to two-sample")
    if not _is_steady(case, done):
        case = served if served and _must_think(case) else _warm(audit, case)
    risk = audit.earlier["two-sample"].spare_risk
    outcome = await partial_swap.swapped_share(replace(case, risk=risk))
    if outcome.findings and sampled.details.get("fitted"):
        doubt = (
            "The reference's temperature had to be guessed, and a wrong guess would do this too."
        )
        raise Stopped(f"{outcome.check.summary} {doubt}")
    return outcome


async def _under(
    condition: Condition,
    audit: MethodContext,
    case: CheckContext,
    served: CheckContext | None,
    done: _Done,
) -> CheckOutcome:
    if obstacle := _obstacle(audit, case, done):
        raise NotTested(obstacle)
    must_think, steady = _must_think(case), _is_steady(case, done)
    identity = _identity(audit, case.candidate.name)
    by_two_sample = condition is SAMPLED or (condition is THINKING and must_think)
    method = "divergence" if condition is GREEDY else "two-sample" if by_two_sample else ""
    if method in identity and identity[method].verdict is Verdict.PASS:
        return passed(condition.name, f"The {method} test covers it.")
    if condition is GREEDY and not steady:
        raise NotTested("temperature 0 is not shown to steady the answers of both sides")
    if condition is THINKING and not served:
        raise NotTested(_NO_THINKING)
    if condition is LONG and case.max_context < conditions.LONG_TOKENS:
        raise NotTested(f"that takes a --max-context of {conditions.LONG_TOKENS:,} or more")
    if condition is LONG and case.listed_context < conditions.LONG_TOKENS:
        raise NotTested(f"a side lists a context of {case.listed_context:,} tokens")
    if condition is BESIDE_TOOLS and not PROTOCOLS[case.candidate.protocol].takes_messages:
        raise NotTested(f"the {case.candidate.protocol} protocol has no such field")
    if served and (condition is THINKING or must_think):
        case = served
    elif condition is SAMPLED or not steady:
        case = _warm(audit, case)
    if condition is not SAMPLED and case.temperatures and case.candidate.manner.greedy:
        # The reference may silently sample colder in this mode, which would make anchors commoner.
        trusted, own = case.temperatures
        case = replace(case, temperatures=(trusted, own and min(own, _SILENT_TEMPERATURE)))
    return await conditions.same_model(case, condition)


async def _own(case: CheckContext, audit: MethodContext) -> list[CheckOutcome]:
    try:
        return await own_requests.compare(case, audit.prompts)
    except (NotTested, Stopped) as problem:
        return [unsettled(name, problem) for name in own_requests.NAMES]


async def check_traffic(
    audit: MethodContext, case: CheckContext, done: _Done
) -> list[CheckOutcome]:
    """`audit` gives replies as they came, and `case` with their thoughts set apart."""
    served = await thinking.while_thinking(audit, _warm(audit, case))
    streams = await _streams(case, done)

    async def if_it_thinks(
        check: Callable[[CheckContext], Awaitable[CheckOutcome]],
    ) -> CheckOutcome:
        if not served:
            raise NotTested(_NO_THINKING if case.reference else "it does not think by default")
        return await check(served)

    async def kept_apart(case: CheckContext) -> CheckOutcome:
        reference = case.reference and replace(case.reference, asker=audit.asker)
        candidate = replace(case.candidate, asker=audit.asker)
        return await thinking.kept_apart(replace(case, reference=reference, candidate=candidate))

    checks: dict[str, Callable[[], Awaitable[CheckOutcome]]] = {
        partial_swap.NAME: partial(_share, audit, case, served, done),
        tool_loop.CALLS: partial(tool_loop.calls, case, streams=streams),
        tool_loop.LOOP: partial(tool_loop.loop, served or case, streams=streams),
        thinking.LENGTH: partial(if_it_thinks, thinking.length),
        thinking.BILLED: partial(if_it_thinks, thinking.billed),
        thinking.EFFORT: partial(if_it_thinks, thinking.effort),
        thinking.APART: partial(if_it_thinks, kept_apart),
        **{
            each.name: partial(long_answers.stays_sound, case, each)
            for each in (long_answers.COUNTING, long_answers.PROSE)
        },
        **{
            each.name: partial(_under, each, audit, case, served, done)
            for each in (GREEDY, SAMPLED, THINKING, BESIDE_TOOLS, LONG)
        },
    }
    outcomes = await together(attempt(name, check()) for name, check in checks.items())
    return outcomes + (await _own(case, audit) if audit.plan.prompts.count else [])


def forecast(plan: AuditPlan, prompts: PromptSource, name: str) -> list[Workload]:
    """For one endpoint. A recording buys the spare answers that a suspect would call for."""
    recording, trusted = not plan.candidates, name == plan.reference
    manner = plan.manners.get(plan.reference)
    thinks = bool(manner and manner.thinks)

    def load(
        usual: int, spare: int, most: int, like: list[ChatRequest], *, served: bool = False
    ) -> Workload:
        requests = spare if recording else usual
        return Workload(endpoint=name, requests=requests, like=like, most=most, default_mode=served)

    def asking(prompt: str, max_tokens: int) -> list[ChatRequest]:
        return [ChatRequest(messages=saying(prompt), max_tokens=max_tokens)]

    tools = [ChatRequest(messages=tool_task(2).messages, max_tokens=128, **tool_task(2).settings)]
    puzzles = asking(thinking.puzzle(0, 0), thinking.ANSWER_TOKENS)
    most_thoughts = thinking.MOST + 2 * thinking.MOST_EFFORTS + 20 + conditions.MOST_REQUESTS
    loads = [
        load(3 * tool_loop.LOOPS, 96, 160, tools, served=True),
        load(45 * thinks, 125 * thinks, most_thoughts, puzzles, served=True),
    ]
    for drill in (long_answers.COUNTING, long_answers.PROSE) if plan.reference else ():
        task = drill.task(0)
        like = [ChatRequest(messages=task.messages, max_tokens=task.max_tokens)]
        loads.append(load(1, drill.recorded, drill.most, like))
    [question] = short_prompts(0, 1)
    if plan.methods != ("checks",):
        sampled = 140 if trusted else 35
        usual, most = sampled if thinks else 5, conditions.MOST_REQUESTS
        loads.append(load(sampled + usual, 600, 3 * most, asking(question, 16)))
        if plan.max_context >= conditions.LONG_TOKENS:
            spare = 300 if thinks else 80
            loads.append(load(usual, spare, most, asking(LONG.prompt(question), 16)))
    if "two-sample" in plan.methods:
        usual = (750 if trusted else 330) if thinks else (300 if trusted else 170)
        design, screened = partial_swap.SAMPLED, partial_swap.QUESTIONS
        most = design.most + screened * (len(design.needed) if trusted else 1)
        loads.append(load(usual, usual + 700, most, asking(question, 16)))
    if count := min(plan.prompts.count or 0, own_requests.MOST):
        like, times = [*map(prompts.request, range(count))], 1 + trusted
        sizes = (times * min(count, each) for each in (60, 150, count))
        loads.append(load(next(sizes), next(sizes), next(sizes), like, served=True))
    return loads
