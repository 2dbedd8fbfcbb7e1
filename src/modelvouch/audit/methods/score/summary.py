"""A trial as a method's result: its verdict in words, and what it covers."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from modelvouch.audit.methods.score.findings import effect_of, examples_of, temperature_scale
from modelvouch.audit.methods.score.hearing import Hearing, design_of
from modelvouch.audit.methods.score.levels import COLD_LIMIT, COLD_TOLERANCE, HEAD_LIMIT, Group
from modelvouch.audit.methods.score.splits import is_long
from modelvouch.audit.methods.score.trial import Trial
from modelvouch.audit.plan import SAME_MODEL
from modelvouch.audit.results import MethodResult, Trail, Verdict
from modelvouch.runs.asking import Stopped
from modelvouch.wire.scores import ARGUMENTS, THINKING

_MOST_LOST = 0.1  # of the replies, for a pass: any of them could be another model's
_TELLING_TOKENS, _TELLING_REPLIES = 16, 30
_NEEDS_REQUESTS = ("thinking length", "long answers", "tool loop")
_TOO_FEW = "Too few of the replies that were scored show it."


def verdict_of(hearing: Hearing, trial: Trial) -> Verdict:
    is_patchy = hearing.lost.total() > _MOST_LOST * hearing.asked
    return Verdict.INCONCLUSIVE if is_patchy and not trial.accused else trial.verdict


def summarise(
    hearing: Hearing, trial: Trial, stop: Stopped | None, overruled: Stopped | None
) -> MethodResult:
    """`overruled` says why a fail cannot stand."""
    skipped = Counter(design_of(hearing.audit).skipped.get(hearing.name)) + hearing.lost
    doubts = Counter(each.doubt for each in trial.readings if each.doubt)
    asides = [
        _counted("Replies that could not be scored", skipped),
        _counted("Replies that cannot count toward a fail", doubts),
    ]
    details: dict[str, Any] = {"way": hearing.way, "skipped": dict(skipped), "doubts": dict(doubts)}
    if not trial.readings:
        reason = " ".join(filter(None, ["No reply was scored.", *asides, str(stop or "")]))
        return MethodResult(verdict=Verdict.INCONCLUSIVE, reason=reason, details=details)
    verdict = Verdict.INCONCLUSIVE if overruled else verdict_of(hearing, trial)
    main, level = trial.main, trial.rules.level
    limit = main.bounds.limit
    if trial.passed and not trial.accused:
        _, level, limit = trial.passed[0]
    tested_limit = limit
    if any(each.is_penalised for each in trial.standings):
        asides.append(
            "It likely has a repetition penalty of its own, so only new tokens were judged."
        )
    grounds = str(overruled) if overruled else _grounds(hearing, trial, verdict, stop)
    tested, not_tested = _coverage(hearing, trial) if not overruled else ([], {})
    not_tested |= {
        f"{n:,} replies, as {why}": "They were not scored." for why, n in skipped.items()
    }
    if verdict is Verdict.PASS and not main.group.is_greedy and limit != main.bounds.limit:
        limit = HEAD_LIMIT  # That is the measure which is shown.
    is_cold = trial.accused and main.charge == "cold"
    return MethodResult(
        verdict=verdict,
        reason=" ".join(filter(None, [grounds, *asides])),
        samples=len(trial.readings),
        unanswered=hearing.unanswered,
        effect=effect_of(trial),
        tolerance=COLD_TOLERANCE if is_cold else main.bounds.tolerance,
        limit=COLD_LIMIT if is_cold else limit,
        trail=Trail(
            for_fail=(main.for_fail / math.log(10)).round(3).tolist(),
            for_pass=(main.for_pass(tested_limit) / math.log(10)).round(3).tolist(),
            fail_at=round(trial.owner_of(main).fail_at / math.log(10), 3),
            pass_at=round(trial.pass_at / math.log(10), 3),
        ),
        examples=examples_of(main) if verdict is Verdict.FAIL and not is_cold else [],
        details=details
        | {
            "level": level,
            "tokens": sum(len(each.places) for each in trial.readings),
            "failed_after": None if overruled else trial.failed_after,
            "tested": tested,
            "not_tested": not_tested,
            "splits": [] if overruled else _splits(trial),
        },
    )


def _counted(what: str, counts: Mapping[str, int]) -> str:
    listed = "; ".join(f"{reason}: {count:,}" for reason, count in counts.items())
    return f"{what}, as {listed}." if counts else ""


def _grounds(hearing: Hearing, trial: Trial, verdict: Verdict, stop: Stopped | None) -> str:
    main, count = trial.main, len(trial.readings)
    if verdict is Verdict.FAIL:
        return (
            f"Its {main.group} are not the reference's. That was clear after "
            f"{trial.failed_after:,} of {count:,} scored replies."
        )
    if verdict is Verdict.PASS:
        shown = " and ".join(each.group for each, *_ in trial.passed)
        grounds = f"Its {shown} are like the reference's, in {count:,} scored replies."
        if trial.passed[0][1] != trial.rules.level:
            grounds += (
                " That rules out another model on most requests, but this traffic cannot show "
                "precision."
            )
        return grounds
    if trial.verdict is Verdict.PASS:
        why = "What was scored is like the reference's, but too many replies could not be."
    elif trial.is_suspect and any(each.doubt for each in trial.readings):
        why = (
            "Its replies are unlike the reference's, but may have been rebuilt wrongly. A hidden "
            "prompt, another chat template or another model would each explain that."
        )
    elif main.group is Group.OPEN and main.effect().high < 0 and not hearing.subject:
        why = (
            f"The requests set no temperature, and the host's seems to be about "
            f"{temperature_scale(main):.2g}, not 1. Give its default with --temperature."
        )
    else:
        why = f"{count:,} scored replies settle nothing. It takes more, or longer ones."
    return f"{why} {stop or ''}".strip()


def _coverage(hearing: Hearing, trial: Trial) -> tuple[list[str], dict[str, str]]:
    """What ended in a pass or a fail, and why the rest did not."""
    groups = [e for e, *_ in trial.passed] if trial.verdict is Verdict.PASS else []
    groups += filter(None, [trial.accused])
    sharp = [e for e, level, _ in trial.passed if level != SAME_MODEL and e in groups]
    own = [each for standing in groups for each in standing.readings]
    telling = [e for e in own if e.group.is_greedy and len(e.places) >= _TELLING_TOKENS]

    def is_settled(readings: list[Any]) -> bool:
        return bool(readings) and Trial(readings, trial.rules).verdict is trial.verdict

    is_known = any(each.group in (Group.SAMPLED, Group.OPEN) for each in groups)
    found = dict.fromkeys((str(each.group) for each in trial.standings), False)
    found |= dict.fromkeys((str(each.group) for each in groups), True)
    found |= {
        Group.GREEDY: found.get(Group.GREEDY, False),
        Group.SAMPLED: is_known,
        "precision": bool(sharp) or bool(trial.accused and trial.rules.level != SAME_MODEL),
        "sampler settings": any(each.group is Group.SAMPLED for each in groups),
        "a share of requests": len(telling) >= _TELLING_REPLIES or bool(sharp and is_known),
        "answers while thinking": is_settled([e for e in own if THINKING in e.parts]),
        "answers beside tools": is_settled([e for e in own if e.request.tools]),
        "answers to long prompts": is_settled([e for e in own if is_long(e)]),
    }
    if called := [each for each in trial.readings if each.reply.tool_calls]:
        found["tool calls' arguments"] = is_settled([e for e in called if ARGUMENTS in e.parts])
    reasons = {str(name): _TOO_FEW for name, is_shown in found.items() if not is_shown}
    if "precision" in reasons:
        reasons["precision"] = (
            "That takes about 50 greedy replies, or 1,000 from a host that samples at "
            "temperature 1 with no top-k or top-p."
        )
    if not hearing.subject:
        reasons |= dict.fromkeys(_NEEDS_REQUESTS, "That takes an audit that sends requests.")
    return [str(name) for name, is_shown in found.items() if is_shown], reasons


def _splits(trial: Trial) -> list[dict[str, Any]]:
    return [
        {
            "by": split.by,
            "name": split.name,
            "replies": len(split.readings),
            "verdict": str(part.verdict),
            "effect": msgspec.to_builtins(effect_of(part)),
        }
        for split, part in trial.parts
    ]
