"""A chat reply as a row of parts, which is how Messages and Responses have one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from modelvouch.wire.chat import Body, Usage, arguments_text, message_text
from modelvouch.wire.documents import shaped
from modelvouch.wire.failures import FailureKind, failed_finish
from modelvouch.wire.protocols.clients.translation import objects_in
from modelvouch.wire.protocols.openai.reply import Choice

PartKind: TypeAlias = Literal["text", "refusal", "thought", "call"]
Ending: TypeAlias = Literal["stop", "tool_calls", "length", "content_filter"]
_OUT_OF_ROOM = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_PART_BYTES = 256  # that a part takes beside its text


@dataclass(slots=True, eq=False)
class ReplyPart:
    kind: PartKind
    pieces: list[str] = field(default_factory=list)
    id: str = ""  # of a call
    name: str = ""
    signed: Body | None = None  # a thought as Anthropic wants it back

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class ReplyWriter(ABC):
    """Writes one reply. A part is closed before the next is opened.

    Chat lets tool calls arrive interleaved, so what follows the first waits for the end.
    """

    def __init__(self, request: Body, reply_id: str, created: int) -> None:
        self.size = 0  # of what it keeps
        self._request, self._id, self._created = request, reply_id, created
        self._model = ""
        self._has_begun = False
        self._finish_reason = ""
        self._parts: list[ReplyPart] = []  # that have been opened
        self._open: ReplyPart | None = None
        self._waiting: list[ReplyPart] = []
        self._calls: dict[str, ReplyPart] = {}
        self._blank: list[str] = []

    def chunk(self, chunk: Body) -> list[Body]:
        """The events for a chunk. Raises `Broken` if it has another shape."""
        events: list[Body] = []
        for choice in shaped(chunk.get("choices") or [], list[Choice])[:1]:
            if not self._has_begun:
                self._has_begun, self._model = True, str(chunk.get("model") or "")
                events += self._begin()
            events += self._delta(choice.delta or choice.message or {})
            self._finish_reason = (choice.finish_reason or self._finish_reason).lower()
        return events

    def finish(self, usage: Usage | None) -> list[Body]:
        return self._flush() + self._end(usage)

    def whole(self, completion: Body, usage: Usage | None) -> Body:
        self.chunk(completion)
        self._flush()
        return self._reply(usage)

    @property
    def _ending(self) -> Ending:
        if failed_finish(self._finish_reason) is FailureKind.FILTERED:
            return "content_filter"
        if self._finish_reason in _OUT_OF_ROOM:
            return "length"
        return "tool_calls" if self._calls else "stop"

    def _delta(self, delta: Body) -> list[Body]:
        events = self._say("thought", delta.get("reasoning_content") or delta.get("reasoning"))
        for block in objects_in(delta.get("thinking_blocks")):
            events += self._sign({key: value for key, value in block.items() if key != "index"})
        text = message_text(delta)
        # Anthropic refuses a history with a block of white space, which hosts put before calls.
        if text.isspace() and not (self._open and self._open.kind == "text"):
            self._blank.append(text)
            self.size += len(text)
        elif text:
            events += self._say("text", "".join([*self._blank, text]))
            self._blank = []
        events += self._say("refusal", delta.get("refusal"))
        for place, call in enumerate(objects_in(delta.get("tool_calls"))):
            events += self._call(str(call.get("index", place)), call)
        return events

    def _say(self, kind: PartKind, text: object) -> list[Body]:
        if not (text and isinstance(text, str)):
            return []
        if self._open and self._open.kind == kind:
            return self._add(self._open, text)
        if not self._calls:
            return self._start(part := self._new(kind)) + self._add(part, text)
        if not (self._waiting and self._waiting[-1].kind == kind):
            self._waiting.append(self._new(kind))
        return self._add(self._waiting[-1], text)

    def _sign(self, block: Body) -> list[Body]:
        """A block of thinking follows its text, if it has any."""
        if self._open and self._open.kind == "thought":
            self._open.signed = block
            return self._stop()
        part = self._new("thought")
        part.signed = block
        if self._calls:
            self._waiting.append(part)
            return []
        return self._start(part) + self._stop()

    def _call(self, index: str, call: Body) -> list[Body]:
        function = shaped(call.get("function") or {}, Body)
        part, call_id = self._calls.get(index), str(call.get("id") or "")
        name, arguments = str(function.get("name") or ""), arguments_text(function.get("arguments"))
        # Some hosts give every call the same index.
        if not part or (name and call_id and part.id and call_id != part.id):
            part = self._calls[index] = self._new("call")
            self._waiting.append(part)
        if part is not self._open:
            part.id, part.name = part.id or call_id, part.name + name * (name != part.name)
        events = self._add(part, arguments) if arguments else []
        is_first = self._waiting[:1] == [part] and not (self._open and self._open.kind == "call")
        return self._start(self._waiting.pop(0)) if is_first and arguments and part.name else events

    def _new(self, kind: PartKind) -> ReplyPart:
        self.size += _PART_BYTES
        return ReplyPart(kind)

    def _add(self, part: ReplyPart, text: str) -> list[Body]:
        part.pieces.append(text)
        self.size += len(text)
        return self._grown(part, text) if part is self._open else []

    def _start(self, part: ReplyPart) -> list[Body]:
        events = self._stop()
        if part.kind == "call":
            part.id = part.id or f"call_{self._id}{len(self._parts)}"
        self._open = part
        self._parts.append(part)
        return events + self._opened(part) + (self._grown(part, part.text) if part.pieces else [])

    def _stop(self) -> list[Body]:
        if not (part := self._open):
            return []
        events = self._add(part, "{}") if part.kind == "call" and not part.pieces else []
        self._open = None
        return events + self._closed(part)

    def _flush(self) -> list[Body]:
        events = [] if self._has_begun else self._begin()
        if self._blank and not (self._parts or self._waiting):
            events += self._say("text", "".join(self._blank))
        for part in self._waiting:
            events += self._start(part)
        return events + self._stop()

    @abstractmethod
    def _begin(self) -> list[Body]: ...

    @abstractmethod
    def _opened(self, part: ReplyPart) -> list[Body]:
        """It is the last of `_parts`, as it is for the next two."""

    @abstractmethod
    def _grown(self, part: ReplyPart, text: str) -> list[Body]: ...

    @abstractmethod
    def _closed(self, part: ReplyPart) -> list[Body]: ...

    @abstractmethod
    def _end(self, usage: Usage | None) -> list[Body]: ...

    @abstractmethod
    def _reply(self, usage: Usage | None) -> Body: ...
