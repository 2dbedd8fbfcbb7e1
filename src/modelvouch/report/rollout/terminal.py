"""A rollout's status for a terminal."""

from rich.console import Group, RenderableType

from modelvouch.report.rollout.words import (
    PHASE_STYLES,
    command,
    gate_cells,
    gate_notes,
    harm_lines,
    moment,
    numbered,
    remarks,
    shown_gates,
    table_note,
    verdict_text,
)
from modelvouch.report.tables import VerdictTable, plain
from modelvouch.report.terminal import VERDICT_STYLES
from modelvouch.rollout.gates.decide import waits
from modelvouch.rollout.states import RUNNING, Reading
from modelvouch.rollout.status import Status

_LATEST_DECISIONS = 5
_NUMBERS = ("Reference", "Candidate", "Difference\nis within", "Promote /\nroll back", "Samples")


def status_report(status: Status, *, just_started: bool = False) -> RenderableType:
    if not status.id:
        return plain(f"{status.reason} Start one with {command('start', status.name)}.")
    phase, running = status.phase.replace("_", " "), status.phase in RUNNING
    number = numbered(status.id, status.name)
    title = f"Rollout {number}, {status.reference} to {status.candidate}: {phase}"
    style = VERDICT_STYLES.get(PHASE_STYLES.get(status.phase, ""), "bold")
    parts: list[RenderableType] = [plain(title, style)]
    if stage := status.stage:
        parts.append(plain(f"Stage {stage} of {len(status.stages)}: {status.stages[stage - 1]}"))
    latest = status.decisions[-_LATEST_DECISIONS:]
    if not (latest and latest[-1].reason == status.reason):
        parts.append(plain(status.reason))
    if just_started:
        parts.append(
            plain("A running gateway takes it up shortly: see `modelvouch rollout status`.")
        )
    elif status.unmeasured:
        parts.append(plain(f"The candidate is being sent nothing. {status.unmeasured}", "yellow"))
    parts += [plain(f"{question}: {answer}") for question, answer in harm_lines(status)]
    parts += map(plain, remarks(status))
    if status.gates:
        notes = [table_note(status.gates), *(f"{w}." for w in waits(status.gates) if running)]
        notes += gate_notes(status.gates)
        parts += [
            "",
            _gate_table(status, shown_gates(status.gates)),
            "",
            *map(plain, filter(None, notes)),
        ]
    if status.diagnosis and status.diagnosis.gates:
        parts += ["", plain("Diagnosis since the rollback, which decides nothing", "bold")]
        parts += [_gate_table(status, status.diagnosis.gates), ""]
    for each in latest:
        line = f"{moment(each.at)} UTC  {each.event}, by {each.actor}: {each.reason}"
        parts.append(plain(line, "" if each is latest[-1] else "dim"))
    return Group(*parts)


def _gate_table(status: Status, gates: list[Reading]) -> VerdictTable:
    numbers = [gate_cells(gate, status.currency) for gate in gates]
    columns = {
        "Gate": [plain(gate.name) for gate in gates],
        "Verdict": [
            plain(verdict_text(gate), VERDICT_STYLES[gate.verdict] if gate.decides else "dim")
            for gate in gates
        ],
        **{header: [plain(row[n]) for row in numbers] for n, header in enumerate(_NUMBERS)},
    }
    return VerdictTable(columns, _NUMBERS, spare=("Samples",))
