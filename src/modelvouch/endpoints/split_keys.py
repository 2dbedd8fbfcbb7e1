"""Masking keys that a stream gives in pieces."""

import re
from collections.abc import Collection
from os.path import commonprefix
from typing import Any

from msgspec.json import encode

from modelvouch.credentials import MASK, Scrubber
from modelvouch.wire.chat import Body
from modelvouch.wire.documents import parse
from modelvouch.wire.filtering import ReplyFilter
from modelvouch.wire.protocols.clients.filtering import EventFilter
from modelvouch.wire.texts import texts_in

_HARMLESS = 3  # characters at the start of a key
_TELLING = 8  # characters of a key, which no text holds by chance
_ESCAPE = r"\\u[0-9a-fA-F]{0,4}|%[0-9a-fA-F]{0,2}|&#?\w{0,6};?|\\\Z"


def _starts_of(keys: Collection[str]) -> str:
    """A pattern for each key however it is escaped, whole or cut off by the end of the text."""

    def spelled(c: str) -> str:
        return c if c.isalnum() else rf"\\?{re.escape(c)}|{_ESCAPE}"

    def start(key: str) -> str:
        first = key[0] if key[0].isalnum() else f"(?:{spelled(key[0])})"
        return first + "".join(rf"(?:{spelled(c)}|\Z)" for c in key[1:])

    return "|".join(map(start, sorted(keys))) or "(?!)"


class Keys:
    """`own` are the endpoint's. It can know the `others` only from a prompt."""

    def __init__(self, own: Collection[str], others: Collection[str]) -> None:
        every = {*own, *others}
        # Tool arguments are JSON inside JSON, where a slash can be escaped twice.
        self.mask = Scrubber(every | {each.replace("/", "\\/") for each in every})
        self.whole_or_cut = re.compile(_starts_of(every))
        self.own = re.compile(_starts_of(own))


class _KeyFilter:
    """Holds back what could be the start of a key.

    With many clients' keys, nearly any letter could start one. So a harmless start of another's key
    is sent on but remembered, and what completes it is masked.
    """

    def __init__(self, keys: Keys) -> None:
        self.start = ""  # of a key, perhaps
        self.found_a_key = False
        self._keys = keys
        self._sent = 0  # characters of `start`

    def feed(self, piece: str, *, last: bool = False) -> str:
        sent, text = self.start[: self._sent], self._keys.mask(raw := self.start + piece)
        self.found_a_key = text.count(MASK) > raw.count(MASK)
        begin = len(commonprefix([sent, text]))
        cuts = () if last else self._keys.whole_or_cut.finditer(text)
        self.start = next((cut[0] for cut in cuts if cut.end() == len(text)), "")
        at = len(text) - len(self.start)
        is_harmless = len(self.start) <= _HARMLESS and not self._keys.own.fullmatch(self.start)
        end = len(text) if is_harmless else max(at, begin)
        self._sent = end - at
        return text[begin:end]

    def pause(self) -> str:
        """Or the last letter of the reasoning would follow the whole answer."""
        if len(self.start) > _HARMLESS:
            return ""
        held, self._sent = self.start[self._sent :], len(self.start)
        return held


class StreamMask:
    """For one stream. A chunk with nothing to hold back or mask passes byte for byte."""

    def __init__(self, keys: Keys) -> None:
        self._search = keys.whole_or_cut.search
        self._filter = ReplyFilter(lambda _: _KeyFilter(keys))

    def chunk(self, data: bytes, deltas: list[Body]) -> list[bytes]:
        """`deltas` are those of `data`, which the caller has parsed already."""
        if not (self._filter.open or self._may_hold_a_key(deltas)):
            return [data]
        filters = [each for each, _ in self._filter.open.values()]
        *before, chunk = self._filter.chunk(parse(data))
        if any(each.found_a_key or len(each.start) >= _TELLING for each in filters):
            for choice in chunk.get("choices") or ():
                choice.pop("logprobs", None)  # They would spell it out.
        self._filter.open = {k: v for k, v in self._filter.open.items() if v[0].start}
        return [*map(encode, before), data if chunk == parse(data) else encode(chunk)]

    def rest(self) -> list[bytes]:
        return list(map(encode, self._filter.rest()))

    def _may_hold_a_key(self, deltas: list[Body]) -> bool:
        for delta in deltas:
            for _, holder, key in texts_in(delta):
                if self._search(holder[key]):
                    return True
        return False


class EventMask:
    """As `StreamMask`, for the parsed events of Messages or Responses."""

    def __init__(self, keys: Keys, kind: type[EventFilter[Any]]) -> None:
        self._search = keys.whole_or_cut.search
        self._filter: EventFilter[_KeyFilter] = kind(lambda _: _KeyFilter(keys))
        self.rest = self._filter.rest

    def event(self, event: Body) -> list[Body]:
        events = self._filter
        if events.is_idle and not self._search(events.piece_of(event) or " "):
            return [event]
        passed = events.event(event)
        events.open = {slot: held for slot, held in events.open.items() if held[0].start}
        return passed
