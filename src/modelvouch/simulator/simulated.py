"""A host that serves the toy model, faithfully or not."""

import json
import math
import re
from dataclasses import replace
from zlib import crc32

import numpy as np

from modelvouch.simulator.decoding import decode
from modelvouch.simulator.exchange import (
    GeneratedToken,
    HostAnswer,
    HostRefusal,
    Messages,
    Query,
    Schema,
)
from modelvouch.simulator.faults import Faults
from modelvouch.simulator.host import BaseHost
from modelvouch.simulator.model import WIDTH, ModelContext, ToyModel, count_prompt_tokens
from modelvouch.simulator.noise import Floats, jitter_rows

_MAX_OUTPUT_TOKENS = 4096
_REASONING_TOKENS = 24
# Moves about as many answers as one extra sentence of system prompt moves for SmolLM2-135M.
_HIDDEN_PROMPT_NATS = 0.55
_BRIEF_TOKENS = 16  # of an answer after a long thought
_THOUGHT_NATS = 0.5
_THINKING_SPREAD = 0.5  # of the log of its length, between two answers to one prompt
_EFFORTS = {"minimal": 0.1, "low": 0.4, "high": 2.5}
_LONG_PROMPT_TOKENS = 4000
_COUNT = re.compile(r"count from (\d{1,4}) to (\d{1,4})\b")
_OTHER_MODEL_SEED = 1
_CODE_WORD = re.compile(r"code word is (\w+)")
_SAMPLES = {"string": "toy", "integer": 1, "number": 1.5, "boolean": True}
_MAX_DEPTH = 16
_END_OF_THOUGHT = GeneratedToken(b"</think>", 0.0, ((b"</think>", 0.0),))


