"""A rollout for a terminal, a chat message, a page and the dashboard."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from modelvouch.config.rollout import DEFAULT
from modelvouch.credentials import make_private_folder, write_private
from modelvouch.report.templating import render_page
from modelvouch.report.text import count, grouped, inert, to_json
from modelvouch.rollout.actions import STOPS
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import RUNNING, STOPPED, TRANSITIONS, Decision, Event, Phase, Reading
from modelvouch.rollout.status import Status
from modelvouch.stats.verdicts import Verdict

PHASE_STYLES = {
    Phase.COMPLETE: "pass",
    Phase.PAUSED: "inconclusive",
    Phase.ROLLED_BACK: "fail",
    Phase.KILLED: "fail",
}
_GAP_UNITS = {"share": (100, " pp"), "seconds": (1000, " ms")}
_IF_FAILED = {
    "unanswered": "Unanswered requests are those that failed, were overdue or got a blank reply.",
    "leaks": "A leak is a phone, id or card number that the candidate gave unasked.",
    "fidelity": "A failed fidelity gate means that two audits in a row failed the candidate.",
}
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 296, 8, 82


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%F %T}"


def value_text(gate: Reading, value: float | None) -> str:
    if value is None:
        return "–"
    if gate.unit == "share":
        return f"{value:.2%}"
    if gate.unit == "seconds":
        return f"{1000 * value:,.0f} ms" if value < 10 else f"{value:.1f} s"
    return format(Decimal(f"{value:.3g}"), "f")  # A cost per request would get an exponent.


def _gaps(gate: Reading, gaps: Sequence[float | None], between: str) -> str:
    """With their unit once, at the end. None is an end with no bound."""
    scale, unit = (100, "%") if gate.relative else _GAP_UNITS.get(gate.unit, (1, ""))
    numbers = (
        end if gap is None else f"{float(f'{scale * gap:.3g}'):+,g}"
        for gap, end in zip(gaps, ("-∞", "∞"), strict=False)
    )
    return between.join(numbers) + unit if any(gap is not None for gap in gaps) else "–"


def gate_cells(gate: Reading) -> list[str]:
    """Both values, the interval, the margins and the count."""
    sign = -1 if gate.name == "bleu" else 1
    margins = dict.fromkeys(sign * each for each in (gate.margin, gate.rollback_margin) if each)
    return [
        value_text(gate, gate.reference),
        value_text(gate, gate.candidate),
        _gaps(gate, gate.interval, " to "),
        _gaps(gate, list(margins), " / "),
        f"{gate.samples:,}",
    ]


def verdict_text(gate: Reading) -> str:
    return gate.verdict if gate.decides else "watched" if gate.margin else "reported"


def table_note(gates: list[Reading]) -> str:
    failed = [gate.name for gate in gates if gate.decides and gate.verdict is Verdict.FAIL]
    notes = [_IF_FAILED[name] for name in failed if name in _IF_FAILED]
    if set(failed) - {"leaks", "fidelity"}:
        notes.append("A gate that failed on its latest traffic has that traffic's interval.")
    return " ".join(notes)


def gate_notes(gates: list[Reading]) -> list[str]:
    notes = ((gate.name, gate.note) for gate in gates)
    return [f"{names}: {note}" for names, note in grouped(notes)]


def shown_gates(gates: list[Reading]) -> list[Reading]:
    """Where `cost` is gated, it is the cost per request."""
    is_gated = any(each.name == "cost" and each.samples for each in gates)
    return [each for each in gates if not (is_gated and each.name == "cost_per_request")]


def duration_text(seconds: float) -> str:
    hours = seconds / 3600
    if hours < 1.5:
        return count(max(1, round(seconds / 60)), "minute")
    return f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.1f} days"


def remarks(status: Status) -> list[str]:
    """How far a stage has opened, how long it has to go, and what is sent after a rollback."""
    said = [scope_text(status.scope)] * status.scope.is_narrow
    if status.phase in RUNNING and status.percent is not None:
        said.append(f"It now takes {status.percent:g}% of sessions.")
    if status.stage_seconds_left:
        said.append(f"This stage needs about {duration_text(status.stage_seconds_left)} more.")
    elif status.phase in RUNNING and status.stage_seconds_left is None and not status.unmeasured:
        said.append("The time left is unknown until every gate is heading for a pass.")
    if status.seconds_left and status.seconds_left != status.stage_seconds_left:
        said.append(f"The rollout needs at least {duration_text(status.seconds_left)} more.")
    said += status.notes if status.phase not in STOPPED else ()
    if status.unmovable and status.phase not in STOPPED:
        said.append(
            f"{100 * status.unmovable:.3g}% of requests could not be moved: they use hosted tools, "
            f"or state that {status.reference} holds."
        )
    if status.diagnosis and status.diagnosis.until:
        said.append(_diagnosis_text(status.diagnosis.until, status.name))
    return said


def _diagnosis_text(until: float, name: str) -> str:
    return (
        f"For diagnosis, the candidate gets redacted copies of a tenth of sessions until "
        f"{moment(until)} UTC. {command('rollback', name)} ends that."
    )


def numbered(number: int, name: str) -> str:
    return str(number) if name == DEFAULT else f"{number} ({name})"


def command(action: str, name: str) -> str:
    return f"`modelvouch rollout {action}{f' --name {name}' * (name != DEFAULT)}`"


def scope_text(scope: Scope) -> str:
    """Empty if it is for every request."""
    clients = f" from {', '.join(scope.clients)}" * bool(scope.clients)
    models = f" for {', '.join(scope.models)}" * bool(scope.models)
    return f"It acts only on requests{clients}{models}." * scope.is_narrow


def describe(decision: Decision) -> str:
    phase = decision.after.replace("_", " ")
    stage = f", stage {decision.stage}" * (
        decision.after is not Phase.COMPLETE and decision.stage > 0
    )
    title = f"modelvouch rollout {numbered(decision.rollout, decision.name)}"
    until = decision.details.get("diagnosing_until")
    sequel = f" {_diagnosis_text(until, decision.name)}" if until else ""
    return inert(f"{title}: {phase}{stage}. {decision.reason} ({decision.actor}){sequel}")


@dataclass(frozen=True)
class _Chart:
    lines: list[tuple[str, str]]  # a side and its points, for each stage
    top: float
    start: float
    end: float


def _chart(status: Status, name: str) -> _Chart | None:
    points = [
        each for each in status.history if any(v is not None for v in each.values.get(name, ()))
    ]
    top = max((v for each in points for v in each.values[name] if v is not None), default=0.0)
    if len(points) < 2 or not top:
        return None
    start, span = points[0].at, max(1.0, points[-1].at - points[0].at)
    lines: dict[tuple[str, int], list[str]] = {}
    for each in points:
        for side, value in zip(("reference", "candidate"), each.values[name], strict=True):
            if value is not None:
                x = _LEFT + (_RIGHT - _LEFT) * (each.at - start) / span
                y = _BOTTOM - (_BOTTOM - _TOP) * value / top
                lines.setdefault((side, each.stage), []).append(f"{x:.1f},{y:.1f}")
    return _Chart(
        [(side, " ".join(each)) for (side, _), each in lines.items()], top, start, points[-1].at
    )


def _values(status: Status) -> dict[str, Any]:
    return {
        "status": status,
        "running": status.phase in RUNNING,
        "unfolded": 20,
        "styles": PHASE_STYLES,
        "charts": [
            (gate, chart)
            for gate in shown_gates(status.gates)
            if (chart := _chart(status, gate.name))
        ],
        "shown_gates": shown_gates,
        "remarks": remarks(status),
        "moment": moment,
        "value_text": value_text,
        "gate_cells": gate_cells,
        "verdict_text": verdict_text,
        "gate_notes": gate_notes(status.gates),
        "table_note": table_note(status.gates),
    }


def rollout_page(status: Status, note: str = "") -> str:
    return render_page("rollout.html", traffic=[], actions=[], note=note, **_values(status))


def rollout_view(status: Status, traffic: list[tuple[str, str, int]]) -> str:
    """The part of the dashboard that is refreshed."""
    events = [event for phase, event in TRANSITIONS if phase is status.phase]
    names = ["approve" if e is Event.PROMOTE else str(e) for e in events if e is not Event.FINISH]
    if status.diagnosis and status.diagnosis.until:
        names.append("rollback")
    actions = [(name, name in STOPS) for name in names]
    return render_page("rollout_view.html", traffic=traffic, actions=actions, **_values(status))


@cache
def dashboard_shell() -> str:
    script = files("modelvouch.report").joinpath("templates/dashboard.js").read_text("utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return render_page("dashboard.html", script=Markup(script), digest=digest)


def write_archive(status: Status, folder: Path) -> None:
    make_private_folder(folder)
    write_private(folder / "rollout.json", f"{to_json(status)}\n")
    write_private(folder / "report.html", rollout_page(status))
