"""Getting a host's replies, and having the reference score them."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from modelvouch.audit.methods.base import MethodContext
from modelvouch.audit.methods.score.readings import Reader, Reading
from modelvouch.audit.plan import LOGGED_AT, ScoringDesign
from modelvouch.probe.subject import Subject
from modelvouch.runs.asking import Exchange, Stopped, together
from modelvouch.scoring.servers import Way, find_way, scoring_request
from modelvouch.scoring.traffic import written_of
from modelvouch.wire.chat import ChatRequest, Reply, Scores, saying
from modelvouch.wire.failures import Failure, FailureKind

ANSWER_TOKENS = 128
_NOT_FOUND = "the reference drops a part of them, such as their thinking or some of a long prompt"
_ANY_REQUEST = ChatRequest(messages=saying(""), max_tokens=1)  # A log has its own.


def design_of(audit: MethodContext) -> ScoringDesign:
    return audit.plan.scoring or ScoringDesign()


async def way_of(audit: MethodContext) -> Way:
    """Raises `Stopped`."""
    name = audit.plan.reference
    if way := await find_way(audit.asker, name, design_of(audit).ways):
        return way
    raise Stopped(
        f"The reference, {name!r}, cannot score. That takes local weights, a server with "
        "prompt_logprobs, or one with echo and the endpoint's `tokenizer` set."
    )


async def scores_for(
    audit: MethodContext, way: Way, item: str, exchange: Exchange
) -> Scores | str | None:
    """Or why there are none, which can follow "as". None if the host gave no reply."""
    if isinstance(reply := exchange.outcome, Failure):
        return None
    written = written_of(reply, _date(exchange))
    if reply.usage and reply.usage.reasoning_tokens and not written.reasoning:
        return "their thinking is hidden"
    if not (written.text.strip() or written.reasoning or written.tool_calls):
        return "they are empty"
    request = scoring_request(exchange.request, written, way)
    scored = await audit.asker.ask(audit.plan.reference, item, request)
    if isinstance(outcome := scored.outcome, Reply):
        return outcome.scores or _NOT_FOUND
    if outcome.kind is FailureKind.REFUSED and not scored.status:
        return outcome.detail
    return f"the reference gave an error ({outcome.kind.replace('_', ' ')})"


def _date(exchange: Exchange) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(exchange.headers.get(LOGGED_AT, ""))
    return None


@dataclass
class Hearing:
    """One host's replies so far. They are read in order, however they arrive."""

    audit: MethodContext
    name: str
    way: Way
    subject: Subject | None  # None for a log
    readings: list[Reading] = field(default_factory=list)
    lost: Counter[str] = field(default_factory=Counter)  # replies with no scores, by reason
    unanswered: int = 0
    asked: int = 0

    def __post_init__(self) -> None:
        self._reader = Reader(design_of(self.audit).temperature, is_log=not self.subject)

    @classmethod
    async def open(cls, audit: MethodContext, name: str, way: Way) -> "Hearing":
        is_logged = name in design_of(audit).logged
        return cls(audit, name, way, None if is_logged else await audit.subject(name))

    @property
    def takes_greedy(self) -> bool:
        """A model that thinks tends to loop at temperature 0, and some hosts then ignore it."""
        return bool(self.subject and self.subject.can_repeat)

    async def hear(self, count: int) -> None:
        """So many more. Raises `Stopped`, after keeping those before the first that is missing."""
        numbers = range(self.asked, self.asked + count)
        for number, heard in zip(numbers, await together(map(self._one, numbers)), strict=True):
            if isinstance(heard, Stopped):
                raise heard
            (exchange, scores), self.asked = heard, self.asked + 1
            if isinstance(scores, str):
                self.lost[scores] += 1
            elif scores and isinstance(reply := exchange.outcome, Reply):
                at, item = _date(exchange), f"score/{number}"
                self.readings.append(self._reader.read(exchange.request, reply, at, scores, item))
            else:
                self.unanswered += 1

    async def _one(self, number: int) -> tuple[Exchange, Scores | str | None] | Stopped:
        try:
            exchange = await self.audit.asker.ask(
                self.name, f"score/{number}", self._request(number)
            )
            item = f"score/of/{self.name}/{number}"
            return exchange, await scores_for(self.audit, self.way, item, exchange)
        except Stopped as stopped:
            return stopped

    def _request(self, number: int) -> ChatRequest:
        if not (subject := self.subject):
            return _ANY_REQUEST
        request = ChatRequest(
            messages=self.audit.prompts.get("audit", number),
            max_tokens=ANSWER_TOKENS + subject.room_to_think,
            allow_thinking=subject.manner.thinks,
        )
        if self.takes_greedy and not number % 3:
            return replace(request, temperature=0)
        if not subject.hot:
            return request
        wanted = self.audit.plan.sampling
        top_p = None if wanted.top_p == 1 else wanted.top_p
        return replace(request, temperature=wanted.temperature, top_p=top_p)


async def can_be_scored(audit: MethodContext, name: str) -> bool:
    """Whether its first replies can be rebuilt beyond doubt. The method reuses them."""
    try:
        hearing = await Hearing.open(audit, name, await way_of(audit))
        await hearing.hear(2)
    except Stopped:
        return False
    return bool(hearing.readings) and not (hearing.lost or any(e.doubt for e in hearing.readings))
