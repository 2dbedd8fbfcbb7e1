"""Whole replies in OpenAI's chat protocol."""

import math
from typing import Any

import msgspec

from modelvouch.wire.chat import Body, Reply, Scores, Token, ToolCall, Usage, message_text

# Providers write -9999 or -3.4e38 for "not measured"; no real logprob comes near.
_SENTINEL_BELOW = -9000.0
_IMPOSSIBLE_FROM = 1.0  # Rounding can leave a logprob a little above 0.


class _ListedToken(msgspec.Struct):
    token: str | None = None
    logprob: float | None = None
    data: list[int] | None = msgspec.field(name="bytes", default=None)
    top_logprobs: "list[_ListedToken] | None" = None


class _Logprobs(msgspec.Struct):
    content: list[_ListedToken] | None = None


class Choice(msgspec.Struct, gc=False):
    """Of a reply or a chunk. Logprobs are left out, since they are slow to read."""

    index: int | None = None
    message: Body | None = None
    delta: Body | None = None
    text: str | None = None  # in place of those two, for a plain prompt
    finish_reason: str | None = None
    error: Any = None


class _ChoiceWithLogprobs(Choice):
    logprobs: _Logprobs | None = None


class _UsageDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class OpenAIUsage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: Any = None
    prompt_cache_hit_tokens: int | None = None
    cached_tokens: int | None = None
    prompt_tokens_details: _UsageDetails | None = None
    completion_tokens_details: _UsageDetails | None = None


class _PromptToken(msgspec.Struct):
    logprob: float | None = None
    decoded_token: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_ChoiceWithLogprobs]
    model: str | None = None
    usage: OpenAIUsage | None = None
    prompt_logprobs: list[dict[str, _PromptToken] | None] | None = None
    modelvouch_scores: Scores | None = None  # what `wire.scores` leaves of those


def decode(document: object) -> Reply:
    """Read a reply, raising `ValueError` if it has another shape."""
    completion = msgspec.convert(document, _Completion, strict=False)
    if not completion.choices:
        raise ValueError("`choices` is empty")
    choice = completion.choices[0]
    if choice.message is None and choice.text is None:
        raise ValueError("`choices[0]` has no `message`")
    message = choice.message or {}
    listed = choice.logprobs.content if choice.logprobs else None
    return Reply(
        text=message_text(message) or choice.text or "",
        finish_reason=choice.finish_reason,
        reasoning=str(message.get("reasoning_content") or message.get("reasoning") or ""),
        model=completion.model,
        usage=usage_of(completion.usage),
        tokens=tuple(map(_token, listed or ())),
        scored_prompt=tuple(_scored(each) for each in completion.prompt_logprobs or () if each),
        scores=completion.modelvouch_scores,
        served_by=_served_by(document),
        tool_calls=tuple(map(tool_call, calls_in(message))),
    )


def calls_in(message: Body) -> list[Body]:
    return msgspec.convert(message.get("tool_calls") or [], list[Body])


def tool_call(call: Body) -> ToolCall:
    function = msgspec.convert(call.get("function") or {}, Body)
    return ToolCall(str(function.get("name") or ""), str(function.get("arguments") or ""))


def _scored(position: dict[str, _PromptToken]) -> Token:
    """vLLM lists the prompt's own token first, whatever its rank."""
    listed = [_ListedToken(each.decoded_token, each.logprob) for each in position.values()]
    return _token(msgspec.structs.replace(listed[0], top_logprobs=listed))


def _served_by(document: object) -> str | None:
    match document:
        case {"openrouter_metadata": {"endpoints": {"available": list(hosts)}}}:
            for host in hosts:
                match host:
                    case {"selected": True, "provider": str(name)}:
                        return name
    match document:
        case {"provider": str(name)}:
            return name
    return None


def _token(entry: _ListedToken) -> Token:
    text = entry.token or ""
    logprob = -math.inf if entry.logprob is None else entry.logprob
    return Token(
        text,
        text.encode() if entry.data is None else bytes(entry.data),
        logprob if _SENTINEL_BELOW < logprob < _IMPOSSIBLE_FROM else -math.inf,
        tuple(map(_token, entry.top_logprobs or ())),
    )


def usage_of(counts: OpenAIUsage | None) -> Usage | None:
    """Some hosts leave reasoning out of `completion_tokens`, or the cache out of `prompt_tokens`.

    Both are billed all the same, and the total shows it.
    """
    if counts is None or counts.prompt_tokens is None or counts.completion_tokens is None:
        return None
    read, written, total = counts.prompt_tokens, counts.completion_tokens, counts.total_tokens
    prompt = counts.prompt_tokens_details or _UsageDetails()
    cached = prompt.cached_tokens or counts.prompt_cache_hit_tokens or counts.cached_tokens or 0
    cache_writes = prompt.cache_write_tokens or 0
    reasoning = (counts.completion_tokens_details or _UsageDetails()).reasoning_tokens or 0
    apart = max(0, total - read - written) if isinstance(total, int) else 0
    if apart == cached + cache_writes != reasoning:
        read, apart = read + apart, 0
    if reasoning > written + apart:  # It cannot be a part of them, whatever the total says.
        apart = reasoning
    return Usage(
        input_tokens=read,
        cached_tokens=cached,
        cache_write_tokens=cache_writes,
        output_tokens=written + apart,
        reasoning_tokens=reasoning or apart,
        apart_tokens=apart,
    )
