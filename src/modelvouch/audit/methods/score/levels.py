"""What is bet on for each way of sampling, and how far a faithful host may be."""

from enum import StrEnum
from typing import NamedTuple

from modelvouch.audit.plan import SAME_MODEL, SAME_PRECISION
from modelvouch.stats.choices import Sampler

_COOL_BELOW = 0.3  # Under this, honest noise matters as much as the temperature.
# For text that is sharper than was asked for. A temperature of 0.9 for 1 gives about -0.35.
COLD_TOLERANCE, COLD_LIMIT = -0.04, -0.25
HEAD_LIMIT = 0.25  # The likeliest tokens alone say less than the whole.


class Group(StrEnum):
    """Replies that are judged together."""

    GREEDY = "greedy answers"
    COOL = "answers at a temperature under 0.3"
    SAMPLED = "sampled answers"
    OPEN = "answers at the host's own temperature"

    @property
    def is_greedy(self) -> bool:
        return self in (Group.GREEDY, Group.COOL)


def group_of(sampler: Sampler | None) -> Group:
    if sampler is None:
        return Group.OPEN
    if not sampler.temperature:
        return Group.GREEDY
    return Group.COOL if sampler.temperature < _COOL_BELOW else Group.SAMPLED


class Bounds(NamedTuple):
    tolerance: float
    limit: float


# For greedy replies, and for sampled ones. Each is on a ladder of `stats.choices`.
_LEVELS = {
    SAME_PRECISION: (Bounds(0.08, 0.113), Bounds(0.015, 0.06)),
    "8-bit": (Bounds(0.38, 0.538), Bounds(0.15, 0.3)),
    SAME_MODEL: (Bounds(0.538, 0.761), Bounds(0.3, 0.5)),
}
_COARSE_LIMITS = (0.453, 0.2)
LEVEL_NAMES = tuple(_LEVELS)


def bounds_for(level: str, group: Group) -> Bounds:
    return _LEVELS[level][not group.is_greedy]


def coarse_limit(group: Group) -> float:
    """For traffic that cannot show precision. It still rules out another model."""
    return _COARSE_LIMITS[not group.is_greedy]
