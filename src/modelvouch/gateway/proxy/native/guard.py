"""The guard on requests and replies in Messages or Responses."""

from collections.abc import Iterator
from dataclasses import replace

from modelvouch.guard.redaction import Redaction, strings_in
from modelvouch.wire.chat import saying
from modelvouch.wire.protocols.clients.fields import for_the_guard, from_the_guard
from modelvouch.wire.protocols.native_request import NativeRequest


def texts_of(native: NativeRequest) -> Iterator[str]:
    yield from strings_in(for_the_guard(native.body))


def redacted(native: NativeRequest, redaction: Redaction) -> NativeRequest:
    """The conversation is shown as `messages`, where an answer is read beside its question."""
    key, view = native.spoken.conversation, for_the_guard(native.body)
    given = view.pop(key, None)
    shown = {"messages": saying(given) if isinstance(given, str) else given, "rest": view}
    done = from_the_guard(redaction.body(shown))
    said = done["messages"][0]["content"] if isinstance(given, str) else done["messages"]
    body = {name: said if name == key else done["rest"][name] for name in native.body}
    return replace(native, body=body)
