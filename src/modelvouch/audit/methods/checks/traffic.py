"""The checks that use a host as traffic does: thinking, sampling, with tools and at length.

They follow the short checks, whose outcomes say how the two sides can be asked.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from modelvouch.audit.methods.base import MethodContext, Workload
from modelvouch.audit.methods.checks import (
    conditions,
    long_answers,
    own_requests,
    partial_swap,
    replies,
    sampler,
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
    AS_AN_AGENT,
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

# The risk is shared among these, and one more takes the share of the first edition's tool drill.
COMPARISONS = 16
_NO_THINKING = (
    "the reference was not seen to think by default. If it thinks on request, put that switch in "
    "the extra_body of every endpoint"
)
_Done = Mapping[str, CheckOutcome]


def _identity(audit: MethodContext, name: str) -> dict[str, MethodResult]:
    return {key: each.results[name] for key, each in audit.earlier.items() if name in each.results}


@dataclass(frozen=True)
class _Modes:
    """The ways in which both sides can be asked."""

    plain: CheckContext
    warm: CheckContext  # sampling
    thinking: CheckContext | None  # sampling and thinking, if the reference does by default

    @property
    def must_think(self) -> bool:
        return any(e and e.manner.thinks for e in (self.plain.reference, self.plain.candidate))

    @property
    def sampled(self) -> CheckContext:
        return self.thinking if self.thinking and self.must_think else self.warm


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


def _is_steady(case: CheckContext, done: _Done) -> bool:
    """Whether both sides can be held to one answer, by temperature 0."""
    can_repeat = all(each and each.can_repeat for each in (case.reference, case.candidate))
    return can_repeat and done["temperature"].check.verdict == "pass"


async def _share(audit: MethodContext, modes: _Modes, done: _Done) -> CheckOutcome:
    case = modes.plain
    if obstacle := _obstacle(audit, case, done):
        raise NotTested(obstacle)
    identity = _identity(audit, case.candidate.name)
    if "divergence" in identity and identity["divergence"].verdict is Verdict.PASS:
        mode = ", for requests with thinking off" if modes.thinking else ""
        return passed(partial_swap.NAME, f"The divergence test covers it{mode}.")
    sampled = identity.get("two-sample")
    if not (sampled and (sampled.effect or case.recording)):
        raise NotTested("that takes a pass by divergence, or answers to two-sample")
    if not _is_steady(case, done):
        case = modes.sampled
    risk = audit.earlier["two-sample"].spare_risk
    outcome = await partial_swap.swapped_share(replace(case, risk=risk))
    if outcome.findings and sampled.details.get("fitted"):
        doubt = (
            "The reference's temperature had to be guessed, and a wrong guess would do this too."
        )
        raise Stopped(f"{outcome.check.summary} {doubt}")
    return outcome


async def _under(
    condition: Condition, audit: MethodContext, modes: _Modes, done: _Done
) -> CheckOutcome:
    case = modes.plain
    if obstacle := _obstacle(audit, case, done):
        raise NotTested(obstacle)
    steady = _is_steady(case, done)
    identity = _identity(audit, case.candidate.name)
    by_two_sample = condition is SAMPLED or (condition is THINKING and modes.must_think)
    method = "divergence" if condition is GREEDY else "two-sample" if by_two_sample else ""
    if method in identity and identity[method].verdict is Verdict.PASS:
        return passed(condition.name, f"The {method} test covers it.")
    if condition is GREEDY and not steady:
        raise NotTested("temperature 0 is not shown to steady the answers of both sides")
    if condition is THINKING and not modes.thinking:
        raise NotTested(_NO_THINKING)
    if condition is LONG and case.max_context < conditions.LONG_TOKENS:
        raise NotTested(f"that takes a --max-context of {conditions.LONG_TOKENS:,} or more")
    if condition is LONG and case.listed_context < conditions.LONG_TOKENS:
        raise NotTested(f"a side lists a context of {case.listed_context:,} tokens")
    if condition.settings and not PROTOCOLS[case.candidate.protocol].takes_messages:
        raise NotTested(f"the {case.candidate.protocol} protocol has no such field")
    if modes.thinking and condition in (THINKING, AS_AN_AGENT):
        case = modes.thinking
    elif condition is SAMPLED or not steady:
        case = modes.sampled
    if condition is not SAMPLED:
        case = await sampler.cooled(case)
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
    served = await thinking.while_thinking(audit, case)
    modes = _Modes(case, await sampler.alike(audit, case), served)
    hybrid = [AS_AN_AGENT] if served and not modes.must_think else []
    streams = await _streams(case, done)

    async def if_it_thinks(
        check: Callable[[CheckContext], Awaitable[CheckOutcome]],
    ) -> CheckOutcome:
        if not served:
            raise NotTested(_NO_THINKING if case.reference else "it does not think by default")
        return await check(served)

    async def kept_apart(case: CheckContext) -> CheckOutcome:
        return await thinking.kept_apart(thinking.asking(case, audit.asker))

    checks: dict[str, Callable[[], Awaitable[CheckOutcome]]] = {
        partial_swap.NAME: partial(_share, audit, modes, done),
        tool_loop.CALLS: partial(tool_loop.calls, case, streams=streams),
        tool_loop.LOOP: partial(tool_loop.loop, served or case, streams=streams),
        thinking.LENGTH: partial(if_it_thinks, thinking.length),
        thinking.BILLED: partial(if_it_thinks, thinking.billed),
        thinking.EFFORT: partial(if_it_thinks, thinking.effort),
        thinking.FINISHED: partial(if_it_thinks, thinking.finished),
        thinking.APART: partial(if_it_thinks, kept_apart),
        **{
            each.name: partial(long_answers.stays_sound, case, each)
            for each in (long_answers.COUNTING, long_answers.PROSE)
        },
        **{
            each.name: partial(_under, each, audit, modes, done)
            for each in (GREEDY, SAMPLED, THINKING, BESIDE_TOOLS, *hybrid, LONG)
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
    most_thoughts = thinking.MOST + 2 * thinking.MOST_EFFORTS + 40 + conditions.MOST_REQUESTS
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
        loads.append(load(0, 0, most, tools, served=True))  # if it can stop thinking
        if plan.max_context >= conditions.LONG_TOKENS:
            like = [ChatRequest(messages=LONG.prompt(question), max_tokens=16)]
            loads.append(load(usual, 300 if thinks else 80, most, like))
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
