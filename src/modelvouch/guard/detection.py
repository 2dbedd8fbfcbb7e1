"""Finding personal data in text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from modelvouch.guard.addresses_latin import find_latin_addresses
from modelvouch.guard.addresses_zh import find_chinese_addresses
from modelvouch.guard.numbers import find_numbers
from modelvouch.guard.spelling import canonical, narrow, unescape

__all__ = ["Detector", "Span", "canonical"]

_NOT_DIGITS = bytes(byte for byte in range(256) if byte not in b"0123456789")
_PLACEHOLDER = re.compile(r"\[[^\W\d][\w-]{0,63}_[0-9]{1,6}\]")
_DOMAIN = re.compile(r"@(?:[A-Za-z0-9-]{1,63}+\.){1,8}([A-Za-z]{2,24})")
# Matched against the reversed text, so that the search can start from the @.
_MAILBOX = re.compile(r"(?:[A-Za-z0-9À-ÖØ-öø-ɏ_%+-]|[.'](?=[A-Za-z0-9]))+")
_FILE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "service"})


class Span(NamedTuple):
    kind: str
    start: int
    end: int
    sensitive: bool  # a mobile number, or an id or card with a valid checksum


class Detector:
    """Finds the built-in kinds and each of `patterns`, except for the values in `allow`."""

    def __init__(self, patterns: Mapping[str, str] = {}, allow: Iterable[str] = ()) -> None:
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        self._allowed = frozenset(map(canonical, allow))

    def find(self, text: str) -> list[Span]:
        """In order, and never overlapping."""
        if "\\" in text:
            plain, original = unescape(text)
            spans = [
                Span(kind, original(start), original(end), sensitive)
                for kind, start, end, sensitive in _find_built_in(plain)
            ]
        else:
            spans = _find_built_in(text)
        if self._patterns:
            spans = [*self._find_custom(text), *spans]
        if len(spans) > 1:
            spans = _disjoint(spans)
        if spans and self._allowed:
            return [s for s in spans if canonical(text[s.start : s.end]) not in self._allowed]
        return spans

    def _find_custom(self, text: str) -> Iterator[Span]:
        edges = [0, *(at for each in _PLACEHOLDER.finditer(text) for at in each.span()), len(text)]
        for spelling in (text,) if text.isascii() else dict.fromkeys((text, narrow(text))):
            for name, pattern in self._patterns.items():
                for start, end in zip(edges[::2], edges[1::2], strict=True):
                    for match in pattern.finditer(spelling, start, end):
                        if match[0]:
                            yield Span(name, *match.span(), False)


def _find_built_in(text: str) -> list[Span]:
    spans: list[Span] = []
    if not text.isascii():
        text = narrow(text)
        for start, end in find_chinese_addresses(text):
            spans.append(Span("ADDRESS", start, end, False))
    if "@" in text:
        spans += _find_emails(text)
    # Counting digits as bytes is several times faster than any pattern that looks for one.
    if digits := len(text.encode("ascii", "ignore").translate(None, _NOT_DIGITS)):
        if digits >= 7:
            spans += map(Span._make, find_numbers(text))
        for start, end in find_latin_addresses(text):
            spans.append(Span("ADDRESS", start, end, False))
    return spans


def _find_emails(text: str) -> Iterator[Span]:
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        mailbox = _MAILBOX.match(text[max(0, at - 64) : at][::-1])
        if mailbox and domain[1] not in _FILE_TYPES and mailbox[0][::-1] != "git":
            yield Span("EMAIL", at - mailbox.end(), domain.end(), False)


def _disjoint(spans: list[Span]) -> list[Span]:
    """The earliest and then the longest span wins, and no character of the others is let go."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.start, -each.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
        elif span.end > (last := kept[-1]).end:
            if span.kind == last.kind:
                kept[-1] = last._replace(end=span.end)
            elif last.kind == "ADDRESS" and span.start > last.start:
                # The end of an address is a guess, and that of a number is not.
                kept[-1:] = last._replace(end=span.start), span
            else:
                kept.append(span._replace(start=last.end))
    return kept
