"""What is known before any request: the settings, and what `probe` found of each endpoint."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from modelvouch.config.capabilities import capabilities_path, load_capabilities
from modelvouch.config.gateway import GatewaySettings, Rule, StoreSettings
from modelvouch.config.loading import Config
from modelvouch.config.settings import Endpoint, Price
from modelvouch.credentials import Scrubber
from modelvouch.endpoints.counting import Counter
from modelvouch.endpoints.masking import text_scrubber
from modelvouch.endpoints.prices import price_of
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.guard.policy import Policy
from modelvouch.probe.lengths import context_limit, counter_for
from modelvouch.wire.protocols.registry import PROTOCOLS

AUTO = "auto"  # the model that a client names to be routed by the rules
# An audit's defaults suit short answers, and would cut off real ones.
_TIMEOUT_SECONDS = 600.0
_MADE_UP_FOR = ("json_mode", "json_schema", "tools")  # even if they are merely ignored


@dataclass(frozen=True, kw_only=True)
class UpstreamTarget:
    name: str
    endpoint: Endpoint
    concurrency: int | None
    max_context: int | None
    max_output: int | None
    unsupported: frozenset[str]
    max_tokens_field: str | None  # None leaves the client's choice
    price: Price | None
    counter: Counter
    probe_is_stale: bool
    count_to: float  # no longer count can change anything


@dataclass(frozen=True, kw_only=True)
class ProxySetup:
    """A config, checked and with its files read."""

    config: Config = field(repr=False)
    settings: GatewaySettings
    store: StoreSettings
    targets: dict[str, UpstreamTarget]
    rules: tuple[Rule, ...]
    models: dict[str, str]  # what a client may ask for, and the endpoint that it means
    scored: dict[str, int]  # by endpoint, how many of its replies a day are kept for scoring
    policy: Policy
    reply_keys: tuple[str, ...] = field(repr=False)
    admin_token: str = field(repr=False)
    secrets: frozenset[str] = field(repr=False)

    @cached_property
    def mask(self) -> Scrubber:
        """For prompts and replies."""
        return text_scrubber(self.secrets)


def make_target(config: Config, name: str, longest_rule: int, now: datetime) -> UpstreamTarget:
    endpoint = config.endpoint(name)
    given, found = endpoint.model_fields_set, load_capabilities(config.folder, name, endpoint)
    lacking = {
        parameter
        for parameter, support in (found.parameters if found else {}).items()
        if support == "refused" or (support == "ignored" and parameter in _MADE_UP_FOR)
    }
    output = found.max_output if found and found.beyond_output == "refused" else None
    protocol, profile = PROTOCOLS[endpoint.protocol], PROFILES[profile_name(endpoint)]
    lacking |= {"json_mode", "json_schema"}.intersection(protocol.lacks)
    limit = None if profile.takes_either_limit else profile.max_tokens_field
    max_context = context_limit(endpoint, found)
    return UpstreamTarget(
        name=name,
        endpoint=endpoint.model_copy(
            update={} if "timeout" in given else {"timeout": _TIMEOUT_SECONDS}
        ),
        concurrency=endpoint.concurrency if "concurrency" in given else None,
        max_context=max_context,
        max_output=endpoint.max_output or output,
        unsupported=frozenset({*endpoint.unsupported, *lacking}),
        max_tokens_field=protocol.required_limit or limit,
        price=price_of(endpoint, now),
        counter=counter_for(endpoint, found, config.folder),
        probe_is_stale=not found and capabilities_path(config.folder, name).exists(),
        count_to=max_context or longest_rule or math.inf,
    )
