"""Tasks on which a faithful host fails no more often than the reference."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from modelvouch.audit.methods.checks.case import CheckContext, CheckOutcome, NotTested
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.results import Check, Effect, Example, Finding, Kind
from modelvouch.probe.tasks import Task, late_system_task, schema_task, tool_task
from modelvouch.runs.asking import together
from modelvouch.stats.rates import PairedRates, rate_interval
from modelvouch.wire.chat import Reply
from modelvouch.wire.protocols.registry import PROTOCOLS

_SUSPICIOUS = 20.0
_BATCH = 6


@dataclass(frozen=True, kw_only=True)
class Drill:
    name: str
    task: Callable[[int], Task]
    fewest: int
    most: int
    recorded: int
    # Trials go on while the candidate's failure rate is above the reference's by more than this.
    excess: float
    # Each makes a dialogue's next task from the last one, its sound reply and the trial's number.
    follow_ups: tuple[Callable[[Task, Reply, int], Task], ...] = ()


@dataclass
class Trials:
    rates: PairedRates = field(default_factory=PairedRates)
    faults: list[str] = field(default_factory=list)  # the candidate's alone
    example: Example | None = None


async def run_drill(case: CheckContext, drill: Drill, risk: float) -> Trials:
    trials = Trials()
    rates, fewest = trials.rates, drill.recorded if case.recording else drill.fewest

    async def play(ask: Callable[..., Awaitable[Reply]], number: int) -> tuple[Task, Reply]:
        task, item = drill.task(number), f"{drill.name}/{number}"
        reply = await ask(item, task.messages, task.max_tokens, **task.settings)
        for turn, follow_up in enumerate(drill.follow_ups):
            if task.fault(reply):
                break
            task = follow_up(task, reply, number)
            reply = await ask(f"{item}/{turn}", task.messages, task.max_tokens, **task.settings)
        return task, reply

    async def attempt(number: int) -> tuple[tuple[Task, Reply] | None, tuple[Task, Reply]]:
        trusted = await play(case.trusted, number) if case.reference else None
        return trusted, await play(case.tested, number)

    while len(rates.first) < fewest or (
        case.reference and len(rates.first) < drill.most and rates.excess > drill.excess
    ):
        done = len(rates.first)
        size = min(_BATCH, drill.fewest) if done else 1
        played = await together(map(attempt, range(done, done + size)))
        for number, (trusted, (task, candidate)) in enumerate(played, done):
            reference = trusted[1] if trusted else None
            trusted_fault = trusted[0].fault(trusted[1]) if trusted else ""
            fault = task.fault(candidate)
            rates.add(bool(trusted_fault), bool(fault))
            if fault and not trusted_fault:
                trials.faults.append(fault)
                trials.example = contrast(
                    task.messages,
                    shown(reference),
                    shown(candidate),
                    f"Here {fault}.",
                    f"checks/{drill.name}/{number}",
                )
        if case.reference and rates.wealth >= 1 / risk:
            break
        if len(rates.first) >= min(_BATCH, drill.fewest) and 2 * sum(rates.first) > len(
            rates.first
        ):
            raise NotTested("the reference cannot do it either")
    return trials


def shown(reply: Reply | None) -> str:
    calls = (
        (f"[tool call] {each.name} {each.arguments}" for each in reply.tool_calls) if reply else ()
    )
    return " ".join([reply.text, *calls]).strip() if reply else "(no reference)"


def rule(
    case: CheckContext, name: str, trials: Trials, risk: float, kind: Kind, lead: str
) -> CheckOutcome:
    rates = trials.rates
    candidate, reference = (
        Effect(name="share failed", estimate=rate, low=low, high=high)
        for rate, low, high in map(rate_interval, (rates.second, rates.first))
    )
    interval = f"{candidate.low:.0%}–{candidate.high:.0%}"
    seen = f"It failed {sum(rates.second)} of {len(rates.second)} ({interval})"
    seen += f", and the reference {sum(rates.first)}." if case.reference else "."
    check = partial(
        Check, name=name, rate=candidate, reference_rate=reference if case.reference else None
    )
    if case.reference and rates.wealth >= 1 / risk:
        commonest = max(trials.faults, key=trials.faults.count)
        summary = f"{lead} {seen} Most often, {commonest}."
        examples = [trials.example] if trials.example else []
        finding = Finding(kind=kind, summary=summary, size=candidate, examples=examples)
        return CheckOutcome(check(verdict="fail", summary=summary), [finding])
    if case.reference and rates.wealth >= _SUSPICIOUS:
        return CheckOutcome(check(verdict="inconclusive", summary=f"{seen} That is not yet proof."))
    if not case.reference and any(rates.second):
        return CheckOutcome(
            check(verdict="inconclusive", summary=f"{seen} The model may be at fault.")
        )
    return CheckOutcome(check(verdict="pass", summary=seen))


TOOLS = Drill(name="tool calls", task=tool_task, fewest=30, most=300, recorded=180, excess=0.02)
SCHEMAS = Drill(name="schemas", task=schema_task, fewest=12, most=120, recorded=48, excess=0.04)
LATE_SYSTEM = Drill(
    name="late system message", task=late_system_task, fewest=1, most=14, recorded=14, excess=0.5
)


async def judge_drill(case: CheckContext, drill: Drill, kind: Kind, lead: str) -> CheckOutcome:
    if drill.task(0).settings and not PROTOCOLS[case.candidate.protocol].takes_messages:
        raise NotTested(f"the {case.candidate.protocol} protocol has no such field")
    return rule(case, drill.name, await run_drill(case, drill, case.risk), case.risk, kind, lead)


async def tool_calls(case: CheckContext) -> CheckOutcome:
    return await judge_drill(case, TOOLS, Kind.TOOL_CALLS_BROKEN, "Its tool calls go wrong.")


async def schemas(case: CheckContext) -> CheckOutcome:
    lead = "A JSON schema is accepted but ignored, always or in part."
    return await judge_drill(case, SCHEMAS, Kind.PARAMETER_IGNORED, lead)


async def late_system(case: CheckContext) -> CheckOutcome:
    lead = (
        "A system message after an assistant turn does not reach the model. That is about message "
        "handling, not weights."
    )
    return await judge_drill(case, LATE_SYSTEM, Kind.MESSAGE_DROPPED, lead)
