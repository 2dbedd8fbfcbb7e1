"""A client's request in the Responses protocol: its state, and the few edits that it may need."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress

from msgspec.json import encode

from modelvouch.wire.chat import SYSTEM_ROLES, Body, Changes, Message, Untranslatable
from modelvouch.wire.documents import parse
from modelvouch.wire.failures import Broken
from modelvouch.wire.protocols.clients.state import OWN, HeldState, marked, split_mark
from modelvouch.wire.protocols.clients.translation import objects_in
from modelvouch.wire.protocols.responses.tools import is_the_clients, tools_in

PREVIOUS, CIPHER = "previous_response_id", "encrypted_content"
HOSTED_FIELDS = ("conversation", "prompt", "background")
_HOSTED_ITEMS = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp_")
_MARKED = (CIPHER, "approval_request_id", "id", "item_id")
_WRAPPED = "modelvouch.thinking."


def wrapped(block: Body) -> str:
    """Anthropic's signed thinking, for a client to send back as encrypted content."""
    return _WRAPPED + urlsafe_b64encode(encode(block)).decode()


def unwrapped(cipher: object) -> Body | None:
    if isinstance(cipher, str) and cipher.startswith(_WRAPPED):
        with suppress(ValueError, Broken):
            return parse(urlsafe_b64decode(split_mark(cipher)[0].removeprefix(_WRAPPED)))
    return None


def replies_in(request: Body) -> list[Message]:
    items = objects_in(request.get("input"))
    return [{"role": "assistant", "content": [each for each in items if CIPHER in each]}]


def _is_a_reference(item: Body) -> bool:
    return item.get("type") == "item_reference" or item.keys() - {"type"} == {"id"}


def _mark_on(item: Body) -> str:
    return split_mark(str(next(filter(None, map(item.get, _MARKED)), "")))[1]


def _is_readable_anywhere(item: Body) -> bool:
    """For reasoning. That of open models comes as text, with nothing held back."""
    return not item.get(CIPHER) and (_mark_on(item) == OWN or bool(item.get("content")))


def take_state(request: Body) -> HeldState:
    state = HeldState(is_stored=request.get("store") is True)
    state.is_hosted = any(map(request.get, HOSTED_FIELDS)) or not all(
        map(is_the_clients, tools_in(request))
    )
    if isinstance(previous := request.get(PREVIOUS), str) and previous:
        state.holder, state.needs = split_mark(previous)[1], PREVIOUS
    for item in objects_in(request.get("input")):
        kind = str(item.get("type"))
        if kind == "reasoning":
            if not (state.needs or _is_readable_anywhere(item)):
                state.holder = _mark_on(item)
        elif kind == "compaction" or _is_a_reference(item):
            state.holder, state.needs = _mark_on(item), state.needs or "input"
        else:
            held = item.get("content") or item.get("output")
            parts = [held] if isinstance(held, dict) else objects_in(held)
            state.attachments += sum("text" not in each for each in parts)
            state.is_hosted |= kind.startswith(_HOSTED_ITEMS) or any(
                e.get("file_id") for e in parts
            )
    return state


def for_endpoint(
    request: Body, holds: Callable[[str], bool], changes: Changes, *, is_native: bool
) -> Body:
    """Without marks, and without other endpoints' ids and reasoning. Raises `Untranslatable`."""
    if isinstance(previous := request.get(PREVIOUS), str) and previous:
        value, mark = split_mark(previous)
        if not holds(mark):
            raise Untranslatable(PREVIOUS, f"this `{PREVIOUS}`, since it does not hold that reply")
        request = request | {PREVIOUS: value} if mark else request
    if not isinstance(given := request.get("input"), list):
        return request
    items = []
    for item in given:
        kind = item.get("type")
        if not (kind == "reasoning" or any(map(item.get, _MARKED))):
            items.append(item)
        elif holds(_mark_on(item)):
            items.append(_changed(item, lambda value: split_mark(value)[0]))
        elif kind == "compaction" or _is_a_reference(item):
            raise Untranslatable("input", "an item that another endpoint holds, or none")
        elif kind != "reasoning":
            items.append({key: value for key, value in item.items() if key != "id"})
        elif _is_readable_anywhere(item) and not is_native:
            items.append(item)
        else:
            changes.dropped.add("input.reasoning")
    return request if items == given else request | {"input": items}


def instructed(request: Body, text: str, replacement: str = "") -> Body:
    """The system prompt is `instructions`, or else a first item that has its role."""
    given, items = request.get("instructions"), objects_in(request.get("input"))
    if replacement and not given and items[1:] and items[0].get("role") in SYSTEM_ROLES:
        request = request | {"input": items[1:]}
    return request | {"instructions": "\n\n".join(filter(None, (replacement or given, text)))}


def _changed(node: Body, change: Callable[[str], object]) -> Body:
    return node | {key: change(node[key]) for key in _MARKED if isinstance(node.get(key), str)}


def with_mark(document: Body, mark: str) -> Body:
    """A reply or an event, whose ids and encrypted reasoning then say who holds them."""
    copy = _changed(document, lambda value: marked(value, mark))
    for key in ("response", "item"):
        if isinstance(inner := document.get(key), dict):
            copy[key] = with_mark(inner, mark)
    if document.get("object") == "response" and isinstance(document.get("output"), list):
        copy["output"] = [with_mark(each, mark) for each in objects_in(document["output"])]
    return copy
