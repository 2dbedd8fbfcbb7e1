"""The error rates of the bets that the checks of thinking, conditions and swaps share."""

from random import Random

import pytest

from modelvouch.audit.methods.checks.paired import Contest, Pair
from modelvouch.stats.betting import pays


def verdicts(kind, true, tolerance, limit):
    """Each verdict that is reached at any of 200 steps, in each of 200 runs."""
    found = []
    for seed in range(200):
        random, contest = Random(seed), Contest(0.05, tolerance, limit)
        for _ in range(200):
            if kind == "sizes":
                pair = Pair(random.lognormvariate(0, 0.5), true * random.lognormvariate(0, 0.5))
                contest.add_sizes(pair)
            else:
                contest.add_hits(Pair(random.random() < 0.7, random.random() < 0.7 * (1 - true)))
        fails, passes = pays(contest.for_fail, 20), pays(contest.for_pass, 20)
        found += ["fail"] * fails + ["pass"] * passes
    return found


@pytest.mark.parametrize(
    ("kind", "faithful", "tolerance", "limit"),
    [("sizes", 1, 0.9, 0.6), ("sizes", 1, 1.25, 2), ("hits", 0, 0.3, 0.6)],
)
def test_the_three_promises_hold(kind, faithful, tolerance, limit):
    assert verdicts(kind, tolerance, tolerance, limit).count("fail") <= 15
    at_the_limit = verdicts(kind, limit, tolerance, limit)
    assert at_the_limit.count("pass") <= 15 < at_the_limit.count("fail")
    assert verdicts(kind, faithful, tolerance, limit).count("pass") >= 180


def test_a_host_between_the_tolerance_and_the_limit_is_not_hurried_to_a_pass():
    def verdict(seed):
        random, contest = Random(seed), Contest(0.001, 0.3, 0.6)
        while len(contest.pairs) < 80 and not contest.is_settled:
            for _ in range(10):
                contest.add_hits(Pair(1, random.random() < 0.48))
        return contest.verdict

    assert sum(verdict(seed) == "pass" for seed in range(100)) <= 15
