"""Placeholders in place of one request's personal data, and the way back."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from modelvouch.guard.detection import Detector
from modelvouch.guard.mentions import Mention, Mentions, PersonalValue
from modelvouch.guard.pins import Edit, Pins
from modelvouch.wire.chat import Body, Message, Reply, ToolCall, message_text
from modelvouch.wire.texts import THINKING_LISTS, is_signature

PLACEHOLDER = re.compile(r"\[[A-Z_]+_[0-9]+\]")
_IDS = frozenset({"model", "role", "type", "id", "tool_call_id"})
# Objects whose keys are a user's own: beside metadata, a schema's values and what is to be ranked.
_USERS_OWN = frozenset({"metadata", "examples", "default", "const", "enum", "documents"})
_MEDIA = frozenset({"image_url", "input_audio", "file"})
_PROSE = ("content", "text", "texts", "arguments")
# Fields that hold the protocol's own words, and objects whose `name` is one.
_KEYWORDS = frozenset(
    {"tool_choice", "reasoning_effort", "verbosity", "service_tier", "modalities", "format"}
    | {"required", "$ref"}
)
_NAMED = frozenset({"function", "functions", "function_call", "custom", "json_schema"})
_SHORT_VALUE, _LONGEST_LABEL = 512, 40
_LONGEST_PLACEHOLDER = 40
_JSON_SCALAR = re.compile(r'"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.eE+-]*+')


def _is_verbatim(node: Body, name: str, within: str) -> bool:
    """Ids, media and signed thinking must arrive as they are. A user's namesakes need not."""
    if name in _IDS:
        return isinstance(node[name], str) and within not in _USERS_OWN
    if is_signature(node, name, within):
        return not isinstance(node[name], dict) and within != "metadata"
    return within == "content" if name in _MEDIA else name == "thinking_blocks" and "role" in node


def strings_in(node: Any, key: str = "") -> Iterator[str]:
    """The text of a request or a message, with what is escaped as JSON spelled out."""
    if isinstance(node, str):
        yield from (
            (_scalar(each) for each in _JSON_SCALAR.findall(node))
            if _is_escaped_json(node)
            else [node]
        )
    elif isinstance(node, dict):
        for name, value in node.items():
            if not _is_verbatim(node, name, key):
                yield from strings_in(value, name)
    elif isinstance(node, list | tuple):
        for each in node:
            yield from strings_in(each, key)


def _is_json(text: str) -> bool:
    if text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            msgspec.json.decode(text, type=msgspec.Raw)
            return True
    return False


def _is_escaped_json(text: str) -> bool:
    return "\\" in text and _is_json(text)


def _scalar(literal: str) -> str:
    with suppress(ValueError):
        return msgspec.json.decode(literal, type=str)
    return literal


class _LabelledText(NamedTuple):
    text: str
    label: str = ""  # what stands before it, for the detector to read
    is_keyword: bool = False  # such as a tool's name, which a password's namesake must not spoil


_Change = Callable[[_LabelledText], str]


