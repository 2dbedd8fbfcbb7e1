"""Running a plan's methods, and combining what they find into one result."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from modelvouch.audit.afl.method import AFL
from modelvouch.audit.blinding import blind
from modelvouch.audit.divergence.method import DIVERGENCE
from modelvouch.audit.efl.method import EFL
from modelvouch.audit.method import Brief, Judgement, Method, Standing
from modelvouch.audit.plan import Plan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import AuditResult, CandidateResult, EndpointResult, Verdict, worst
from modelvouch.errors import InputError
from modelvouch.runs.asking import Asker
from modelvouch.runs.evidence import read_evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import run_blocking

METHODS: Mapping[str, Method] = {"divergence": DIVERGENCE, "afl": AFL, "efl": EFL}
# The most that an audit may risk failing any faithful candidate, all methods together.
ALPHA = 0.05
_SOURCE_NOTES = {
    "simulated": "Simulated: answers from {} came from a toy model, not a real one.",
    "replayed": "Replay: answers from {} were recorded earlier, not generated for this audit.",
}


async def judge(
    plan: Plan,
    asker: Asker,
    prompts: PromptSource,
    max_requests: Mapping[str, int],
    show: Callable[[Standing], None] = lambda _: None,
) -> dict[str, Judgement]:
    defaults = {name: METHODS[name].candidate_requests(plan) for name in plan.methods}
    share = max_requests[plan.candidates[0]] / sum(defaults.values())
    judgements = {}
    for name in plan.methods:
        brief = Brief(
            plan=plan,
            asker=asker,
            prompts=prompts,
            alpha=ALPHA / len(plan.methods),
            allowance=None if name == plan.methods[-1] else round(share * defaults[name]),
            show=show,
        )
        judgements[name] = await METHODS[name].run(brief)
    return judgements


def rebuild(path: Path) -> AuditResult:
    """A run's result from its evidence alone."""
    ledger = read_evidence(path)
    plan = recorded_plan(ledger)
    result = conclude(plan, ledger, rejudge(plan, ledger))
    return blind(result, ledger) if plan.blinded else result


def rejudge(plan: Plan, ledger: Ledger) -> dict[str, Judgement]:
    prompts = PromptSource(plan.prompts)
    return run_blocking(judge(plan, ledger, prompts, ledger.start.max_requests))


def recorded_plan(ledger: Ledger) -> Plan:
    try:
        plan = msgspec.convert(ledger.start.plan, Plan)
    except msgspec.ValidationError:
        plan = None
    if plan is None or set(plan.methods) - set(METHODS):
        raise InputError(
            f"Run {ledger.run.id} is not an audit that this version can read: it was made by "
            f"`modelvouch {ledger.run.command}` {ledger.run.version}. Name another run, or upgrade."
        )
    return plan


def conclude(plan: Plan, ledger: Ledger, judgements: Mapping[str, Judgement]) -> AuditResult:
    def describe(name: str) -> dict[str, Any]:
        methods = {
            key: each.results[name] for key, each in judgements.items() if name in each.results
        }
        return _account(ledger, name) | {
            "methods": methods,
            "advertised": plan.advertised.get(name),
        }

    candidates = [_candidate(describe(name), judgements) for name in plan.candidates]
    stop = ledger.stop
    notes = [*_notes(plan, ledger), *(note for j in judgements.values() for note in j.notes)]
    return AuditResult(
        run=ledger.run.id,
        started=ledger.run.created,
        status="unfinished" if stop is None else "interrupted" if stop.interrupted else "finished",
        verdict=worst([each.verdict for each in candidates]),
        error=_error(plan, ledger, candidates),
        seed=plan.seed,
        tolerance=plan.tolerance,
        prompts=str(plan.prompts),
        cost=_costs(ledger),
        notes=list(dict.fromkeys(notes)),
        reference=EndpointResult(**describe(plan.reference)),
        control=EndpointResult(**describe(plan.control)) if plan.control else None,
        candidates=sorted(candidates, key=_order),
    )


def _account(ledger: Ledger, name: str) -> dict[str, Any]:
    account, target = ledger.accounts[name], ledger.start.targets[name]
    price = ledger.start.prices.get(name)
    return {
        "name": name,
        "model": target.model,
        "base_url": target.base_url,
        "source": account.source,
        "requests": account.requests,
        "failures": account.failures.total(),
        "failure_kinds": {str(kind): count for kind, count in account.failures.most_common()},
        "last_failure": account.last_failure and account.last_failure.detail,
        "input_tokens": account.input_tokens,
        "output_tokens": account.output_tokens,
        "cost": price and round(account.cost, 10),
        "unconfirmed_cost": price and round(max(0.0, account.unconfirmed_cost), 10),
        "currency": price and price["currency"],
        "served_by": dict(account.served_by.most_common()),
    }


def _candidate(fields: dict[str, Any], judgements: Mapping[str, Judgement]) -> CandidateResult:
    name, results = fields["name"], list(fields["methods"].values())
    verdict = worst([result.verdict for result in results])
    return CandidateResult(
        **fields,
        verdict=verdict,
        reason=" ".join(dict.fromkeys(r.reason for r in results if r.verdict is verdict)),
        findings=[each for j in judgements.values() for each in j.findings.get(name, [])],
        rank=next((j.ranks[name] for j in judgements.values() if name in j.ranks), None),
    )


def _order(candidate: CandidateResult) -> tuple[float, int, float]:
    effects = [each.effect.estimate for each in candidate.methods.values() if each.effect]
    by_verdict = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL].index(candidate.verdict)
    return (
        candidate.rank or float("inf"),
        0 if candidate.rank else by_verdict,
        effects[0] if effects else float("inf"),
    )


def _error(plan: Plan, ledger: Ledger, candidates: list[CandidateResult]) -> str | None:
    halt = ledger.halts.get(plan.reference)
    undecided = all(each.verdict is Verdict.INCONCLUSIVE for each in candidates)
    return f"The reference failed. {halt.reason}" if halt and halt.outage and undecided else None


def _costs(ledger: Ledger) -> dict[str, float]:
    costs: dict[str, float] = {}
    for name, price in ledger.start.prices.items():
        total = costs.get(price["currency"], 0.0) + ledger.accounts[name].cost
        costs[price["currency"]] = round(total, 10)
    return costs


def _notes(plan: Plan, ledger: Ledger) -> list[str]:
    notes = list(ledger.warnings)
    if ledger.stop is None and not notes:
        notes.append("The evidence has no closing line: the run is under way, or was cut off.")
    for source, note in _SOURCE_NOTES.items():
        if names := [name for name in plan.endpoints if ledger.accounts[name].source == source]:
            everyone = len(names) == len(plan.endpoints)
            notes.append(note.format("every endpoint" if everyone else ", ".join(names)))
    accounts = ledger.accounts
    silent = [n for n in plan.advertised if accounts[n].served_by.total() < accounts[n].answers]
    if silent:
        notes.append(
            f"The router did not always say who answered for {', '.join(silent)}, so that the "
            "requests reached those hosts is unconfirmed."
        )
    return notes
