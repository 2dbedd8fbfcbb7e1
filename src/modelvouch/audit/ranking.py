"""Ordering candidates by their scores on the same prompts, without ordering noise."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from modelvouch.stats.betting import separates

_RISK = 0.05


def rank_by_score(scores: Mapping[str, Sequence[float]]) -> dict[str, int]:
    """Lowest mean first. A new rank starts only where all below are shown worse than all above.

    So with probability 95%, no candidate ranks below one whose true mean is as high as its own.
    """
    order = sorted(scores, key=lambda name: fmean(scores[name]))
    threshold = len(order) * (len(order) - 1) / _RISK
    ranks: dict[str, int] = {}
    rank = 1
    for index, name in enumerate(order):
        pairs = ((worse, better) for worse in order[index:] for better in order[:index])
        if all(separates(scores[worse], scores[better], threshold) for worse, better in pairs):
            rank = index + 1
        ranks[name] = rank
    return ranks
