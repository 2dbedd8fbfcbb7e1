"""What an answer said, read as it arrives. Its size does not grow with the answer's."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from modelvouch.guard.detection import Detector
from modelvouch.guard.leaks import could_leak, is_personal
from modelvouch.quality.pair import says_nothing, shows_nothing
from modelvouch.wire.chat import Body, Reply, ToolCall
from modelvouch.wire.documents import parse, shaped
from modelvouch.wire.failures import Broken
from modelvouch.wire.protocols.openai.stream import Relay
from modelvouch.wire.protocols.registry import PROTOCOLS
from modelvouch.wire.texts import TextPath, texts_in

_KEPT_OF_ANSWERS, _KEPT_OF_THE_REST = 2**18, 2**15  # characters
_MOST_TEXTS = _MOST_NUMBERS = 1000
# A text is searched in stretches, which overlap by more than a value and its label.
_STRETCH, _OVERLAP = 4096, 128
_FOR_THE_CLIENT = ("content", "refusal", "tool_calls", "function_call", "audio", "images")


@dataclass(slots=True)
class _Text:
    is_answer: bool  # and not reasoning, or the like
    kept: list[str] = field(default_factory=list)  # its start
    searched: str = ""  # the end of what has been
    unsearched: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _ChoiceTexts:
    texts: dict[TextPath, _Text] = field(default_factory=dict)
    finish_reason: str | None = None
    has_spoken: bool = False


class Transcript:
    """Every text of every choice is searched for personal data, to its end."""

    def __init__(self, detector: Detector | None) -> None:
        self.holds_personal_data = False  # in an answer
        self.numbers: set[str] = set()  # anywhere: phones, ids and cards that could be real
        self.has_thought = False
        self.is_cut = False  # `choices` have only the start of their answers
        self._detector = detector
        self._relay: Relay | None = None  # for a reply in another protocol than chat
        self._choices: dict[int, _ChoiceTexts] = {}
        self._texts: list[_Text] = []
        self._room = {True: _KEPT_OF_ANSWERS, False: _KEPT_OF_THE_REST}  # by `is_answer`

    def add(self, documents: list[bytes], *, last: bool, protocol: str = "openai") -> None:
        """Chunks of a stream, or a whole reply."""
        for document in documents:
            with suppress(Broken):
                for chunk in self._as_chat(parse(document), protocol):
                    for place, choice in enumerate(shaped(chunk.get("choices") or [], list[Body])):
                        self._add_choice(choice, place)
        for text in self._texts:
            if text.unsearched:
                self._search(text, last=last)

    @cached_property
    def choices(self) -> list[Reply]:
        return [_reply(self._choices[index]) for index in sorted(self._choices)]

    @property
    def whole_reply(self) -> Reply | None:
        """The first choice with its thinking once, which hosts may repeat. None if it was cut."""
        if self.is_cut or not (self._choices and self._room[False]):
            return None
        texts = self._choices[min(self._choices)].texts
        thought = texts.get(("reasoning_content",)) or texts.get(("reasoning",))
        return replace(self.choices[0], reasoning="".join(thought.kept) if thought else "")

    @cached_property
    def is_blank(self) -> bool:
        """Whether any choice has nothing for its reader. Thinking alone is nothing."""
        if not (self._choices and all(each.has_spoken for each in self._choices.values())):
            return True
        # Sound and images are said, and have no text.
        return not self.is_cut and any(each.text and says_nothing(each) for each in self.choices)

    def _as_chat(self, document: Body, protocol: str) -> list[Body]:
        if protocol == "openai":
            return [document]
        self._relay = self._relay or PROTOCOLS[protocol].relay()
        is_whole = "content" in document or "output" in document
        return [self._relay.completion(document)] if is_whole else self._relay.chunks(document)

    def _add_choice(self, given: Body, place: int) -> None:
        index = given.get("index")
        index = index % _MOST_TEXTS if isinstance(index, int) else place
        choice = self._choices.get(index) or self._choices.setdefault(index, _ChoiceTexts())
        if isinstance(reason := given.get("finish_reason"), str):
            choice.finish_reason = reason
        message = given.get("delta") or given.get("message")
        if not isinstance(message, dict):
            return
        choice.has_spoken |= bool(message.get("audio") or message.get("images"))
        for path, holder, key in texts_in(message):
            if piece := holder[key]:
                self._add_piece(choice, path, piece)

    def _add_piece(self, choice: _ChoiceTexts, path: TextPath, piece: str) -> None:
        if not (text := choice.texts.get(path)):
            if len(self._texts) < _MOST_TEXTS:
                text = choice.texts[path] = _Text(
                    path[0] in _FOR_THE_CLIENT and "thinking" not in path
                )
                self._texts.append(text)
            else:
                text, self.is_cut = self._texts[-1], True
        if self._detector:
            text.unsearched.append(piece)
        room = self._room[text.is_answer]
        if text.is_answer:
            choice.has_spoken = choice.has_spoken or not shows_nothing(piece)
            self.is_cut |= len(piece) > room
        else:
            self.has_thought = True
        if room:
            text.kept.append(piece[:room])
            self._room[text.is_answer] -= len(text.kept[-1])

    def _search(self, text: _Text, *, last: bool) -> None:
        fresh = "".join(text.unsearched)
        if not (self._detector and (last or len(fresh) >= _STRETCH)):
            text.unsearched = [fresh]
            return
        whole, start = text.searched + fresh, len(text.searched)
        end = len(whole) if last else len(whole) - _OVERLAP
        for span in self._detector.find(whole):
            if start <= span.start < end:
                self.holds_personal_data |= text.is_answer and is_personal(span)
                if could_leak(span, whole) and len(self.numbers) < _MOST_NUMBERS:
                    self.numbers.add(whole[span.start : span.end])
        text.searched = whole[max(0, end - _OVERLAP) : end]
        text.unsearched = [] if last else [whole[end:]]


def _reply(choice: _ChoiceTexts) -> Reply:
    said: list[str] = []
    thought: list[str] = []
    calls: dict[TextPath, dict[str | int, str]] = {}
    for path, text in choice.texts.items():
        if not text.is_answer:
            thought += text.kept
        elif path[0] in ("tool_calls", "function_call") and path[-1] in ("name", "arguments"):
            calls.setdefault(path[:-1], {})[path[-1]] = "".join(text.kept)
        elif path in (("content",), ("refusal",)) or (path[0], path[-1]) == ("content", "text"):
            said += text.kept
    return Reply(
        text="".join(said),
        reasoning="".join(thought),
        finish_reason=choice.finish_reason,
        tool_calls=tuple(
            ToolCall(each.get("name", ""), each.get("arguments", "")) for each in calls.values()
        ),
    )
