"""Probed endpoints side by side."""

from collections.abc import Callable, Mapping

from rich.console import Group, RenderableType

from modelvouch.config.capabilities import Capabilities
from modelvouch.probe import ProbeResult
from modelvouch.report.tables import make_table, plain
from modelvouch.report.text import grouped, money

_STYLES = {"honoured": "green", "ignored": "bold red", "refused": "yellow", "unknown": "dim"}
_BEYOND = {
    "refused": "{:,}",
    "truncated": "{:,} (longer is cut silently)",
    "untested": "at least {:,}",
}
_DETAILS = {
    "Temperatures taken": "temperatures_accepted",
    "top_p taken": "top_p_accepted",
    "Samples by default": "samples_by_default",
    "Stop sequences taken": "stop_sequences_accepted",
    "Prefix continuation": "prefix_style",
    "Scores replies by": "scoring",
    "Idempotency keys": "idempotency_keys",
    "Modes": "modes",
    "Authentication": "authentication",
    "Routes": "routes",
    "Rate limits": "rate_limits",
    "Body taken, MiB": "body_mib_accepted",
    "Latency, s": "latency_seconds",
    "Suggested timeout, s": "suggested_timeout_seconds",
    "Concurrency": "concurrency",
}


def probe_report(result: ProbeResult) -> RenderableType:
    endpoints = result.endpoints
    table = make_table("", *(each.name for each in endpoints))

    def add(label: str, cell: Callable[[Capabilities], object]) -> None:
        add_cells(label, list(map(cell, endpoints)))

    def add_cells(label: str, values: list[object]) -> None:
        cells = list(map(_text, values))
        if set(cells) != {"–"}:
            table.add_row(plain(label), *(plain(each, _STYLES.get(each, "")) for each in cells))

    add("Model", lambda each: f"{each.model} ({each.source})" if each.source else each.model)
    add("Context", lambda e: e.max_context and _BEYOND[e.beyond_context].format(e.max_context))
    add("Output", _output)
    add("Must think", lambda each: each.manner and each.manner.thinks)
    for name in endpoints[0].parameters:
        add_cells(name, [each.parameters[name] for each in endpoints])
    for label, key in _DETAILS.items():
        add_cells(label, [each.details.get(key) for each in endpoints])
    add("Models listed", lambda each: len(each.details.get("models", ())) or None)
    base = next((each for each in endpoints if each.name == result.reference), endpoints[0])
    add("Template tokens", lambda each: (each.details.get("token_counts") or {}).get("template"))
    if len(endpoints) > 1:
        add(f"Tokens against {base.name}", lambda each: _token_ratios(each, base))
    add("Requests", lambda each: each.requests)
    add("Cost", lambda each: each.currency and money(each.cost, each.currency))
    errors = [plain(f"{each.name}: {each.error}", "yellow") for each in endpoints if each.error]
    notes = grouped((each.name, note) for each in endpoints for note in each.notes)
    return Group(table, "", *errors, *(plain(f"{names}: {note}", "dim") for names, note in notes))


def _output(each: Capabilities) -> str | None:
    if not each.max_output:
        return None
    if each.beyond_output == "truncated" and each.max_output == each.max_context:
        return "up to the context"
    # An endpoint can accept a max_tokens that it would never reach.
    wording = _BEYOND | {"untested": "accepts {:,}"}
    return wording[each.beyond_output].format(each.max_output)


def _token_ratios(each: Capabilities, base: Capabilities) -> str | None:
    ours, theirs = (one.details.get("token_counts") for one in (each, base))
    if not (ours and theirs):
        return None
    kinds = (kind for kind in ours if kind != "template")
    return ", ".join(f"{kind} {ours[kind] / max(1, theirs[kind]):.2f}×" for kind in kinds)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        value = [key if each is True else f"{key} {each}" for key, each in value.items() if each]
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if value is None else str(value)
