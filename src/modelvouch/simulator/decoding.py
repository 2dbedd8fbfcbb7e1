"""Generate an answer token by token."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelvouch.simulator.exchange import END_OF_TEXT, Answer, Query, Token
from modelvouch.simulator.model import Context, Slate, log_softmax
from modelvouch.simulator.noise import Floats
from modelvouch.simulator.vocabulary import count_prompt_tokens

# Below this, dividing by the temperature could overflow, and sampling is greedy in effect.
_GREEDY_TEMPERATURE = 1e-6


class _Step(NamedTuple):
    slate: Slate
    logits: Floats
    chosen: int


def decode(
    query: Query,
    context: Context,
    logits_at: Callable[[Context], Floats],
    random: np.random.Generator,
    *,
    max_tokens: int,
) -> Answer:
    """Extend `context` until end-of-text, a stop sequence or `max_tokens`."""
    stops = [stop.encode() for stop in query.stop if stop]
    steps: list[_Step] = []
    ended = False
    while len(steps) < max_tokens and not ended:
        slate, logits = context.slate(), logits_at(context)
        chosen = _choose(logits, query, random)
        steps.append(_Step(slate, logits, chosen))
        context.extend(slate[chosen])
        ended = slate[chosen] == END_OF_TEXT
        if stops and any(stop in context.text for stop in stops):
            ended = True
    found = [(context.text.index(stop), stop.decode()) for stop in stops if stop in context.text]
    end, stop_sequence = min(found) if found else (None, None)
    return Answer(
        text=context.text[:end].decode(errors="replace"),
        finish_reason="stop" if ended else "length",
        prompt_tokens=count_prompt_tokens(query.messages),
        completion_tokens=len(steps),
        tokens=None if query.top_logprobs is None else _describe(steps, query.top_logprobs),
        stop_sequence=stop_sequence,
    )


def _choose(logits: Floats, query: Query, random: np.random.Generator) -> int:
    best = int(logits.argmax())
    if query.temperature < _GREEDY_TEMPERATURE:
        return best
    weights = np.exp((logits - logits[best]) / query.temperature)
    if query.top_p >= 1:
        mass = weights.cumsum()
        return int(mass.searchsorted(random.random() * mass[-1]))
    order = (-weights).argsort()
    mass = weights[order].cumsum()
    kept = mass[mass.searchsorted(query.top_p * mass[-1])]
    return int(order[mass.searchsorted(random.random() * kept)])


def _describe(steps: list[_Step], alternatives: int) -> tuple[Token, ...]:
    """Logprobs before temperature and top-p, as vLLM and llama.cpp report them."""
    if not steps:
        return ()
    logprobs = log_softmax(np.array([step.logits for step in steps]))
    ranks = (-logprobs).argsort()[:, :alternatives].tolist()
    return tuple(
        Token(slate[chosen], row[chosen], tuple([(slate[index], row[index]) for index in best]))
        for (slate, _, chosen), row, best in zip(steps, logprobs.tolist(), ranks, strict=True)
    )
