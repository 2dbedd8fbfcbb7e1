"""From a checked plan to a result: live, or again from a run's evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from modelvouch.audit.blinding import blind
from modelvouch.audit.methods.base import CandidateProgress, Judgement
from modelvouch.audit.methods.registry import judge, recorded_plan
from modelvouch.audit.options import AuditOptions
from modelvouch.audit.plan import AuditPlan, PreparedAudit
from modelvouch.audit.prepare import prepare
from modelvouch.audit.prompts.source import PromptSource
from modelvouch.audit.results import AuditResult
from modelvouch.audit.verdict import conclude
from modelvouch.config.loading import DEFAULT_PATH, ConfigSource, load_config
from modelvouch.runs.evidence import read_evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import (
    collect,
    open_evidence,
    raise_if_unusable,
    run_blocking,
    takes_fields_of,
)


@dataclass(frozen=True, kw_only=True)
class FinishedAudit:
    result: AuditResult
    judgements: dict[str, Judgement]
    ledger: Ledger
    path: Path  # of the evidence
    sent: int  # requests in this sitting


@dataclass(frozen=True)
class AuditArguments(AuditOptions):
    config: ConfigSource = DEFAULT_PATH


@takes_fields_of(AuditArguments)
def audit(arguments: AuditArguments) -> AuditResult:
    """Give each candidate a verdict, and keep the evidence under the config's `state_dir`.

    `config` is a file's path, or the same settings as a mapping. The other arguments are the flags
    of `modelvouch audit`, and one that is left out has its value from the config or its default.
    `resume` is True for the latest run, or a run's id.

    A `fail` is a result, not an error. Raises `InputError` for bad input, before anything is spent,
    and `RunError` if the reference cannot be used or the evidence cannot be written. Ctrl-C raises
    `KeyboardInterrupt`, and leaves a run that can be resumed.
    """
    config = arguments.config
    needs_none = arguments.openrouter or (arguments.traffic and arguments.reference_weights)
    if needs_none and config == DEFAULT_PATH and not DEFAULT_PATH.exists():
        config = {}
    result = run_blocking(execute(prepare(load_config(config), arguments))).result
    raise_if_unusable(result.status, result.error)
    return result


async def execute(
    prepared: PreparedAudit, show: Callable[[CandidateProgress, Ledger], None] = lambda *_: None
) -> FinishedAudit:
    plan = prepared.plan
    with open_evidence(prepared) as evidence:
        ledger = evidence.ledger
        earlier = ledger.attempts
        judgements = await collect(
            prepared,
            evidence,
            lambda asker: judge(
                plan,
                asker,
                prepared.prompts,
                prepared.limits.max_requests,
                lambda standing: show(standing, ledger),
                ledger.targets,
            ),
        )
    return FinishedAudit(
        result=conclude(plan, ledger, judgements),
        judgements=judgements,
        ledger=ledger,
        path=evidence.path,
        sent=ledger.attempts - earlier,
    )


def rebuild(path: Path) -> AuditResult:
    """A run's result from its evidence alone."""
    ledger = read_evidence(path)
    plan = recorded_plan(ledger)
    result = conclude(plan, ledger, rejudge(plan, ledger))
    return blind(result, ledger) if plan.blinded else result


def rejudge(plan: AuditPlan, ledger: Ledger) -> dict[str, Judgement]:
    prompts = PromptSource(plan.prompts)
    return run_blocking(
        judge(plan, ledger, prompts, ledger.start.max_requests, targets=ledger.targets)
    )
