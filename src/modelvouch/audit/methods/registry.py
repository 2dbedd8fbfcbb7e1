"""The table of methods: choosing among them, sharing out budget and risk, and running them.

A new method is a folder that defines a `Method`, and a row in `METHODS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import msgspec

from modelvouch.audit.methods.afl.method import AFL
from modelvouch.audit.methods.base import CandidateProgress, Judgement, Method, MethodContext
from modelvouch.audit.methods.checks.method import CHECKS, NEWER_SHARE_OF_RISK, SHARE_OF_RISK
from modelvouch.audit.methods.divergence.method import DIVERGENCE
from modelvouch.audit.methods.efl.method import EFL
from modelvouch.audit.methods.score.hearing import can_be_scored
from modelvouch.audit.methods.score.method import SCORE
from modelvouch.audit.methods.two_sample.method import TWO_SAMPLE
from modelvouch.audit.plan import AuditPlan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.config.capabilities import Manner
from modelvouch.errors import InputError
from modelvouch.runs.asking import Asker, together
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.records import Target

# In the order in which they run. Checks come last, and take what is left of a short budget.
METHODS: Mapping[str, Method] = {
    "score": SCORE,
    "divergence": DIVERGENCE,
    "two-sample": TWO_SAMPLE,
    "afl": AFL,
    "efl": EFL,
    "checks": CHECKS,
}
AUTO = "auto"  # in a plan: score, divergence or two-sample, whichever the endpoints support
SCORE_CHOSEN = "Chose score, which reads every token: the reference can score."
_FEWEST_FOR_IDENTITY = 110
_USUAL_CHECKS = {1: 110, 2: 160}  # requests to a faithful host, by edition


def possible_methods(name: str) -> list[Method]:
    return [DIVERGENCE, TWO_SAMPLE] if name == AUTO else [METHODS[name]]


def default_budgets(plan: AuditPlan) -> dict[str, int]:
    """Requests for each candidate, by method."""
    return {
        name: max(each.candidate_requests(plan) for each in possible_methods(name))
        for name in plan.methods
    }


def allowance(
    defaults: Mapping[str, int], cap: int, name: str, usual: int, edition: int = 1
) -> int:
    """A test of identity's part of a candidate's `cap`, so that it starves none that follows.

    `usual` is what the method chosen for `name` takes by default. The tests share in proportion
    what the checks do not need: at worst, or as a rule if the cap is short of all defaults.
    """
    for_checks = defaults.get("checks", 0)
    wanted = sum(defaults.values()) - for_checks
    if cap >= for_checks + wanted:
        return round(usual * (cap - for_checks) / wanted)
    usual_checks = _USUAL_CHECKS[edition]
    reserved = usual_checks if for_checks and cap >= usual_checks + _FEWEST_FOR_IDENTITY else 0
    return min(usual, round(defaults[name] * (cap - reserved) / wanted))


def risk_of(plan: AuditPlan, name: str) -> float:
    """A planned method's part of the risk. The tests of identity share what the checks leave."""
    share = SHARE_OF_RISK + NEWER_SHARE_OF_RISK * (plan.edition > 1)
    for_checks = plan.alpha * share if "checks" in plan.methods else 0.0
    if name == "checks":
        return for_checks
    return (plan.alpha - for_checks) / len({*plan.methods} - {"checks"})


def _obstacle(manner: Manner | None, *, is_reference: bool) -> str:
    """What rules divergence out. An endpoint that did not answer rules nothing out."""
    if manner is None:
        return ""
    if manner.thinks:
        return "cannot stop thinking"
    if not manner.greedy:
        return "refuses temperature 0"
    if is_reference and not manner.logprobs:
        return "gives no usable logprobs of a greedy answer"
    return ""


