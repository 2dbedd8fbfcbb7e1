"""Whole replies in the Responses protocol."""

from typing import Any

import msgspec

from modelvouch.wire.chat import Body, Reply, arguments_text
from modelvouch.wire.documents import shaped
from modelvouch.wire.failures import ErrorInside
from modelvouch.wire.protocols.openai import reply as openai
from modelvouch.wire.protocols.responses.tools import OTHER_CALLS, as_function

_CUT_SHORT = {"content_filter": "content_filter"}  # Any other reason is a limit of some kind.


class _Part(msgspec.Struct):
    type: str = ""
    text: str = ""
    refusal: str = ""
    logprobs: list[Body] | None = None


class OutputItem(msgspec.Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    content: Any = None
    summary: Any = None
    input: Any = None
    action: Any = None
    actions: Any = None
    operation: Any = None
    execution: Any = None

    @property
    def is_a_call(self) -> bool:
        """Of a tool that the client runs."""
        return self.type in ("function_call", *OTHER_CALLS) and self.execution != "server"

    @property
    def function(self) -> Body:
        if self.type in OTHER_CALLS:
            return as_function(msgspec.structs.asdict(self))
        return {"name": self.name or "", "arguments": arguments_text(self.arguments)}

    @property
    def parts(self) -> list[_Part]:
        """Of a message, or of reasoning. Other items have other shapes under those names."""
        if self.type not in ("message", "reasoning"):
            return []
        return shaped(self.content or self.summary or [], list[_Part])

    def as_call(self, *, is_whole: bool = True) -> Body:
        function = self.function | ({} if is_whole else {"arguments": ""})
        return {"id": self.call_id or self.id or "", "type": "function", "function": function}


class _Incomplete(msgspec.Struct):
    reason: str | None = None


class _Counts(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: Body | None = None
    output_tokens_details: Body | None = None


class ResponseHead(msgspec.Struct, kw_only=True):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    error: Any = None
    incomplete_details: _Incomplete | None = None
    usage: _Counts | None = None
    output: list[OutputItem] | None = None

    def finish_reason(self, *, has_calls: bool) -> str:
        """Raises `Broken` for a response that failed."""
        if self.error or self.status in ("failed", "cancelled"):
            raise ErrorInside(self.error or f"the response has the status {self.status}")
        if self.status == "incomplete":
            return _CUT_SHORT.get((self.incomplete_details or _Incomplete()).reason or "", "length")
        return "tool_calls" if has_calls else "stop"

    @property
    def chat_usage(self) -> Body | None:
        if not (counts := self.usage) or None in (counts.input_tokens, counts.output_tokens):
            return None
        return {
            "prompt_tokens": counts.input_tokens,
            "completion_tokens": counts.output_tokens,
            "total_tokens": counts.total_tokens,
            "prompt_tokens_details": counts.input_tokens_details,
            "completion_tokens_details": counts.output_tokens_details,
        }


def message_of(items: list[OutputItem]) -> Body:
    said, thought = (
        [part for item in items if item.type == kind for part in item.parts]
        for kind in ("message", "reasoning")
    )
    calls = [each.as_call() for each in items if each.is_a_call]
    extras = {
        "tool_calls": calls,
        "refusal": "".join(each.refusal for each in said),
        "reasoning_content": "\n\n".join(each.text for each in thought if each.text),
    }
    text = "".join(each.text for each in said)
    message = {"role": "assistant", "content": text or (None if calls else "")}
    return message | {key: value for key, value in extras.items() if value}


def as_completion(document: object, created: int) -> Body:
    """The reply as chat completions would have had it."""
    response = shaped(document, ResponseHead)
    message = message_of(items := response.output or [])
    finish = response.finish_reason(has_calls="tool_calls" in message)
    choice: Body = {"index": 0, "message": message, "finish_reason": finish}
    if tokens := [token for item in items for part in item.parts for token in part.logprobs or ()]:
        choice["logprobs"] = {"content": tokens}
    head = {"id": response.id or "", "created": created, "model": response.model or ""}
    choices = [] if response.output is None else [choice]
    return head | {"object": "chat.completion", "choices": choices, "usage": response.chat_usage}


def decode(document: object) -> Reply:
    """Read a reply, raising `ValueError` or `Broken` if it has another shape."""
    if not (completion := as_completion(document, 0))["choices"]:
        raise ValueError("it has no `output`")
    return openai.decode(completion | {"model": completion["model"] or None})
