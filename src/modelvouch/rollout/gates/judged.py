"""The gates that a judge has a say in, and how much reading it is to do."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from modelvouch.quality.proof import Trust
from modelvouch.rollout.margins import StageGate
from modelvouch.rollout.states import JudgePace, Reading, looks_worse
from modelvouch.stats.verdicts import Verdict

_PAIRS_TO_OPEN = 100  # that the judge must have read before a canary takes more traffic
NO_JUDGE = Trust("`judge` is off")
_UNREAD = "For now its figures are just the shares of pairs that differ, whoever is right."


def read_judged(
    gate: StageGate, read: Callable[[StageGate], Reading], trust: Trust, wins: float
) -> tuple[Reading, bool]:
    """With whether it rests on the judge. Pairs that seldom differ pass without one."""
    assert gate.screen
    screened = replace(read(gate.screen), name=gate.name, rollback_margin=None, note=_UNREAD)
    judged = None if trust.problem else read(gate.allowing(trust, wins))
    if screened.verdict is Verdict.PASS and not (judged and looks_worse(judged)):
        return screened, False
    if judged and judged.samples:
        is_early = judged.verdict is not Verdict.PASS and judged.samples < _PAIRS_TO_OPEN
        return replace(judged, most_percent=0.0 if is_early else None), True
    if (screened.gap or 0.0) <= gate.margin:
        return screened, False
    problem = trust.problem or "the judge has yet to read a pair"
    waiting = f"a judge to say who is right, or an override: {problem}"
    return replace(screened, waiting_for=waiting, seconds_left=None, most_percent=0.0), False


def pace_for(readings: list[tuple[Reading, bool]]) -> JudgePace:
    judged = [reading for reading, is_judged in readings if is_judged]
    if any(looks_worse(each) or (each.gap or 0.0) > (each.margin or 0.0) for each in judged):
        return "worse"
    has_passed = all(reading.verdict is Verdict.PASS for reading, _ in readings)
    return "settled" if judged and has_passed else "open"


def reasons_text(reasons: Mapping[str, int]) -> str:
    ranked = sorted(reasons.items(), key=lambda each: -each[1])
    listed = ", ".join(f"{reason} {count:,}" for reason, count in ranked)
    return f"Lost pairs by its reason: {listed}." if listed else ""
