"""A rollout as a page, and as its part of the dashboard."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from string import ascii_uppercase

from markupsafe import Markup, escape

from modelvouch.credentials import make_private_folder, write_private
from modelvouch.quality.metrics.own import FEEDBACK, SCORER
from modelvouch.report.rollout import words
from modelvouch.report.templating import render_page
from modelvouch.report.text import inert, money, to_json
from modelvouch.rollout.states import ENDED, RUNNING, Decision, Reading, unsettled
from modelvouch.rollout.status import Status
from modelvouch.stats.verdicts import Verdict
from modelvouch.store.replies import ReplySample

_LEFT, _RIGHT, _TOP, _BOTTOM = 78, 296, 20, 90
_LETTER_WIDTH, _STAGE_LABEL_WIDTH = 9, 44
# What a gate's two figures are.
_MEANINGS = {
    "agreement": "How alike the two replies' words are",
    "all_replies": "Failed or blank, among all replies and not only pairs",
    "bias": "Replies that the bias detector flags",
    "bleu": "Overlap with your expected replies. Higher is better",
    "cost": "The cost of a request",
    "cost_per_request": "The cost of a request",
    "cut_off": "Replies that end at the token limit",
    "disagreement": "Replies with the wrong tool, argument or JSON value",
    "errors": "Requests with a failed attempt",
    "fidelity": "How far audits find the candidate from the reference's model",
    "json_replies": "Replies that are not the JSON that was asked for",
    "judge": "Pairs in which the judge found a fault on that side alone",
    "language": "Replies in another language than the other side's",
    "latency_p95": "The time within which 95% of replies end",
    "leaks": "Replies with a phone, id or card number that no prompt held",
    "loops": "Replies that repeat themselves",
    "overflow": "Requests for which the candidate had no room",
    "pii": "Replies that hold personal data",
    "refusals": "Replies that decline the request",
    "thinking": "Replies with the model's thinking in their text",
    "throttled": "Requests turned away with HTTP 429",
    "timeouts": "Requests with an attempt that timed out",
    "tool_calls": "Replies with a tool call that is missing or not valid",
    "unanswered": "Requests that failed, were overdue or got a blank reply",
    "unrelated": "Replies that have nothing to do with the request",
}
_FLAGS = {
    "pii_in": "personal data in the request was hidden",
    "trunc": "the candidate got a shortened history",
    "shadow_block": "the candidate's reply held personal data",
    "banned": "the guard withheld the reply",
    "leak": "the candidate gave a number that no prompt held",
}


def meaning(gate: str) -> str:
    if gate.startswith((FEEDBACK, SCORER)):
        return f"From your {'feedback' if gate.startswith(FEEDBACK) else 'scorer'}"
    return _MEANINGS.get(gate, "")


def difference_text(gate: Reading) -> str:
    """A gate can fail on its latest traffic while the whole stage's figures still look fine."""
    low, high = (None if e is None else words.gaps_text(gate, [e], "") for e in gate.interval)
    if low and high:
        return words.gaps_text(gate, gate.interval, " to ")
    lately = " lately" * failed_lately(gate)
    return f"at least {low}{lately}" if low else f"at most {high}" if high else "–"


def failed_lately(gate: Reading) -> bool:
    limit, gap = gate.rollback_margin, gate.gap
    is_within = bool(limit and gap is not None and gap <= limit and gate.name != "bleu")
    return gate.verdict is Verdict.FAIL and is_within


def by_urgency(gates: list[Reading]) -> list[Reading]:
    order = [Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS]
    return sorted(
        words.shown_gates(gates), key=lambda e: order.index(e.verdict) if e.decides else 3
    )


def skipped(decision: Decision) -> list[str]:
    """What had not passed when an override went on without it."""
    if not decision.details.get("override"):
        return []
    required = decision.details.get("requires") or []
    names = [f"the {each['name']}" for each in required if each["verdict"] != Verdict.PASS]
    is_promotion = decision.event in ("promote", "finish")
    return names + [each.name for each in unsettled(decision.gates) if is_promotion]


