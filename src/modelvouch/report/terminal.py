"""Audits and estimates for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from modelvouch.audit.estimate import Estimate
from modelvouch.audit.plan import SAME_MODEL
from modelvouch.audit.results import AuditResult, CandidateResult, Verdict
from modelvouch.endpoints.openrouter import ListedHost
from modelvouch.report.rows import (
    ADVERTISED,
    ADVERTISED_NOTE,
    BASELINE,
    Row,
    effect_text,
    headline,
    methods_of,
    rows_of,
    spending,
    splits_of,
    title,
)
from modelvouch.report.tables import VerdictTable, make_table, plain
from modelvouch.report.text import count, money, money_total
from modelvouch.runs.examples import Example
from modelvouch.runs.summary import EndpointEstimate

if TYPE_CHECKING:
    from modelvouch.evaluation.estimate import EvalEstimate

VERDICT_STYLES = {
    Verdict.PASS: "bold green",
    Verdict.FAIL: "bold red",
    Verdict.INCONCLUSIVE: "bold yellow",
    BASELINE: "dim",
}
_QUOTED_CHARACTERS = 32


def audit_report(result: AuditResult) -> RenderableType:
    parts: list[RenderableType] = [plain(title(result), "bold")]
    parts += [plain(note, "yellow") for note in result.notes]
    parts += ["", _verdict_table(result), ""]
    rows = rows_of(result)
    if any(row.endpoint.advertised for row in rows):
        parts += [plain(ADVERTISED_NOTE, "dim"), ""]
    for row in rows:
        parts += _details(row)
    parts += [
        plain(f"{headline(result)}.", VERDICT_STYLES[result.verdict]),
        plain(f"Spent {spending(result)}"),
        plain(f"Run {result.run}, seed {result.seed}.", "dim"),
    ]
    return Group(*parts)


def _verdict_table(result: AuditResult) -> VerdictTable:
    rows = rows_of(result)
    logged = [row for row in rows if row.is_logged]
    rows = logged or rows
    methods = [name for name in methods_of(result) if name != "checks"]
    columns = {
        "#": [plain(row.rank) for row in rows] if any(row.rank for row in rows) else None,
        "Endpoint": [_name(row) for row in rows],
        "Verdict": [_verdict(row) for row in rows],
        "Effect [interval]": [_effects(row, named=len(methods) > 1) for row in rows]
        if methods
        else None,
        "Checks": [plain(row.checks) for row in rows] if any(row.checks for row in rows) else None,
        **{
            header: [plain(row.advertised[index]) for row in rows]
            for index, header in enumerate(ADVERTISED)
            if any(row.endpoint.advertised for row in rows)
        },
        "Requests": [plain(f"{row.endpoint.requests:,}") for row in rows],
        "Errors": [plain(f"{row.endpoint.failures:,}") for row in rows],
        "Cost": [plain(row.cost) for row in rows] if result.cost else None,
    }
    if logged:  # They were sent nothing.
        scored = (sum(each.samples for each in row.endpoint.methods.values()) for row in rows)
        columns |= dict.fromkeys(("Requests", "Errors", "Cost"))
        columns["Replies"] = [plain(f"{each:,}") for each in scored]
    shown = {header: cells for header, cells in columns.items() if cells}
    spare = ("Errors", "Uptime", "Cost", "Requests")  # The lines below tell of errors and totals.
    return VerdictTable(shown, ("Requests", "Errors", "Cost", "Replies"), spare)


def _verdict(row: Row) -> Text:
    """A pass that says nothing of precision must not look like one that does."""
    blunt = row.verdict_and_level.endswith(f"({SAME_MODEL})")
    return plain(row.verdict_and_level if blunt else row.verdict, VERDICT_STYLES[row.verdict])


def _name(row: Row) -> Text:
    name = plain(row.endpoint.name)
    if row.role != "candidate":
        name.append(" (itself)" if row.role == "reference" else " (control)", "dim")
    return name


def _effects(row: Row, *, named: bool) -> Text:
    return plain(
        "\n".join(
            f"{f'{name} ' if named else ''}{effect_text(each.effect)}"
            for name, each in row.endpoint.methods.items()
            if name != "checks"
        )
    )


def _details(row: Row) -> Iterator[RenderableType]:
    endpoint = row.endpoint
    lines = list(_grounds(endpoint)) if isinstance(endpoint, CandidateResult) else []
    if endpoint.failures:
        last = endpoint.last_failure or ""
        told = any(last in line.plain for line in lines if isinstance(line, Text))
        ending = "." if told else f". The last: {last}"
        lines.append(plain(f"Failed requests, which are not scored: {row.failures}{ending}"))
    if lines:
        verdict = plain(row.verdict_and_level, VERDICT_STYLES[row.verdict])
        yield Text.assemble(plain(f"{endpoint.name}: ", "bold"), verdict)
        yield Padding(Group(*lines), (0, 0, 1, 2), expand=False)


def _grounds(candidate: CandidateResult) -> Iterator[RenderableType]:
    yield plain(candidate.reason)
    for finding in candidate.findings:
        yield plain(f"{finding.kind}{' (accepted)' * finding.accepted}: {finding.summary}")
        yield from (example_lines(each, each.sides) for each in finding.examples[:1])
    for by, parts in splits_of(candidate).items():
        if any(each.verdict != Verdict.INCONCLUSIVE for each in parts):
            told = (f"{e.name}: {e.verdict} ({e.replies:,} scored)" for e in parts)
            yield plain(f"By {by}: {'; '.join(told)}.")
    if candidate.tested:
        yield plain(f"Tested: {'; '.join(candidate.tested)}.", "dim")
    if untested := [each.condition for each in candidate.not_tested]:
        yield plain(f"Not tested: {'; '.join(untested)}.", "dim")


def example_lines(example: Example, sides: tuple[str, str] | None = None) -> Table:
    """In two columns, as Chinese has no spaces and would wrap away from its label."""
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    shared = example.shared[-_QUOTED_CHARACTERS:]
    lead = plain(_one_line(f"{'…' if shared != example.shared else ''}{shared}"), "dim")
    room = 2 * _QUOTED_CHARACTERS - len(shared)
    labels = sides or ("reference", "candidate")
    for label, rest in zip(labels, (example.reference, example.candidate), strict=True):
        cut = _one_line(f"{rest[:room]}{'…' if len(rest) > room else ''}")
        grid.add_row(plain(f"{label}:", "dim"), Text.assemble(lead, plain(cut or "(ends)", "bold")))
    return grid


def _one_line(text: str) -> str:
    return text.replace("\n", "⏎").replace("\t", " ")


def estimate_table(endpoints: Iterable[EndpointEstimate]) -> Table:
    numeric = ("Requests", "At most", "Tokens", "Cost", "Cost at most")
    table = make_table("Endpoint", "Role", *numeric, numeric=numeric)
    for each in endpoints:
        cells = (
            each.name,
            each.role,
            f"{each.likely_requests:,}",
            f"{each.max_requests:,}",
            f"{each.likely_tokens:,}",
            money(each.likely_cost, each.currency),
            money(each.max_cost, each.currency),
        )
        table.add_row(*map(plain, cells))
    return table


def cost_lines(estimate: "Estimate | EvalEstimate", total: str) -> list[Text]:
    if estimate.likely_cost:
        total += (
            f", costing about {money_total(estimate.likely_cost)} "
            f"and at most {money_total(estimate.max_cost)}"
        )
    lines = [plain(f"{total}.")]
    if unpriced := [each.name for each in estimate.endpoints if each.currency is None]:
        lines.append(plain(f"The cost leaves out those with no price: {', '.join(unpriced)}."))
    return lines


def estimate_report(estimate: Estimate) -> RenderableType:
    requests = sum(each.likely_requests for each in estimate.endpoints)
    audits = any(each.role == "candidate" for each in estimate.endpoints)
    total = f"About {count(requests, 'request')}{' if every candidate is faithful' * audits}"
    lines = cost_lines(estimate, total)
    if thinking := estimate.likely_cost_if_thinking:
        lines.append(plain(f"If the model must think, expect about {money_total(thinking)}."))
    table = estimate_table(estimate.endpoints)
    heading = f"Dry run of {', '.join(estimate.methods)}: nothing was sent"
    return Group(plain(heading, "bold"), "", table, "", *lines, *map(plain, estimate.notes))


def hosts_table(hosts: Iterable[ListedHost]) -> Table:
    numeric = ("Context", "Max output", "$/M in", "$/M out", "Uptime %")
    table = make_table("Provider", "Tag", "Quant", *numeric, numeric=numeric)
    for host in hosts:
        cells = (
            *(host.provider_name, host.tag, host.quantization),
            *(host.context_length, host.max_completion_tokens),
            *(host.price("prompt"), host.price("completion")),
            host.uptime_last_30m and round(host.uptime_last_30m, 1),
        )
        table.add_row(*(plain("?" if cell is None else str(cell)) for cell in cells))
    return table


def scores_table(headers: Sequence[str], rows: Mapping[str, Sequence[float | None]]) -> Table:
    """The figures that QTest's users know, by vendor."""
    table = make_table("Vendor", *headers, numeric=headers)
    for name, values in rows.items():
        table.add_row(plain(name), *("–" if each is None else f"{each:.4g}" for each in values))
    return table
