"""From a reply and its scores to what the bets read."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np

from modelvouch.audit.methods.score.levels import Group, group_of
from modelvouch.scoring.templates import asked_to_think
from modelvouch.scoring.traffic import is_penalised, sampler_of, written_of
from modelvouch.stats.betting import Floats
from modelvouch.stats.choices import (
    Choices,
    Flags,
    Gains,
    Sampler,
    crossings,
    greedy_gains,
    head_gains,
    whole_gains,
)
from modelvouch.wire.chat import ChatRequest, Reply, Scores

_CONTEXT_TOKENS, _LOOK_AHEAD = 4, 8
_UNSHOWN_SHARE, _UNSHOWN_TOKENS = 0.15, 12  # that a host may count beyond a reply's text
_NEAR_TIE_TEMPERATURE = 0.3
_OTHER_DATE = "the chat template gives the date, and the log does not show that day"


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    request: ChatRequest
    reply: Reply
    at: datetime | None
    item: str  # the reply's name in the evidence
    scores: Scores
    group: Group
    sampler: Sampler
    places: list[int]  # of the tokens that are judged
    doubt: str  # why it may have been rebuilt wrongly. It then counts only against a pass

    @cached_property
    def choices(self) -> Choices:
        table = np.frombuffer(self.scores.logprobs, "<u2").reshape(-1, self.scores.width + 1)
        table = table[self.places] / -1000
        ranks = np.array(self.scores.ranks, dtype=np.intp)[self.places]
        return Choices(table[:, :-1], table[:, -1], ranks)

    @cached_property
    def gains(self) -> tuple[Gains, ...]:
        """For sampled replies, those of the head and then those of the whole."""
        if is_penalised(self.request):
            return self.fresh_gains
        if self.group.is_greedy:
            return (greedy_gains(self.choices, self.sampler.temperature),)
        return head_gains(self.choices, self.sampler), whole_gains(self.choices, self.sampler)

    @cached_property
    def fresh_gains(self) -> tuple[Gains, ...]:
        """On the choice among tokens that are new to the conversation, which no penalty touches."""
        fresh = ~self._flags(self.scores.in_context)
        if self.group.is_greedy:
            return (greedy_gains(self.choices, self.sampler.temperature, fresh),)
        return (head_gains(self.choices, self.sampler, fresh),) * 2

    @cached_property
    def crossings(self) -> Floats:
        """For a penalty on the reply's tokens, and for one on the prompt's too."""
        temperature = max(_NEAR_TIE_TEMPERATURE, self.sampler.temperature)
        masks = self.scores.in_reply, self.scores.in_context
        counts = [crossings(self.choices, self._flags(each), temperature) for each in masks]
        return np.array(counts) * (not is_penalised(self.request))

    @property
    def parts(self) -> set[str]:
        return {self.scores.parts[place] for place in self.places}

    def _flags(self, masks: list[int]) -> Flags:
        bits = np.array(masks, dtype=np.int64)[self.places, None] >> np.arange(self.scores.width)
        flags: Flags = bits & 1 == 1
        return flags


@dataclass
class Reader:
    """Reads one host's replies in order. What follows the same few tokens is judged only once.

    Caches replay, and rounding flips the same near tie the same way every time.
    """

    temperature: float | None = None  # the host's default, if it is known
    is_log: bool = False  # so its replies need not be today's
    _met: set[tuple[str, ...]] = field(default_factory=set)

    def read(
        self,
        request: ChatRequest,
        reply: Reply,
        at: datetime | None,
        scores: Scores,
        item: str = "",
    ) -> Reading:
        sampler = sampler_of(request, self.temperature)
        group, tokens, places = group_of(sampler), scores.tokens, []
        unsure_until = 0
        for place, (part, best) in enumerate(zip(scores.parts, scores.best, strict=True)):
            ahead = "".join(tokens[place : place + _LOOK_AHEAD])
            if group.is_greedy and best != tokens[place] and ahead.startswith(best) and best:
                # The host may have written the best token, in text that splits differently.
                unsure_until = place + _LOOK_AHEAD
            choice = (group, *tokens[max(0, place - _CONTEXT_TOKENS) : place])
            if part and place >= unsure_until and choice not in self._met:
                places.append(place)
            self._met.add(choice)
        is_misdated = self.is_log and scores.date not in ("", f"{at:%F}" if at else "")
        return Reading(
            request=request,
            reply=reply,
            at=at,
            item=item,
            scores=scores,
            group=group,
            sampler=sampler or sampler_of(request, 1.0) or Sampler(1.0),
            places=places,
            doubt=_OTHER_DATE if is_misdated else _doubt(request, reply, scores),
        )


def _doubt(request: ChatRequest, reply: Reply, scores: Scores) -> str:
    """It can follow "as"."""
    usage, (fewest, most) = reply.usage, scores.prompt_tokens
    if usage and not fewest - 1 <= usage.input_tokens <= most + 1:
        return "the host counted other prompt tokens than the chat template gives"
    if usage and usage.output_tokens > (1 + _UNSHOWN_SHARE) * scores.reply_tokens + _UNSHOWN_TOKENS:
        return "the host counted more tokens than the reply shows"
    if scores.odd_opening:
        return "the model would not begin a reply as the chat template does"
    may_think = asked_to_think(request) or (scores.can_think and asked_to_think(request) is None)
    if may_think and not usage and not written_of(reply, None).reasoning:
        return "the log has neither their thinking nor their token counts"
    return ""