def choose(
    plan: AuditPlan, manners: Mapping[str, Manner | None]
) -> tuple[dict[str, tuple[str, ...]], str]:
    """The candidates for each method, and why."""
    if obstacle := _obstacle(manners.get(plan.reference), is_reference=True):
        reason = f"Chose two-sample, which needs only text: {plan.reference!r} {obstacle}."
        return {"two-sample": plan.candidates}, reason
    obstacles = {name: _obstacle(manners.get(name), is_reference=False) for name in plan.candidates}
    groups = {
        "divergence": tuple(name for name in obstacles if not obstacles[name]),
        "two-sample": tuple(name for name in obstacles if obstacles[name]),
    }
    why = []
    if groups["divergence"] or not plan.candidates:
        why.append(
            "Chose divergence, the sharpest test: the reference gives logprobs at temperature 0."
        )
    why += [f"Chose two-sample for {n!r}, which {obstacles[n]}." for n in groups["two-sample"]]
    chosen = {method: names for method, names in groups.items() if names}
    return chosen or {"divergence": ()}, " ".join(why)


async def choose_live(audit: MethodContext) -> tuple[dict[str, tuple[str, ...]], str]:
    """Endpoints with no capabilities file are asked a question or two."""
    plan = audit.plan
    if plan.scoring:
        able = await together(can_be_scored(audit, name) for name in plan.candidates)
        scored = tuple(name for name, can in zip(plan.candidates, able, strict=True) if can)
        if not (rest := tuple(name for name in plan.candidates if name not in scored)):
            return {"score": scored}, SCORE_CHOSEN
        plain = msgspec.structs.replace(plan, scoring=None, candidates=rest)
        groups, why = await choose_live(replace(audit, plan=plain))
        why = f"The reference could not score the first replies of {', '.join(rest)}. {why}"
        return ({"score": scored} if scored else {}) | groups, why
    manners = {plan.reference: await audit.manner(plan.reference)}
    if manners[plan.reference] is None:
        return {"divergence": plan.candidates}, ""
    manners |= zip(plan.candidates, await together(map(audit.manner, plan.candidates)), strict=True)
    return choose(plan, manners)


async def judge(
    plan: AuditPlan,
    asker: Asker,
    prompts: PromptSource,
    max_requests: Mapping[str, int],
    show: Callable[[CandidateProgress], None] = lambda _: None,
    targets: Mapping[str, Target] | None = None,
) -> dict[str, Judgement]:
    whole = MethodContext(
        plan=plan, asker=asker, prompts=prompts, alpha=plan.alpha, targets=targets or {}
    )
    defaults, cap = default_budgets(plan), max_requests[plan.candidates[0]]
    judgements: dict[str, Judgement] = {}
    for name in plan.methods:
        groups, why = await choose_live(whole) if name == AUTO else ({name: plan.candidates}, "")
        for method, candidates in groups.items():
            usual = METHODS[method].candidate_requests(plan)
            risk = risk_of(plan, name) / len(plan.candidates)
            completed = method == "two-sample" and "checks" in plan.methods and plan.edition > 1
            spare = risk / 2 if completed else 0.0
            is_alone = method == "checks" and plan.has_local_reference  # Weights write no answers.
            reference = "" if is_alone else plan.reference
            audit = replace(
                whole,
                plan=msgspec.structs.replace(plan, candidates=candidates, reference=reference),
                alpha=(risk - spare) * len(candidates),
                allowance=None
                if name == plan.methods[-1]
                else allowance(defaults, cap, name, usual, plan.edition),
                method=method,
                on_progress=show,
                earlier=dict(judgements),
            )
            judgements[method] = await METHODS[method].run(audit)
            judgements[method].spare_risk = spare
            if why:
                judgements[method].notes.insert(0, why)
    return judgements


def recorded_plan(ledger: Ledger, *, audit: bool = True) -> AuditPlan:
    try:
        plan = msgspec.convert(ledger.start.plan, AuditPlan)
    except msgspec.ValidationError:
        plan = None
    known = plan and plan.edition in _USUAL_CHECKS and set(plan.methods) <= {*METHODS, AUTO}
    if not (plan and known) or (audit and not plan.candidates):
        raise InputError(
            f"Run {ledger.run.id} is not an audit that this version can read: it was made by "
            f"`modelvouch {ledger.run.command}` {ledger.run.version}. Name another run, or upgrade."
        )
    ledger.require(plan.endpoints)
    return plan
