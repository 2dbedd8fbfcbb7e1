"""What the bets on some replies add up to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelvouch.audit.methods.score.levels import (
    COLD_LIMIT,
    COLD_TOLERANCE,
    HEAD_LIMIT,
    Bounds,
    Group,
    coarse_limit,
)
from modelvouch.audit.methods.score.readings import Reading
from modelvouch.audit.results import Effect
from modelvouch.stats.betting import BELOW, Floats, log_mean
from modelvouch.stats.choices import (
    MOST_TILT,
    NOISES,
    TILTS,
    Gains,
    noise_estimate,
    shuns_repeats,
    tilt_estimate,
)

CONFIDENCE = 20.0  # of each end of an interval
SWAPPED_SHARE = 0.1  # A pass on greedy replies rules out that so many are far off.
_FAR_OFF = math.log(4)  # what such a reply gains a bet


@dataclass(frozen=True, eq=False)
class Standing:
    """Of replies in one group. Paths are of log wealth, after each reply."""

    group: Group
    readings: Sequence[Reading]
    bounds: Bounds
    is_penalised: bool

    @cached_property
    def _views(self) -> list[tuple[Gains, ...]]:
        each = (r.fresh_gains if self.is_penalised else r.gains for r in self.readings)
        return list(zip(*each, strict=True))

    @property
    def _ladder(self) -> Floats:
        return NOISES if self.group.is_greedy else TILTS

    def _gains(self, view: int, side: str, bound: float) -> Floats:
        rung = abs(self._ladder - bound).argmin()
        return np.array([getattr(each, side)[rung] for each in self._views[view]])

    @cached_property
    def _accusations(self) -> dict[str, Floats]:
        tolerance = self.bounds.tolerance
        bets = {
            "whole": self._gains(-1, "above", tolerance),
            "rare": self._gains(-1, "rare", tolerance),
        }
        if not self.group.is_greedy:
            bets["head"] = self._gains(0, "above", tolerance)
        if self.group is Group.SAMPLED:
            bets["cold"] = self._gains(0, "below", COLD_TOLERANCE)
        return bets

    @cached_property
    def _is_sound(self) -> Floats:
        return np.array([[not each.doubt] for each in self.readings], dtype=float)

    @cached_property
    def _is_whole(self) -> Floats:
        views = zip(self._views[0], self._views[-1], strict=True)
        return np.array([[head is not whole] for head, whole in views], dtype=float)

    @cached_property
    def for_fail(self) -> Floats:
        return log_mean((np.hstack([*self._accusations.values()]) * self._is_sound).cumsum(axis=0))

    @cached_property
    def suspicion(self) -> float:
        """The evidence for a fail as it stands, with the doubtful replies too."""
        return float(log_mean(np.hstack([*self._accusations.values()]).sum(axis=0)))

    @cached_property
    def charge(self) -> str:
        """The kind of bet that has done best."""
        best = {
            name: (gains * self._is_sound).cumsum(axis=0).max()
            for name, gains in self._accusations.items()
        }
        return max(best, key=best.__getitem__)

    @cached_property
    def far_off(self) -> list[bool]:
        return [bool(each > _FAR_OFF) for each in self._accusations["rare"][:, 0]]

    @property
    def worst(self) -> list[Reading]:
        """The replies that are beyond doubt, the most damning first."""
        charges = self._accusations["cold" if self.charge == "cold" else "whole"].sum(axis=1)
        order = (self.readings[n] for n in np.argsort(-charges, kind="stable"))
        return [each for each in order if not each.doubt]

    def for_pass(self, limit: float) -> Floats:
        """Every one of these must be shown, so the weakest counts."""
        bets, coarse = [self._gains(-1, "below", limit)], coarse_limit(self.group)
        if self.group.is_greedy:
            bets.append(BELOW.log_gains(self.far_off, SWAPPED_SHARE))
        else:
            bets += [
                self._gains(0, "below", max(limit, HEAD_LIMIT)),
                self._gains(0, "above", COLD_LIMIT),
            ]
            if limit < coarse:  # Only the whole shows precision, and a cut would hide it there.
                bets.append(self._gains(-1, "above", -limit) * self._is_whole)
        weakest: Floats = np.min([log_mean(each.cumsum(axis=0)) for each in bets], axis=0)
        return weakest

    def effect(self, *, whole: bool = False) -> Effect:
        view, ladder = self._views[-whole], self._ladder
        above, below = (
            log_mean(np.sum([getattr(each, side) for each in view], axis=0)) >= math.log(CONFIDENCE)
            for side in ("above", "below")
        )
        fit = np.sum([each.fit for each in view], axis=0)
        is_greedy = self.group.is_greedy
        estimate = noise_estimate(fit) if is_greedy else tilt_estimate(fit)
        low = ladder[above].max(initial=0.0 if is_greedy else -MOST_TILT)
        return Effect(
            name="noise" if is_greedy else "flattening",
            estimate=round(estimate, 4),
            low=round(min(float(low), estimate), 4),
            high=round(max(float(ladder[below].min(initial=MOST_TILT)), estimate), 4),
        )


def shows_a_penalty(readings: Sequence[Reading]) -> bool:
    return any(map(shuns_repeats, np.sum([each.crossings for each in readings], axis=0)))
