"""Generate an answer token by token."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelvouch.simulator.exchange import END_OF_TEXT, GeneratedToken, HostAnswer, Query
from modelvouch.simulator.model import ModelContext, Slate, count_prompt_tokens, log_softmax
from modelvouch.simulator.noise import Floats

# Below this, dividing by the temperature could overflow, and sampling is greedy in effect.
_GREEDY_TEMPERATURE = 1e-6
_IMPOSSIBLE = -30.0


class _DecodingStep(NamedTuple):
    slate: Slate
    logits: Floats
    chosen: int


def decode(
    query: Query,
    context: ModelContext,
    logits_at: Callable[[ModelContext], Floats],
    random: np.random.Generator,
    *,
    max_tokens: int,
    tempered: bool = False,
) -> HostAnswer:
    """Extend `context` until end-of-text, a stop sequence or `max_tokens`.

    Logprobs come before temperature and truncation, as vLLM and llama.cpp report them, or if
    `tempered` after temperature alone, as SGLang does.
    """
    prefix = query.prefix.encode()
    scored = None
    if query.prompt_logprobs is None:
        context.extend(prefix)
    else:
        scored = _score(prefix, context, logits_at, query.prompt_logprobs)
    stops = [stop.encode() for stop in query.stop if stop]
    steps: list[_DecodingStep] = []
    ended = False
    while len(steps) < max_tokens and not ended:
        slate, logits = context.slate(), logits_at(context)
        chosen = _choose(logits, query, random)
        scaled = tempered and query.temperature >= _GREEDY_TEMPERATURE
        steps.append(_DecodingStep(slate, logits / query.temperature if scaled else logits, chosen))
        context.extend(slate[chosen])
        ended = slate[chosen] == END_OF_TEXT
        if stops and any(stop in context.text[len(prefix) :] for stop in stops):
            ended = True
    text = context.text[len(prefix) :]
    found = [(text.index(stop), stop.decode()) for stop in stops if stop in text]
    end, stop_sequence = min(found) if found else (None, None)
    return HostAnswer(
        text=text[:end].decode(errors="replace"),
        finish_reason="stop" if ended else "length",
        prompt_tokens=count_prompt_tokens(query.messages) + (len(prefix) + 3) // 4,
        completion_tokens=len(steps),
        tokens=None if query.top_logprobs is None else _describe(steps, query.top_logprobs),
        scored_prefix=scored,
        before_prefix=count_prompt_tokens(query.messages),
        stop_sequence=stop_sequence,
    )


def _score(
    text: bytes,
    context: ModelContext,
    logits_at: Callable[[ModelContext], Floats],
    alternatives: int,
) -> tuple[GeneratedToken, ...]:
    """Feed `text` to the context. A character that no possible token starts is its own token."""
    steps: list[GeneratedToken] = []
    while rest := text[len(context.text) :]:
        slate, logits = context.slate(), logits_at(context)
        chosen = next((n for n, each in enumerate(slate) if each and rest.startswith(each)), None)
        if chosen is None:
            stranger = rest.decode(errors="surrogateescape")[0].encode(errors="surrogateescape")
            slate, logits, chosen = (*slate, stranger), np.append(logits, _IMPOSSIBLE), len(slate)
        steps += _describe([_DecodingStep(slate, logits, chosen)], alternatives)
        context.extend(slate[chosen])
    return tuple(steps)


def _choose(logits: Floats, query: Query, random: np.random.Generator) -> int:
    best = int(logits.argmax())
    if query.temperature < _GREEDY_TEMPERATURE:
        return best
    weights = np.exp((logits - logits[best]) / query.temperature)
    if query.top_k:
        weights[(-weights).argsort()[query.top_k :]] = 0
    if query.top_p >= 1:
        mass = weights.cumsum()
        return int(mass.searchsorted(random.random() * mass[-1]))
    order = (-weights).argsort()
    mass = weights[order].cumsum()
    kept = mass[mass.searchsorted(query.top_p * mass[-1])]
    return int(order[mass.searchsorted(random.random() * kept)])


def _describe(steps: list[_DecodingStep], alternatives: int) -> tuple[GeneratedToken, ...]:
    if not steps:
        return ()
    logprobs = log_softmax(np.array([step.logits for step in steps]))
    ranks = (-logprobs).argsort()[:, :alternatives].tolist()
    return tuple(
        GeneratedToken(
            slate[chosen], row[chosen], tuple([(slate[index], row[index]) for index in best])
        )
        for (slate, _, chosen), row, best in zip(steps, logprobs.tolist(), ranks, strict=True)
    )