class Redaction:
    """Hides a value wherever it stands, once the detector has found it anywhere.

    Each spelling has a placeholder of its own, so that text can be restored exactly. No placeholder
    is one that the text has already, or that `pins` keep for another value.

    `one_way` is for text that is never restored. All spellings of a value then share a placeholder,
    and a block of signed thinking that holds a value is left out, since it cannot be changed.
    """

    def __init__(
        self, detector: Detector, *, one_way: bool = False, pins: Pins | None = None
    ) -> None:
        self.values: dict[str, str] = {}  # by placeholder
        self.kinds: Counter[str] = Counter()
        self._detector, self._one_way = detector, one_way
        self._keeps_signed, self._pins = pins is not None, pins or Pins()
        self._mentions = Mentions()
        self._found: dict[_LabelledText, list[Mention]] = {}
        self._placeholders: dict[str, str] = {}
        self._numbers: Counter[str] = Counter()
        self._taken = set(self._pins.placeholders)
        self._unscanned: list[object] = []
        self._digests: dict[str, bytes] | None = None
        recovered = self._pins.recovered.items()
        self.adopt({name: v for name, v in recovered if name in self._pins.placeholders_of(v)})

    @property
    def has_placeholders(self) -> bool:
        """Its own, or those of earlier turns."""
        return bool(self.values or self._pins.placeholders)

    def adopt(self, values: Mapping[str, str]) -> None:
        """Go on from another redaction's `values`, under its placeholders."""
        for name, text in values.items():
            value = self._mentions.add(name[1:].rpartition("_")[0], text)
            self._placeholders.setdefault(value.text if self._one_way else text, name)
        self.values |= values
        self._taken.update(values)

    def learn(self, node: object) -> None:
        """Find the values in a text, or in any JSON, to hide them in what is redacted later."""
        self._unscanned.append(node)
        self._walk(node, "content", self._detect)
        self._detect_answers(node)

    def text(self, text: str) -> str:
        self._unscanned.append(text)
        self._detect(_LabelledText(text))
        return self._hide(_LabelledText(text)) if self._mentions else text

    def messages(self, messages: list[Message]) -> list[Message]:
        redacted: list[Message] = self.body({"messages": messages})["messages"]
        return redacted

    def body(self, body: Body) -> Body:
        """A copy, with every field redacted that holds text."""
        self._unscanned.append(body)
        copy: Body = self._walk(body, "", self._detect)
        self._detect_answers(body)
        if self._mentions:
            copy = self._walk(body, "", self._hide)
        return copy

    def restore(self, text: str, *, in_json: bool = False) -> str:
        return _restore(text, self.values, in_json=in_json)

    def note(self, edits: dict[str, list[Edit]]) -> str:
        """For a signature in the reply to carry to the next turn."""
        if self._digests is None:
            self._digests = self._pins.digests(self.values, self._taken)
        return self._pins.note(self._digests, edits)

    def _walk(self, node: Any, key: str, change: _Change, within: str = "") -> Any:
        if isinstance(node, str):
            if _is_json(node) if key == "arguments" else _is_escaped_json(node):
                return _JSON_SCALAR.sub(lambda match: _json_scalar(match, change), node)
            # The name of a field with a short value is its label, as in {"ssn": …}.
            is_labelled = len(node) <= _SHORT_VALUE and key not in _PROSE
            label = f'"{key[-_LONGEST_LABEL:]}": ' if is_labelled else ""
            is_keyword = within in _NAMED if key == "name" else key in _KEYWORDS
            return change(_LabelledText(node, label, is_keyword and within != "metadata"))
        if isinstance(node, dict):
            if self._keeps_signed and _is_signed(node, key) and self._pins.is_intact(node):
                return node
            return {name: self._field(node, name, key, change) for name in node}
        if not isinstance(node, list | tuple):
            return node
        items = [self._walk(each, key, change, within) for each in node]
        if self._one_way and key in THINKING_LISTS:
            pairs = zip(node, items, strict=True)
            return [new for old, new in pairs if new == old or not _is_signed(old, key)]
        return items

    def _field(self, node: Body, name: str, within: str, change: _Change) -> Any:
        if _is_verbatim(node, name, within):
            if name != "thinking_blocks":
                return node[name]
            if not self._one_way:
                self._unscanned.append(node[name])
                return node[name]
        return self._walk(node[name], name, change, within)

    def _detect(self, each: _LabelledText) -> str:
        text, skipped = each.text, len(each.label)
        if spans := self._detector.find(each.label + text):
            found = self._found[each] = []
            for span in spans:
                start, end = max(0, span.start - skipped), span.end - skipped
                if end > 0:
                    value = self._mentions.add(span.kind, text[start:end])
                    found.append(Mention(start, end, value))
        return text

    def _detect_answers(self, node: object) -> None:
        """A user who is asked for a name or a password gives it with no label."""
        if isinstance(node, dict):
            node = node.get("messages")
        question = ""
        for each in node if isinstance(node, list | tuple) else ():
            role = each.get("role") if isinstance(each, dict) else None
            if role == "assistant":
                question = message_text(each)
            elif role == "user":
                text = message_text(each)
                for span in self._detector.find_answers(question, text):
                    self._mentions.add(span.kind, text[span.start : span.end])
            elif role is None:
                self._detect_answers(each)

    def _hide(self, each: _LabelledText) -> str:
        text, pieces, at = each.text, [], 0
        again = self._mentions.find(text)
        if again and "[" in text:
            inside = {at for found in PLACEHOLDER.finditer(text) for at in range(*found.span())}
            again = [m for m in again if m.start not in inside and m.end - 1 not in inside]
        if each.is_keyword:
            again = [m for m in again if not m.value.may_be_a_word]
        for start, end, value in sorted([*self._found.get(each, ()), *again], key=_widest_first):
            if end > at:
                start = max(at, start)
                pieces += [text[at:start], self._placeholder(value, text[start:end])]
                at = end
        return "".join(pieces) + text[at:]

    def _placeholder(self, value: PersonalValue, spelling: str) -> str:
        text = value.text if self._one_way else spelling
        if text not in self._placeholders:
            names = self._pins.placeholders_of(text) or [self._unused(value.kind)]
            self._placeholders[text] = names[0]
            self.values |= dict.fromkeys(names, text)
            self.kinds[value.kind] += 1
        return self._placeholders[text]

    def _unused(self, kind: str) -> str:
        while self._unscanned:
            for text in strings_in(self._unscanned.pop()):
                self._taken.update(PLACEHOLDER.findall(text))
        self._numbers[kind] += 1
        while (name := f"[{kind}_{self._numbers[kind]}]") in self._taken:
            self._numbers[kind] += 1
        return name


