"""Langfuse's observations, from its UI, its API or an export to blob storage."""

from typing import Any

import msgspec

from modelvouch.datasets.logs.calls import (
    INCOMPLETE,
    NOT_CHAT,
    Logged,
    LoggedCall,
    Unusable,
    as_object,
    decoded,
    first_text,
    moment,
    seconds_between,
)
from modelvouch.datasets.logs.replies import ending, reply_from, reply_in, usage_from
from modelvouch.datasets.logs.requests import chat_body
from modelvouch.wire.chat import Body, Reply, Usage

# Its wrapper of OpenAI's SDK logs these whether or not they were sent.
_FILLED_IN = {"top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}


def read_observation(written: Body) -> LoggedCall:
    # Blob storage has snake_case, and the others camelCase.
    row = {name.replace("_", ""): value for name, value in written.items()}
    if row.get("type") != "GENERATION":
        raise Unusable(NOT_CHAT)
    metadata = as_object(row.get("metadata"))
    settings = {name: decoded(v) for name, v in as_object(row.get("modelparameters")).items()}
    request = {
        name: value for name, value in settings.items() if (name, value) not in _FILLED_IN.items()
    }
    request.setdefault("response_format", decoded(metadata.get("response_format")))
    body, lost = chat_body(request | _asked(row))
    start, failed = moment(row.get("starttime")), row.get("level") == "ERROR"
    logged = Logged(
        reply=None if failed else _reply(row, metadata),
        failed=failed,
        model=first_text(row.get("model"), row.get("providedmodelname")),
        at=start,
        seconds=seconds_between(start, moment(row.get("endtime"))),
        lost=lost,
        is_temperature_guessed=body.get("temperature") == 1
        and _FILLED_IN.keys() <= settings.keys(),
    )
    return LoggedCall(body, logged, first_text(row.get("id")), first_text(row.get("sessionid")))


def _asked(row: Body) -> Body:
    match asked := decoded(row.get("input")):
        case None | "":
            raise Unusable(INCOMPLETE)
        case {"messages": _} | {"input": _}:
            return dict(asked)
        case [dict(), *_]:
            # LangChain's handler lists the tools on offer as if they were messages.
            tools = [each["content"] for each in asked if _is_a_tool(each)]
            messages = [each for each in asked if not _is_a_tool(each)]
            return {"messages": messages} | ({"tools": tools} if tools else {})
    # A bare text can be for embeddings, a plain completion or Responses. Only the last has a role.
    match decoded(row.get("output")):
        case {"role": "assistant"} | [*_, {"role": "assistant"}] if isinstance(asked, str):
            return {"input": asked}
    raise Unusable(NOT_CHAT)


def _is_a_tool(message: Any) -> bool:
    match message:
        case {"role": "tool", "content": dict()}:
            return "tool_call_id" not in message
    return False


def _reply(row: Body, metadata: Body) -> Reply | None:
    written = row.get("output")
    match output := decoded(written):
        case {"choices": list()} | {"object": "response"} | {"type": "message", "stop_reason": _}:
            return reply_in(output)
        case [{"role": "assistant"} as first, *_]:  # The others are further choices.
            output = first
        case {"role": "assistant"} | {"type": "function_call"} | str() | None:
            pass
        case [{"type": "reasoning" | "function_call"}, *_]:
            pass
        case _:  # A stream is logged as its text, which here is JSON.
            output = written if isinstance(written, str) else msgspec.json.encode(output).decode()
    reason = ending(metadata.get("finish_reason"))
    return reply_from(output, finish_reason=reason, usage=_usage(row))


def _usage(row: Body) -> Usage | None:
    """Langfuse counts each token once, so `input` leaves out `input_cached_tokens`."""
    details = as_object(row.get("usagedetails"))
    counts = {name: n for name, each in details.items() if type(n := decoded(each)) is int}
    if not counts.keys() >= {"input", "output"}:
        return None
    return usage_from(
        input_tokens=sum(n for name, n in counts.items() if "input" in name),
        output_tokens=sum(n for name, n in counts.items() if "output" in name),
        cached_tokens=counts.get("input_cached_tokens") or counts.get("cache_read_input_tokens"),
        reasoning_tokens=counts.get("output_reasoning_tokens"),
    )
