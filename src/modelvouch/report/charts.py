"""Where the marks of each chart go. Templates draw them as inline SVG."""

import math
from dataclasses import dataclass

from modelvouch.audit.results import Trail


@dataclass(frozen=True)
class RootAxis:
    """Percent of the width on a square-root scale, which keeps a small tolerance readable."""

    top: float

    def __call__(self, value: float) -> float:
        return round(3 + 94 * math.sqrt(min(1.0, max(0.0, value / self.top))), 2)

    @property
    def ticks(self) -> list[float]:
        return [float(f"{share * self.top:.2g}") for share in (0, 0.05, 0.2, 0.5, 1)]


@dataclass(frozen=True, kw_only=True)
class TrailChart:
    """Both lines are drawn as shares of the evidence that their verdict takes."""

    LEFT, RIGHT, TOP, BOTTOM = 76, 628, 12, 140

    for_fail: str
    for_pass: str
    verdict_y: float
    start_y: float
    ticks: list[tuple[float, int]]


_LOWEST_SHARE, _HIGHEST_SHARE = -1.0, 1.5


def trail_chart(trail: Trail) -> TrailChart:
    samples = len(trail.for_fail)
    frame = TrailChart

    def x(sample: int) -> float:
        return round(frame.LEFT + (frame.RIGHT - frame.LEFT) * sample / max(1, samples), 1)

    def y(share: float) -> float:
        clipped = min(_HIGHEST_SHARE, max(_LOWEST_SHARE, share))
        height = (clipped - _LOWEST_SHARE) / (_HIGHEST_SHARE - _LOWEST_SHARE)
        return round(frame.BOTTOM - (frame.BOTTOM - frame.TOP) * height, 1)

    def points(path: list[float], needed: float) -> str:
        return " ".join(f"{x(n)},{y(value / needed)}" for n, value in enumerate([0, *path]))

    step = next(s * 10**e for e in range(9) for s in (1, 2, 5) if samples <= 8 * s * 10**e)
    return TrailChart(
        for_fail=points(trail.for_fail, trail.fail_at),
        for_pass=points(trail.for_pass, trail.pass_at),
        verdict_y=y(1),
        start_y=y(0),
        ticks=[(x(sample), sample) for sample in range(0, samples + 1, step)],
    )
