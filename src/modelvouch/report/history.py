"""A watch's history, for a terminal and as a page."""

from base64 import b64encode
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import pairwise

from markupsafe import Markup
from rich.console import Group, RenderableType
from rich.text import Text

from modelvouch.audit.watch.history import History, Round, WatchPoint
from modelvouch.report.charts import RootAxis
from modelvouch.report.rows import effect_text
from modelvouch.report.tables import make_table, plain
from modelvouch.report.templating import render_page
from modelvouch.report.terminal import VERDICT_STYLES
from modelvouch.report.terms import level_text

_MARKS = {"pass": "·", "fail": "X", "inconclusive": "?"}
_STYLES = {"steady": "bold green", "changed": "bold red", "unsure": "bold yellow"}
_IN_A_TERMINAL, _ON_A_PAGE = 30, 400
_SYMBOLS = {"pass": "●", "fail": "✕", "inconclusive": "?"}
# A watch that has stopped draws no new page, so the old one must notice by itself.
_SCRIPT = (
    'const old = document.getElementById("old");'
    "const isPast = () => Date.now() > Date.parse(old.dataset.after);"
    "const look = () => { if (old && isPast()) old.hidden = false };"
    "look(); setInterval(look, 60000);"
)


@dataclass(frozen=True)
class Age:
    last: datetime
    old_after: datetime
    is_old: bool

    @property
    def warning(self) -> str:
        return (
            f"This history is old: it has no audit since {self.last:%F %H:%M} UTC. The watch may "
            "have stopped, or spent its budget."
        )


def age_of(history: History, interval_seconds: float, now: datetime) -> Age | None:
    """It is old once an audit has been missed. A flag may have set a longer interval."""
    if not (rounds := [each for each in history.rounds if each.points]):
        return None
    gaps = [b.at - a.at for a, b in pairwise(each for each in rounds if not each.confirming)]
    usual = max(timedelta(seconds=interval_seconds), min(gaps[-3:], default=timedelta()))
    return Age(rounds[-1].at, rounds[-1].at + 2 * usual, now > rounds[-1].at + 2 * usual)


def _change(history: History, name: str) -> str:
    """From its last pass before the alert to the first fail after that."""
    alerted = max(each.at for each in history.alerts if each.endpoint == name)
    points = [(each.at, point.verdict) for each, point in history.points(name)]
    passed = max((at for at, verdict in points if verdict == "pass" and at < alerted), default=None)
    fails = (at for at, verdict in points if verdict == "fail" and (not passed or at > passed))
    failed = next(fails, alerted)
    if not passed:
        return f"{name} first failed at {failed:%F %H:%M} UTC, with no pass before it"
    return f"{name} changed between {passed:%F %H:%M} and {failed:%F %H:%M} UTC"


def heading(history: History) -> str:
    states = {name: history.state(name) for name in history.names}
    if changed := [_change(history, name) for name in states if states[name] == "changed"]:
        return "; ".join(changed)
    if unsure := [name for name in states if states[name] == "unsure"]:
        return f"It is not known whether {', '.join(unsure)} changed"
    if any(each.state == "changed" for each in history.alerts):
        return "Every host is steady again"
    return "No change has been found" if states else "No audit has finished yet"


def history_report(history: History, age: Age | None) -> RenderableType:
    if not history.names:
        return plain("No audit has finished yet.")
    table = make_table("Endpoint", "State", "Last audit, UTC", "Effect", "Audits (· pass, X fail)")
    for name in history.names:
        points, state = history.points(name)[-_IN_A_TERMINAL:], history.state(name)
        marks = (plain(_MARKS[p.verdict], VERDICT_STYLES[p.verdict]) for _, p in points)
        last, point = points[-1]
        table.add_row(
            plain(name),
            plain(state, _STYLES[state]),
            plain(f"{last.at:%F %H:%M}"),
            plain(effect_text(point.effect)),
            Text.assemble(*marks),
        )
    notes = [*([age.warning] if age and age.is_old else []), *history.notes]
    return Group(*(plain(note, "yellow") for note in notes), table)


@dataclass(frozen=True)
class _Mark:
    round: Round
    point: WatchPoint
    x: float  # percent of the width
    alert: int | None  # the number of the one that it raised


def _marks(history: History, name: str) -> list[_Mark]:
    points = history.points(name)[-_ON_A_PAGE:]
    runs = (each.run for each in history.alerts if each.endpoint == name)
    alerts, first = {run: number for number, run in enumerate(runs, 1)}, points[0][0].at
    span = max(1.0, (points[-1][0].at - first).total_seconds())
    return [
        _Mark(r, p, round(13 + 84 * (r.at - first).total_seconds() / span, 2), alerts.get(r.run))
        for r, p in points
    ]


def history_page(history: History, age: Age | None) -> str:
    names = sorted(history.names, key=lambda name: history.state(name) != "changed")
    return render_page(
        "history.html",
        history=history,
        heading=heading(history),
        age=age,
        marks={name: _marks(history, name) for name in names},
        axis=RootAxis(1.0),
        symbols=_SYMBOLS,
        effect_text=effect_text,
        level_text=level_text,
        script=Markup(_SCRIPT),
        script_digest=f"sha256-{b64encode(sha256(_SCRIPT.encode()).digest()).decode()}",
    )
