"""Noise on logits, scaled by its effect on the margin between the two likeliest tokens."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from modelvouch.simulator.faults import JitterShape

Floats = NDArray[np.float64]

_SPIKE_NATS = 3.0
_STEPS_PER_DRAW = 48


def on_margin(draws: Floats) -> Floats:
    """Turn rows of independent draws into noise for logits that are sorted best first.

    The top margin moves by exactly the row's first draw, whatever its distribution. The best
    token's lead over each other token moves with the same variance.
    """
    noise = draws * (math.sqrt(3) / 2)
    noise[:, 0] = draws[:, 0] / 2
    noise[:, 1] = -noise[:, 0]
    return noise


def jitter_rows(
    random: np.random.Generator, shape: JitterShape, scale: float, *, prompt_key: int, width: int
) -> Iterator[Floats]:
    """Yield fresh noise for one step after another."""
    size = (_STEPS_PER_DRAW, width)
    if shape == "per_prompt":
        scale *= np.random.default_rng(prompt_key).lognormal()
    while True:
        match shape:
            case "gaussian" | "per_prompt":
                draws = random.normal(0, scale, size)
            case "t4":
                draws = scale * random.standard_t(4, size)
            case "laplace":
                draws = random.laplace(0, scale, size)
            case "spikes":
                struck = random.random((_STEPS_PER_DRAW, 1)) < scale
                draws = random.normal(0, _SPIKE_NATS, size) * struck
        yield from on_margin(draws)
