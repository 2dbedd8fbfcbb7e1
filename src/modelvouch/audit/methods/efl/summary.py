"""From a route's runs to the result that reports show."""

from dataclasses import dataclass

import numpy as np

from modelvouch.audit.methods.efl.sequences import SequenceRun, Sequences
from modelvouch.audit.methods.examples import contrast
from modelvouch.audit.methods.sampling.verdicts import PASS_RISK, Band, Ruling
from modelvouch.audit.results import Example, MethodResult
from modelvouch.stats.efl import Surprise, measure, simulate_excess, two_sided_p

_EXAMPLES = 2
_REPEATED = "It gave one long sampled answer twice, word for word."


@dataclass(frozen=True, kw_only=True)
class RunScore:
    index: int
    surprise: Surprise
    p_value: float


@dataclass(frozen=True, kw_only=True)
class RouteScore:
    """P-values are two-sided, against a route that matches the reference exactly."""

    runs: list[RunScore]
    surprise: Surprise
    p_value: float

    @property
    def upper_tail(self) -> dict[str, float]:
        """A mean can hide a few bad runs. The p-value is the worst run's, times their number."""
        deviations = [run.surprise.deviation for run in self.runs]
        return {
            "deviation_p90": float(np.quantile(deviations, 0.9)),
            "deviation_max": max(deviations),
            "abs_z_max": max(abs(run.surprise.z or 0) for run in self.runs),
            "p_value": min(1.0, len(self.runs) * min(run.p_value for run in self.runs)),
        }


def score_route(route: Sequences, seed: int) -> RouteScore | None:
    random = np.random.default_rng(abs(seed))
    runs, positions, nulls = [], [], []
    for index, run in enumerate(route.runs):
        if run.scored:
            surprise = measure(run.scored.positions)
            nulls.append(simulate_excess(run.scored.positions, random))
            p_value = two_sided_p(nulls[-1], surprise.excess)
            runs.append(RunScore(index=index, surprise=surprise, p_value=p_value))
            positions += run.scored.positions
    if not runs:
        return None
    whole = measure(positions)
    return RouteScore(
        runs=runs, surprise=whole, p_value=two_sided_p(np.sum(nulls, 0), whole.excess)
    )


def summarise(
    route: Sequences,
    score: RouteScore | None,
    ruling: Ruling,
    band: Band,
    risks: tuple[float, float],
    details: dict[str, object],
) -> MethodResult:
    unanswered, shift = len(route.runs) - len(route.valid()), route.shift()
    if score is None or shift.estimate is None:
        return ruling.unmeasured(unanswered, route.stopped)
    count = len(score.runs)
    seen = (
        f"Over {shift.tokens} tokens in {count} sequences, the reference finds its text "
        f"{'less' if shift.estimate < 0 else 'more'} surprising than expected by a shift of "
        f"{abs(shift.estimate):.2f}."
    )
    ruled_out = (
        f"a shift of {band.limit:g} that all its requests share, and a gross fault in "
        f"{1 - PASS_RISK ** (1 / count):.0%} or more of them"
    )
    worst = sorted(score.runs, key=lambda run: -abs(run.surprise.z or 0))[:_EXAMPLES]
    return MethodResult(
        verdict=ruling.verdict,
        reason=_REPEATED if ruling.cached else ruling.reason(band, seen=seen, ruled_out=ruled_out),
        samples=count,
        unanswered=unanswered,
        effect=route.effect(risks),
        tolerance=band.tolerance,
        limit=band.limit,
        examples=[_example(route.runs[run.index], run) for run in worst],
        details={
            **details,
            "tokens": shift.tokens,
            "signed_shift": shift.estimate,
            "z": score.surprise.z,
            "p_value": score.p_value,
            "upper_tail": score.upper_tail,
            "direct": route.direct.details,
        },
    )


def _example(run: SequenceRun, score: RunScore) -> Example:
    surprise = score.surprise
    tokens = len(surprise.losses)
    return contrast(
        run.messages,
        f"[expects a loss of {sum(surprise.entropies) / tokens:.2f} nats a token]",
        run.text,
        f"This text's loss is {sum(surprise.losses) / tokens:.2f} nats a token over {tokens} "
        f"tokens (Z = {surprise.z or 0:+.1f}).",
        "efl",
    )
