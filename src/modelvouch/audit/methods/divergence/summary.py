"""From a tally to the result that reports show."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from modelvouch.audit.methods.divergence.answers import AlignedAnswer
from modelvouch.audit.methods.divergence.calibration import swapped_share
from modelvouch.audit.methods.divergence.cause import departures_by_host
from modelvouch.audit.methods.divergence.levels import Level
from modelvouch.audit.methods.divergence.script import preamble_length
from modelvouch.audit.methods.divergence.tally import PASS_THRESHOLD, ScoreTally
from modelvouch.audit.methods.examples import quote
from modelvouch.audit.results import Effect, Example, MethodResult, Trail, Verdict
from modelvouch.stats.betting import ABOVE, separates

_EXAMPLES = 3
_RANKING_RISK = 0.05
_CALIBRATED = " This is at a level calibrated to an honest host's noise."


def summarise(
    tally: ScoreTally,
    verdict: Verdict,
    *,
    obstacle: str = "",
    calibrated: bool = False,
    effect_on: Sequence[AlignedAnswer] | None = None,
    large: ScoreTally | None = None,
) -> MethodResult:
    """`large` is given if the verdict rests on large regrets."""
    level = tally.level
    samples = effect_on or tally.samples
    if not samples:
        return MethodResult(verdict=verdict, reason=obstacle, unanswered=len(tally.failures))
    scores = [level.score(sample.departure.regret) for sample in samples]
    pessimistic = [level.pessimistic_score(sample.departure) for sample in samples]
    mean = fmean(scores)
    effect = Effect(
        name="mean score",
        estimate=mean,
        low=ABOVE.confidence_bound(scores, tally.fail_threshold),
        high=level.pass_bet.confidence_bound(pessimistic, PASS_THRESHOLD),
    )
    share = swapped_share(level, tally.samples) if verdict is Verdict.PASS else None
    worst = sorted(samples, key=lambda sample: -sample.departure.regret)[:_EXAMPLES]
    # The reason counts the prompts that the effect does: with --rank, more than the verdict took.
    reason = (
        _large_reason(large.level, samples)
        if large
        else _reason(tally, samples, verdict, share, obstacle)
    )
    return MethodResult(
        verdict=verdict,
        reason=reason + (_CALIBRATED if calibrated else ""),
        samples=len(samples),
        unanswered=len(tally.failures),
        effect=effect,
        tolerance=level.tolerance,
        limit=level.limit,
        trail=_trail(tally, large or tally),
        examples=[_example(sample, tally) for sample in worst if sample.departure.regret],
        details={
            "floor": level.floor,
            "calibrated": calibrated,
            "scored_above_zero": sum(score > 0 for score in scores),
            "truncated": sum(sample.departure.truncated for sample in samples),
            "by_host": departures_by_host(samples),
            "swapped_share_ruled_out": share,
        },
    )


def _strays(level: Level, samples: Sequence[AlignedAnswer]) -> str:
    strayed = sum(level.score(sample.departure.regret) > 0 for sample in samples)
    return f"{strayed} of {len(samples)} prompts"


def _large_reason(large: Level, samples: Sequence[AlignedAnswer]) -> str:
    return (
        f"It left the reference's answer by over {large.floor:g} nats on "
        f"{_strays(large, samples)}. Rounding does that on under {large.tolerance:.1%}."
    )


def _reason(
    tally: ScoreTally,
    samples: Sequence[AlignedAnswer],
    verdict: Verdict,
    share: float | None,
    obstacle: str,
) -> str:
    seen = f"It left the reference's answer by more than noise on {_strays(tally.level, samples)}."
    if verdict is Verdict.FAIL:
        return f"{seen} Its mean score is above the tolerance of {tally.level.tolerance:g}."
    if verdict is Verdict.PASS:
        swap = f", such as swapping {math.ceil(100 * (share or 1))}% of requests to another model"
        return (
            f"{seen} That rules out a mean score of {tally.level.limit:g} or more"
            f"{swap if share and share < 1 else ''}."
        )
    if truncated := sum(sample.departure.truncated for sample in samples):
        seen += f" It cut {truncated} answers short, which counts against a pass."
    if tally.shown_within and tally.failures:
        seen += f" {len(tally.failures)} prompts went unanswered, enough to hide a fault."
    return f"{obstacle} {seen}".strip()


def _trail(tally: ScoreTally, accusing: ScoreTally) -> Trail:
    level = tally.level
    pessimistic = [level.pessimistic_score(sample.departure) for sample in tally.samples]
    paths = (
        accusing.level.fail_bet.log_path(accusing.scores, accusing.level.tolerance),
        level.pass_bet.log_path(pessimistic, level.limit),
    )
    for_fail, for_pass = ((path / math.log(10)).round(3).tolist() for path in paths)
    return Trail(
        for_fail=for_fail,
        for_pass=for_pass,
        fail_at=round(math.log10(accusing.fail_threshold), 3),
        pass_at=round(math.log10(PASS_THRESHOLD), 3),
    )


def _example(sample: AlignedAnswer, tally: ScoreTally) -> Example:
    regret = sample.departure.regret
    return quote(
        sample.prompt.messages,
        _without_preamble(sample.prompt.reply.text),
        _without_preamble(sample.reply.text),
        f"The reference prefers its own next token by at least {regret:.2f} nats "
        f"(score {tally.level.score(regret):.2f}).",
        "divergence",
    )


def _without_preamble(text: str) -> str:
    return text[preamble_length(text.encode()) :]  # A preamble is ASCII.


def rank_by_score(scores: Mapping[str, Sequence[float]]) -> dict[str, int]:
    """Lowest mean first. A new rank starts only where all below are shown worse than all above.

    So with probability 95%, no candidate ranks below one whose true mean is as high as its own.
    """
    order = sorted(scores, key=lambda name: fmean(scores[name]))
    threshold = len(order) * (len(order) - 1) / _RANKING_RISK
    ranks: dict[str, int] = {}
    rank = 1
    for index, name in enumerate(order):
        pairs = ((worse, better) for worse in order[index:] for better in order[:index])
        if all(separates(scores[worse], scores[better], threshold) for worse, better in pairs):
            rank = index + 1
        ranks[name] = rank
    return ranks
