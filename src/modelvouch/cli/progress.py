"""Showing how far a run has come: for an audit, the evidence for each candidate."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from modelvouch.audit.methods.base import CandidateProgress
from modelvouch.audit.plan import AuditPlan, PreparedAudit
from modelvouch.audit.recorded_reference import Recorded, record
from modelvouch.audit.results import Verdict
from modelvouch.audit.run import FinishedAudit, execute
from modelvouch.cli.output import say
from modelvouch.report.tables import make_table, plain
from modelvouch.report.terminal import VERDICT_STYLES
from modelvouch.report.text import count, money_total
from modelvouch.runs.accounts import Account
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import run_blocking
from modelvouch.runs.summary import costs_of

_SECONDS_BETWEEN_LINES = 10
T = TypeVar("T")


def run_with_progress(prepared: PreparedAudit) -> FinishedAudit:
    return _shown(prepared, lambda board: execute(prepared, board.note))


def record_with_progress(prepared: PreparedAudit, path: Path) -> Recorded:
    return _shown(prepared, lambda board: record(prepared, path, board.follow))


def _shown(prepared: PreparedAudit, work: Callable[["_Board"], Coroutine[Any, Any, T]]) -> T:
    """Without a terminal: a line for each pass or fail, and now and then while waiting for one."""
    console = Console(stderr=True)
    if not console.is_interactive:
        board = _Board(prepared.plan, announce=_log)
        return run_blocking(_with_reminders(work(board), board))
    board = _Board(prepared.plan, announce=lambda _: None)
    with Live(console=console, get_renderable=board.draw, transient=True, refresh_per_second=5):
        return run_blocking(work(board))


async def _with_reminders(work: Coroutine[Any, Any, T], board: "_Board") -> T:
    async def remind() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LINES)
            _log(board.describe())

    reminding = asyncio.create_task(remind())
    try:
        return await work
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
    def __init__(self, plan: AuditPlan, announce: Callable[[str], None]) -> None:
        self._plan, self._announce = plan, announce
        self._verdicts: dict[str, dict[str, Verdict | None]] = {n: {} for n in plan.candidates}
        self._standings = {name: CandidateProgress(name, "starting") for name in plan.candidates}
        self._ledger: Ledger | None = None

    def follow(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def note(self, standing: CandidateProgress, ledger: Ledger) -> None:
        name = standing.candidate
        before = self._verdict(name)
        self._standings[name], self._ledger = standing, ledger
        # Replaced, not changed, since the display reads it from its own thread.
        self._verdicts[name] = self._verdicts[name] | {standing.method: standing.verdict}
        if (verdict := self._verdict(name)) is not before:
            requests = self._account(name).requests
            after = f" after {count(requests, 'request')}" if requests else ""
            self._announce(f"{name}: {verdict or 'open again'}{after}")

    def _verdict(self, name: str) -> Verdict | None:
        """A pass or fail that the report will give too. It alone explains an inconclusive."""
        plan, verdicts = self._plan, self._verdicts[name]
        # Whether a test of identity failed for an accepted cause is known only at the end.
        binding = [verdicts.get("checks")] if plan.accept else verdicts.values()
        if Verdict.FAIL in binding:
            return Verdict.FAIL
        passed = [*verdicts.values()] == [Verdict.PASS] * len(plan.methods)
        if self._ledger and self._ledger.thought_anyway.get(name):
            return None  # Whether those replies allow a pass is known only at the end.
        # Answers that are taken for a ranking can still undo a pass.
        return Verdict.PASS if passed and plan.reference and not plan.rank else None

    def describe(self) -> str:
        lines = [
            f"{self._usage(name)}; {self._verdict(name)}; {standing.activity}"
            if self._verdict(name)
            else f"{self._usage(name)}; {standing.activity}{_evidence(standing)}"
            for name, standing in self._standings.items()
            if standing.activity != "done"
        ]
        return "\n".join(filter(None, [*lines, self._totals()]))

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
                _status(standing, account, self._verdict(name)),
            )
        # Totals come first, since a table taller than the screen loses its end.
        totals = plain(". ".join(filter(None, [self._totals(), "Ctrl-C stops."])), "dim")
        return Group(totals, table) if self._standings else totals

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


def _status(standing: CandidateProgress, account: Account, verdict: Verdict | None) -> Text:
    if verdict:
        return plain(verdict, VERDICT_STYLES[verdict])
    if account.last_failure and not account.answers:
        return plain(account.last_failure.kind.replace("_", " "), "yellow")
    return plain(standing.activity, "dim")


def _evidence(standing: CandidateProgress) -> str:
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
