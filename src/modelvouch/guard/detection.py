"""Finding personal data in text."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Span(NamedTuple):
    kind: str
    start: int
    end: int
    sensitive: bool  # a mobile number, or an id or card with a valid checksum


def canonical(value: str) -> str:
    """Equal for two spellings of one value."""
    return re.sub(r"[\s-]", "", value).casefold()


class Detector:
    def __init__(self, patterns: Mapping[str, str] = {}, allow: Iterable[str] = ()) -> None:
        self._allowed = set(map(canonical, allow))

    def find(self, text: str) -> list[Span]:
        """In order, and never overlapping."""
        found = re.finditer(r"(?<!\d)1[3-9]\d{9}(?!\d)", text)
        return [Span("PHONE", *m.span(), True) for m in found if m[0] not in self._allowed]
