"""Answers as a report quotes them."""

from collections.abc import Callable

import msgspec

from modelvouch.wire.chat import Message, message_text

MAX_CHARACTERS = 600


class Example(msgspec.Struct, frozen=True, kw_only=True):
    """Two answers to one prompt: the text they share, then what each goes on to say."""

    prompt: str
    shared: str = ""
    reference: str
    candidate: str
    note: str


def side_by_side(
    messages: list[Message], reference: str, candidate: str, note: str, mask: Callable[[str], str]
) -> Example:
    prompt, reference, candidate = (
        shorten(mask(text)) for text in (message_text(messages[-1]), reference, candidate)
    )
    return Example(prompt=prompt, reference=reference, candidate=candidate, note=note)


def shorten(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}…"
