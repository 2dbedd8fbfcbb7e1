"""Combining what the methods found, and what it took, into one result."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from modelvouch.audit.coverage import coverage, level_of
from modelvouch.audit.methods.base import Judgement
from modelvouch.audit.methods.registry import METHODS
from modelvouch.audit.plan import SAME_MODEL, AuditPlan
from modelvouch.audit.results import (
    AuditResult,
    CandidateResult,
    EndpointResult,
    Finding,
    Kind,
    MethodResult,
    TokenPrice,
    Verdict,
    worst,
)
from modelvouch.audit.set_aside import allowing_for_thinking
from modelvouch.runs.accounts import Account
from modelvouch.runs.asking import Stopped
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.summary import (
    costs_of,
    evidence_notes,
    source_notes,
    status_of,
    twin_notes,
    use_of,
)
from modelvouch.wire.chat import Usage

_SAMPLING = [name for name, method in METHODS.items() if method.samples_answers]
_SAMPLING_CHECKS = ("temperature", "top_p")
# Each of these changes answers by itself, so other differences say nothing of the weights.
_MASKING = (Kind.HIDDEN_PROMPT, Kind.CACHED_REPLIES)
_ABOUT_WEIGHTS = (Kind.LOWER_PRECISION, Kind.DIFFERENT_MODEL, Kind.PARTIAL_SUBSTITUTION)
_UNTESTED = "Its identity is untested: that takes a reference."


def conclude(plan: AuditPlan, ledger: Ledger, judgements: Mapping[str, Judgement]) -> AuditResult:
    def describe(name: str) -> dict[str, Any]:
        methods = {
            key: each.results[name] for key, each in judgements.items() if name in each.results
        }
        return use_of(ledger, name) | {
            "methods": methods,
            "advertised": plan.advertised.get(name),
            "price": convert(ledger.start.prices.get(name), TokenPrice | None),
        }

    candidates = [_candidate(plan, ledger, describe(name), judgements) for name in plan.candidates]
    candidates = _ranked_by_verdict(candidates)
    levels = {each.level for each in candidates}
    notes = [*_notes(plan, ledger), *(note for j in judgements.values() for note in j.notes)]
    return AuditResult(
        run=ledger.run.id,
        started=ledger.run.created,
        status=status_of(ledger),
        verdict=worst([each.verdict for each in candidates]),
        error=_error(plan, ledger, candidates),
        seed=plan.seed,
        tolerance=SAME_MODEL if levels == {SAME_MODEL} and not plan.level_asked else plan.tolerance,
        prompts=str(plan.prompts),
        recorded=plan.recorded,
        cost=costs_of(ledger),
        notes=list(dict.fromkeys(notes)),
        reference=EndpointResult(**describe(plan.reference)) if plan.reference else None,
        control=EndpointResult(**describe(plan.control)) if plan.control else None,
        candidates=sorted(candidates, key=_order),
    )


def _candidate(
    plan: AuditPlan, ledger: Ledger, fields: dict[str, Any], judgements: Mapping[str, Judgement]
) -> CandidateResult:
    name, results = fields["name"], fields["methods"]
    found = {method: each.findings.get(name, []) for method, each in judgements.items()}
    findings = [
        _priced(replace(each, accepted=each.kind in plan.accept), ledger.accounts[name])
        for each in combine_findings(results, found)
    ]
    stops = {method: each.stops.get(name, []) for method, each in judgements.items()}
    verdict, reason = decide(results, findings, stops, has_reference=bool(plan.reference))
    level = level_of(plan, results)
    if verdict is Verdict.PASS and plan.level_asked and level not in (None, plan.tolerance):
        verdict = Verdict.INCONCLUSIVE
        reason = (
            f"Text alone cannot show the level {plan.tolerance}. It passes at {level}: ask for "
            f"that, or use a reference that gives logprobs at temperature 0. {reason}"
        )
    tested, not_tested = coverage(results, level)
    # Ranks from two methods are not on one scale.
    ranks = next((each.ranks for each in judgements.values() if each.ranks), {})
    verdict, reason = allowing_for_thinking(verdict, reason, ledger, name, plan.reference)
    return CandidateResult(
        **fields,
        verdict=verdict,
        reason=reason,
        findings=findings,
        rank=ranks.get(name),
        level=level,
        tested=tested,
        not_tested=not_tested,
    )


def _ranked_by_verdict(candidates: list[CandidateResult]) -> list[CandidateResult]:
    """A test of identity ranks by its own effect, which says nothing of the other grounds."""
    places = {each.name: _order(each)[:2] for each in candidates if each.rank}
    return [
        replace(each, rank=1 + sum(other < places[each.name] for other in places.values()))
        if each.rank
        else each
        for each in candidates
    ]


def combine_findings(
    results: Mapping[str, MethodResult], found: Mapping[str, Sequence[Finding]]
) -> list[Finding]:
    """Both are by method. A vague finding gives way to a cause that explains it."""
    checked = list(found.get("checks", ()))
    identity = [
        replace(
            each,
            size=each.size or results[name].effect,
            examples=each.examples or results[name].examples[:1],
        )
        for name in METHODS
        if name != "checks"
        for each in found.get(name, ())
    ]
    kinds = {each.kind for each in (*checked, *identity)}
    if Kind.HIDDEN_PROMPT in kinds:
        identity = [each for each in identity if each.kind not in _ABOUT_WEIGHTS]
    greedy = results["divergence"].verdict if "divergence" in results else None
    checks = results["checks"].checks if "checks" in results else []
    ignores_sampling = any(e.verdict == "fail" and e.name in _SAMPLING_CHECKS for e in checks)
    has_cause = any(each.kind != Kind.UNEXPLAINED for each in identity)
    if kinds.intersection(_MASKING) or ignores_sampling or has_cause:
        identity = [each for each in identity if each.kind != Kind.UNEXPLAINED]
    elif greedy is Verdict.PASS and identity:
        identity = [_as_a_changed_sampler(results, identity[-1])]
    told = {each.kind for each in checked if each.kind in _MASKING}
    firsts = {each.kind: each for each in reversed(identity) if each.kind not in told}
    return [*firsts.values(), *checked]


def _as_a_changed_sampler(results: Mapping[str, MethodResult], finding: Finding) -> Finding:
    name = next(
        n for n in reversed(_SAMPLING) if n in results and results[n].verdict is Verdict.FAIL
    )
    effect = results[name].effect
    size = f", by a {effect.name} of {effect.estimate:.2f}" if effect else ""
    way = ""
    if (shift := results[name].details.get("signed_shift")) is not None:
        way = f" Its text is {'more predictable' if shift < 0 else 'wilder'}."
    return replace(
        finding,
        kind=Kind.SAMPLER_CHANGED,
        summary="Likely another temperature, top-p or top-k: its greedy answers are the "
        f"reference's, but its sampled ones differ{size}.{way}",
        size=effect,
        examples=results[name].examples[:1],
    )


def decide(
    results: Mapping[str, MethodResult],
    findings: Sequence[Finding],
    stops: Mapping[str, Sequence[Stopped]],
    *,
    has_reference: bool,
) -> tuple[Verdict, str]:
    """The verdict, and its reason."""
    checks = results["checks"].checks if "checks" in results else []
    if len(results) > 1 and checks and all(each.verdict == "not_tested" for each in checks):
        results = {name: each for name, each in results.items() if name != "checks"}
    verdict = worst([each.verdict for each in results.values()])
    reasons = _reasons({n: each for n, each in results.items() if each.verdict is verdict}, stops)
    if verdict is Verdict.FAIL and findings and all(each.accepted for each in findings):
        accepted = (
            "You accept what was found, but with it the model cannot be shown to be the same."
        )
        return Verdict.INCONCLUSIVE, " ".join([accepted, *reasons])
    if not has_reference:
        verdict = worst([verdict, Verdict.INCONCLUSIVE])
        reasons.append(_UNTESTED)
    elif list(results) == ["checks"]:
        reasons.append("Its identity is untested: only checks were run.")
    elif verdict is Verdict.PASS and not results.keys() & _SAMPLING:
        reasons.append(
            "A slightly changed temperature or top-p is untested: that takes --method afl or efl."
        )
    return verdict, " ".join(dict.fromkeys(filter(None, reasons)))


def _reasons(
    results: Mapping[str, MethodResult], stops: Mapping[str, Sequence[Stopped]]
) -> list[str]:
    """What stopped an earlier method often stops the last one too, and is said only once."""
    if not results:
        return []
    *earlier, last = results
    told = {cause for name in earlier for each in stops.get(name, ()) for cause in each.causes}
    repeats = [str(each) for each in stops.get(last, ()) if each.causes and each.causes <= told]
    reason = results[last].reason
    if results[last].effect is None:  # With an effect, the reason says why it is no more precise.
        for sentence in sorted(repeats, key=len, reverse=True):
            reason = reason.replace(sentence, "").strip()
    return [*(results[name].reason for name in earlier), reason]


def _priced(finding: Finding, account: Account) -> Finding:
    if not (finding.kind is Kind.HIDDEN_PROMPT and finding.size and account.price):
        return finding
    cost = account.cost_of(Usage(input_tokens=round(1000 * finding.size.estimate)))
    summary = (
        f"{finding.summary} That costs {cost:.3g} {account.price.currency} a thousand requests."
    )
    return replace(finding, summary=summary)


def _order(candidate: CandidateResult) -> tuple[int, float, float]:
    effects = [each.effect.estimate for each in candidate.methods.values() if each.effect]
    by_verdict = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL].index(candidate.verdict)
    return (
        by_verdict,
        candidate.rank or float("inf"),
        effects[0] if effects else float("inf"),
    )


def _error(plan: AuditPlan, ledger: Ledger, candidates: list[CandidateResult]) -> str | None:
    halt = ledger.halts.get(plan.reference)
    undecided = all(each.verdict is Verdict.INCONCLUSIVE for each in candidates)
    return f"The reference failed. {halt.reason}" if halt and halt.outage and undecided else None


def _notes(plan: AuditPlan, ledger: Ledger) -> list[str]:
    notes = evidence_notes(ledger)
    if plan.recorded:
        days = (ledger.run.created - plan.recorded).days
        age = f"{days} days" if days > 1 else "a day" if days == 1 else "less than a day"
        notes.append(
            f"The reference was recorded on {plan.recorded:%F}, {age} before this audit. If its "
            "model has been updated since, a faithful host can fail."
        )
    if not plan.reference:
        notes.append("There is no reference, so only the checks that stand alone were made.")
    elif not plan.recorded:
        notes += twin_notes(ledger, plan.reference, plan.candidates)
    notes += source_notes(ledger, plan.endpoints, "audit")
    accounts = ledger.accounts
    silent = [n for n in plan.advertised if accounts[n].served_by.total() < accounts[n].answers]
    if silent:
        notes.append(
            f"The router did not always say who answered for {', '.join(silent)}, so that the "
            "requests reached those hosts is unconfirmed."
        )
    return notes
