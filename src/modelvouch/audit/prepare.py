"""From the user's options to a checked plan."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from modelvouch.audit.methods.base import Method
from modelvouch.audit.methods.divergence.levels import level_for
from modelvouch.audit.methods.registry import (
    AUTO,
    METHODS,
    default_budgets,
    possible_methods,
    recorded_plan,
)
from modelvouch.audit.methods.score.levels import LEVEL_NAMES
from modelvouch.audit.openrouter import RouterHosts, discover, open_router, with_hosts
from modelvouch.audit.options import AuditOptions
from modelvouch.audit.plan import (
    AUDIT,
    EDITION,
    RECORD,
    SAME_PRECISION,
    AflContext,
    AflDesign,
    AuditPlan,
    PreparedAudit,
    Roles,
    SamplingDesign,
)
from modelvouch.audit.prompts.source import open_prompts
from modelvouch.audit.recorded_reference import RecordedReference
from modelvouch.audit.results import Advertised, Kind
from modelvouch.audit.scoring_plan import (
    SCORE,
    open_traffic,
    with_scoring,
    with_traffic,
    with_weights,
)
from modelvouch.audit.traffic import Served
from modelvouch.config.capabilities import known_to_score, load_capabilities
from modelvouch.config.loading import Config
from modelvouch.config.settings import Endpoint
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.errors import InputError, suggest
from modelvouch.runs.backends import Backend
from modelvouch.runs.budget import limits_for
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import AskerWrapper, as_it_is, find_resumed
from modelvouch.scoring.local import LocalWeights
from modelvouch.wire.protocols.registry import PROTOCOLS, ProtocolName

_NO_REFERENCE = (
    "No reference is named. Give the endpoint that you trust with --reference, "
    "or as `audit: {reference: NAME}` in the config file."
)

# A higher --max-requests draws more of a log.
_OF_THE_SAMPLE = ("scoring.logged", "scoring.groups", "scoring.skipped")


def prepare(
    config: Config,
    options: AuditOptions,
    command: str = AUDIT,
    live: Sequence[Served] = (),
    open_weights: Callable[[str, Path], Backend] = LocalWeights,
) -> PreparedAudit:
    """`command` is `RECORD` for a run that asks the reference alone. `live` stands for a log."""
    config, options = with_weights(config, options)
    settings = config.settings.audit
    asked = settings.tolerance if options.tolerance is None else options.tolerance
    tolerance = SAME_PRECISION if asked is None else str(asked).strip().lower()
    level_for(tolerance)  # Raises for one that is unknown or out of range.
    methods = _known("method", options.methods or settings.methods, list(METHODS))

    resumes, earlier = find_resumed(config.state_dir, command, options.resume)
    begun = recorded_plan(earlier, audit=command == AUDIT) if earlier else None
    seed = options.seed
    if seed is None:
        seed = begun.seed if begun else fresh_seed()
    if abs(seed) >= 2**63:
        raise InputError("The seed is too large. Give one of up to 18 digits.")
    file = None if options.prompts is None else Path(options.prompts)
    prompts = open_prompts(file, seed, config.settings.guard, begun.prompts if begun else None)

    recorded, traffic, note = None, None, ""
    backends: dict[str, Backend] = {}
    if options.traffic or live:
        if options.methods and methods != (SCORE,):
            raise InputError("Only the method score reads a log. Leave --method out.")
        traffic, note = open_traffic(config, options, seed, begun, live)
        options, methods = replace(options, candidates=list(traffic.hosts)), (SCORE,)
        backends |= traffic.hosts
    if options.reference_file:
        recorded = RecordedReference(Path(options.reference_file), options)
        backends = {recorded.name: recorded}
        config = recorded.replace_reference(config)
        options = replace(options, reference=recorded.name)
    config, options, advertised = _with_sweep(config, options, earlier, begun)
    roles = _roles(config, options, command)
    if traffic:
        roles = msgspec.structs.replace(roles, control=None)
    if weights := config.weights.get(roles.reference):
        if (
            command == RECORD
            or roles.control
            or {*methods} - {SCORE, "checks"}
            or methods == ("checks",)
        ):
            raise InputError(
                f"{roles.reference!r} is local weights, which score replies and write none. "
                "Audit with the method score, and no control."
            )
        backends[roles.reference] = open_weights(weights, config.folder)
        methods, is_named = methods or (SCORE, "checks"), bool(methods)
    else:
        is_named = bool(methods)
    endpoints = {name: config.endpoint(name) for name in roles.endpoints if name not in backends}
    if command == AUDIT and not roles.candidates:
        raise InputError("There is no candidate to audit. Add an endpoint beside the reference.")
    plan = AuditPlan(
        **msgspec.structs.asdict(roles),
        methods=methods or ((AUTO, "checks") if roles.reference else ("checks",)),
        tolerance=tolerance,
        level_asked=asked is not None,
        edition=begun.edition if begun else EDITION,
        rank=options.rank,
        seed=seed,
        prompts=prompts.identity,
        advertised=advertised,
        diagnose=not is_named if options.diagnose is None else options.diagnose,
        accept=_known(
            "kind of finding", [*settings.accept, *options.accept], [k.value for k in Kind]
        ),
    )
    protocols = {name: each.target.protocol for name, each in backends.items()}
    protocols |= {name: each.protocol for name, each in endpoints.items()}
    _check_methods_apply(plan, protocols, recorded=command == RECORD or bool(recorded))
    plan = _with_capabilities(plan, config, options, endpoints)
    plan = _with_sampling(plan, config, options, endpoints)
    if begun:  # A file that was written since must not change the methods.
        plan = msgspec.structs.replace(plan, manners=begun.manners)
    if recorded:
        plan, prompts = recorded.follow(plan, named_methods=bool(methods))
    if traffic:
        plan, prompts = with_traffic(plan, traffic, options.temperature)
        prompts.note = note
    wrap_asker: AskerWrapper = as_it_is
    if SCORE in plan.methods or _may_score(plan, config, command, begun):
        plan, wrap_asker = with_scoring(plan, config)
    limits = limits_for(
        endpoints,
        request_caps(plan, options.max_requests),
        max_requests=options.max_requests,
        max_cost=options.max_cost,
        earlier=earlier,
    )
    return PreparedAudit(
        command=command,
        plan=plan,
        prompts=prompts,
        endpoints=endpoints,
        backends=backends,
        limits=limits,
        secrets=config.secrets,
        state_dir=config.state_dir,
        resumes=resumes,
        may_change=("accept", "diagnose", "level_asked", "edition", *_OF_THE_SAMPLE),
        keeps_evidence=not live,
        wrap_asker=wrap_asker,
    )


def _may_score(plan: AuditPlan, config: Config, command: str, begun: AuditPlan | None) -> bool:
    """Ranks, controls and a tolerance in numbers belong to the other tests of identity."""
    if begun:
        return bool(begun.scoring)
    is_plain = plan.tolerance in LEVEL_NAMES and not (plan.rank or plan.control or plan.recorded)
    is_open = command == AUDIT and AUTO in plan.methods
    return is_plain and is_open and known_to_score(config, plan.reference)


def _roles(config: Config, options: AuditOptions, command: str) -> Roles:
    """Options win over the config file. By default every other endpoint is a candidate."""
    settings = config.settings.audit
    reference = options.reference or settings.reference or ""
    control = options.control or settings.control
    if not reference and (control or command == RECORD):
        raise InputError(_NO_REFERENCE)
    if command == RECORD:
        return Roles(reference=reference, control=None, candidates=())
    if control == reference:
        control = None  # A rerun is the default control.
    trusted = {reference: "reference", control: "control"}
    for name in options.candidates:
        if name in trusted:
            raise InputError(
                f"{name!r} is the {trusted[name]}, so it cannot be a candidate too. Leave it out."
            )
    names = options.candidates or settings.candidates or config.settings.endpoints
    candidates = sorted(name for name in set(names) if name not in trusted)
    return Roles(reference=reference, control=control, candidates=tuple(candidates))


def _known(what: str, given: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    names = [each.strip().lower() for text in given for each in text.split(",")]
    for name in names:
        if name not in known:
            raise InputError(f"Unknown {what} {name!r}. {suggest(name, known)}")
    return tuple(name for name in known if name in names)


def _check_methods_apply(
    plan: AuditPlan, protocols: Mapping[str, ProtocolName], *, recorded: bool
) -> None:
    if not plan.reference and plan.methods != ("checks",):
        raise InputError(_NO_REFERENCE)
    for name in plan.methods if recorded else ():
        if name != AUTO and not METHODS[name].record:
            raise InputError(f"The method {name} needs a live reference, not a recording.")
    plain = {name: not PROTOCOLS[protocol].takes_messages for name, protocol in protocols.items()}
    if plan.reference and len(set(plain.values())) > 1:
        raise InputError(
            f"{max(plain, key=plain.__getitem__)!r} takes plain prompts and another endpoint takes "
            "messages, so the model would read different text. Give them all one of the two."
        )


def _methods(plan: AuditPlan) -> list[Method]:
    return [method for name in plan.methods for method in possible_methods(name)]


def _with_capabilities(
    plan: AuditPlan, config: Config, options: AuditOptions, endpoints: Mapping[str, Endpoint]
) -> AuditPlan:
    """Settings that no chosen method reads stay out of the plan, and so are free to change."""
    settings, probed = config.settings.audit, {}
    if any(method.reads_manners for method in _methods(plan)):
        probed = {name: load_capabilities(config.folder, name, e) for name, e in endpoints.items()}
        manners = {name: each.manner for name, each in probed.items() if each and each.manner}
        plan = msgspec.structs.replace(plan, manners=manners)
    if "checks" in plan.methods:
        longest = settings.max_context if options.max_context is None else options.max_context
        if not 500 <= longest <= 2_000_000:
            raise InputError(f"--max-context cannot be {longest}. Give 500 to 2,000,000 tokens.")
        trusted = probed.get(plan.reference)
        if trusted and trusted.max_context and trusted.beyond_context != "untested":
            longest = max(500, min(longest, trusted.max_context - 200))
        plan = msgspec.structs.replace(plan, max_context=longest)
    return plan


def _with_sampling(
    plan: AuditPlan, config: Config, options: AuditOptions, endpoints: Mapping[str, Endpoint]
) -> AuditPlan:
    settings = config.settings.audit
    if not any(method.samples_answers for method in _methods(plan)):
        if (options.temperature, options.top_p) != (None, None):
            raise InputError("--temperature and --top-p are for score, two-sample, afl and efl.")
        return plan
    temperature = settings.temperature if options.temperature is None else options.temperature
    top_p = settings.top_p if options.top_p is None else options.top_p
    if not 0 < temperature <= 2:
        raise InputError(f"--temperature cannot be {temperature:g}. Give more than 0, up to 2.")
    if not 0 < top_p <= 1:
        raise InputError(f"--top-p cannot be {top_p:g}. Give more than 0, up to 1.")
    contexts = tuple(
        AflContext(id=each.id or f"context-{number}", prompt=each.prompt, labels=each.labels)
        for number, each in enumerate(settings.contexts if "afl" in plan.methods else (), start=1)
    )
    reference = endpoints.get(plan.reference)
    styles = PROFILES[profile_name(reference) if reference else "generic"].prefix_styles
    return msgspec.structs.replace(
        plan,
        sampling=SamplingDesign(temperature=temperature, top_p=top_p, prefix_styles=styles),
        afl=AflDesign(contexts=contexts),
    )


def fresh_seed() -> int:
    """A host cannot prepare for prompts that no one knows."""
    return secrets.randbelow(10**9)


def _with_sweep(
    config: Config, options: AuditOptions, earlier: Ledger | None, begun: AuditPlan | None
) -> tuple[Config, AuditOptions, dict[str, Advertised]]:
    if options.openrouter is None:
        if options.include_tags or options.exclude_tags or options.provider_limit:
            raise InputError("Tags and --provider-limit choose among hosts of --openrouter MODEL.")
        return config, options, {}
    router = open_router(config, options.openrouter)
    if earlier and begun:  # The catalogue changes by the minute.
        sweep = RouterHosts(
            reference=options.reference or begun.reference,
            candidates=begun.candidates,
            advertised=begun.advertised,
            bodies={tag: earlier.targets[tag].extra_body for tag in begun.advertised},
        )
    else:
        sweep = discover(config, router, options)
    options = replace(options, reference=sweep.reference, candidates=sweep.candidates, rank=True)
    return with_hosts(config, router, sweep), options, sweep.advertised


def request_caps(plan: AuditPlan, max_requests: int | None) -> dict[str, int]:
    budgets = default_budgets(plan)
    each = max_requests or sum(budgets.values())
    trusted = sum(
        max(
            method.reference_requests(plan, max_requests or budget)
            for method in possible_methods(name)
        )
        for name, budget in budgets.items()
    )
    if plan.scoring and AUTO in budgets:
        trusted += METHODS[SCORE].reference_requests(plan, max_requests or budgets[AUTO])
    return {name: each if name in plan.candidates else trusted for name in plan.endpoints}
