"""Probing endpoints side by side, and writing their capabilities files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from modelvouch.config.capabilities import Capabilities, capabilities_path
from modelvouch.config.loading import DEFAULT_PATH, Config, ConfigSource, load_config
from modelvouch.config.settings import Endpoint, Price
from modelvouch.config.versioned import save
from modelvouch.endpoints.profiles import PROFILES, profile_name
from modelvouch.errors import InputError, RunError
from modelvouch.probe import limits, service
from modelvouch.probe.parameters import EXPERIMENTS, observe, open_ended
from modelvouch.probe.subject import Subject, meet
from modelvouch.runs.asking import Asker, Stopped, together
from modelvouch.runs.budget import make_limits
from modelvouch.runs.session import (
    PreparedRun,
    collect,
    open_evidence,
    raise_if_unusable,
    run_blocking,
)
from modelvouch.runs.summary import RunStatus, status_of
from modelvouch.scoring.servers import SERVER_WAYS, find_way
from modelvouch.wire.chat import saying

DEFAULT_MAX_CONTEXT = 140_000
_MOST_REQUESTS = 400
_MAX_OUTPUT = 200_000
# A prompt reserves a token for each byte, and finding a limit can take eight long prompts.
_TOKENS_BOUGHT_PER_TOKEN_OF_LIMIT = 14


class ProbeResult(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of `modelvouch probe --json`."""

    format: int = 1
    run: str
    status: RunStatus
    reference: str | None  # whose token counts the others' are compared with
    endpoints: list[Capabilities]


@dataclass(frozen=True, kw_only=True)
class _Job:
    name: str
    endpoint: Endpoint
    max_context: int
    max_output: int
    concurrency: int
    run: str
    tell: Callable[[str], None]


def probe(
    config: ConfigSource = DEFAULT_PATH,
    *,
    endpoints: Sequence[str] = (),
    max_cost: float | None = None,
    max_context: int = DEFAULT_MAX_CONTEXT,
    concurrency: int = 0,
) -> ProbeResult:
    """Measure what endpoints support, and write `capabilities/NAME.json` beside the config.

    `config` is a file's path, or the same settings as a mapping. `endpoints` are names, by default
    all; the other arguments are the flags of `modelvouch probe`. An endpoint that could not be
    finished has an `error`, and raises nothing. Raises `InputError` for bad input, before anything
    is spent, and `RunError` if the evidence cannot be written.
    """
    names = [endpoints] if isinstance(endpoints, str) else endpoints
    work = probe_all(load_config(config), names, max_cost, max_context, concurrency, lambda _: None)
    result = run_blocking(work)
    raise_if_unusable(result.status)
    return result


async def probe_all(
    config: Config,
    names: Sequence[str],
    max_cost: float | None,
    max_context: int,
    concurrency: int,
    tell: Callable[[str], None],
) -> ProbeResult:
    endpoints = {name: config.endpoint(name) for name in names or config.settings.endpoints}
    if not endpoints:
        raise InputError("There is no endpoint to probe. Add one to the config file.")
    if not 1000 <= max_context <= 4_000_000 or not 0 <= concurrency <= 256:
        raise InputError("Give --max-context from 1,000 to 4,000,000, and --concurrency up to 256.")
    if concurrency:
        endpoints = {
            n: e.model_copy(update={"concurrency": concurrency}) for n, e in endpoints.items()
        }
    caps = dict.fromkeys(endpoints, _MOST_REQUESTS + concurrency)
    prepared = PreparedRun(
        command="probe",
        plan={"max_context": max_context, "concurrency": concurrency},
        endpoints=endpoints,
        limits=make_limits(endpoints, caps, max_cost),
        secrets=config.secrets,
        state_dir=config.state_dir,
    )
    share = None if max_cost is None else max_cost / len(endpoints)
    with open_evidence(prepared) as evidence:
        ledger = evidence.ledger
        jobs = [
            _Job(
                name=name,
                endpoint=endpoint,
                **_affordable(share, prepared.limits.prices.get(name), max_context),
                concurrency=concurrency,
                run=ledger.run.id,
                tell=tell,
            )
            for name, endpoint in endpoints.items()
        ]
        found = await collect(
            prepared, evidence, lambda asker: together(_probe(asker, job) for job in jobs)
        )
    results = []
    for job, fields in zip(jobs, found, strict=True):
        account = ledger.accounts[job.name]
        each = Capabilities(
            name=job.name,
            base_url=job.endpoint.public_url,
            model=job.endpoint.model,
            protocol=job.endpoint.protocol,
            probed=ledger.run.created,
            source=account.source,
            requests=account.requests,
            cost=round(account.cost, 10) if account.price else None,
            currency=account.price.currency if account.price else None,
            **fields,
        )
        results.append(_kept(each, capabilities_path(config.folder, job.name), tell))
    reference = config.settings.audit.reference
    return ProbeResult(
        run=ledger.run.id,
        status=status_of(ledger),
        reference=reference if reference in endpoints else None,
        endpoints=results,
    )


