"""Quoting answers in a report."""

from os.path import commonprefix

from modelvouch.audit.results import Example
from modelvouch.guard.masking import mask
from modelvouch.wire.chat import Message, message_text

_MAX_CHARACTERS = 600


def quote(messages: list[Message], reference: str, candidate: str, note: str) -> Example:
    """Two answers split where they part, masked and shortened for sharing."""
    reference, candidate = reference.lstrip(), candidate.lstrip()
    split = len(commonprefix([reference, candidate]))
    reference, candidate = mask(reference), mask(candidate)
    # A number can be long enough to mask in one answer alone.
    shared = min(reference[:split], candidate[:split], key=lambda text: -text.count("•"))
    return Example(
        prompt=_shorten(mask(message_text(messages[-1]))),
        shared=shared if split <= _MAX_CHARACTERS else f"…{shared[-_MAX_CHARACTERS:]}",
        reference=_shorten(reference[split:]),
        candidate=_shorten(candidate[split:]),
        note=note,
    )


def contrast(messages: list[Message], reference: str, candidate: str, note: str) -> Example:
    """Two descriptions that share no text."""
    prompt, reference, candidate = (
        _shorten(mask(text)) for text in (message_text(messages[-1]), reference, candidate)
    )
    return Example(prompt=prompt, reference=reference, candidate=candidate, note=note)


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…"
