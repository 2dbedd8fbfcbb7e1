"""A rollout's status for a terminal."""

from rich.console import Group, RenderableType

from modelvouch.report.rollout import PHASE_STYLES, gate_cells, moment, verdict_text
from modelvouch.report.terminal import VERDICT_STYLES, make_table, plain
from modelvouch.rollout.states import RUNNING
from modelvouch.rollout.status import Status

_LATEST_DECISIONS = 5


def status_report(status: Status) -> RenderableType:
    if not status.id:
        return plain(f"{status.reason} Start one with `modelvouch rollout start`.")
    phase = status.phase.replace("_", " ")
    title = f"Rollout {status.id}, {status.reference} to {status.candidate}: {phase}"
    parts: list[RenderableType] = [
        plain(title, VERDICT_STYLES.get(PHASE_STYLES.get(status.phase, ""), "bold"))
    ]
    if status.stage:
        parts.append(
            plain(
                f"Stage {status.stage} of {len(status.stages)}: {status.stages[status.stage - 1]}"
            )
        )
    parts.append(plain(status.reason))
    if status.phase in RUNNING and not status.controller:
        parts.append(
            plain("No gateway is judging this stage. Is `modelvouch serve` running?", "yellow")
        )
    if status.gates:
        numbers = (
            "Reference",
            "Candidate",
            "Difference is within",
            "Promote / roll back",
            "Samples",
        )
        table = make_table("Gate", "Verdict", *numbers, numeric=numbers)
        for gate in status.gates:
            verdict = plain(
                verdict_text(gate), VERDICT_STYLES[gate.verdict] if gate.decides else "dim"
            )
            table.add_row(plain(gate.name), verdict, *map(plain, gate_cells(gate)[:-1]))
        waits = (
            f"{each.name} is waiting for {each.waiting_for}."
            for each in status.gates
            if each.waiting_for
        )
        parts += ["", table, "", *map(plain, waits if status.phase in RUNNING else ())]
    for each in status.decisions[-_LATEST_DECISIONS:]:
        parts.append(
            plain(f"{moment(each.at)} UTC  {each.event}, by {each.actor}: {each.reason}", "dim")
        )
    return Group(*parts)