def holds_personal_data(body: Body, detector: Detector) -> bool:
    """In any field, signed thinking included."""
    redaction = Redaction(detector, one_way=True)
    redaction.body(body)
    return bool(redaction.values)


def restore_reply(reply: Reply, values: Mapping[str, str], *, is_json: bool) -> Reply:
    """`values` are by placeholder."""
    calls = (
        ToolCall(e.name, _restore(e.arguments, values, in_json=True)) for e in reply.tool_calls
    )
    text = _restore(reply.text, values, in_json=is_json)
    return msgspec.structs.replace(reply, text=text, tool_calls=tuple(calls))


def _restore(text: str, values: Mapping[str, str], *, in_json: bool) -> str:
    def value(match: re.Match[str]) -> str:
        value = values.get(match[0], match[0])
        return msgspec.json.encode(value).decode()[1:-1] if in_json else value

    return PLACEHOLDER.sub(value, text)


class Restorer:
    """Puts values back into text that arrives in pieces.

    It holds back only what could be the start of one of this request's placeholders.
    """

    def __init__(self, redaction: Redaction, *, in_json: bool) -> None:
        self._redaction, self._in_json = redaction, in_json
        self.edits: list[Edit] = []  # of all that it has given, unless that is JSON
        self._held = ""
        self._given = 0

    def feed(self, piece: str, *, last: bool = False) -> str:
        text, self._held = self._held + piece, ""
        start = text.rfind("[", -_LONGEST_PLACEHOLDER)
        tail = text[start:]
        is_open = start >= 0 and not last and "]" not in tail
        if is_open and any(each.startswith(tail) for each in self._redaction.values):
            text, self._held = text[:start], tail
        if not self._in_json:
            self._note_edits(text)
        return self._redaction.restore(text, in_json=self._in_json)

    def _note_edits(self, text: str) -> None:
        for found in PLACEHOLDER.finditer(text):
            if value := self._redaction.values.get(found[0]):
                start = self._given + found.start()
                self.edits.append((start, start + len(value), found[0]))
                self._given += len(value) - len(found[0])
        self._given += len(text)


def _widest_first(mention: Mention) -> tuple[int, int]:
    return mention.start, -mention.end


def _is_signed(block: object, within: str) -> bool:
    if not (isinstance(block, dict) and block.get("signature")):
        return False
    return is_signature(block, "signature", within) and within != "metadata"


def _json_scalar(match: re.Match[str], change: _Change) -> str:
    """A number becomes a string. Its key is read too, which may show it to be an order's."""
    value, before = _scalar(match[0]), match.string[max(0, match.start() - 32) : match.start()]
    key = before.rpartition(",")[2] if before.rstrip().endswith(":") else ""
    redacted = change(_LabelledText(value, key, match.string.startswith(":", match.end())))
    return match[0] if redacted == value else msgspec.json.encode(redacted).decode()
