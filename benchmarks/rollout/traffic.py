"""Paired traffic with heavy tails, sessions, a daily swing and an outage of both endpoints."""

import math
from dataclasses import dataclass

import numpy as np

from modelvouch.config.rollout import DAY
from modelvouch.rollout.observations import Observation, Outcome, Side, Speed

_TURNS = 3  # of a session, on average
_P95_OF_THE_SHAPE = 2.05  # of the product of the three random factors below
_OUTAGE = (2.5 * 3600, 2.75 * 3600)  # since the rollout began


@dataclass(frozen=True)
class Fault:
    """The candidate's."""

    errors: float = 0.0
    slower: float = 1.0  # times
    delay: float = 0.0  # seconds
    dearer: float = 1.0
    hangs: bool = False


@dataclass
class Traffic:
    pairs_per_second: float
    p95_seconds: float
    random: np.random.Generator
    swings: bool = True

    def between(
        self, start: float, end: float, epoch: str, fault: Fault, patience: float
    ) -> list[tuple[float, Observation]]:
        """Each observation, and when it is ready. A session's turns come together."""
        random = self.random
        load = 1 + 0.5 * math.sin(2 * math.pi * start / DAY) * self.swings
        count = random.poisson(self.pairs_per_second * load * (end - start))
        sessions = np.cumsum(random.random(count) < 1 / _TURNS)
        # The request's length is shared. Each side has its own luck, and its own mood per session.
        moods = random.normal(0, 0.12, (count + 1, 2))[sessions]
        shape = random.normal(0, 0.35, (count, 1)) + moods + 0.15 * random.standard_t(3, (count, 2))
        seconds = np.exp(shape) * self.p95_seconds / _P95_OF_THE_SHAPE * load**0.5
        seconds[:, 1] = math.inf if fault.hangs else seconds[:, 1] * fault.slower + fault.delay
        is_out = self.swings and _OUTAGE[0] <= start < _OUTAGE[1]
        errors = random.random((count, 2)) < np.add([0, fault.errors], 0.7 if is_out else 0.001)
        # Some sessions make a model quote a number or refuse, turn after turn.
        quoting = random.random((count + 1, 1)) < 0.09
        pii = (quoting ^ (random.random((count + 1, 2)) < 0.02))[sessions]
        refusals = (random.random((count + 1, 2)) < 0.003)[sessions]
        costs = np.exp(random.normal(0, 0.1, (count, 2))) * [1, fault.dearer]
        times = np.sort(random.uniform(start, end, count)) + np.minimum(
            seconds.max(axis=1), patience
        )
        late = errors | (seconds >= patience)
        columns = (
            sessions,
            times,
            np.minimum(seconds, patience),
            late,
            errors,
            pii,
            refusals,
            costs,
        )
        seen: list[tuple[float, Observation]] = []
        for session, at, took, late, failed, *rest in zip(
            *(each.tolist() for each in columns), strict=True
        ):
            named = {"epoch": epoch, "session": f"{start}/{session}"}
            speed = Speed(**named, seconds=None if any(failed) else took, unanswered=late)
            sides = [
                Side(errors=True)
                if error
                else Side(pii=a, refusals=b, cost=c, tokens=1, tool_calls=False, bias=False)
                for error, a, b, c in zip(failed, *rest, strict=True)
            ]
            seen += [(at, speed)] + [(at, Outcome(**named, sides=sides, agreement=1.0))] * (
                not fault.hangs
            )
        return seen
