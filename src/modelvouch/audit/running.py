"""From a checked plan to a result."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from modelvouch.audit.analysis import conclude, judge
from modelvouch.audit.method import Judgement, Standing
from modelvouch.audit.options import Options
from modelvouch.audit.preparing import COMMAND, Prepared, prepare
from modelvouch.audit.results import AuditResult
from modelvouch.clock import Clock
from modelvouch.config.loading import DEFAULT_PATH, ConfigSource, load_config
from modelvouch.errors import RunError
from modelvouch.runs.evidence import create_evidence, reopen_evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import collect, run_blocking


@dataclass(frozen=True, kw_only=True)
class Audited:
    result: AuditResult
    judgements: dict[str, Judgement]
    ledger: Ledger
    path: Path  # of the evidence
    sent: int  # requests in this sitting


def audit(
    config: ConfigSource = DEFAULT_PATH,
    *,
    candidates: Sequence[str] = (),
    reference: str | None = None,
    control: str | None = None,
    methods: Sequence[str] = (),
    tolerance: str | float | None = None,
    temperature: float | None = None,
    rank: bool = False,
    prompts: str | os.PathLike[str] | None = None,
    max_requests: int | None = None,
    max_cost: float | None = None,
    seed: int | None = None,
    resume: bool | str = False,
    openrouter: str | None = None,
    include_tags: Sequence[str] = (),
    exclude_tags: Sequence[str] = (),
    provider_limit: int = 0,
) -> AuditResult:
    """Give each candidate a verdict. The arguments are the flags of `modelvouch audit`.

    `config` is a file's path, or the same settings as a mapping. `resume` is True for the latest
    run, or a run's id. Raises `InputError` for bad input, before anything is spent, and `RunError`
    if the reference cannot be used or the evidence cannot be written.
    """
    options = Options(
        candidates=_listed(candidates),
        reference=reference,
        control=control,
        methods=_listed(methods),
        tolerance=tolerance,
        temperature=temperature,
        rank=rank,
        prompts=prompts,
        max_requests=max_requests,
        max_cost=max_cost,
        seed=seed,
        resume=resume,
        openrouter=openrouter,
        include_tags=",".join(_listed(include_tags)),
        exclude_tags=",".join(_listed(exclude_tags)),
        provider_limit=provider_limit,
    )
    needs_none = openrouter and config == DEFAULT_PATH and not DEFAULT_PATH.exists()
    result = run_blocking(
        execute(prepare(load_config({} if needs_none else config), options))
    ).result
    if result.status == "interrupted":
        raise KeyboardInterrupt
    if result.error:
        raise RunError(result.error)
    return result


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


async def execute(
    prepared: Prepared, show: Callable[[Standing, Ledger], None] = lambda *_: None
) -> Audited:
    plan, clock = prepared.plan, Clock()
    with (
        reopen_evidence(prepared.resumes)
        if prepared.resumes
        else create_evidence(prepared.state_dir, COMMAND, clock.now())
    ) as evidence:
        ledger = evidence.ledger
        ledger.warnings.clear()  # Resuming mends a truncated file.
        earlier = ledger.attempts
        judgements = await collect(
            evidence,
            lambda asker: judge(
                plan,
                prepared.through(asker, evidence),
                prepared.prompts,
                prepared.limits.max_requests,
                lambda standing: show(standing, ledger),
            ),
            plan=msgspec.to_builtins(plan),
            endpoints=prepared.endpoints,
            limits=prepared.limits,
            secrets=prepared.secrets,
            clock=clock,
            may_change=prepared.may_change,
        )
    return Audited(
        result=conclude(plan, ledger, judgements),
        judgements=judgements,
        ledger=ledger,
        path=evidence.path,
        sent=ledger.attempts - earlier,
    )
