"""Fitting a request in Messages or Responses to one endpoint."""

from collections.abc import Set

from modelvouch.gateway.proxy.config import UpstreamTarget
from modelvouch.wire.chat import Body, Changes, Untranslatable
from modelvouch.wire.protocols.native_request import NativeRequest
from modelvouch.wire.protocols.registry import ClientProtocol

_NEVER_LEFT_OUT = frozenset({"model", "messages", "input", "max_tokens", "previous_response_id"})
_FORMATS = {"json_object": "json_mode", "json_schema": "json_schema"}


def is_relayed(native: NativeRequest, target: UpstreamTarget, lacking: Set[str]) -> bool:
    """Only a chat request can be made to ask for JSON in words."""
    if native.protocol != target.endpoint.protocol:
        return False
    outer, inner = native.spoken.paths["response_format"]
    match native.body.get(outer):
        case dict(settings) if isinstance(wanted := settings.get(inner), dict):
            return _FORMATS.get(str(wanted.get("type"))) not in lacking
    return True


def _held_by(
    native: NativeRequest, target: UpstreamTarget, changes: Changes, *, is_native: bool
) -> Body:
    def holds(mark: str) -> bool:
        return target.name in native.readers_of(mark)

    return native.spoken.for_endpoint(native.body, holds, changes, is_native=is_native)


def translated(native: NativeRequest, target: UpstreamTarget, changes: Changes) -> Body:
    """As a chat request. Raises `Untranslatable`."""
    body = _held_by(native, target, changes, is_native=False)
    made = native.translation if body is native.body else native.spoken.to_chat(body)
    if made.refusal:
        raise Untranslatable(made.refusal.parameter, str(made.refusal))
    changes.dropped |= made.changes.dropped
    changes.changed |= made.changes.changed
    return made.body


def relayed(
    native: NativeRequest, target: UpstreamTarget, max_tokens: int, lacking: Set[str]
) -> tuple[Body, Changes]:
    """As it was written, but for what the endpoint's settings ask. Raises `Untranslatable`."""
    endpoint, spoken, changes = target.endpoint, native.spoken, Changes()
    body = _held_by(native, target, changes, is_native=True)
    body = body | {"model": endpoint.model or body["model"]}
    if any(endpoint.prompts):
        body = spoken.instructed(body, *endpoint.prompts)
    if endpoint.replace_system_prompt:
        changes.changed.add("system_prompt")
    if max_tokens and max_tokens != body.get(spoken.limit):
        body[spoken.limit] = max_tokens
        changes.changed.add("max_tokens")
    if "tools" in lacking and body.get("tools"):
        raise Untranslatable("tools", "`tools`")
    for name in lacking - _NEVER_LEFT_OUT:
        if _leave_out(body, name, spoken):
            (changes.changed if name == "stream" else changes.dropped).add(name)
    return body | endpoint.extra_body, changes


def _leave_out(body: Body, name: str, spoken: ClientProtocol) -> bool:
    """Whether the body had the parameter that chat calls so."""
    outer, *inner = spoken.paths.get(name, (name,))
    if not inner:
        return body.pop(outer, None) is not None
    if not (isinstance(settings := body.get(outer), dict) and inner[0] in settings):
        return False
    body[outer] = {key: value for key, value in settings.items() if key != inner[0]}
    return True
