"""Comparing the two sides request by request, until one of two bets is won."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from modelvouch.audit.methods.checks.case import CheckContext, CheckOutcome, NotTested
from modelvouch.audit.results import Check, Example, Finding, Kind
from modelvouch.runs.asking import Stopped, together
from modelvouch.stats.betting import STAKES, pays

T = TypeVar("T")
BATCH = 5
_PASS_THRESHOLD = 20
_LOG_RATIO_CAP = 0.7
_SUSPECT = 1.5  # standard errors beyond the tolerance


class Pair(NamedTuple):
    """One measurement of each side."""

    reference: float
    candidate: float
    example: Example | None = None


@dataclass
class Contest:
    """Each bet's payoffs are -1 or more, and average at most 0 unless its claim is true."""

    risk: float
    tolerance: float
    limit: float
    fewest_to_pass: int = 1
    stakes: tuple[float, ...] = STAKES  # for a fail
    suspect_past: float = _SUSPECT
    pairs: list[Pair] = field(default_factory=list)
    for_fail: list[float] = field(default_factory=list)
    for_pass: list[float] = field(default_factory=list)

    def add_hits(self, pair: Pair, *, may_accuse: bool = True) -> None:
        """Scores from 0 to 1. The bounds are on the share of the reference's mean that is lost."""
        self.pairs.append(pair)
        self.for_fail.append(((1 - self.tolerance) * pair.reference - pair.candidate) * may_accuse)
        self.for_pass.append(pair.candidate / (1 - self.limit) - pair.reference)

    def add_sizes(self, pair: Pair) -> None:
        """Positive amounts. The bounds are on the candidate's over the reference's.

        For equal hosts the log of that ratio is symmetric about 0, whatever the amounts' shape.
        """
        self.pairs.append(pair)
        ratio, way = pair.candidate / pair.reference, math.copysign(1, self.limit - self.tolerance)
        self.for_fail.append(way * capped_log(ratio / self.tolerance))
        self.for_pass.append(way * capped_log(self.limit / ratio))

    @property
    def is_suspect(self) -> bool:
        return lean(self.for_fail) > self.suspect_past

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        """Between the tolerance and the limit both bets can win, and the one for a pass sooner."""
        if pays(self.for_fail, 1 / self.risk, stakes=self.stakes):
            return "fail"
        passes = pays(self.for_pass, _PASS_THRESHOLD, self.fewest_to_pass) and not self.is_suspect
        return "pass" if passes else "inconclusive"

    @property
    def is_settled(self) -> bool:
        """A host that has so far done worse than the tolerance is asked more before it passes."""
        verdict = self.verdict
        return verdict == "fail" or (verdict == "pass" and sum(self.for_fail) <= 0)

    @property
    def totals(self) -> tuple[float, float]:
        """The candidate's and the reference's."""
        return sum(e.candidate for e in self.pairs), sum(e.reference for e in self.pairs)

    @property
    def ratio(self) -> float:
        """The geometric mean, for amounts."""
        logs = [math.log(each.candidate / each.reference) for each in self.pairs]
        return math.exp(sum(logs) / len(logs))

    def outcome(self, name: str, seen: str, kind: Kind, lead: str, ruled_out: str) -> CheckOutcome:
        verdict = self.verdict
        summary = {
            "fail": f"{lead} {seen}",
            "pass": f"{seen} That rules out {ruled_out}.",
            "inconclusive": f"{seen} That is neither close enough nor far enough.",
        }[verdict]
        check = Check(name=name, verdict=verdict, summary=summary, samples=len(self.pairs))
        if verdict != "fail":
            return CheckOutcome(check)
        worst = self.pairs[self.for_fail.index(max(self.for_fail))].example
        examples = [worst] if worst else []
        return CheckOutcome(check, [Finding(kind=kind, summary=summary, examples=examples)])


def lean(payoffs: Sequence[float]) -> float:
    """About how many standard errors their sum is above 0."""
    return sum(payoffs) / math.sqrt(1 + sum(each * each for each in payoffs))


def capped_log(ratio: float) -> float:
    return max(-1.0, min(1.0, math.log(ratio) / _LOG_RATIO_CAP))


async def sample(
    case: CheckContext,
    step: Callable[[int], Awaitable[T]],
    take: Callable[[Sequence[T]], bool],
    *,
    most: int,
    recorded: int,
) -> None:
    """Hand batches of steps to `take` until it says enough. A few steps may go unanswered."""
    problems: list[NotTested | Stopped] = []

    async def attempt(number: int) -> T | NotTested | Stopped:
        try:
            return await step(number)
        except (NotTested, Stopped) as problem:
            return problem

    most = min(most, recorded) if case.recording or case.from_recording else most
    for start in range(0, most, BATCH):
        end = min(most, start + BATCH)
        done = await together(map(attempt, range(start, end)))
        problems += [each for each in done if isinstance(each, NotTested | Stopped)]
        if len(problems) > 2 + end / 5 or len(problems) == end:
            raise problems[-1]
        enough = take([each for each in done if not isinstance(each, NotTested | Stopped)])
        if enough and not case.recording:
            return
