"""From the user's options to a checked plan, and from there to a result."""

import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from modelvouch.audit.analysis import METHODS, conclude, judge, recorded_plan
from modelvouch.audit.divergence.levels import level_for
from modelvouch.audit.method import Standing
from modelvouch.audit.plan import Plan, assign_roles
from modelvouch.audit.prompts.source import PromptSource, open_prompts
from modelvouch.audit.results import AuditResult
from modelvouch.clock import Clock
from modelvouch.config.loading import DEFAULT_PATH, Config, ConfigSource, load_config
from modelvouch.config.settings import Endpoint
from modelvouch.errors import InputError, RunError, suggest
from modelvouch.runs.budget import Limits, make_limits
from modelvouch.runs.evidence import create_evidence, find_evidence, read_evidence, reopen_evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import collect, run_blocking

_COMMAND = "audit"


@dataclass(frozen=True, kw_only=True)
class Options:
    candidates: Sequence[str] = ()
    reference: str | None = None
    control: str | None = None
    methods: Sequence[str] = ()
    tolerance: str | float | None = None
    rank: bool = False
    prompts: str | os.PathLike[str] | None = None
    max_requests: int | None = None
    max_cost: float | None = None
    seed: int | None = None
    resume: bool | str = False


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """An audit whose input has all been checked, and which has spent nothing yet."""

    config: Config
    plan: Plan
    prompts: PromptSource
    endpoints: dict[str, Endpoint]
    limits: Limits
    resumes: Path | None


def audit(
    config: ConfigSource = DEFAULT_PATH,
    *,
    candidates: Sequence[str] = (),
    reference: str | None = None,
    control: str | None = None,
    methods: Sequence[str] = (),
    tolerance: str | float | None = None,
    rank: bool = False,
    prompts: str | os.PathLike[str] | None = None,
    max_requests: int | None = None,
    max_cost: float | None = None,
    seed: int | None = None,
    resume: bool | str = False,
) -> AuditResult:
    """Give each candidate a verdict. The arguments are the flags of `modelvouch audit`.

    `config` is a file's path, or the same settings as a mapping. `resume` is True for the latest
    run, or a run's id. Raises `InputError` for bad input, before anything is spent, and `RunError`
    if the reference cannot be used or the evidence cannot be written.
    """
    options = Options(
        candidates=[candidates] if isinstance(candidates, str) else candidates,
        reference=reference,
        control=control,
        methods=[methods] if isinstance(methods, str) else methods,
        tolerance=tolerance,
        rank=rank,
        prompts=prompts,
        max_requests=max_requests,
        max_cost=max_cost,
        seed=seed,
        resume=resume,
    )
    result = run_blocking(execute(prepare(load_config(config), options)))
    if result.status == "interrupted":
        raise KeyboardInterrupt
    if result.error:
        raise RunError(result.error)
    return result


def prepare(config: Config, options: Options) -> Prepared:
    roles = assign_roles(config, options.reference, options.control, options.candidates)
    methods = _methods(options.methods)
    tolerance = config.settings.audit.tolerance if options.tolerance is None else options.tolerance
    tolerance = str(tolerance).strip().lower()
    level_for(tolerance)

    resumes, seed, earlier = None, options.seed, None
    if options.resume:
        run = options.resume if isinstance(options.resume, str) else None
        resumes = find_evidence(config.state_dir, _COMMAND, run)
        ledger = read_evidence(resumes)
        earlier = ledger.start
        if seed is None:
            seed = recorded_plan(ledger).seed
    elif seed is None:
        seed = secrets.randbelow(10**9)  # A host cannot prepare for prompts that no one knows.
    if abs(seed) >= 2**63:
        raise InputError("The seed is too large. Give one of up to 18 digits.")
    prompts = open_prompts(None if options.prompts is None else Path(options.prompts), seed)
    plan = Plan(
        **msgspec.structs.asdict(roles),
        methods=methods,
        tolerance=tolerance,
        rank=options.rank,
        seed=seed,
        prompts=prompts.identity,
    )
    endpoints = {name: config.endpoint(name) for name in plan.endpoints}
    caps, max_cost = request_caps(plan, options.max_requests), options.max_cost
    if earlier:  # Leaving a limit out must not lift it.
        caps |= earlier.max_requests if options.max_requests is None else {}
        max_cost = earlier.max_cost if max_cost is None else max_cost
    return Prepared(
        config=config,
        plan=plan,
        prompts=prompts,
        endpoints=endpoints,
        limits=make_limits(endpoints, caps, max_cost, Clock().now()),
        resumes=resumes,
    )


def _methods(names: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if name not in METHODS:
            raise InputError(f"Unknown method {name!r}. {suggest(name, METHODS)}")
    return tuple(name for name in METHODS if name in names) or ("divergence",)


def request_caps(plan: Plan, max_requests: int | None) -> dict[str, int]:
    if max_requests is not None and max_requests < 1:
        raise InputError(f"--max-requests cannot be {max_requests}. Give 1 or more.")
    methods = [METHODS[name] for name in plan.methods]
    each = max_requests or sum(method.candidate_requests for method in methods)
    trusted = sum(m.reference_requests(max_requests or m.candidate_requests) for m in methods)
    return {name: each if name in plan.candidates else trusted for name in plan.endpoints}


async def execute(
    prepared: Prepared, show: Callable[[Standing, Ledger], None] = lambda *_: None
) -> AuditResult:
    plan, clock = prepared.plan, Clock()
    with (
        reopen_evidence(prepared.resumes)
        if prepared.resumes
        else create_evidence(prepared.config.state_dir, _COMMAND, clock.now())
    ) as evidence:
        ledger = evidence.ledger
        ledger.warnings.clear()  # Resuming mends a truncated file.
        judgements = await collect(
            evidence,
            lambda asker: judge(plan, asker, prepared.prompts, lambda each: show(each, ledger)),
            plan=msgspec.to_builtins(plan),
            endpoints=prepared.endpoints,
            limits=prepared.limits,
            secrets=prepared.config.secrets,
            clock=clock,
        )
    return conclude(plan, ledger, judgements)
