"""Showing the evidence for each candidate while an audit runs."""

import time

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from modelvouch.audit.method import Standing
from modelvouch.audit.results import AuditResult
from modelvouch.audit.running import Prepared, execute
from modelvouch.cli.output import say
from modelvouch.report.terminal import VERDICT_STYLES, make_table, plain
from modelvouch.report.text import count
from modelvouch.runs.ledger import Account, Ledger
from modelvouch.runs.session import run_blocking

_SECONDS_BETWEEN_LINES = 10


def run_with_progress(prepared: Prepared) -> AuditResult:
    console = Console(stderr=True)
    board = _Board(prepared)
    if not console.is_interactive:
        return run_blocking(execute(prepared, board.log))
    with Live(console=console, get_renderable=board.draw, transient=True, refresh_per_second=5):
        return run_blocking(execute(prepared, board.note))


class _Board:
    def __init__(self, prepared: Prepared) -> None:
        self._reference = prepared.plan.reference
        self._standings = {
            name: Standing(candidate=name, activity="starting") for name in prepared.plan.candidates
        }
        self._logged = dict.fromkeys(self._standings, time.monotonic())
        self._ledger: Ledger | None = None

    def note(self, standing: Standing, ledger: Ledger) -> None:
        self._standings[standing.candidate] = standing
        self._ledger = ledger

    def log(self, standing: Standing, ledger: Ledger) -> None:
        """Without a terminal: a line for each verdict, and now and then while waiting for it."""
        name = standing.candidate
        news = standing.verdict not in (None, self._standings[name].verdict)
        self.note(standing, ledger)
        requests = count(self._account(name).requests, "request")
        if news:
            say(f"{name}: {standing.verdict} after {requests}")
        elif time.monotonic() - self._logged[name] >= _SECONDS_BETWEEN_LINES:
            self._logged[name] = time.monotonic()
            say(
                f"{name}: {standing.activity}, {requests}; {_share(standing.toward_pass):.0%} of "
                f"the evidence for a pass, {_share(standing.toward_fail):.0%} for a fail"
            )

    def draw(self) -> RenderableType:
        numeric = ("Requests", "Errors")
        table = make_table("Candidate", *numeric, "To pass", "To fail", "", numeric=numeric)
        for name, standing in self._standings.items():
            account = self._account(name)
            settled = standing.verdict and standing.activity == "done"
            table.add_row(
                plain(name),
                str(account.requests),
                str(account.failures.total()),
                _bar(standing.toward_pass, "green"),
                _bar(standing.toward_fail, "red"),
                plain(standing.verdict, VERDICT_STYLES[standing.verdict])
                if settled and standing.verdict
                else plain(standing.activity, "dim"),
            )
        requests = count(self._account(self._reference).requests, "request")
        return Group(table, plain(f"{self._reference}: {requests}. Ctrl-C stops.", "dim"))

    def _account(self, name: str) -> Account:
        # The display has its own thread, which must not add to the ledger by looking.
        return (self._ledger and self._ledger.accounts.get(name)) or Account()


def _share(toward: float) -> float:
    return min(1.0, max(0.0, toward))


def _bar(toward: float, colour: str) -> ProgressBar:
    return ProgressBar(1, _share(toward), width=10, complete_style=colour, finished_style=colour)
