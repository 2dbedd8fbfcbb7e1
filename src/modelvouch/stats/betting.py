"""Sequential tests, by betting, on the mean of independent scores in [0, 1].

A bettor stakes a fixed fraction of their wealth on each score falling above (or below) a bound, at
odds that are fair if the mean is the bound. Unless the mean really is on that side, wealth is a
nonnegative supermartingale, so by Ville's inequality it ever reaches `t` with probability at most
`1/t`: for any shape of noise, and however often anyone looks. Wealth is averaged over several
fractions and kept in logs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]

_BISECTIONS = 14
STAKES: tuple[float, ...] = (0.25, 0.6, 0.9)


@dataclass(frozen=True)
class BetSide:
    """Which way a bet goes, and the fractions staked."""

    above: bool
    fractions: tuple[float, ...]

    def log_gains(self, scores: ArrayLike, bound: ArrayLike) -> Floats:
        """The log growth of wealth, with a last axis over the fractions."""
        x, m = np.asarray(scores, dtype=float), np.asarray(bound, dtype=float)
        payoff = x / m - 1 if self.above else (m - x) / (1 - m)
        gains: Floats = np.log1p(np.multiply.outer(payoff, self.fractions))
        return gains

    def log_path(self, scores: ArrayLike, bound: float) -> Floats:
        """Log wealth after each score."""
        return log_mean(self.log_gains(scores, bound).cumsum(axis=0))

    def reaches(self, scores: ArrayLike, bound: float, threshold: float) -> bool:
        return bool((self.log_path(scores, bound) >= math.log(threshold)).any())

    def confidence_bound(self, scores: Sequence[float], threshold: float) -> float:
        """The furthest bound beaten: the mean is beyond it, except with probability 1/threshold.

        A lucky start can beat a bound that the scores as a whole do not. Then only the wealth at
        the end counts, which gives a wider bound on the right side of the scores' own mean.
        """
        bound = self._furthest(lambda each: self.reaches(scores, each, threshold))
        if (bound < fmean(scores)) == self.above:
            return bound
        return self._furthest(lambda each: self.log_path(scores, each)[-1] >= math.log(threshold))

    def _furthest(self, beats: Callable[[float], bool]) -> float:
        beaten, standing = (0.0, 1.0) if self.above else (1.0, 0.0)
        for _ in range(_BISECTIONS):
            middle = (beaten + standing) / 2
            if beats(middle):
                beaten = middle
            else:
                standing = middle
        return beaten


# Evidence that the mean is above a bound comes from rare high scores, and evidence that it is
# below from long runs of zeros, which reward bolder stakes.
ABOVE = BetSide(above=True, fractions=(0.05, 0.15, 0.3, 0.6))
BELOW = BetSide(above=False, fractions=(0.5, 0.8, 0.95))
ABOVE_RARE = BetSide(above=True, fractions=(0.03, 0.08, 0.25))
# Under a high bound, high scores are common enough to ruin every bold stake.
BELOW_HIGH_BOUND = BetSide(above=False, fractions=(0.25, *BELOW.fractions))


class Bet:
    """A running bet against one bound, or against an array of bounds at once."""

    def __init__(self, side: BetSide, bound: ArrayLike) -> None:
        self._side = side
        self._bound = bound
        self._best_gain = side.log_gains(float(side.above), bound)
        self._log_wealths = np.zeros_like(self._best_gain)

    def add(self, score: float) -> None:
        self._log_wealths += self._side.log_gains(score, self._bound)

    @property
    def log_wealth(self) -> Floats:
        return log_mean(self._log_wealths)

    def fewest_steps(self, threshold: ArrayLike, *, at_most: int) -> int:
        """How many more scores it takes, at best, to reach the threshold against every bound."""
        steps = np.arange(1, at_most)
        best = log_mean(self._log_wealths + np.multiply.outer(steps, self._best_gain))
        short = (best < np.log(threshold)).reshape(len(steps), -1).any(axis=1)
        return 1 + int(short.sum())


def separates(higher: Sequence[float], lower: Sequence[float], threshold: float) -> bool:
    """Whether paired scores show the first mean to be above the second."""
    shifted = (np.subtract(higher, lower) + 1) / 2
    return BetSide(above=True, fractions=(0.2, 0.5, 0.9)).reaches(shifted, 0.5, threshold)


def pays(
    payoffs: Sequence[float], threshold: float, fewest: int = 1, stakes: tuple[float, ...] = STAKES
) -> bool:
    """Whether payoffs of -1 or more show their mean to be above 0, at `fewest` of them or later."""
    side = BetSide(above=True, fractions=stakes)
    path = side.log_path(np.add(payoffs, 1), 1)[fewest - 1 :]
    return bool((path >= math.log(threshold)).any())


def log_mean(log_wealths: Floats) -> Floats:
    mean: Floats = np.logaddexp.reduce(log_wealths, axis=-1) - math.log(log_wealths.shape[-1])
    return mean
