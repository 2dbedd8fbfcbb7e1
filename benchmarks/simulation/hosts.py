"""Responders made from the simulator's hosts, from recordings and from each other."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from benchmarks.simulation.asker import Responder
from modelvouch.simulator import BaseHost, replay_hosts
from modelvouch.simulator.bodies import turn
from modelvouch.simulator.exchange import HostAnswer, HostRefusal, Query
from modelvouch.wire.chat import ChatRequest, Reply, Token, ToolCall, Usage, message_text
from modelvouch.wire.failures import Failure, FailureKind, classify

OUTAGE = Failure(FailureKind.SERVER_ERROR, "HTTP 500: simulated failure")


def responder(host: BaseHost) -> Responder:
    def respond(request: ChatRequest) -> Reply | Failure:
        wanted = request.response_format
        query = Query(
            messages=[turn(each["role"], message_text(each)) for each in request.messages],
            temperature=1.0 if request.temperature is None else request.temperature,
            top_p=1.0 if request.top_p is None else request.top_p,
            max_tokens=request.max_tokens,
            top_logprobs=request.top_logprobs,
            thinking_off=not request.allow_thinking,
            prefix=request.prefix,
            prefix_style=request.prefix_style,
            prompt_logprobs=request.top_logprobs if request.score_prompt else None,
            stop=request.stop,
            stream=request.stream,
            effort=None
            if "reasoning_effort" in host.faults.ignore
            else request.parameters.get("reasoning_effort"),
            lacks_reasoning=any(
                each.get("tool_calls") and not each.get("reasoning_content")
                for each in request.messages
            ),
            seed=request.seed,
            tools=[(t["name"], t["parameters"]) for t in request.tools if not request.forbid_tools],
            schema=wanted and wanted.get("json_schema", {}).get("schema", {}),
        )
        try:
            return replace(
                _reply(host.answer(query)), stream_end="[DONE]" if request.stream else None
            )
        except HostRefusal as refusal:
            return classify(refusal.status, {"message": refusal.message, "code": refusal.code})

    return respond


@cache
def recorded(path: Path) -> dict[str, Responder]:
    """The reference and each candidate of a recording."""
    return {name: remembering(responder(host)) for name, host in replay_hosts(path).items()}


def remembering(respond: Responder) -> Responder:
    """A faster copy of a responder that always gives a request the same answer."""
    answers: dict[str, Reply | Failure] = {}

    def recall(request: ChatRequest) -> Reply | Failure:
        if (key := repr(request)) not in answers:
            answers[key] = respond(request)
        return answers[key]

    return recall


def rewindable(respond: Responder) -> Callable[[], Responder]:
    """Makes copies that give the same answer to the same request's nth asking, at no cost."""
    answers: dict[tuple[bytes, int], Reply | Failure] = {}

    def copy() -> Responder:
        asked: Counter[bytes] = Counter()

        def recall(request: ChatRequest) -> Reply | Failure:
            asked[text := encode(request)] += 1
            if (key := (text, asked[text])) not in answers:
                answers[key] = respond(request)
            return answers[key]

        return recall

    return copy


def flaky(respond: Responder, share: float, random: Random, failure: Failure = OUTAGE) -> Responder:
    return lambda request: failure if random.random() < share else respond(request)


def changing(first: Responder, requests: int, then: Responder) -> Responder:
    numbers = count()
    return lambda request: (first if next(numbers) < requests else then)(request)


def _reply(answer: HostAnswer) -> Reply:
    return Reply(
        text=answer.text,
        finish_reason=answer.finish_reason,
        reasoning=answer.reasoning or "",
        usage=Usage(
            input_tokens=answer.prompt_tokens,
            output_tokens=answer.completion_tokens,
            reasoning_tokens=answer.reasoning_tokens,
        ),
        tokens=_tokens(answer.tokens),
        scored_prompt=_tokens(answer.scored_prefix),
        tool_calls=(ToolCall(*answer.tool_call),) if answer.tool_call else (),
    )


def _tokens(tokens: Sequence[Any] | None) -> tuple[Token, ...]:
    return tuple(
        _token(data, logprob, tuple(_token(*each) for each in alternatives))
        for data, logprob, alternatives in tokens or ()
    )


def _token(data: bytes, logprob: float, alternatives: tuple[Token, ...] = ()) -> Token:
    measured = logprob if logprob > -9000 else float("-inf")
    return Token(data.decode(errors="replace"), data, measured, alternatives)
