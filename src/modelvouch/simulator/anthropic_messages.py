"""The server's side of Anthropic's messages protocol."""

import uuid
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from modelvouch.simulator import bodies
from modelvouch.simulator.exchange import Answer, Query, Refusal

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class _Message(msgspec.Struct):
    role: Literal["user", "assistant"]
    content: bodies.Content


class _Body(bodies.Body, kw_only=True):
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    max_tokens: bodies.Positive
    system: bodies.Content | None = None
    temperature: bodies.Share = 1.0
    stop_sequences: list[str] | None = None


class AnthropicMessages:
    def read_key(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-api-key") or headers.get("Authorization", "").removeprefix("Bearer ")

    def read_query(self, document: dict[str, Any], headers: Mapping[str, str]) -> Query:
        if not headers.get("anthropic-version"):
            raise Refusal(400, "anthropic-version: header is required")
        body = bodies.validate(document, _Body)
        system = [bodies.turn("system", body.system)] if body.system else []
        turns = [bodies.turn(message.role, message.content) for message in body.messages]
        return Query(
            messages=system + turns,
            temperature=body.temperature,
            top_p=1.0 if body.top_p is None else body.top_p,
            max_tokens=body.max_tokens,
            stop=body.stop_sequences or (),
            thinking_off=bodies.switches_thinking_off(document),
        )

    def write_answer(self, answer: Answer, model: str) -> dict[str, Any]:
        content = []
        if answer.reasoning is not None:
            content.append({"type": "thinking", "thinking": answer.reasoning, "signature": "toy"})
        if answer.text:
            content.append({"type": "text", "text": answer.text})
        if answer.stop_sequence is not None:
            stop_reason = "stop_sequence"
        else:
            stop_reason = "end_turn" if answer.finish_reason == "stop" else "max_tokens"
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": answer.stop_sequence,
            "usage": {
                "input_tokens": answer.prompt_tokens,
                "output_tokens": answer.completion_tokens,
            },
        }

    def write_refusal(self, refusal: Refusal) -> tuple[int, dict[str, Any]]:
        status = 402 if refusal.code == "insufficient_quota" else refusal.status
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return status, {
            "type": "error",
            "error": {"type": kind, "message": refusal.message},
            "request_id": f"req_{uuid.uuid4().hex}",
        }
