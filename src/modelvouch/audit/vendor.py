"""One candidate's part of an audit, as evidence and requests that its vendor can be sent."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from modelvouch.audit.methods.examples import is_about
from modelvouch.audit.methods.registry import judge, recorded_plan
from modelvouch.audit.plan import AuditPlan
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import AuditResult, CandidateResult, Example
from modelvouch.audit.run import rebuild
from modelvouch.audit.verdict import conclude
from modelvouch.errors import InputError, suggest
from modelvouch.runs.asking import Exchange
from modelvouch.runs.evidence import FILE_NAME, read_evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.records import AttemptOutcome, Halt, Recalled, Record, Sent, Start, Target
from modelvouch.runs.session import run_blocking
from modelvouch.wire.chat import ChatRequest
from modelvouch.wire.failures import FailureKind

_ID_HEADERS = ("x-request-id", "request-id", "x-generation-id")
_SOURCE_HEADER = "x-modelvouch-source"


@dataclass(frozen=True)
class Attempt:
    """A request that the candidate answered."""

    sent: Sent
    outcome: AttemptOutcome

    @property
    def at(self) -> datetime:
        return self.sent.at

    @property
    def ids(self) -> list[str]:
        """What the host called it, in its headers and in its reply."""
        ids = [self.outcome.headers.get(name) for name in _ID_HEADERS]
        opening = (self.outcome.body or "").lstrip()
        if not opening.startswith("{"):
            opening = opening.partition("data:")[2].partition("\n")[0]
        try:
            reply = msgspec.json.decode(opening, type=_Named)
            ids.append(reply.id or (reply.message or reply).id)
        except (ValueError, RecursionError):
            pass
        return list(dict.fromkeys(filter(None, ids)))


class _Named(msgspec.Struct):
    id: str | None = None
    message: "_Named | None" = None  # in Anthropic's first event


@dataclass(frozen=True, kw_only=True)
class VendorCopy:
    result: AuditResult  # as `evidence` alone gives it
    evidence: bytes
    target: Target
    has_own_prompts: bool
    attempts: list[Attempt]

    def behind(self, example: Example) -> list[list[Attempt]]:
        return _by_body([each for each in self.attempts if is_about(example, each.sent)])

    def of_method(self, name: str) -> list[list[Attempt]]:
        return _by_body([each for each in self.attempts if each.sent.item.startswith(f"{name}/")])


def _by_body(attempts: list[Attempt]) -> list[list[Attempt]]:
    groups: dict[bytes, list[Attempt]] = {}
    for each in attempts:
        groups.setdefault(msgspec.json.encode(each.sent.body), []).append(each)
    return list(groups.values())


class _Noting:
    """An `Asker` that notes which of a ledger's answers are used."""

    def __init__(self, ledger: Ledger) -> None:
        self.used: set[tuple[str, str]] = set()
        self._ledger = ledger

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        self.used.add((endpoint, item))
        return await self._ledger.ask(endpoint, item, request)


def _alone(plan: AuditPlan, name: str) -> AuditPlan:
    """It keeps its own part of the risk, so the same answers give it the same verdict."""
    own = replace(plan, candidates=(name,), alpha=plan.alpha / len(plan.candidates))
    if scoring := plan.scoring:
        by_host = {
            field: {n: each for n, each in getattr(scoring, field).items() if n == name}
            for field in ("logged", "groups", "skipped")
        }
        own = replace(own, scoring=replace(scoring, **by_host))
    return replace(
        own,
        manners={n: each for n, each in plan.manners.items() if n in own.endpoints},
        advertised={n: each for n, each in plan.advertised.items() if n == name},
    )


def _start(start: Start, plan: AuditPlan) -> Start:
    """What the user pays others is left out."""
    return replace(
        start,
        plan=msgspec.to_builtins(plan),
        targets={n: each for n, each in start.targets.items() if n in plan.endpoints},
        prices={n: each for n, each in start.prices.items() if n in plan.candidates},
        max_requests={n: each for n, each in start.max_requests.items() if n in plan.endpoints},
        max_cost=None,
    )


