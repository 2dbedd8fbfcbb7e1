"""The bias detector and the user's scorers, put to mirrored replies."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

import msgspec

from modelvouch.config.loading import Config
from modelvouch.config.rollout import RolloutSettings
from modelvouch.config.scorers import ScorerSettings
from modelvouch.gateway.proxy.call import Call, Ids, fresh_id
from modelvouch.gateway.proxy.config import ProxySetup
from modelvouch.judging.asking import judge_request, redact_replies
from modelvouch.judging.bias.detector import BiasDetector, open_detector
from modelvouch.judging.scorers import Scorer, ScorerFailed
from modelvouch.quality.metrics.own import SCORER
from modelvouch.quality.pair import Pair, reply_text
from modelvouch.telemetry.logs import warn
from modelvouch.wire.chat import Body, Message
from modelvouch.wire.protocols.openai.request import encode

_AT_ONCE = 32
_CALLS: ContextVar[list[Call]] = ContextVar("calls")


class BiasScorer:
    def __init__(
        self, setup: ProxySetup, send: Callable[[str, Call], Awaitable[str | None]]
    ) -> None:
        """`send` puts a call to the endpoint of that name, and returns the reply's text."""
        self._setup, self._send = setup, send
        self._settings = setup.config.settings.eval.bias
        self._detector: BiasDetector | None = None
        self._opening, self._places = asyncio.Lock(), asyncio.Semaphore(_AT_ONCE)

    async def score(self, pair: Pair, request: Body) -> float:
        """Label both answers, and return the cost of that. When it is behind, pairs are skipped."""
        if self._places.locked():
            return 0.0
        async with self._places:
            async with self._opening:
                arguments = self._settings, self._setup.config.folder, self._ask
                self._detector = self._detector or await asyncio.to_thread(
                    open_detector, *arguments
                )
            _CALLS.set(calls := list[Call]())
            texts = [reply_text(each.choices[0]) for each in pair.sides]  # With any thinking.
            detector = self._setup.policy.detector
            redacted = await asyncio.to_thread(redact_replies, detector, request, texts)
            if self._detector:
                pair.reference.bias, pair.candidate.bias = await self._detector.detect(redacted)
        return sum(call.cost for call in calls)

    async def _ask(self, key: str, messages: list[Message]) -> str | None:
        name = self._settings.judge or ""
        body = encode(judge_request(messages), name)
        call = Call(
            body=body, size=len(msgspec.json.encode(body)), ids=Ids(fresh_id()), mode="judge"
        )
        _CALLS.get().append(call)
        return await self._send(name, call) if name else None


class Scorers:
    """Their processes outlive a reload, unless their settings change."""

    def __init__(self) -> None:
        self._settings: dict[str, ScorerSettings] = {}
        self._scorers: dict[ScorerSettings, tuple[Scorer, asyncio.Semaphore]] = {}
        self._problems: set[tuple[str, str]] = set()  # that have been logged

    def apply(self, config: Config, rollout: RolloutSettings) -> None:
        self._settings |= config.settings.scorers(rollout)
        for each in set(self._settings.values()) - self._scorers.keys():
            self._scorers[each] = Scorer(each, config.folder), asyncio.Semaphore(_AT_ONCE)

    async def score(self, gate: str, request: Body, pair: Pair) -> bool:
        """Whether the pair was put to the scorer. When it is behind, pairs are skipped."""
        scorer, places = self._scorers[self._settings[name := gate.removeprefix(SCORER)]]
        if places.locked():
            return False
        async with places:
            try:
                pair.scores[name] = await scorer.score(request, pair)
            except ScorerFailed as error:
                if (name, str(error)) not in self._problems:
                    self._problems.add((name, str(error)))
                    warn("scorer_failed", scorer=name, detail=str(error))
        return True

    async def close(self) -> None:
        for scorer, _ in self._scorers.values():
            await scorer.close()
