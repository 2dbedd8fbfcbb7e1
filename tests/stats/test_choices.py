"""Bets on a host's choices of token, where its chances are known exactly."""

import numpy as np
import pytest

from modelvouch.stats.choices import Choices, Sampler, tilt_estimate, whole_gains


@pytest.mark.parametrize("temperature", [0.7, 1.0, 1.2, 1.5])
def test_a_faithful_top_p_never_looks_flatter_than_was_asked(temperature):
    rng = np.random.default_rng(0)
    logprobs = np.sort(4.5 * rng.normal(size=500))[::-1]
    logprobs -= np.logaddexp.reduce(logprobs)
    chances = np.exp(logprobs / temperature)
    chances *= chances.cumsum() - chances < 0.9 * chances.sum()
    picks = chances.cumsum().searchsorted(np.linspace(0, chances.sum(), 2000, endpoint=False))
    choices = Choices(np.tile(logprobs[:20], (len(picks), 1)), logprobs[picks], picks.clip(max=20))
    assert tilt_estimate(whole_gains(choices, Sampler(temperature, 0.9)).fit) < 0.015
