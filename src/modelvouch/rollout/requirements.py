"""The probe, audit and eval that must have passed before a rollout starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import sqlalchemy as sa

from modelvouch.config.capabilities import load_capabilities
from modelvouch.config.loading import Config
from modelvouch.errors import InputError
from modelvouch.rollout.plan import RolloutPlan, digest
from modelvouch.runs.evidence import FILE_NAME, read_evidence, read_header
from modelvouch.runs.protocol import target_of
from modelvouch.stats.verdicts import Verdict
from modelvouch.store.database import Database
from modelvouch.store.schema import RESULTS


class RequiredResult(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    verdict: Verdict | None = None  # None if there is no result for these endpoints and this policy
    run: str = ""
    at: float = 0.0


def gather(config: Config, plan: RolloutPlan, database: Database) -> list[RequiredResult]:
    """The latest of each, from this machine's files or from the store. Local ones are shared."""
    results = []
    for name in plan.settings.requires:
        parts = [plan.digests["endpoints"], plan.digests["policy"] if name == "eval" else ""]
        subject, local = f"{name} {digest(parts)}", _FINDERS[name](config, plan)
        with database.transaction() as connection:
            query = sa.select(RESULTS.c.result).where(RESULTS.c.subject == subject)
            shared = msgspec.convert(connection.scalar(query) or {"name": name}, RequiredResult)
            if local and local.at >= shared.at:
                values = {"result": msgspec.to_builtins(shared := local)}
                insert = database.insert(RESULTS).values(subject=subject, **values)
                connection.execute(
                    insert.on_conflict_do_update(index_elements=["subject"], set_=values)
                )
        results.append(shared)
    return results


def check(results: list[RequiredResult], override: str) -> None:
    for each in results:
        command = f"`modelvouch {each.name}`"
        if each.verdict is None:
            policy = " and this guard policy" if each.name == "eval" else ""
            raise InputError(
                f"There is no finished {each.name} of these endpoints{policy}. Run {command}."
            )
        if each.verdict is Verdict.FAIL:
            raise InputError(
                f"The latest {each.name} ({each.run}) failed, which nothing overrides."
            )
        if each.verdict is Verdict.INCONCLUSIVE and not override:
            raise InputError(
                f"The latest {each.name} ({each.run}) is inconclusive. Run {command} again, or "
                "accept it with --override REASON."
            )


def _probe(config: Config, plan: RolloutPlan) -> RequiredResult | None:
    name = plan.settings.candidate
    if not (found := load_capabilities(config.folder, name, config.endpoint(name))):
        return None
    verdict = Verdict.INCONCLUSIVE if found.error else Verdict.PASS
    return RequiredResult(
        name="probe", verdict=verdict, run=f"{found.probed:%F}", at=found.probed.timestamp()
    )


def _runs(config: Config, plan: RolloutPlan, command: str) -> Iterator[Path]:
    """Those that were made on both endpoints as they are now, latest first."""
    dated = []
    for path in config.state_dir.glob(f"runs/*/{FILE_NAME}"):
        with suppress(InputError):
            if (header := read_header(path)).command == command:
                dated.append((header.created, path))
    names = plan.settings.reference, plan.settings.candidate
    secrets = config.secrets.union(*(config.endpoint(name).secrets() for name in names))
    for _, path in sorted(dated, reverse=True):
        targets = read_evidence(path).targets
        if all(targets.get(name) == target_of(config.endpoint(name), secrets) for name in names):
            yield path


def _audit(config: Config, plan: RolloutPlan) -> RequiredResult | None:
    from modelvouch.audit.run import rebuild

    sides = plan.settings.reference, plan.settings.candidate
    for result in map(rebuild, _runs(config, plan, "audit")):
        if result.status != "finished" or not result.reference:
            continue
        for each in result.candidates:
            if (result.reference.name, each.name) == sides:
                # Checks alone say nothing of which model it is.
                partial = each.verdict is Verdict.PASS and set(each.methods) == {"checks"}
                verdict = Verdict.INCONCLUSIVE if partial else each.verdict
                return RequiredResult(
                    name="audit", verdict=verdict, run=result.run, at=result.started.timestamp()
                )
    return None


def _eval(config: Config, plan: RolloutPlan) -> RequiredResult | None:
    from modelvouch.evaluation.conclude import conclude, recorded_plan

    wanted = plan.settings.reference, plan.settings.candidate, plan.digests["policy"], "finished"
    for path in _runs(config, plan, "eval"):
        ledger = read_evidence(path)
        result, manners = conclude(ledger), recorded_plan(ledger).manners
        if any(
            name in manners and manners[name].prompts != config.endpoint(name).prompts
            for name in wanted[:2]
        ):
            continue
        if (result.reference.name, result.candidate.name, result.policy, result.status) == wanted:
            return RequiredResult(
                name="eval", verdict=result.verdict, run=result.run, at=result.started.timestamp()
            )
    return None


_FINDERS = {"probe": _probe, "audit": _audit, "eval": _eval}
