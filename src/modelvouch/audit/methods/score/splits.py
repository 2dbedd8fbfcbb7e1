"""Parts of a log that are also judged alone: by prompt length, by time, and by kind of request."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from modelvouch.audit.methods.score.readings import Reading

LENGTH, TIME, KIND = "prompt length", "time", "kind"
LONG = "over 8,000 tokens"
_BANDS = ("under 1,000 tokens", "1,000 to 8,000 tokens", LONG)
_BAND_STARTS = (1000, 8000)
_MOST_PERIODS = 8
_PERIODS = [timedelta(hours=each) for each in (1, 6, 24, 48, 7 * 24, 28 * 24, 364 * 24)]
_A_MONDAY = datetime(2001, 1, 1, tzinfo=UTC)
MOST_SPLITS = len(_BANDS) + _MOST_PERIODS + 2


class Split(NamedTuple):
    by: str
    name: str
    readings: list[Reading]


def splits_of(readings: Sequence[Reading]) -> Iterator[Split]:
    """By what was asked and when, never by what was answered."""

    def apart(key: Callable[[Reading], int | None]) -> list[tuple[int, list[Reading]]]:
        parts = defaultdict(list)
        for each in readings:
            if (place := key(each)) is not None:
                parts[place].append(each)
        return sorted(parts.items()) if len(parts) > 1 else []

    for band, part in apart(lambda each: bisect_right(_BAND_STARTS, each.scores.prompt_tokens[1])):
        yield Split(LENGTH, _BANDS[band], part)
    if times := [each.at for each in readings if each.at]:
        span = max(times) - min(times)
        period = next((e for e in _PERIODS if span <= e * (_MOST_PERIODS - 1)), span)
        for number, part in apart(lambda e: (e.at - _A_MONDAY) // period if e.at else None):
            start = _A_MONDAY + number * period
            clock = f" {start:%H:%M} UTC" if period < timedelta(days=1) else ""
            yield Split(TIME, f"from {start:%a %F}{clock}", part)
    for has_tools, part in apart(lambda each: bool(each.request.tools)):
        yield Split(KIND, "with tools" if has_tools else "without tools", part)


def is_long(reading: Reading) -> bool:
    return reading.scores.prompt_tokens[1] >= _BAND_STARTS[-1]
