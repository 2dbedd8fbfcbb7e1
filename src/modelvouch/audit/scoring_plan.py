"""The part of an audit's plan that says how its reference scores, and what it is given."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from modelvouch.audit.methods.score.levels import LEVEL_NAMES, group_of
from modelvouch.audit.methods.score.method import LOGGED_REPLIES
from modelvouch.audit.options import AuditOptions
from modelvouch.audit.plan import AuditPlan, ScoringDesign
from modelvouch.audit.prompts.source import PromptSet, PromptSource
from modelvouch.audit.traffic import Served, Traffic, read_traffic, sample_traffic
from modelvouch.config.loading import Config
from modelvouch.errors import InputError, suggest
from modelvouch.guard.policy import Policy
from modelvouch.runs.session import AskerWrapper, as_it_is
from modelvouch.scoring.servers import PlainPrompts, Way, scoring_request
from modelvouch.scoring.traffic import sampler_of, written_of

SCORE = "score"
_NOT_FOR_A_LOG = ("prompts", "reference_file", "openrouter", "control", "rank", "top_p")


def with_weights(config: Config, options: AuditOptions) -> tuple[Config, AuditOptions]:
    """--reference-weights takes the place of the config's reference."""
    if options.reference_weights is None:
        return config, options
    if options.reference or options.reference_file:
        raise InputError("--reference-weights is the reference. Name no other.")
    source, settings = str(options.reference_weights), config.settings
    source = str(path.absolute()) if (path := Path(source).expanduser()).is_dir() else source
    kept = {n: each for n, each in settings.endpoints.items() if n != settings.audit.reference}
    name = "weights" if "weights" not in kept else "local weights"
    settings = settings.model_copy(update={"endpoints": kept})
    config = replace(config, settings=settings, weights={name: source})
    return config, replace(options, reference=name)


def open_traffic(
    config: Config,
    options: AuditOptions,
    seed: int,
    begun: AuditPlan | None,
    live: Sequence[Served],
) -> tuple[Traffic, str]:
    """The hosts that are to be judged, with a note on skipped rows and on mixed models."""
    for name in _NOT_FOR_A_LOG:
        if getattr(options, name):
            raise InputError(f"--{name.replace('_', '-')} does not apply to --traffic.")
    reference = options.reference or config.settings.audit.reference
    before = max(begun.scoring.logged.values(), default=0) if begun and begun.scoring else 0
    most = options.max_requests or before or LOGGED_REPLIES
    policy = Policy(config.settings.guard)
    guard = policy.detector if policy.redacts and reference not in config.weights else None
    if options.traffic:
        traffic, note = read_traffic(Path(options.traffic), seed, max(1, most), guard)
    else:
        traffic, note = sample_traffic(live, seed, most, guard), ""
    hosts = {f"{n} (log)" if n == reference else n: each for n, each in traffic.hosts.items()}
    for name in options.candidates:
        if name not in hosts:
            raise InputError(f"The log names no host {name!r}. {suggest(name, hosts)}")
    models = sorted({each.model for each in hosts.values() if each.model})
    if len(models) > 1 and not options.candidates:
        note += (
            f" The log has the models {', '.join(models)}, and each is held to the reference. "
            f"To audit only some, name them after `audit`, from: {', '.join(hosts)}."
        )
    note = note.strip()
    return replace(traffic, hosts={n: hosts[n] for n in options.candidates or hosts}), note


def with_scoring(plan: AuditPlan, config: Config) -> tuple[AuditPlan, AskerWrapper]:
    if plan.tolerance not in LEVEL_NAMES:
        raise InputError(f"For scoring, the tolerance is one of {', '.join(LEVEL_NAMES)}.")
    ways: tuple[Way, ...] = ("weights",)
    plain = None
    if plan.reference not in config.weights:
        endpoint = config.endpoint(plan.reference)
        if endpoint.protocol != "openai":
            raise InputError(f"To score, {plan.reference!r} must have the protocol openai.")
        plain = PlainPrompts.of(endpoint.tokenizer, config.folder) if endpoint.tokenizer else None
        ways = ("echo", "prompt_logprobs") if plain else ("prompt_logprobs",)
    design = msgspec.structs.replace(plan.scoring or ScoringDesign(), ways=ways)
    return msgspec.structs.replace(plan, scoring=design), plain.around if plain else as_it_is


def with_traffic(
    plan: AuditPlan, traffic: Traffic, temperature: float | None
) -> tuple[AuditPlan, PromptSource]:
    """`temperature` is the hosts' default, if the user knows it."""
    hosts = traffic.hosts
    design = ScoringDesign(
        logged={name: len(host.replies) for name, host in hosts.items()},
        groups={
            name: len({group_of(sampler_of(each.request, temperature)) for each in host.replies})
            for name, host in hosts.items()
        },
        skipped={name: host.skipped for name, host in hosts.items()},
        temperature=temperature,
    )
    identity = PromptSet(count=traffic.rows, digest=traffic.digest)
    requests = [
        scoring_request(each.request, written_of(each.reply, each.at), "prompt_logprobs")
        for host in hosts.values()
        for each in host.replies
    ]
    plan = msgspec.structs.replace(plan, scoring=design, prompts=identity)
    return plan, PromptSource(identity, requests=requests)
