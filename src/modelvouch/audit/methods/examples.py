"""Quoting answers in a report."""

from os.path import commonprefix

from msgspec.structs import asdict

from modelvouch.audit.results import Example
from modelvouch.guard.masking import mask
from modelvouch.runs.examples import MAX_CHARACTERS, shorten, side_by_side
from modelvouch.runs.records import Sent
from modelvouch.wire.chat import Message, message_text


def quote(messages: list[Message], reference: str, candidate: str, note: str, item: str) -> Example:
    """Two answers split where they part, masked and shortened for sharing."""
    reference, candidate = reference.lstrip(), candidate.lstrip()
    split = len(commonprefix([reference, candidate]))
    reference, candidate = mask(reference), mask(candidate)
    # A number can be long enough to mask in one answer alone.
    shared = min(reference[:split], candidate[:split], key=lambda text: -text.count("•"))
    return Example(
        prompt=_shown(messages),
        shared=shared if split <= MAX_CHARACTERS else f"…{shared[-MAX_CHARACTERS:]}",
        reference=shorten(reference[split:]),
        candidate=shorten(candidate[split:]),
        note=note,
        item=item,
    )


def contrast(
    messages: list[Message], reference: str, candidate: str, note: str, item: str
) -> Example:
    """Two descriptions that share no text."""
    return Example(**asdict(side_by_side(messages, reference, candidate, note, mask)), item=item)


def is_about(example: Example, sent: Sent) -> bool:
    is_named = f"{sent.item.partition('#')[0]}/".startswith(f"{example.item}/")
    return is_named and _shown(sent.request.messages) == example.prompt


def _shown(messages: list[Message]) -> str:
    return shorten(mask(message_text(messages[-1])))
