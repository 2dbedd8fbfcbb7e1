"""From a duel to the result that reports show."""

import math
from collections import Counter
from collections.abc import Mapping
from statistics import fmean

from msgspec.structs import replace

from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.methods.sampling.verdicts import Band, Ruling
from modelvouch.audit.methods.two_sample.duel import LOOKS, Duel, effect_between
from modelvouch.audit.results import Effect, Example, MethodResult, Verdict
from modelvouch.stats.distance import Openings, collision_rate, distance_bounds

_EXAMPLES = 3
_RISK = 0.05
_MAX_SWAPPED_SHARE = 0.8


def clear(duel: Duel, effect: Effect, band: Band) -> Ruling:
    """Answers that never recur are at a small distance from anything, so they earn no pass."""
    if band.limit > _MAX_SWAPPED_SHARE * _distance_if_unrelated(duel):
        vague = "The reference's answers recur too seldom to rule anything out. "
        return Ruling(obstacle=f"{vague}Use a lower --temperature, or narrower prompts.")
    return Ruling(Verdict.PASS, effect=effect)


def _distance_if_unrelated(duel: Duel) -> float:
    """Of a model that shares no answer with the reference, and repeats itself as often."""
    return math.sqrt(fmean(collision_rate(each.first) for each in duel.guessers))


def _effect(duel: Duel, ruling: Ruling, band: Band) -> Effect | None:
    """The effect to show, with an interval that agrees with the verdict."""
    # At a looser risk than the readings', an interval could fit under the limit with no pass.
    risk = _RISK if ruling.verdict is Verdict.FAIL else min(LOOKS.values())
    if not (effect := ruling.effect or duel.effect(risk)):
        return None
    sizes = [len(each.first) for each in duel.guessers if len(each.first) > 1]
    if ruling.verdict is Verdict.FAIL:
        # The bet has shown one prompt to be past the tolerance, even if all the others are at 0.
        low = max(effect.low, band.tolerance / math.sqrt(len(sizes)))
        effect = replace(effect, low=low, estimate=max(low, effect.estimate))
    return _no_sharper_than_chance(effect, sizes, band.limit if ruling.effect else 1.0)


def _no_sharper_than_chance(effect: Effect, sizes: list[int], most: float = 1.0) -> Effect:
    """By luck, two samples can be closer than equal distributions give. That shows no more."""
    _, at_zero = distance_bounds([0.0] * len(sizes), sizes, _RISK)
    return replace(effect, high=max(effect.high, effect.estimate, min(at_zero, most)))


def summarise(
    duel: Duel | None, ruling: Ruling, band: Band, needed: float, values: Mapping[str, object]
) -> MethodResult:
    effect = _effect(duel, ruling, band) if duel else None
    if ruling.cached:
        reason = "It repeats one answer when asked to sample, so its answers are not evidence."
        return MethodResult(verdict=ruling.verdict, reason=reason)
    if not (duel and effect):
        return ruling.unmeasured(len(duel.failures) if duel else 0)
    matched = {} if duel.temperature is None else {"temperature": duel.temperature, "fitted": True}
    seen = (
        f"Over {duel.samples} sampled answers a side to {len(duel.guessers)} prompts, its distance "
        f"from the reference is {effect.estimate:.2f}"
        f"{f', when it samples at {duel.temperature:g}' if matched else ''}."
    )
    passed = ruling.verdict is Verdict.PASS
    swapped_share = band.limit / _distance_if_unrelated(duel) if passed else None
    share = math.ceil(100 * (swapped_share or 1))
    reasons = {
        Verdict.FAIL: f"{seen} On at least one prompt it is above the tolerance of "
        f"{band.tolerance:g}.",
        Verdict.PASS: f"{seen} That rules out {band.limit:g} or more, such as swapping {share}% of "
        "requests to an unrelated model.",
        Verdict.INCONCLUSIVE: f"{ruling.obstacle} {seen}",
    }
    telling = sorted(range(len(duel.guessers)), key=lambda n: -duel.guessers[n].edge)
    return MethodResult(
        verdict=ruling.verdict,
        reason=reasons[ruling.verdict],
        samples=duel.samples,
        unanswered=len(duel.failures),
        effect=effect,
        tolerance=band.tolerance,
        limit=band.limit,
        examples=[_example(duel, n) for n in telling[:_EXAMPLES] if duel.guessers[n].first],
        details={
            **values,
            **matched,
            "log_e_value": duel.log_wealths[-1],
            "log_threshold": needed,
            "swapped_share_ruled_out": swapped_share,
        },
    )


def baseline(duels: list[Duel], band: Band) -> MethodResult:
    """The reference's odd answers against its even ones."""
    sides = []
    for guessers in zip(*(duel.guessers for duel in duels), strict=True):
        answers = max((each.first for each in guessers), key=len)
        sides.append((answers[:-1:2], answers[1::2]))
    effect, sizes = effect_between(sides, _RISK), [len(a) for a, _ in sides if len(a) > 1]
    return MethodResult(
        verdict=Verdict.INCONCLUSIVE,
        reason="Half of its answers are compared with the other half.",
        samples=sum(len(a) for a, _ in sides),
        effect=effect and _no_sharper_than_chance(effect, sizes),
        tolerance=band.tolerance,
        limit=band.limit,
    )


def _example(duel: Duel, prompt: int) -> Example:
    def commonest(answers: list[Openings]) -> str:
        counts = Counter(keys[-1] for keys in answers).most_common(4)
        return ", ".join(f"{text!r} ×{count}" for text, count in counts)

    guesser = duel.guessers[prompt]
    return contrast(
        duel.messages[prompt],
        commonest(guesser.first),
        commonest(guesser.second),
        f"The commonest openings among {len(guesser.first)} answers a side.",
        f"two-sample/{prompt}",
    )
