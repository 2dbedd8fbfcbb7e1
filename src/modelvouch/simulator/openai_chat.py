"""The server's side of OpenAI's chat completions protocol."""

import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal
from zlib import crc32

import msgspec

from modelvouch.simulator import bodies
from modelvouch.simulator.exchange import (
    GeneratedToken,
    HostAnswer,
    HostRefusal,
    Query,
    StreamEvent,
)

_UNSCORED = GeneratedToken(b"####", -1.0, ((b"####", -1.0),))  # four bytes of a prompt
_CHAT_ML = re.compile(r"<\|im_start\|>(\w+)\n(.*?)(?:<\|im_end\|>|\Z)", re.S)
_THOUGHT = re.compile(r"<think>(.*?)</think>(.*)", re.S)


class _OpenAITurn(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: bodies.Content | None = None
    partial: bool = False
    prefix: bool = False
    tool_calls: object = None
    reasoning_content: object = None


class _Function(msgspec.Struct):
    name: str
    parameters: dict[str, Any] = {}


class _OpenAITool(msgspec.Struct):
    function: _Function


class _ResponseFormat(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] = {}


class _ChatBody(bodies.CommonFields, kw_only=True):
    messages: Annotated[list[_OpenAITurn], msgspec.Meta(min_length=1)]
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    max_tokens: bodies.Positive | None = None
    max_completion_tokens: bodies.Positive | None = None
    stop: str | Annotated[list[str], msgspec.Meta(max_length=4)] | None = None
    seed: int | None = None
    n: Annotated[int, msgspec.Meta(ge=1, le=1)] | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, msgspec.Meta(ge=0, le=20)] | None = None
    prompt_logprobs: Annotated[int, msgspec.Meta(ge=0, le=20)] | None = None
    prefix: str | None = None
    continue_final_message: bool = False
    add_generation_prompt: bool = True
    tools: list[_OpenAITool] | None = None
    tool_choice: object = None
    reasoning_effort: str | None = None
    response_format: _ResponseFormat | None = None


