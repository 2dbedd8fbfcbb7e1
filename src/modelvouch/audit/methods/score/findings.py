"""What a fail is likely to mean, and the tokens that show it."""

import math

import numpy as np

from modelvouch.audit.methods.examples import quote
from modelvouch.audit.methods.score.levels import Group
from modelvouch.audit.methods.score.readings import Reading
from modelvouch.audit.methods.score.standing import Standing
from modelvouch.audit.methods.score.trial import Trial
from modelvouch.audit.results import Effect, Example, Finding, Kind, Verdict
from modelvouch.guard.masking import mask
from modelvouch.stats.choices import temperature_fit

_EXAMPLES, _TOKENS_AFTER, _REPLIES_FOR_A_FIT = 3, 6, 200
_SCALES = np.arange(0.1, 2.01, 0.05)
# From here on a difference is more than 8 bits explain, for greedy and for sampled replies.
_LARGE = {True: 0.45, False: 0.35}


def effect_of(trial: Trial) -> Effect:
    """Of the measure that decided it."""
    main = trial.main
    if trial.accused:
        return main.effect(whole=main.charge in ("whole", "rare"))
    return main.effect(whole=bool(trial.passed) and trial.passed[0][2] == main.bounds.limit)


def temperature_scale(standing: Standing) -> float:
    """By how much the likeliest temperature is the one that was assumed."""
    fits = (
        temperature_fit(each.choices, each.sampler, _SCALES * each.sampler.temperature)
        for each in standing.readings[:_REPLIES_FOR_A_FIT]
    )
    return float(_SCALES[np.argmax(sum(fits))])


def finding_of(trial: Trial, accused: Standing) -> Finding:
    effect, far, count = effect_of(trial), sum(accused.far_off), len(accused.readings)
    is_greedy = accused.group.is_greedy
    has_sound_weights = not is_greedy and any(e.group is Group.GREEDY for e, *_ in trial.passed)
    if accused.charge == "cold":
        scale = temperature_scale(accused)
        summary = (
            "Its text is more predictable than the requests allow: likely a temperature of about "
            f"{scale:.2g} times the one asked for, or a much lower top-p."
        )
        return Finding(kind=Kind.SAMPLER_CHANGED, summary=summary, size=effect)
    if _is_partial(accused):
        kind = Kind.PARTIAL_SUBSTITUTION
        summary = (
            f"Likely other weights for a share of requests: {far:,} of {count:,} replies are far "
            "from the reference's, and the rest are close."
        )
    elif has_sound_weights:
        kind = Kind.UNEXPLAINED
        summary = (
            "Its greedy answers are the reference's and its sampled ones are not: likely a higher "
            "temperature, or other weights when it samples."
        )
    elif effect.estimate >= _LARGE[is_greedy]:
        kind = Kind.DIFFERENT_MODEL
        summary = (
            "It often writes what the reference would not: likely another model, weights of about "
            "4 bits, or a higher temperature than was asked for."
        )
    else:
        kind = Kind.LOWER_PRECISION
        summary = (
            "It strays in close choices more than rounding explains: likely 8-bit weights or an "
            f"8-bit attention cache{'' if is_greedy else ', or a slightly higher temperature'}."
        )
    if not any(each.reply.usage for each in accused.readings):
        summary += " These replies have no token counts, so a hidden prompt would look the same."
    failed = [split.name for split, part in trial.parts if part.verdict is Verdict.FAIL]
    if failed and len(failed) < len(trial.parts):
        summary += f" It shows in these parts of the log: {'; '.join(failed)}."
    return Finding(kind=kind, summary=summary, size=effect, examples=examples_of(accused))


def _is_partial(accused: Standing) -> bool:
    rest = [each for each, far in zip(accused.readings, accused.far_off, strict=True) if not far]
    if len(rest) < 0.4 * len(accused.readings) or len(rest) == len(accused.readings):
        return False
    others = Standing(accused.group, rest, accused.bounds, accused.is_penalised)
    if accused.group.is_greedy:
        return others.effect().estimate <= accused.bounds.tolerance
    return accused.charge == "rare"


def examples_of(standing: Standing) -> list[Example]:
    return [_example(each) for each in standing.worst[:_EXAMPLES] if each.places]


def _example(reading: Reading) -> Example:
    """At its least likely token, among those where the reference had the clearest favourite."""
    logprobs, own, _ = reading.choices
    index = int(((logprobs[:, 0] - own) * np.exp(logprobs[:, 0])).argmax())
    place, tokens = reading.places[index], reading.scores.tokens
    before, after = "".join(tokens[:place]), "".join(tokens[place : place + _TOKENS_AFTER])
    best = reading.scores.best[place]
    note = (
        f"The reference gives its own next token {math.exp(logprobs[index, 0]):.1%}, and the "
        f"host's {100 * math.exp(own[index]):.2g}%."
    )
    if reading.at:
        note += f" Logged at {reading.at:%F %T %Z}."
    # The cut could leave too little of a number or an address for it to be recognised.
    shown = mask("".join(tokens))[: len(before) + len(after)]
    return quote(reading.request.messages, shown[: len(before)] + best, shown, note, reading.item)
