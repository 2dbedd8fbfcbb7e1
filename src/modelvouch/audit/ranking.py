"""Ordering candidates by their scores on the same prompts, without ordering noise."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from modelvouch.stats.betting import separates


def rank_by_score(scores: Mapping[str, Sequence[float]]) -> dict[str, int]:
    """Lowest mean first. A candidate shares the rank above unless shown worse than its leader.

    Over all pairs, two equal candidates are separated with probability at most 5%.
    """
    threshold = 20 * len(scores) * (len(scores) - 1)
    ranks: dict[str, int] = {}
    leader = None
    for place, name in enumerate(sorted(scores, key=lambda each: fmean(scores[each])), start=1):
        if leader is None or separates(scores[name], scores[leader], threshold):
            leader, ranks[name] = name, place
        else:
            ranks[name] = ranks[leader]
    return ranks
