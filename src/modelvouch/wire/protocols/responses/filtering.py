"""Filtering the texts of a reply in the Responses protocol."""

from functools import cached_property

from modelvouch.wire.chat import Body
from modelvouch.wire.filtering import F
from modelvouch.wire.protocols.clients.fields import is_opaque
from modelvouch.wire.protocols.clients.filtering import ANSWER, ARGUMENTS, ECHO, OTHER, EventFilter
from modelvouch.wire.protocols.responses.stream import LAST_EVENTS
from modelvouch.wire.protocols.responses.writing import as_events

_PLACE = ("type", "item_id", "output_index", "content_index", "summary_index", "command_index")
_OPENING = ("response.created", "response.in_progress")


class ResponsesFilter(EventFilter[F]):
    """A text comes in deltas, and then whole in several events. Each is filtered anew."""

    _added = 0  # events, by which the later ones' numbers move
    _next = 0  # the next event's number
    _items = 0
    _head: Body | None = None

    @cached_property
    def _done(self) -> list[Body]:
        return []

    @property
    def is_idle(self) -> bool:
        return not (self.open or self._added)

    @staticmethod
    def piece_of(event: Body) -> str | None:
        piece = event.get("delta")
        return piece if isinstance(piece, str) and not is_opaque(event, "delta") else None

    def whole(self, reply: Body) -> Body:
        echo = self._texts(reply | {"output": None}, ECHO)
        return dict(echo, output=self._texts(reply.get("output")))

    def event(self, event: Body) -> list[Body]:
        kind, late = str(event.get("type")), []
        if (piece := self.piece_of(event)) is not None:
            path = ANSWER if "output_text" in kind else ARGUMENTS if "arguments" in kind else OTHER
            filtered = self._feed(tuple(str(event.get(key)) for key in _PLACE), path, event, piece)
        elif isinstance(response := event.get("response"), dict):
            late = self._end(self.open if kind in LAST_EVENTS else ())
            filtered = event | {"response": self.whole(response)}
            self._head = self._head or filtered["response"]
        else:
            ends = kind.endswith(".done")
            late = self._end(k for k, v in self.open.items() if ends and _is_about(event, v[1]))
            filtered = self._texts(event)
            self._items += kind == "response.output_item.added"
            if kind == "response.output_item.done":
                self._done.append(filtered.get("item"))
        events = [*late, filtered]
        if isinstance(number := event.get("sequence_number"), int) and (late or self._added):
            events = _numbered(events, number + self._added)
        self._added += len(late)
        self._next = (number + self._added if isinstance(number, int) else self._next) + 1
        return events

    def rest(self) -> list[Body]:
        return [e | {"sequence_number": n} for n, e in enumerate(super().rest(), self._next)]

    def cut_off(self, refusal: Body) -> list[Body]:
        if not self._head:
            return as_events(refusal)
        refusal = refusal | {key: self._head[key] for key in ("id", "model") if key in self._head}
        *events, last = (e for e in as_events(refusal, self._items) if e["type"] not in _OPENING)
        last["response"] = refusal | {"output": [*self._done, *refusal["output"]]}
        return _numbered([*events, last], self._next)

    def _with_piece(self, event: Body, piece: str) -> Body:
        """Logprobs would spell out what is held back."""
        return event | {"delta": piece} | ({"logprobs": []} if "logprobs" in event else {})


def _is_about(event: Body, delta: Body) -> bool:
    """Whether it ends the text that the delta added to, or what holds that text."""
    item = event["item"].get("id") if isinstance(event.get("item"), dict) else event.get("item_id")
    if "output_index" in event and "output_index" in delta:
        is_its_item = event["output_index"] == delta["output_index"]
    else:
        is_its_item = item == delta.get("item_id")
    return is_its_item and all(event[key] == delta.get(key) for key in _PLACE[3:] if key in event)


def _numbered(events: list[Body], first: int) -> list[Body]:
    return [each | {"sequence_number": number} for number, each in enumerate(events, first)]
