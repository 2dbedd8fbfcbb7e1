"""The verdict that a host's scored replies come to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from modelvouch.audit.methods.score.levels import Group, bounds_for, coarse_limit
from modelvouch.audit.methods.score.readings import Reading
from modelvouch.audit.methods.score.splits import MOST_SPLITS, Split, splits_of
from modelvouch.audit.methods.score.standing import CONFIDENCE, Standing, shows_a_penalty
from modelvouch.audit.plan import SAME_MODEL, SAME_PRECISION
from modelvouch.audit.results import Verdict

SPLITS_SHARE_OF_RISK = 0.2
_MOST_SUSPICION = math.log(4)  # that a pass may leave standing, in any group


@dataclass(frozen=True, kw_only=True)
class Rules:
    level: str
    level_asked: bool
    risk: float  # of a wrong fail
    groups: int  # that share the risks. It is known from the requests, before any is scored


@dataclass(frozen=True)
class Trial:
    readings: Sequence[Reading]
    rules: Rules
    is_split: bool = False  # whether parts of it are judged too
    penalised: frozenset[Group] | None = None  # for a part: what the whole shows

    @cached_property
    def standings(self) -> list[Standing]:
        """The largest group first."""
        found = []
        for group in Group:
            if readings := [each for each in self.readings if each.group is group]:
                known = self.penalised
                is_penalised = shows_a_penalty(readings) if known is None else group in known
                bounds = bounds_for(self.rules.level, group)
                found.append(Standing(group, readings, bounds, is_penalised))
        return sorted(found, key=lambda each: -len(each.readings))

    @cached_property
    def parts(self) -> list[tuple[Split, "Trial"]]:
        rules = self.rules
        risk = rules.risk * SPLITS_SHARE_OF_RISK / MOST_SPLITS
        own = Rules(
            level=rules.level, level_asked=rules.level_asked, risk=risk, groups=rules.groups
        )
        penalised = frozenset(each.group for each in self.standings if each.is_penalised)
        splits = splits_of(self.readings) if self.is_split else ()
        return [(each, Trial(each.readings, own, penalised=penalised)) for each in splits]

    @property
    def fail_at(self) -> float:
        risk = self.rules.risk * (1 - SPLITS_SHARE_OF_RISK * self.is_split)
        return math.log(self.rules.groups / risk)

    @property
    def pass_at(self) -> float:
        return math.log(self.rules.groups * CONFIDENCE)

    @cached_property
    def accused(self) -> Standing | None:
        """The replies that fail it, which may be those of one part."""
        failed = [each for each in self.standings if each.for_fail.max() >= self.fail_at]
        failed = failed or list(filter(None, (part.accused for _, part in self.parts)))
        return max(failed, key=lambda each: each.for_fail.max(), default=None)

    def shown(self, standing: Standing) -> tuple[str, float] | None:
        """The level and the limit that these replies pass at."""
        tests = [(self.rules.level, standing.bounds.limit)]
        if self.rules.level == SAME_PRECISION and not self.rules.level_asked:
            tests.append((SAME_MODEL, coarse_limit(standing.group)))
        return next((e for e in tests if standing.for_pass(e[1])[-1] >= self.pass_at), None)

    @cached_property
    def passed(self) -> list[tuple[Standing, str, float]]:
        """With the level and the limit of each, the sharpest first."""
        found = [(each, *shown) for each in self.standings if (shown := self.shown(each))]
        return sorted(found, key=lambda each: each[1] != self.rules.level)

    @property
    def is_suspect(self) -> bool:
        is_here = any(each.suspicion > _MOST_SUSPICION for each in self.standings)
        return is_here or any(
            each.suspicion >= part.fail_at for _, part in self.parts for each in part.standings
        )

    @cached_property
    def verdict(self) -> Verdict:
        if self.accused:
            return Verdict.FAIL
        covered = sum(len(each.readings) for each, *_ in self.passed)
        is_shown = covered and 2 * covered >= len(self.readings) and not self.is_suspect
        return Verdict.PASS if is_shown else Verdict.INCONCLUSIVE

    @property
    def main(self) -> Standing:
        """The replies that say most."""
        return self.accused or (self.passed[0][0] if self.passed else self.standings[0])

    def owner_of(self, standing: Standing) -> "Trial":
        """This trial, or that of the part which the standing is of."""
        trials = (self, *(part for _, part in self.parts))
        return next(trial for trial in trials if any(e is standing for e in trial.standings))

    @property
    def failed_after(self) -> int | None:
        """How many replies it took."""
        if not (accused := self.accused):
            return None
        needed = self.owner_of(accused).fail_at
        last = accused.readings[int((accused.for_fail >= needed).argmax())]
        return 1 + self.readings.index(last)
