"""The fidelity gate's audits. They are `watch`'s, and run in a process of their own."""

import os
import pickle
import sys
from dataclasses import replace

import msgspec

from modelvouch.config.loading import Config
from modelvouch.config.rollout import DAY, Fidelity
from modelvouch.rollout.observations import Audited
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.rollout.states import Phase, Standing
from modelvouch.stats.verdicts import Verdict

_HELD_UP = "Today's budget is spent. Wait for 00:00 UTC, or raise it under rollout.fidelity."


def audit_if_due(config: Config, plan: RolloutPlan, standing: Standing) -> Audited | None:
    """The latest audit, made now or earlier. A pass lapses once the next audit is held up."""
    from modelvouch.audit.options import AuditOptions
    from modelvouch.audit.watch.history import live_name
    from modelvouch.audit.watch.watcher import Watcher

    settings, watch = plan.settings.fidelity or Fidelity(), config.settings.watch
    longest = sum(each.settings.max_duration for each in plan.stages)
    monthly = plan.risk_per_gate * 30 * DAY / longest
    own = settings.model_dump(exclude={"tolerance", "reference"}) | {
        "webhook": None,
        "traffic": True,
    }
    if standing.phase is not Phase.COMPLETE:
        own["false_alarms_per_month"] = monthly
    folder = config.state_dir / "rollouts" / str(standing.id) / plan.digests["endpoints"]
    candidate = plan.settings.candidate
    watcher = Watcher(
        replace(config, state_dir=folder),
        AuditOptions(
            reference=settings.reference or plan.settings.reference,
            candidates=[candidate],
            tolerance=settings.tolerance,
        ),
        watch.model_copy(update=own),
        lambda _: None,
        gateway=config,
    )
    watcher.catch_up()
    history, names = watcher.history, (candidate, live_name(candidate))
    if not (points := history.points(candidate)):
        return None
    point, live = points[-1][1], history.points(names[1])
    if live and (live[-1][1].verdict is Verdict.FAIL or history.state(names[1]) == "changed"):
        point = live[-1][1]  # A host that knows an audit's prompts can pass on those.
    effect, held_up = point.effect, watcher.is_held_up
    return Audited(
        epoch=standing.epoch,
        changed="changed" in map(history.state, names),
        passed=point.verdict is Verdict.PASS and not held_up,
        effect=(effect.estimate, effect.low, effect.high) if effect else None,
        reason=_HELD_UP if held_up else point.reason,
    )


def main() -> None:
    """Takes `audit_if_due`'s arguments from the gateway that started it, and prints its result."""
    os.nice(10)
    sys.stdout.buffer.write(msgspec.json.encode(audit_if_due(*pickle.load(sys.stdin.buffer))))


if __name__ == "__main__":
    main()
