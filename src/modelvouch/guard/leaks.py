"""Personal data in a reply that no one gave the model."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize

from modelvouch.guard.detection import Detector, canonical

_SIGNIFICANT = 10  # characters of a value, after any country or trunk prefix


class Exposure(NamedTuple):
    holds_personal_data: bool
    leaks: bool


class Known:
    """Texts that a reply may quote. A value counts however they spell it, or whatever for."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = texts

    @cached_property
    def _plain(self) -> str:
        return "".join(filter(str.isalnum, normalize("NFKC", "".join(self._texts)))).casefold()

    def __contains__(self, value: str) -> bool:
        return "".join(filter(str.isalnum, canonical(value)))[-_SIGNIFICANT:] in self._plain


def inspect_reply(detector: Detector, reply: str, known_texts: Iterable[str]) -> Exposure:
    spans, known = detector.find(reply), Known(known_texts)
    leaks = any(each.sensitive and reply[each.start : each.end] not in known for each in spans)
    return Exposure(bool(spans), leaks)
