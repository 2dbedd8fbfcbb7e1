"""An `Asker` that calls functions in place of endpoints, under the rules of a real run."""

from collections import Counter
from collections.abc import Callable, Mapping

from modelvouch.runs.asking import Exchange, Stopped, halted
from modelvouch.wire.chat import ChatRequest, Reply
from modelvouch.wire.failures import Failure
from modelvouch.wire.replies import reject

Responder = Callable[[ChatRequest], Reply | Failure]

RETRIES = 2
# Failed items in a row that a real run takes for an outage.
_STREAK_IF_NEVER_ANSWERED = 3
_STREAK = 8


class LocalAsker:
    """Buys each item once, retries, counts every attempt, and halts at a cap or an outage."""

    def __init__(
        self, hosts: Mapping[str, Responder], caps: Mapping[str, int], *, retries: int = RETRIES
    ) -> None:
        self.requests: Counter[str] = Counter()
        self.exchanges: dict[tuple[str, str], Exchange] = {}
        self._hosts = hosts
        self._caps = caps
        self._retries = retries
        self._halts: dict[str, tuple[str, bool]] = {}  # the reason, and whether it is an outage
        self._streaks: Counter[str] = Counter()
        self._answered: set[str] = set()

    async def ask(self, endpoint: str, item: str, request: ChatRequest) -> Exchange:
        if (endpoint, item) not in self.exchanges:
            outcome = self._call(endpoint, request)
            failed = isinstance(outcome, Failure)
            declined = failed and outcome.is_a_refusal and request.tentative
            is_up = request.tentative or endpoint in self._answered
            if not (declined or (failed and outcome.is_all_thought and is_up)):
                self._watch_for_outage(endpoint, outcome)
            self.exchanges[endpoint, item] = Exchange(request=request, outcome=outcome)
        return self.exchanges[endpoint, item]

    def _halted(self, endpoint: str) -> Stopped:
        reason, outage = self._halts[endpoint]
        return halted(endpoint, reason, outage=outage)

    def _call(self, endpoint: str, request: ChatRequest) -> Reply | Failure:
        for _ in range(1 + self._retries):
            if self.requests[endpoint] >= self._caps[endpoint]:
                limit = (
                    f"Endpoint {endpoint!r} reached its limit of {self._caps[endpoint]} requests."
                )
                self._halts.setdefault(endpoint, (limit, False))
            if endpoint in self._halts:
                raise self._halted(endpoint)
            self.requests[endpoint] += 1
            outcome = self._hosts[endpoint](request)
            if isinstance(outcome, Reply):
                outcome = reject(request, outcome) or outcome
            if isinstance(outcome, Reply) or not outcome.retryable:
                break
        return outcome

    def _watch_for_outage(self, endpoint: str, outcome: Reply | Failure) -> None:
        if isinstance(outcome, Reply) or outcome.is_about_the_prompt:
            self._answered.add(endpoint)
        if isinstance(outcome, Reply):
            self._streaks[endpoint] = 0
            return
        self._streaks[endpoint] += 1
        streak = _STREAK if endpoint in self._answered else _STREAK_IF_NEVER_ANSWERED
        if outcome.hopeless or self._streaks[endpoint] >= streak:
            self._halts[endpoint] = outcome.explain(endpoint), True
        if outcome.hopeless:
            raise self._halted(endpoint)
