"""Showing how far a run has come: for an audit, the evidence for each candidate."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from modelvouch.audit.method import Standing
from modelvouch.audit.preparing import Prepared
from modelvouch.audit.results import Verdict
from modelvouch.audit.running import Audited, execute
from modelvouch.cli.output import say
from modelvouch.report.terminal import VERDICT_STYLES, make_table, plain
from modelvouch.report.text import count, money_total
from modelvouch.runs.accounts import Account
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import run_blocking
from modelvouch.runs.summary import costs_of

_SECONDS_BETWEEN_LINES = 10


def run_with_progress(prepared: Prepared) -> Audited:
    console = Console(stderr=True)
    board = _Board(prepared)
    if not console.is_interactive:
        return run_blocking(_run_with_log(prepared, board))
    with Live(console=console, get_renderable=board.draw, transient=True, refresh_per_second=5):
        return run_blocking(execute(prepared, board.note))


async def _run_with_log(prepared: Prepared, board: "_Board") -> Audited:
    """Without a terminal: a line for each pass or fail, and now and then while waiting for one."""
    told: set[tuple[str, Verdict]] = set()
    one_method = len(prepared.plan.methods) == 1

    def note(standing: Standing, ledger: Ledger) -> None:
        board.note(standing, ledger)
        name, verdict = standing.candidate, standing.verdict
        # The report explains an inconclusive one. Said here, it would blame a candidate for Ctrl-C.
        # And with several methods, a pass in one is not yet a pass.
        final = verdict is Verdict.FAIL or (verdict is Verdict.PASS and one_method)
        if verdict and final and (name, verdict) not in told:
            told.add((name, verdict))
            _log(f"{name}: {verdict} after {count(ledger.accounts[name].requests, 'request')}")

    async def remind() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LINES)
            _log(board.describe())

    reminding = asyncio.create_task(remind())
    try:
        return await execute(prepared, note)
    finally:
        reminding.cancel()


@contextmanager
def tally() -> Iterator[Callable[[str, int, int, Ledger], None]]:
    """For work of a known size: one live line, or with no terminal a line now and then."""
    console, line, logged = Console(stderr=True), "starting", time.monotonic()

    def note(activity: str, done: int, total: int, ledger: Ledger) -> None:
        nonlocal line, logged
        failed = sum(account.failures.total() for account in ledger.accounts.values())
        line = f"{activity}: {done:,} of {total:,}; {count(ledger.attempts, 'request')}"
        line += f", {failed:,} failed" if failed else ""
        line += f"; spent {money_total(spent)}" if (spent := costs_of(ledger)) else ""
        if not console.is_interactive and time.monotonic() - logged > _SECONDS_BETWEEN_LINES:
            logged = time.monotonic()
            _log(line)

    if not console.is_interactive:
        yield note
        return
    with Live(
        console=console, get_renderable=lambda: plain(f"{line}. Ctrl-C stops."), transient=True
    ):
        yield note


def _log(text: str) -> None:
    with suppress(OSError):  # A log that no one reads must not end a run that is being paid for.
        say(text)


class _Board:
    def __init__(self, prepared: Prepared) -> None:
        self._plan = plan = prepared.plan
        self._standings = {
            name: Standing(candidate=name, activity="starting") for name in plan.candidates
        }
        self._ledger: Ledger | None = None

    def note(self, standing: Standing, ledger: Ledger) -> None:
        self._standings[standing.candidate] = standing
        self._ledger = ledger

    def describe(self) -> str:
        lines = [
            f"{self._usage(name)}; {standing.activity}{_evidence(standing)}"
            for name, standing in self._standings.items()
            if standing.activity != "done"
        ]
        return "\n".join([*lines, self._totals()])

    def draw(self) -> RenderableType:
        numeric = ("Requests", "Errors")
        table = make_table("Candidate", *numeric, "To pass", "To fail", "", numeric=numeric)
        for column in table.columns[1:5]:  # Only names and activities may fold.
            column.no_wrap = True
        table.columns[5].min_width = len(Verdict.INCONCLUSIVE)
        for name, standing in self._standings.items():
            account = self._account(name)
            table.add_row(
                plain(name),
                str(account.requests),
                str(account.failures.total()),
                _bar(standing.toward_pass, "green"),
                _bar(standing.toward_fail, "red"),
                _status(standing, account),
            )
        # Totals come first, since a table taller than the screen loses its end.
        return Group(plain(f"{self._totals()}. Ctrl-C stops.", "dim"), table)

    def _totals(self) -> str:
        spent: defaultdict[str, float] = defaultdict(float)
        for account in map(self._account, self._plan.endpoints):
            if account.price:
                spent[account.price.currency] += account.cost
        parts = [self._usage(name) for name in (self._plan.reference, self._plan.control) if name]
        return "; ".join(parts + ([f"spent {money_total(spent)}"] if spent else []))

    def _usage(self, name: str) -> str:
        account = self._account(name)
        text = f"{name}: {count(account.requests, 'request')}"
        if last := account.last_failure:
            text += f", {account.failures.total()} failed (last: {last.kind.replace('_', ' ')})"
        return text

    def _account(self, name: str) -> Account:
        # The display has its own thread, which must not add to the ledger by looking.
        return (self._ledger and self._ledger.accounts.get(name)) or Account()


def _status(standing: Standing, account: Account) -> Text:
    if standing.verdict and standing.activity == "done":
        return plain(standing.verdict, VERDICT_STYLES[standing.verdict])
    if account.last_failure and not account.answers:
        return plain(account.last_failure.kind.replace("_", " "), "yellow")
    return plain(standing.activity, "dim")


def _evidence(standing: Standing) -> str:
    if not (standing.toward_pass or standing.toward_fail):
        return ""
    return (
        f", with {_share(standing.toward_pass):.0%} of the evidence for a pass and "
        f"{_share(standing.toward_fail):.0%} for a fail"
    )


def _share(toward: float) -> float:
    return min(1.0, max(0.0, toward))


def _bar(toward: float, colour: str) -> ProgressBar:
    return ProgressBar(1, _share(toward), width=10, complete_style=colour, finished_style=colour)