def _anonymous(outcome: AttemptOutcome) -> AttemptOutcome:
    """Another host's headers and errors can describe the user's account there.

    The words of an error are kept only where a method reads them.
    """
    headers = {name: value for name, value in outcome.headers.items() if name == _SOURCE_HEADER}
    failure = outcome.failure
    if failure and not (failure.kind is FailureKind.REFUSED or failure.is_all_thought):
        failure = replace(failure, detail="details withheld")
    return replace(
        outcome, headers=headers, failure=failure, body=None if failure else outcome.body
    )


def _kept(records: list[Record], plan: AuditPlan, used: set[tuple[str, str]]) -> Iterator[Record]:
    """The candidate's attempts, and those of the reference and control that its verdict needs."""
    numbers: dict[int, tuple[int, bool]] = {}
    for record in records:
        match record:
            case Start():
                yield _start(record, plan)
            case Sent():
                is_own = record.endpoint in plan.candidates
                if is_own or (record.endpoint, record.item) in used:
                    numbers[record.attempt] = len(numbers), is_own
                    yield replace(record, attempt=len(numbers) - 1)
            case AttemptOutcome():
                if record.attempt in numbers:
                    number, is_own = numbers[record.attempt]
                    yield replace(record if is_own else _anonymous(record), attempt=number)
            case Recalled():
                if (record.endpoint, record.item) in used:
                    is_own = record.endpoint in plan.candidates
                    yield record if is_own else replace(record, outcome=_anonymous(record.outcome))
            case Halt():
                if record.endpoint in plan.candidates:
                    yield record
                elif record.endpoint in plan.endpoints:
                    yield replace(record, reason=f"Nothing more was sent to {record.endpoint!r}.")
            case _:
                yield record


def _answered(records: list[Record], name: str) -> list[Attempt]:
    sent = {e.attempt: e for e in records if isinstance(e, Sent) and e.endpoint == name}
    outcomes = (e for e in records if isinstance(e, AttemptOutcome) and e.attempt in sent)
    attempts = (Attempt(sent[e.attempt], e) for e in outcomes if e.last and not e.failure)
    return sorted(attempts, key=lambda each: each.sent.attempt)


def _ruling(result: AuditResult, name: str) -> tuple[object, ...]:
    candidate: CandidateResult = next(each for each in result.candidates if each.name == name)
    return candidate.verdict, {each.kind for each in candidate.findings}


def vendor_copy(path: Path, name: str) -> VendorCopy:
    records: list[Record] = []
    ledger = read_evidence(path, records.append)
    whole = recorded_plan(ledger)
    if whole.blinded:
        raise InputError("A blinded run does not say which host is which. Leave out --candidate.")
    if name not in whole.candidates:
        advice = suggest(name, whole.candidates)
        raise InputError(f"Run {ledger.run.id} has no candidate {name!r}. {advice}")

    def judged(plan: AuditPlan, asker: _Noting) -> AuditResult:
        prompts, limits = PromptSource(plan.prompts), ledger.start.max_requests
        judgements = run_blocking(judge(plan, asker, prompts, limits, targets=ledger.targets))
        return conclude(plan, ledger, judgements)

    plan, noting = _alone(whole, name), _Noting(ledger)
    judged(plan, noting)
    kept = [ledger.run, *_kept(records, plan, noting.used)]
    evidence = b"".join(msgspec.json.encode(each) + b"\n" for each in kept)
    with TemporaryDirectory() as folder:
        Path(folder, FILE_NAME).write_bytes(evidence)
        result = rebuild(Path(folder, FILE_NAME))
    if _ruling(result, name) != _ruling(judged(whole, _Noting(ledger)), name):
        raise InputError(
            f"The verdict on {name!r} rests on other candidates' answers too, so it cannot be "
            "shown apart. Audit it alone, and report on that run."
        )
    return VendorCopy(
        result=replace(result, candidates=[replace(result.candidates[0], rank=None)]),
        evidence=evidence,
        target=ledger.targets[name],
        has_own_prompts=plan.prompts.count is not None,
        attempts=_answered(kept, name),
    )
