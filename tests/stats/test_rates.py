from itertools import product

import pytest

from modelvouch.stats.rates import PairedRates, rate_interval


@pytest.mark.parametrize("first", [0.0, 0.01, 0.1, 0.5, 0.9])
@pytest.mark.parametrize("share", [1, 0.5])
def test_the_bet_is_never_favourable_while_the_second_fails_no_more_often(first, share):
    expected = 0.0
    for a, b in product([False, True], repeat=2):
        rates = PairedRates()
        rates.add(a, b)
        second = share * first
        expected += (first if a else 1 - first) * (second if b else 1 - second) * rates.wealth
    assert expected <= 1 + 1e-12


def test_a_side_that_always_fails_is_shown_up_in_a_few_trials():
    rates = PairedRates()
    for _ in range(7):
        rates.add(False, True)
    assert rates.wealth > 2500


def test_no_failure_in_thirty_still_leaves_room_for_some():
    rate, low, high = rate_interval([False] * 30)
    assert (rate, low) == (0, 0)
    assert 1 - 0.05 ** (1 / 30) < high < 0.15
