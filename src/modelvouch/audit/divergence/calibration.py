"""Widening the level until an honest host, noise and all, is shown to be within it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from modelvouch.audit.divergence.alignment import Departure
from modelvouch.audit.divergence.answers import Answers, Sample
from modelvouch.audit.divergence.levels import MAX_TOLERANCE, Level
from modelvouch.audit.divergence.reference import Screened
from modelvouch.audit.method import Brief
from modelvouch.runs.asking import Stopped
from modelvouch.stats.betting import BELOW

PROMPTS = 150
_FEWEST_PROMPTS = 30
_FLOORS = (0.1875, 0.25, 0.375, 0.5)


async def calibrate(brief: Brief, control: str, base: Level, threshold: float) -> Level:
    """Score the control on prompts that no candidate is judged on."""
    departures = []
    with (
        closing(Screened(brief, "calibration")) as prompts,
        closing(Answers(brief.asker, control, prompts)) as answers,
    ):
        answers.prefetch(PROMPTS)
        try:
            for index in range(PROMPTS):
                if isinstance(answer := await answers.get(index), Sample):
                    departures.append(answer.departure)
        except Stopped as stopped:
            # A short file is all there will ever be. Any other stop can be resumed.
            if stopped.args != brief.prompts.exhausted().args or len(departures) < _FEWEST_PROMPTS:
                raise
    level = widen(base, departures, threshold)
    if level is None:
        raise Stopped(
            f"{control!r} strays from the reference's answers so often that an unrelated model "
            "could hide in the noise. Use a steadier reference or control."
        )
    return level


def widen(base: Level, departures: Sequence[Departure], threshold: float) -> Level | None:
    """The narrowest level, never below `base`, whose tolerance the control is shown to be under."""
    for level in _wider_levels(base):
        scores = [level.pessimistic_score(departure) for departure in departures]
        if BELOW.reaches(scores, level.tolerance, threshold):
            return level
    return None


def _wider_levels(base: Level) -> Iterator[Level]:
    yield base
    # Small noise is absorbed by a higher floor; frequent large flips need a higher tolerance.
    for floor in _FLOORS:
        if floor > base.floor:
            yield replace(base, floor=floor)
    tolerance = base.tolerance
    while (tolerance := round(tolerance + 0.01, 6)) <= MAX_TOLERANCE:
        yield replace(base, tolerance=tolerance)
