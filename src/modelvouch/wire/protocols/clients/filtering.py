"""Passing every text of a reply in Messages or Responses through a filter."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic

from msgspec.json import encode

from modelvouch.wire.chat import Body
from modelvouch.wire.documents import parse
from modelvouch.wire.filtering import F
from modelvouch.wire.protocols.clients.fields import FREE_FORM, is_arguments, is_opaque
from modelvouch.wire.texts import TextPath

# What a text is, for the filter that is made for it. An echo repeats the request.
ANSWER: TextPath = ("content",)
ARGUMENTS: TextPath = ("arguments",)
ECHO: TextPath = ("echo",)
OTHER: TextPath = ("other",)
_SIGNED = {"thinking": "signature", "redacted_thinking": "data", "reasoning": "encrypted_content"}


class EventFilter(ABC, Generic[F]):
    """As `ReplyFilter`, but it returns copies."""

    def __init__(
        self,
        new_filter: Callable[[TextPath], F],
        sign: Callable[[str, Mapping[str, F]], str] = lambda signature, _: signature,
    ) -> None:
        self.open: dict[Hashable, tuple[F, Body]] = {}  # with the event of the latest piece
        self._new_filter, self._sign = new_filter, sign

    @property
    @abstractmethod
    def is_idle(self) -> bool:
        """Whether an event that needs no change can go round it."""

    @staticmethod
    @abstractmethod
    def piece_of(event: Body) -> str | None:
        """What the event adds to a text, if it is a delta."""

    @abstractmethod
    def event(self, event: Body) -> list[Body]: ...

    @abstractmethod
    def whole(self, reply: Body) -> Body: ...

    @abstractmethod
    def cut_off(self, refusal: Body) -> list[Body]:
        """The events that end the stream with this whole reply's text, in place of what is held."""

    def rest(self) -> list[Body]:
        """What is still held, for a stream that ended early."""
        return self._end(self.open)

    @abstractmethod
    def _with_piece(self, event: Body, piece: str) -> Body: ...

    def _feed(self, slot: Hashable, path: TextPath, event: Body, piece: str) -> Body:
        text_filter = self.open[slot][0] if slot in self.open else self._new_filter(path)
        self.open[slot] = text_filter, event
        passed = text_filter.feed(piece)
        return event if passed == piece else self._with_piece(event, passed)

    def _end(self, slots: Iterable[Hashable]) -> list[Body]:
        ended = [self.open.pop(slot) for slot in list(slots) if slot in self.open]
        held = [(event, text_filter.feed("", last=True)) for text_filter, event in ended]
        return [self._with_piece(event, piece) for event, piece in held if piece]

    def _texts(self, node: Any, path: TextPath = OTHER, *, is_free_form: bool = False) -> Any:
        """For texts that come whole."""
        if isinstance(node, str):
            return node and self._new_filter(path).feed(node, last=True)
        if isinstance(node, list):
            return [self._texts(each, path, is_free_form=is_free_form) for each in node]
        if not isinstance(node, dict):
            return node
        if is_free_form:
            return {k: self._texts(v, path, is_free_form=True) for k, v in node.items()}
        kind, copy, signed = str(node.get("type")), dict(node), {}
        for key, value in node.items():
            if is_opaque(node, key):
                continue
            if path is not ECHO and is_arguments(node, key):
                copy[key] = parse(self._texts(encode({key: value}).decode(), ARGUMENTS).encode())[
                    key
                ]
            elif key == kind == "thinking" and isinstance(value, str):
                signed[key] = self._new_filter(OTHER)
                copy[key] = signed[key].feed(value, last=True)
            else:
                inner = path if path is ECHO else _path_of(kind, key)
                copy[key] = self._texts(value, inner, is_free_form=key in FREE_FORM)
        if copy.get("logprobs") and copy != node:
            copy["logprobs"] = []  # They would spell out what was changed.
        if (name := _SIGNED.get(kind)) and node.get(name) and isinstance(node[name], str):
            copy[name] = self._sign(node[name], signed)
        return copy


def _path_of(kind: str, key: str) -> TextPath:
    if key == "text" and kind in ("text", "output_text", "response.output_text.done"):
        return ANSWER
    return ARGUMENTS if key == "arguments" else OTHER
