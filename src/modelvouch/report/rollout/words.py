"""The words and figures in which terminals, chat messages and pages tell of a rollout."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from modelvouch.config.rollout import DEFAULT
from modelvouch.report.text import count, grouped, inert
from modelvouch.rollout.harm import Harm
from modelvouch.rollout.scope import Scope
from modelvouch.rollout.states import RUNNING, STOPPED, Decision, Event, Phase, Reading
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
COSTS = ("cost", "cost_per_request")
# Of failures, and then the judge's reasons.
_CAUSES = {
    "timeout": "timed out",
    "unreachable": "no connection",
    "disconnected": "connection lost",
    "fact": "a wrong fact",
    "instruction": "an instruction not followed",
    "action": "a wrong action",
    "other": "another fault",
}


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%F %T}"


def seconds_text(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{1000 * seconds:,.0f} ms" if seconds < 10 else f"{seconds:.1f} s"


def value_text(gate: Reading, value: float | None, currency: str | None = None) -> str:
    if value is None:
        return "–"
    if gate.unit == "share":
        return f"{value:.2%}"
    if gate.unit == "seconds":
        return seconds_text(value)
    plain = format(Decimal(f"{value:.3g}"), "f")  # A cost per request would get an exponent.
    return f"{plain} {currency}" if currency and gate.name in COSTS else plain


def gaps_text(gate: Reading, gaps: Sequence[float | None], between: str) -> str:
    """With their unit once, at the end. None is an end with no bound."""
    scale, unit = (100, "%") if gate.relative else _GAP_UNITS.get(gate.unit, (1, ""))
    numbers = (
        end if gap is None else f"{float(f'{scale * gap:.3g}'):+,g}"
        for gap, end in zip(gaps, ("-∞", "∞"), strict=False)
    )
    return between.join(numbers) + unit if any(gap is not None for gap in gaps) else "–"


def gate_cells(gate: Reading, currency: str | None = None) -> list[str]:
    """Both values, the interval, the margins and the count."""
    sign = -1 if gate.name == "bleu" else 1
    margins = dict.fromkeys(sign * each for each in (gate.margin, gate.rollback_margin) if each)
    return [
        value_text(gate, gate.reference, currency),
        value_text(gate, gate.candidate, currency),
        gaps_text(gate, gate.interval, " to "),
        gaps_text(gate, list(margins), " / "),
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


def outcome_text(decision: Decision) -> str:
    if decision.after in RUNNING and decision.event in (Event.START, Event.PROMOTE):
        return f"Stage {decision.stage} began ({decision.after})"
    said = decision.event if decision.after is decision.before else decision.after
    said = "resumed" if decision.event == Event.RESUME else said
    where = f" in stage {decision.stage}" * (
        decision.stage > 0 and Phase.COMPLETE not in (decision.before, decision.after)
    )
    return f"{said.replace('_', ' ').capitalize()}{where}"


def causes_text(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda each: -each[1])
    return ", ".join(
        f"{_CAUSES.get(cause, cause.replace('_', ' '))} ({n:,})" for cause, n in ranked
    )


def harm_lines(status: Status) -> list[tuple[str, str]]:
    """After a stop: each question that an operator has, with its answer."""
    if not (harm := status.harm):
        times = " to ".join(map(moment, status.incident or ()))
        return [("When", f"At some time from {times} UTC.")] if times else []
    wrong = [f"{status.candidate} failed with: {causes_text(harm.failures)}."] * bool(harm.failures)
    wrong += [
        f"{each.found:,} of {each.checked:,} replies checked since it began were worse on "
        f"`{each.gate}`."
        for each in harm.faults
    ]
    if harm.judges_reasons:
        wrong.append(f"The judge's reasons: {causes_text(harm.judges_reasons)}.")
    lines = [("What went wrong", " ".join(wrong) or "No single request shows the cause.")]
    if harm.began and status.stopped:
        seconds = max(0.0, status.stopped - harm.began)
        before = count(round(seconds), "second") if seconds < 90 else duration_text(seconds)
        earlier = " It may have begun earlier." * harm.may_be_earlier
        lines.append(
            ("When it began", f"{moment(harm.began)} UTC, {before} before the stop.{earlier}")
        )
    return [*lines, ("Customers", _customers_text(status, harm))]


def _customers_text(status: Status, harm: Harm) -> str:
    if not (harm.met or harm.answered_instead):
        return f"None met {status.candidate} in this stage."
    since = "Since then" if harm.began else f"Since {moment(harm.since)} UTC"
    said = [
        f"{since}, {count(harm.errors, 'request')} got an error, and {harm.blank:,} a blank reply."
    ]
    for each in harm.faults:
        about = f"{each.found:,}" if each.estimate == each.found else f"About {each.estimate:,}"
        said.append(f"{about} got a reply that was worse on `{each.gate}`.")
    instead = harm.answered_instead or {status.reference: 0}
    said += [f"{name} answered {n:,} in the candidate's place." for name, n in instead.items()]
    if sum(instead.values()) > sum(harm.failures.values()):
        said.append("That includes requests that were kept from it, or taken back at the stop.")
    return " ".join(said + [f"A retry saved {harm.retried:,}."] * bool(harm.retried))
