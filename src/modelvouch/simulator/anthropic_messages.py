"""The server's side of Anthropic's messages protocol."""

import json
import uuid
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from modelvouch.simulator import bodies
from modelvouch.simulator.exchange import HostAnswer, HostRefusal, Query, StreamEvent

# By kind of block: the field that is streamed, its deltas' type, and their key.
_DELTAS = {
    "text": ("text", "text_delta", "text"),
    "thinking": ("thinking", "thinking_delta", "thinking"),
    "tool_use": ("input", "input_json_delta", "partial_json"),
}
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


class _AnthropicBlock(msgspec.Struct):
    type: Literal["text", "tool_use", "tool_result", "thinking"]
    text: str = ""
    content: bodies.Content = ""  # of a tool's result


class _AnthropicTurn(msgspec.Struct):
    role: Literal["user", "assistant"]
    content: str | list[_AnthropicBlock]

    @property
    def turn(self) -> dict[str, str]:
        blocks = self.content
        if isinstance(blocks, str):
            return bodies.turn(self.role, blocks)
        if blocks and blocks[-1].type == "tool_result":
            return bodies.turn("tool", blocks[-1].content)
        return bodies.turn(self.role, "".join(each.text for each in blocks))


class _AnthropicTool(msgspec.Struct):
    name: str
    input_schema: dict[str, Any]


class _OutputFormat(msgspec.Struct):
    schema: dict[str, Any] | None = None


class _Output(msgspec.Struct):
    format: _OutputFormat = msgspec.field(default_factory=_OutputFormat)


class _MessagesBody(bodies.CommonFields, kw_only=True):
    messages: Annotated[list[_AnthropicTurn], msgspec.Meta(min_length=1)]
    max_tokens: bodies.Positive
    system: bodies.Content | None = None
    temperature: bodies.Share = 1.0
    stop_sequences: list[str] | None = None
    tools: list[_AnthropicTool] = msgspec.field(default_factory=list)
    tool_choice: object = None
    output_config: _Output = msgspec.field(default_factory=_Output)


class AnthropicMessages:
    def read_key(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-api-key") or headers.get("Authorization", "").removeprefix("Bearer ")

    def read_query(self, document: dict[str, Any], headers: Mapping[str, str]) -> Query:
        if not headers.get("anthropic-version"):
            raise HostRefusal(400, "anthropic-version: header is required")
        body = bodies.validate(document, _MessagesBody)
        system = [bodies.turn("system", body.system)] if body.system else []
        turns = [message.turn for message in body.messages]
        return Query(
            messages=system + turns,
            temperature=body.temperature,
            top_p=1.0 if body.top_p is None else body.top_p,
            max_tokens=body.max_tokens,
            stop=body.stop_sequences or (),
            thinking_off=bodies.switches_thinking_off(document),
            tools=[
                (tool.name, tool.input_schema)
                for tool in body.tools
                if body.tool_choice != {"type": "none"}
            ],
            schema=body.output_config.format.schema,
            stream=bool(body.stream),
        )

    def write_answer(self, answer: HostAnswer, model: str) -> dict[str, Any]:
        content: list[dict[str, Any]] = []
        if answer.reasoning is not None:
            content.append({"type": "thinking", "thinking": answer.reasoning, "signature": "toy"})
        if answer.text:
            content.append({"type": "text", "text": answer.text})
        if answer.tool_call:
            name, arguments = answer.tool_call
            call = {"id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": json.loads(arguments)}
            content.append({"type": "tool_use", **call})
            stop_reason = "tool_use"
        elif answer.stop_sequence is not None:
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

    def write_events(
        self, answer: HostAnswer, model: str
    ) -> tuple[list[StreamEvent], list[StreamEvent]]:
        """The events that carry the answer, and those that close it."""

        def event(kind: str, **fields: object) -> StreamEvent:
            return kind, {"type": kind, **fields}

        whole = self.write_answer(answer, model)
        events = [event("message_start", message=whole | {"content": [], "stop_reason": None})]
        block_end: list[StreamEvent] = []
        for index, block in enumerate(whole["content"]):
            field, kind, key = _DELTAS[block["type"]]
            text, empty = (json.dumps(block[field]), {}) if field == "input" else (block[field], "")
            deltas = ({"type": kind, key: each} for each in bodies.pieces(text))
            start = event("content_block_start", index=index, content_block=block | {field: empty})
            events += [*block_end, start]
            events += [event("content_block_delta", index=index, delta=each) for each in deltas]
            block_end = [event("content_block_stop", index=index)]
        ending = {key: whole[key] for key in ("stop_reason", "stop_sequence")}
        last_delta = event("message_delta", delta=ending, usage=whole["usage"])
        return events, [*block_end, last_delta, event("message_stop")]

    def write_refusal(self, refusal: HostRefusal) -> tuple[int, dict[str, Any]]:
        status = 402 if refusal.code == "insufficient_quota" else refusal.status
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return status, {
            "type": "error",
            "error": {"type": kind, "message": refusal.message},
            "request_id": f"req_{uuid.uuid4().hex}",
        }
