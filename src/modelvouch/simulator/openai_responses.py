"""The server's side of OpenAI's Responses protocol. Nothing is stored."""

import time
import uuid
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from modelvouch.simulator import bodies
from modelvouch.simulator.exchange import HostAnswer, HostRefusal, Query, StreamEvent
from modelvouch.simulator.openai_chat import OpenAIChat

_LOGPROBS = "message.output_text.logprobs"


class _InputPart(msgspec.Struct):
    type: Literal["input_text", "output_text"]
    text: str


class _InputItem(msgspec.Struct):
    type: Literal["message", "function_call", "function_call_output", "reasoning"] = "message"
    role: Literal["system", "developer", "user", "assistant"] = "assistant"
    content: str | list[_InputPart] | None = None
    output: str | list[_InputPart] | None = None

    @property
    def turn(self) -> dict[str, str]:
        said = self.output or self.content or ""
        text = said if isinstance(said, str) else "".join(each.text for each in said)
        return bodies.turn("tool" if self.type == "function_call_output" else self.role, text)


class _FunctionTool(msgspec.Struct):
    type: Literal["function"]
    name: str
    parameters: dict[str, Any] | None = None


class _TextFormat(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"] = "text"
    schema: dict[str, Any] | None = None


class _TextSettings(msgspec.Struct):
    format: _TextFormat = msgspec.field(default_factory=_TextFormat)


class _Reasoning(msgspec.Struct):
    effort: str | None = None


class _ResponsesBody(bodies.CommonFields, kw_only=True):
    input: str | Annotated[list[_InputItem], msgspec.Meta(min_length=1)]
    instructions: str | None = None
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    max_output_tokens: bodies.Positive | None = None
    top_logprobs: Annotated[int, msgspec.Meta(ge=0, le=20)] | None = None
    include: list[str] | None = None
    tools: list[_FunctionTool] | None = None
    tool_choice: object = None
    text: _TextSettings | None = None
    reasoning: _Reasoning | None = None
    previous_response_id: str | None = None


class OpenAIResponses(OpenAIChat):
    def read_query(self, document: dict[str, Any], headers: Mapping[str, str]) -> Query:
        body = bodies.validate(document, _ResponsesBody)
        if body.previous_response_id:
            message, name = "That previous response was not found.", "previous_response_id"
            raise HostRefusal(400, message, code="previous_response_not_found", param=name)
        items = body.input
        if isinstance(items, str):
            items = [_InputItem(role="user", content=items)]
        system = [bodies.turn("system", body.instructions)] if body.instructions else []
        wanted = (body.text or _TextSettings()).format
        return Query(
            messages=system + [each.turn for each in items if each.type != "reasoning"],
            temperature=1.0 if body.temperature is None else body.temperature,
            top_p=1.0 if body.top_p is None else body.top_p,
            max_tokens=body.max_output_tokens,
            top_logprobs=(body.top_logprobs or 0) if _LOGPROBS in (body.include or ()) else None,
            thinking_off=bodies.switches_thinking_off(document),
            effort=body.reasoning.effort if body.reasoning else None,
            tools=[
                (tool.name, tool.parameters or {})
                for tool in body.tools or ()
                if body.tool_choice != "none"
            ],
            schema=None if wanted.type == "text" else wanted.schema or {"type": "object"},
            stream=bool(body.stream),
        )

    def write_answer(self, answer: HostAnswer, model: str) -> dict[str, Any]:
        name, is_whole = uuid.uuid4().hex, answer.finish_reason in ("stop", "tool_calls")
        output: list[dict[str, Any]] = []
        if answer.reasoning is not None:
            summary = [{"type": "summary_text", "text": answer.reasoning}]
            output.append({"type": "reasoning", "id": f"rs_{name}", "summary": summary})
        if answer.text or answer.tokens:
            listed = super().write_answer(answer, model)["choices"][0]["logprobs"] or {}
            part = {"type": "output_text", "text": answer.text, "annotations": []}
            said = {
                "role": "assistant",
                "content": [part | {"logprobs": listed.get("content", [])}],
            }
            output.append({"type": "message", "id": f"msg_{name}", "status": "completed", **said})
        if answer.tool_call:
            call = dict(zip(("name", "arguments"), answer.tool_call, strict=True))
            ids = {"id": f"fc_{name}", "call_id": f"call_{name}"}
            output.append({"type": "function_call", "status": "completed", **ids, **call})
        has_failed = not is_whole and answer.finish_reason != "length"
        return {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "completed" if is_whole else "failed" if has_failed else "incomplete",
            "error": {"code": "server_error", "message": "It failed."} if has_failed else None,
            "incomplete_details": None if is_whole else {"reason": "max_output_tokens"},
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": answer.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": answer.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
                "total_tokens": answer.prompt_tokens + answer.completion_tokens,
            },
        }

    def write_events(
        self, answer: HostAnswer, model: str
    ) -> tuple[list[StreamEvent], list[StreamEvent]]:
        """The events that carry the answer, and those that close it."""
        whole = self.write_answer(answer, model)
        opening: dict[str, Any] = {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "error": None,
        }
        events = [_event("created", response=whole | opening)]
        item_end: list[dict[str, Any]] = []
        for index, item in enumerate(whole["output"]):
            carrying, closing = _item_events(item, {"item_id": item["id"], "output_index": index})
            events += item_end + carrying
            item_end = [*closing, _event("output_item.done", output_index=index, item=item)]
        every = [*events, *item_end, _event(whole["status"], response=whole)]
        named: list[StreamEvent] = [
            (each["type"], each | {"sequence_number": n}) for n, each in enumerate(every)
        ]
        return named[: len(events)], named[len(events) :]


def _event(name: str, /, **fields: object) -> dict[str, Any]:
    return {"type": f"response.{name}", **fields}


def _item_events(
    item: dict[str, Any], place: dict[str, Any]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    index = place["output_index"]
    if item["type"] == "function_call":
        name, text = "function_call_arguments", item["arguments"]
        opening = [_event("output_item.added", output_index=index, item=item | {"arguments": ""})]
        closing = [_event(f"{name}.done", **place, name=item["name"], arguments=text)]
    else:
        is_said = item["type"] == "message"
        within = "content" if is_said else "summary"
        name = "output_text" if is_said else "reasoning_summary_text"
        holder = "content_part" if is_said else "reasoning_summary_part"
        part, place = item[within][0], place | {f"{within}_index": 0}
        text, empty = part["text"], part | {"text": ""} | ({"logprobs": []} if is_said else {})
        opening = [
            _event("output_item.added", output_index=index, item=item | {within: []}),
            _event(f"{holder}.added", **place, part=empty),
        ]
        closing = [_event(f"{holder}.done", **place, part=part)]
        place |= {"logprobs": []} if is_said else {}
        closing.insert(0, _event(f"{name}.done", **place, text=text))
    return opening + [
        _event(f"{name}.delta", **place, delta=e) for e in bodies.pieces(text)
    ], closing
