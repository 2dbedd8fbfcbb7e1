"""Rewording a request for one endpoint, and keeping account of what that changed."""

from collections.abc import Set

import msgspec

from modelvouch.endpoints.retrying import (
    LIMIT_FIELDS,
    NO_THINKING,
    lacking_parameter,
    limit_field,
    requires_no_thinking,
)
from modelvouch.gateway.proxy.call import Call
from modelvouch.gateway.proxy.config import UpstreamTarget
from modelvouch.gateway.proxy.native.rewrite import is_relayed, relayed, translated
from modelvouch.wire.chat import Body, Changes, Untranslatable, instructed
from modelvouch.wire.failures import Failure
from modelvouch.wire.protocols.registry import PROTOCOLS

JSON_INSTRUCTION = "Answer with one JSON object and nothing else: no prose, and no code fence."
_SCHEMA_INSTRUCTION = " It must fit this JSON Schema: "
_FORMATS = {"json_object": "json_mode", "json_schema": "json_schema"}
# Without one of these, the request would ask for something else.
_ESSENTIAL = {"model", "messages", "tools", "functions", "n"}
_GOES_WITH = {"logprobs": "top_logprobs"}
_THINKING_UNSTREAMED = "thinking unstreamed"  # among what is refused, though it is no parameter
_DEFAULT_OUTPUT = 4096  # for protocols that require a limit


def as_read(body: Body, target: UpstreamTarget, lacking: Set[str] = frozenset()) -> Body:
    """The request with the instructions that are added for this endpoint."""
    added = [target.endpoint.system_prompt] if target.endpoint.system_prompt else []
    wanted = body.get("response_format")
    if wanted and _FORMATS.get(wanted["type"]) in (lacking := lacking | target.unsupported):
        body = {name: value for name, value in body.items() if name != "response_format"}
        if "json_mode" not in lacking:
            body["response_format"] = {"type": "json_object"}
        added.append(JSON_INSTRUCTION)
        match wanted:
            case {"json_schema": {"schema": schema}}:
                added[-1] += _SCHEMA_INSTRUCTION + msgspec.json.encode(schema).decode()
    replacement = target.endpoint.replace_system_prompt or ""
    if not (added or replacement):
        return body
    return body | {"messages": instructed(body["messages"], "\n\n".join(added), replacement)}


def output_limit(call: Call, target: UpstreamTarget) -> int:
    """Before the context is taken into account. 0 for none."""
    if call.max_tokens:
        return min(call.max_tokens, target.max_output or call.max_tokens)
    if PROTOCOLS[target.endpoint.protocol].required_limit:
        return target.max_output or _DEFAULT_OUTPUT
    return 0


def adapt(
    call: Call, target: UpstreamTarget, *, max_tokens: int, refused: Set[str]
) -> tuple[Body, Changes]:
    """`refused` names what the endpoint has turned down in this call. Raises `Untranslatable`."""
    endpoint, changes, lacking = target.endpoint, Changes(), refused | target.unsupported
    if call.native and is_relayed(call.native, target, lacking):
        return relayed(call.native, target, max_tokens, lacking)
    asked = translated(call.native, target, changes) if call.native else call.body
    body: Body = as_read(asked, target, refused) | {"model": endpoint.model or asked["model"]}
    if body.get("response_format") != asked.get("response_format"):
        changes.changed.add("response_format")
    if endpoint.replace_system_prompt:
        changes.changed.add("system_prompt")
    if max_tokens:
        given = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        body = {name: value for name, value in body.items() if name not in LIMIT_FIELDS}
        body[limit_field(target.max_tokens_field or given, refused)] = max_tokens
        if max_tokens != call.max_tokens:
            changes.changed.add("max_tokens")
    if call.stream and "stream" not in lacking and "stream_options" not in lacking:
        # Without the endpoint's own counts, the cost would be a guess.
        body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
    elif "stream" in lacking:
        body.pop("stream_options", None)
    for name in [*lacking, *filter(None, map(_GOES_WITH.get, lacking))]:
        if name in _ESSENTIAL:
            if body.get(name) not in (None, [], 1):
                raise Untranslatable(name, f"`{name}`")
            if name == "n" and body.pop(name, None):
                changes.dropped.add(name)
        elif body.pop(name, None) is not None:
            (changes.changed if name == "stream" else changes.dropped).add(name)
    if _THINKING_UNSTREAMED in refused:
        body |= NO_THINKING
        changes.changed.update(NO_THINKING)
    body = PROTOCOLS[endpoint.protocol].translate(body, changes)
    return body | endpoint.extra_body, changes


def refused_parameters(failure: Failure, call: Call, sent: Body) -> set[str]:
    """What to leave out of another try, if the endpoint named a parameter that it lacks."""
    if requires_no_thinking(failure) and not call.body.get("enable_thinking"):
        return {_THINKING_UNSTREAMED}
    optional = (sent.keys() - _ESSENTIAL) | (call.body.keys() & {"reasoning_effort"})
    if sent.get("n") == 1:
        optional.add("n")
    if not (name := lacking_parameter(failure, optional)):
        return set()
    if name == "response_format" and call.body.get(name):
        return set(filter(None, [_FORMATS.get(sent[name].get("type"))]))
    return {name} if name in call.body or name in (*LIMIT_FIELDS, "stream_options") else set()
