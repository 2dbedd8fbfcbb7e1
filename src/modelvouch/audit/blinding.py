"""Taking out of a result whatever could tell which endpoint a blinded name stands for."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from modelvouch.audit.results import AuditResult, CandidateResult, MethodResult
from modelvouch.runs.ledger import Ledger

WITHHELD = "withheld"


def blind(result: AuditResult, ledger: Ledger) -> AuditResult:
    accounts = [ledger.accounts[each.name] for each in result.candidates]
    details = {detail for account in accounts for detail in account.failure_details}
    longest_first = sorted(details, key=len, reverse=True)

    def without_details(text: str) -> str:
        for detail in longest_first:  # An error can name its host.
            text = text.replace(f"({detail})", f"(details {WITHHELD})")
        return text

    hidden = replace(result, candidates=list(map(_blind_candidate, result.candidates)))
    return reworded(hidden, without_details)


def _blind_candidate(candidate: CandidateResult) -> CandidateResult:
    return replace(
        candidate,
        model=f"model {WITHHELD}",
        base_url=f"URL {WITHHELD}",
        last_failure=candidate.last_failure and WITHHELD,
        cost=None,
        unconfirmed_cost=None,
        currency=None,
        advertised=None,
        price=None,
        served_by={},
        # A host's own words can give it away.
        methods={name: _without_its_words(each) for name, each in candidate.methods.items()},
        findings=[replace(each, examples=[], summary=WITHHELD) for each in candidate.findings],
    )


def _without_its_words(method: MethodResult) -> MethodResult:
    details = {key: value for key, value in method.details.items() if key != "by_host"}
    checks = [replace(each, summary=WITHHELD) for each in method.checks]
    return replace(method, examples=[], details=details, checks=checks)


def reworded(result: AuditResult, change: Callable[[str], str]) -> AuditResult:
    """A copy with every text changed."""

    def walk(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: walk(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return list(map(walk, node))
        return change(node) if isinstance(node, str) else node

    return msgspec.convert(walk(msgspec.to_builtins(result)), AuditResult)
