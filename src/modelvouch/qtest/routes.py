"""From QTest's vendors and reference to an audit's endpoints."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelvouch.audit.plan import AuditPlan, PreparedAudit
from modelvouch.audit.prepare import request_caps
from modelvouch.audit.prompts.source import open_prompts
from modelvouch.config.documents import validate
from modelvouch.config.settings import Endpoint
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.errors import InputError
from modelvouch.qtest.loading import Source
from modelvouch.qtest.settings import HostSettings, Vendor
from modelvouch.runs.budget import make_limits
from modelvouch.runs.evidence import read_evidence
from modelvouch.wire.chat import PrefixStyle

# Both methods are given their prompts, so these are never drawn on.
PROMPTS = open_prompts(None, 0)
_DEFAULT_PATHS = {
    "openai": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
}
# Without the reference nothing can be scored, so it gets more chances than a vendor.
_REFERENCE_RETRIES = 4


class MissingKey(InputError):
    """Unset variables leave nothing to test."""


@dataclass(frozen=True, kw_only=True)
class Routes:
    reference: str
    endpoints: dict[str, Endpoint]
    skipped: dict[str, str]  # vendors that are not asked, and why

    @property
    def prefix_styles(self) -> tuple[PrefixStyle, ...]:
        return PROFILES[profile_name(self.endpoints[self.reference])].prefix_styles

    def plan(self, method: str, samples: int, seed: int, **designs: Any) -> AuditPlan:
        return AuditPlan(
            reference=self.reference,
            control=None,
            candidates=tuple(sorted(self.endpoints.keys() - {self.reference})),
            methods=(method,),
            tolerance="same-precision",
            rank=True,
            seed=seed,
            prompts=PROMPTS.identity,
            samples={method: samples},
            **designs,
        )

    def prepare(
        self, plan: AuditPlan, source: Source, state_dir: Path, resumes: Path | None
    ) -> PreparedAudit:
        """QTest has no flag that lifts a limit, so each sitting gets a budget of its own."""
        caps = request_caps(plan, None)
        if resumes:
            accounts = read_evidence(resumes).accounts
            caps = {name: cap + accounts[name].requests for name, cap in caps.items()}
        keys = (secret for each in self.endpoints.values() for secret in each.secrets())
        return PreparedAudit(
            plan=plan,
            prompts=PROMPTS,
            endpoints=self.endpoints,
            limits=make_limits(self.endpoints, caps, None),
            secrets=frozenset({*source.environment.secrets, *keys}),
            state_dir=state_dir,
            resumes=resumes,
            may_change=("candidates", "afl.estimator", "seed"),
        )


def chat_url(base: str, path: str | None = "", protocol: str = "openai") -> str:
    """QTest's `base_url` plus `path`, but with no part doubled or left out.

    An empty path means that the base is the whole URL, and None the protocol's usual path.
    """
    root, _, query = base.strip().partition("?")
    root, usual = root.rstrip("/"), _DEFAULT_PATHS[protocol]
    ending, is_versioned = usual.removeprefix("/v1"), re.search(r"[^/]/v\d\w*$", root)
    own, _, own_query = (usual if path is None else path).strip().partition("?")
    own = own and f"/{own.lstrip('/')}"
    if root.endswith(ending) and own.endswith(ending):
        own = ""
    elif is_versioned and (path is None or not own or own == f"{is_versioned[0][1:]}{ending}"):
        own = ending
    elif not own and root.count("/") == 2:  # Only a host.
        own = usual
    return "?".join(filter(None, [root + own, "&".join(filter(None, [own_query, query]))]))


def reference_endpoint(
    source: Source, host: HostSettings, url: str, **settings: object
) -> Endpoint:
    if unset := source.environment.unset(host.model_dump()):
        raise MissingKey(source.environment.explain_unset("The reference", unset[0]))
    return _endpoint("The reference", host, url, {}, retries=_REFERENCE_RETRIES, **settings)


def open_routes(
    source: Source,
    reference_name: str,
    reference: Endpoint,
    vendors: Sequence[Vendor],
    overrides: Mapping[str, Mapping[str, object]],
    concurrency: int,
) -> Routes:
    """`overrides` holds, by vendor, body keys in which it differs from the plan."""
    while reference_name in {vendor.name for vendor in vendors}:
        reference_name += "*"
    routes = Routes(reference=reference_name, endpoints={reference_name: reference}, skipped={})
    for vendor in vendors:
        if unset := source.environment.unset(vendor.model_dump()):
            routes.skipped[vendor.name] = f"{unset[0]} is unset"
            source.tell(f"Skipping vendor {vendor.name!r}: the variable {unset[0]} is unset.")
            continue
        routes.endpoints[vendor.name] = _endpoint(
            f"Vendor {vendor.name!r}",
            vendor,
            chat_url(vendor.base_url, vendor.path, vendor.protocol),
            overrides.get(vendor.name, {}),
            protocol=vendor.protocol,
            timeout=vendor.timeout or reference.timeout,
            retries=vendor.max_retries,
            backoff=max(vendor.retry_backoff_sec, 0.001),
            concurrency=concurrency,
        )
    if len(routes.endpoints) == 1:
        raise MissingKey("Every vendor was skipped. Export their keys, or add them to .env.")
    return routes


def vendor_path(vendor: Vendor) -> str:
    return _DEFAULT_PATHS[vendor.protocol] if vendor.path is None else vendor.path


def _endpoint(
    label: str, host: HostSettings, url: str, body: Mapping[str, object], **settings: object
) -> Endpoint:
    routing = {"provider": host.provider} if host.provider else {}
    values = {
        "base_url": url,
        "exact_url": True,
        "model": host.model,
        "api_key": host.api_key,
        "profile": host.profile,
        "served_by": host.served_by,
        "price": host.price,
        "headers": host.extra_headers,
        "extra_body": {**body, **routing, **host.extra_payload},
    }
    return validate(Endpoint, values | settings, source=label)
