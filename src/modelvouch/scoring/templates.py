"""Putting a reply back into a chat template, as the model wrote it."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from modelvouch.endpoints.counting import Counter
from modelvouch.wire.chat import Body, ChatRequest, Message, Written, as_message, saying

# Templates trim and split real text. These hold its place, and go through unchanged.
_THOUGHT, _TEXT = "\ue000thought\ue000", "\ue000text\ue000"
_MARKS = r"(<think>\s*)?(</think>\s*)?"
_SWITCHES = ("enable_thinking", "thinking")


class Unscorable(Exception):
    """The message can follow "as"."""


class Rebuilt(NamedTuple):
    prompt: str
    reply: str


def asked_to_think(request: ChatRequest) -> bool | None:
    """None if the request leaves that to the host."""
    given = request.parameters
    switches = given.get("chat_template_kwargs")
    for holder in (switches if isinstance(switches, dict) else {}, given):
        for value in map(holder.get, _SWITCHES):
            match value:
                case bool():
                    return value
                case {"type": kind}:
                    return bool(kind != "disabled")
    match given.get("reasoning"):
        case {"enabled": bool(is_on)}:
            return is_on
    return False if effort_in(request).get("reasoning_effort") == "none" else None


def effort_in(request: ChatRequest) -> Body:
    """Under the name that templates and servers know. OpenRouter has another."""
    match request.parameters:
        case {"reasoning_effort": effort} | {"reasoning": {"effort": effort}}:
            return {"reasoning_effort": effort}
    return {}


def switches_for(request: ChatRequest, written: Written) -> Body:
    """The template's variables. Where the host decided whether to think, its reply shows how."""
    given, asked = request.parameters, asked_to_think(request)
    switches = given.get("chat_template_kwargs")
    thinks = bool(written.reasoning) if asked is None else asked
    own = switches if isinstance(switches, dict) else {}
    return dict.fromkeys(_SWITCHES, thinks) | effort_in(request) | own


def rebuild(template: Counter, request: ChatRequest) -> Rebuilt:
    """The prompt as the model read it, and the reply as it followed. Raises `Unscorable`.

    A template writes a past turn, which can differ from a fresh one: many drop its thinking, and
    some then drop that of earlier turns too. So the reply's shape comes from a conversation of one
    turn, and is fitted to the end of the real prompt.
    """
    written = request.written or Written()
    day = written.at or datetime.now(UTC)
    tools = [{"type": "function", "function": each} for each in request.tools] or None

    def render(messages: list[Message], *, is_prompt: bool) -> str:
        switches = switches_for(request, written)
        body = {"messages": messages, "tools": tools, "chat_template_kwargs": switches}
        text = template.render(body, add_generation_prompt=is_prompt, strftime_now=day.strftime)
        if text is None:
            raise Unscorable("the chat template refuses them")
        return text

    if tools and "tools" not in template.template:
        raise Unscorable("the chat template has no place for tools")
    prompt = render(list(map(_with_thinking, request.messages)), is_prompt=True)
    head, usual_opening = _split_opening(render(saying("?"), is_prompt=True))
    stand_in = replace(
        written, reasoning=written.reasoning and _THOUGHT, text=written.text and _TEXT
    )
    whole = render([*saying("?"), as_message(stand_in)], is_prompt=False)
    if not whole.startswith(head):
        raise Unscorable("the chat template writes a past reply unlike a fresh one")
    shape, opening = whole[len(head) :], _split_opening(prompt)[1]
    if _THOUGHT in shape or not (written.reasoning or opening or usual_opening):
        if not shape.startswith(opening):
            raise Unscorable("they think where the chat template allows no thinking")
        shape = shape[len(opening) :]
    else:
        thinking = _thinking(opening, template.template, thought=bool(written.reasoning))
        shape = thinking + re.sub(f"^{_MARKS}", "", shape)
    thought = written.reasoning.strip("\n") if f"{_THOUGHT}\n" in shape else written.reasoning
    text = written.text.lstrip("\n") if f"\n{_TEXT}" in shape else written.text
    return Rebuilt(prompt, shape.replace(_THOUGHT, thought).replace(_TEXT, text))


def _with_thinking(message: Message) -> Message:
    thought = message.get("reasoning_content") or message.get("reasoning")
    if not isinstance(thought, str):
        return message
    return message | {"reasoning_content": thought, "thinking": thought}


def _split_opening(prompt: str) -> tuple[str, str]:
    """Many templates end a prompt by opening the thinking, or by closing it at once."""
    tail = re.search(f"{_MARKS}\\Z", prompt[-64:])
    opening = tail[0] if tail else ""
    return prompt.removesuffix(opening), opening


def _thinking(opening: str, template: str, *, thought: bool) -> str:
    """What the model wrote before its answer, for a template that drops it."""
    is_open = "<think>" in opening and "</think>" not in opening
    if not thought:
        if is_open:
            raise Unscorable("they lack the thinking that the chat template calls for")
        return ""
    if is_open:
        return f"{_THOUGHT}\n</think>\n\n" if opening.endswith("\n") else f"{_THOUGHT}</think>"
    if opening or "</think>" not in template:
        raise Unscorable("they think where the chat template allows no thinking")
    return f"<think>\n{_THOUGHT}\n</think>\n\n"