def lettered(status: Status) -> list[tuple[str, Decision]]:
    """Stages have numbers, so decisions have letters."""
    return [
        (f"{ascii_uppercase[n % 26]}{n // 26 or ''}", each)
        for n, each in enumerate(status.decisions)
    ]


def with_code(text: str) -> Markup:
    parts = inert(text).split("`")
    coded = (Markup("<code>%s</code>") % e if n % 2 else e for n, e in enumerate(parts))
    return Markup().join(coded) if len(parts) % 2 else escape(inert(text))


def marked_replies(sample: ReplySample) -> Iterator[tuple[str, str, str, str]]:
    """Each endpoint, and its reply in three parts. If two are mostly alike, the middle differs."""
    texts, start, end = list(sample.replies.values()), 0, 0
    if len(texts) == 2:
        start = len(commonprefix(texts))
        end = len(commonprefix([each[start:][::-1] for each in texts]))
    is_alike = 2 * (start + end) > max(map(len, texts), default=0)
    for endpoint, text in sample.replies.items():
        cuts = (start, len(text) - end) if is_alike else (0, 0)
        yield endpoint, text[: cuts[0]], text[cuts[0] : cuts[1]], text[cuts[1] :]


@dataclass(frozen=True)
class _Chart:
    gate: Reading
    lines: list[tuple[str, str]]  # a side and its points, for each stage
    marks: list[tuple[float, str]]  # of decisions, with no letter where one has no room
    stages: list[tuple[float, str]]
    top: float
    start: float
    end: float


def _chart(status: Status, gate: Reading) -> _Chart | None:
    name = gate.name
    points = [e for e in status.history if any(v is not None for v in e.values.get(name, ()))]
    top = max((v for each in points for v in each.values[name] if v is not None), default=0.0)
    if len(points) < 2 or not top:
        return None
    ended = next((each.at for each in status.decisions if each.after in ENDED), 0.0)
    start = min([points[0].at, *(each.at for each in status.decisions)])
    end = max(points[-1].at, ended, start + 1)

    def x(at: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (at - start) / (end - start), 1)

    lines: dict[tuple[str, int], list[str]] = {}
    for each in points:
        for side, value in zip(("reference", "candidate"), each.values[name], strict=True):
            if value is not None:
                y = _BOTTOM - (_BOTTOM - _TOP) * value / top
                lines.setdefault((side, each.stage), []).append(f"{x(each.at)},{y:.1f}")
    shown = [(letter, each) for letter, each in lettered(status) if each.at <= end]
    marks, room = [], float("inf")
    for letter, decision in reversed(shown):
        if fits := x(decision.at) <= room:
            room = x(decision.at) - _LETTER_WIDTH
        marks.append((x(decision.at), letter * fits))
    begun = {each.stage: x(each.at) for _, each in reversed(shown)}
    edges = [*sorted(begun.values()), _RIGHT]
    stages = [
        ((left + right) / 2, f"{'stage ' * (right - left > _STAGE_LABEL_WIDTH)}{number}")
        for number, left, right in zip(sorted(begun), edges, edges[1:], strict=False)
        if 0 < number <= len(status.stages) and right - left >= _LETTER_WIDTH
    ]
    drawn = [(side, " ".join(each)) for (side, _), each in lines.items()]
    return _Chart(gate, drawn, marks, stages, top, start, end)


def charts(status: Status) -> list[_Chart]:
    return list(filter(None, (_chart(status, gate) for gate in by_urgency(status.gates))))


HELPERS: Mapping[str, object] = {
    "words": words,
    "running": RUNNING,
    "flags": _FLAGS,
    **{each.__name__: each for each in (meaning, difference_text, failed_lately, by_urgency)},
    **{
        each.__name__: each
        for each in (skipped, lettered, with_code, marked_replies, charts, money)
    },
}


def rollout_page(status: Status, note: str = "") -> str:
    return render_page("rollout.html", status=status, note=note, **HELPERS)


def write_archive(status: Status, folder: Path) -> None:
    make_private_folder(folder)
    write_private(folder / "rollout.json", f"{to_json(status)}\n")
    write_private(folder / "report.html", rollout_page(status))
