"""Combining what the methods found, and what it took, into one result."""

from collections.abc import Mapping
from typing import Any

import msgspec

from modelvouch.audit import diagnosis
from modelvouch.audit.method import Judgement
from modelvouch.audit.plan import Plan
from modelvouch.audit.results import (
    AuditResult,
    CandidateResult,
    EndpointResult,
    Finding,
    Kind,
    Verdict,
    worst,
)
from modelvouch.runs.accounts import Account
from modelvouch.runs.ledger import Ledger
from modelvouch.wire.chat import Usage

_SOURCE_NOTES = {
    "simulated": "Simulated: answers from {} came from a toy model, not a real one.",
    "replayed": "Replay: answers from {} were recorded earlier, not generated for this audit.",
}


def conclude(plan: Plan, ledger: Ledger, judgements: Mapping[str, Judgement]) -> AuditResult:
    def describe(name: str) -> dict[str, Any]:
        methods = {
            key: each.results[name] for key, each in judgements.items() if name in each.results
        }
        return _account(ledger, name) | {
            "methods": methods,
            "advertised": plan.advertised.get(name),
        }

    candidates = [_candidate(plan, ledger, describe(name), judgements) for name in plan.candidates]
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
        recorded=plan.recorded,
        cost=_costs(ledger),
        notes=list(dict.fromkeys(notes)),
        reference=EndpointResult(**describe(plan.reference)) if plan.reference else None,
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


def _candidate(
    plan: Plan, ledger: Ledger, fields: dict[str, Any], judgements: Mapping[str, Judgement]
) -> CandidateResult:
    name, results = fields["name"], fields["methods"]
    found = {method: each.findings.get(name, []) for method, each in judgements.items()}
    findings = [
        _priced(
            msgspec.structs.replace(each, accepted=each.kind in plan.accept), ledger.accounts[name]
        )
        for each in diagnosis.combine(results, found)
    ]
    verdict, reason = diagnosis.rule(results, findings, has_reference=bool(plan.reference))
    # Ranks from two methods are not on one scale.
    ranks = next((each.ranks for each in judgements.values() if each.ranks), {})
    return CandidateResult(
        **fields, verdict=verdict, reason=reason, findings=findings, rank=ranks.get(name)
    )


def _priced(finding: Finding, account: Account) -> Finding:
    if not (finding.kind is Kind.HIDDEN_PROMPT and finding.size and account.price):
        return finding
    cost = account.cost_of(Usage(input_tokens=round(1000 * finding.size.estimate)))
    summary = (
        f"{finding.summary} That costs {cost:.3g} {account.price.currency} a thousand requests."
    )
    return msgspec.structs.replace(finding, summary=summary)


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
    if plan.recorded:
        days = (ledger.run.created - plan.recorded).days
        notes.append(
            f"The reference is a recording of {plan.recorded:%F}, {days} day{'s' * (days != 1)} "
            "before this audit. If its model has been updated since, a faithful host can fail."
        )
    if not plan.reference:
        notes.append("There is no reference, so only the checks that stand alone were made.")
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