def _kept(found: Capabilities, path: Path, tell: Callable[[str], None]) -> Capabilities:
    """What was paid for is still shown if it cannot be saved."""
    if not found.manner or (found.error and path.exists()):  # A part never replaces a whole.
        return found
    try:
        save(path, found)
    except RunError as error:
        return msgspec.structs.replace(found, error=str(error))
    except OSError as error:
        return msgspec.structs.replace(found, error=f"Cannot write {path}: {error.strerror}.")
    tell(f"Wrote {path}")
    return found


def _affordable(money: float | None, price: Price | None, max_context: int) -> dict[str, int]:
    """How far to look for limits, so that the cost cap does not cut the search off."""
    context, output = float(max_context), float(_MAX_OUTPUT)
    if money is not None and price and price.input:
        context = min(context, 1e6 * money / price.input / _TOKENS_BOUGHT_PER_TOKEN_OF_LIMIT)
    if money is not None and price and price.output:
        output = min(output, 1e6 * money / price.output / 3)
    return {"max_context": max(1000, int(context)), "max_output": max(64, int(output))}


async def _probe(asker: Asker, job: _Job) -> dict[str, Any]:
    """The cheap parts come first, in case money runs out."""
    parameters = dict.fromkeys(EXPERIMENTS, "unknown")
    details: service.Facts = {}
    notes: list[str] = []
    fields: dict[str, Any] = {"parameters": parameters, "details": details, "notes": notes}
    endpoint = job.endpoint
    try:
        fields["manner"] = await meet(asker, job.name, saying(open_ended(0)), logprobs=True)
        subject = Subject(asker, job.name, fields["manner"], endpoint.protocol)
        job.tell(f"{job.name}: trying parameters")
        for name in EXPERIMENTS:
            observed = await observe(subject, name)
            parameters[name] = observed.support
            notes += [f"{name}: {observed.why.rstrip('.')}."] if observed.why else []
        details |= await service.routes(subject, endpoint.model)
        for survey in service.SURVEYS:
            details |= await survey(subject)
        notes += service.name_notes(endpoint.model, details)
        details |= await service.prefix_style(
            subject, PROFILES[profile_name(endpoint)].prefix_styles
        )
        if endpoint.protocol == "openai":
            details["scoring"] = await find_way(asker, job.name, SERVER_WAYS) or "none"
        details |= await service.idempotency(subject, job.run)
        if job.concurrency:
            details |= await service.concurrency(subject, job.concurrency)
        job.tell(f"{job.name}: finding limits")
        context = await limits.find_context(subject, job.max_context, details["advertised_context"])
        fields |= {"max_context": context.tokens, "beyond_context": context.beyond}
        notes += filter(None, [context.note])
        output = await limits.find_output(subject, job.max_output + subject.room_to_think)
        if context.beyond != "untested" and output.tokens > context.tokens:
            output = limits.Limit(context.tokens, "truncated", "Only the context bounds an answer.")
        fields |= {"max_output": output.tokens, "beyond_output": output.beyond}
        notes += filter(None, [output.note])
    except Stopped as stopped:
        advice = str(stopped).replace("Continue with --resume and", "Probe again with")
        fields["error"] = advice.removesuffix(" Then continue with --resume.")
    return fields
