"""Bets on a host's choices of token, given the reference's logprobs at each.

Every token is a bet that is fair or worse if the host is within a bound, given all that came
before it. Their product over a reply is capped, so that no reply can decide anything alone, and the
product over replies is a supermartingale, as in `betting`. Each function bets on a ladder of bounds
at once, which gives an interval.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modelvouch.stats.betting import Floats

Flags: TypeAlias = NDArray[np.bool_]

# Bets on being beyond a bound stay fair if this share of replies holds anything at all.
STRAY_REPLIES = 0.002
_MOST_FOR_A_REPLY = math.log(9)

# Greedy replies. Noise on logits makes a host choose as if at a small temperature, in nats.
_STEPS = 0.02 * 2 ** (np.arange(-5, 37) / 4)
_FIRST, _COUNT = 5, 24
NOISES: Floats = _STEPS[_FIRST : _FIRST + _COUNT].round(3)
_NOISIER, _QUIETER = (2, 5, 13), (-2, -5)  # rivals, in steps from the bound
_MOST_FOR_A_TOKEN, _STRAY_TOKENS = 12.0, 0.0001

# Sampled replies. Noise flattens the chances by about its variance, and a lower temperature
# sharpens them.
_HALF = (0.015, 0.04, 0.06, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7, 1.0, 1.4)
MOST_TILT = 2.0
TILTS: Floats = np.array([*(-each for each in reversed(_HALF)), 0, *_HALF])
_FLATTER, _SHARPER = np.array([0.07, 0.3, 0.9]), np.array([0.06, 0.28, 0.6])
_CAP_PER_STAKE = 4.8  # about two and a half standard deviations of a usual reply
_WIDEST_TILT = 1.4  # at which no stake can lose everything
_USUAL_TOKENS = 128  # Stakes shrink after so many, so that a long reply stays under its cap.
# Where a request is silent, hosts cut to a top-p as low as 0.8 and a min-p as high as 0.05.
_LOWEST_TOP_P, _HIGHEST_MIN_P, _EDGE = 0.8, 0.05, 0.02


class Sampler(NamedTuple):
    temperature: float
    top_p: float | None = None
    top_k: int = 0
    min_p: float = 0.0


class Choices(NamedTuple):
    """A row for each token of a reply."""

    logprobs: Floats  # of the listed alternatives, best first
    own: Floats
    ranks: NDArray[np.intp]  # one past the last, for a token that is not listed


@dataclass(frozen=True, kw_only=True)
class Gains:
    """What one reply does to the log wealth of each bet: a row for each bound."""

    above: Floats
    below: Floats
    rare: Floats  # as `above`, for bets that only some replies are beyond the bound
    fit: Floats  # sums from which the estimate is made


def greedy_gains(choices: Choices, temperature: float = 0.0, among: Flags | None = None) -> Gains:
    """Likelihood ratios of more noise, and of less. `among` limits the alternatives that count.

    A host may go below a small temperature that was asked for, so that helps no bet on less noise.
    """
    logprobs, own = choices.logprobs, choices.own
    if among is not None:
        kept = _picked(among, choices.ranks)
        logprobs, own = np.where(among, logprobs, -np.inf)[kept], own[kept]
    best = logprobs.max(axis=1, initial=-np.inf)
    gaps, regrets = best[:, None] - logprobs, np.maximum(0, best - own)

    def likelihoods(scales: Floats) -> Floats:
        totals = np.exp(-gaps[..., None] / scales).sum(axis=1)
        logs: Floats = np.maximum(-600, -regrets[:, None] / scales) - np.log(totals)
        return logs

    bare = likelihoods(_STEPS)
    warm = likelihoods(np.hypot(_STEPS, temperature)) if temperature else bare
    bounds = np.arange(_FIRST, _FIRST + _COUNT)[:, None]
    rises = np.minimum(math.log(_MOST_FOR_A_TOKEN), warm[:, bounds + _NOISIER] - warm[:, bounds])
    above = (rises - math.log1p(_STRAY_TOKENS * (_MOST_FOR_A_TOKEN - 1))).sum(axis=0)
    below = _mixed(bare[:, bounds + _QUIETER] - bare[:, bounds], 0.98).sum(axis=0)
    return Gains(
        above=_with_strays(_mixed(above, 0.6), _MOST_FOR_A_REPLY),
        below=np.minimum(_mixed(below, 0.9), _MOST_FOR_A_REPLY),
        rare=_with_strays(_mixed(above[:, -1:], 0.05), math.log(12)),
        fit=np.logaddexp(warm[:, bounds[:, 0]], math.log(_STRAY_TOKENS)).sum(axis=0),
    )


def noise_estimate(fit: Floats) -> float:
    return float(NOISES[fit.argmax()])


def head_gains(choices: Choices, sampler: Sampler, among: Flags | None = None) -> Gains:
    """On the choice among the tokens that any usual top-k, top-p or min-p would keep.

    Such a cut leaves their odds as they were, so these bets hold both ways whatever it is.
    """
    chances, kept = _head(choices, sampler, among)
    return _tilt_gains(chances, chances, choices.ranks[kept], sampler.temperature)


def whole_gains(choices: Choices, sampler: Sampler) -> Gains:
    """On the choice among all tokens, against the flattest chances that the request allows.

    A further cut only sharpens them, so a bet on flatter text holds, and one on sharper does not.
    """
    logprobs, _, ranks = choices
    power = 1 / sampler.temperature
    listed = np.exp(logprobs)
    weights = np.exp((logprobs - logprobs[:, :1]) * power)
    if power < 1:  # The weight of the unlisted tokens then has no bound.
        kept = ranks < logprobs.shape[1]
        listed, weights, ranks, rest = (
            listed[kept],
            weights[kept],
            ranks[kept],
            np.zeros(kept.sum()),
        )
    else:  # None of them is likelier than the last that is listed.
        last = np.where(logprobs > -60, logprobs, 0).min(axis=1, initial=0)
        rest = np.maximum(0, 1 - listed.sum(axis=1))
        rest *= np.exp(last * (power - 1) - logprobs[:, 0] * power)
    chances = _normalised(np.column_stack([weights, rest]))
    if sampler.top_p is not None and power >= 1:  # Or the cut may lie beyond all that is listed.
        # Engines differ in whether they cut before the temperature or after it.
        before = np.minimum(_mass_before(chances), _mass_before(np.column_stack([listed, rest])))
        chances = _normalised(chances * (before < sampler.top_p + _EDGE / 2))
    singly = chances.copy()
    singly[:, -1] = 0
    return _tilt_gains(chances, singly, ranks, sampler.temperature)


def tilt_estimate(fit: Floats) -> float:
    surplus, variance, scaled = fit
    tilt = surplus / max(1e-9, scaled if surplus > 0 else variance)
    return float(np.clip(tilt, -MOST_TILT, MOST_TILT))


def temperature_fit(choices: Choices, sampler: Sampler, temperatures: Floats) -> Floats:
    """The log likelihood of each temperature."""
    chances, kept = _head(choices, sampler, None)
    powers = chances[..., None] ** (sampler.temperature / temperatures)
    own = powers[np.arange(len(powers)), choices.ranks[kept]]
    fit: Floats = np.log(np.maximum(own, 1e-300) / powers.sum(axis=1)).sum(axis=0)
    return fit


def _head(choices: Choices, sampler: Sampler, among: Flags | None) -> tuple[Floats, Flags]:
    """The chances within the head, for the tokens that were chosen from it."""
    logprobs = choices.logprobs - choices.logprobs[:, :1]
    if sampler.top_k:
        logprobs = np.where(np.arange(logprobs.shape[1]) < sampler.top_k, logprobs, -np.inf)
    sharpest = logprobs / min(1.0, sampler.temperature)
    top_p = _LOWEST_TOP_P if sampler.top_p is None else sampler.top_p
    head = _mass_before(_normalised(np.exp(sharpest))) < top_p - _EDGE
    head &= sharpest >= math.log(1.2 * max(_HIGHEST_MIN_P, sampler.min_p))
    if among is not None:
        head &= among
    kept = _picked(head, choices.ranks) & (head.sum(axis=1) > 1)
    return _normalised((np.exp(logprobs / sampler.temperature) * head)[kept]), kept


def _tilt_gains(
    chances: Floats, singly: Floats, ranks: NDArray[np.intp], temperature: float
) -> Gains:
    """A token scores by how far its own chance, `singly`, falls short of what is expected.

    To first order no score is more telling of noise on logits, and unlike a logprob it is bounded.
    """
    scores = (chances * singly).sum(axis=1, keepdims=True) - singly
    variances = (chances * scores**2).sum(axis=1)
    own = scores[np.arange(len(ranks)), ranks]
    # A temperature divides the noise too.
    tilts = np.where(TILTS > 0, TILTS / temperature**2, TILTS)
    pace = np.minimum(1, np.sqrt(_USUAL_TOKENS / np.arange(1, len(own) + 1)))
    payoffs = (own[:, None] - variances[:, None] * tilts) * pace[:, None]
    payoffs /= np.maximum(1, abs(tilts) / _WIDEST_TILT)
    above = np.log1p(payoffs[..., None] * _FLATTER).sum(axis=0)
    below = np.log1p(payoffs[..., None] * -_SHARPER).sum(axis=0)
    return Gains(
        above=_with_strays(above, np.minimum(_CAP_PER_STAKE * _FLATTER, _MOST_FOR_A_REPLY)),
        below=_with_strays(below, np.minimum(_CAP_PER_STAKE * _SHARPER, _MOST_FOR_A_REPLY)),
        rare=_with_strays(_mixed(above[:, -1:], 0.08), math.log(6)),
        fit=np.array([own.sum(), variances.sum(), variances.sum() / temperature**2]),
    )


def _with_strays(gains: Floats, most: Floats | float) -> Floats:
    capped: Floats = np.minimum(gains, most) - np.log1p(STRAY_REPLIES * np.expm1(most))
    return capped


def _mixed(gains: Floats, share: float) -> Floats:
    """With only this share of the wealth at stake."""
    mixed: Floats = np.logaddexp(math.log1p(-share), math.log(share) + gains)
    return mixed


def _picked(flags: Flags, ranks: NDArray[np.intp]) -> Flags:
    picked: Flags = np.pad(flags, ((0, 0), (0, 1)))[np.arange(len(ranks)), ranks]
    return picked


def _normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares


def _mass_before(chances: Floats) -> Floats:
    before: Floats = chances.cumsum(axis=1) - chances
    return before


def crossings(choices: Choices, seen: Flags, temperature: float) -> Floats:
    """Moves from a likeliest token that was seen to one that was not, and the other way.

    Each count is followed by what chance would give. Noise raises both, and a penalty only one.
    """
    logprobs, _, ranks = choices
    chances = _normalised(np.exp((logprobs - logprobs[:, :1]) / temperature))
    is_listed, across = ranks < logprobs.shape[1], seen != seen[:, :1]
    moved, expected = _picked(across, ranks), (chances * across).sum(axis=1)
    ways = (is_listed & seen[:, 0], is_listed & ~seen[:, 0])
    return np.array([each[way].sum() for way in ways for each in (moved, expected)])


def shuns_repeats(counts: Floats) -> bool:
    """From summed `crossings`."""
    away, away_by_chance, back, back_by_chance = counts
    if not (away and away_by_chance and back_by_chance):
        return False
    share, moves = away_by_chance / (away_by_chance + back_by_chance), away + back
    is_clear = away - share * moves > 2.5 * math.sqrt(moves * share * (1 - share))
    # Other weights have other tastes too, but make more moves than chance in both directions.
    return bool(is_clear and back < back_by_chance)
