"""Checking a config and reading its files. Workers are handed the result, and read no files."""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from modelvouch.clock import Clock
from modelvouch.config.capabilities import known_to_score
from modelvouch.config.gateway import Rule, split_address
from modelvouch.config.loading import Config
from modelvouch.config.rollout import section_of
from modelvouch.credentials import is_loopback, kept_secret
from modelvouch.errors import InputError, suggest
from modelvouch.gateway.proxy.config import AUTO, ProxySetup, make_target
from modelvouch.guard.policy import Policy
from modelvouch.rollout.plan import RolloutPlan, make_plans
from modelvouch.store.database import locate
from modelvouch.store.replies import reply_keys

_TOKEN_FILE = "admin-token"


@dataclass(frozen=True, kw_only=True)
class Setup(ProxySetup):
    plans: dict[str, RolloutPlan]
    database: sa.URL

    @property
    def fixed(self) -> dict[str, object]:
        """What only a restart can change."""
        return {
            "gateway.listen": self.settings.listen,
            "gateway.traces": self.settings.traces,
            "store": (self.database, self.store.queue_size),
        }


def make_setup(config: Config) -> Setup:
    config.require("gateway")
    settings, endpoints = config.settings.gateway, config.settings.endpoints
    if not (settings.keys or is_loopback(split_address(settings.listen)[0])):
        raise InputError(
            f"gateway.listen is {settings.listen}, where other machines could spend your keys. "
            "Set gateway.keys, or listen on 127.0.0.1."
        )
    if AUTO in endpoints:
        raise InputError(f"No endpoint can be named {AUTO!r}: that asks for the rules. Rename it.")
    if AUTO in settings.aliases:
        raise InputError(
            f"gateway.aliases cannot take {AUTO!r}: gateway.rules say where that goes."
        )
    rules = _rules(config)
    used = [name for rule in rules for name in rule.to] + [*filter(None, [settings.fallback])]
    used += [*settings.aliases.values(), *filter(None, [settings.passthrough])]
    plans = make_plans(config)
    for plan in plans.values():
        judge = config.settings.eval.bias.judge
        used += filter(None, (plan.settings.reference, plan.settings.candidate, judge, plan.judge))
    usable = [name for name in endpoints if not config.unset.get(name)]
    now, targets = Clock().now(), {}
    for name in dict.fromkeys(used + usable):
        limits = [rule.max_context or 0 for rule in rules if name in rule.to]
        limits += [each.max_context or 0 for plan in plans.values() for each in plan.stages]
        targets[name] = make_target(config, name, max(limits, default=0), now)
    # Hosts under audit, and new prompts, share a model's name with the one that is trusted.
    trusted = [name for name in _most_trusted_first(config) if name in targets]
    by_model = {targets[name].endpoint.model: name for name in reversed(trusted)}
    models = {name: name for name in targets}
    models |= {m: n for m, n in by_model.items() if m not in (*targets, AUTO)} | settings.aliases
    for name, plan in plans.items():
        if unknown := [each for each in plan.scope.models if each not in (AUTO, *models)]:
            raise InputError(
                f"{section_of(name)}.models has {unknown[0]!r}, which no client can ask for. "
                f"{suggest(unknown[0], [AUTO, *models])}"
            )
    token, database = admin_token(config), locate(config)
    keys = [key.get_secret_value() for key in settings.keys.values()]
    if token in keys or len(set(keys)) < len(keys):
        raise InputError("Two of gateway.keys and gateway.admin_token are the same. Change one.")
    hidden = [secret for each in targets.values() for secret in each.endpoint.secrets()]
    return Setup(
        config=config,
        plans=plans,
        settings=settings,
        store=config.settings.store,
        database=database,
        targets=targets,
        rules=rules,
        models=models,
        scored=_scored(config, plans),
        policy=Policy(config.settings.guard),
        reply_keys=reply_keys(config),
        admin_token=token,
        secrets=frozenset([*hidden, *keys, token, *config.secrets, database.password or ""]),
    )


def _scored(config: Config, plans: Mapping[str, RolloutPlan]) -> dict[str, int]:
    """The candidates of `watch` and of fidelity gates, where their reference can score."""
    settings, daily = config.settings, {}
    reference = settings.audit.reference
    if settings.scores_traffic and reference and known_to_score(config, reference):
        names = {*(settings.audit.candidates or settings.endpoints)} - {reference}
        daily = dict.fromkeys(names, settings.watch.daily_requests)
    for rollout in (each.settings for each in plans.values()):
        fidelity = rollout.fidelity
        if fidelity and known_to_score(config, fidelity.reference or rollout.reference):
            daily[rollout.candidate] = max(daily.get(rollout.candidate, 0), fidelity.daily_requests)
    chats = {name for name, each in settings.endpoints.items() if each.protocol == "openai"}
    return {name: count for name, count in daily.items() if name in chats}


def _most_trusted_first(config: Config) -> list[str]:
    """A rollout for some clients must not change where the others' requests go."""
    settings, rollouts = config.settings, config.settings.named_rollouts.values()
    for_all = [each.reference for each in rollouts if not (each.clients or each.models)]
    candidates = {each.candidate for each in rollouts}
    others = sorted(
        settings.endpoints,
        key=lambda name: (name in candidates, bool(settings.endpoints[name].replace_system_prompt)),
    )
    return list(dict.fromkeys([*for_all, *filter(None, [settings.audit.reference]), *others]))


def _rules(config: Config) -> tuple[Rule, ...]:
    settings = config.settings
    names = [rule.name for rule in settings.gateway.rules]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two of gateway.rules are named {twice!r}. Rename one.")
    if names:
        return settings.gateway.rules
    if not settings.endpoints:
        raise InputError("There is nothing to serve. Add an endpoint to the config file.")
    return (Rule(name="default", to=(_most_trusted_first(config)[0],)),)


def admin_token(config: Config) -> str:
    """The configured one, else one that is made on first use and kept in the state folder."""
    if given := config.settings.gateway.admin_token:
        return given.get_secret_value()
    return kept_secret(config.state_dir / _TOKEN_FILE)
