"""Error rates, on replies drawn afresh from known chances. Each is capped and scored as real."""

import numpy as np
import pytest

from benchmarks.scoring.promises import CASES, play
from modelvouch.audit.methods.score.trial import Trial
from modelvouch.audit.results import Verdict


def verdicts(case, audits, replies):
    return [play(CASES[case], replies, seed).verdict for seed in range(audits)]


@pytest.mark.parametrize(
    "case", ["greedy, at the tolerance", "sampled, at the tolerance", "top-k and top-p"]
)
def test_a_host_within_the_tolerance_is_seldom_failed(case):
    assert verdicts(case, 20, 40).count(Verdict.FAIL) <= 1


@pytest.mark.parametrize(
    ("case", "replies"), [("greedy, at the limit", 50), ("greedy, 10% swapped", 50)]
)
def test_a_host_at_the_limit_seldom_passes_as_the_same_precision(case, replies):
    trials = [play(CASES[case], replies, seed, level_asked=True) for seed in range(20)]
    assert [each.verdict for each in trials].count(Verdict.PASS) <= 1


def test_a_faithful_greedy_host_passes():
    assert verdicts("greedy, honest", 10, 50).count(Verdict.PASS) >= 9


@pytest.mark.parametrize("case", ["greedy, another model", "sampled, another model"])
def test_one_reply_never_fails_a_host_and_a_few_do(case):
    long = play(CASES[case], 1, 0, tokens=3000)
    assert long.verdict is Verdict.INCONCLUSIVE
    assert play(CASES[case], 8, 0).verdict is Verdict.FAIL


@pytest.mark.parametrize("case", ["greedy, at the tolerance", "sampled, at the tolerance"])
def test_at_the_tolerance_no_bet_on_a_fail_gains_on_average(case):
    trial = play(CASES[case], 400, 0, tokens=32)
    [standing] = trial.standings
    rules = trial.rules
    wealths = np.exp([Trial([each], rules).standings[0].suspicion for each in standing.readings])
    assert wealths.mean() <= 1 + 2 * wealths.std() / np.sqrt(len(wealths))