class SimulatedHost(BaseHost):
    """Serves `ToyModel()`. The seed drives sampling, jitter, swaps and failures, not the model."""

    source = "simulated"
    model = ToyModel()

    def _generate(self, query: Query, faults: Faults) -> HostAnswer:
        thinks = faults.thinking == "forced" or (
            faults.thinking == "optional" and not query.thinking_off
        )
        if thinks and faults.wants_reasoning_back and query.lacks_reasoning:
            raise HostRefusal(400, "An earlier tool call lacks its reasoning_content.")
        chance = self._random.random()
        swapped = chance < faults.swap_share and _swaps(query, faults, thinks=thinks)
        model = ToyModel(_OTHER_MODEL_SEED) if swapped and not faults.swap_noise else self.model
        if swapped and faults.swap_noise:
            faults = replace(faults, weight_noise=faults.swap_noise)
        query = _as_understood(query, faults)
        limits = (query.max_tokens, faults.truncate_tokens)
        max_tokens = min((limit for limit in limits if limit is not None), default=2**31)
        if query.prefix_thought and query.prompt_logprobs is not None:
            answer = self._score_thought(model, query, faults, max_tokens)
        elif thinks and query.prompt_logprobs is None:
            answer = self._think_and_answer(model, query, faults, max_tokens)
        else:
            answer = self._answer(model, query, faults, max_tokens)
        read = answer.prompt_tokens + faults.hidden_prompt_tokens
        return replace(
            answer,
            prompt_tokens=round(read * faults.input_multiplier),
            completion_tokens=answer.completion_tokens + faults.extra_output_tokens,
        )

    def _answer(
        self, model: ToyModel, query: Query, faults: Faults, max_tokens: int, thought: int = 0
    ) -> HostAnswer:
        botch = bool(query.tools) and self._random.random() < faults.tool_error_rate
        garbled = count_prompt_tokens(query.messages) > (faults.garble_above_tokens or math.inf)
        answer = None if garbled else follow(query, faults, max_tokens, botch_tool_call=botch)
        if answer is None:
            brief = thought and faults.thinking_tokens and max_tokens > _BRIEF_TOKENS
            most = _BRIEF_TOKENS if brief else min(max_tokens, _MAX_OUTPUT_TOKENS)
            answer = self._write(model, query, faults, most, thought)
            if brief:
                answer = replace(answer, finish_reason="stop")
        sound = faults.degrade_after_tokens
        if sound is None or answer.completion_tokens <= sound:
            return answer
        kept = answer.text[: len(answer.text) * sound // answer.completion_tokens]
        return replace(answer, text=kept + " and so" * ((answer.completion_tokens - sound) // 2))

    def _think_and_answer(
        self, model: ToyModel, query: Query, faults: Faults, max_tokens: int
    ) -> HostAnswer:
        """The thought spends the token budget and sways the answer."""
        if faults.thinking_tokens is None:
            thinking = Query(messages=query.messages, seed=query.seed)
            if faults.thinking_obeys:
                thinking = replace(thinking, temperature=query.temperature, top_p=query.top_p)
            written = self._write(model, thinking, faults, min(max_tokens, _REASONING_TOKENS))
            thought, spent = written.text, written.completion_tokens
        else:
            hardness = 2 ** (self.model.start(query.messages).prompt_key % 101 / 50 - 1)
            usual = faults.thinking_tokens * hardness * _EFFORTS.get(query.effort or "", 1)
            luck = self._random.lognormal(sigma=_THINKING_SPREAD)
            spent = min(max_tokens, math.ceil(usual * luck))
            thought = f"{luck:.3f}" + " hmm" * (spent - 1)
        answer = self._answer(model, query, faults, max_tokens - spent, _sway(thought))
        billed = round(spent * faults.thinking_multiplier)
        answer = replace(answer, completion_tokens=billed + answer.completion_tokens)
        if faults.thinking_shown == "leaked":
            return replace(answer, text=f"<think>{thought}</think>{answer.text}")
        shown = thought if faults.thinking_shown == "apart" else None
        return replace(answer, reasoning=shown, reasoning_tokens=billed)

    def _score_thought(
        self, model: ToyModel, query: Query, faults: Faults, max_tokens: int
    ) -> HostAnswer:
        thought = self._write(model, replace(query, prefix=query.prefix_thought), faults, 0)
        answer = self._write(model, query, faults, max_tokens, _sway(query.prefix_thought))
        scored = (*(thought.scored_prefix or ()), _END_OF_THOUGHT, *(answer.scored_prefix or ()))
        return replace(answer, scored_prefix=scored)

    def _write(
        self, model: ToyModel, query: Query, faults: Faults, max_tokens: int, thought: int = 0
    ) -> HostAnswer:
        mode = [{"role": "reasoning", "content": ""}] if thought else []
        start = model.start([*query.messages, *mode])
        # Jitter comes from the host's generator: a request's seed cannot pin batching noise.
        jitter = jitter_rows(
            self._random,
            faults.jitter_shape,
            faults.jitter,
            prompt_key=start.prompt_key,
            width=WIDTH,
        )

        def logits_at(context: ModelContext) -> Floats:
            logits = context.logits()
            if faults.weight_noise:
                logits = logits + faults.weight_noise * context.fixed_noise(0)
            if faults.hidden_prompt_tokens:
                logits = logits + _HIDDEN_PROMPT_NATS * context.fixed_noise(1)
            if thought:
                logits = logits + _THOUGHT_NATS * context.fixed_noise(thought)
            if faults.jitter:
                logits = logits + next(jitter)
            if faults.repetition_penalty:
                seen = [bool(token) and token in context.text for token in context.slate()]
                logits = logits - faults.repetition_penalty * np.array(seen)
            return logits

        random = self._random
        if query.seed is not None:
            random = np.random.default_rng([query.seed % 2**64, start.prompt_key])
        tempered = faults.logprobs == "tempered"
        return decode(query, start, logits_at, random, max_tokens=max_tokens, tempered=tempered)


def _sway(thought: str) -> int:
    return 2 + crc32(thought.encode())


def _as_understood(query: Query, faults: Faults) -> Query:
    if query.prefix and faults.prefix not in ("any", query.prefix_style):
        messages = list(query.messages)
        if query.prefix_style != "field":
            messages.append({"role": "assistant", "content": query.prefix})
        query = replace(query, messages=messages, prefix="")
    fixed = 1.0 if faults.ignore_temperature else faults.fixed_temperature
    return replace(
        query,
        messages=_as_read(query.messages, faults),
        temperature=(query.temperature if fixed is None else fixed) * faults.temperature_scale,
        top_p=min(query.top_p, faults.top_p),
        top_k=faults.top_k,
        prompt_logprobs=query.prompt_logprobs if faults.prompt_logprobs else None,
    )


def _as_read(messages: Messages, faults: Faults) -> Messages:
    if faults.drop_late_system:
        messages = [each for n, each in enumerate(messages) if not n or each["role"] != "system"]
    if (limit := faults.silent_context_tokens) and count_prompt_tokens(messages) > limit:
        return [{"role": "user", "content": messages[-1]["content"][-2 * limit :]}]
    return messages


def _swaps(query: Query, faults: Faults, *, thinks: bool) -> bool:
    if faults.swap_when == "long":
        return count_prompt_tokens(query.messages) > _LONG_PROMPT_TOKENS
    conditions = {"thinking": thinks, "sampling": query.temperature > 0, "tools": bool(query.tools)}
    return conditions.get(faults.swap_when, True)


def follow(
    query: Query, faults: Faults, max_tokens: int, *, botch_tool_call: bool
) -> HostAnswer | None:
    """Call a tool that the user hints at, read its result, fill a schema, count, or recall words.

    The toy model follows these few instructions, so that checks have something to check.
    """
    last = query.messages[-1]
    asked = last["content"].lower() if last["role"] == "user" else ""
    if last["role"] == "tool" and faults.tool_fault != "result":
        return _saying(query, f"The tool says {last['content']}")
    for name, parameters in query.tools:
        if name.rpartition("_")[2] in asked:
            values = _instance(parameters)
            if isinstance(values, dict) and faults.tool_fault != "values":
                values |= {k: v for k, v in _values_in(last["content"]).items() if k in values}
            arguments = json.dumps(values)
            if botch_tool_call:
                return _saying(query, f"{name}({arguments})")
            call = _saying(query, arguments)
            if query.stream and faults.tool_fault == "streamed":
                arguments = "{}"
            return replace(call, text="", finish_reason="tool_calls", tool_call=(name, arguments))
    if query.schema is not None:
        return _saying(query, json.dumps(_instance(query.schema)))
    if "code word" in asked[-200:]:
        words = [word for each in query.messages for word in _CODE_WORD.findall(each["content"])]
        return _saying(query, " ".join(words) or "None.")
    if span := _COUNT.match(asked):
        whole = _saying(query, " ".join(map(str, range(int(span[1]), int(span[2]) + 1))))
        if whole.completion_tokens <= max_tokens:
            return whole
        cut = whole.text[: 4 * max_tokens]
        return replace(whole, text=cut, completion_tokens=max_tokens, finish_reason="length")
    return None


def _values_in(text: str) -> dict[str, object]:
    """By the argument's name: a city after "in", and numbers before what they count."""
    counts = {name: int(number) for number, name in re.findall(r"\b(\d{1,9}) ([a-z]+)", text)}
    city = re.search(r" in ([A-Z][\w']+)", text)
    return {**counts, "city": city[1]} if city else {**counts}


def _saying(query: Query, text: str) -> HostAnswer:
    return HostAnswer(
        text=text,
        finish_reason="stop",
        prompt_tokens=count_prompt_tokens(query.messages),
        completion_tokens=len(text) // 4 + 1,
    )


def _instance(schema: Schema | object, depth: int = 0) -> object:
    match schema if depth < _MAX_DEPTH else None:
        case {"enum": [first, *_]}:
            return first
        case {"type": "object", "properties": dict(properties)}:
            return {name: _instance(each, depth + 1) for name, each in properties.items()}
        case {"type": "array", "items": items}:
            return [_instance(items, depth + 1)]
        case {"type": str(kind)}:
            return _SAMPLES.get(kind, {})
    return {}
