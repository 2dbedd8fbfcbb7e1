"""Filtering the texts of a reply in Anthropic's protocol."""

from functools import cached_property

from modelvouch.wire.chat import Body
from modelvouch.wire.filtering import F
from modelvouch.wire.protocols.anthropic.writing import PIECES, as_events, block_delta, block_stop
from modelvouch.wire.protocols.clients.filtering import ANSWER, ARGUMENTS, OTHER, EventFilter

_PATHS = {"text_delta": ANSWER, "input_json_delta": ARGUMENTS}


class MessagesFilter(EventFilter[F]):
    """A signature waits for the end of its block, since it has to tell of all its text."""

    _has_begun = False
    _blocks = 0

    @cached_property
    def _unstopped(self) -> set[int]:
        return set()

    @cached_property
    def _signatures(self) -> dict[int, str]:
        return {}

    @property
    def is_idle(self) -> bool:
        return not (self.open or self._signatures)

    @staticmethod
    def piece_of(event: Body) -> str | None:
        match event:
            case {"delta": {"type": str(kind)} as delta} if kind in PIECES:
                return piece if isinstance(piece := delta.get(PIECES[kind]), str) else None
        return None

    def whole(self, reply: Body) -> Body:
        return dict(self._texts(reply))

    def event(self, event: Body) -> list[Body]:
        index = given if isinstance(given := event.get("index"), int) else 0
        if (piece := self.piece_of(event)) is not None:
            return [self._feed(index, _PATHS.get(event["delta"]["type"], OTHER), event, piece)]
        match event:
            case {"delta": {"type": "signature_delta", "signature": str(signature)}} if signature:
                self._signatures[index] = signature
                return []
            case {"type": "content_block_start", "content_block": dict(block)}:
                return self._start(index, event, block)
            case {"type": "content_block_stop"}:
                events = self._finish(index)
                self._unstopped.discard(index)
                return [*events, event]
            case {"type": "message_delta" | "message_stop"}:
                left = dict.fromkeys([*self.open, *self._signatures])
                held = [
                    each for slot in left if isinstance(slot, int) for each in self._finish(slot)
                ]
                return [*held, self.whole(event)]
        filtered = self.whole(event)
        self._has_begun |= event.get("type") == "message_start"
        return [filtered]

    def cut_off(self, refusal: Body) -> list[Body]:
        first, *rest = as_events(refusal, self._blocks)
        stops = list(map(block_stop, sorted(self._unstopped)))
        return [*([] if self._has_begun else [first]), *stops, *rest]

    def _with_piece(self, event: Body, piece: str) -> Body:
        return event | {"delta": event["delta"] | {PIECES[event["delta"]["type"]]: piece}}

    def _start(self, index: int, event: Body, block: Body) -> list[Body]:
        """What a block holds from the start is taken as its first delta."""
        kind, deltas = block.get("type"), []
        for key in {"text": ["text"], "thinking": ["thinking", "signature"]}.get(str(kind), ()):
            if block.get(key) and isinstance(block[key], str):
                deltas += self.event(block_delta(index, f"{key}_delta", block[key]))
                block = block | {key: ""}
        started = self.whole(event | {"content_block": block})
        self._unstopped.add(index)
        self._blocks += 1
        return [started, *deltas]

    def _finish(self, index: int) -> list[Body]:
        filters = {"thinking": self.open[index][0]} if index in self.open else {}
        events = self._end([index])
        if signature := self._signatures.pop(index, None):
            events.append(block_delta(index, "signature_delta", self._sign(signature, filters)))
        return events