class OpenAIChat:
    def read_key(self, headers: Mapping[str, str]) -> str:
        return headers.get("Authorization", "").removeprefix("Bearer ")

    def read_query(self, document: dict[str, Any], headers: Mapping[str, str]) -> Query:
        body = bodies.validate(document, _ChatBody)
        if body.top_logprobs is not None and not body.logprobs:
            raise HostRefusal(
                400, "'top_logprobs' needs 'logprobs' to be true.", param="top_logprobs"
            )
        turns = [bodies.turn(message.role, message.content or "") for message in body.messages]
        continued = body.messages[-1].role == "assistant" and not body.prefix
        if continued and len(turns) == 1:
            raise HostRefusal(
                400, "An answer to continue needs a message before it.", param="messages"
            )
        return Query(
            messages=turns[:-1] if continued else turns,
            prefix=turns[-1]["content"] if continued else body.prefix or "",
            prefix_thought=str(body.messages[-1].reasoning_content or "") if continued else "",
            prefix_style=_prefix_style(body),
            prompt_logprobs=body.prompt_logprobs,
            temperature=1.0 if body.temperature is None else body.temperature,
            top_p=1.0 if body.top_p is None else body.top_p,
            max_tokens=body.max_completion_tokens or body.max_tokens,
            stop=[body.stop] if isinstance(body.stop, str) else body.stop or (),
            seed=body.seed,
            top_logprobs=(body.top_logprobs or 0) if body.logprobs else None,
            thinking_off=bodies.switches_thinking_off(document),
            effort=body.reasoning_effort,
            lacks_reasoning=any(e.tool_calls and not e.reasoning_content for e in body.messages),
            tools=[
                (tool.function.name, tool.function.parameters)
                for tool in body.tools or ()
                if body.tool_choice != "none"
            ],
            schema=_schema(body.response_format),
            stream=bool(body.stream),
        )

    def write_answer(self, answer: HostAnswer, model: str) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": answer.text}
        if answer.tool_call:
            function = dict(zip(("name", "arguments"), answer.tool_call, strict=True))
            call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        if answer.reasoning is not None:
            message["reasoning_content"] = answer.reasoning
        logprobs = None if answer.tokens is None else {"content": list(map(_token, answer.tokens))}
        scored = _scored(answer)
        return {
            **({"prompt_logprobs": [None, *map(_position, scored)]} if scored else {}),
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [
                {
                    "index": 0,
                    "message": message,
                    "logprobs": logprobs,
                    "finish_reason": answer.finish_reason,
                }
            ],
            "usage": {
                "prompt_tokens": answer.prompt_tokens,
                "completion_tokens": answer.completion_tokens,
                "total_tokens": answer.prompt_tokens + answer.completion_tokens,
                "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            },
        }

    def write_events(
        self, answer: HostAnswer, model: str
    ) -> tuple[list[StreamEvent], list[StreamEvent]]:
        """The events that carry the answer, and those that close it."""
        whole = self.write_answer(answer, model)
        message, usage = whole["choices"][0]["message"], whole.pop("usage")
        calls = [call | {"index": 0} for call in message.get("tool_calls", ())]
        deltas = [
            {"role": "assistant"} | ({"tool_calls": calls} if calls else {}),
            *({"reasoning_content": each} for each in bodies.pieces(answer.reasoning or "")),
            *({"content": each} for each in bodies.pieces(answer.text)),
        ]

        def chunk(delta: object, finish: str | None = None, **more: object) -> StreamEvent:
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            return "", whole | {"object": "chat.completion.chunk", "choices": choices, **more}

        return [*map(chunk, deltas)], [chunk({}, answer.finish_reason, usage=usage), ("", "[DONE]")]

    def write_refusal(self, refusal: HostRefusal) -> tuple[int, dict[str, Any]]:
        if refusal.code == "insufficient_quota":
            kind = "insufficient_quota"
        elif refusal.status == 429:
            kind = "requests"
        else:
            kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
        error = {
            "message": refusal.message,
            "type": kind,
            "param": refusal.param,
            "code": refusal.code,
        }
        return refusal.status, {"error": error}


class OpenAICompletions(OpenAIChat):
    """A plain prompt is read as one user message."""

    def read_query(self, document: dict[str, Any], headers: Mapping[str, str]) -> Query:
        count = document.get("logprobs")
        chat: dict[str, Any] = {
            "messages": [{"role": "user", "content": document.get("prompt")}],
            "logprobs": count is not None,
            "top_logprobs": count,
        }
        if document.get("echo"):
            chat |= {"messages": _chat_in(str(document.get("prompt"))), "prompt_logprobs": count}
        if document.get("stream"):
            raise HostRefusal(400, "The simulator does not stream plain prompts.", param="stream")
        return super().read_query(document | chat, headers)

    def write_answer(self, answer: HostAnswer, model: str) -> dict[str, Any]:
        echo = (_UNSCORED, *_scored(answer)) if answer.scored_prefix else ()
        tokens = list(map(_token, (*echo, *(answer.tokens or ()))))
        answer = replace(answer, scored_prefix=None)
        logprobs = {
            "tokens": [each["token"] for each in tokens],
            "token_logprobs": [each["logprob"] for each in tokens],
            "top_logprobs": [{e["token"]: e["logprob"] for e in t["top_logprobs"]} for t in tokens],
        }
        choice = {"index": 0, "text": answer.text, "finish_reason": answer.finish_reason}
        choices = [choice | {"logprobs": logprobs if tokens else None}]
        return super().write_answer(answer, model) | {
            "object": "text_completion",
            "choices": choices,
        }


def _scored(answer: HostAnswer) -> tuple[GeneratedToken, ...]:
    """All of the prompt but its first token."""
    scored = answer.scored_prefix
    return (*[_UNSCORED] * (answer.before_prefix - 1), *scored) if scored else ()


def _chat_in(prompt: str) -> list[dict[str, str]]:
    """A prompt to echo is in ChatML, or else its first line is the user's and the rest a reply."""
    turns = _CHAT_ML.findall(prompt)
    if not turns:
        turns = list(zip(("user", "assistant"), prompt.split("\n", 1), strict=False))
    messages = [{"role": role, "content": text} for role, text in turns]
    if thinking := _THOUGHT.fullmatch(messages[-1]["content"]):
        messages[-1] |= {"reasoning_content": thinking[1], "content": thinking[2]}
    return messages


def _schema(wanted: _ResponseFormat | None) -> dict[str, Any] | None:
    if wanted is None or wanted.type == "text":
        return None
    schema = wanted.json_schema.get("schema")
    return schema if isinstance(schema, dict) else {}


def _prefix_style(body: _ChatBody) -> str:
    last = body.messages[-1]
    marks = {
        "field": body.prefix,
        "continue": body.continue_final_message and not body.add_generation_prompt,
        "partial": last.partial,
        "prefix": last.prefix,
    }
    return next((style for style, marked in marks.items() if marked), "plain")


def _position(token: GeneratedToken) -> dict[str, Any]:
    """vLLM's form: by token id, with the prompt's own token first."""
    listed = {token.data: token.logprob} | dict(token.alternatives)
    ranked = sorted(listed.values(), reverse=True)
    return {
        str(crc32(data)): {
            "logprob": logprob,
            "rank": 1 + ranked.index(logprob),
            "decoded_token": data.decode(errors="replace"),
        }
        for data, logprob in listed.items()
    }


def _token(token: GeneratedToken) -> dict[str, Any]:
    alternatives = [_entry(data, logprob) for data, logprob in token.alternatives]
    return _entry(token.data, token.logprob) | {"top_logprobs": alternatives}


def _entry(data: bytes, logprob: float) -> dict[str, Any]:
    text = data.decode(errors="replace") or "<|im_end|>"
    return {"token": text, "logprob": logprob, "bytes": list(data)}
