"""An endpoint under study, asked in the manner that it needs."""

import math
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from modelvouch.config.capabilities import Manner
from modelvouch.runs.asking import Asker, Exchange, Stopped
from modelvouch.wire.chat import ChatRequest, Message, Reply, saying
from modelvouch.wire.failures import Failure, FailureKind

_THINKING_TOKENS = 4096
MOST_THINKING_TOKENS = 32_768
_MEETING_TRIES = 8
# Logprobs are rounded, and some servers compute them at another precision than they sample at.
GREEDY_SLACK_NATS = 0.13


@dataclass(frozen=True)
class Subject:
    asker: Asker
    name: str
    manner: Manner
    protocol: str = "openai"
    model: str = ""
    room: int = _THINKING_TOKENS  # for each answer, if it thinks
    must_stream: bool = False

    async def exchange(
        self, item: str, prompt: str | list[Message], max_tokens: int = 24, **settings: Any
    ) -> Exchange:
        """Greedy if it can be, with room to think if it must. A refusal is not an outage."""
        request = ChatRequest(
            messages=saying(prompt) if isinstance(prompt, str) else prompt,
            max_tokens=max_tokens + self.room_to_think,
            temperature=0 if self.manner.greedy else None,
            allow_thinking=self.manner.thinks,
            tentative=True,
        )
        request = replace(request, **settings)
        if self.must_stream:
            usage = {"stream_options": {"include_usage": True}} if self.protocol == "openai" else {}
            request = replace(request, stream=True, parameters={**request.parameters, **usage})
        # One lost request would leave a whole experiment undecided.
        for again in ("", "#2", "#3") if request.tentative else ("",):
            exchange = await self.asker.ask(self.name, item + again, request)
            if isinstance(exchange.outcome, Reply) or not exchange.outcome.retryable:
                break
        return exchange

    async def ask(
        self, item: str, prompt: str | list[Message], max_tokens: int = 24, **settings: Any
    ) -> Reply | Failure:
        return (await self.exchange(item, prompt, max_tokens, **settings)).outcome

    @property
    def room_to_think(self) -> int:
        return self.room * self.manner.thinks

    @property
    def hot(self) -> float | None:
        """The temperature at which it samples freely."""
        return 1.0 if self.manner.greedy else None

    @property
    def can_repeat(self) -> bool:
        return self.manner.greedy and not self.manner.thinks


async def meet(asker: Asker, name: str, messages: list[Message], *, logprobs: bool) -> Manner:
    """Find a manner in which the endpoint answers. Raises `Stopped` if there is none."""
    manner, room, was_unexplained = Manner(logprobs=logprobs), _THINKING_TOKENS, False
    for attempt in range(_MEETING_TRIES):
        wanted = {"top_logprobs": 5} if manner.logprobs else {}
        outcome = await Subject(asker, name, manner, room=room).ask(
            f"meet/{attempt}", messages, 16, **wanted
        )
        if isinstance(outcome, Reply):
            return replace(manner, logprobs=_has_greedy_logprobs(outcome))
        if outcome.kind is FailureKind.THINKING or outcome.kind is FailureKind.EMPTY_REPLY:
            if manner.thinks:
                room = MOST_THINKING_TOKENS
            manner = replace(manner, thinks=True)
        elif room > 2 * _THINKING_TOKENS and outcome.is_a_refusal:
            room //= 2
        elif manner.greedy and outcome.refuses("temperature"):
            manner = replace(manner, greedy=False)
        elif manner.logprobs and outcome.is_a_refusal and not outcome.is_about_the_prompt:
            manner = replace(manner, logprobs=False)
        elif outcome.is_a_refusal and not was_unexplained:
            was_unexplained = True  # An error that nothing recognises may not come again.
        else:
            break
    assert isinstance(outcome, Failure)
    raise Stopped.by(outcome, name)


def _has_greedy_logprobs(reply: Reply) -> bool:
    listed = [{a.logprob for a in t.alternatives if a.logprob > -math.inf} for t in reply.tokens]
    greedy = all(
        max(logprobs, default=token.logprob) <= token.logprob + GREEDY_SLACK_NATS
        for token, logprobs in zip(reply.tokens, listed, strict=True)
    )
    return greedy and 2 * sum(len(each) > 1 for each in listed) >= max(1, len(listed))
