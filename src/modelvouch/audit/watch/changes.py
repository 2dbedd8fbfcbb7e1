"""From a history of verdicts to alerts.

A change is two fails in a row, the second on fresh prompts straight after the first. If an audit
wrongly fails any candidate with probability at most a, both do with at most a², so N scheduled
audits a month raise at most N·a² false alarms on average.
"""

import math

from modelvouch.audit.plan import ALPHA
from modelvouch.audit.results import Verdict
from modelvouch.audit.watch.history import Alert, History, State

_MONTH_SECONDS = 30 * 86_400
# One pass can be luck for a host that swaps few requests, and one outage is no news.
_STREAKS: dict[State, list[Verdict]] = {
    "changed": [Verdict.FAIL] * 2,
    "steady": [Verdict.PASS] * 2,
    "unsure": [Verdict.INCONCLUSIVE] * 3,
}


def risk_per_audit(false_alarms_per_month: float, interval_seconds: float) -> float:
    return min(ALPHA, math.sqrt(false_alarms_per_month * interval_seconds / _MONTH_SECONDS))


def suspects(history: History, *, is_live: bool = False) -> list[str]:
    """Those whose latest audit is a fail that has yet to be confirmed."""
    last = next(reversed(history.of_kind(is_live=is_live)), None)
    if last is None or last.confirming:
        return []
    failed = (name for name, point in last.points.items() if point.verdict is Verdict.FAIL)
    return [name for name in failed if history.announced(name) != "changed"]


def new_alerts(history: History) -> list[Alert]:
    """What the latest round changes."""
    last, alerts = history.rounds[-1], []
    for name, point in last.points.items():
        verdicts = [each.verdict for _, each in history.points(name)]
        before = history.announced(name)
        reached = (s for s, streak in _STREAKS.items() if verdicts[-len(streak) :] == streak)
        state = next(reached, before)
        unconfirmed = state == "changed" and not last.confirming
        if state != before and not unconfirmed and (before, state) != ("changed", "unsure"):
            alerts.append(
                Alert(
                    at=last.at,
                    run=last.run,
                    endpoint=name,
                    state=state,
                    findings=point.findings,
                    reason=point.reason,
                    notes=last.notes,
                )
            )
    return alerts


def describe(alert: Alert) -> str:
    kinds = f" ({', '.join(alert.findings)})" if alert.findings else ""
    news = {
        "changed": f"failed two audits in a row{kinds}",
        "steady": "passes again",
        "unsure": "got no verdict in three audits in a row",
    }
    grounds = " ".join([alert.reason, *alert.notes])
    return f"modelvouch: {alert.endpoint} {news[alert.state]}. {grounds} Run {alert.run}."
