"""From the user's options to a checked plan."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from modelvouch.audit.analysis import METHODS, recorded_plan
from modelvouch.audit.designs import AflDesign, Context, SamplingDesign
from modelvouch.audit.divergence.levels import level_for
from modelvouch.audit.options import Options
from modelvouch.audit.plan import Plan, assign_roles
from modelvouch.audit.prompts.source import PromptSource, open_prompts
from modelvouch.audit.results import Advertised
from modelvouch.audit.sweep import Sweep, discover, open_router, with_hosts
from modelvouch.clock import Clock
from modelvouch.config.loading import Config
from modelvouch.config.settings import AuditSettings, Endpoint
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.errors import InputError, suggest
from modelvouch.runs.asking import Asker
from modelvouch.runs.budget import Limits, make_limits
from modelvouch.runs.evidence import Evidence, find_evidence, read_evidence
from modelvouch.runs.ledger import Ledger

COMMAND = "audit"


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """An audit whose input has all been checked, and which has spent nothing yet."""

    plan: Plan
    prompts: PromptSource
    endpoints: Mapping[str, Endpoint]
    limits: Limits
    secrets: frozenset[str]
    state_dir: Path
    resumes: Path | None = None
    may_change: tuple[str, ...] = ()  # the parts of the plan that resuming need not keep
    through: Callable[[Asker, Evidence], Asker] = lambda asker, _: asker


def prepare(config: Config, options: Options) -> Prepared:
    methods = _methods(options.methods)
    tolerance = config.settings.audit.tolerance if options.tolerance is None else options.tolerance
    tolerance = str(tolerance).strip().lower()
    level_for(tolerance)

    resumes, earlier, seed = None, None, options.seed
    if options.resume:
        run = options.resume if isinstance(options.resume, str) else None
        resumes = find_evidence(config.state_dir, COMMAND, run)
        earlier = read_evidence(resumes)
    if seed is None:
        seed = recorded_plan(earlier).seed if earlier else fresh_seed()
    if abs(seed) >= 2**63:
        raise InputError("The seed is too large. Give one of up to 18 digits.")
    prompts = open_prompts(None if options.prompts is None else Path(options.prompts), seed)

    config, options, advertised = _with_sweep(config, options, earlier)
    roles = assign_roles(config, options.reference, options.control, options.candidates)
    endpoints = {name: config.endpoint(name) for name in roles.endpoints}
    plan = Plan(
        **msgspec.structs.asdict(roles),
        methods=methods,
        tolerance=tolerance,
        rank=options.rank,
        seed=seed,
        prompts=prompts.identity,
        advertised=advertised,
    )
    plan = _with_designs(plan, config.settings.audit, options, endpoints[plan.reference])
    caps, max_cost = request_caps(plan, options.max_requests), options.max_cost
    if earlier:  # Leaving a limit out must not lift it.
        caps |= earlier.start.max_requests if options.max_requests is None else {}
        max_cost = earlier.start.max_cost if max_cost is None else max_cost
    return Prepared(
        plan=plan,
        prompts=prompts,
        endpoints=endpoints,
        limits=make_limits(endpoints, caps, max_cost, Clock().now()),
        secrets=config.secrets,
        state_dir=config.state_dir,
        resumes=resumes,
    )


def fresh_seed() -> int:
    """A host cannot prepare for prompts that no one knows."""
    return secrets.randbelow(10**9)


def _methods(names: Sequence[str]) -> tuple[str, ...]:
    names = [name.strip().lower() for name in names]
    for name in names:
        if name not in METHODS:
            raise InputError(f"Unknown method {name!r}. {suggest(name, METHODS)}")
    return tuple(name for name in METHODS if name in names) or ("divergence",)


def _with_sweep(
    config: Config, options: Options, earlier: Ledger | None
) -> tuple[Config, Options, dict[str, Advertised]]:
    if options.openrouter is None:
        if options.include_tags or options.exclude_tags or options.provider_limit:
            raise InputError("Tags and --provider-limit choose among hosts of --openrouter MODEL.")
        return config, options, {}
    router = open_router(config, options.openrouter)
    if earlier:  # The catalogue changes by the minute.
        plan = recorded_plan(earlier)
        sweep = Sweep(
            reference=options.reference or plan.reference,
            candidates=plan.candidates,
            advertised=plan.advertised,
            bodies={tag: earlier.targets[tag].extra_body for tag in plan.advertised},
        )
    else:
        sweep = discover(config, router, options)
    options = replace(options, reference=sweep.reference, candidates=sweep.candidates, rank=True)
    return with_hosts(config, router, sweep), options, sweep.advertised


def _with_designs(
    plan: Plan, settings: AuditSettings, options: Options, reference: Endpoint
) -> Plan:
    """Settings that no chosen method reads stay out of the plan, and so are free to change."""
    if not {"afl", "efl"} & set(plan.methods):
        if options.temperature is not None:
            raise InputError("--temperature is for the methods afl and efl. Name one, or drop it.")
        return plan
    temperature = settings.temperature if options.temperature is None else options.temperature
    if not 0 < temperature <= 2:
        raise InputError(f"--temperature cannot be {temperature:g}. Give more than 0, up to 2.")
    contexts = tuple(
        Context(id=each.id or f"context-{number}", prompt=each.prompt, labels=each.labels)
        for number, each in enumerate(settings.contexts if "afl" in plan.methods else (), start=1)
    )
    styles = PROFILES[profile_name(reference)].prefix_styles
    return msgspec.structs.replace(
        plan,
        sampling=SamplingDesign(temperature=temperature, prefix_styles=styles),
        afl=AflDesign(contexts=contexts),
    )


def request_caps(plan: Plan, max_requests: int | None) -> dict[str, int]:
    if max_requests is not None and max_requests < 1:
        raise InputError(f"--max-requests cannot be {max_requests}. Give 1 or more.")
    budgets = {METHODS[name]: METHODS[name].candidate_requests(plan) for name in plan.methods}
    each = max_requests or sum(budgets.values())
    trusted = sum(m.reference_requests(plan, max_requests or n) for m, n in budgets.items())
    return {name: each if name in plan.candidates else trusted for name in plan.endpoints}
