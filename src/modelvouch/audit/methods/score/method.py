"""Scoring each candidate's replies until they settle it, or to the end of its log."""

from collections.abc import Iterable

from msgspec.structs import replace

from modelvouch.audit.methods.base import Judgement, Method, MethodContext, Workload
from modelvouch.audit.methods.score import control
from modelvouch.audit.methods.score.findings import finding_of
from modelvouch.audit.methods.score.hearing import ANSWER_TOKENS, Hearing, design_of, way_of
from modelvouch.audit.methods.score.summary import summarise, verdict_of
from modelvouch.audit.methods.score.trial import Rules, Trial
from modelvouch.audit.plan import AuditPlan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import Finding, MethodResult, Verdict
from modelvouch.runs.asking import Stopped, together
from modelvouch.scoring.servers import Way, scoring_request
from modelvouch.wire.chat import ChatRequest, Written

LOGGED_REPLIES = 2000  # for each host, by default
_DEFAULT_REQUESTS, _USUAL_REQUESTS = 600, 260
_AT_ONCE, LOGGED_AT_ONCE = 6, 32
_FOR_SPLITS = 400  # A log that has failed is read this far, to show where.
_GROWTH = 1.05  # of the replies, between two looks at the bets


def batches(most: int, first: int) -> Iterable[int]:
    done = 0
    while done < most:
        size = min(most - done, max(first, round(done * (_GROWTH - 1))))
        done += size
        yield size


def _is_settled(hearing: Hearing, trial: Trial) -> bool:
    if trial.accused:
        return bool(hearing.subject) or hearing.asked >= _FOR_SPLITS
    if not hearing.readings:
        return bool(hearing.subject and hearing.lost)
    if not hearing.subject:  # More of a log can still show a rare swap, or lower precision.
        return False
    if any(each.suspicion >= trial.fail_at for each in trial.standings):
        return True  # Only replies in doubt speak against it, and more would not change that.
    is_whole = len(trial.passed) == len(trial.standings)
    return is_whole and verdict_of(hearing, trial) is Verdict.PASS


async def _judge(
    audit: MethodContext, name: str, way: Way
) -> tuple[MethodResult, list[Finding], list[Stopped]]:
    plan, design = audit.plan, design_of(audit)
    hearing = await Hearing.open(audit, name, way)
    rules = Rules(
        level=plan.tolerance,
        level_asked=plan.level_asked,
        risk=audit.alpha / len(plan.candidates),
        groups=design.groups.get(name) or 1 + hearing.takes_greedy,
    )
    logged = design.logged.get(name)
    most = (audit.allowance or 10**9) if logged is None else logged
    trial, stop, overruled = Trial([], rules), None, None
    for size in batches(most, _AT_ONCE if logged is None else LOGGED_AT_ONCE):
        try:
            await hearing.hear(size)
        except Stopped as stopped:
            stop = stopped
        trial = Trial(tuple(hearing.readings), rules, is_split=logged is not None)
        _show(hearing, trial, logged)
        if stop or _is_settled(hearing, trial):
            break
    if (accused := trial.accused) and way != "weights":
        try:
            await control.check_reference(audit, name, way, accused.worst, rules)
        except Stopped as stopped:
            overruled = stopped
    result = summarise(hearing, trial, stop, overruled)
    findings = [finding_of(trial, accused)] if accused and not overruled else []
    is_open = result.verdict is Verdict.INCONCLUSIVE
    return result, findings, list(filter(None, [overruled or stop])) if is_open else []


def _show(hearing: Hearing, trial: Trial, logged: int | None) -> None:
    bars = {}
    if trial.readings:
        main = trial.main
        bars = {
            "toward_fail": float(main.for_fail.max()) / trial.fail_at,
            "toward_pass": float(main.for_pass(main.bounds.limit)[-1]) / trial.pass_at,
        }
    activity = f"scored {hearing.asked:,}{f' of {logged:,}' if logged else ''}"
    hearing.audit.show(hearing.name, activity, None, **bars)


async def _run(audit: MethodContext) -> Judgement:
    judgement = Judgement(results={})

    def give_up(name: str, stopped: Stopped) -> None:
        judgement.results[name] = MethodResult(verdict=Verdict.INCONCLUSIVE, reason=str(stopped))
        judgement.stops[name] = [stopped]

    async def judge(name: str, way: Way) -> None:
        audit.show(name, "scoring")
        try:
            found = await _judge(audit, name, way)
            judgement.results[name], judgement.findings[name], judgement.stops[name] = found
        except Stopped as stopped:
            give_up(name, stopped)
        audit.show(name, "done", judgement.results[name].verdict)

    try:
        way = await way_of(audit)
    except Stopped as stopped:
        for name in audit.plan.candidates:
            give_up(name, stopped)
    else:
        await together(judge(name, way) for name in audit.plan.candidates)
    return judgement


def _forecast(plan: AuditPlan, prompts: PromptSource, budget: int) -> list[Workload]:
    if plan.scoring and plan.scoring.logged:
        count = sum(plan.scoring.logged.values())
        like = [prompts.request(n) for n in range(count)]
        answers = [replace(each, max_tokens=control.THINKING_TOKENS) for each in like]
        most = control.REPLIES * len(plan.candidates)
        scoring = Workload(endpoint=plan.reference, requests=count, like=like)
        checking = Workload(endpoint=plan.reference, requests=0, like=answers, most=most)
        return [scoring, checking] if like else []
    examples = range(min(20, plan.prompts.count or 20))
    asked = [
        ChatRequest(messages=prompts.get("audit", n), max_tokens=ANSWER_TOKENS) for n in examples
    ]
    written = Written(text="word " * ANSWER_TOKENS)
    scored = [scoring_request(each, written, "prompt_logprobs") for each in asked]
    usual = min(budget, _USUAL_REQUESTS)
    return [
        *(Workload(endpoint=name, requests=usual, like=asked) for name in plan.candidates),
        Workload(endpoint=plan.reference, requests=usual * len(plan.candidates), like=scored),
    ]


def _reference_requests(plan: AuditPlan, budget: int) -> int:
    """With room for retries."""
    logged = plan.scoring.logged if plan.scoring else {}
    replies = sum(logged.get(name, budget) + 2 * control.REPLIES for name in plan.candidates)
    return 10 + round(1.1 * replies)


SCORE = Method(
    run=_run,
    forecast=_forecast,
    candidate_requests=lambda plan: (
        LOGGED_REPLIES if plan.scoring and plan.scoring.logged else _DEFAULT_REQUESTS
    ),
    reference_requests=_reference_requests,
    samples_answers=True,
)
