"""LiteLLM's `StandardLoggingPayload`, which its S3, GCS and generic loggers write."""

import re

from modelvouch.datasets.logs.calls import (
    NOT_CHAT,
    Logged,
    LoggedCall,
    Unusable,
    as_object,
    decoded,
    first_text,
    has_failed,
    host_of,
    moment,
    seconds_between,
)
from modelvouch.datasets.logs.replies import reply_in
from modelvouch.datasets.logs.requests import chat_body
from modelvouch.wire.chat import Body

_CHAT_CALLS = ("completion", "responses", "anthropic_messages")  # and each with an `a` for async
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def read_payload(row: Body) -> LoggedCall:
    kind = first_text(row["call_type"])
    if kind not in _CHAT_CALLS and kind.removeprefix("a") not in _CHAT_CALLS:
        raise Unusable(NOT_CHAT)
    status = as_object(row.get("error_information")).get("error_code")
    failed = has_failed(status) or row.get("status") == "failure"
    messages = decoded(row.get("messages"))
    conversation = {"input" if kind.endswith("responses") else "messages": messages}
    body, lost = chat_body(as_object(row.get("model_parameters")) | conversation)
    start, end = moment(row.get("starttime")), moment(row.get("endtime"))
    logged = Logged(
        reply=None if failed else reply_in(row.get("response")),
        failed=failed,
        model=first_text(row.get("model")),
        host=host_of(row.get("api_base")) or first_text(row.get("custom_llm_provider")),
        at=start,
        seconds=None if row.get("cache_hit") else seconds_between(start, end),
        lost=lost,
        is_cached=bool(row.get("cache_hit")),
    )
    # By default `trace_id` holds the caller's session, or else a UUID that is new for each call.
    trace = "" if _UUID.fullmatch(trace := first_text(row.get("trace_id"))) else trace
    given = as_object(as_object(row.get("metadata")).get("requester_metadata"))
    session = first_text(row.get("session_id"), given.get("session_id"), trace)
    return LoggedCall(body, logged, first_text(row.get("id")), session)
