"""The dashboard: whether traffic is all right, and what to do about each rollout."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

import msgspec
from markupsafe import Markup

from modelvouch.report.rollout.page import HELPERS
from modelvouch.report.rollout.words import causes_text, seconds_text
from modelvouch.report.templating import render_page
from modelvouch.report.text import count, money_total
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.rollout.states import (
    RUNNING,
    STOPPED,
    TRANSITIONS,
    Event,
    Phase,
    looks_worse,
    unsettled,
)
from modelvouch.rollout.status import Status
from modelvouch.stats.verdicts import Verdict
from modelvouch.store.counts import SLOT_SECONDS, WINDOW_SECONDS, Figures, Slot
from modelvouch.store.members import Use
from modelvouch.store.replies import SAMPLES_A_PAGE, ReplySample

_MINUTES = WINDOW_SECONDS // 60
_MANY_FAILED, _MANY_UNANSWERED = 0.01, 0.1


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    now: float
    models: dict[str, str]  # by endpoint
    in_use: list[str]
    workers: list[dict[str, Use]]
    slots: list[Slot]
    statuses: list[Status]
    plans: Mapping[str, RolloutPlan]
    store_problem: str = ""  # then the workers and the slots are this one's alone


class _Said(NamedTuple):
    style: str  # pass, inconclusive, fail or baseline
    text: str


class _Endpoint(NamedTuple):
    name: str
    health: _Said
    figures: Figures


class _Button(NamedTuple):
    verb: str
    label: str
    effect: str  # which the operator confirms


def _last_minute(overview: Overview, slots: list[Slot]) -> Figures:
    return Figures.of([each for each in slots if each.at > overview.now - 60 - SLOT_SECONDS])


def _endpoints(overview: Overview) -> Iterator[_Endpoint]:
    """The one with no name has the requests that were sent nowhere."""
    for name in dict.fromkeys([*overview.models, *sorted(e.subject for e in overview.slots)]):
        slots = [each for each in overview.slots if each.subject == name]
        figures, lately = Figures.of(slots), _last_minute(overview, slots)
        down = sum(each[name].is_down for each in overview.workers if name in each)
        if down:
            where = f" for {down} of {len(overview.workers)} workers"
            health = _Said("fail", f"down{where * (down < len(overview.workers))}")
        elif sum(lately.bad_attempts.values()) > lately.good_attempts:
            health = _Said("fail", "failing")
        elif lately.good_attempts:
            health = _Said("pass", "up")
        else:
            health = _Said("baseline", "not asked lately")
        yield _Endpoint(name, health, figures)


def _headline(overview: Overview, endpoints: list[_Endpoint]) -> tuple[_Said, list[str]]:
    lately, whole = _last_minute(overview, overview.slots), Figures.of(overview.slots)
    broken = [e for e in endpoints if e.health.style == "fail" and e.name in overview.in_use]
    advice = []
    for each in broken:
        causes = f" ({causes_text(each.figures.bad_attempts)})" * bool(each.figures.bad_attempts)
        advice.append(
            f"{each.name} is {each.health.text}{causes}. Check its URL, its key and its "
            "provider's status, or route around it and reload."
        )
    failed, requests = lately.failed.total(), count(lately.requests, "request")
    if failed:
        is_many = failed >= _MANY_FAILED * lately.requests
        text = f"{failed:,} of {requests} failed in the last minute"
        return _Said("fail" if is_many else "inconclusive", text), advice
    if earlier := whole.failed.total():
        advice.append(f"{count(earlier, 'request')} failed earlier in the last {_MINUTES} minutes.")
    if not lately.requests:
        return _Said("fail" if broken else "baseline", "No requests in the last minute"), advice
    if lately.answered == lately.requests:
        text = f"{requests} in the last minute, and none failed"
    else:
        text = f"{lately.answered:,} of {requests} were answered in the last minute"
        advice.append("The others were not valid, had no key, or were given up by their clients.")
    is_sound = not broken and lately.answered >= (1 - _MANY_UNANSWERED) * lately.requests
    return _Said("pass" if is_sound else "inconclusive", text), advice


def next_step(status: Status, plan: RolloutPlan | None) -> str:
    if status.phase is Phase.COMPLETE:
        return (
            "Nothing to do." if not plan else "Make it permanent in the config when you are ready."
        )
    if not plan:
        return "Its section is no longer in the config."
    if status.phase is Phase.IDLE:
        return "Start it when you are ready."
    if status.phase in STOPPED:
        return "Find the cause before you start again."
    if status.phase is Phase.PAUSED:
        return "Resume it, or roll it back."
    if status.unmeasured:
        return f"It is stuck. {status.unmeasured}"
    waiting = unsettled(status.gates)
    if failing := [each.name for each in waiting if each.verdict is Verdict.FAIL]:
        return f"Failing: {', '.join(failing)}. It rolls back by itself if that lasts."
    if status.gates and not waiting and "approve" in status.reason:
        return "Every gate passes. Read some pairs, then approve."
    if any(not each.samples and "`" in each.waiting_for for each in waiting):
        return "A gate cannot be measured with this config. See what it is waiting for."
    if stuck := [each.name for each in waiting if "override" in each.waiting_for]:
        return f"It needs you: waiting will not settle {', '.join(stuck)}. Read the pairs."
    if worse := [each.name for each in waiting if looks_worse(each)]:
        return f"{status.candidate} looks worse on {', '.join(worse)}. That is being checked."
    return "It is gathering evidence."


def buttons(status: Status, plan: RolloutPlan | None) -> Iterator[_Button]:
    reference, candidate = status.reference, status.candidate
    can = {event for phase, event in TRANSITIONS if phase is status.phase}
    if plan and Event.START in can:
        sides = plan.settings.reference, plan.settings.candidate
        effect = _entering(plan, 1)
        if status.phase is Phase.COMPLETE and sides[0] == reference:
            undone = f"This undoes the finished migration: traffic goes back to {reference}."
            yield _Button("start", "Start again…", f"{undone} {effect}")
        else:
            yield _Button("start", f"Start {sides[0]} → {sides[1]}…", effect)
        reference, candidate = reference or sides[0], candidate or sides[1]
    if plan and Event.PROMOTE in can:
        yield _Button("approve", "Approve…", _entering(plan, (status.stage or 0) + 1))
    if plan and Event.RESUME in can:
        effect = f"{candidate} gets its share of traffic again, as it did before the pause."
        yield _Button("resume", "Resume…", f"{effect} If the config has changed, from stage 1.")
    if plan and Event.PAUSE in can:
        yield _Button("pause", "Pause…", f"Traffic goes to {reference} until you resume.")
    if Event.ROLLBACK in can:
        yield _Button(
            "rollback", "Roll back…", f"The rollout ends, and {reference} gets the traffic."
        )
    if status.diagnosis and status.diagnosis.until:
        yield _Button("rollback", "End the diagnosis…", f"{candidate} gets no more copies.")
    if Event.KILL in can and candidate:
        effect = f"{candidate} gets none of this rollout's requests, not even those that name it."
        yield _Button("kill", "Kill…", effect)


def _entering(plan: RolloutPlan, number: int) -> str:
    candidate = plan.settings.candidate
    if number > len(plan.stages):
        keeps = plan.stages[-1].phase is Phase.CANARY
        gets = "keeps the last stage's customers" if keeps else "gets no more copies"
        return f"The rollout is complete, and {candidate} {gets}."
    stage = plan.stages[number - 1]
    gets = (
        "will answer customers" if stage.phase is Phase.CANARY else "gets copies, and no customer"
    )
    return f"Stage {number} begins: {stage.title}. {candidate} {gets}."


def dashboard_view(overview: Overview) -> str:
    """The part that is refreshed."""
    endpoints = list(_endpoints(overview))
    headline, advice = _headline(overview, endpoints)
    shown = [each for each in overview.statuses if each.id or each.name in overview.plans]
    return render_page(
        "dashboard/view.html",
        overview=overview,
        minutes=_MINUTES,
        headline=headline,
        advice=advice,
        endpoints=endpoints,
        statuses=shown,
        alarms=[each for each in shown if each.phase in RUNNING and each.unmeasured],
        next_step=next_step,
        buttons=buttons,
        seconds_text=seconds_text,
        money_total=money_total,
        **HELPERS,
    )


def pairs_view(
    status: Status,
    samples: list[ReplySample | None],
    counts: Mapping[str, int],
    gate: str,
    page: int,
    until: float,
) -> str:
    """`counts` are by gate, with that of all under no name. None is a pair that no key opens."""
    first = page * SAMPLES_A_PAGE
    values = {"counts": counts, "gate": gate, "page": page, "until": until, "first": first}
    return render_page("dashboard/pairs.html", status=status, samples=samples, **values, **HELPERS)


@cache
def dashboard_shell() -> str:
    folder = files("modelvouch.report").joinpath("templates/dashboard")
    script = "\n".join(
        folder.joinpath(e).read_text("utf-8") for e in ("idiomorph.min.js", "page.js")
    )
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return render_page("dashboard/shell.html", script=Markup(script), digest=digest)
