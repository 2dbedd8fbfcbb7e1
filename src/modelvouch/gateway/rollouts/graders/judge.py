"""The judge's part in a stage. It proves itself on planted pairs, and then reads a sample.

Whether a pair is in the sample never depends on what it says. Equal pairs cost nothing, and if they
alone were always counted they would dilute the others.
"""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from functools import partial

from modelvouch.config.rollout import DAY
from modelvouch.gateway.proxy.offloading import run_sized
from modelvouch.gateway.rollouts.state import LocalState
from modelvouch.judging.asking import Ask
from modelvouch.judging.pairwise import Shown, judge
from modelvouch.judging.planting import Planter, plant_in_dispute, try_judge
from modelvouch.quality.pair import Pair
from modelvouch.quality.proof import DISPUTED, ENOUGH, EQUAL, FAULTY, LEANING, Count, Proof, Trust
from modelvouch.rollout.observations import Reviewed
from modelvouch.rollout.plan import RolloutPlan
from modelvouch.rollout.states import Standing

_AT_ONCE = 4
_SECONDS_ONCE_SETTLED = 120.0  # between pairs, over all workers
_SECONDS_TO_BE_COUNTED = 10.0  # by when the standing has this worker's planted pairs, or never will
# Real pairs for each planted one of a kind. A loss that may be the judge's own lean calls for more.
_USUALLY, _IF_WORSE, _MOST_PLANTED = 20, 2, 300


class LiveJudge:
    """For one worker. The standing has all workers' counts, a second or two late."""

    def __init__(self, state: LocalState) -> None:
        self._state, self._planter = state, Planter()
        self._busy = 0
        self._proved: tuple[Proof, Trust] | None = None
        self._planted: Counter[tuple[str, str]] = Counter()  # by epoch and kind
        self._read: Counter[int] = Counter()  # by day
        self._began_at = self._planted_at = float("-inf")

    def takes(self, plan: RolloutPlan) -> bool:
        """Whether the next pair is in the sample. Half a day's cap is spread over the day."""
        state, standing = self._state, self._state.standing
        most, today = plan.settings.budget.daily_judged_pairs, int(state.now // DAY)
        left = most - max(self._read[today], standing.judged_today * (standing.day == today))
        if left <= 0 or self._busy >= _AT_ONCE or self._trust.has_failed:
            return False
        gap = (DAY - state.now % DAY) / left
        if standing.judge_pace == "settled":
            gap = max(gap, _SECONDS_ONCE_SETTLED)
        elif standing.judge_pace == "worse" or left > most / 2:
            gap = 0.0
        return state.clock.monotonic() >= self._began_at + gap * state.workers

    @property
    def is_trusted(self) -> bool:
        return not self._trust.problem

    @property
    def _trust(self) -> Trust:
        """Every pair asks, and it seldom changes. A proof can grow in place."""
        proof = self._state.standing.proof
        if not self._proved or self._proved[0] != proof:
            self._proved = deepcopy(proof), proof.trust
        return self._proved[1]

    async def review(
        self, pair: Pair, ask: Ask, showing: Callable[[], Shown], size: int
    ) -> Reviewed:
        """For a pair that it `takes`, and whose replies differ. If it is trusted, it reads that."""
        standing, is_trusted = self._state.standing, self.is_trusted
        self._busy += 1
        try:
            shown = await run_sized(size, showing)
            seed = str(self._state.now)
            planted = await run_sized(size, partial(self._planter.plant, shown, seed))
            self._count(is_trusted)
            if is_trusted:
                pair.judged = await judge(ask, "", shown)
                planted |= await run_sized(
                    size, partial(plant_in_dispute, shown, pair.judged, seed)
                )
            wanted = [each for each in self._wanted(standing) if each in planted]
            self._planted.update((standing.epoch, each) for each in wanted)
            self._count(len(wanted))
            proof = Proof(1, {kind: Count(offered=1) for kind in planted})
            for kind in wanted:
                proof.add(Proof(0, {kind: await try_judge(ask, "", kind, planted[kind])}))
            if wanted:
                self._planted_at = self._state.clock.monotonic()
        finally:
            self._busy -= 1
        pairs = len(wanted) + is_trusted
        reason = pair.judged.reason if pair.judged and pair.judged.net > 0 else ""
        return Reviewed(
            epoch=standing.epoch, pairs=pairs, planted=proof, was_read=is_trusted, reason=reason
        )

    def _count(self, pairs: int) -> None:
        if pairs:
            self._read[int(self._state.now // DAY)] += pairs
            self._began_at = self._state.clock.monotonic()

    def _wanted(self, standing: Standing) -> list[str]:
        """The kinds of planted pair that are short."""
        is_idle = self._state.clock.monotonic() > self._planted_at + _SECONDS_TO_BE_COUNTED
        is_worse, kinds = standing.judge_pace == "worse", []
        for kind in (*FAULTY, DISPUTED, *EQUAL):
            key, counted = (standing.epoch, kind), standing.proof.of(kind).asked
            if counted > self._planted[key] or (is_idle and self._busy == 1):
                self._planted[key] = counted
            one_in = _IF_WORSE if is_worse and kind in LEANING else _USUALLY
            if self._planted[key] < min(_MOST_PLANTED, ENOUGH + standing.judged // one_in):
                kinds.append(kind)
        return kinds
