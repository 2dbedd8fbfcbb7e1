"""Running the audits that are due, within the day's budget."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import msgspec

from modelvouch.audit.methods.score.levels import LEVEL_NAMES
from modelvouch.audit.options import AuditOptions
from modelvouch.audit.plan import PreparedAudit
from modelvouch.audit.prepare import prepare
from modelvouch.audit.results import CandidateResult, Verdict
from modelvouch.audit.run import FinishedAudit, execute
from modelvouch.audit.traffic import Served
from modelvouch.audit.watch import changes
from modelvouch.audit.watch.history import (
    Alert,
    History,
    Round,
    WatchPoint,
    live_name,
    read_history,
    save_history,
)
from modelvouch.audit.watch.live import fresh_traffic
from modelvouch.clock import Clock
from modelvouch.config.capabilities import known_to_score
from modelvouch.config.loading import Config
from modelvouch.config.settings import WatchSettings
from modelvouch.errors import InputError, ModelvouchError
from modelvouch.runs.evidence import FILE_NAME, read_evidence
from modelvouch.runs.ledger import Ledger
from modelvouch.runs.session import run_blocking
from modelvouch.runs.summary import source_notes
from modelvouch.telemetry import webhooks

_FEWEST_REQUESTS = 60
_USUAL_REPLIES, _DAY = 200, 86400
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
_RUNS_KEPT = 30
# A job that cron starts a little earlier than the last must still count as due.
_SLACK = timedelta(seconds=30)
# An audit's reasons name flags that a watch does not have.
_OWN_ADVICE = {
    "Continue with --resume and a higher --max-requests": "Raise daily_requests",
    "Continue with --resume and a higher --max-cost": "Raise daily_cost",
    "Raise --max-requests": "Raise daily_requests",
    " Then continue with --resume.": "",
    "Give its default with --temperature": "Put its default in the endpoint's extra_body",
}


def watch_folder(config: Config) -> Path:
    return config.state_dir / "watch"


@dataclass
class Watcher:
    config: Config
    options: AuditOptions
    settings: WatchSettings
    tell: Callable[[str], None]
    gateway: Config | None = None  # whose store has the traffic, if `config` has another state_dir

    def __post_init__(self) -> None:
        self.folder = watch_folder(self.config)
        self.history: History = read_history(self.folder)
        reference = self.options.reference or self.config.settings.audit.reference or ""
        self.is_live = self.settings.traffic and known_to_score(self.config, reference)
        rate = self.settings.false_alarms_per_month / (1 + self.is_live)
        self.risk = changes.risk_per_audit(rate, self.settings.interval)
        self.planned = self._prepare(replace(self.options, max_cost=self.settings.daily_cost))

    @property
    def watched(self) -> History:
        return self.history.about(self.planned.plan.candidates)

    @property
    def due(self) -> datetime:
        """When the next audit is, if the budget allows one then."""
        now = Clock().now()
        due = self._wanted(now)
        if self._allowance(self.planned.plan.candidates) is None:
            due = max(due, datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo))
        return due

    @property
    def is_held_up(self) -> bool:
        """An audit is due, and today's budget has no room for it."""
        now = Clock().now()
        return self._wanted(now) <= now and self._allowance(self.planned.plan.candidates) is None

    def _wanted(self, now: datetime) -> datetime:
        scheduled = [each.at for each in self.history.of_kind(is_live=False) if not each.confirming]
        interval = timedelta(seconds=self.settings.interval)
        return now if self._suspects or not scheduled else scheduled[-1] + interval

    def catch_up(self) -> bool:
        """Do all that is due. False if that was interrupted."""
        if (cut_off := self._unfinished()) or self.due <= Clock().now() + self._slack:
            if not self._audit(cut_off):
                return False
            if self._suspects and self._allowance(self._suspects) and not self._audit(None):
                return False
        if (
            self.is_live
            and self.planned.plan.tolerance in LEVEL_NAMES
            and not self._score_traffic()
        ):
            return False
        self._deliver()
        return True

    def _score_traffic(self) -> bool:
        """Each reply counts in one audit, so a fail is confirmed on fresh ones."""
        history, settings, now = self.history, self.settings, Clock().now()
        names = self.planned.plan.candidates
        failed = changes.suspects(history, is_live=True)
        suspects = [name for name in names if live_name(name) in failed]
        scheduled = [each.at for each in history.of_kind(is_live=True) if not each.confirming]
        is_due = not scheduled or (now - scheduled[-1]).total_seconds() >= settings.interval
        names = tuple(suspects or names)
        if not (suspects or is_due) or not (options := self._allowance(names, is_live=True)):
            return True
        # A day's budget is spread over its audits, and the one that confirms.
        share = max(_USUAL_REPLIES, round(settings.daily_requests * settings.interval / _DAY))
        most = min(share, options.max_requests or share)
        read_to = {name: history.read_to.get(name, _LONG_AGO) for name in names}
        try:
            fresh = fresh_traffic(self.gateway or self.config, read_to, most)
        except ModelvouchError as error:
            self.tell(f"Warning: the gateway's traffic could not be read. {error}")
            return True
        ready = {name: each for name, each in fresh.items() if len(each) >= _FEWEST_REQUESTS}
        if not ready or (suspects and len(ready) < len(suspects) and not is_due):
            return True
        options = AuditOptions(
            reference=self.planned.plan.reference,
            tolerance=self.options.tolerance,
            accept=self.options.accept,
            max_requests=most,
            max_cost=options.max_cost,
        )
        prepared = self._prepare(options, [e for replies in ready.values() for e in replies])
        audited = run_blocking(execute(prepared))
        if audited.result.status == "interrupted":
            return False
        history.read_to |= {name: each[0].at or now for name, each in ready.items()}
        self._note(audited, confirming=bool(suspects), is_live=True)
        return True

    @property
    def _suspects(self) -> list[str]:
        return [n for n in changes.suspects(self.history) if n in self.planned.plan.candidates]

    @property
    def _slack(self) -> timedelta:
        return min(_SLACK, timedelta(seconds=self.settings.interval / 100))

    def _prepare(self, options: AuditOptions, live: Sequence[Served] = ()) -> PreparedAudit:
        prepared = prepare(replace(self.config, state_dir=self.folder), options, live=live)
        return replace(prepared, plan=msgspec.structs.replace(prepared.plan, alpha=self.risk))

    def _allowance(self, names: Sequence[str], *, is_live: bool = False) -> AuditOptions | None:
        """What is left of today's budget, if that is worth an audit."""
        today, settings = Clock().now().date(), self.settings
        counted = map(live_name, names) if is_live else names
        requests = min(
            settings.daily_requests - self.history.requests_on(today, n) for n in counted
        )
        if requests < _FEWEST_REQUESTS:
            return None
        money = None
        if settings.daily_cost is not None:
            money = settings.daily_cost - self.history.cost_on(today)
            # An audit that ran out of money leaves less than one request's worth.
            if money <= settings.daily_cost / 20:
                return None
        usual = self.planned.limits.max_requests[names[0]]
        return replace(
            self.options,
            candidates=names,
            max_requests=requests if requests < usual or is_live else None,
            max_cost=money,
        )

    def _unfinished(self) -> Path | None:
        known = {each.run for each in self.history.of_kind(is_live=False)}
        runs = sorted(self.folder.glob(f"runs/*/{FILE_NAME}"))
        newest = max(known, default="")[:-4]
        return next(
            (p for p in runs if p.parent.name not in known and p.parent.name >= newest), None
        )

    def _audit(self, cut_off: Path | None) -> bool:
        suspects = self._suspects
        names = suspects or self.planned.plan.candidates
        try:
            resuming = cut_off and replace(self.options, candidates=names, resume=str(cut_off))
            if not (options := resuming or self._allowance(names)):
                return True
            audited = run_blocking(execute(self._prepare(options)))
        except InputError as error:
            if cut_off is None:
                raise
            self.tell(f"Giving up the run that was cut off. {error}")
            self._abandon(cut_off)
            return True
        if audited.result.status == "interrupted":
            return False
        self._note(audited, confirming=bool(suspects))
        return True

    def _note(self, audited: FinishedAudit, *, confirming: bool, is_live: bool = False) -> None:
        named = live_name if is_live else str
        points = {named(each.name): _point(each) for each in audited.result.candidates}
        verdicts = ", ".join(f"{name} {point.verdict}" for name, point in points.items())
        purpose = " (confirming)" if confirming else ""
        self.tell(f"{audited.result.started:%F %H:%M} UTC{purpose}: {verdicts}")
        for name, point in points.items():
            if point.verdict is not Verdict.PASS:
                self.tell(f"  {name}: {point.reason}")
        self._add(audited.ledger, points, confirming=confirming, is_live=is_live)

    def _abandon(self, path: Path) -> None:
        try:
            self._add(read_evidence(path), {}, confirming=True)
        except InputError:  # It ends before its first request, or cannot be read.
            path.rename(path.with_suffix(".damaged"))

    def _add(
        self,
        ledger: Ledger,
        points: dict[str, WatchPoint],
        *,
        confirming: bool,
        is_live: bool = False,
    ) -> None:
        history = self.history
        requests = {name: account.requests for name, account in ledger.accounts.items()}
        if is_live:  # Each reply is a request to the reference.
            logged = ledger.start.plan["scoring"]["logged"]
            requests = {live_name(name): count for name, count in logged.items()}
        history.rounds.append(
            Round(
                at=ledger.start.at,
                run=ledger.run.id,
                confirming=confirming,
                requests=requests,
                is_live=is_live,
                cost=ledger.committed_cost,
                points=points,
                notes=source_notes(ledger, list(ledger.targets), "audit"),
            )
        )
        for alert in changes.new_alerts(history):
            alert.delivered = self.settings.webhook is None
            history.alerts.append(alert)
            self.tell(changes.describe(alert))
        save_history(self.folder, history)
        kept = {alert.run for alert in history.alerts}
        for old in history.of_kind(is_live=False)[-_RUNS_KEPT - 1 : -_RUNS_KEPT]:
            if old.run not in kept:
                shutil.rmtree(self.folder / "runs" / Path(old.run).name, ignore_errors=True)

    def _deliver(self) -> None:
        def warn(problem: str) -> None:
            self.tell(f"Warning: the webhook failed ({problem}). It will be tried again.")

        notices = [self._notice(each) for each in self.history.alerts if not each.delivered]
        if notices and (url := self.settings.webhook):
            run_blocking(webhooks.deliver(url.get_secret_value(), notices, warn))

    def _notice(self, alert: Alert) -> webhooks.Notice:
        async def mark_sent() -> None:
            alert.delivered = True
            save_history(self.folder, self.history)

        event = msgspec.to_builtins(alert)
        del event["delivered"]
        return webhooks.Notice(changes.describe(alert), event, mark_sent)


def _point(candidate: CandidateResult) -> WatchPoint:
    measured = [(name, each) for name, each in candidate.methods.items() if each.effect]
    name, method = measured[0] if measured else (None, None)
    reason = " ".join([candidate.reason, *(each.summary for each in candidate.findings)])
    for flags, own in _OWN_ADVICE.items():
        reason = reason.replace(flags, own)
    return WatchPoint(
        verdict=candidate.verdict,
        reason=reason,
        findings=[each.kind for each in candidate.findings],
        method=name,
        effect=method.effect if method else None,
        tolerance=method.tolerance if method else None,
        level=candidate.level,
        tested=candidate.tested,
        not_tested=candidate.not_tested,
    )
